"""Scaled dot-product attention, with a kernel for each platform.

Arrays are [batch, tokens, heads, head width], as in `jax.nn.dot_product_attention`.
"""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Float

Kernel = Callable[[Array, Array, Array], Array]

SHORT = 128  # below this many queries the scores are small, and plain products are fastest
_CACHED_SCORES = 1 << 22  # this many fit in a processor's cache, for all heads at once
_SPLASH_BLOCK = 128


def scores(query: Array, key: Array) -> Float[Array, "batch heads queries keys"]:
    """Attention logits, in float32 whatever the inputs are."""
    scaled = query * query.shape[-1] ** -0.5
    return jnp.einsum("bqhd,bkhd->bhqk", scaled, key, preferred_element_type=jnp.float32)


def weighted(logits: Array, value: Float[Array, "... keys width"]) -> tuple[Array, Array]:
    """The values averaged by the softmax of the logits, and the log of each row's normaliser."""
    peak = jax.lax.stop_gradient(logits.max(-1, keepdims=True))
    weights = jnp.exp(logits - peak)
    total = weights.sum(-1, keepdims=True)
    mixed = jnp.matmul(weights.astype(value.dtype), value, preferred_element_type=jnp.float32)
    return (mixed / total).astype(value.dtype), peak + jnp.log(total)


def portable(query: Array, key: Array, value: Array) -> Array:
    """The definition, which runs anywhere and holds every head's scores at once."""
    return weighted(scores(query, key), value.swapaxes(1, 2))[0].swapaxes(1, 2)


# Recomputed in the backward pass, so that only one layer's scores are held at a time.
_lean = jax.checkpoint(portable)


def head_by_head(query: Array, key: Array, value: Array) -> Array:
    """For CPUs: one head's scores at a time stay in cache, and the backward pass redoes them."""
    batch = len(query)
    flat = [
        rearrange(x, "b n h d -> (b h) n d") for x in (query * query.shape[-1] ** -0.5, key, value)
    ]
    return rearrange(_heads(*flat), "(b h) n d -> b n h d", b=batch)


def _heads_forward(query: Array, key: Array, value: Array) -> tuple[Array, tuple[Array, ...]]:
    def head(inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        query, key, value = inputs
        return weighted(jnp.matmul(query, key.T, preferred_element_type=jnp.float32), value)

    output, log_total = jax.lax.map(head, (query, key, value))
    return output, (query, key, value, output, log_total)


def _heads_backward(saved: tuple[Array, ...], gradient: Array) -> tuple[Array, ...]:
    def head(inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        query, key, value, output, log_total, gradient = inputs
        weights = jnp.exp(jnp.matmul(query, key.T, preferred_element_type=jnp.float32) - log_total)
        of_logits = weights * (gradient @ value.T - jnp.sum(gradient * output, -1, keepdims=True))
        # Transposing the narrow factors spares a transpose of the square ones.
        parts = of_logits @ key, (query.T @ of_logits).T, (gradient.T @ weights).T
        return tuple(part.astype(value.dtype) for part in parts)

    return jax.lax.map(head, (*saved, gradient))


@jax.custom_vjp
def _heads(query: Array, key: Array, value: Array) -> Array:
    return _heads_forward(query, key, value)[0]


_heads.defvjp(_heads_forward, _heads_backward)


def cudnn(query: Array, key: Array, value: Array) -> Array:
    """For NVIDIA GPUs: flash attention, which takes half precision and certain head widths."""
    if query.dtype == jnp.float32 or query.shape[-1] % 8 or query.shape[-1] > 128:
        return _lean(query, key, value)
    return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")


def splash(query: Array, key: Array, value: Array, *, interpret: bool = False) -> Array:
    """For TPUs. Tokens are padded to whole blocks, and the padding is a segment of its own."""
    from jax.experimental.pallas.ops.tpu import splash_attention as tpu

    _, tokens, heads, width = query.shape
    padded = -(-tokens // _SPLASH_BLOCK) * _SPLASH_BLOCK
    mask = tpu.MultiHeadMask([tpu.FullMask((padded, padded))] * heads)
    with jax.ensure_compile_time_eval():
        kernel = tpu.make_splash_mha_single_device(mask, interpret=interpret)
    segments = jnp.asarray(np.arange(padded) >= tokens, jnp.int32)
    inputs = [
        jnp.pad(x.swapaxes(1, 2), ((0, 0), (0, 0), (0, padded - tokens), (0, 0)))
        for x in (query * width**-0.5, key, value)
    ]
    attend_one = functools.partial(kernel, segment_ids=tpu.SegmentIds(segments, segments))
    return jax.vmap(attend_one)(*inputs)[:, :, :tokens].swapaxes(1, 2)


KERNELS: dict[str, Kernel] = {
    "portable": _lean,
    "cpu": head_by_head,
    "gpu": cudnn,
    "tpu": splash,
}


def attend(query: Array, key: Array, value: Array, kernel: str) -> Array:
    """Attention by the named kernel, or by the definition where that is as fast."""
    is_cached = kernel == "cpu" and math.prod(query.shape[:3]) * key.shape[1] <= _CACHED_SCORES
    return (portable if query.shape[1] < SHORT or is_cached else KERNELS[kernel])(query, key, value)


def kernel_error(kernel: Kernel, dtype: str, tokens: int = 197) -> float:
    """The largest relative error of a kernel's output and gradients against the definition."""
    *inputs, direction = np.random.default_rng(0).normal(size=(4, 2, tokens, 2, 64)).astype(dtype)

    @functools.partial(jax.jit, static_argnums=0)
    def results(function: Kernel, inputs: list[Array], direction: Array) -> Array:
        output, backward = jax.vjp(function, *inputs)
        return jnp.stack([output, *backward(direction)]).astype(jnp.float32).reshape(4, -1)

    found, expected = (np.asarray(results(f, inputs, direction)) for f in (kernel, portable))
    return float(
        np.max(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1))
    )


@functools.cache
def checked_kernel(dtype: str) -> str:
    """This platform's kernel if it agrees with the portable one on a small input, else that."""
    platform = jax.default_backend()
    try:
        error = kernel_error(KERNELS[platform], dtype)
    except Exception as refusal:  # drivers and older cards refuse in many different ways
        problem = f"is not available ({refusal})"
    else:
        if error < 0.03:
            return platform
        problem = f"disagrees with the portable one (relative error {error:.2g})"
    logging.getLogger(__name__).warning(
        "The %s attention kernel %s; using the slower portable kernel.", platform, problem
    )
    return "portable"
