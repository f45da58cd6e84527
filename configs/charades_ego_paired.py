"""Charades-Ego's third-person videos to their first-person partners (CVAR's Table 5).

    python -m xv_jax.main --config=configs/charades_ego_paired.py[:paper] [--trial]

docs/benchmarks.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_benchmark


def get_config(variant: str = "") -> ConfigDict:
    config = base_benchmark("charades_exo", "charades_ego", variant)
    config.loss.paired = True
    if variant != "paper":
        config.test.update(clips=10, pool="max")  # a video has many actions, at different times
    return config
