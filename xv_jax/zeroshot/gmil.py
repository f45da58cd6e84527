"""Generalised multiple-instance learning (URL Section 3.1): frames to odds of class bags."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_TILE_VALUES = 1 << 24  # distances held at once


def make_bags(frames: np.ndarray, labels: np.ndarray, bags: int, seed: int = 0) -> np.ndarray:
    """Each frame's bag, by k-means within its class. Class c owns bags c * bags and up."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    assigned = labels * bags
    for label in np.unique(labels):
        own = labels == label
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # still frames
            assigned[own] += KMeans(min(bags, own.sum()), random_state=seed).fit_predict(
                frames[own]
            )
    return assigned


def bag_odds(
    videos: Sequence[np.ndarray],
    pool: np.ndarray,
    bags: np.ndarray,
    count: int,
    neighbours: int = 200,
    in_pool: bool = False,
) -> np.ndarray:
    """[videos, count]: how much nearer each bag is than neighbour k + 1, averaged over frames.

    `in_pool` says that the pool is these videos' frames; each then leaves its own out.
    """
    spare = len(pool) - 1 - (max(map(len, videos)) if in_pool else 0)
    reduce = functools.partial(_odds, count=count, neighbours=max(min(neighbours, spare), 0))
    return _encode(reduce, videos, pool, bags, in_pool)


def class_nearness(
    videos: Sequence[np.ndarray],
    pool: np.ndarray,
    labels: np.ndarray,
    count: int,
    in_pool: bool = False,
) -> np.ndarray:
    """NBNN: how much nearer each class is than the mean class, averaged over frames."""
    return _encode(functools.partial(_nearness, count=count), videos, pool, labels, in_pool)


def _encode(
    reduce: Callable[[Array, np.ndarray], Array | np.ndarray],
    videos: Sequence[np.ndarray],
    pool: np.ndarray,
    groups: np.ndarray,
    in_pool: bool,
) -> np.ndarray:
    """A tile of frames at a time against the whole pool."""
    lengths = np.array([len(frames) for frames in videos])
    frames = np.concatenate(videos, dtype=np.float32)
    owners = np.repeat(np.arange(len(videos), dtype=np.int32), lengths)
    tiles = math.ceil(len(frames) / min(max(_TILE_VALUES // len(pool), 16), 1024))
    tile = math.ceil(len(frames) / tiles)
    pool_owners = owners if in_pool else np.full(len(pool), -1)
    on_device = jax.device_put((np.asarray(pool, np.float32), pool_owners))
    sums = None
    for first in range(0, len(frames), tile):
        rows = np.minimum(np.arange(first, first + tile), len(frames) - 1)
        closeness = _closeness(frames[rows], owners[rows], *on_device)
        codes = np.asarray(reduce(closeness, groups))[: len(frames) - first]
        if sums is None:
            sums = np.zeros((len(videos), codes.shape[1]), np.float32)
        present, starts = np.unique(owners[first : first + tile], return_index=True)
        sums[present] += np.add.reduceat(codes, starts)
    assert sums is not None
    return sums / lengths[:, None].astype(np.float32)


@jax.jit
def _closeness(
    frames: Array, owners: Array, pool: Array, pool_owners: Array
) -> Float[Array, "tile pool"]:
    """Minus the squared distance, but for a constant in each row that both encodings cancel."""
    products = jnp.matmul(frames, pool.T, precision="highest")
    closeness = 2 * jax.lax.optimization_barrier(products) - jnp.sum(pool**2, 1)
    return jnp.where(owners[:, None] == pool_owners, -jnp.inf, closeness)


def _largest(values: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest values and their places, in no order."""
    if jax.default_backend() != "cpu":
        return jax.device_get(jax.lax.top_k(values, count))
    rows = np.asarray(values)  # NumPy's vectorised selection is four times as fast as XLA's heap
    places = np.argpartition(rows, -count)[:, -count:]
    return np.take_along_axis(rows, places, 1), places


def _odds(closeness: Array, bags: np.ndarray, *, count: int, neighbours: int) -> np.ndarray:
    values, places = _largest(closeness, neighbours + 1)
    odds = np.zeros((len(values), count), np.float32)
    cells = np.arange(len(values))[:, None] * count + bags[places]
    np.maximum.at(odds.ravel(), cells.ravel(), (values - values.min(1, keepdims=True)).ravel())
    return odds


@functools.partial(jax.jit, static_argnames="count")
def _nearness(closeness: Array, labels: Int[Array, "pool"], *, count: int) -> Array:
    nearest = jax.ops.segment_max(closeness.T, labels, count).T
    present = jnp.isfinite(nearest)  # a class may have no video but the query's own
    return jnp.where(present, nearest - jnp.mean(nearest, 1, keepdims=True, where=present), 0)
