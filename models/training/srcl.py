"""Similarity-Regulated Contrastive Learning (ACL 2023).

InfoNCE pushes away every other caption, even one that also describes the picture. SRCL weights
each negative inversely to its similarity with the anchor. In both directions:

    loss_i = -log( exp(s_ii / tau) / (exp(s_ii / tau) + sum_j w_ij exp(s_ij / tau)) )
    w_ij   ~ 1 / ( alpha exp(sH_ij / tau_w) + (1 - alpha) exp(sS_ij / tau_w) )

H is a frozen model, trained first by InfoNCE; S is the one in training. Matrices are
(anchors, candidates).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.arrays import Modality, Vectors
from crosslens.models.bundles import CROSS_MODAL
from crosslens.models.examples import Dataset, Examples
from crosslens.models.training.loop import Method
from crosslens.models.training.momentum import Queue, follow
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import owners_of

_CAPTIONS_A_STEP = 2
# Finite, so that an anchor with no negative has a loss of 0 and no NaN in its gradient.
_LOG_OF_ZERO = -1e4


def contrastive_loss(s: Tensor, positive: Tensor, tau: float, log_w: Tensor | float = 0) -> Tensor:
    """The mean over anchors, and over each one's positives. InfoNCE where every weight is 1."""
    logits = s / tau
    negatives = (logits + log_w).masked_fill(positive, _LOG_OF_ZERO).logsumexp(dim=1)
    anchors, candidates = positive.nonzero(as_tuple=True)
    each = functional.softplus(negatives[anchors] - logits[anchors, candidates])
    return (each / positive.sum(dim=1)[anchors]).sum() / len(s)


@torch.no_grad()
def blended_similarity(s_h: Tensor, s_s: Tensor, alpha: float, tau_w: float) -> Tensor:
    """The logarithm of the weights' denominator."""
    log_h, log_s = torch.tensor([alpha, 1 - alpha]).log().tolist()
    return torch.logaddexp(s_h / tau_w + log_h, s_s / tau_w + log_s)


def regulating_log_weights(similarity: Tensor, positive: Tensor) -> Tensor:
    """The weights have a mean of 1 over each anchor's negatives."""
    shares = (-similarity).masked_fill(positive, _LOG_OF_ZERO).log_softmax(dim=1)
    return shares + (~positive).sum(dim=1, keepdim=True).clamp(min=1).log()


def masking_log_weights(similarity: Tensor, positive: Tensor, rate: float) -> Tensor:
    """The paper's ablation: weight 0 for this share of the negatives, the most similar ones."""
    counts = (rate * (~positive).sum(dim=1, keepdim=True)).round()
    most_similar = similarity.masked_fill(positive, -torch.inf).topk(int(counts.max())).indices
    masked = torch.arange(most_similar.shape[1], device=counts.device) < counts
    return _LOG_OF_ZERO * torch.zeros_like(positive).scatter_(1, most_similar, masked)


class Encoders(nn.Module, ABC):
    """What is trained: adapters on the backbone's vectors, or changes to its towers."""

    width: int
    temperature: float
    """The default of `SrclOptions.temperature`."""

    @abstractmethod
    def forward(self, modality: Modality, examples: Examples) -> Tensor:
        """Unit vectors, in float32."""

    @torch.no_grad()
    def encode(self, modality: Modality, examples: Examples, batch_size: int) -> Vectors:
        batches = torch.arange(len(examples)).split(batch_size)
        return torch.cat([self(modality, examples.where(b.numpy())).cpu() for b in batches]).numpy()


class Batch(NamedTuple):
    rows: dict[Modality, Tensor]
    alpha: float


class Srcl(Method):
    """Candidates are the batch's own vectors, and a momentum copy's from earlier batches.

    Without a `reference`, which is H's vector of every example, the loss is InfoNCE.
    """

    def __init__(
        self,
        build: Callable[[], Encoders],
        data: Dataset,
        options: SrclOptions,
        reference: dict[Modality, Vectors] | None = None,
    ) -> None:
        super().__init__()
        self.encoders, self.momentum_encoders = build(), build().requires_grad_(False)
        self.momentum_encoders.load_state_dict(self.encoders.state_dict())
        self._device = next(self.encoders.parameters()).device
        # A longer queue would only hold staler copies of the same pictures.
        size = min(options.queue, len(data["image"]))
        queues = {str(each): Queue(size, self.encoders.width) for each in data}
        self.queues = nn.ModuleDict(queues).to(self._device)
        self._data, self._options = data, options
        self._owners: dict[Modality, Tensor] = {
            "image": torch.arange(len(data["image"])),
            "text": torch.from_numpy(owners_of(data)),
        }
        self._reference = {m: torch.from_numpy(each) for m, each in (reference or {}).items()}
        self._tau = options.temperature or self.encoders.temperature

    def batches(self) -> Iterator[Batch]:
        """Every picture once, with up to two of its captions."""
        owners, epochs = self._owners["text"], self._options.epochs
        shuffled = torch.randperm(len(owners))
        by_picture = shuffled[owners[shuffled].argsort(stable=True)]
        counts = owners.bincount()
        starts, places = counts.cumsum(0) - counts, torch.arange(_CAPTIONS_A_STEP)
        steps = -(-len(counts) // self._options.batch_size)
        for step, pictures in enumerate(torch.randperm(len(counts)).tensor_split(steps)):
            captions = by_picture[
                (starts[pictures, None] + places)[places < counts[pictures, None]]
            ]
            done = (round(self.progress * epochs) * steps + step) / max(epochs * steps - 1, 1)
            yield Batch({"image": pictures, "text": captions}, alpha=1 - done)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        examples = {m: self._data[m].where(rows.numpy()) for m, rows in batch.rows.items()}
        vectors = {m: self.encoders(m, each) for m, each in examples.items()}
        losses = {}
        for anchor, other in CROSS_MODAL:
            queued, queued_rows = self._queue(other).contents()
            rows, candidates = batch.rows[anchor], torch.cat([batch.rows[other], queued_rows.cpu()])
            s = vectors[anchor] @ torch.cat([vectors[other], queued]).T
            positive = self._owners[anchor][rows, None] == self._owners[other][candidates]
            positive, log_w = positive.to(self._device), torch.zeros(())
            if self._reference:
                h, h_other = self._reference[anchor][rows], self._reference[other][candidates]
                s_h = h.to(self._device) @ h_other.to(self._device).T
                log_w = self._log_weights(s_h, s, positive, batch.alpha)
            losses[f"{anchor} to {other}"] = contrastive_loss(s, positive, self._tau, log_w)
        if self._options.queue:
            for m, each in examples.items():
                self._queue(m).push(self.momentum_encoders(m, each), batch.rows[m].to(self._device))
        return losses

    def _queue(self, modality: Modality) -> Queue:
        return cast(Queue, self.queues[modality])

    def _log_weights(self, s_h: Tensor, s_s: Tensor, positive: Tensor, alpha: float) -> Tensor:
        tau_w = self._tau * self._options.softening
        similarity = blended_similarity(s_h, s_s, alpha, tau_w)
        if self._options.loss == "masking":
            return masking_log_weights(similarity, positive, self._options.mask_rate)
        return regulating_log_weights(similarity, positive)

    def after_step(self) -> None:
        follow(self.momentum_encoders, self.encoders, self._options.momentum)
