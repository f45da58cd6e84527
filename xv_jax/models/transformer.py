"""The transformer block that every attention model here is made of."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax import Array

from xv_jax.models import attention

if TYPE_CHECKING:
    from jaxtyping import Float

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    # The same function as jax.nn.gelu's exact form, whose erfc costs several times more.
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
}


@dataclasses.dataclass(frozen=True)
class Compute:
    """How a model is run. Parameters are float32 whatever this says."""

    dtype: str = "float32"
    kernel: str = "portable"
    remat: bool = False

    @classmethod
    def for_platform(cls, dtype: str = "auto", remat: bool = False) -> "Compute":
        """The platform's own kernel, and by default bfloat16 on accelerators."""
        if dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        return cls(dtype, attention.checked_kernel(dtype), remat)

    def run(self, function: Callable[[Array], Any], tokens: Array) -> Any:
        """Calls a block; under `remat`, its activations are recomputed instead of kept."""
        return (jax.checkpoint(lambda x: function(x)) if self.remat else function)(tokens)


class Encoded(NamedTuple):
    """What a backbone returns. Those without a CLS token have no attention maps."""

    features: Float[Array, "batch width"]
    log_attention: Float[Array, "layers batch patches"] | None = None


@jax.custom_vjp
def _product(inputs: Array, kernel: Array) -> Array:
    return inputs @ kernel


def _product_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    rows, flat = inputs.reshape(-1, len(kernel)), gradient.reshape(-1, kernel.shape[1])
    # The narrower factor is transposed on its own. Merged in, it would halve the product's speed.
    keep = jax.lax.optimization_barrier
    if len(kernel) <= kernel.shape[1]:
        return gradient @ kernel.T, keep(keep(rows).T) @ flat
    return gradient @ kernel.T, keep(keep(keep(flat).T) @ rows).T


_product.defvjp(lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)), _product_backward)


def _cpu_dot(inputs: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    """A linear layer's product, with a gradient that suits XLA's CPU kernels."""
    return _product(inputs, kernel)


@dataclasses.dataclass(frozen=True)
class Layers:
    """Makes a model's layers, so that they share its precision, constants and random stream."""

    compute: Compute
    rngs: nnx.Rngs
    epsilon: float = 1e-6
    activation: str = "gelu"

    def linear(self, inputs: int, outputs: int, bias: bool = True) -> nnx.Linear:
        return nnx.Linear(
            inputs,
            outputs,
            use_bias=bias,
            kernel_init=nnx.initializers.normal(inputs**-0.5),
            dtype=self.compute.dtype,
            dot_general=_cpu_dot if self.compute.kernel == "cpu" else jax.lax.dot_general,
            rngs=self.rngs,
        )

    def norm(self, width: int) -> nnx.LayerNorm:
        return nnx.LayerNorm(width, epsilon=self.epsilon, dtype=self.compute.dtype, rngs=self.rngs)

    def table(self, *shape: int, scale: float = 0.02) -> nnx.Param:
        return nnx.Param(scale * jax.random.normal(self.rngs.params(), shape))


def cut_tubelets(clips: Array, tubelet: int, patch: int) -> Float[Array, "b t h w values"]:
    """Non-overlapping tubelets as vectors. Pixels past the last whole patch are left out."""
    height, width = (side - side % patch for side in clips.shape[2:4])
    return rearrange(
        clips[:, :, :height, :width],
        "b (t k) (h p) (w q) c -> b t h w (k p q c)",
        k=tubelet,
        p=patch,
        q=patch,
    )


def cls_log_attention(query: Array, key: Array) -> Float[Array, "batch patches"]:
    """CVAR's map: each head's softmax of the CLS query over the patches, averaged over heads."""
    logits = attention.scores(query[:, :1], key)[:, :, 0, 1:]
    return jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1) - jnp.log(logits.shape[1])


class Attention(nnx.Module):
    """Multi-head attention's four projections, around a kernel."""

    def __init__(self, width: int, heads: int, layers: Layers) -> None:
        self.heads, self.kernel = heads, layers.compute.kernel
        self.query = layers.linear(width, width)
        self.key = layers.linear(width, width)
        self.value = layers.linear(width, width)
        self.output = layers.linear(width, width)

    def __call__(self, askers: Array, tokens: Array) -> tuple[Array, Array]:
        """The askers' updates, and the first asker's map (compiled away where it is not used)."""
        query, key, value = self.project(askers, tokens)
        mixed = attention.attend(query, key, value, self.kernel)
        return self.join(mixed), cls_log_attention(query, key)

    def project(self, askers: Array, tokens: Array) -> list[Array]:
        """Queries, keys and values, split into heads."""
        projected = self.query(askers), self.key(tokens), self.value(tokens)
        return [rearrange(x, "b n (h d) -> b n h d", h=self.heads) for x in projected]

    def join(self, mixed: Array) -> Array:
        return self.output(rearrange(mixed, "b n h d -> b n (h d)"))


class FeedForward(nnx.Module):
    """The second half of a block: norm, two layers and the residual."""

    def __init__(self, width: int, hidden: int, layers: Layers) -> None:
        self.activation = layers.activation
        self.norm = layers.norm(width)
        self.expand = layers.linear(width, hidden)
        self.reduce = layers.linear(hidden, width)

    def __call__(self, tokens: Array) -> Array:
        return tokens + self.reduce(ACTIVATIONS[self.activation](self.expand(self.norm(tokens))))


class Block(nnx.Module):
    """A pre-norm transformer block."""

    def __init__(self, width: int, heads: int, hidden: int, layers: Layers) -> None:
        self.norm = layers.norm(width)
        self.attention = Attention(width, heads, layers)
        self.feed_forward = FeedForward(width, hidden, layers)

    def __call__(self, tokens: Array, only: slice = slice(None)) -> tuple[Array, Array]:
        """New values of `only` these tokens, and the first one's attention map."""
        normed = self.norm(tokens)
        update, log_attention = self.attention(normed[:, only], normed)
        return self.feed_forward(tokens[:, only] + update), log_attention
