"""Transfer Joint Matching (Long et al., 2014), URL's semantic adaptation (Eq. 22 and 23)."""

import numpy as np
import scipy.linalg

from xv_jax.zeroshot.spaces import Space, similarity, unit

_ROUNDS = 10
_KEPT_VARIANCE = 0.99


def tjm(
    source: np.ndarray, target: np.ndarray, strength: float, kept: float = _KEPT_VARIANCE
) -> np.ndarray:
    """The map [width, dimensions] that matches the two sets' means and reweights the source.

    With a linear kernel K = X X^T, the samples' coefficients A act only through the map
    P = X^T A, and the least penalty tr(A^T G A) for a map is tr(P^T (X^T G^-1 X)^-1 P). So the
    eigenproblem is as wide as the space, not as long as the data. There are as many dimensions
    as hold the share `kept` of the variance.
    """
    samples = np.concatenate([source, target]).astype(np.float64)
    energies, axes = np.linalg.eigh(samples.T @ samples)  # LAPACK's SVD can fail at low rank
    basis = axes[:, energies > 1e-10 * energies[-1]]
    samples = samples @ basis
    count = len(source)
    gap = (samples[:count].mean(axis=0) - samples[count:].mean(axis=0)) / np.sqrt(
        1 / count + 1 / len(target)
    )
    centred = samples - samples.mean(axis=0)
    scatter = centred.T @ centred
    shares = np.cumsum(np.linalg.eigvalsh(scatter)[::-1]) / np.trace(scatter)
    dimensions = min(int(np.searchsorted(shares, kept)) + 1, len(scatter))

    freedom = np.ones(len(samples))  # the diagonal of G^-1
    for _ in range(_ROUNDS):
        penalty = np.linalg.inv((samples.T * freedom) @ samples)
        gains, vectors = scipy.linalg.eigh(scatter, np.outer(gap, gap) + strength * penalty)
        projection = vectors[:, -dimensions:] / np.sqrt(np.maximum(gains[-dimensions:], 1e-30))
        coefficients = freedom[:, None] * (samples @ (penalty @ projection))
        freedom[:count] = 2 * np.linalg.norm(coefficients[:count], axis=1) + 1e-12
    return basis @ projection


def compare(
    space: Space,
    features: np.ndarray,
    embeddings: np.ndarray,
    adaptation: float = 0.0,
    transductive: bool = False,
) -> np.ndarray:
    """Similarities [videos, classes], after TJM of strength `adaptation`, unless that is 0.

    TJM adapts to the unseen classes' prototypes. If `transductive` it also sees the videos, and
    each one's answer then depends on the others.
    """
    queries, prototypes = space.place(features, embeddings)
    if not adaptation:
        return similarity(queries, prototypes, space.compare)
    anchors, queries, prototypes = unit(space.anchors), unit(queries), unit(prototypes)
    target = np.concatenate([prototypes, queries]) if transductive else prototypes
    projection = tjm(anchors, target, adaptation)
    # The queries pass through the map too; as Eq. 23 is printed, accuracy is at chance.
    return similarity(queries @ projection, prototypes @ projection, space.compare)
