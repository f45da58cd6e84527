"""Top-k accuracy, in percent. A row of NaN is a video that was not scored, and counts as wrong."""

import numpy as np


def ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many classes come before the true one. Ties go to the lower index, as in `argmax`."""
    own = np.take_along_axis(scores, labels[:, None], axis=1)
    earlier = np.arange(scores.shape[1]) < labels[:, None]
    ahead = np.sum((scores > own) | ((scores == own) & earlier), axis=1)
    return np.where(np.isnan(own[:, 0]), np.inf, ahead)


def percent(hits: np.ndarray) -> float:
    return 100 * float(np.mean(hits))


def accuracies(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """With five classes or fewer, top-5 is every scored video. Absent classes are not averaged."""
    rank = ranks(scores, labels)
    counts, correct = np.bincount(labels), np.bincount(labels, rank < 1)
    return {
        "top1": percent(rank < 1),
        "top5": percent(rank < 5),
        "mean_class_accuracy": percent(correct[counts > 0] / counts[counts > 0]),
    }
