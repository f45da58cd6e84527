"""A stick figure performing actions. The body's axes are x to its right, y up and z ahead."""

from collections.abc import Callable

import numpy as np

Path = Callable[[np.ndarray], tuple]  # a position (x, y, z) at each phase of a cycle, in metres

_SHOULDER, _HIP = np.array([0.2, 1.42, 0.0]), np.array([0.1, 0.9, 0.0])
HEAD = np.array([0.0, 1.63, 0.0])


def _rest(phase: np.ndarray) -> tuple:
    return 0.26, 0.88, 0.08


def _stand(phase: np.ndarray) -> tuple:
    return 0.12, 0.06, 0.0


def _pulse(phase: np.ndarray) -> np.ndarray:
    return (1 - np.cos(phase)) / 2


def _clap(phase: np.ndarray) -> tuple:
    return 0.05 + 0.3 * _pulse(phase), 1.3, 0.42


def _lift(phase: np.ndarray) -> tuple:
    return 0.25, 1.05 + 0.7 * _pulse(phase), 0.45


def _push(phase: np.ndarray) -> tuple:
    return 0.18, 1.35, 0.2 + 0.42 * _pulse(phase)


# The right hand, the left hand (mirrored) and the right foot.
ACTIONS: dict[str, tuple[Path, Path, Path]] = {
    "clap": (_clap, _clap, _stand),
    "drink": (
        lambda p: (0.16 - 0.13 * _pulse(p), 1.1 + 0.43 * _pulse(p), 0.4 - 0.2 * _pulse(p)),
        _rest,
        _stand,
    ),
    "kick": (_rest, _rest, lambda p: (0.12, 0.06 + 0.75 * _pulse(p), 0.8 * _pulse(p))),
    "lift": (_lift, _lift, _stand),
    "punch": (_push, _rest, _stand),
    "push": (_push, _push, _stand),
    "stir": (lambda p: (0.08 + 0.14 * np.cos(p), 1.1, 0.42 + 0.14 * np.sin(p)), _rest, _stand),
    "wave": (lambda p: (0.22 + 0.22 * np.sin(p), 1.68, 0.42), _rest, _stand),
}


def perform(action: str, seconds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The body as spheres: centres [frames, spheres, 3], radii, and colours. The head is first."""
    phase = 2 * np.pi * (rng.uniform(0.7, 1.2) * seconds + rng.random())
    skin = np.array([0.95, 0.75, 0.6]) * rng.uniform(0.55, 1)
    shirt, trousers = rng.uniform(0.1, 0.9, (2, 3))
    spheres = [(HEAD, 0.12, skin)]
    spheres += [(np.array([0.0, height, -0.06]), 0.16, shirt) for height in (1.0, 1.17, 1.34)]

    right_hand, left_hand, right_foot = ACTIONS[action]
    limbs = [
        (_SHOULDER, right_hand, 1),
        (_SHOULDER, left_hand, -1),
        (_HIP, right_foot, 1),
        (_HIP, _stand, -1),
    ]
    for root, path, side in limbs:
        tip = np.stack(np.broadcast_arrays(*path(phase), phase)[:3], -1) + rng.normal(0, 0.025, 3)
        is_arm = root is _SHOULDER
        for along in np.linspace(0, 1, 8):
            bend = np.sin(np.pi * along) * np.array([0.06, -0.1, 0] if is_arm else [0, 0, 0.06])
            centre = (root + along * (tip - root) + bend) * [side, 1, 1]
            colour = skin if is_arm and along > 0.6 else shirt if is_arm else trousers
            spheres.append((centre, 0.055 if is_arm and along < 1 else 0.075, colour))

    centres, radii, colours = zip(*spheres, strict=True)
    moving = [np.broadcast_to(centre, (len(seconds), 3)) for centre in centres]
    return np.stack(moving, axis=1), np.array(radii), np.array(colours)
