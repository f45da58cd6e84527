"""Image ViT, ViViT and TimeSformer checkpoints of the `transformers` library."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from xv_jax.models.architecture import Architecture
from xv_jax.weights.foreign import BlockNames, Foreign, Pretrained, activation, transformer_options

BLOCK = BlockNames(
    "layernorm_before",
    ("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    "attention.output.dense",
    ("layernorm_after", "intermediate.dense", "output.dense"),
)
_JOINED_BLOCK = dataclasses.replace(BLOCK, inputs="attention.attention.qkv.")
# Each one's pixel statistics, for a checkpoint that comes without a preprocessor file.
_STATISTICS = {"vit": (0.5, 0.5), "vivit": (0.5, 0.5), "timesformer": (0.45, 0.225)}


def convert(
    tensors: Mapping[str, np.ndarray], config: Mapping[str, Any], origin: str
) -> Pretrained:
    family = config["model_type"]
    divided = family == "timesformer"
    foreign = Foreign(tensors, origin, f"{family}.")
    tubelet, patch, *_ = config.get("tubelet_size") or (1, config.get("patch_size", 16))
    options = transformer_options(config) | {"tubelet": tubelet, "patch": patch}
    size = config.get("image_size", 224)

    foreign.linear("embed", "embeddings.patch_embeddings.projection")
    positions = foreign.take("embeddings.position_embeddings")[0]
    foreign.params["cls"] = foreign.take("embeddings.cls_token")[0, 0] + positions[0]
    grid = positions[1:].reshape(-1, size // patch, size // patch, options["width"])
    if divided:
        grid = grid + foreign.take("embeddings.time_embeddings")[0, :, None, None]
    foreign.params["positions"] = grid
    for index in range(options["depth"]):
        ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
        foreign.block(ours, theirs, _JOINED_BLOCK if divided else BLOCK)
        if divided:
            foreign.norm(f"{ours}.time_norm", f"{theirs}.temporal_layernorm")
            foreign.attention(
                f"{ours}.time_attention",
                f"{theirs}.temporal_attention",
                "attention.qkv.",
                "output.dense",
            )
            foreign.linear(f"{ours}.time_output", f"{theirs}.temporal_dense")
    foreign.norm("norm", "layernorm")

    mean, std = _STATISTICS[family]
    if family == "vivit":  # its processor reaches the same range by an offset of its own
        config = {**config, "image_mean": (mean,) * 3, "image_std": (std,) * 3}
    architecture = Architecture(
        "timesformer" if divided else "vivit",
        options,
        epsilon=config.get("layer_norm_eps", 1e-6),
        activation=activation(config.get("hidden_act", "gelu"), origin),
        mean=tuple(config.get("image_mean", (mean,) * 3)),
        std=tuple(config.get("image_std", (std,) * 3)),
    )
    return Pretrained(architecture, foreign.finish(r"^(classifier|pooler)\."), size)
