"""Bottleneck ResNets as timm builds them, averaged over frames as in TSN (Wang et al., 2016)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from xv_jax.models.transformer import Encoded, Layers

if TYPE_CHECKING:
    from jaxtyping import Float


class ConvNorm(nnx.Module):
    """A convolution and a frozen batch norm, which small video batches could not estimate."""

    def __init__(self, inputs: int, outputs: int, side: int, stride: int, layers: Layers) -> None:
        self.conv = nnx.Conv(
            inputs,
            outputs,
            (side, side),
            stride,
            padding=side // 2,
            use_bias=False,
            dtype=layers.compute.dtype,
            rngs=layers.rngs,
        )
        self.scale = nnx.Param(jnp.ones(outputs))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, maps: Array) -> Array:
        scale, bias = jax.lax.stop_gradient((self.scale[...], self.bias[...]))
        maps = self.conv(maps)
        return (maps * scale + bias).astype(maps.dtype)


class Bottleneck(nnx.Module):
    """Narrow, filter, widen, and add the shortcut."""

    def __init__(
        self, inputs: int, width: int, stride: int, variant_d: bool, layers: Layers
    ) -> None:
        self.pool = stride if variant_d else 1
        self.path = nnx.List(
            [
                ConvNorm(inputs, width, 1, 1, layers),
                ConvNorm(width, width, 3, stride, layers),
                ConvNorm(width, 4 * width, 1, 1, layers),
            ]
        )
        self.shortcut = (
            ConvNorm(inputs, 4 * width, 1, stride // self.pool, layers)
            if inputs != 4 * width
            else None
        )

    def __call__(self, maps: Array) -> Array:
        narrow, spatial, widen = self.path
        update = widen(jax.nn.relu(spatial(jax.nn.relu(narrow(maps)))))
        if self.pool > 1:
            maps = nnx.avg_pool(maps, (2, 2), (2, 2), "SAME", count_include_pad=False)
        return jax.nn.relu(update + (self.shortcut(maps) if self.shortcut else maps))


class ResNet(nnx.Module):
    """ResNet-50 to -200. Variant D has a stem of three convolutions and pooled shortcuts."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        layers: Layers,
        *,
        depths: Sequence[int],
        variant_d: bool = False,
    ) -> None:
        self.compute, self.width = layers.compute, 256 << (len(depths) - 1)
        widths = (shape[-1], 32, 32, 64) if variant_d else (shape[-1], 64)
        self.stem = nnx.List(
            ConvNorm(inputs, outputs, 3 if variant_d else 7, 1 if index else 2, layers)
            for index, (inputs, outputs) in enumerate(itertools.pairwise(widths))
        )
        self.blocks: nnx.List[Bottleneck] = nnx.List()
        inputs = 64
        for stage, depth in enumerate(depths):
            for index in range(depth):
                stride = 2 if stage and not index else 1
                self.blocks.append(Bottleneck(inputs, 64 << stage, stride, variant_d, layers))
                inputs = 256 << stage

    def __call__(self, clips: Float[Array, "batch frames rows columns channels"]) -> Encoded:
        maps = clips.reshape(-1, *clips.shape[2:])
        for layer in self.stem:
            maps = jax.nn.relu(layer(maps))
        maps = nnx.max_pool(maps, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block in self.blocks:
            maps = self.compute.run(block, maps)
        return Encoded(maps.reshape(clips.shape[0], -1, self.width).mean(axis=1, dtype=jnp.float32))
