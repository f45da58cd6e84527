"""`check`, `prepare` and `score`."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xv_jax.cli.arguments import JSON, add_command, positive
from xv_jax.errors import InputError, first_few

if TYPE_CHECKING:
    from xv_jax.datasets.clips import Dataset


def add_commands(commands: Any) -> None:
    for function in (_check, _prepare):
        add = add_command(commands, function)
        add(
            "train",
            metavar="TRAIN",
            help="a list, a folder of class folders, or a benchmark's name",
        )
        add("val", nargs="?", default="", metavar="VAL", help="the validation list or folder")
        add(
            "--data-dir", default="data", metavar="DIR", help="where benchmarks are (default: data)"
        )
        if function is _check:
            add("--json", **JSON)
        else:
            add("-o", "--output", required=True, metavar="OUT", help="a folder, or gs://...")
            add("--size", type=positive(int), default=256, help="the short side (default: 256)")

    add = add_command(commands, _score)
    add("submission", type=Path, metavar="SUBMISSION")
    add("--dataset", required=True, choices=["charades_ego", "epic55", "epic100"])
    add("--annotations", required=True, type=Path, metavar="FILE", help="the split's CSV file")
    add("--json", **JSON)


def _check(flags: argparse.Namespace) -> int:
    """Audit a dataset: unreadable files, bad segments, class counts and leaks."""
    from xv_jax.features.checkup import check_dataset
    from xv_jax.runtime.files import absolute, cache_home

    found = check_dataset(_read(flags), absolute(cache_home() / "features"))
    if flags.json:
        print(json.dumps(found, indent=2))
    else:
        counts = found["counts"]
        rows = [
            ("class", *counts),
            *zip(found["classes"], *(c["classes"] for c in counts.values()), strict=True),
        ]
        rows.append(("all clips", *(c["clips"] for c in counts.values())))
        width = max(len(row[0]) for row in rows)
        for name, *numbers in rows:
            print(f"{name:<{width}}", *(f"{number:>8}" for number in numbers))
        print()
        for kind, findings in found["problems"].items():
            print(f"{kind}: {len(findings) or 'none'}{first_few(findings, 50)}")
    return int(any(found["problems"].values()))


def _prepare(flags: argparse.Namespace) -> None:
    """Write a dataset as short, training-size clips in TFDS records."""
    dataset = _read(flags)
    from xv_jax.datasets.prepare import prepare

    prepare(dataset, flags.output, flags.size)
    print(f"Train on it with --config.source.train={flags.output}, or target.train.")


def _score(flags: argparse.Namespace) -> None:
    """Compute a saved submission's official metrics."""
    from xv_jax.datasets.submissions import score_submission
    from xv_jax.runtime.console import print_metrics

    print_metrics(score_submission(flags.dataset, flags.annotations, flags.submission), flags.json)


def _read(flags: argparse.Namespace) -> "Dataset":
    from xv_jax.datasets.catalogue import BENCHMARKS, read_dataset

    if flags.train in BENCHMARKS and not os.path.exists(flags.train):
        dataset = read_dataset(flags.data_dir, dataset=flags.train, val=flags.val)
    else:
        dataset = read_dataset(flags.data_dir, dataset="own", train=flags.train, val=flags.val)
    if dataset is None:
        raise InputError("TRAIN is empty; give a list, a folder or a benchmark's name")
    return dataset
