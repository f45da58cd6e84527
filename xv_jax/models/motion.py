"""Optical flow as a model's input. It hides the background and the colour of clothes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange, reduce
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Shaped

_LUMA = (0.299, 0.587, 0.114)
_DAMPING = 1e-5  # a window with less squared contrast than this is taken to stand still
_SLOW = 1e-2  # pixels a frame, below which a speed is mostly noise
# Without barriers XLA recomputes each stage for every neighbour that reads it.
_keep = jax.lax.optimization_barrier


def grey(pixels: Shaped[Array, "... channels"]) -> Float[Array, "..."]:
    """The brightness of RGB pixels, or of grey ones."""
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    red, green, blue = (share * pixels[..., channel] for channel, share in enumerate(_LUMA))
    return red + green + blue


def optical_flow(
    frames: Float[Array, "rows columns frames batch"],
) -> tuple[Array, Array]:
    """Lucas and Kanade's flow, rightward and downward in pixels a frame, over 3 x 3 windows.

    It suits small steps, so it wants frames that are small and close in time. The first is still.
    """
    rows, columns = (np.arange(-2, side + 2).clip(0, side - 1) for side in frames.shape[:2])
    padded = jnp.concatenate([frames[:, :, :1], frames], axis=2)[rows[:, None], columns]
    later, earlier = padded[:, :, 1:], padded[:, :, :-1]
    both = later + earlier
    x, y, t = _keep(
        (
            (both[1:-1, 2:] - both[1:-1, :-2]) / 4,
            (both[2:, 1:-1] - both[:-2, 1:-1]) / 4,
            (later - earlier)[1:-1, 1:-1],
        )
    )

    def window(values: Array) -> Array:
        rows = _keep(values[:-2] + values[1:-1] + values[2:])
        return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9

    xx, xy, yy, xt, yt = _keep([window(p) for p in (x * x, x * y, y * y, x * t, y * t)])
    xx, yy = xx + _DAMPING, yy + _DAMPING
    determinant = xx * yy - xy * xy
    return _keep(((xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant))


def motion(
    pixels: Shaped[Array, "batch frames rows columns channels"], cell: int = 1
) -> Float[Array, "batch frames cell_rows cell_columns 3"]:
    """The flow's two parts and its speed, averaged over squares of `cell` pixels.

    Speeds are replaced by their square roots, so that a hand counts beside a whole body.
    """
    # With the batch last, every neighbour is a whole run of memory.
    right, down = optical_flow(rearrange(_keep(grey(pixels) / 255), "b t h w -> h w t b"))
    speed = jnp.sqrt(right**2 + down**2)
    gain = _keep(2.5 * jax.lax.rsqrt(jnp.sqrt(speed**2 + _SLOW**2)))
    parts = gain * right, gain * down, gain * speed - 0.8
    cells = [reduce(p, "(h i) (w j) t b -> b t h w", "mean", i=cell, j=cell) for p in parts]
    return jnp.stack(cells, axis=-1)
