"""The demo's dataset: each performance filmed from a wall and from the performer's head."""

import csv
import io
from pathlib import Path

import numpy as np
from filelock import FileLock

from xv_jax.demo.actions import ACTIONS, HEAD, perform
from xv_jax.demo.render import film
from xv_jax.runtime.console import progress
from xv_jax.runtime.files import write_bytes
from xv_jax.video.write import encode_video

_VERSION = 1  # raise it when the pictures change
_FPS, _FRAMES = 12, 24
_TAKES = {"train": range(30), "val": range(30, 42)}  # of each action, each by another performer


def render_once(cache: Path) -> Path:
    """Writes MP4 files and their four lists, unless they are there, and returns the folder."""
    folder = cache / f"demo-{_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    total = len(ACTIONS) * sum(map(len, _TAKES.values()))
    with FileLock(folder / ".lock"), progress("Rendering", total, "scenes") as bar:
        for split, takes in _TAKES.items():
            rows = {camera: [("path", "label", "pair")] for camera in ("fixed", "head")}
            for take in takes:
                for action in ACTIONS:
                    paths = {camera: f"{camera}/{action}/{take:02d}.mp4" for camera in rows}
                    if not all((folder / path).exists() for path in paths.values()):
                        for camera, frames in _shoot(action, take).items():
                            write_bytes(folder / paths[camera], encode_video(frames, _FPS))
                    for camera, path in paths.items():
                        rows[camera].append((path, action, f"{action}{take}"))
                    bar.update()
            for camera, table in rows.items():
                text = io.StringIO()
                csv.writer(text).writerows(table)
                write_bytes(folder / f"{camera}_{split}.csv", text.getvalue().encode())
    return folder


def _shoot(action: str, take: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng([take, list(ACTIONS).index(action)])
    seconds = np.arange(_FRAMES) / _FPS
    centres, radii, colours = perform(action, seconds, rng)
    room = rng.uniform(0.25, 0.75, (2, 3))
    place = np.array([rng.uniform(-3, 3), 0, rng.uniform(-3, 3)])

    bearing = rng.uniform(-1, 1)
    wall = np.tile(
        [2.6 * np.sin(bearing), rng.uniform(1.2, 2), 2.6 * np.cos(bearing)], (_FRAMES, 1)
    )
    sway = 0.04 * np.sin(rng.uniform(1, 4, 3) * seconds[:, None] + rng.uniform(0, 7, 3))
    cameras = {
        "fixed": (wall, np.array([0, 1.0, 0]) - wall, 0.42),
        "head": (
            np.tile(HEAD, (_FRAMES, 1)),
            np.array([0, -0.55, 1]) + rng.normal(0, 0.08, 3) + sway,
            1.25,
        ),
    }
    return {
        camera: np.asarray(
            film(eye + place, gaze, half_view, centres + place, radii, colours, room)
        )
        for camera, (eye, gaze, half_view) in cameras.items()
    }
