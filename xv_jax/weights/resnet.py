"""ResNet checkpoints of the timm library."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from xv_jax.errors import InputError
from xv_jax.models.architecture import Architecture
from xv_jax.weights.foreign import Foreign, Pretrained


def convert(
    tensors: Mapping[str, np.ndarray], config: Mapping[str, Any], origin: str
) -> Pretrained:
    if not re.fullmatch(r"resnet(50|101|152|200)d?", config["architecture"]):
        raise InputError(
            f"{origin} is a {config['architecture']}; of timm's models, use resnet50, 101, 152 "
            "or 200, or their d variants"
        )
    foreign = Foreign(tensors, origin)
    variant_d = config["architecture"].endswith("d")

    def conv_norm(ours: str, conv: str, norm: str) -> None:
        scale = foreign.take(f"{norm}.weight") / np.sqrt(foreign.take(f"{norm}.running_var") + 1e-5)
        foreign.params |= {
            f"{ours}.conv.kernel": foreign.take(f"{conv}.weight").transpose(2, 3, 1, 0),
            f"{ours}.scale": scale,
            f"{ours}.bias": foreign.take(f"{norm}.bias")
            - scale * foreign.take(f"{norm}.running_mean"),
        }

    deep_stem = [("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1")]
    for index, names in enumerate(deep_stem if variant_d else [("conv1", "bn1")]):
        conv_norm(f"stem.{index}", *names)
    depths = [foreign.count(rf"layer{stage}\.(\d+)\.") for stage in (1, 2, 3, 4)]
    blocks = [f"layer{stage}.{i}" for stage, depth in enumerate(depths, 1) for i in range(depth)]
    for index, block in enumerate(blocks):
        for part in range(3):
            conv_norm(
                f"blocks.{index}.path.{part}", f"{block}.conv{part + 1}", f"{block}.bn{part + 1}"
            )
        if block.endswith(".0"):
            conv, norm = (f"{block}.downsample.{place + variant_d}" for place in (0, 1))
            conv_norm(f"blocks.{index}.shortcut", conv, norm)

    trained = config.get("pretrained_cfg", {})
    statistics: dict[str, Any] = {
        key: tuple(trained[key]) for key in ("mean", "std") if key in trained
    }
    return Pretrained(
        Architecture("resnet", {"depths": depths, "variant_d": variant_d}, **statistics),
        foreign.finish(r"^fc\.|num_batches_tracked$"),
        trained.get("input_size", [224])[-1],
    )
