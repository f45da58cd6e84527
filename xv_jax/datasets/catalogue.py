"""The datasets that a config can name."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from xv_jax.datasets.clips import Dataset
from xv_jax.datasets.own import read_own
from xv_jax.errors import InputError, require_choice

# Each benchmark's usual folder inside data_dir, and its reader.
BENCHMARKS: dict[str, tuple[str, Callable[[Path], Dataset]]] = {}
# Datasets that are a pair of lists, `PREFIX_train.csv` and `PREFIX_val.csv`, in data_dir itself.
_LIST_PREFIXES = {"ixmas_side": "side", "ixmas_top": "top", "demo_fixed": "fixed", "demo_head": "head"}


def read_dataset(
    data_dir: str, *, dataset: str, dir: str = "", train: str = "", val: str = "", limit: int = 0
) -> Dataset | None:
    """Reads a config's `source` or `target`; None if it names no data.

    `limit` thins each split evenly to that many clips.
    """
    require_choice("the dataset", dataset, ["own", *_LIST_PREFIXES, *BENCHMARKS])
    if dataset in _LIST_PREFIXES:
        stem = Path(dir or data_dir) / _LIST_PREFIXES[dataset]
        own_val = f"{stem}_val.csv" if not train or Path(f"{stem}_val.csv").exists() else ""
        found = read_own(train or f"{stem}_train.csv", val or own_val)
    elif dataset != "own":
        if train or val:
            raise InputError(f"{dataset} has its own splits; set dataset=own to use {train or val}")
        folder, read = BENCHMARKS[dataset]
        found = read(Path(dir).expanduser() if dir else Path(data_dir).expanduser() / folder)
    elif train:
        found = read_own(train, val)
    elif val:
        whole = read_own(val)
        found = Dataset(whole.classes, [], whole.train, origins={"val": val})
    else:
        return None
    thin = functools.partial(_thin, limit=limit)
    return dataclasses.replace(found, train=thin(found.train), val=thin(found.val), test=thin(found.test))


def _thin(clips: list, limit: int) -> list:
    return [clips[i * len(clips) // limit] for i in range(limit)] if 0 < limit < len(clips) else clips
