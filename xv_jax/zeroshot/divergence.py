"""URL's divergence term (Eq. 3 and 4) and its share of the update (Eq. 19), tile by tile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

TILE = 512  # a few tiles of this side fit in a processor's cache
AFFINITIES = ("gaussian", "cross_entropy")
_SHARPNESS = 8.0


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

        def add_sums(sums: Array, i: Array, j: Array, counted: Array) -> Array:
            both = jnp.stack(self._affinities(i, j)) * counted
            terms = jnp.stack([both, jax.scipy.special.xlogy(both, both)])
            return sums + jnp.where(i == j, 1, 2) * terms.sum(axis=(2, 3))

        totals, entropies = self._fold(add_sums, jnp.zeros((2, 2), features.dtype))
        self._totals = jnp.maximum(totals, 1e-30)
        self._constant = jnp.mean(entropies / self._totals - jnp.log(self._totals))

    def __call__(self, codes: Float[Array, "samples rank"]) -> Pull:
        tiles = self._split(codes)
        # A column of ones makes the same product return each row's sum of weights.
        extended = self._split(jnp.concatenate([codes, jnp.ones_like(codes[:, :1])], axis=1))

        def add_tile(
            carry: tuple[Array, ...], i: Array, j: Array, counted: Array
        ) -> tuple[Array, ...]:
            attract, repel, sums = carry
            visual, semantic = self._affinities(i, j)
            p = (visual / self._totals[0] + semantic / self._totals[1]) * counted
            distances = _distances(tiles[i], tiles[j])
            closeness = counted / (1 + distances)
            near, far = p * closeness, closeness**2
            attract, repel = (
                attract.at[i].add(near @ extended[j]),
                repel.at[i].add(far @ extended[j]),
            )
            mirrored = jax.lax.cond(
                i == j,
                lambda: (jnp.zeros_like(extended[i]),) * 2,
                lambda: (near.T @ extended[i], far.T @ extended[i]),
            )
            own = jnp.stack([closeness.sum(), jnp.sum(p * jnp.log(1 + distances))])
            sums += jnp.where(i == j, 1, 2) * own
            return attract.at[j].add(mirrored[0]), repel.at[j].add(mirrored[1]), sums

        zeros = jnp.zeros_like(extended)
        attract, repel, sums = self._fold(add_tile, (zeros, zeros, jnp.zeros(2, codes.dtype)))
        normaliser = jnp.maximum(sums[0], 1e-30)
        attract, repel = (x.reshape(len(codes), -1) for x in (attract, 2 * repel / normaliser))
        return Pull(
            self._constant + sums[1] / 2 + jnp.log(normaliser),
            attract[:, :-1] + repel[:, -1:] * codes,
            attract[:, -1:] * codes + repel[:, :-1],
        )

    def _split(self, rows: Array) -> Array:
        return rows.reshape(-1, self._side, *rows.shape[1:])

    def _affinities(self, i: Array, j: Array) -> tuple[Array, Array]:
        visual = _affinity(self._visual[i], self._visual[j], self._kind)
        return visual, self._table[self._labels[i][:, None], self._labels[j]]

    def _fold(self, add: Callable[[Any, Array, Array, Array], Any], start: Any) -> Any:
        def visit(carry: Any, pair: Array) -> tuple[Any, None]:
            i, j = pair
            itself = (i == j) & jnp.eye(self._side, dtype=bool)
            counted = self._mask[i][:, None] & self._mask[j] & ~itself
            return add(carry, i, j, counted.astype(self._table.dtype)), None

        return jax.lax.scan(visit, start, jnp.asarray(self._pairs))[0]
