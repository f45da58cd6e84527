"""Runs every zero-shot method from files, and prints the table of docs/zero-shot.md.

    python tools/zero_shot_table.py --source UCF101_FRAMES --target JHMDB

Each is a list or a folder of class folders. The columns are the target split by class, and the
source to the target.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from xv_jax.config import SIGLIP
from xv_jax.runtime.console import run_command

ENCODERS = {"ResNet-50": "timm/resnet50.a1_in1k", "SigLIP": SIGLIP}


def _cell(values: list[float] | None) -> str:
    if values is None:
        return ""
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def print_tables(flags: argparse.Namespace) -> None:
    from xv_jax.experiment import train

    protocols = {
        "within": {"source.train": flags.target},
        "across": {"source.train": flags.source, "target.val": flags.target},
    }
    for title, weights in ENCODERS.items():
        results = {}
        for name, data in protocols.items():
            workdir = flags.workdir / f"{title}_{name}"
            train(
                "zero_shot",
                workdir,
                {
                    **data,
                    "model.weights": weights,
                    "zeroshot.compare": True,
                    "zeroshot.splits": flags.splits,
                },
            )
            results[name] = json.loads((workdir / "methods.json").read_text())["top1"]
        print(
            f"| {title} frames | Split by class | Transductive | Across datasets | Transductive |"
        )
        print("|---|---|---|---|---|")
        for method in (name for name in results["within"] if not name.endswith("transductive")):
            cells = [
                _cell(results[name].get(method + suffix, {}).get(key))
                for name, key in [("within", "unseen"), ("across", "all")]
                for suffix in ("", ", transductive")
            ]
            print(f"| {method} | {' | '.join(cells)} |")
        print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--source", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--workdir", type=Path, default=Path("runs/zero_shot_table"))
    arguments = parser.parse_args()
    sys.exit(run_command(lambda: print_tables(arguments)))
