"""Video Swin checkpoints of torchvision and of the authors, and image Swin of `transformers`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from xv_jax.errors import InputError
from xv_jax.models.architecture import Architecture
from xv_jax.weights import vit
from xv_jax.weights.foreign import BlockNames, Foreign, Pretrained

_UNUSED = r"relative_position_index$|^(head|cls_head|classifier)\."
_WINDOW_FRAMES = 8


class _Layout(NamedTuple):
    prefix: str
    embed: str
    embed_norm: str
    stage: str  # formatted with the stage's index, twice that, and twice that plus one
    merge: str
    block: BlockNames
    bias_table: str
    norm: str


_AUTHORS = _Layout(
    "backbone.",
    "patch_embed.proj",
    "patch_embed.norm",
    "layers.{0}.blocks",
    "layers.{0}.downsample",
    BlockNames("norm1", "attn.qkv.", "attn.proj", ("norm2", "mlp.fc1", "mlp.fc2")),
    "attn.relative_position_bias_table",
    "norm",
)
_TORCHVISION = _AUTHORS._replace(
    stage="features.{1}",
    merge="features.{2}",
    block=dataclasses.replace(_AUTHORS.block, feed_forward=("norm2", "mlp.0", "mlp.3")),
)
_IMAGE = _Layout(
    "swin.",
    "embeddings.patch_embeddings.projection",
    "embeddings.norm",
    "encoder.layers.{0}.blocks",
    "encoder.layers.{0}.downsample",
    dataclasses.replace(
        vit.BLOCK, inputs=("attention.self.query", "attention.self.key", "attention.self.value")
    ),
    "attention.self.relative_position_bias_table",
    "layernorm",
)


def is_video_swin(tensors: Mapping[str, np.ndarray]) -> bool:
    names = ("patch_embed.proj.weight", "backbone.patch_embed.proj.weight")
    has_tables = any(name.endswith(_AUTHORS.bias_table) for name in tensors)
    return has_tables and any(np.ndim(tensors.get(name, 0)) == 5 for name in names)


def convert(
    tensors: Mapping[str, np.ndarray], config: Mapping[str, Any], origin: str
) -> Pretrained:
    """Sizes are read from the tensors. An image model's bias is the same at every time offset."""
    is_image = config.get("model_type") == "swin"
    from_torchvision = any(name.startswith("features.") for name in tensors)
    layout = _IMAGE if is_image else _TORCHVISION if from_torchvision else _AUTHORS
    foreign = Foreign(tensors, origin, layout.prefix)
    stem = foreign.tensors.get(f"{layout.embed}.weight")
    foreign.linear("embed", layout.embed)
    foreign.norm("embed_norm", layout.embed_norm)
    assert stem is not None

    depths: list[int] = []
    while True:
        stage = len(depths)
        blocks, merge = (
            n.format(stage, 2 * stage, 2 * stage + 1) for n in (layout.stage, layout.merge)
        )
        depths.append(max(foreign.count(rf"{blocks}\.(\d+)\."), 1))
        for index in range(depths[-1]):
            ours = f"stages.{stage}.{index}"
            foreign.block(ours, f"{blocks}.{index}", layout.block)
            table = foreign.take(f"{blocks}.{index}.{layout.bias_table}")
            copies = 2 * _WINDOW_FRAMES - 1 if is_image else 1
            foreign.params[f"{ours}.bias_table"] = np.tile(table, (copies, 1))
        if f"{merge}.norm.weight" not in foreign.tensors:
            break
        foreign.norm(f"merges.{stage}.norm", f"{merge}.norm")
        foreign.linear(f"merges.{stage}.reduce", f"{merge}.reduction", bias=False)
    foreign.norm("norm", layout.norm)

    offsets, heads = foreign.params["stages.0.0.bias_table"].shape
    options = {
        "width": len(stem),
        "depths": depths,
        "heads": heads,
        "window": _window(offsets, origin),
        "tubelet": 1 if is_image else stem.shape[2],
        "patch": stem.shape[-1],
    }
    return Pretrained(Architecture("swin", options, epsilon=1e-5), foreign.finish(_UNUSED))


def _window(offsets: int, origin: str) -> list[int]:
    """The window whose bias table has this many rows. Released models span 8 or 16 tubelets."""
    for frames in (_WINDOW_FRAMES, 2 * _WINDOW_FRAMES):
        side = (math.isqrt(offsets // (2 * frames - 1)) + 1) // 2
        if (2 * frames - 1) * (2 * side - 1) ** 2 == offsets:
            return [frames, side, side]
    raise InputError(f"{origin}: only Swin windows of 8 or 16 tubelets in time are supported")
