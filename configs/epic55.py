"""Kinetics-400 to EPIC-Kitchens-55, scored by verb, noun and action.

    python -m xv_jax.main --config=configs/epic55.py[:paper] [--trial]

docs/benchmarks.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_benchmark


def get_config(variant: str = "") -> ConfigDict:
    config = base_benchmark("kinetics400", "epic55", variant)
    config.augment.flip = False  # mirrored, turning a knob on looks like turning it off
    if variant == "paper":
        config.loss.alpha = 1.5  # the best for EPIC in its Table 1
    else:
        config.test.clips = 3
    return config
