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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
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
                rows.append({"suite": suite, **row, "hardware": machine})
                print(
                    f"{suite:<12}{row['case']:<34}{row['peer']:<21}{row['ratio']:5.2f}x", flush=True
                )
                if flags.json:
                    write_json(flags.json, rows)


if __name__ == "__main__":
    main()
