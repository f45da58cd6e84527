"""Fits on half of UCF101's classes, and recognises the other half by name (URL's Table 1).

    python -m xv_jax.main --config=configs/ucf101_unseen.py[:paper] [--trial]

docs/zero-shot.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_zero_shot


def get_config(variant: str = "") -> ConfigDict:
    config = base_zero_shot(variant)
    config.source.dataset = "ucf101"
    return config
