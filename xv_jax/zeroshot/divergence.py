"""URL's divergence term (Eq. 3 and 4) and its share of the update (Eq. 19), tile by tile."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

TILE = 512  # a few tiles of this side fit in a processor's cache
KEPT_PAIRS = 1 << 26  # P is kept up to this size (256 MB), and past it recomputed when needed
AFFINITIES = ("gaussian", "cross_entropy")
_SHARPNESS = 8.0
# XLA's CPU products slow down when a transpose or the arithmetic around them is merged in.
_keep = jax.lax.optimization_barrier


class Pull(NamedTuple):
    """The divergence at some codes V. Its gradient is 2 (down - up)."""

    value: Float[Array, ""]
    up: Float[Array, "samples rank"]  # the paper's Upsilon over eta
    down: Float[Array, "samples rank"]  # its Gamma over eta


def tile_side(samples: int) -> int:
    """Equal tiles that waste little padding."""
    return -(-samples // -(-samples // TILE))


def _distances(left: Array, right: Array) -> Array:
    return jnp.maximum(jnp.sum(left**2, 1)[:, None] + jnp.sum(right**2, 1) - 2 * left @ right.T, 0)


def _prepare(rows: Array, counts: Array, affinity: str) -> Array:
    """Rows from which `_affinity` gives g, where row i stands for `counts[i]` samples."""
    if affinity == "cross_entropy":
        shares = (rows + 1e-9) / jnp.sum(rows + 1e-9, axis=1, keepdims=True)
        return jnp.concatenate([shares, -jnp.log(shares)], axis=1)
    centred = rows - counts @ rows / counts.sum()
    mean_distance = 2 * counts @ jnp.sum(centred**2, 1) / jnp.maximum(counts.sum() - 1, 1)
    return centred * jnp.sqrt(_SHARPNESS / jnp.maximum(mean_distance, 1e-12))


def _affinity(left: Array, right: Array, affinity: str) -> Array:
    if affinity == "cross_entropy":  # symmetrised, since Eq. 10 holds only for symmetric P
        return left @ jnp.roll(right, right.shape[1] // 2, axis=1).T / 2
    return jnp.exp(-_distances(left, right))


class Divergence:
    """Half the sum of KL(P_A, Q) and KL(P_B, Q), over pairs of the samples in `mask`.

    The samples must fill whole tiles of `side`. Only tiles on or above the diagonal are visited.
    With `max_pairs`, only the diagonals of tiles that fit in it count, and at least the main one.
    """

    def __init__(
        self,
        features: Float[Array, "samples visual"],
        labels: Int[Array, "samples"],
        embeddings: Float[Array, "classes semantic"],
        mask: Bool[Array, "samples"],
        *,
        side: int,
        affinity: str = "gaussian",
        max_pairs: int | None = None,
    ) -> None:
        tiles = len(features) // side
        reach = tiles if max_pairs is None else (max_pairs // (len(features) * side) + 1) // 2
        if max_pairs is not None and len(features) ** 2 <= max_pairs:
            reach = tiles
        self._pairs = np.array(
            [(i, i + gap) for gap in range(max(min(reach, tiles), 1)) for i in range(tiles - gap)]
        )
        self._side, self._kind = side, affinity
        weights = mask.astype(features.dtype)
        self._visual = self._split(_prepare(features, weights, affinity))
        self._labels, self._mask = self._split(labels), self._split(mask)
        # B has one distinct row for each class, so its affinities are a small table.
        classes = _prepare(
            embeddings, jax.ops.segment_sum(weights, labels, len(embeddings)), affinity
        )
        self._table = _affinity(classes, classes, affinity)

        is_kept = len(self._pairs) * side**2 <= KEPT_PAIRS

        def measure(pair: Array) -> tuple[Array, Array | None]:
            both = self._visual_tile(*pair), self._semantic_tile(*pair)
            sums = [[g.sum() for g in both], [jnp.sum(g * jnp.log(g + 1e-37)) for g in both]]
            return jnp.where(pair[0] == pair[1], 1, 2) * jnp.array(sums), both[
                0
            ] if is_kept else None

        sums, self._kept = jax.lax.map(measure, self._pairs)
        totals, entropies = sums.sum(axis=0)
        self._totals = jnp.maximum(totals, 1e-30)
        self._constant = jnp.mean(entropies / self._totals - jnp.log(self._totals))

    def __call__(self, codes: Float[Array, "samples rank"]) -> Pull:
        # A column of ones makes the same product return each row's sum of weights.
        tiles = self._split(jnp.concatenate([codes, jnp.ones_like(codes[:, :1])], axis=1))
        norms = jnp.sum(tiles**2, -1)

        def visit(carry: Array, tile: tuple[Array, Array | None]) -> tuple[Array, Array]:
            (i, j), visual = tile
            visual = self._visual_tile(i, j) if visual is None else visual
            p = visual / self._totals[0] + self._semantic_tile(i, j) / self._totals[1]
            products = _keep(tiles[i] @ tiles[j].T)
            spread = 1 + jnp.maximum(norms[i][:, None] + norms[j] - 2 * products, 0)
            closeness = self._counted(i, j) / spread
            weights = p * closeness, closeness**2
            own = jnp.stack([w @ tiles[j] for w in weights])
            mirrored = jax.lax.cond(
                i == j,
                lambda: jnp.zeros_like(own),
                lambda: jnp.stack([_keep(_keep(tiles[i].T) @ w).T for w in weights]),
            )
            sums = jnp.stack([closeness.sum(), jnp.sum(p * jnp.log(spread))])
            carry = carry.at[i].add(own).at[j].add(mirrored)
            return carry, jnp.where(i == j, 1, 2) * sums

        start = jnp.zeros((len(tiles), 2, *tiles.shape[1:]), codes.dtype)
        forces, sums = jax.lax.scan(visit, start, (jnp.asarray(self._pairs), self._kept))
        total, surprise = sums.sum(axis=0)
        normaliser = jnp.maximum(total, 1e-30)
        attract, repel = forces.swapaxes(0, 1).reshape(2, len(codes), -1)
        repel *= 2 / normaliser
        return Pull(
            self._constant + surprise / 2 + jnp.log(normaliser),
            attract[:, :-1] + repel[:, -1:] * codes,
            attract[:, -1:] * codes + repel[:, :-1],
        )

    def _split(self, rows: Array) -> Array:
        return rows.reshape(-1, self._side, *rows.shape[1:])

    def _counted(self, i: Array, j: Array) -> Array:
        itself = (i == j) & jnp.eye(self._side, dtype=bool)
        return (self._mask[i][:, None] & self._mask[j] & ~itself).astype(self._table.dtype)

    def _visual_tile(self, i: Array, j: Array) -> Array:
        return _affinity(self._visual[i], self._visual[j], self._kind) * self._counted(i, j)

    def _semantic_tile(self, i: Array, j: Array) -> Array:
        return self._table[self._labels[i][:, None], self._labels[j]] * self._counted(i, j)
