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


def accuracies(rank: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """With five classes or fewer, top-5 is every scored video. Absent classes are not averaged."""
    counts, correct = np.bincount(labels), np.bincount(labels, rank < 1)
    return {
        "top1": percent(rank < 1),
        "top5": percent(rank < 5),
        "mean_class_accuracy": percent(correct[counts > 0] / counts[counts > 0]),
    }


def worst_mistakes(scores: np.ndarray, labels: np.ndarray, count: int = 8) -> list[int]:
    """The clips whose best false class leads their best true one by most. Labels are boolean."""
    lead = np.where(labels, -np.inf, scores).max(axis=1) - np.where(labels, scores, -np.inf).max(
        axis=1
    )
    wrong = np.flatnonzero(np.isfinite(lead) & (lead > 0))
    return wrong[np.argsort(-lead[wrong], kind="stable")][:count].tolist()


def wilson_interval(figure: float, count: int) -> tuple[float, float]:
    """The 95% interval of an accuracy in percent over `count` independent clips."""
    share, spread = figure / 100, 1.96**2 / count
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = 100 * (share + spread / 2 + np.array([-half, half])) / (1 + spread)
    return max(float(low), 0.0), min(float(high), 100.0)
