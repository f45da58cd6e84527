"""Spaces in which videos meet class names: URL's read-outs, and the linear baselines.

These are small, closed-form problems, so they are solved on the host in float64.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

READOUTS = ("ridge", "centred", "paper")
_ANCHORS = 4096  # the most training samples that are kept for TJM


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


class Space(NamedTuple):
    """An affine map for features, one for class embeddings, and how their images compare."""

    visual_mean: np.ndarray
    visual_map: np.ndarray
    semantic_mean: np.ndarray
    semantic_map: np.ndarray
    anchors: np.ndarray  # training samples, mapped
    compare: str  # "cosine", "dot" or "euclidean"

    def place(self, features: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            (features - self.visual_mean) @ self.visual_map,
            (embeddings - self.semantic_mean) @ self.semantic_map,
        )


def similarity(queries: np.ndarray, prototypes: np.ndarray, compare: str) -> np.ndarray:
    """Higher is nearer. The paper's Eq. 21 and 23 print argmax of a distance for argmin."""
    if compare == "euclidean":
        return (
            2 * queries @ prototypes.T - np.sum(prototypes**2, 1) - np.sum(queries**2, 1)[:, None]
        )
    return unit(queries) @ (unit(prototypes) if compare == "cosine" else prototypes).T


class Seen:
    """The seen classes' samples, centred unless told otherwise."""

    def __init__(
        self, features: np.ndarray, labels: np.ndarray, embeddings: np.ndarray, centre: bool = True
    ) -> None:
        self.counts = np.bincount(labels, minlength=len(embeddings))
        self.labels = labels
        self.visual_mean = centre * features.mean(axis=0)
        self.semantic_mean = centre * (self.counts @ embeddings / len(labels))
        self.features, self.embeddings = (
            features - self.visual_mean,
            embeddings - self.semantic_mean,
        )

    def by_class(self, rows: np.ndarray) -> np.ndarray:
        """The sum of each class's rows."""
        sums = np.zeros((len(self.embeddings), rows.shape[1]))
        np.add.at(sums, self.labels, rows)
        return sums

    def space(self, visual_map: np.ndarray, semantic_map: np.ndarray, compare: str) -> Space:
        anchors = self.features[:: -(-len(self.features) // _ANCHORS)] @ visual_map
        return Space(
            self.visual_mean, visual_map, self.semantic_mean, semantic_map, anchors, compare
        )


def procrustes(products: np.ndarray, cut: float = 0.0) -> np.ndarray:
    """The orthogonal map nearest to `inputs.T @ targets` (Eq. 20), less directions below `cut`."""
    left, values, right = np.linalg.svd(products, full_matrices=False)
    # The factors of singular values at rounding level are arbitrary, and would differ by machine.
    kept = values > max(cut, 1e-7) * values[0]
    return left[:, kept] @ right[kept]


def ridge(inputs: np.ndarray, targets: np.ndarray, strength: float) -> np.ndarray:
    """Regularised least squares. `strength` is in units of the inputs' typical eigenvalue."""
    wide = inputs.shape[1] > len(inputs)
    gram = (inputs @ inputs.T if wide else inputs.T @ inputs).astype(np.float64)
    # Weighted by itself, so that the many directions with almost no variance do not set it.
    typical = np.sum(gram**2) / max(np.trace(gram), 1e-30)
    gram[np.diag_indices_from(gram)] += strength * typical + 1e-12
    solved = scipy.linalg.solve(gram, targets if wide else inputs.T @ targets, assume_a="pos")
    return inputs.T @ solved if wide else solved


def read_out(
    features: np.ndarray,
    labels: np.ndarray,
    embeddings: np.ndarray,
    codes: np.ndarray,
    readout: str,
    strength: float = 1.0,
) -> Space:
    """Maps into URL's shared space, from the codes that it found for the seen samples."""
    seen = Seen(features, labels, embeddings, centre=readout != "paper")
    codes = codes.astype(np.float64)
    if readout == "ridge":
        codes -= codes.mean(axis=0)
        weights = np.sqrt(seen.counts)[:, None]
        class_codes = seen.by_class(codes) / np.maximum(weights, 1)
        semantic_map = ridge(weights * seen.embeddings, class_codes, strength)
        return seen.space(ridge(seen.features, codes, strength), semantic_map, "cosine")
    cut, compare = (1e-4, "cosine") if readout == "centred" else (0.0, "euclidean")
    semantic_map = procrustes(seen.embeddings.T @ seen.by_class(codes), cut)
    return seen.space(procrustes(seen.features.T @ codes, cut), semantic_map, compare)
