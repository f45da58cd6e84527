import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as peer

from xv_jax.metrics.accuracy import wilson_interval
from xv_jax.metrics.charades import average_precisions
from xv_jax.metrics.summary import summarise


def single(scores, labels):
    return summarise(
        scores, np.eye(scores.shape[1], dtype=bool)[labels], scores.shape[1:], False, []
    )


@given(st.integers(0, 1000))
def test_accuracies_match_scikit_learn_on_unbalanced_classes(seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.random((60, 8)), np.r_[0:8, rng.integers(0, 2, 52)]
    found = single(scores, labels)
    assert found["top1"] == pytest.approx(100 * peer.accuracy_score(labels, scores.argmax(1)))
    assert found["top5"] == pytest.approx(100 * peer.top_k_accuracy_score(labels, scores, k=5))
    balanced = peer.balanced_accuracy_score(labels, scores.argmax(1))
    assert found["mean_class_accuracy"] == pytest.approx(100 * balanced)


def test_three_classes_ties_and_an_unreadable_clip():
    scores = np.array([[0.7, 0.2, 0.1], [1 / 3] * 3, [np.nan] * 3, [0.1, 0.8, 0.1]])
    expected = {"top1": 50, "top5": 75, "mean_class_accuracy": 50, "count": 4, "unreadable": 1}
    assert single(scores, [0, 1, 0, 1]) == expected


@given(st.integers(0, 1000))
def test_average_precision_matches_scikit_learn_without_ties(seed):
    rng = np.random.default_rng(seed)
    scores, labels = (
        rng.random((30, 4)),
        (rng.random((30, 4)) < 0.3) | np.eye(4, dtype=bool)[np.arange(30) % 4],
    )
    np.testing.assert_allclose(
        average_precisions(scores, labels),
        peer.average_precision_score(labels, scores, average=None),
    )


def test_charades_conventions_for_ties_unlabelled_videos_and_empty_classes():
    scores = np.array([[0.9, 0.9, 0], [0.5, 0.5, 0], [0.5, 0.4, 0], [np.nan] * 3])
    labels = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 0]], bool)
    # Class 0 ranks rows 1, 2, 0, 3, so its positives are second and fourth. Class 1's is first.
    expected = {
        "map": 100 * ((1 / 2 + 2 / 4) / 2 + 1) / 2,
        "map_classes": 2,
        "count": 4,
        "unreadable": 1,
    }
    assert summarise(scores, labels, [3], True, []) == expected


@given(st.integers(0, 72))
def test_the_interval_is_wilsons(right):
    expected = binomtest(right, 72).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        wilson_interval(100 * right / 72, 72), 100 * np.array(expected), atol=0.01
    )
