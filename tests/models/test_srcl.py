"""The SRCL loss against a plain loop, and what training feeds it."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from crosslens.models.bundles import Heads
from crosslens.models.training.adapters import Adapters
from crosslens.models.training.itm import hard_negatives
from crosslens.models.training.loop import Method, Plan, train
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import owners_of
from crosslens.models.training.srcl import (
    Srcl,
    blended_similarity,
    contrastive_loss,
    masking_log_weights,
    regulating_log_weights,
)
from paired_vectors import paired_vectors

TAU, TAU_W = 0.07, 0.2


def problem(seed, anchors=5, candidates=9):
    """Cosines by the model and by the reference, and one or more positives an anchor."""
    random = torch.Generator().manual_seed(seed)
    s, s_h, chance = 2 * torch.rand(3, anchors, candidates, generator=random).double() - 1
    return s, s_h, (chance > 0.6) | torch.eye(anchors, candidates, dtype=bool)


def srcl_loss(s, s_h, positive, alpha):
    log_w = regulating_log_weights(blended_similarity(s_h, s, alpha, TAU_W), positive)
    return contrastive_loss(s, positive, TAU, log_w)


def loop_loss(s, s_h, positive, alpha, tau=TAU, tau_w=TAU_W):
    """The weights are Python floats, so no gradient can pass through them."""
    total = 0
    for own, frozen, is_positive in zip(s, s_h.tolist(), positive, strict=True):
        w = {
            j: 1 / (alpha * math.exp(frozen[j] / tau_w) + (1 - alpha) * math.exp(each / tau_w))
            for j, each in enumerate(own.tolist())
            if not is_positive[j]
        }
        negatives = sum(len(w) * w[j] / sum(w.values()) * (own[j] / tau).exp() for j in w)
        positives = (own[is_positive] / tau).exp()
        total += -(positives / (positives + negatives)).log().mean()
    return total / len(s)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(5, 9), st.sampled_from([0, 0.3, 1]))
def test_the_loss_and_its_gradient_equal_a_plain_loop(seed, anchors, candidates, alpha):
    s, s_h, positive = problem(seed, anchors, candidates)
    s.requires_grad_()
    found, expected = srcl_loss(s, s_h, positive, alpha), loop_loss(s, s_h, positive, alpha)
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = [torch.autograd.grad(each, s)[0] for each in (found, expected)]
    assert torch.allclose(*gradients, atol=1e-5)


def test_uniform_weights_give_infonce():
    s, _, _ = problem(0)
    positive = torch.eye(5, 9, dtype=bool)
    expected = functional.cross_entropy(s / TAU, torch.arange(5))
    assert torch.allclose(contrastive_loss(s, positive, TAU), expected)
    assert torch.allclose(srcl_loss(s, torch.full_like(s, 0.3), positive, alpha=1), expected)


def test_no_gradient_passes_through_the_weights():
    s, s_h, positive = problem(0)
    similarity = blended_similarity(s_h.requires_grad_(), s.requires_grad_(), 0.5, TAU_W)
    assert not regulating_log_weights(similarity, positive).requires_grad


def test_an_anchor_without_negatives_has_no_loss():
    s, s_h, _ = problem(0)
    loss = srcl_loss(s.requires_grad_(), s_h, torch.ones(5, 9, dtype=bool), 0.5)
    assert loss == 0 and not torch.autograd.grad(loss, s)[0].any()


@pytest.mark.parametrize(("alpha", "seen_by"), [(1, "reference"), (0, "model")])
def test_a_planted_false_negative_gets_the_lowest_weight(alpha, seen_by):
    s, s_h, _ = problem(1)
    s, s_h, positive = s / 4, s_h / 4, torch.eye(5, 9, dtype=bool)
    (s_h if seen_by == "reference" else s)[0, 7] = 0.9
    w = regulating_log_weights(blended_similarity(s_h, s, alpha, TAU_W), positive).exp()[0, 1:]
    assert w.argmin() == 6 and w[6] < 0.1 and w.mean().item() == pytest.approx(1)


@pytest.mark.parametrize("rate", [0, 0.25, 0.6])
def test_masking_drops_the_most_similar_negatives(rate):
    s, _, positive = problem(2)
    weights = masking_log_weights(s, positive, rate).exp()
    for own, w, is_positive in zip(s, weights, positive, strict=True):
        ordered = w[~is_positive][own[~is_positive].argsort(descending=True)].tolist()
        dropped = round(rate * len(ordered))
        assert ordered == [0] * dropped + [1] * (len(ordered) - dropped)


def method(data, reference=None, **options):
    return Srcl(lambda: Adapters(data), data, SrclOptions(**options), reference)


def test_a_step_equals_a_plain_loop_over_the_batch_and_the_momentum_queue():
    data = paired_vectors(12)
    reference = {m: each.vectors for m, each in data.items()}
    srcl = method(data, reference, batch_size=6, temperature=0.1, softening=3, momentum=0.75)
    first, second = srcl.batches()
    with torch.no_grad():
        at_first = {m: srcl.encoders(m, each) for m, each in data.items()}
        for each in srcl.encoders.parameters():
            each += 0.1 * torch.randn_like(each)
        srcl.losses(first)
        losses = srcl.losses(second._replace(rows=first.rows))  # So the queue holds positives.
        owners = {"image": np.arange(12), "text": owners_of(data)}
        for anchor, other in (("text", "image"), ("image", "text")):
            rows, others = first.rows[anchor].numpy(), first.rows[other].numpy()
            now = srcl.encoders(other, data[other])
            s = srcl.encoders(anchor, data[anchor])[rows]
            s = s @ torch.cat([now[others], at_first[other][others]]).T
            s_h = reference[anchor][rows] @ reference[other][np.tile(others, 2)].T
            positive = torch.tensor(owners[anchor][rows, None] == np.tile(owners[other][others], 2))
            expected = loop_loss(s, s_h, positive, second.alpha, 0.1, 0.3)
            assert losses[f"{anchor} to {other}"].item() == pytest.approx(expected.item(), rel=1e-4)
    key, query = (next(each.parameters()) for each in (srcl.momentum_encoders, srcl.encoders))
    expected = 0.75 * key + 0.25 * query
    srcl.after_step()
    assert torch.allclose(key, expected, atol=1e-6)


def test_an_epoch_has_every_picture_with_its_own_captions_and_alpha_falls_to_zero():
    data = paired_vectors(10)
    data["text"] = data["text"].where(np.arange(2, 30))  # The first picture keeps one caption.
    srcl, alphas = method(data, batch_size=4, epochs=2), []
    for srcl.progress in (0, 0.5):
        batches = list(srcl.batches())
        alphas += [each.alpha for each in batches]
        assert sorted(torch.cat([each.rows["image"] for each in batches])) == list(range(10))
        for rows, _ in batches:
            wanted = [row for row in rows["image"].tolist() for _ in range(2 if row else 1)]
            assert owners_of(data)[rows["text"].numpy()].tolist() == wanted
            assert len(rows["text"].unique()) == len(wanted)
    assert alphas == pytest.approx(np.linspace(1, 0, 6))


def test_adapters_serve_as_they_trained():
    data = paired_vectors(10)
    adapters = Adapters(data)
    for modality, each in data.items():
        served = Heads(adapters.tensors()).latent(modality, each.vectors)
        assert np.allclose(served, adapters.encode(modality, each, 4), atol=1e-5)


def test_accumulated_batches_step_as_one_large_batch(tmp_path):
    class Mean(Method):
        def __init__(self, size):
            super().__init__()
            self.size, self.centre = size, torch.nn.Parameter(torch.zeros(()))

        def batches(self):
            return iter(torch.arange(10.0).split(self.size))

        def losses(self, batch):
            return {"error": (batch - self.centre).square().mean()}

        def optimiser(self, learning_rate):
            return torch.optim.SGD(self.parameters(), learning_rate)

    def centre(size, accumulate):
        plan = Plan(2, 0.1, 0, tmp_path / f"{size} {accumulate}", accumulate=accumulate)
        return train(lambda: Mean(size), plan, lambda *_: {})[0].centre.item()

    assert centre(2, 3) == pytest.approx(centre(6, 1)) != centre(2, 1)


def test_hard_negatives_are_similar_and_never_a_match():
    similarities = torch.tensor([[0.9, 0.5, 0.0, 0.0], [0.1, 0.2, 0.3, 0.4]])
    matching = torch.tensor([[True, False, False, False], [True] * 4])
    assert [each.tolist() for each in hard_negatives(similarities, matching)] == [[0], [1]]
