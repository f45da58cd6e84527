"""Your own videos, from pretrained weights, on one GPU.

    python -m xv_jax.main --config=configs/custom.py \\
        --config.source.train=WALL --config.target.train=HEADSET

Each is a folder of class folders or a list file. With one of them it trains a plain classifier.
docs/own-data.md has the details.
"""

from ml_collections import ConfigDict

from xv_jax.config import VIT_B, base, base_benchmark


def get_config(variant: str = "") -> ConfigDict:
    if variant == "paper":
        return base_benchmark("own", "own", variant)
    config = base()
    config.model.weights = VIT_B
    # An image model, because the Kinetics teacher needs PyTorch to open.
    config.teacher.update(name="swin_tiny", weights="microsoft/swin-tiny-patch4-window7-224")
    config.clip.frames = 8
    config.train.update(
        epochs=15.0, batch_size=8, checkpoint_every=200, validate_every=200, log_every=10
    )
    config.test.update(clips=3, crops=1)
    return config
