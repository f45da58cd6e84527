"""Where caches live, and writing files so that a crash never leaves half of one."""

import contextlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

Location = str | os.PathLike[str]  # a local path, or a bucket such as gs://...


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xv_jax"


def is_remote(location: Location) -> bool:
    return "://" in os.fspath(location)


def absolute(location: Location) -> epath.Path:
    return epath.Path(location if is_remote(location) else Path(location).expanduser().absolute())


def write_bytes(location: Location, data: bytes) -> None:
    """Replaces the file with all of `data`, or leaves it as it was."""
    path = absolute(location)
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(path):
        path.write_bytes(data)  # an upload is already all or nothing
        return
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def write_json(location: Location, value: Any) -> None:
    write_bytes(location, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def write_arrays(location: Location, arrays: Mapping[str, Any]) -> None:
    """Writes an `.npz` file that loads without pickle."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # np.savez would refuse a name such as "file"
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    write_bytes(location, buffer.getvalue())


def read_arrays(location: Location) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(absolute(location).read_bytes()), allow_pickle=False) as arrays:
        return dict(arrays)
