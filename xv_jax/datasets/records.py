"""Reading prepared data: short clips in a TFDS dataset of ArrayRecord shards.

The folder has `clips.json`, with the classes and every clip's labels, so that a run starts without
reading a shard. The dataset itself is in a subfolder named by a hash of what it was made from.
"""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.errors import InputError, VideoError
from xv_jax.runtime.files import absolute
from xv_jax.video.file import open_file
from xv_jax.video.read import open_video
from xv_jax.video.timeline import Source

FORMAT = 1
INDEX = "clips.json"


def is_prepared(location: str) -> bool:
    return (
        bool(location) and not location.startswith("http") and (absolute(location) / INDEX).exists()
    )


def read_prepared(location: str) -> Dataset:
    folder = absolute(location)
    index = json.loads((folder / INDEX).read_text())
    if index["format"] > FORMAT:
        raise InputError(f"{location} was prepared by a newer xv_jax; upgrade to read it")
    splits = {
        split: [
            Clip(
                path,
                tuple(labels),
                subject=subject,
                pair=pair,
                name=name,
                tags=tuple(tags),
                record=record,
            )
            for file, rows in shards.items()
            for path in [str(folder / file)]
            for record, (labels, subject, pair, name, tags) in enumerate(rows)
        ]
        for split, shards in index["splits"].items()
    }
    return Dataset(Classes(**index["classes"]), **splits, **index["details"])  # type: ignore[arg-type]


@contextlib.contextmanager
def open_clip(clip: Clip) -> Iterator[Source]:
    """The clip's video, wherever it is kept."""
    if clip.record is None:
        with open_video(clip.path, clip.fps) as video:
            yield video
        return
    from tensorflow_datasets.proto import tf_example_pb2

    where = f"{clip.path} record {clip.record}"
    try:
        example = tf_example_pb2.Example.FromString(_shard(clip.path)[clip.record])
    except (RuntimeError, OSError, IndexError) as error:
        raise VideoError(f"{where}: {error}; prepare the data again") from None
    content, cause = (
        example.features.feature[key].bytes_list.value[0] for key in ("video", "error")
    )
    if cause:
        raise VideoError(cause.decode())
    with open_file(where, content=content) as video:
        yield video


@functools.lru_cache(maxsize=256)
def _shard(path: str) -> Any:
    import grain

    return grain.sources.ArrayRecordDataSource(path)
