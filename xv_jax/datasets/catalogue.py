"""The datasets that a config can name."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

from xv_jax.datasets import activitynet, charades_ego, epic, kinetics, ntu, ucf_hmdb
from xv_jax.datasets.clips import Dataset
from xv_jax.datasets.own import index_labels, read_labelled, read_own
from xv_jax.datasets.records import is_prepared, read_prepared
from xv_jax.errors import InputError, require_choice

_NTU = ("ntu_rgbd", "nturgb+d_rgb", "ntu")
# Each benchmark's reader, and the folders of data_dir that it may be in, its usual one first.
BENCHMARKS: dict[str, tuple[tuple[str, ...], Callable[[Path], Dataset]]] = {
    "kinetics400": (("k400", "kinetics400", "kinetics-dataset", "kinetics"), kinetics.read),
    "charades_ego": (("charades_ego",), functools.partial(charades_ego.read, person="1st")),
    "charades_exo": (("charades_ego",), functools.partial(charades_ego.read, person="3rd")),
    "epic55": (("EPIC-KITCHENS", "epic55", "epic-kitchens-55"), epic.read_55),
    "epic100": (("EPIC-KITCHENS", "epic100", "epic-kitchens-100"), epic.read_100),
    "ntu_camera_1": (_NTU, functools.partial(ntu.read, cameras=(1,))),
    "ntu_cameras_2_3": (_NTU, functools.partial(ntu.read, cameras=(2, 3))),
    "activitynet": (("activitynet",), activitynet.read),
    "ucf101": (("ucf101",), ucf_hmdb.read_ucf101),
    "hmdb51": (("hmdb51",), ucf_hmdb.read_hmdb51),
}
# Datasets that are a pair of lists, `PREFIX_train.csv` and `PREFIX_val.csv`, in data_dir itself.
_LIST_PREFIXES = {
    "ixmas_side": "side",
    "ixmas_top": "top",
    "demo_fixed": "fixed",
    "demo_head": "head",
}


def read_dataset(
    data_dir: str, *, dataset: str, dir: str = "", train: str = "", val: str = "", limit: int = 0
) -> Dataset | None:
    """Reads a config's `source` or `target`; None if it names no data.

    `limit` thins each split evenly to that many clips.
    """
    require_choice("the dataset", dataset, ["own", *_LIST_PREFIXES, *BENCHMARKS])
    if is_prepared(train):
        found = read_prepared(train)
        if val:
            found = dataclasses.replace(
                found,
                val=index_labels(read_labelled(val), found.classes, val),
                origins={"val": val},
            )
    elif dataset in _LIST_PREFIXES:
        stem = Path(dir or data_dir) / _LIST_PREFIXES[dataset]
        own_val = f"{stem}_val.csv" if not train or Path(f"{stem}_val.csv").exists() else ""
        found = read_own(train or f"{stem}_train.csv", val or own_val)
    elif dataset != "own":
        if train or val:
            raise InputError(f"{dataset} has its own splits; set dataset=own to use {train or val}")
        names, read = BENCHMARKS[dataset]
        found = read(
            Path(dir).expanduser() if dir else _find_folder(Path(data_dir).expanduser(), names)
        )
    elif train:
        found = read_own(train, val)
    elif val:
        whole = read_own(val)
        found = Dataset(whole.classes, [], whole.train, origins={"val": val})
    else:
        return None
    thin = functools.partial(_thin, limit=limit)
    return dataclasses.replace(
        found, train=thin(found.train), val=thin(found.val), test=thin(found.test)
    )


def _find_folder(data_dir: Path, names: tuple[str, ...]) -> Path:
    """The dataset's folder, ignoring case and punctuation.

    Archives unpacked straight into data_dir leave several folders, such as `CharadesEgo` and
    `CharadesEgo_v1_480`, and then it is data_dir itself.
    """

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    prefixes = tuple(map(letters, names))
    folders = data_dir.iterdir() if data_dir.is_dir() else ()
    found = [path for path in folders if path.is_dir() and letters(path.name).startswith(prefixes)]
    # A folder named for one edition, such as epic55, is that edition's alone.
    exact = [path for path in found if letters(path.name) in prefixes[1:]]
    if exact and not any(letters(path.name) == prefixes[0] for path in found):
        return exact[0]
    return data_dir if len(found) > 1 else found[0] if found else data_dir / names[0]


def _thin(clips: list, limit: int) -> list:
    return (
        [clips[i * len(clips) // limit] for i in range(limit)] if 0 < limit < len(clips) else clips
    )
