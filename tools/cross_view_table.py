"""Trains with and without the cross-view loss, and prints the table of docs/results.md.

    python -m tools.cross_view_table IXMAS_FOLDER [ROW ...] [--seeds 3]

It resumes when run again.
"""

import argparse
import csv
import sys
from collections.abc import Mapping
from pathlib import Path

from tools.sweep import Sweep, mean_and_error
from xv_jax.datasets.own import read_own
from xv_jax.errors import require_choice
from xv_jax.runtime.console import run_command

WORKDIR = Path("runs/cross_view_table")
ROWS = {
    "all": "IXMAS, every overhead label",
    "one": "IXMAS, one person's overhead labels",
    "disjoint": "IXMAS, six classes in each view",
    "demo": "The demo",
}
_LISTS = {
    "source.train": "side_train",
    "source.val": "side_val",
    "target.train": "top_train",
    "target.val": "top_val",
}


def write_lists(data: Path, row: str, seed: int, folder: Path) -> dict[str, str]:
    """The overrides that thin IXMAS for a row. Each seed takes another person, or other classes."""
    lists = {key: read_own(str(data / f"{name}.csv")) for key, name in _LISTS.items()}
    people = sorted({clip.subject for clip in lists["target.train"].train})

    def keeps(key: str, person: str, label: int) -> bool:
        if row == "disjoint":
            return (label + seed) % 2 == key.startswith("target")
        return key != "target.train" or person == people[seed % len(people)]

    overrides = {}
    for key, dataset in lists.items():
        path = folder.absolute() / f"{_LISTS[key]}_{seed}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(
                [("path", "label", "subject")]
                + [
                    (Path(clip.path).absolute(), dataset.classes.names[label], clip.subject)
                    for clip in dataset.train
                    for label in clip.labels
                    if keeps(key, clip.subject, label)
                ]
            )
        overrides[key] = str(path)
    return overrides


def top1(data: Path, row: str, seed: int, workdir: Path, changes: Mapping[str, float]) -> float:
    """The target's accuracy in one run of a row."""
    overrides = {} if row == "demo" else {"data_dir": str(data.absolute())}
    if row in ("one", "disjoint"):
        overrides |= write_lists(data, row, seed, workdir / row)
    sweep = Sweep("demo" if row == "demo" else "ixmas", overrides, workdir / row, trial=False)
    return sweep.metrics(dict(changes), seed)["target/top1"]


def print_table(flags: argparse.Namespace) -> None:
    for row in flags.rows:
        require_choice("the row", row, ROWS)
    print("| Target top-1 | Default | `loss.weight=0` | Gain |\n|---|---|---|---|")
    for row in flags.rows or ROWS:
        tied, plain = (
            [top1(flags.data, row, seed, flags.workdir, changes) for seed in range(flags.seeds)]
            for changes in ({}, {"loss.weight": 0.0})
        )
        gains = [a - b for a, b in zip(tied, plain, strict=True)]
        cells = " | ".join(map(mean_and_error, (tied, plain, gains)))
        print(f"| {ROWS[row]} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="IXMAS_FOLDER")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--workdir", type=Path, default=WORKDIR)
    arguments = parser.parse_args()
    sys.exit(run_command(lambda: print_table(arguments)))
