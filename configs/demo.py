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
    for section in (config.model, config.teacher):
        section.update(name="vivit_micro", patch=8, drop_tokens=0.5)
    config.teacher.steps = 400
    config.loss.weight = 1.0
    config.clip.update(size=40, seconds=1.2, squash=True)
    config.augment.update(zoom=0.85, flip=False)
    config.train.update(optimizer="muon", learning_rate=5e-3, weight_decay=0.2)
    config.train.update(steps=600, checkpoint_every=200, validate_every=200)
    config.test.update(clips=2, crops=1)
    if variant == "paper":
        use_paper_loss(config)
    return config
