"""From video files to training steps, against PyTorch with its DataLoader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np
import torch
from torchvision.transforms import v2

from tools.suites.footage import crop_and_scale, torchcodec_frames, write_footage
from tools.suites.step import BATCH, CLASSES, VIEWS, Ours
from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, ON_GPU, Trainer
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.pipeline import Augment, Loading, Stream, batches
from xv_jax.models.architecture import NAMED
from xv_jax.runtime import hosts
from xv_jax.video.crops import Crop
from xv_jax.video.sampling import ClipFormat, Segment, clip_times

_CLIP, _SECONDS = ClipFormat(16, 224, 64 / 30), 8


class _PeerClips(torch.utils.data.Dataset):
    """The same kind of augmented clips."""

    def __init__(self, path: Path, augment: Augment, count: int) -> None:
        self._path, self._augment, self._count = path, augment, count
        self._jitter = v2.Compose(
            [v2.RandomHorizontalFlip(), v2.ColorJitter(*[augment.colour] * 3)]
        )

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        rng = np.random.default_rng(index)
        times = clip_times(
            Segment(0, _SECONDS), _CLIP, rng.random(), rng.uniform(self._augment.trim, 1)
        )
        crop = Crop(1, rng.uniform(self._augment.zoom, 1), *rng.random(2))
        frames = crop_and_scale(torchcodec_frames(self._path, times), crop, _CLIP.size)
        return self._jitter(frames).permute(0, 2, 3, 1), index % CLASSES


def our_steps(
    model: Ours, path: Path, clip: ClipFormat, augment: Augment, size: int, steps: int, kept: bool
) -> float:
    """The product's pipeline and step, with `size` clips of each view. Returns the last loss."""
    classes = Classes({"class": list(map(str, range(CLASSES)))})
    clips = [Clip(str(path), (label,)) for label in range(CLASSES)]
    stream = Stream(clips, classes, augment, lambda index: np.zeros((1, 64), np.float32), kept)
    loaded = batches(
        dict.fromkeys(VIEWS, stream),
        clip,
        range(steps),
        batch_size=size,
        seed=0,
        loading=Loading(threads=min(hosts.cores(), 16)),
    )
    on_device = loaded.map(lambda batch: hosts.shard(batch, model.mesh))
    prefetched = grain.experimental.ThreadPrefetchIterDataset(on_device, prefetch_buffer_size=2)
    return model.finish([model.step(batch) for batch in prefetched][-1])


def run(scratch: Path) -> Iterator[Row]:
    """Each side draws its own augmentations, so their losses are only checked to be near."""
    path = write_footage(scratch / "a.mp4", 256, 456, _SECONDS)
    augment, steps = Augment(0.7, 0, 0.75, 0.3, flip=True), 30 if ON_GPU else 1
    model = Ours(NAMED["vivit_base"], _CLIP.shape)
    trainer = Trainer(NAMED["vivit_base"], model.initial, tuned=True, compiled=ON_GPU)
    cached = torch.zeros(2 * BATCH, 64, device=DEVICE)
    loader = torch.utils.data.DataLoader(
        _PeerClips(path, augment, 2 * BATCH * steps),
        2 * BATCH,
        num_workers=hosts.cores(),
        pin_memory=ON_GPU,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )

    def peer() -> float:
        losses = [
            trainer.step(pixels.to(DEVICE, non_blocking=True), labels.to(DEVICE), cached)
            for pixels, labels in loader
        ]
        return float(losses[-1])

    yield from race(
        "ViT-B, 256p files",
        lambda: our_steps(model, path, _CLIP, augment, BATCH, steps, kept=False),
        {"pytorch-tuned": peer},
        close(0.2),
    )
