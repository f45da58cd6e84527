"""CVAR in PyTorch, on our parameters: as the paper does it, and as an expert would."""

import math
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


def _motion(grey: Any, cell: int) -> Any:
    """The same flow as `xv_jax.models.motion`."""
    padded = functional.pad(grey[:, None] / 255, (2, 2, 2, 2, 1, 0), "replicate")[:, 0]
    both, t = padded[:, 1:] + padded[:, :-1], padded.diff(dim=1)[..., 1:-1, 1:-1]
    x = (both[..., 1:-1, 2:] - both[..., 1:-1, :-2]) / 4
    y = (both[..., 2:, 1:-1] - both[..., :-2, 1:-1]) / 4

    def window(values: Any) -> Any:
        rows = values[..., :-2, :] + values[..., 1:-1, :] + values[..., 2:, :]
        return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9

    xx, xy, yy, xt, yt = map(window, (x * x, x * y, y * y, x * t, y * t))
    xx, yy = xx + 1e-5, yy + 1e-5
    determinant = xx * yy - xy * xy
    right, down = (xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant
    speed = torch.hypot(right, down)
    gain = 2.5 * (speed**2 + 1e-4).sqrt().rsqrt()
    parts = gain * right, gain * down, gain * speed - 0.8
    return torch.stack([functional.avg_pool2d(part, cell) for part in parts], -1)


class _Muon(torch.optim.Optimizer):
    """In float32 and batched by shape: PyTorch's own uses bfloat16, which is slow on a CPU."""

    def __init__(self, matrices: list[Any], rate: float) -> None:
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [m for m in matrices if m.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": rate, "momentum": 0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            gradients = torch.stack([matrix.grad for matrix in group["params"]])
            group["momentum"] = 0.95 * group["momentum"] + gradients
            x = gradients + 0.95 * group["momentum"]
            tall = x.shape[1] > x.shape[2]
            x = (x.mT if tall else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-8)
            for _ in range(5):
                gram = x @ x.mT
                x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            rate = group["lr"] * 0.2 * max(x.shape[1:]) ** 0.5
            torch._foreach_mul_(group["params"], 1 - 0.05 * group["lr"])
            torch._foreach_add_(group["params"], (x.mT if tall else x).unbind(), alpha=-rate)


class Trainer:
    """`tuned` uses fused attention, a fused optimiser, and only the last block's CLS token."""

    def __init__(
        self,
        architecture: Architecture,
        params: Mapping[str, Any],
        tuned: bool,
        teacher: Any = None,
        *,
        compiled: bool = False,
        muon: bool = False,
        drop_tokens: float = 0.0,
    ) -> None:
        self._drop_tokens = drop_tokens
        self._architecture, self._tuned, self._teacher = architecture, tuned, teacher
        self._params = {
            name.removeprefix("backbone."): torch.tensor(
                np.array(value.T if name.endswith("kernel") else value, order="C"),
                device=DEVICE,
                requires_grad=True,
            )
            for name, value in params.items()
        }
        hidden = [n for n in self._params if muon and n.endswith("kernel") and "heads" not in n]
        others = [value for name, value in self._params.items() if name not in hidden]
        self._optimizers: list[Any] = [torch.optim.AdamW(others, 1e-5, fused=tuned)]
        self._optimizers += [_Muon([self._params[n] for n in hidden], 1e-5)] if muon else []
        self._loss = torch.compile(self._objective) if compiled else self._objective

    def step(self, pixels: Any, labels: Any, features: Any = None) -> Any:
        """The source's clips come first. Returns the loss before the update."""
        with autocast():
            if self._teacher is not None:
                with torch.no_grad():
                    self._teacher(normalise(pixels, self._architecture).permute(0, 4, 1, 2, 3))
            loss = self._loss(pixels, labels, features)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._params.values(), 1.0)
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    def _linear(self, inputs: Any, name: str) -> Any:
        return functional.linear(
            inputs, self._params[f"{name}.kernel"], self._params[f"{name}.bias"]
        )

    def _norm(self, inputs: Any, name: str) -> Any:
        scale, bias = self._params[f"{name}.scale"], self._params[f"{name}.bias"]
        return functional.layer_norm(inputs, scale.shape, scale, bias, self._architecture.epsilon)

    def _block(self, tokens: Any, name: str, askers: int | None) -> tuple[Any, Any]:
        normed, heads = self._norm(tokens, f"{name}.norm"), self._architecture.options["heads"]
        query, key, value = (
            self._linear(
                normed[:, : askers if part == "query" else None], f"{name}.attention.{part}"
            )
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
        tokens = tokens[:, :askers] + self._linear(
            mixed.transpose(1, 2).flatten(2), f"{name}.attention.output"
        )
        hidden = self._linear(
            self._norm(tokens, f"{name}.feed_forward.norm"), f"{name}.feed_forward.expand"
        )
        tokens = tokens + self._linear(functional.gelu(hidden), f"{name}.feed_forward.reduce")
        return tokens, logits[:, :, 0, 1:].float().softmax(-1).mean(1)

    def _objective(self, pixels: Any, labels: Any, features: Any) -> Any:
        architecture, options = self._architecture, self._architecture.options
        if architecture.motion:
            clips = _motion(pixels, architecture.cell)
        else:
            clips = normalise(pixels, architecture)
        tubelet, patch = options["tubelet"], options["patch"]
        cut = clips.unflatten(3, (-1, patch)).unflatten(2, (-1, patch)).unflatten(1, (-1, tubelet))
        tubelets = cut.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4).flatten(1, 3)
        positions = self._params["positions"].flatten(0, 2)
        if self._drop_tokens:
            count = math.ceil(len(positions) * (1 - self._drop_tokens))
            kept = torch.randperm(len(positions), device=DEVICE)[:count]
            tubelets, positions = tubelets[:, kept], positions[kept]
        cls = self._params["cls"].expand(len(clips), 1, -1)
        tokens = torch.cat([cls, self._linear(tubelets, "embed") + positions], 1)
        maps = []
        for index in range(options["depth"]):
            is_last = self._tuned and index == options["depth"] - 1
            tokens, attention = self._block(tokens, f"blocks.{index}", 1 if is_last else None)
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
