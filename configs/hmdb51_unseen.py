"""Fits on half of HMDB51's classes, and recognises the other half by name (URL's Table 1).

    python -m xv_jax.main --config=configs/hmdb51_unseen.py[:paper] [--trial]

docs/zero-shot.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_zero_shot


def get_config(variant: str = "") -> ConfigDict:
    config = base_zero_shot(variant)
    config.source.dataset = "hmdb51"
    return config
