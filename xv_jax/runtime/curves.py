"""Training curves, for TensorBoard and for the report."""

import json
from collections.abc import Mapping

from etils import epath

from xv_jax.runtime.files import write_json
from xv_jax.runtime.hosts import is_lead

_FILE = "curves.json"


def read_curves(workdir: epath.Path) -> dict[str, list[tuple[int, float]]]:
    """Each logged quantity's (step, value) points."""
    return json.loads((workdir / _FILE).read_text()) if (workdir / _FILE).exists() else {}


class Curves:
    """Logs scalars from `step` on, dropping whatever an interrupted run logged after it."""

    def __init__(self, workdir: epath.Path, step: int) -> None:
        from tensorboardX import SummaryWriter  # slow to import, and only training needs it

        self._workdir = workdir
        self._points = {
            name: [point for point in points if point[0] <= step]
            for name, points in read_curves(workdir).items()
        }
        self._board = SummaryWriter(
            str(workdir / "logs"), purge_step=step + 1, flush_secs=30, write_to_disk=is_lead()
        )

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._points.setdefault(name, []).append((step, float(value)))
            self._board.add_scalar(name, value, step)

    def add_text(self, name: str, text: str) -> None:
        self._board.add_text(name, f"```\n{text}\n```")

    def save(self) -> None:
        if is_lead():
            write_json(self._workdir / _FILE, self._points)

    def close(self) -> None:
        self._board.close()
