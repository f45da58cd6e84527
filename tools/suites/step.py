"""One ViT-B training step on clips of 16 x 224 x 224 that are already on the device."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, ON_GPU, Trainer
from xv_jax.crossview.objective import CrossView
from xv_jax.models.architecture import NAMED, Architecture
from xv_jax.models.network import classifier
from xv_jax.models.transformer import Compute
from xv_jax.runtime import hosts
from xv_jax.training.objective import Classification, Head
from xv_jax.training.step import Schedule, State, make_step

VIEWS, CLASSES, SHAPE = ("source", "target"), 12, (16, 224, 224, 3)
DROPPED = 0.5  # the share of tokens, as in configs/ixmas.py
BATCH = 8 if ON_GPU else 1  # clips of each view


class Ours:
    """The product's own step, on one device."""

    def __init__(
        self,
        architecture: Architecture,
        shape: Any,
        rotate: bool = False,
        optimizer_name: str = "adamw",
        drop_tokens: float = 0.0,
    ) -> None:
        network = classifier(
            architecture, shape, dict.fromkeys(VIEWS, CLASSES), Compute.for_platform()
        )
        self.initial = jax.tree.map(np.array, network.initial(0))
        self.mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), (hosts.AXIS,))
        optimizer = Schedule(
            10**6, 1, optimizer_name, learning_rate=1e-5, warmup=0
        ).transformation()
        heads = dict.fromkeys(VIEWS, Head((CLASSES,)))
        self._step = make_step(
            Classification(
                network, heads, shape[1], 0, rotate, drop_tokens, CrossView(0.1, 0.75, 200)
            ),
            optimizer,
            self.mesh,
        )
        params = jax.tree.map(jax.numpy.array, self.initial)
        self._state = hosts.replicate(State(params, optimizer.init(params)), self.mesh)

    def step(self, batch: Any) -> jax.Array:
        self._state, metrics = self._step(
            self._state, {"scale": 1.0}, batch, np.zeros(1, np.float32)
        )
        return metrics["loss"]

    def finish(self, loss: jax.Array) -> float:
        jax.block_until_ready(self._state)
        return float(loss)


def run(scratch: Path) -> Iterator[Row]:
    from torchvision.models.video import swin3d_b

    rng, count = np.random.default_rng(0), 2 * BATCH
    pixels, labels = (
        rng.integers(0, 256, (count, *SHAPE), np.uint8),
        rng.integers(CLASSES, size=count),
    )
    features = rng.standard_normal((count, 1024), np.float32) / 64
    rows = {
        "pixels": pixels,
        "labels": np.eye(CLASSES, dtype=bool)[labels],
        "teacher": features,
        "flip": np.zeros(count, bool),
        "colour": np.ones((count, 3), np.float32),
        "skipped": np.zeros(count, np.float32),
        "step_seed": np.zeros(count, np.uint32),
    }
    architecture = NAMED["vivit_base"]
    ours = Ours(architecture, SHAPE)
    batch = {
        view: {key: np.split(value, 2)[i] for key, value in rows.items()}
        for i, view in enumerate(VIEWS)
    }
    batch = hosts.shard(batch, ours.mesh)
    tensors = [torch.from_numpy(array).to(DEVICE) for array in (pixels, labels, features)]
    # The live teacher runs in full, but the loss takes the same features, to be checked.
    paper = Trainer(architecture, ours.initial, tuned=False, teacher=swin3d_b().eval().to(DEVICE))
    tuned = Trainer(architecture, ours.initial, tuned=True, compiled=ON_GPU)
    peers = {
        "pytorch-paper": lambda: float(paper.step(*tensors)),
        "pytorch-tuned": lambda: float(tuned.step(*tensors)),
    }
    case = f"ViT-B, {count} clips"
    agree = close(0.02 if ON_GPU else 1e-4)
    yield from race(case, lambda: ours.finish(ours.step(batch)), peers, agree)

    ours = Ours(architecture, SHAPE, drop_tokens=DROPPED)
    for row in race(
        f"{case}, less work",
        lambda: ours.finish(ours.step(batch)),
        {"pytorch-tuned-dense": peers["pytorch-tuned"]},
        lambda *losses: bool(np.isfinite(losses).all()),  # other tokens give another loss
    ):
        yield row | {"drop_tokens": DROPPED}
