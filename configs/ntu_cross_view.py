"""NTU RGB+D from camera 1 to cameras 2 and 3, tested on other performers.

    python -m xv_jax.main --config=configs/ntu_cross_view.py[:paper] [--trial]

docs/benchmarks.md gives the downloads and the protocol.
"""

from ml_collections import ConfigDict

from xv_jax.config import base_benchmark


def get_config(variant: str = "") -> ConfigDict:
    config = base_benchmark("ntu_camera_1", "ntu_cameras_2_3", variant)
    if variant != "paper":
        config.clip.seconds = 0.0  # each video is one action, from start to end
    return config
