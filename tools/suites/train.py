"""From video files to training steps, against PyTorch with its DataLoader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np
import torch
from torchvision.transforms import v2

from tools.suites.footage import FPS, crop_and_scale, torchcodec_frames, write_footage
from tools.suites.step import BATCH, CLASSES, VIEWS, Ours
from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, ON_GPU, Trainer
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.pipeline import Augment, Loading, Stream, batches
from xv_jax.models.architecture import NAMED, Architecture
from xv_jax.runtime import hosts
from xv_jax.video.crops import Crop
from xv_jax.video.sampling import ClipFormat, Segment, clip_times


class _PeerClips(torch.utils.data.Dataset):
    """The same kind of augmented clips. With `in_memory` the video is decoded beforehand."""

    def __init__(
        self,
        path: Path,
        seconds: float,
        clip: ClipFormat,
        augment: Augment,
        count: int,
        in_memory: bool,
    ) -> None:
        self._path, self._segment, self._clip, self._count = path, Segment(0, seconds), clip, count
        self._augment = augment
        self._frames = (
            torchcodec_frames(path, np.arange(seconds * FPS) / FPS) if in_memory else None
        )
        steps = [v2.RandomHorizontalFlip(0.5 * augment.flip), v2.ColorJitter(*[augment.colour] * 3)]
        turn = (
            [v2.RandomRotation(augment.rotate, v2.InterpolationMode.BILINEAR)]
            if augment.rotate
            else []
        )
        self._jitter = v2.Compose(steps + turn)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        rng = np.random.default_rng(index)
        times = clip_times(
            self._segment, self._clip, rng.random(), rng.uniform(self._augment.trim, 1)
        )
        frames = (
            torchcodec_frames(self._path, times)
            if self._frames is None
            else self._frames[(times * FPS).astype(int)]
        )
        crop = Crop(1, rng.uniform(self._augment.zoom, 1), *rng.random(2))
        return self._jitter(crop_and_scale(frames, crop, self._clip.size)).permute(
            0, 2, 3, 1
        ), index % CLASSES


def files_to_steps(
    case: str,
    path: Path,
    seconds: float,
    architecture: Architecture,
    clip: ClipFormat,
    augment: Augment,
    *,
    batch_size: int,
    steps: int,
    in_memory: bool,
) -> Iterator[Row]:
    """Each side draws its own augmentations, so their losses are only checked to be near."""
    features = np.zeros((2 * batch_size, 64), np.float32)
    classes = Classes({"class": list(map(str, range(CLASSES)))})
    clips = [Clip(str(path), (label,)) for label in range(CLASSES)]
    streams = dict.fromkeys(
        VIEWS, Stream(clips, classes, augment, lambda index: features[:1], in_memory)
    )
    model = Ours(architecture, clip.shape, rotate=bool(augment.rotate))
    loading = Loading(threads=hosts.cores())

    def ours() -> float:
        loaded = batches(
            streams, clip, range(steps), batch_size=batch_size, seed=0, loading=loading
        )
        on_device = loaded.map(lambda batch: hosts.shard(batch, model.mesh))
        prefetched = grain.experimental.ThreadPrefetchIterDataset(on_device, prefetch_buffer_size=2)
        return model.finish([model.step(batch) for batch in prefetched][-1])

    trainer, cached = (
        Trainer(architecture, model.initial, tuned=True),
        torch.from_numpy(features).to(DEVICE),
    )
    dataset = _PeerClips(path, seconds, clip, augment, 2 * batch_size * steps, in_memory)
    loader = torch.utils.data.DataLoader(
        dataset,
        2 * batch_size,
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

    yield from race(case, ours, {"pytorch-tuned": peer}, close(0.2))


def run(scratch: Path) -> Iterator[Row]:
    path, augment = (
        write_footage(scratch / "a.mp4", 256, 456, 8),
        Augment(0.7, 0, 0.75, 0.3, flip=True),
    )
    steps, clip = 30 if ON_GPU else 1, ClipFormat(16, 224, 64 / 30)
    yield from files_to_steps(
        "ViT-B, 256p files",
        path,
        8,
        NAMED["vivit_base"],
        clip,
        augment,
        batch_size=BATCH,
        steps=steps,
        in_memory=False,
    )
