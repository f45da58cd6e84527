"""The linear rivals of URL."""

import numpy as np

from xv_jax.zeroshot.spaces import Seen, Space, ridge


def eszsl(
    features: np.ndarray, labels: np.ndarray, embeddings: np.ndarray, strength: float = 1.0
) -> Space:
    """A bilinear form with a closed solution (Romera-Paredes and Torr, 2015)."""
    seen, classes = Seen(features, labels, embeddings), np.eye(len(embeddings))
    visual_map = ridge(seen.features, classes[labels], strength)
    return seen.space(visual_map, ridge(seen.embeddings, classes, strength), "dot")


def regression(features: np.ndarray, labels: np.ndarray, embeddings: np.ndarray) -> Space:
    """Ridge regression from a video's feature to its class's embedding."""
    seen = Seen(features, labels, embeddings)
    visual_map = ridge(seen.features, seen.embeddings[labels], 1.0)
    return seen.space(visual_map, np.eye(embeddings.shape[1]), "cosine")


def cca(
    features: np.ndarray,
    labels: np.ndarray,
    embeddings: np.ndarray,
    rank: int,
    strength: float = 0.3,
) -> Space:
    """Regularised canonical correlation analysis."""
    seen = Seen(features, labels, embeddings)
    sides = seen.features, seen.embeddings[labels]
    whiteners = []
    for rows in sides:
        _, values, axes = np.linalg.svd(rows, full_matrices=False)
        variances = values**2
        whiteners.append(
            axes.T / np.sqrt(variances + strength * (variances @ variances) / variances.sum())
        )
    left, _, right = np.linalg.svd(
        (sides[0] @ whiteners[0]).T @ (sides[1] @ whiteners[1]), full_matrices=False
    )
    rank = min(rank, len(embeddings) - 1)
    return seen.space(whiteners[0] @ left[:, :rank], whiteners[1] @ right[:rank].T, "cosine")
