"""The figures that suit a head's kind of labels."""

from collections.abc import Sequence

import numpy as np

from xv_jax.metrics.accuracy import accuracies, ranks
from xv_jax.metrics.charades import mean_average_precision
from xv_jax.metrics.epic import epic_accuracies


def split_logits(probabilities: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Each group's logits, which add where probabilities multiply."""
    logits = np.log(np.maximum(probabilities, 1e-38), dtype=np.float64)
    return np.split(logits, np.cumsum(sizes)[:-1], axis=1)


def summarise(
    probabilities: np.ndarray,
    labels: np.ndarray,
    sizes: Sequence[int],
    multi_label: bool,
    tags: Sequence[Sequence[str]],
) -> dict[str, float]:
    """Metrics from [clips, classes] probabilities and boolean labels, with the clips' count."""
    if multi_label:
        metrics = mean_average_precision(probabilities, labels)
    elif len(sizes) == 1:
        truth = labels.argmax(axis=1)
        metrics = accuracies(ranks(probabilities, truth), truth)
    else:
        verbs, nouns = split_logits(probabilities, sizes)
        verb, noun = (part.argmax(axis=1) for part in np.split(labels, sizes[:1], axis=1))
        metrics = epic_accuracies(verbs, nouns, verb, noun, tags)
    return metrics | {"count": len(labels), "unreadable": int(np.isnan(probabilities[:, 0]).sum())}
