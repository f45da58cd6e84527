"""Fits on your own seen classes, to recognise others by name.

    python -m xv_jax.main --config=configs/zero_shot.py --config.source.train=SEEN \\
        [--config.target.val=UNSEEN]

Each is a list file or a folder of class folders. Without a target, it is tested on random halves
of the source's classes. Use the result with `xv-jax zero-shot --run`.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_zero_shot


def get_config(variant: str = "") -> ConfigDict:
    return base_zero_shot(variant)
