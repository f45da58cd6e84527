"""Kinetics-400 to Charades-Ego, scored by mean average precision.

    python -m xv_jax.main --config=configs/charades_ego.py[:paper] [--trial]

docs/benchmarks.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_benchmark


def get_config(variant: str = "") -> ConfigDict:
    config = base_benchmark("kinetics400", "charades_ego", variant)
    if variant != "paper":
        config.test.update(clips=10, pool="max")  # a video has many actions, at different times
    return config
