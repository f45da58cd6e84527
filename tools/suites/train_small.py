"""The IXMAS recipe from files to steps, on footage of IXMAS's size."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torchvision.transforms import v2

from tools.suites.footage import FPS, torchcodec_frames, write_footage
from tools.suites.step import CLASSES, Ours
from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, Trainer
from tools.suites.train import our_steps
from xv_jax.datasets.pipeline import Augment
from xv_jax.settings import load_config
from xv_jax.training.setup import choose_backbone
from xv_jax.video.sampling import ClipFormat

_SECONDS, _STEPS = 3, 100


def _augmented(frames: Any, clip: ClipFormat, augment: Augment, count: int) -> Any:
    """A whole batch at once from small grey frames on the device, which beats any DataLoader."""

    def uniform(low: float, high: float, *shape: int) -> Any:
        return torch.empty(count, *shape, device=DEVICE).uniform_(low, high)

    share, middles = uniform(augment.trim, 1, 1), torch.arange(clip.frames, device=DEVICE) + 0.5
    chosen = len(frames) * ((1 - share) * uniform(0, 1, 1) + share * middles / clip.frames)
    zoom, angle = uniform(augment.zoom, 1), uniform(-1, 1) * math.radians(augment.rotate)
    cos, sin, (x, y) = zoom * angle.cos(), zoom * angle.sin(), (1 - zoom) * uniform(-1, 1, 2).T
    boxes = torch.stack([cos, -sin, x, sin, cos, y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(boxes, [count, 1, clip.size, clip.size], False)
    grey = functional.grid_sample(frames[chosen.long()], grid, "bilinear", "border", False)
    bright, contrast = 1 + augment.colour * uniform(-1, 1, 1, 1, 1, 2).movedim(-1, 0)
    return (bright * grey.mean((1, 2, 3), keepdim=True).lerp(grey, contrast)).clamp(0, 255)


def run(scratch: Path) -> Iterator[Row]:
    """Each side draws its own augmentations, so their losses are only checked to be near."""
    config, _ = load_config("ixmas")
    path, size = write_footage(scratch / "a.mp4", 64, 48, _SECONDS), config.train.batch_size
    architecture, dropped = choose_backbone(config.model).architecture, config.model.drop_tokens
    clip, augment = ClipFormat(**config.clip), Augment(**config.augment)
    model = Ours(architecture, clip.shape, True, config.train.optimizer, dropped)
    trainer = Trainer(
        architecture, model.initial, tuned=True, compiled=True, muon=True, drop_tokens=dropped
    )
    labels = torch.arange(2 * size, device=DEVICE) % CLASSES
    cached = torch.zeros(2 * size, 64, device=DEVICE)

    def peer() -> float:
        whole = torchcodec_frames(path, np.arange(_SECONDS * FPS) / FPS)
        sides = [math.ceil(clip.size / augment.zoom)] * 2
        frames = v2.functional.resize(whole, sides, v2.InterpolationMode.BICUBIC).float().to(DEVICE)
        frames = v2.functional.rgb_to_grayscale(frames)[:, 0]
        for _ in range(_STEPS):
            loss = trainer.step(_augmented(frames, clip, augment, 2 * size), labels, cached)
        return float(loss)

    yield from race(
        "IXMAS recipe",
        lambda: our_steps(model, path, clip, augment, size, _STEPS, kept=True),
        {"pytorch-tuned": peer},
        close(0.2),
    )
