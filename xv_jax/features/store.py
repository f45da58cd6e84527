"""Arrays computed from clips, kept in memory-mapped shards that are written whole or not at all.

A store's folder is named by what computes its arrays. Inside it, a clip is keyed by its file's
path, size and change times and by its segment, so a changed video never meets an old array.
"""

import functools
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from etils import epath

from xv_jax.datasets.clips import version_key
from xv_jax.errors import VideoError
from xv_jax.runtime import hosts
from xv_jax.runtime.console import progress
from xv_jax.runtime.files import cache_home, is_remote, write_bytes

FORMAT = 1
_KEY = np.dtype("S16")
_SHARD_SECONDS = 15  # the most work that an interruption loses
Item = TypeVar("Item")


class Stored:
    """Each clip's rows, by the clip's place in the list. `errors` explains those without any."""

    def __init__(self, folder: epath.Path, keys: np.ndarray) -> None:
        self.errors: dict[int, str] = {}
        self._shards: list[str] = []
        known, places = [np.zeros(1, _KEY)], [np.zeros((1, 3), np.int32)]
        for path in sorted(folder.glob("*.safetensors")) if folder.exists() else ():
            try:
                shard = _open_shard(_local(path))
            except safetensors.SafetensorError:
                continue  # its clips are computed again
            ends = shard.get_tensor("ends")
            known.append(shard.get_tensor("keys").view(_KEY))
            places.append(
                np.stack(np.broadcast_arrays(len(self._shards), np.r_[0, ends[:-1]], ends), 1)
            )
            self._shards.append(_local(path))
        unique, first = np.unique(np.concatenate(known), return_index=True)
        nearest = np.minimum(np.searchsorted(unique, keys), len(unique) - 1)
        self._places = np.concatenate(places)[first[nearest]]  # shard, first row, end row
        self.present = unique[nearest] == keys

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> np.ndarray:
        if not self.present[index]:
            raise VideoError(self.errors[index])
        shard, first, end = self._places[index].tolist()
        return _open_shard(self._shards[shard]).get_slice("rows")[first:end]

    def first_rows(self, width: int) -> np.ndarray:
        """Every clip's first row at once, or NaN where it has none."""
        rows = np.full((len(self), width), np.nan, np.float32)
        indices = np.flatnonzero(self.present)
        indices = indices[np.argsort(self._places[indices, 0], kind="stable")]
        for group in np.split(indices, np.flatnonzero(np.diff(self._places[indices, 0])) + 1):
            if len(group):
                shard = _open_shard(self._shards[self._places[group[0], 0]])
                rows[group] = shard.get_tensor("rows")[self._places[group, 1]]
        return rows


def compute_once(
    cache: epath.Path,
    identity: Any,
    clips: Sequence[Item],
    compute: Callable[[Sequence[Item]], Iterator[np.ndarray | VideoError]],
    label: str,
    key: Callable[[Any], bytes] = version_key,
) -> Stored:
    """Computes what the cache lacks, each host its share. `identity` describes `compute` in JSON.

    With a `key` of 16 bytes, the items may be other things than clips.
    """
    name = hashlib.sha256(json.dumps([FORMAT, identity], sort_keys=True).encode()).hexdigest()
    folder = cache / name[:24]
    keys = np.fromiter(map(key, clips), _KEY, len(clips))
    stored = Stored(folder, keys)
    # Hosts divide all the clips, not the missing ones, which each may see differently.
    _, first, twin = np.unique(keys, return_index=True, return_inverse=True)
    missing = [i for i in hosts.my_share(sorted(first.tolist())) if not stored.present[i]]

    errors: list[tuple[int, str]] = []
    finished: dict[int, np.ndarray] = {}
    flushed = time.monotonic()
    with progress(label, len(missing), "items") as bar:
        try:
            for index, rows in zip(
                missing, compute([clips[i] for i in missing]) if missing else (), strict=True
            ):
                if isinstance(rows, VideoError):
                    errors.append((index, str(rows)))
                else:
                    finished[index] = rows
                if time.monotonic() - flushed > _SHARD_SECONDS:
                    _write_shard(folder, keys, finished)
                    flushed = time.monotonic()
                bar.update()
        finally:
            _write_shard(folder, keys, finished)

    reports = hosts.from_every_host([len(missing) > len(errors), errors])
    if any(wrote for wrote, _ in reports) or len(reports) > 1:
        stored = Stored(folder, keys)
    causes = {index: cause for _, found in reports for index, cause in found}
    unshared = f"is missing from {folder}; all hosts must see the same videos and cache_dir"
    stored.errors = {
        index: causes.get(first[twin[index]]) or f"{clips[index]} {unshared}"
        for index in np.flatnonzero(~stored.present).tolist()
    }
    return stored


def _write_shard(folder: epath.Path, keys: np.ndarray, finished: dict[int, np.ndarray]) -> None:
    if finished:
        tensors: dict[str, np.ndarray] = {
            "keys": keys[list(finished)].view(np.uint8),
            "ends": np.cumsum([len(rows) for rows in finished.values()], dtype=np.int32),
            "rows": np.concatenate(list(finished.values()), dtype=np.float32),
        }
        finished.clear()
        write_bytes(folder / f"{uuid.uuid4().hex}.safetensors", safetensors.numpy.save(tensors))


def _local(path: epath.Path) -> str:
    """A shard in a bucket is copied to this host once, to be mapped."""
    if not is_remote(path):
        return os.fspath(path)
    copy = cache_home() / "shards" / path.name
    if not copy.exists():
        write_bytes(copy, path.read_bytes())
    return os.fspath(copy)


@functools.lru_cache(maxsize=4096)
def _open_shard(path: str) -> Any:
    return safetensors.safe_open(path, "np")
