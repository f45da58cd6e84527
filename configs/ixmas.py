"""IXMAS, from four side cameras to the overhead one, tested on people absent from training.

    python -m xv_jax.main --config=configs/ixmas.py --config.data_dir=FOLDER

The folder holds side_train.csv, side_val.csv, top_train.csv and top_val.csv. The README gives
the run time and the accuracy.
"""

from ml_collections import ConfigDict

from xv_jax.config import base, use_paper_loss, use_small_models


def get_config(variant: str = "") -> ConfigDict:
    config = base()
    config.data_dir = "data/ixmas"
    config.source.dataset, config.target.dataset = "ixmas_side", "ixmas_top"
    use_small_models(config)
    config.model.patch = config.teacher.patch = 4
    config.teacher.steps = 1000
    config.clip.update(frames=12, size=16, seconds=0.0, squash=True)
    config.augment.update(zoom=0.8, rotate=20.0, flip=False)
    config.train.update(steps=3000, checkpoint_every=500, validate_every=500)
    if variant == "paper":
        use_paper_loss(config)
    return config
