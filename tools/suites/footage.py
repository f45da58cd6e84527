"""Videos to time with, and how the peers cut clips from them."""

import io
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from scipy import ndimage
from torchvision.transforms.v2 import InterpolationMode, functional

from xv_jax.runs.model import Model
from xv_jax.runtime.hosts import cores
from xv_jax.video.crops import Crop
from xv_jax.video.sampling import Segment, view_times

FPS = 30


def write_footage(path: Path, height: int, width: int, seconds: float, repeats: int = 1) -> Path:
    """Two textured layers that drift, encoded with x264's usual keyframes and B-frames."""
    rng, count = np.random.default_rng(0), round(seconds * FPS)
    coarse = rng.random((height // 8 + count, width // 8 + count, 3), np.float32)
    texture = (255 * ndimage.gaussian_filter(coarse, (1, 1, 0))).astype(np.uint8)
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = height, width
        for index in range(count):
            picture = texture[index // 4 :, index // 3 :][: height // 8, : width // 8].copy()
            picture[: height // 20] = texture[-(height // 20) :, count - index :][:, : width // 8]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    with av.open(str(path), "w") as container:
        for repeat in range(repeats):
            with av.open(io.BytesIO(encoded.getvalue()), "r") as source:
                own = source.streams.video[0]
                stream = container.add_stream_from_template(own) if repeat == 0 else stream
                shift = repeat * (own.duration or 0)
                for packet in source.demux(own):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + shift,
                            packet.dts + shift,
                            stream,
                        )
                        container.mux(packet)
    return path


def crop_and_scale(frames: Any, crop: Crop, size: int) -> Any:
    """uint8 [T, 3, H, W] to a square, on torchvision's fast path for bytes."""
    height, width = frames.shape[-2:]
    side = round(min(height, width) * crop.zoom)
    top, left = round((height - side) * crop.y) // 2 * 2, round((width - side) * crop.x) // 2 * 2
    return functional.resized_crop(
        frames, top, left, side, side, [size, size], InterpolationMode.BICUBIC
    )


def torchcodec_frames(path: Path, times: np.ndarray) -> Any:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)
    return decoder.get_frames_at((times * FPS + 1e-3).astype(int).ravel().tolist()).data


def decord_frames(path: Path, times: np.ndarray) -> Any:
    import decord

    frames = decord.VideoReader(str(path), num_threads=1).get_batch(
        (times * FPS + 1e-3).astype(int)
    )
    return torch.from_dlpack(frames.to_dlpack()).permute(0, 3, 1, 2)


def peer_views(paths: Sequence[Path], seconds: float, model: Model) -> Iterator[Any]:
    """The model's central test views as uint8 [views, T, H, W, 3], decoded ahead on threads."""
    times, size = (
        view_times(Segment(0, seconds, 1 / FPS), model.clip, model.views.clips),
        model.clip.size,
    )

    def read(path: Path) -> Any:
        frames = torchcodec_frames(path, times)
        if model.clip.squash:
            frames = functional.resize(frames, [size, size], InterpolationMode.BICUBIC)
        else:
            frames = crop_and_scale(frames, Crop(), size)
        return frames.unflatten(0, times.shape).permute(0, 1, 3, 4, 2)

    group = 8 if torch.cuda.is_available() or model.clip.frames == 1 else 1  # files to a batch
    with ThreadPoolExecutor(cores()) as pool:
        views = pool.map(read, paths)
        while batch := list(itertools.islice(views, group)):
            yield torch.cat(batch)
