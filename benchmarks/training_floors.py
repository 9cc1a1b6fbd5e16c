"""The least that each kind of training must do, in plain torch, on batches that are ready.

python -m benchmarks.training_floors KIND ARGUMENTS_AS_JSON

Each has the method's networks and passes, with a plain loss. None reads data, augments, validates
or saves. `runs` has the items and the epochs of each run.
"""

import json
import sys
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss

Runs = list[tuple[int, int]]
WIDTH = 768


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def batch_sizes(runs: Runs, batch_size: int) -> Iterator[int]:
    for items, epochs in runs:
        yield from map(len, epochs * torch.arange(items).tensor_split(-(-items // batch_size)))


def fit(networks: list[nn.Module], loss: Callable[[int], Tensor], sizes: Iterator[int]) -> None:
    trained = [each for each in nn.ModuleList(networks).parameters() if each.requires_grad]
    optimiser = torch.optim.Adam(trained, 1e-4, fused=True)
    for size in sizes:
        loss(size).backward()
        optimiser.step()
        optimiser.zero_grad()


def matching(queries: Tensor, keys: Tensor) -> Tensor:
    return cross_entropy(queries @ keys.T, torch.arange(len(queries)) % len(keys))


def adapters(runs: Runs) -> None:
    """Two captions a picture, and a second pass, without gradients, for the queue."""
    image, text = mlp(WIDTH, 256, 126), mlp(WIDTH, 256, 126)
    inputs = torch.randn(256, WIDTH)

    def loss(size: int) -> Tensor:
        with torch.no_grad():
            image(inputs[:size]), text(inputs[: 2 * size])
        return matching(text(inputs[: 2 * size]), image(inputs[:size]))

    fit([image, text], loss, batch_sizes(runs, 128))


def lora(runs: Runs, folder: str, batch_size: int) -> None:
    """Gradients pass through every block, but only the biases train: less than any LoRA does."""
    import open_clip

    clip = open_clip.create_model(f"local-dir:{folder}").requires_grad_(False)
    for name, each in clip.named_parameters():
        each.requires_grad_("blocks" in name and name.endswith("bias"))
    pixels = torch.randn(batch_size, 3, *clip.visual.image_size)
    tokens = torch.ones(batch_size, clip.context_length, dtype=torch.long)

    def loss(size: int) -> Tensor:
        return matching(clip.encode_text(tokens[:size]), clip.encode_image(pixels[:size]))

    fit([clip], loss, batch_sizes(runs, batch_size))


def lcale(runs: Runs) -> None:
    """For photos, sketches and classes. Each decoder reads the latents of all three."""
    encoders = [mlp(WIDTH, 256, 128) for _ in range(3)]
    decoders = [mlp(64, 256, WIDTH) for _ in range(3)]
    regressors = [mlp(WIDTH, 128, WIDTH) for _ in range(2)]
    inputs = torch.randn(3 * 64, WIDTH)

    def loss(size: int) -> Tensor:
        latents = torch.cat([each(inputs[:size])[:, :64] for each in encoders])
        outputs = [each(latents) for each in decoders]
        outputs += [each(outputs[n][:size]) for n, each in enumerate(regressors)]
        return sum(l1_loss(each, inputs[: len(each)]) for each in outputs)

    fit([*encoders, *decoders, *regressors], loss, batch_sizes(runs, 64))


def moco(runs: Runs, encoder: str | None = None) -> None:
    """One pass with gradients for the queries, and one without for the keys."""
    if encoder:
        import timm

        body = timm.create_model(encoder, num_classes=0)
        inputs = torch.randn(64, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    else:
        body, inputs = mlp(WIDTH, 512, 128), torch.randn(64, WIDTH)
    network = nn.Sequential(body, mlp(body(inputs[:2]).shape[1], 512, 128))

    def loss(size: int) -> Tensor:
        with torch.no_grad():
            keys = network.eval()(inputs[:size])
        return matching(network.train()(inputs[:size]), keys)

    fit([network], loss, batch_sizes(runs, 64))


if __name__ == "__main__":
    floors = {each.__name__: each for each in (adapters, lora, lcale, moco)}
    floors[sys.argv[1]](**json.loads(sys.argv[2]))
