"""Times each job beside the best peer, on the same work, precision and cores.

    make peers
    python tools/bench.py [SUITE ...] [--json FILE]

A ratio above 1 means that xv_jax is faster. docs/speed.md has the method and the results.
"""

import argparse
import importlib
import importlib.metadata
import os
import platform
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

SUITES = ("step", "loader", "train", "train-small", "teacher", "predict", "url", "gmil")
_LIBRARIES = ("jax", "av", "torch", "torchvision", "torchcodec", "transformers", "scikit-learn")


def hardware() -> dict[str, Any]:
    import jax

    from xv_jax.runtime.hosts import cores

    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    return {
        "device": jax.devices()[0].device_kind,
        "processor": names[0] if names else platform.processor(),
        "cores": cores(),
        "versions": {name: installed[name] for name in _LIBRARIES if name in installed},
    }


def dropping_accuracy(data: str, share: float) -> dict[str, float | None]:
    """IXMAS top-1 over three seeds, with and without dropping; None if the data is not there."""
    if not (data and Path(data).is_dir()):
        return {"top1": None, "dense_top1": None}
    from tools.cross_view_table import WORKDIR, top1

    def mean(share: float) -> float:
        changes = {"model.drop_tokens": share}
        return round(
            statistics.mean(top1(Path(data), "all", s, WORKDIR, changes) for s in range(3)), 1
        )

    return {"top1": mean(share), "dense_top1": mean(0.0)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument(
        "--ixmas",
        default=Path(os.environ.get("XV_TEST_DATA", "data")) / "ixmas",
        metavar="FOLDER",
        help="where it exists, `step` also trains on it with and without dropping tokens",
    )
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"no suite {min(unknown)!r}; choose from {', '.join(SUITES)}")

    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    from xv_jax.runtime.files import write_json
    from xv_jax.runtime.memory import reuse_freed_memory

    reuse_freed_memory()  # as our commands do; the peers in this process gain from it too
    rows, machine = [], hardware()
    for suite in flags.suites or SUITES:
        module = importlib.import_module(f"tools.suites.{suite.replace('-', '_')}")
        with tempfile.TemporaryDirectory() as scratch:
            for row in module.run(Path(scratch)):
                line = f"{suite:<12}{row['case']:<34}{row['peer']:<21}{row['ratio']:5.2f}x"
                if "drop_tokens" in row:
                    row |= dropping_accuracy(flags.ixmas, row["drop_tokens"])
                    line += "  top-1 {top1}, dense {dense_top1}".format(**row)
                rows.append({"suite": suite, **row, "hardware": machine})
                print(line, flush=True)
                if flags.json:
                    write_json(flags.json, rows)


if __name__ == "__main__":
    main()
