"""Leave-one-hop-away cross-validation (URL Section 4.1), as one batched fit."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xv_jax.zeroshot.estimator import URL
from xv_jax.zeroshot.spaces import unit
from xv_jax.zeroshot.tjm import compare

HOPS = 5
MIN_CLASSES = 2 * HOPS
_EVIDENCE = 2.0  # standard errors by which a setting must beat the plainest one


class Setting(NamedTuple):
    rho: float
    adaptation: float
    blend: float  # URL's weight beside the encoder's own similarity, where there is one


def make_hops(embeddings: np.ndarray) -> np.ndarray:
    """Each class's hop, for classes with no taxonomy: equal groups of related names."""
    from scipy.cluster import hierarchy

    order = hierarchy.leaves_list(hierarchy.linkage(embeddings, "ward"))
    return np.argsort(order) * HOPS // len(order)


def hop_folds(embeddings: np.ndarray, hops: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each hop, masks of the classes to fit and to test: its nearest hop is in neither."""
    numbers = np.unique(hops)
    centred = embeddings - embeddings.mean(axis=0)
    centres = unit(np.stack([centred[hops == hop].mean(axis=0) for hop in numbers]))
    closeness = centres @ centres.T - 3 * np.eye(len(numbers))
    return [
        ((hops != hop) & (hops != nearest), hops == hop)
        for hop, nearest in zip(numbers, numbers[closeness.argmax(axis=1)], strict=True)
    ]


def choose_setting(
    model: URL,
    features: np.ndarray,
    labels: np.ndarray,
    embeddings: np.ndarray,
    choices: Sequence[Sequence[float]],
    *,
    own_similarity: np.ndarray | None = None,
    hops: np.ndarray | None = None,
    column_classes: np.ndarray | None = None,
) -> Setting:
    """The best of every rho, adaptation and blend in `choices`, on held-out seen classes.

    The first of each is kept unless another is clearly better, class by class.
    """
    settings = [Setting(*values) for values in itertools.product(*choices)]
    if len(settings) == 1 or len(embeddings) < MIN_CLASSES:
        return settings[0]
    if hops is None or len(np.unique(hops)) < 3:
        hops = make_hops(embeddings)
    folds = hop_folds(embeddings, hops)
    fitted = np.stack([fit for fit, _ in folds])
    # A held-out class must not have bags of its own among the features.
    columns = (
        np.ones((len(folds), features.shape[1]), bool)
        if column_classes is None
        else fitted[:, column_classes]
    )
    spaces = model.fit_many(features, labels, embeddings, fitted[:, labels], choices[0], columns)

    accuracy = np.zeros((len(settings), len(embeddings)))
    for (fit, held), visible, by_rho in zip(folds, columns, spaces, strict=True):
        rows, rivals = held[labels], np.flatnonzero(~fit)  # the unused hop's names compete too
        queries, truth = unit(features[rows]) * visible, labels[rows]
        for (rho, space), adaptation in itertools.product(
            zip(choices[0], by_rho, strict=True), choices[1]
        ):
            if space is None:
                continue
            learned = compare(
                space, queries, unit(embeddings[rivals]), adaptation, model.transductive
            )
            for blend in choices[2]:
                scores = (
                    learned
                    if own_similarity is None
                    else own_similarity[rows][:, rivals] + blend * learned
                )
                hits = np.bincount(truth, rivals[scores.argmax(axis=1)] == truth, len(embeddings))
                accuracy[settings.index(Setting(rho, adaptation, blend))] += hits / np.bincount(
                    labels
                )

    gains = accuracy - accuracy[0]
    errors = gains.std(axis=1, ddof=1) / np.sqrt(len(embeddings))
    clear = np.where(gains.mean(axis=1) > _EVIDENCE * errors, gains.mean(axis=1), 0)
    return settings[int(clear.argmax())]
