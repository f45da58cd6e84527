"""Attention maps drawn over frames."""

from collections.abc import Iterator

import numpy as np
from einops import rearrange

_GLOW = np.array([255, 190, 30], np.float32)


def overlay(frames: np.ndarray, maps: np.ndarray) -> Iterator[np.ndarray]:
    """Dims each frame where the map [tubelets, rows, columns] is low, and lights its peaks."""
    heat = (maps - maps.min()) / max(np.ptp(maps), 1e-12)
    in_time, in_space = (
        _interpolation(len(frames), len(maps)),
        _interpolation(frames.shape[1], maps.shape[1]),
    )
    for frame, weights in zip(frames, in_time, strict=True):
        level = (in_space @ np.tensordot(weights, heat, 1) @ in_space.T)[..., None]
        lit = frame * (0.55 + 0.45 * level)
        yield (lit + 0.6 * level * (_GLOW - lit)).astype(np.uint8)


def contact_sheet(frames: np.ndarray, maps: np.ndarray, most: int = 8) -> np.ndarray:
    """A row of frames, above the same frames with the overlay."""
    chosen = slice(None, None, -(-len(frames) // most))
    rows = np.stack([frames[chosen], np.stack(list(overlay(frames, maps)))[chosen]])
    return rearrange(rows, "row t h w c -> (row h) (t w) c")


def _interpolation(outputs: int, inputs: int) -> np.ndarray:
    """The matrix of linear interpolation between cell centres."""
    places = np.clip((np.arange(outputs) + 0.5) * inputs / outputs - 0.5, 0, inputs - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(inputs)), 0).astype(np.float32)
