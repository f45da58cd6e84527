"""Finding a benchmark's files wherever its download put them, and explaining those that lack."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.folders import VIDEO_SUFFIXES, walk
from xv_jax.errors import InputError, first_few

_ANNOTATION_SUFFIXES = (".csv", ".txt", ".json")


class Download:
    """An index of a dataset's folder at any depth, by name in lower case."""

    def __init__(self, folder: Path, title: str, advice: str, frames: str = "") -> None:
        """A folder is a video's frames if its first image's name ends as `frames` does."""
        self.folder, self._title, self._advice = folder, title, advice
        if not folder.is_dir():
            raise self.error(f"{folder} does not exist")
        self.annotations: dict[str, Path] = {}
        self.videos: dict[str, str] = {}
        frame_folders = {}
        for parent, _, names in walk(folder):
            if frames and any(name.endswith(frames) for name in names[:3]):
                frame_folders[os.path.basename(parent).lower()] = parent
                continue
            for name in names:
                stem, suffix = os.path.splitext(name.lower())
                if suffix in _ANNOTATION_SUFFIXES:
                    self.annotations.setdefault(stem + suffix, Path(parent, name))
                elif suffix in VIDEO_SUFFIXES and (
                    stem not in self.videos or _is_preferred(parent, folder)
                ):
                    self.videos[stem] = os.path.join(parent, name)
        self.videos = frame_folders | self.videos

    def error(self, problem: str) -> InputError:
        return InputError(
            f"{self._title}: {problem}\n{self._advice}\nUnpack it anywhere under {self.folder}, or "
            "point data_dir, source.dir or target.dir at it."
        )

    def find(self, *names: str) -> Path | None:
        """The first of these annotation files that is there."""
        return next(
            (self.annotations[n.lower()] for n in names if n.lower() in self.annotations), None
        )

    def require(self, *names: str) -> Path:
        found = self.find(*names)
        if found is None:
            raise self.error(f"expected {' or '.join(names)} under {self.folder}")
        return found

    def video(self, name: str, usual: str) -> str:
        """The video or frame folder called `name`; or else the `usual` place, where it is not."""
        return self.videos.get(name.lower()) or os.path.join(os.path.abspath(self.folder), usual)

    def require_videos(self, clips: Sequence[Clip], tolerated: float = 0.5) -> None:
        """Stops if most videos are absent. A few are for the audit to name and count."""
        wanted = dict.fromkeys(clip.path for clip in clips)
        present = set(self.videos.values())
        missing = [path for path in wanted if path not in present]
        if not wanted or len(missing) > tolerated * len(wanted):
            raise self.error(
                f"{len(missing):,} of {len(wanted):,} videos are missing, such "
                f"as:{first_few(missing, 3)}"
            )

    def if_present(self, clips: Iterable[Clip]) -> list[Clip]:
        """An optional split: its clips if any of their videos is there, or else none."""
        clips, present = list(clips), set(self.videos.values())
        return clips if any(clip.path in present for clip in clips) else []


def _is_preferred(parent: str, folder: Path) -> bool:
    """Kinetics' repaired clips, and Charades-Ego's copies that are cheaper to decode."""
    inside = os.path.relpath(parent, folder)
    return "replacement" in inside or "_480" in inside
