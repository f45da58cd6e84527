"""NTU RGB+D across cameras, tested on the cross-subject protocol's other performers."""

import re
from pathlib import Path

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import read_text

_CLASSES = 60
_TRAINING_PERFORMERS = {1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38}
_NAME = re.compile(r"s(\d{3})c(\d{3})p(\d{3})r(\d{3})a(\d{3})(_rgb)?")
_ADVICE = "Request the RGB videos at rose1.ntu.edu.sg/dataset/actionRecognition."


def read(folder: Path, cameras: tuple[int, ...]) -> Dataset:
    """Everything is in the files' names. The setups that NTU RGB+D 120 added are left out."""
    download = Download(folder, "NTU RGB+D", _ADVICE, frames="01.jpg")
    train: list[Clip] = []
    val: list[Clip] = []
    for name, path in sorted(download.videos.items()):
        if found := _NAME.fullmatch(name):
            setup, camera, performer, replication, action = map(int, found.groups()[:5])
            if camera in cameras and 1 <= action <= _CLASSES:
                pair = f"S{setup} P{performer} R{replication} A{action}"
                clip = Clip(
                    path,
                    (action - 1,),
                    subject=f"P{performer}",
                    pair=pair,
                    name=name.upper(),
                    fps=30,
                )
                (train if performer in _TRAINING_PERFORMERS else val).append(clip)
    if not (train and val):
        raise download.error(
            f"expected videos named like S001C{cameras[0]:03d}P003R002A013_rgb.avi under {folder}, "
            "of both training and test performers"
        )
    listed = download.find("label_map_ntu60.txt")
    names = read_text(listed).strip().split("\n") if listed else []
    if len(names) != _CLASSES:
        names = [f"A{action + 1:03d}" for action in range(_CLASSES)]
    return Dataset(Classes({"class": names}), train, val)
