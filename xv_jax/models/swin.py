"""Video Swin (Liu et al., 2022), CVAR's teacher. It follows torchvision number for number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax import nnx
from jax import Array

from xv_jax.models import attention
from xv_jax.models.transformer import Attention, Encoded, FeedForward, Layers, cut_tubelets

if TYPE_CHECKING:
    from jaxtyping import Float

_GRID = "b (t i) (h j) (w k) d"
_WINDOWS = "(b t h w) (i j k) d"


def _pad_to(grid: Array, multiples: Sequence[int]) -> Array:
    extra = [
        (0, -side % multiple) for side, multiple in zip(grid.shape[1:4], multiples, strict=True)
    ]
    return jnp.pad(grid, [(0, 0), *extra, (0, 0)])


def _relative_bias(table: Array, window: Sequence[int], tokens: int) -> Float[Array, "heads n n"]:
    # A shrunken window takes the first rows and columns of the full one's index, as trained.
    places = np.indices(window).reshape(3, -1)[:, :tokens]
    spans = [2 * side - 1 for side in window]
    flat = jnp.asarray(np.ravel_multi_index(tuple(places), spans))
    return table.T[:, flat[:, None] - flat + math.prod(spans) // 2]


def _regions(sides: Sequence[int], shift: Sequence[int]) -> np.ndarray:
    """Labels the parts that a cyclic shift brings together, which must not see each other."""
    t, h, w = (np.arange(side) >= side - step for side, step in zip(sides, shift, strict=True))
    return (4 * t[:, None, None] + 2 * h[:, None] + w)[None, ..., None]


class SwinBlock(nnx.Module):
    """Attention within windows, which every other block shifts by half."""

    def __init__(
        self, width: int, heads: int, window: Sequence[int], shifted: bool, layers: Layers
    ) -> None:
        self.window, self.shifted = tuple(window), shifted
        self.norm = layers.norm(width)
        self.attention = Attention(width, heads, layers)
        self.bias_table = layers.table(math.prod(2 * side - 1 for side in window), heads)
        self.feed_forward = FeedForward(width, 4 * width, layers)

    def __call__(self, grid: Float[Array, "batch t h w width"]) -> Array:
        sides = grid.shape[1:4]
        window = np.minimum(sides, self.window).tolist()
        shift = np.where(
            np.greater(sides, window) & self.shifted, np.array(window) // 2, 0
        ).tolist()
        padded = _pad_to(self.norm(grid), window)
        counts = (np.array(padded.shape[1:4]) // window).tolist()
        axes = dict(zip("thwijk", counts + window, strict=True))

        rolled = jnp.roll(padded, [-step for step in shift], (1, 2, 3))
        windows = rearrange(rolled, f"{_GRID} -> {_WINDOWS}", **axes)
        regions = rearrange(_regions(padded.shape[1:4], shift), f"{_GRID} -> {_WINDOWS}", **axes)
        update = self._attend(windows, jnp.tile(regions, (grid.shape[0], 1, 1)), masked=any(shift))
        update = jnp.roll(rearrange(update, f"{_WINDOWS} -> {_GRID}", **axes), shift, (1, 2, 3))
        return self.feed_forward(grid + update[:, : sides[0], : sides[1], : sides[2]])

    def _attend(self, windows: Array, regions: Array, masked: bool) -> Array:
        bias = _relative_bias(self.bias_table[...], self.window, windows.shape[1])

        def one(inputs: tuple[Array, ...]) -> Array:
            query, key, value, region = inputs
            logits = jnp.matmul(query, key.mT, preferred_element_type=jnp.float32) + bias
            if masked:
                logits += jnp.where(region == region.T, 0.0, -100.0)
            return attention.weighted(logits, value)[0]

        query, key, value = (x.swapaxes(1, 2) for x in self.attention.project(windows, windows))
        inputs = (query * query.shape[-1] ** -0.5, key, value, regions)
        # On a CPU, one large window's scores at a time stay in cache.
        in_turn = self.attention.kernel == "cpu" and windows.shape[1] >= attention.SHORT
        mixed = jax.lax.map(one, inputs) if in_turn else jax.vmap(one)(inputs)
        return self.attention.join(mixed.swapaxes(1, 2))


class Merge(nnx.Module):
    """Halves the height and width, and doubles the channels."""

    def __init__(self, width: int, layers: Layers) -> None:
        self.norm = layers.norm(4 * width)
        self.reduce = layers.linear(4 * width, 2 * width, bias=False)

    def __call__(self, grid: Array) -> Array:
        joined = rearrange(
            _pad_to(grid, (1, 2, 2)), "b t (h i) (w j) d -> b t h w (j i d)", i=2, j=2
        )
        return self.reduce(self.norm(joined)).astype(jnp.float32)


class VideoSwin(nnx.Module):
    """Stages of windowed attention, pooled to one feature."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        layers: Layers,
        *,
        width: int,
        depths: Sequence[int],
        heads: int,
        window: Sequence[int] = (8, 7, 7),
        tubelet: int = 2,
        patch: int = 4,
    ) -> None:
        """`width` and `heads` are the first stage's; each later stage doubles them."""
        self.tubelet, self.patch, self.compute = tubelet, patch, layers.compute
        self.width = width << (len(depths) - 1)
        self.embed = layers.linear(tubelet * patch * patch * shape[-1], width)
        self.embed_norm = layers.norm(width)
        self.stages = nnx.List(
            nnx.List(
                SwinBlock(width << stage, heads << stage, window, index % 2 == 1, layers)
                for index in range(depth)
            )
            for stage, depth in enumerate(depths)
        )
        self.merges = nnx.List(Merge(width << stage, layers) for stage in range(len(depths) - 1))
        self.norm = layers.norm(self.width)

    def __call__(self, clips: Float[Array, "batch frames rows columns channels"]) -> Encoded:
        padded = _pad_to(clips, (self.tubelet, self.patch, self.patch))
        grid = self.embed_norm(self.embed(cut_tubelets(padded, self.tubelet, self.patch)))
        grid = grid.astype(jnp.float32)
        for stage, blocks in enumerate(self.stages):
            for block in blocks:
                grid = self.compute.run(block, grid)
            if stage < len(self.merges):
                grid = self.merges[stage](grid)
        return Encoded(self.norm(grid).astype(jnp.float32).mean(axis=(1, 2, 3)))
