"""Fine-tune the towers themselves: by LoRA, in their last blocks, or all over.

What trains is a change to each tuned weight. So one frozen backbone serves the trained, momentum
and reference encoders, a checkpoint holds only changes, and any share of them can be merged.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from crosslens.corpus.errors import ModelError
from crosslens.models.arrays import Modality
from crosslens.models.backbone import Backbone, find_again
from crosslens.models.devices import chosen_device
from crosslens.models.examples import Examples
from crosslens.models.identity import BackboneId
from crosslens.models.settings import Settings
from crosslens.models.torch_runtime import PictureModule, TextModule, load_clip
from crosslens.models.training.distributed import in_shares, is_first, wait_for_all
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.srcl import Encoders
from crosslens.models.weights import WEIGHT_FILES, copy_model_files, find_weights


class FrozenTowers:
    """`read` gives the file of a picture, by its id."""

    def __init__(
        self, backbone: Backbone, settings: Settings, read: Callable[[str], bytes]
    ) -> None:
        self.backbone, self._settings, self._read = backbone, settings, read
        self._weights = find_again(backbone.id, settings)
        self.device = torch.device(chosen_device(settings))
        self.clip = load_clip(self._weights, settings.threads).requires_grad_(False)
        self.modules: dict[Modality, nn.Module] = {
            "image": PictureModule(self.clip).to(self.device),
            "text": TextModule(self.clip).to(self.device),
        }

    def changes(self, options: SrclOptions) -> "TowerChanges":
        return TowerChanges(self, options)

    def inputs(self, modality: Modality, examples: Examples) -> Tensor:
        backbone = self.backbone
        if modality == "text":
            rows = [backbone.load_tokenizer()(text)[0] for text in examples.names]
            return torch.from_numpy(np.stack(rows)).to(self.device)
        with ThreadPoolExecutor(self._settings.threads) as pool:
            pixels = pool.map(
                lambda name: backbone.resize(backbone.decode(self._read(name)).pixels),
                examples.names,
            )
            return torch.from_numpy(np.stack(list(pixels))).to(self.device)

    @torch.no_grad()
    def write_merged(self, changes: "TowerChanges", folder: Path) -> BackboneId:
        """An open_clip model folder, which converts and serves as any other does."""
        if is_first():
            merged = self.clip.state_dict() | changes.weights("image") | changes.weights("text")
            copy_model_files(self._weights.folder, folder)
            tensors = {name: each.cpu().contiguous() for name, each in merged.items()}
            save_file(tensors, folder / WEIGHT_FILES[0])
        wait_for_all()
        base = self.backbone.id.tuned_from or self.backbone.id.fingerprint
        found = find_weights(str(folder), self._settings.cache).id
        return found.model_copy(update={"tuned_from": base})


class _Change(nn.Module):
    """To one weight, and 0 at first. With a rank, it is the product of two thin matrices."""

    def __init__(self, weight: Tensor, rank: int | None) -> None:
        super().__init__()
        self._shape, inputs = weight.shape, weight[0].numel() if rank else 0
        self.up = nn.Parameter(torch.zeros((len(weight), rank) if rank else weight.shape))
        self.down = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5) if rank else None

    def forward(self) -> Tensor:
        return self.up if self.down is None else (self.up @ self.down).view(self._shape)


class TowerChanges(Encoders):
    share: float = 1
    """How far toward the fine-tuned weights to go."""

    def __init__(self, frozen: FrozenTowers, options: SrclOptions) -> None:
        super().__init__()
        self._frozen, self.width = frozen, frozen.backbone.dimension
        self.temperature = float(1 / frozen.clip.logit_scale.exp())
        has_bf16 = frozen.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        self._mixed = has_bf16 if options.mixed_precision is None else options.mixed_precision
        rank = options.rank if options.tune == "lora" else None
        self._changes = {
            modality: {
                name: _Change(frozen.clip.get_parameter(name), rank)
                for name in tuned_names(frozen.clip, modality, options)
            }
            for modality in frozen.modules
        }
        changes = (change for tower in self._changes.values() for change in tower.values())
        self.changes = nn.ModuleList(changes).to(frozen.device)

    def weights(self, modality: Modality) -> dict[str, Tensor]:
        return {
            name: self._frozen.clip.get_parameter(name).add(change(), alpha=self.share)
            for name, change in self._changes[modality].items()
        }

    def forward(self, modality: Modality, examples: Examples) -> Tensor:
        return in_shares(
            lambda rows: self._vectors(modality, examples.where(rows.numpy())), len(examples)
        )

    def _vectors(self, modality: Modality, examples: Examples) -> Tensor:
        frozen = self._frozen
        weights = {f"clip.{name}": each for name, each in self.weights(modality).items()}
        inputs = frozen.inputs(modality, examples)
        with torch.autocast(frozen.device.type, torch.bfloat16, enabled=self._mixed):
            vectors = torch.func.functional_call(frozen.modules[modality], weights, inputs)
        return functional.normalize(vectors.float())


def tuned_names(clip: nn.Module, modality: Modality, options: SrclOptions) -> list[str]:
    def in_tower(name: str) -> bool:
        return name.startswith("visual.") == (modality == "image") and not name.startswith("logit_")

    if options.tune == "all":
        return [name for name, _ in clip.named_parameters() if in_tower(name)]
    stacks = {
        name: each
        for name, each in clip.named_modules()
        if in_tower(f"{name}.") and isinstance(each, nn.ModuleList | nn.Sequential)
    }
    if not stacks:
        raise ModelError(f"The model's {modality} tower has no stack of blocks; use --tune all.")
    stack = max(stacks, key=lambda name: sum(each.numel() for each in stacks[name].parameters()))
    if options.tune == "lora":
        return [name for name, each in stacks[stack].named_parameters(stack) if each.ndim > 1]
    last = list(stacks[stack].named_children())[-options.blocks :]
    return [name for key, block in last for name, _ in block.named_parameters(f"{stack}.{key}")]
