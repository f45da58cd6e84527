"""URL's solver against the literal equations, scikit-learn's NMF, and one fit at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from sklearn.decomposition import non_negative_factorization

from tools.suites.timing import Row, close, race
from xv_jax.zeroshot.solver import Factors, fit_url

_ITERATIONS, _NMF_ITERATIONS, _FITS = 5, 10, 64


def _problem(samples: int, visual: int, semantic: int, classes: int, rank: int) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    shapes = (
        (samples, visual),
        (classes, semantic),
        (visual, rank),
        (semantic, rank),
        (samples, rank),
    )
    features, embeddings, *start = (rng.random(shape, np.float32) for shape in shapes)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return (
        features,
        np.arange(samples) % classes,
        embeddings / np.sqrt(np.float32(semantic)),
        Factors._make(start),
    )


def _distances(rows: np.ndarray) -> np.ndarray:
    norms = np.sum(rows**2, axis=1)
    distances = -2 * (rows @ rows.T)
    distances += norms
    distances += norms[:, None]
    return distances


def _probabilities(rows: np.ndarray) -> np.ndarray:
    distances = _distances(rows - rows.mean(axis=0))
    values = np.exp(
        distances * np.float32(-8 * (len(rows) - 1) / len(rows) / distances.mean(dtype=float))
    )
    np.fill_diagonal(values, 0)
    return values / values.sum()


def _literal(a: np.ndarray, b: np.ndarray, start: Any, eta: float) -> np.ndarray:
    """Eq. 17 to 19 with whole matrices. No loss is tracked."""
    (u, w, v), p = start, _probabilities(a) + _probabilities(b)
    for _ in range(_ITERATIONS):
        gram = v.T @ v
        u, w = u * (a.T @ v) / (u @ gram), w * (b.T @ v) / (w @ gram)
        closeness = 1 / (1 + _distances(v))
        np.fill_diagonal(closeness, 0)
        near, far = p * closeness, closeness**2 * (2 / closeness.sum())
        up = a @ u + b @ w + eta * (near @ v + far.sum(1, keepdims=True) * v)
        down = v @ (u.T @ u + w.T @ w) + eta * (near.sum(1, keepdims=True) * v + far @ v)
        v = v * up / down
    return v


def _single(samples: int) -> Iterator[Row]:
    features, labels, embeddings, start = _problem(samples, 1000, 300, 200, 650)
    eta, spread = samples / 10, embeddings[labels]
    stacked = np.hstack([features, spread]).T

    def ours(eta: float, iterations: int) -> np.ndarray:
        options: dict[str, Any] = {
            "rank": 650,
            "iterations": iterations,
            "tolerance": 0,
            "initial": start,
        }
        return np.asarray(fit_url(features, labels, embeddings, eta=eta, **options).factors.codes)

    def nmf() -> np.ndarray:
        first = np.vstack(start[:2]), start.codes.T.copy()
        return non_negative_factorization(
            stacked, *first, 650, init="custom", solver="mu", max_iter=_NMF_ITERATIONS, tol=0
        )[1].T

    case = f"N = {samples:,}"
    yield from race(
        case,
        lambda: ours(eta, _ITERATIONS),
        {"numpy": lambda: _literal(features, spread, start, eta)},
        close(1e-3),
    )
    yield from race(case, lambda: ours(0, _NMF_ITERATIONS), {"sklearn": nmf}, close(1e-3))


def _batched(samples: int) -> Iterator[Row]:
    *data, _ = jax.device_put(_problem(samples, 100, 50, 20, 32))

    def fit(seed: Any, eta: Any, data: Any) -> jax.Array:
        return fit_url(*data, rank=32, eta=eta, seed=seed, iterations=5, tolerance=0).factors.codes

    seeds, etas = np.arange(_FITS), np.linspace(0, samples / 5, _FITS, dtype=np.float32)
    one, many = jax.jit(fit), jax.jit(jax.vmap(fit, (0, 0, None)))
    loop = {
        "loop": lambda: jax.device_get([one(*pair, data) for pair in zip(seeds, etas, strict=True)])
    }
    yield from race(
        f"{_FITS} fits, N = {samples:,}",
        lambda: np.asarray(many(seeds, etas, data)),
        loop,
        close(1e-3),
    )


def run(scratch: Path) -> Iterator[Row]:
    for samples in (2000, 10_024):
        yield from _single(samples)
    for samples in (200, 1000):
        yield from _batched(samples)
