"""Eight actions of a rendered figure, from a fixed camera to a head-mounted one.

    python -m xv_jax.main --config=configs/demo.py

It needs no data and no download. The README gives the run time and the accuracy.
"""

from ml_collections import ConfigDict

from xv_jax.config import base, use_paper_loss, use_small_models


def get_config(variant: str = "") -> ConfigDict:
    config = base()
    config.source.dataset, config.target.dataset = "demo_fixed", "demo_head"
    use_small_models(config)
    config.clip.update(size=40, seconds=1.2)
    config.augment.update(zoom=0.85, flip=False)
    config.teacher.steps = 400
    config.train.update(steps=1000, checkpoint_every=250, validate_every=250)
    config.test.update(clips=2, crops=1)
    if variant == "paper":
        use_paper_loss(config)
    return config
