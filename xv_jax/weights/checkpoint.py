"""Opening a checkpoint in any supported format, and our own format for converted weights."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from xv_jax.errors import InputError
from xv_jax.models.architecture import Architecture
from xv_jax.runtime.files import Location, cache_home, write_bytes
from xv_jax.weights import resnet, siglip, swin, vit
from xv_jax.weights.fetch import WEIGHT_SUFFIXES, locate
from xv_jax.weights.foreign import Pretrained

FORMAT = 1
_CONVERTERS = {
    "vit": vit.convert,
    "vivit": vit.convert,
    "timesformer": vit.convert,
    "swin": swin.convert,
    "siglip": siglip.convert,
}


class Checkpoint(Mapping[str, np.ndarray]):
    """A checkpoint's tensors, read when asked for, and the settings that came with them."""

    def __init__(self, name: str, needs: str = "config.json") -> None:
        path = locate(name, needs)
        self.folder = path if path.is_dir() else path.parent
        self.files = _weight_files(path)
        try:
            readable = [f if f.suffix == ".safetensors" else _converted(f) for f in self.files]
            opened = [safetensors.safe_open(file, "np") for file in readable]
            self.config: dict[str, Any] = {}
            for settings in (self.folder / "preprocessor_config.json", self.folder / "config.json"):
                self.config |= json.loads(settings.read_bytes()) if settings.exists() else {}
        except (safetensors.SafetensorError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}); delete it and fetch it again") from None
        self.metadata = opened[0].metadata() or {}
        self._homes = {key: file for file in opened for key in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> np.ndarray:
        return self._homes[name].get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


def load_pretrained(name: str) -> Pretrained:
    """A backbone from a hub name, URL, file or folder."""
    checkpoint = Checkpoint(name)
    config = checkpoint.config
    if "xv_jax" in checkpoint.metadata:
        stored = json.loads(checkpoint.metadata["xv_jax"])
        if stored["format"] > FORMAT:
            raise InputError(f"{name} was written by a newer xv_jax; upgrade to open it")
        return Pretrained(Architecture(**stored["architecture"]), dict(checkpoint), stored["size"])
    if swin.is_video_swin(checkpoint):
        return swin.convert(checkpoint, {}, name)
    if config.get("model_type") in _CONVERTERS:
        return _CONVERTERS[config["model_type"]](checkpoint, config, name)
    if "architecture" in config:
        return resnet.convert(checkpoint, config, name)
    raise InputError(
        f"{name} is not a supported checkpoint. Use Video Swin; or, with its config.json, "
        f"timm's ResNet or one of these from transformers: {', '.join(_CONVERTERS)}"
    )


def save_pretrained(pretrained: Pretrained, location: Location) -> None:
    """Writes one safetensors file that `load_pretrained` opens without PyTorch or the network."""
    architecture = dataclasses.asdict(pretrained.architecture)
    stored = {"format": FORMAT, "architecture": architecture, "size": pretrained.size}
    tensors = {name: np.ascontiguousarray(value) for name, value in pretrained.params.items()}
    write_bytes(location, safetensors.numpy.save(tensors, {"xv_jax": json.dumps(stored)}))


def _weight_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    for suffix in WEIGHT_SUFFIXES:
        if files := sorted(path.glob(f"*model*{suffix}")):
            return files
    raise InputError(f"{path} holds no model.safetensors; give the checkpoint's own file or folder")


def _converted(path: Path) -> Path:
    """A PyTorch file's tensors as safetensors. Nothing in the file is executed."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    converted = cache_home() / "converted" / f"{digest}.safetensors"
    if converted.exists():
        return converted
    try:
        import torch
    except ImportError:
        raise InputError(
            f'{path} is a PyTorch file. Install the pth extra (pip install ".[pth]"), or convert '
            "it on another machine with xv-jax import-weights."
        ) from None
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        tensors = {
            name: value.float().contiguous().numpy()
            for name, value in stored.get("state_dict", stored).items()
        }
    except Exception:  # a damaged file fails in many ways, and a refused pickle in one more
        raise InputError(
            f"{path} is damaged, or holds more than plain tensors, which is unsafe to open; "
            "use a file of weights alone"
        ) from None
    write_bytes(converted, safetensors.numpy.save(tensors))
    return converted
