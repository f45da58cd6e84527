"""From files to labels with a loaded model, against `transformers` with torchcodec."""

import functools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import torch
import transformers

from tools.suites.footage import peer_views, write_footage
from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, ON_GPU, autocast, normalise
from xv_jax.config import SIGLIP
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.video.sampling import ClipFormat
from xv_jax.zeroshot.recogniser import load_zero_shot
from xv_jax.zeroshot.text import PROMPTS

_SECONDS, _CLASSES = 4, ["running", "cooking", "swimming"]
Labeller = Callable[[list[Path]], np.ndarray]


def _trained(scratch: Path) -> tuple[Labeller, Labeller]:
    config = transformers.VivitConfig(num_frames=16, num_labels=len(_CLASSES))
    peer = transformers.VivitForVideoClassification(config).eval()
    peer.save_pretrained(scratch / "vivit")
    backbone = Backbone(weights=str(scratch / "vivit"))
    model = Model(
        backbone.architecture,
        ClipFormat(16, 224, 64 / 30),
        {"target": Classes({"class": _CLASSES})},
    )
    head = {"heads.target.kernel": peer.classifier.weight.detach().numpy().T}
    params = jax.device_put(backbone.initial(model) | head)
    peer.to(DEVICE)

    def ours(paths: list[Path]) -> np.ndarray:
        return np.array(
            list(model.score(params, [Clip(str(path)) for path in paths], "target", model.views))
        )

    def theirs(paths: list[Path]) -> np.ndarray:
        batches = (
            normalise(pixels.to(DEVICE), model.architecture)
            for pixels in peer_views(paths, _SECONDS, model)
        )
        return (
            torch.cat(
                [peer(clips.permute(0, 1, 4, 2, 3)).logits.float().softmax(-1) for clips in batches]
            )
            .cpu()
            .numpy()
        )

    return ours, theirs


def _zero_shot(scratch: Path) -> tuple[Labeller, Labeller]:
    """Both sides embed the names once, beforehand. Our store of frame features starts empty."""
    recogniser, peer = load_zero_shot(), transformers.SiglipModel.from_pretrained(SIGLIP).to(DEVICE)
    model, unit = recogniser.encoder.model, functools.partial(torch.nn.functional.normalize, dim=-1)
    texts = [prompt.format(name) for name in _CLASSES for prompt in PROMPTS]
    ids = transformers.AutoTokenizer.from_pretrained(SIGLIP)(
        texts, padding="max_length", return_tensors="pt"
    )
    with torch.inference_mode():
        names = unit(
            unit(peer.text_model(ids["input_ids"].to(DEVICE)).pooler_output)
            .unflatten(0, (len(_CLASSES), -1))
            .mean(1)
        )

    def ours(paths: list[Path]) -> np.ndarray:
        for path in paths:
            os.utime(path)  # so that no stored feature fits
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(scratch)):
            results: Any = recogniser.predict_clips([Clip(str(path)) for path in paths], _CLASSES)
        return np.array(
            [
                [p["score"] for p in sorted(own, key=lambda p: _CLASSES.index(p["label"]))]
                for own in results
            ]
        )

    def theirs(paths: list[Path]) -> np.ndarray:
        batches = (
            normalise(pixels[:, 0].to(DEVICE), model.architecture)
            for pixels in peer_views(paths, _SECONDS, model)
        )
        frames = torch.cat(
            [peer.vision_model(images.permute(0, 3, 1, 2)).pooler_output for images in batches]
        )
        videos = unit(unit(frames.float()).unflatten(0, (len(paths), -1)).mean(1))
        return (100 * videos @ names.T).float().softmax(-1).cpu().numpy()

    return ours, theirs


def run(scratch: Path) -> Iterator[Row]:
    first = write_footage(scratch / "0.mp4", 256, 456, _SECONDS)
    for kind, build, count in [("trained", _trained, 3), ("zero-shot", _zero_shot, 10)]:
        folder = [
            Path(shutil.copy(first, scratch / f"{i + 1}.mp4"))
            for i in range(64 if ON_GPU else count)
        ]
        ours, theirs = build(scratch)
        for paths in ([first], folder):
            peer = {
                "transformers": torch.inference_mode()(autocast()(functools.partial(theirs, paths)))
            }
            case = f"{kind}, {len(paths)} file{'s' * (len(paths) > 1)}"
            yield from race(case, functools.partial(ours, paths), peer, close(0.15))
