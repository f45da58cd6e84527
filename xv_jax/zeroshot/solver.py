"""Universal Representation Learning: two factorisations that share their codes (URL Eq. 2).

Rows are samples here, so the paper's A, B and V appear transposed.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xv_jax.errors import InputError, require_choice
from xv_jax.zeroshot.divergence import AFFINITIES, Divergence, tile_side

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Bool, Float, Int

_FLOOR = 1e-12
_WINDOW = 10  # Eq. 19 is not monotone, so progress is judged over this many iterations


class Factors(NamedTuple):
    visual: Float[Array, "visual rank"]  # U
    semantic: Float[Array, "semantic rank"]  # W
    codes: Float[Array, "samples rank"]  # V; zero for samples outside the mask


class Curves(NamedTuple):
    """The paper's Figure 3: a value for each iteration, just before its update of the codes.

    Iterations that were not run are NaN. The divergence is not computed, and is 0, when `eta` is
    the plain number 0.
    """

    total: Float[Array, "iterations"]
    divergence: Float[Array, "iterations"]
    visual: Float[Array, "iterations"]
    semantic: Float[Array, "iterations"]


class Fit(NamedTuple):
    """A fit that is neither converged nor diverged ran out of iterations."""

    factors: Factors
    curves: Curves
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]


def fit_url(
    features: Float[ArrayLike, "samples visual"],
    labels: Int[ArrayLike, "samples"],
    class_embeddings: Float[ArrayLike, "classes semantic"],
    *,
    rank: int,
    eta: Float[ArrayLike, ""] = 0.0,
    seed: Int[ArrayLike, ""] = 0,
    mask: Bool[ArrayLike, "samples"] | None = None,
    iterations: int = 200,
    tolerance: float = 1e-4,
    affinity: str = "gaussian",
    max_pairs: int | None = None,
    initial: Factors | None = None,
) -> Fit:
    """Runs the multiplicative updates of Eq. 17 to 19. Works under `jax.jit` and `jax.vmap`.

    Args:
        features: Non-negative. Under `jit`, where values cannot be checked, bad ones end the
            fit as diverged.
        labels: Each sample's row of `class_embeddings`.
        class_embeddings: Non-negative.
        rank: The width of the shared space, D.
        eta: The divergence's weight. For unit-norm samples, try a tenth of their number.
        seed: Of the uniform starting point.
        mask: The samples that take part. The fit equals one on those samples alone.
        iterations: The most that are run.
        tolerance: The relative change of the loss for each iteration that counts as converged.
        affinity: The paper's g: "gaussian", or its own "cross_entropy".
        max_pairs: About how many pairs of samples the divergence may use; None for all. Pairs
            are taken between nearby rows, so shuffle the rows first.
        initial: A starting point in place of the random one.
    """
    require_choice("affinity", affinity, AFFINITIES)
    if rank < 1 or iterations < 1:
        raise InputError(f"rank is {rank} and iterations is {iterations}; both must be at least 1")
    features, labels, class_embeddings = check_samples(features, labels, class_embeddings)
    for name, values in [
        ("features", features),
        ("class_embeddings", class_embeddings),
        ("eta", eta),
    ]:
        if not isinstance(values, jax.core.Tracer) and not np.min(np.asarray(values)) >= 0:
            raise InputError(
                f"{name} has negative values, which multiplicative updates cannot fit; shift "
                "them, or use xv_jax.URL, which does"
            )
    if mask is not None and np.shape(mask) != labels.shape:
        raise InputError(f"mask has shape {np.shape(mask)}; it needs one entry for each sample")
    return _solve(
        features,
        labels,
        class_embeddings,
        jnp.ones(len(labels), bool) if mask is None else jnp.asarray(mask, bool),
        None if isinstance(eta, int | float) and eta == 0 else eta,
        seed,
        tolerance,
        initial,
        rank=rank,
        iterations=iterations,
        affinity=affinity,
        max_pairs=max_pairs,
    )


def check_matrix(values: Any, name: str) -> Any:
    """A finite, non-empty matrix. The values of a traced one cannot be looked at."""
    try:
        matrix: Any = (
            values
            if isinstance(values, jax.Array)
            else np.asarray(values, float if np.asarray(values).dtype.kind != "f" else None)
        )
    except (ValueError, TypeError):
        raise InputError(f"{name} must be a matrix of numbers") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(
            f"{name} has shape {matrix.shape}; it must be a matrix with a row for each item"
        )
    if not isinstance(matrix, jax.core.Tracer):
        bad = np.flatnonzero(~np.isfinite(np.asarray(matrix)).all(axis=1))
        if len(bad):
            raise InputError(
                f"{name} has NaN or infinity in row {bad[0]}; remove or repair that row"
            )
    return matrix


def check_labels(labels: Any, samples: int, classes: int) -> Any:
    """An index below `classes` for each sample."""
    labels = labels if isinstance(labels, jax.Array) else np.asarray(labels)
    if labels.shape != (samples,) or labels.dtype.kind not in "iu":
        raise InputError(
            f"labels has shape {labels.shape} and type {labels.dtype}; it needs one integer for "
            f"each of the {samples} rows of features"
        )
    if not isinstance(labels, jax.core.Tracer):
        low, high = np.asarray(labels).min(), np.asarray(labels).max()
        if low < 0 or high >= classes:
            raise InputError(
                f"labels run from {low} to {high}, but must index the {classes} class "
                "embeddings, from 0"
            )
    return labels


def check_samples(features: Any, labels: Any, class_embeddings: Any) -> tuple[Any, Any, Any]:
    features = check_matrix(features, "features")
    class_embeddings = check_matrix(class_embeddings, "class_embeddings")
    return features, check_labels(labels, len(features), len(class_embeddings)), class_embeddings


def _random_start(
    features: Array, embeddings: Array, mask: Array, rank: int, seed: Array
) -> Factors:
    sizes = features.shape[1], embeddings.shape[1], len(features)
    visual, semantic, codes = jnp.split(
        jax.random.uniform(jax.random.key(seed), (sum(sizes), rank), features.dtype),
        np.cumsum(sizes)[:2],
    )
    # The n-th sample in the mask gets the n-th row, as it would in a fit without the others.
    return Factors(visual, semantic, codes[jnp.cumsum(mask) - 1])


@functools.partial(jax.jit, static_argnames=("rank", "iterations", "affinity", "max_pairs"))
@jax.default_matmul_precision("highest")
def _solve(
    features: Array,
    labels: Array,
    embeddings: Array,
    mask: Array,
    eta: Array | None,
    seed: Array,
    tolerance: float,
    initial: Factors | None,
    *,
    rank: int,
    iterations: int,
    affinity: str,
    max_pairs: int | None,
) -> Fit:
    dtype = jnp.result_type(features, embeddings, jnp.float32)
    features, embeddings, samples = features.astype(dtype), embeddings.astype(dtype), len(features)
    valid = (features >= 0).all() & (embeddings >= 0).all() & (eta is None or eta >= 0)
    valid &= (labels >= 0).all() & (labels < len(embeddings)).all()
    start = initial or _random_start(features, embeddings, mask, rank, seed)
    start = Factors(
        start[0].astype(dtype), start[1].astype(dtype), start[2].astype(dtype) * mask[:, None]
    )

    if eta is not None:
        side = tile_side(samples)

        def pad(rows: Array) -> Array:
            return jnp.pad(rows, [(0, -samples % side)] + [(0, 0)] * (rows.ndim - 1))

        divergence = Divergence(
            pad(features),
            pad(labels),
            embeddings,
            pad(mask),
            side=side,
            affinity=affinity,
            max_pairs=max_pairs,
        )
    visual_energy = jnp.sum(features**2, 1) @ mask
    semantic_energy = jnp.sum(embeddings**2, 1)[labels] @ mask

    def iterate(fit: Fit) -> Fit:
        visual, semantic, codes = fit.factors
        transposed = jax.lax.optimization_barrier(codes.T)  # merged in, it slows the products
        gram = transposed @ codes
        by_class = jax.ops.segment_sum(codes, labels, len(embeddings))
        visual *= jax.lax.optimization_barrier(transposed @ features).T / jnp.maximum(
            visual @ gram, _FLOOR
        )
        semantic *= embeddings.T @ by_class / jnp.maximum(semantic @ gram, _FLOOR)

        from_visual, from_classes = features @ visual, embeddings @ semantic
        visual_gram, semantic_gram = visual.T @ visual, semantic.T @ semantic
        up, down = from_visual + from_classes[labels], codes @ (visual_gram + semantic_gram)
        # The squared errors, expanded into products that the update needs anyway.
        visual_loss = visual_energy - 2 * jnp.sum(from_visual * codes) + jnp.sum(visual_gram * gram)
        semantic_loss = (
            semantic_energy - 2 * jnp.sum(from_classes * by_class) + jnp.sum(semantic_gram * gram)
        )
        total, spread = visual_loss + semantic_loss, jnp.zeros((), dtype)
        if eta is not None:
            spread, more_up, more_down = divergence(pad(codes))
            total += eta * spread
            up, down = up + eta * more_up[:samples], down + eta * more_down[:samples]
        codes *= up / jnp.maximum(down, _FLOOR)

        now = fit.iterations
        values = total, spread, visual_loss, semantic_loss
        curves = Curves(
            *(curve.at[now].set(v) for curve, v in zip(fit.curves, values, strict=True))
        )
        earlier, change = jnp.abs(jnp.diff(curves.total[now - _WINDOW * jnp.array([2, 1, 0])]))
        noise = 1e-5 * (visual_energy + semantic_energy)  # of the expansion above
        diverged = ~jnp.isfinite(total + codes.sum()) | (total > 2 * curves.total[0] + noise)
        # A random start lies on a plateau, where the loss is also flat, but gathering speed.
        slowing = (now >= 3 * _WINDOW) & (change <= earlier + noise)
        settled = slowing & (change < _WINDOW * tolerance * jnp.maximum(total, noise))
        return Fit(Factors(visual, semantic, codes), curves, now + 1, settled & ~diverged, diverged)

    def goes_on(fit: Fit) -> Array:
        return (fit.iterations < iterations) & ~fit.converged & ~fit.diverged

    blank = Curves(*[jnp.full(iterations, jnp.nan, dtype)] * 4)
    return jax.lax.while_loop(
        goes_on, iterate, Fit(start, blank, jnp.int32(0), jnp.array(False), ~valid)
    )
