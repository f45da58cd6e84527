"""A backbone's description, and the named sizes."""

import dataclasses
from typing import Any

from xv_jax.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Everything about a backbone but its weights. It is stored with a run as JSON."""

    kind: str  # "vivit", "timesformer", "swin", "siglip" or "resnet"
    options: dict[str, Any]  # keyword arguments of that kind's module
    epsilon: float = 1e-6
    activation: str = "gelu"
    mean: tuple[float, ...] = IMAGENET_MEAN  # of pixels between 0 and 1
    std: tuple[float, ...] = IMAGENET_STD
    motion: bool = False  # see optical flow, in place of colours
    cell: int = 1  # the side of the squares that the flow is averaged over; patches count these

    @property
    def has_attention_maps(self) -> bool:
        return self.kind in ("vivit", "timesformer")

    def grid(self, frames: int, size: int) -> tuple[int, int, int]:
        """A transformer's tokens in time, down and across."""
        side = size // (self.cell * self.options["patch"])
        return frames // self.options["tubelet"], side, side

    def check(self, frames: int, size: int) -> None:
        """Refuses sizes that do not fit together."""
        options = self.options
        if self.motion and frames < 2:
            raise InputError(
                "a model that sees motion needs at least two frames; raise clip.frames"
            )
        if self.cell > 1 and (not self.motion or size % self.cell):
            raise InputError(
                f"a cell of {self.cell} needs motion=True, and a clip.size that it divides; "
                "change those, or set cell to 1"
            )
        if options.get("width", 1) % options.get("heads", 1):
            raise InputError(
                f"a width of {options['width']} does not split into {options['heads']} heads; "
                "change the width or the heads"
            )
        patch = self.cell * options.get("patch", 1)
        if self.has_attention_maps and (frames % options["tubelet"] or size % patch):
            raise InputError(
                f"clips of {frames} x {size} x {size} do not split into tubelets of "
                f"{options['tubelet']} x {patch} x {patch}; "
                "change clip.frames or clip.size"
            )


_VIT_SIZES = {
    "micro": {"width": 64, "depth": 3, "heads": 2},
    "tiny": {"width": 192, "depth": 12, "heads": 3},
    "small": {"width": 384, "depth": 12, "heads": 6},
    "base": {"width": 768, "depth": 12, "heads": 12},
}
_SWIN_SIZES: dict[str, dict[str, Any]] = {
    "micro": {"width": 32, "depths": [2, 2], "heads": 1, "window": [4, 3, 3], "patch": 8},
    "tiny": {"width": 96, "depths": [2, 2, 6, 2], "heads": 3},
    "small": {"width": 96, "depths": [2, 2, 18, 2], "heads": 3},
    "base": {"width": 128, "depths": [2, 2, 18, 2], "heads": 4},
}
NAMED = {
    f"{kind}_{name}": Architecture(kind, size | {"tubelet": tubelet, "patch": 16})
    for kind, tubelet in [("vivit", 2), ("timesformer", 1)]
    for name, size in _VIT_SIZES.items()
} | {
    f"swin_{name}": Architecture("swin", {"tubelet": 2, "patch": 4} | size, epsilon=1e-5)
    for name, size in _SWIN_SIZES.items()
}
