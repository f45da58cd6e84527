"""From video files to stored Swin-B features, against torchvision with torchcodec."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from etils import epath
from torchvision.models.video import swin3d_b

from tools.suites.footage import peer_views, write_footage
from tools.suites.timing import Row, close, race
from tools.suites.torch_cvar import DEVICE, ON_GPU, autocast, normalise
from xv_jax.datasets.clips import Clip
from xv_jax.features.encode import cached_features
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.video.sampling import ClipFormat, Views


def run(scratch: Path) -> Iterator[Row]:
    first = write_footage(scratch / "0.mp4", 256, 456, 4)
    paths = [
        first,
        *(Path(shutil.copy(first, scratch / f"{i}.mp4")) for i in range(1, 64 if ON_GPU else 2)),
    ]
    peer = swin3d_b().eval()
    torch.save(peer.state_dict(), scratch / "swin.pth")
    peer.head = torch.nn.Identity()
    peer.to(DEVICE)
    backbone = Backbone(weights=str(scratch / "swin.pth"))
    model = Model(backbone.architecture, ClipFormat(16, 224, 64 / 30), views=Views(clips=0))
    params = backbone.initial(model)

    def ours() -> np.ndarray:
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        stored = cached_features(
            model, params, [Clip(str(path)) for path in paths], epath.Path(scratch / "cache"), ""
        )
        return np.concatenate([stored[index] for index in range(len(paths))])

    def theirs() -> np.ndarray:
        with torch.inference_mode(), autocast():
            batches = (
                normalise(pixels.to(DEVICE), model.architecture)
                for pixels in peer_views(paths, 4, model)
            )
            features = (
                torch.cat([peer(clips.permute(0, 4, 1, 2, 3)) for clips in batches])
                .float()
                .cpu()
                .numpy()
            )
        np.save(scratch / "features.npy", features)
        return features

    yield from race(f"Swin-B, {len(paths)} files", ours, {"torchvision": theirs}, close(0.05))
