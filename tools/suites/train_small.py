"""The IXMAS recipe from files to steps, on footage of IXMAS's size."""

from collections.abc import Iterator
from pathlib import Path

from tools.suites.footage import write_footage
from tools.suites.timing import Row
from tools.suites.train import files_to_steps
from xv_jax.datasets.pipeline import Augment
from xv_jax.settings import load_config
from xv_jax.training.setup import choose_backbone
from xv_jax.video.sampling import ClipFormat


def run(scratch: Path) -> Iterator[Row]:
    config, _ = load_config("ixmas")
    yield from files_to_steps(
        "IXMAS recipe",
        write_footage(scratch / "a.mp4", 64, 48, 3),
        3,
        choose_backbone(config.model).architecture,
        ClipFormat(**config.clip),
        Augment(**config.augment),
        batch_size=config.train.batch_size,
        steps=40,
        in_memory=True,
    )
