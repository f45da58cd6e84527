"""CVAR's cross-view self-attention loss."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from xv_jax.crossview.distances import squared_distances, symmetric_kl
from xv_jax.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Float


def pair_errors(
    video: Float[Array, "exo ego"],
    attention: Float[Array, "layers exo ego"],
    alpha: float,
    beta: float,
) -> Float[Array, "layers exo ego"]:
    """How far each pair is from Dx = alpha Da, with both distances bounded by beta (Eq. 8)."""
    return (jnp.minimum(video, beta) - alpha * jnp.minimum(attention, beta)) ** 2


def cross_view_loss(
    log_attention_exo: Float[ArrayLike, "layers exo tokens"],
    log_attention_ego: Float[ArrayLike, "layers ego tokens"],
    features_exo: Float[ArrayLike, "exo width"],
    features_ego: Float[ArrayLike, "ego width"],
    alpha: float = 0.75,
    beta: float = 200.0,
    weight: float = 5e-3,
) -> Float[Array, ""]:
    """Eq. 8, 12 and 13 as printed: the weighted mean over layers and all exo-ego pairs.

    The maps are log-probabilities over tokens, and the features are a frozen teacher's.
    """
    inputs = [
        jnp.asarray(x) for x in (log_attention_exo, log_attention_ego, features_exo, features_ego)
    ]
    exo, ego, left, right = (x.astype(jnp.promote_types(x.dtype, jnp.float32)) for x in inputs)
    if not (
        (exo.ndim, ego.ndim, left.ndim, right.ndim) == (3, 3, 2, 2)
        and exo.shape[::2] == ego.shape[::2]
        and (left.shape, right.shape)
        == ((exo.shape[1], right.shape[1]), (ego.shape[1], left.shape[1]))
        and exo.size * ego.size
    ):
        raise InputError(
            f"cross_view_loss got shapes {[x.shape for x in inputs]}; it needs [layers, exo, "
            "tokens], "
            "[layers, ego, tokens], [exo, width] and [ego, width], none of them empty"
        )
    return (
        weight
        * pair_errors(squared_distances(left, right), symmetric_kl(exo, ego), alpha, beta).mean()
    )


def mean_video_distance(exo: np.ndarray, ego: np.ndarray) -> float:
    """The mean of Eq. 12 over all pairs, which sets the teacher's scale, without forming them."""
    gap = exo.mean(axis=0, dtype=np.float64) - ego.mean(axis=0, dtype=np.float64)
    return float(gap @ gap + sum(x.var(axis=0, dtype=np.float64).sum() for x in (exo, ego)))
