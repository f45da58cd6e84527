"""CVAR in PyTorch, on our parameters: as the paper does it, and as an expert would."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

from xv_jax.models.architecture import Architecture

ON_GPU = jax.default_backend() == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"


def autocast() -> Any:
    """The precision that xv_jax uses on this device."""
    return torch.autocast(DEVICE, torch.bfloat16, enabled=ON_GPU)


def normalise(pixels: Any, architecture: Architecture) -> Any:
    mean, std = (
        torch.tensor(values, device=pixels.device)
        for values in (architecture.mean, architecture.std)
    )
    return (pixels / 255 - mean) / std


class Trainer:
    """`tuned` uses fused attention and a fused optimiser, and on a GPU `torch.compile`."""

    def __init__(
        self,
        architecture: Architecture,
        params: Mapping[str, Any],
        tuned: bool,
        teacher: Any = None,
    ) -> None:
        self._architecture, self._tuned, self._teacher = architecture, tuned, teacher
        self._params = {
            name.removeprefix("backbone."): torch.tensor(
                np.array(value.T if name.endswith("kernel") else value, order="C"),
                device=DEVICE,
                requires_grad=True,
            )
            for name, value in params.items()
        }
        self._optimizer = torch.optim.AdamW(self._params.values(), 1e-5, fused=tuned)
        self._loss = torch.compile(self._objective) if tuned and ON_GPU else self._objective

    def step(self, pixels: Any, labels: Any, features: Any = None) -> Any:
        """The source's clips come first. Returns the loss before the update."""
        with autocast():
            if self._teacher is not None:
                with torch.no_grad():
                    self._teacher(normalise(pixels, self._architecture).permute(0, 4, 1, 2, 3))
            loss = self._loss(pixels, labels, features)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._params.values(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def _linear(self, inputs: Any, name: str) -> Any:
        return functional.linear(
            inputs, self._params[f"{name}.kernel"], self._params[f"{name}.bias"]
        )

    def _norm(self, inputs: Any, name: str) -> Any:
        scale, bias = self._params[f"{name}.scale"], self._params[f"{name}.bias"]
        return functional.layer_norm(inputs, scale.shape, scale, bias, self._architecture.epsilon)

    def _block(self, tokens: Any, name: str) -> tuple[Any, Any]:
        normed, heads = self._norm(tokens, f"{name}.norm"), self._architecture.options["heads"]
        query, key, value = (
            self._linear(normed, f"{name}.attention.{part}")
            .unflatten(-1, (heads, -1))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        logits = (query[:, :, : 1 if self._tuned else None] * query.shape[-1] ** -0.5) @ key.mT
        mixed = (
            functional.scaled_dot_product_attention(query, key, value)
            if self._tuned
            else logits.softmax(-1) @ value
        )
        tokens = tokens + self._linear(mixed.transpose(1, 2).flatten(2), f"{name}.attention.output")
        hidden = self._linear(
            self._norm(tokens, f"{name}.feed_forward.norm"), f"{name}.feed_forward.expand"
        )
        tokens = tokens + self._linear(functional.gelu(hidden), f"{name}.feed_forward.reduce")
        return tokens, logits[:, :, 0, 1:].float().softmax(-1).mean(1)

    def _objective(self, pixels: Any, labels: Any, features: Any) -> Any:
        options, clips = self._architecture.options, normalise(pixels, self._architecture)
        if self._architecture.motion:
            change = torch.diff(clips, dim=1, prepend=clips[:, 1:2]).abs().sqrt()
            deviation, mean = torch.std_mean(change, (1, 2, 3, 4), correction=0, keepdim=True)
            clips = (change - mean) / (deviation + 0.02)
        tubelet, patch = options["tubelet"], options["patch"]
        cut = clips.unflatten(3, (-1, patch)).unflatten(2, (-1, patch)).unflatten(1, (-1, tubelet))
        patches = (
            self._linear(cut.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4), "embed")
            + self._params["positions"]
        )
        tokens = torch.cat(
            [self._params["cls"].expand(len(clips), 1, -1), patches.flatten(1, 3)], 1
        )
        maps = []
        for index in range(options["depth"]):
            tokens, attention = self._block(tokens, f"blocks.{index}")
            maps.append(attention)

        halves = zip(
            ("source", "target"),
            self._norm(tokens[:, 0], "norm").chunk(2),
            labels.chunk(2),
            strict=True,
        )
        loss = sum(
            functional.cross_entropy(self._linear(own, f"heads.{view}"), truth)
            for view, own, truth in halves
        )
        exo, ego = torch.stack(maps).chunk(2, 1)
        attention = (
            (exo[:, :, None] - ego[:, None]) * (exo.log()[:, :, None] - ego.log()[:, None])
        ).sum(-1) / 2
        video = torch.cdist(*features.chunk(2)) ** 2
        return loss + 0.1 * ((video.clamp(max=200) - 0.75 * attention.clamp(max=200)) ** 2).mean()
