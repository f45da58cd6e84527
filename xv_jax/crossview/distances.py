"""Distances between every source clip and every target clip."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Float

_LOG_FLOOR = -1e4  # far below any clamp, but finite, so that 0 log 0 is 0


def _products(left: Array, right: Array) -> Array:
    # Accelerators round matrix products by default, and the subtractions would magnify that.
    return jnp.einsum("...ik,...jk->...ij", left, right, precision="highest")


def squared_distances(
    left: Float[Array, "*layers rows width"], right: Float[Array, "*layers columns width"]
) -> Float[Array, "*layers rows columns"]:
    """Squared Euclidean distance between every pair of rows (CVAR Eq. 12)."""
    centre = right.mean(axis=-2, keepdims=True)  # a shared offset would cost digits
    left, right = left - centre, right - centre
    norms = jnp.sum(left**2, -1)[..., :, None] + jnp.sum(right**2, -1)[..., None, :]
    return jnp.maximum(norms - 2 * _products(left, right), 0)


def symmetric_kl(
    left: Float[Array, "*layers rows tokens"], right: Float[Array, "*layers columns tokens"]
) -> Float[Array, "*layers rows columns"]:
    """Half the sum of both KL divergences, from log-probabilities (CVAR Eq. 13).

    The paper calls it Jensen-Shannon, but this is the formula that it prints and bounds by beta.
    """
    left, right = jnp.maximum(left, _LOG_FLOOR), jnp.maximum(right, _LOG_FLOOR)
    p, q = jnp.exp(left), jnp.exp(right)
    own = jnp.sum(p * left, -1)[..., :, None] + jnp.sum(q * right, -1)[..., None, :]
    return jnp.maximum(own - _products(p, right) - _products(left, q), 0) / 2


def squared_map_distances(
    left: Float[Array, "*layers rows tokens"], right: Float[Array, "*layers columns tokens"]
) -> Float[Array, "*layers rows columns"]:
    """The Euclidean rival of Eq. 13 in CVAR's Table 2, from log-probabilities."""
    return squared_distances(jnp.exp(left), jnp.exp(right))


ATTENTION_DISTANCES = {"kl": symmetric_kl, "l2": squared_map_distances}
