"""SigLIP checkpoints of the `transformers` library."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xv_jax.models.architecture import Architecture
from xv_jax.weights.foreign import BlockNames, Foreign, Pretrained, activation, transformer_options

_BLOCK = BlockNames(
    "layer_norm1",
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "self_attn.out_proj",
    ("layer_norm2", "mlp.fc1", "mlp.fc2"),
)


def _tower(
    tensors: Mapping[str, np.ndarray], prefix: str, config: Mapping[str, Any], origin: str
) -> tuple[Foreign, Architecture]:
    foreign = Foreign({n: tensors[n] for n in tensors if n.startswith(prefix)}, origin, prefix)
    options = transformer_options(config)
    for index in range(options["depth"]):
        foreign.block(f"blocks.{index}", f"encoder.layers.{index}", _BLOCK)
    return foreign, Architecture(
        "siglip",
        options,
        epsilon=config.get("layer_norm_eps", 1e-6),
        activation=activation(config.get("hidden_act", "gelu_pytorch_tanh"), origin),
        mean=(0.5,) * 3,
        std=(0.5,) * 3,
    )


def convert(
    tensors: Mapping[str, np.ndarray], config: Mapping[str, Any], origin: str
) -> Pretrained:
    """The image tower."""
    config = config.get("vision_config", {})
    foreign, architecture = _tower(tensors, "vision_model.", config, origin)
    size, patch = config.get("image_size", 224), config.get("patch_size", 16)
    architecture.options["patch"] = patch
    foreign.linear("embed", "embeddings.patch_embedding")
    positions = foreign.take("embeddings.position_embedding.weight")
    foreign.params["positions"] = positions.reshape(1, size // patch, size // patch, -1)
    foreign.norm("norm", "post_layernorm")
    foreign.params["probe"] = foreign.take("head.probe")[0, 0]
    foreign.attention("pool", "head.attention", "in_proj_", "out_proj")
    foreign.feed_forward("feed_forward", "head", "layernorm", "mlp.fc1", "mlp.fc2")
    return Pretrained(architecture, foreign.finish("position_ids$"), size)


def convert_text(
    tensors: Mapping[str, np.ndarray], config: Mapping[str, Any], origin: str
) -> Pretrained:
    """The text tower."""
    foreign, architecture = _tower(tensors, "text_model.", config.get("text_config", {}), origin)
    params = foreign.params
    params["words"] = foreign.take("embeddings.token_embedding.weight")
    params["positions"] = foreign.take("embeddings.position_embedding.weight")
    foreign.norm("norm", "final_layer_norm")
    foreign.linear("head", "head")
    architecture.options.update(
        vocabulary=len(params["words"]),
        length=len(params["positions"]),
        outputs=len(params["head.bias"]),
    )
    return Pretrained(architecture, foreign.finish("position_ids$", prefix=""))
