"""Each loss against a plain loop or a closed form, and the loop that trains on them."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from crosslens.models.training import lcale
from crosslens.models.training.lcale import CLASS, Labelled, Lcale
from crosslens.models.training.lcale_validation import BLENDS, choose_blends
from crosslens.models.training.loop import Plan, train


def numbers(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def method(**options):
    classes = {"image": [0, 1, 2] * 4, "text": [0, 1, 2] * 2, "sketch": [0, 1] * 3}
    data = {
        name: Labelled(numbers(len(labels), 6, seed=len(name)), torch.tensor(labels))
        for name, labels in classes.items()
    }
    return Lcale(data, numbers(3, 6), latent=4, hidden=8, **{"batch_size": 12} | options)


def loop_mmd(first, second):
    def kernel(rows, others):
        pairs = [(a.tolist(), b.tolist()) for a in rows for b in others]
        return np.mean([math.exp(-(math.dist(a, b) ** 2) / (2 * len(a))) for a, b in pairs])

    return kernel(first, first) + kernel(second, second) - 2 * kernel(first, second)


def test_wasserstein_equals_the_general_formula_for_gaussians():
    from scipy.linalg import sqrtm

    mu_a, mu_b, sigma_a, sigma_b = numbers(4, 1, 5).abs()
    a, b = np.diag(sigma_a[0].numpy() ** 2), np.diag(sigma_b[0].numpy() ** 2)
    squared = ((mu_a - mu_b) ** 2).sum() + np.trace(a + b - 2 * sqrtm(sqrtm(a) @ b @ sqrtm(a)))
    found = lcale.wasserstein(mu_a, sigma_a, mu_b, sigma_b)
    assert float(found) == pytest.approx(float(squared) ** 0.5, 1e-4)


@torch.no_grad()
def test_every_term_equals_a_plain_loop_where_a_class_lacks_a_modality(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.full_like(like, 0.5))
    model = method()
    [batch] = model.batches()
    x = {m: inputs for m, (inputs, _) in batch.items()}
    rows = {m: {row for row in range(12) if has[row]} for m, (_, has) in batch.items()}
    assert len(rows["sketch"]) == 8
    mu = {m: model.encoders[m](x[m])[:, :4] for m in x}
    sigma = {m: model.encoders[m](x[m])[:, 4:].exp() for m in x}
    z = {m: mu[m] + 0.5 * sigma[m] for m in x}

    def mean(term, *modalities):
        shared = set.intersection(*(rows[m] for m in modalities))
        return np.mean([float(term(row, *modalities)) for row in shared])

    def rebuilding(row, m, n):
        return (x[m][row] - model.decoders[m](z[n][row])).abs().sum()

    def kl(row, m):
        return kl_divergence(Normal(mu[m][row], sigma[m][row]), Normal(0, 1)).sum()

    def to_class(row, m):
        return math.dist([*mu[m][row], *sigma[m][row]], [*mu[CLASS][row], *sigma[CLASS][row]])

    def cycle(row, m):
        return (x[CLASS][row] - model.regressors[m](model.decoders[m](z[m][row]))).abs().sum()

    def mmd(m, n):
        return loop_mmd(*(z[each][sorted(rows[m] & rows[n])] for each in (m, n)))

    modalities = ["image", "text", "sketch"]
    assert {name: float(loss) for name, loss in model.losses(batch).items()} == pytest.approx(
        {
            "reconstruction": sum(mean(rebuilding, m, m) for m in x),
            "kl": sum(mean(kl, m) for m in x),
            "cross": sum(mean(rebuilding, m, n) for m, n in permutations(x, 2)),
            "wasserstein": sum(mean(to_class, m) for m in modalities),
            "mmd": sum(mmd(m, n) for m, n in permutations(modalities, 2)) / 2,
            "cycle": sum(mean(cycle, m) for m in modalities),
        },
        rel=1e-4,
    )


def test_a_row_of_a_batch_is_one_class():
    model = method(batch_size=5)
    for batch in model.batches():
        wanted = torch.cdist(batch[CLASS][0], numbers(3, 6)).argmin(dim=1)
        for name, data in model._data.items():
            inputs, has = batch[name]
            found = data.classes[torch.cdist(inputs, data.inputs).argmin(dim=1)]
            assert torch.equal(found[has], wanted[has])


def test_weights_warm_up_and_terms_can_be_left_out():
    weights = [method().weight("cross", progress) for progress in (0, 0.21, 0.48, 0.75, 1)]
    assert weights == pytest.approx([0, 0, 2.37 / 2, 2.37, 2.37])
    assert [method(without=("vae",)).weight(name, 1) for name in ("kl", "mmd")] == [0, 10]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    def run(name, seed=0, fail_at=None):
        epochs = []

        def after_epoch(_, epoch):
            if epoch == fail_at:
                raise KeyboardInterrupt
            epochs.append(epoch)
            return {}

        model, history = train(method, Plan(6, 1e-2, seed, tmp_path / name), after_epoch)
        return torch.cat([each.flatten() for each in model.parameters()]), history, epochs

    whole, history, _ = run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("broken", fail_at=4)
    resumed, resumed_history, epochs = run("broken")
    assert torch.equal(whole, resumed) and resumed_history == history and epochs == [4, 5, 6]
    assert not torch.equal(whole, run("other", seed=1)[0])


def test_a_blend_that_costs_new_classes_is_not_chosen():
    steps = np.arange(len(BLENDS))
    rising = [0.5, *(0.5 + 0.03 * steps)]
    scores = {
        "harmless at first": {"new": [0.7, *np.where(steps <= 3, 0.7, 0.68)], "trained": rising},
        "always harmful": {"new": [0.7, *(0.6 for _ in steps)], "trained": rising},
    }
    choices = choose_blends([scores])
    assert [choice.blend for choice in choices.values()] == [BLENDS[3], None]
