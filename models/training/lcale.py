"""LCALE: Learning Cross-Aligned Latent Embeddings (Lin et al., AAAI 2020).

One variational autoencoder a modality, and one for the class name, share a latent space.
Shapes: x is (batch, dimension); mu, sigma and z are (batch, latent).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor, nn

from crosslens.models.training.loop import Method

CLASS = "class"

# A term's full weight, and the shares of training over which it rises from zero. They are ours:
# the warm-ups follow CADA-VAE (Schoenfeld et al. 2019).
SCHEDULE = {
    "reconstruction": (1.0, 0.0, 0.0),
    "kl": (0.25, 0.0, 0.93),
    "cross": (2.37, 0.21, 0.75),
    "wasserstein": (8.13, 0.06, 0.22),
    "mmd": (10.0, 0.06, 0.22),
    "cycle": (0.1, 0.21, 0.75),
}
_PARTS_OF_TERM = {"vae": ("reconstruction", "kl")}


def l1(x: Tensor, rebuilt: Tensor) -> Tensor:
    return (x - rebuilt).abs().sum(dim=1).mean()


def kl_to_unit_gaussian(mu: Tensor, sigma: Tensor) -> Tensor:
    return (0.5 * (mu**2 + sigma**2 - 1) - sigma.log()).sum(dim=1).mean()


def wasserstein(mu_a: Tensor, sigma_a: Tensor, mu_b: Tensor, sigma_b: Tensor) -> Tensor:
    """The 2-Wasserstein distance between diagonal Gaussians."""
    return torch.cat([mu_a - mu_b, sigma_a - sigma_b], dim=1).norm(dim=1).mean()


def mmd(z_a: Tensor, z_b: Tensor) -> Tensor:
    """Squared maximum mean discrepancy, with the kernel exp(-d^2 / (2 * latent))."""

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        squared = (a**2).sum(dim=1)[:, None] + (b**2).sum(dim=1) - 2 * a @ b.T
        return (-squared / (2 * a.shape[1])).exp().mean()

    return kernel(z_a, z_a) + kernel(z_b, z_b) - 2 * kernel(z_a, z_b)


def warmed_up(name: str, progress: float) -> float:
    weight, start, end = SCHEDULE[name]
    return weight if progress >= end else weight * max(progress - start, 0) / (end - start)


def _network(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


@dataclass(frozen=True)
class Labelled:
    """Standardised inputs of one modality, and each one's class number."""

    inputs: Tensor
    classes: Tensor


class Lcale(Method):
    def __init__(
        self,
        data: Mapping[str, Labelled],
        class_inputs: Tensor,
        *,
        latent: int,
        hidden: int,
        batch_size: int,
        without: tuple[str, ...] = (),
    ) -> None:
        super().__init__()
        width, names = class_inputs.shape[1], [*data, CLASS]
        self.encoders = nn.ModuleDict({m: _network(width, hidden, 2 * latent) for m in names})
        self.decoders = nn.ModuleDict({m: _network(latent, hidden, width) for m in names})
        self.regressors = nn.ModuleDict({m: _network(width, hidden // 2, width) for m in data})
        self._data, self._class_inputs, self._batch_size = data, class_inputs, batch_size
        self._left_out = {part for term in without for part in _PARTS_OF_TERM.get(term, [term])}

    def batches(self) -> Iterator[dict[str, tuple[Tensor, Tensor]]]:
        """Each picture once, with a caption and a sketch drawn from its class.

        A modality's entry is its inputs and a mask of the rows whose class has that modality.
        """
        pictures = self._data["image"]
        order = torch.randperm(len(pictures.classes))
        classes = pictures.classes[order]
        drawn = {m: _draw(each.classes, classes) for m, each in self._data.items()}
        everywhere = torch.ones(len(order), dtype=torch.bool)
        drawn["image"] = order, everywhere
        for rows in torch.arange(len(order)).tensor_split(-(-len(order) // self._batch_size)):
            batch = {
                m: (self._data[m].inputs[at[rows]], has[rows]) for m, (at, has) in drawn.items()
            }
            yield batch | {CLASS: (self._class_inputs[classes[rows]], everywhere[rows])}

    def losses(self, batch: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        x = {m: inputs for m, (inputs, has) in batch.items() if has.any()}
        has = {m: batch[m][1] for m in x}
        mu, sigma, z = {}, {}, {}
        for m in x:
            mu[m], log_sigma = self.encoders[m](x[m]).chunk(2, dim=1)
            sigma[m] = log_sigma.clamp(-10, 5).exp()
            z[m] = mu[m] + sigma[m] * torch.randn_like(mu[m])

        terms = {name: torch.zeros(()) for name in SCHEDULE}
        for m in x:
            own = has[m]
            rebuilt = self.decoders[m](z[m][own])
            terms["reconstruction"] += l1(x[m][own], rebuilt)
            terms["kl"] += kl_to_unit_gaussian(mu[m][own], sigma[m][own])
            if m != CLASS:
                terms["wasserstein"] += wasserstein(
                    mu[m][own], sigma[m][own], mu[CLASS][own], sigma[CLASS][own]
                )
                terms["cycle"] += l1(x[CLASS][own], self.regressors[m](rebuilt))
        for m, n in combinations(x, 2):
            if not (both := has[m] & has[n]).any():
                continue
            terms["cross"] += l1(x[m][both], self.decoders[m](z[n][both]))
            terms["cross"] += l1(x[n][both], self.decoders[n](z[m][both]))
            if CLASS not in (m, n):
                terms["mmd"] += mmd(z[m][both], z[n][both])
        return terms

    def weight(self, name: str, progress: float) -> float:
        return 0 if name in self._left_out else warmed_up(name, progress)


def _draw(classes: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """A random row of each wanted class, and whether that class has any."""
    order = classes.argsort(stable=True)
    first = torch.searchsorted(classes[order], wanted)
    count = torch.searchsorted(classes[order], wanted, right=True) - first
    chosen = first + (torch.rand(len(wanted), dtype=torch.float64) * count).long()
    return order[chosen.clamp(max=len(order) - 1)], count > 0
