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


@given(st.integers(0, 99), st.floats(0, 1))
def test_precision_from_scores_equals_scikit_learns(seed, share):
    random = np.random.default_rng(seed)
    scores, right = random.normal(size=(30, 6)).astype("f4").T, random.random((6, 30)) < share
    pairs = zip(right, scores, strict=True)
    expected = [average_precision_score(*each) if each[0].any() else 0 for each in pairs]
    assert metrics.average_precision(metrics.ranked_hits(scores, right)) == pytest.approx(expected)


def test_a_right_result_loses_a_tie():
    hits = metrics.ranked_hits(np.float32([[-1, -1, 1, 1]]), np.array([[1, 0, 1, 0]], bool))
    assert hits.tolist() == [[False, True, False, True]]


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
