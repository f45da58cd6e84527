"""Mean average precision as the Charades scorer computes it, and its submission files."""

from collections.abc import Sequence

import numpy as np


def average_precisions(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each class's mean precision at its positives, or NaN if it has none.

    Ties keep the list's order. Videos without labels, and unscored ones (NaN), rank last.
    """
    scores = np.where(labels.any(axis=1, keepdims=True) & ~np.isnan(scores), scores, -np.inf)
    hits = np.take_along_axis(labels, np.argsort(-scores, axis=0, kind="stable"), axis=0)
    precision = np.cumsum(hits, axis=0) / np.arange(1, len(hits) + 1)[:, None]
    with np.errstate(invalid="ignore"):
        return np.sum(precision * hits, axis=0) / hits.sum(axis=0)


def mean_average_precision(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """`map` is over the `map_classes` classes with a positive; the official scorer gives NaN."""
    precisions = average_precisions(scores, labels)
    scored = precisions[~np.isnan(precisions)]
    return {"map": 100 * float(scored.mean()) if len(scored) else 0.0, "map_classes": len(scored)}


def submission(names: Sequence[str], scores: np.ndarray) -> bytes:
    """A line for each scored video: its id and its scores."""
    lines = (
        f"{name} {' '.join(f'{score:.9g}' for score in row)}\n"
        for name, row in zip(names, scores, strict=True)
        if not np.isnan(row).any()
    )
    return "".join(lines).encode()
