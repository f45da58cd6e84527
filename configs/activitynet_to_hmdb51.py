"""Fits on ActivityNet, and recognises HMDB51's classes by name (URL's Tables 1 to 3).

    python -m xv_jax.main --config=configs/activitynet_to_hmdb51.py[:paper] [--trial]

docs/zero-shot.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_zero_shot


def get_config(variant: str = "") -> ConfigDict:
    config = base_zero_shot(variant)
    config.source.dataset, config.target.dataset = "activitynet", "hmdb51"
    config.zeroshot.finetune = variant == "paper"
    return config
