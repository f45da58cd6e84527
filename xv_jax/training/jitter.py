"""The augmentations that run on the device, from amounts that the pipeline drew."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from einops import rearrange
from jax import Array

from xv_jax.models.motion import grey

if TYPE_CHECKING:
    from jaxtyping import Float


def jitter(
    rows: Mapping[str, Array], size: int, rotate: bool, in_grey: bool = False
) -> Float[Array, "batch frames size size channels"]:
    """Flips, rotates and recolours uint8 clips, every frame of a clip alike.

    Rows with a `box` hold whole pictures, and are cropped to it.
    """
    clips = grey(rows["pixels"])[..., None] if in_grey else rows["pixels"]
    clips = jnp.where(rows["flip"][:, None, None, None, None], clips[..., ::-1, :], clips)
    if rotate or "box" in rows:
        clips = jax.vmap(functools.partial(_warp, size))(clips, rows["angle"], rows.get("box"))
    return jax.vmap(_recolour)(clips.astype(jnp.float32), rows["colour"])


def _recolour(clip: Array, factors: Array) -> Array:
    brightness, contrast, saturation = factors
    plain = grey(clip)[..., None]
    clip = saturation * clip + (1 - saturation) * plain
    return jnp.clip(brightness * (contrast * clip + (1 - contrast) * jnp.mean(plain)), 0, 255)


def _warp(size: int, clip: Array, angle: Array, box: Array | None) -> Array:
    """Bilinear, turning about the box's centre. Outside the picture is its nearest edge."""
    side = clip.shape[1]
    zoom, left, top = (1, 0, 0) if box is None else box
    y, x = (jnp.indices((size, size)).reshape(2, -1) + 0.5) / size - 0.5
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    shares = zoom * (jnp.stack([cos * y + sin * x, cos * x - sin * y]) + 0.5)
    places = jnp.clip(side * (shares + (1 - zoom) * jnp.array([[top], [left]])) - 0.5, 0, side - 1)
    corner = jnp.minimum(places.astype(jnp.int32), side - 2)
    # With time and colour last, each lookup copies a whole row. The barrier keeps it that way.
    table, first, (down, right) = jax.lax.optimization_barrier(
        (
            rearrange(clip, "t h w c -> (h w) (t c)"),
            corner[0] * side + corner[1],
            (places - corner)[..., None],
        )
    )
    a, b, c, d = (table[first + step] for step in (0, 1, side, side + 1))
    mixed = (1 - down) * ((1 - right) * a + right * b) + down * ((1 - right) * c + right * d)
    return rearrange(mixed, "(h w) (t c) -> t h w c", h=size, t=len(clip))
