import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, precision_score, top_k_accuracy_score

from crosslens.models import metrics


@given(st.lists(st.booleans(), min_size=5, max_size=40).filter(any))
def test_precisions_equal_scikit_learns(ranked):
    hits, places = np.array([ranked]), np.arange(len(ranked))
    assert metrics.average_precision(hits) == pytest.approx(
        average_precision_score(ranked, -places)
    )
    assert metrics.precision_at(hits, 5) == pytest.approx(precision_score(ranked, places < 5))


@pytest.mark.parametrize("k", [1, 5, 10])
def test_recall_equals_scikit_learns(k):
    scores = np.random.default_rng(0).normal(size=(50, 50)) + np.eye(50)
    hits = np.argsort(-scores, axis=1) == np.arange(50)[:, None]
    assert metrics.recall_at(hits, k).mean() == top_k_accuracy_score(range(50), scores, k=k)


def test_the_interval_equals_scipys_and_repeats_within_a_group_do_not_narrow_it():
    values, groups = np.random.default_rng(0).normal(size=200), np.arange(200).astype(str)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    for copies in (1, 5):
        found = metrics.bootstrap_interval(values.repeat(copies), groups.repeat(copies))
        assert found == pytest.approx(tuple(expected), abs=0.015)
