"""Writing any dataset as a TFDS dataset of short, training-size clips."""

import dataclasses
import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from etils import epath

from xv_jax.datasets.clips import Clip, Dataset, version_key
from xv_jax.datasets.inference import map_clips
from xv_jax.datasets.records import FORMAT, INDEX, open_clip
from xv_jax.errors import VideoError, first_few
from xv_jax.runtime.console import progress
from xv_jax.runtime.files import Location, absolute, write_bytes
from xv_jax.video.crops import WHOLE, Converter
from xv_jax.video.sampling import find_segment
from xv_jax.video.write import encode_video

_SHARD_CLIPS = 256  # also the most work that an interruption loses
_MAX_FPS, _KEYFRAME_SECONDS = 30, 0.5


def shrink(clip: Clip, size: int) -> bytes:
    """The clip's segment as an upright MP4 whose short side is at most `size`, quick to seek in."""
    with open_clip(clip) as video:
        timeline, segment = video.timeline, find_segment(video, clip.start, clip.end)
        sides = np.array([timeline.height, timeline.width * timeline.pixel_aspect])
        sides = sides[::-1] if timeline.transposed else sides
        height, width = (2 * max(round(side / 2), 1) for side in sides * min(size / sides.min(), 1))
        length = segment.end - segment.start
        count = max(round(length * min(1 / timeline.step, _MAX_FPS)), 1)
        frames = video.frames_at(segment.start + (np.arange(count) + 0.5) * length / count)
        pixels = map(Converter(timeline, WHOLE, (height, width)), frames)
        return encode_video(
            pixels, count / length, max(round(_KEYFRAME_SECONDS * count / length), 1)
        )


def prepare(dataset: Dataset, location: Location, size: int = 256) -> Any:
    """Writes the shards that are missing, and returns the dataset's TFDS builder.

    An unreadable clip keeps its record, with the error in place of the video, so that a test
    still counts it.
    """
    folder = absolute(location)
    splits = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    inputs = hashlib.sha256(ascii([FORMAT, size, dataset.classes]).encode())
    for split, clips in splits.items():
        for clip in clips:
            inputs.update(version_key(clip) + ascii([split, clip]).encode())
    version = inputs.hexdigest()[:12]
    features = tfds.features.FeaturesDict(
        {
            "video": tfds.features.Tensor(shape=(), dtype=np.str_),  # an MP4 file's bytes
            "labels": tfds.features.Sequence(np.int64),
            "name": tfds.features.Text(),
            "error": tfds.features.Text(),
        }
    )

    index: dict[str, Any] = {split: {} for split in splits}
    with progress("Preparing", sum(map(len, splits.values())), "clips") as bar:
        for split, clips in splits.items():
            firsts = range(0, len(clips), _SHARD_CLIPS)
            for number, first in enumerate(firsts):
                own = clips[first : first + _SHARD_CLIPS]
                file = f"{version}/clips-{split}.array_record-{number:05d}-of-{len(firsts):05d}"
                if (folder / file).exists():
                    bar.update(len(own))
                else:
                    _write_shard(folder / file, own, size, features, bar)
                index[split][file] = [(c.labels, c.subject, c.pair, c.name, c.tags) for c in own]

    infos = [
        tfds.core.SplitInfo(split, [len(rows) for rows in shards.values()], num_bytes=0)
        for split, shards in index.items()
        if shards
    ]
    tfds.folder_dataset.write_metadata(
        data_dir=folder / version,
        features=features,
        split_infos=infos,
        version="1.0.0",
        check_data=False,
    )
    details = {key: getattr(dataset, key) for key in ("benchmark", "expected_loss", "branches")}
    content = {
        "format": FORMAT,
        "classes": dataclasses.asdict(dataset.classes),
        "details": details,
        "splits": index,
    }
    write_bytes(folder / INDEX, json.dumps(content).encode())
    return tfds.builder_from_directory(folder / version)


def _write_shard(
    path: epath.Path, clips: Sequence[Clip], size: int, features: Any, bar: Any
) -> None:
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        local = os.path.join(scratch, "shard")
        writer = ArrayRecordWriter(local, "group_size:1,uncompressed")
        for clip, video in zip(
            clips, map_clips(lambda clip: shrink(clip, size), clips), strict=True
        ):
            example = {
                "video": video,
                "labels": list(clip.labels),
                "name": clip.name or _printable(clip.path),
                "error": "",
            }
            if isinstance(video, VideoError):
                errors.append(_printable(str(video)))
                example |= {"video": b"", "error": errors[-1]}
            writer.write(features.serialize_example(example))
            bar.update()
        writer.close()
        write_bytes(path, epath.Path(local).read_bytes())
    if errors:
        logging.getLogger(__name__).warning(
            "%d clips cannot be read:%s", len(errors), first_few(errors)
        )


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
