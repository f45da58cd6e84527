"""IXMAS, from four side cameras to the overhead one, tested on people absent from training.

    python -m xv_jax.main --config=configs/ixmas.py --config.data_dir=FOLDER

The folder holds side_train.csv, side_val.csv, top_train.csv and top_val.csv. docs/results.md
has the accuracy.
"""

from ml_collections import ConfigDict

from xv_jax.config import base, use_paper_loss, use_small_models


def get_config(variant: str = "") -> ConfigDict:
    config = base()
    config.data_dir = "data/ixmas"
    config.source.dataset, config.target.dataset = "ixmas_side", "ixmas_top"
    use_small_models(config)
    # Each token is four whole frames, so an attention map says when something happens.
    for section in (config.model, config.teacher):
        section.update(name="vivit_micro", cell=4, patch=4, tubelet=4, drop_tokens=0.5)
    config.teacher.steps = 1000
    config.loss.weight = 1.0
    config.clip.update(frames=48, size=16, seconds=0.0, squash=True)
    config.augment.update(zoom=0.8, rotate=40.0, flip=False)
    config.train.update(optimizer="muon", learning_rate=5e-3, weight_decay=0.2)
    config.train.update(steps=1000, checkpoint_every=500, validate_every=500)
    config.test.update(clips=3, crops=3, zoom=0.9, trim=0.875)
    if variant == "paper":
        use_paper_loss(config)
    return config
