"""From a video's frame features to one vector: the mean, GMIL, NBNN or a Fisher vector."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xv_jax.zeroshot.gmil import bag_odds, class_nearness, make_bags
from xv_jax.zeroshot.spaces import unit

Videos = Sequence[np.ndarray]  # each [frames, width], with unit-norm rows
_FISHER_WIDTH, _FISHER_PARTS, _FISHER_SAMPLE = 32, 4, 50_000


@dataclasses.dataclass(frozen=True)
class Pooling:
    """A kind of pooling, and what it keeps of the seen videos."""

    kind: str
    arrays: dict[str, np.ndarray]

    def __call__(self, videos: Videos, are_seen: bool = False) -> np.ndarray:
        """`are_seen` says that these are the very videos that it was fitted on."""
        kept = self.arrays
        if self.kind == "mean":
            return mean_pool(videos)
        if self.kind == "fisher":
            return np.stack([_fisher_vector(frames, **kept) for frames in videos])
        inputs = videos, kept["pool"], kept["groups"], len(kept["column_classes"])
        if self.kind == "nbnn":
            return class_nearness(*inputs, in_pool=are_seen)
        return bag_odds(*inputs, int(kept["neighbours"]), in_pool=are_seen)


def mean_pool(videos: Videos) -> np.ndarray:
    return unit(np.stack([frames.mean(axis=0) for frames in videos]))


def own_similarity(videos: Videos, embeddings: np.ndarray) -> np.ndarray:
    """The untrained answer of an encoder whose videos and names share a space."""
    return mean_pool(videos) @ embeddings.T


def fit_pooling(
    kind: str,
    videos: Videos,
    labels: np.ndarray,
    *,
    bags: int = 5,
    neighbours: int = 200,
    seed: int = 0,
) -> Pooling:
    if kind == "mean":
        return Pooling(kind, {})
    frames = np.concatenate(videos)
    if kind == "fisher":
        return Pooling(kind, _fit_mixture(frames[:: len(frames) // _FISHER_SAMPLE + 1], seed))
    groups, classes = (
        np.repeat(labels, [len(video) for video in videos]),
        np.arange(labels.max() + 1),
    )
    if kind == "gmil":
        groups, classes = make_bags(frames, groups, bags, seed), np.repeat(classes, bags)
    kept = {
        "pool": frames,
        "groups": groups,
        "column_classes": classes,
        "neighbours": np.array(neighbours),
    }
    return Pooling(kind, kept)


def _fit_mixture(frames: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    from sklearn.decomposition import PCA
    from sklearn.mixture import GaussianMixture

    pca = PCA(min(_FISHER_WIDTH, *frames.shape), random_state=seed).fit(frames)
    mixture = GaussianMixture(
        min(_FISHER_PARTS, len(frames)), covariance_type="diag", random_state=seed
    )
    mixture.fit(pca.transform(frames).astype(np.float64))
    return {
        "centre": pca.mean_,
        "axes": pca.components_,
        "weights": mixture.weights_,
        "means": mixture.means_,
        "deviations": np.sqrt(mixture.covariances_),
    }


def _fisher_vector(
    frames: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
) -> np.ndarray:
    """The improved Fisher vector (Perronnin et al., 2010)."""
    offsets = (((frames - centre) @ axes.T)[:, None] - means) / deviations
    logits = np.log(weights) - np.log(deviations).sum(-1) - np.sum(offsets**2, -1) / 2
    shares = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)) / np.sqrt(weights)
    vector = np.einsum(
        "fk,mfkd->mkd", shares, np.stack([offsets, (offsets**2 - 1) / np.sqrt(2)])
    ).ravel()
    return unit(np.sign(vector) * np.sqrt(np.abs(vector)))
