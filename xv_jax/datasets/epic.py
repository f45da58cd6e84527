"""EPIC-Kitchens-55 and -100. Segments are cut by timestamp: the frame columns number JPEGs."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.download import Download
from xv_jax.datasets.tables import parse_index, parse_seconds, read_columns
from xv_jax.errors import InputError

SIZES = {"epic55": (125, 352), "epic100": (97, 300)}  # verbs and nouns
# EPIC-55 has no validation set. Ego-Exo, CVAR's baseline, holds out these, after Kazakos et al.
_TBN_VALIDATION = {
    *("P01_18", "P02_09", "P03_27", "P04_04", "P07_07", "P08_20", "P15_01"),
    *("P22_08", "P24_03", "P25_01", "P26_05", "P28_02", "P30_04", "P31_04"),
}
_ADVICE = (
    "Get the annotations from github.com/epic-kitchens/epic-kitchens-{}-annotations, and the "
    "videos or RGB frames with github.com/epic-kitchens/epic-kitchens-download-scripts. "
    "Each archive of frames must be unpacked into a folder with the video's name."
)


class Subsets(NamedTuple):
    """What makes a validation segment unseen or tail."""

    participants: frozenset[str] = frozenset()
    verbs: frozenset[str] = frozenset()
    nouns: frozenset[str] = frozenset()


def read_subsets(folder: Callable[[str], Path | None]) -> Subsets:
    """EPIC-100's lists, where `folder` finds them."""
    lists = {
        "unseen_participant_ids_validation": "participant_id",
        "tail_verbs": "verb",
        "tail_nouns": "noun",
    }
    paths = {column: folder(f"EPIC_100_{name}.csv") for name, column in lists.items()}
    return Subsets(
        *(
            frozenset(row[0] for _, row in (read_columns(path, [column]) if path else ()))
            for column, path in paths.items()
        )
    )


def read_segments(
    path: Path, edition: str, subsets: Subsets | None = None, labelled: bool = True
) -> list[Clip]:
    """Clips whose `path` is still the video's id. Noun labels follow the verbs'."""
    (verbs, nouns), subsets = SIZES[edition], subsets or Subsets()
    columns = ["uid" if edition == "epic55" else "narration_id", "participant_id", "video_id"]
    columns += [
        "start_timestamp",
        "stop_timestamp",
        *(("verb_class", "noun_class") if labelled else ()),
    ]
    clips = []
    for where, (name, person, video, start, stop, *classes) in read_columns(path, columns):
        clip = Clip(
            video, (), parse_seconds(start, where), parse_seconds(stop, where), person, name=name
        )
        if labelled:
            verb, noun = classes
            members = {
                "unseen": person in subsets.participants,
                "tail_verb": verb in subsets.verbs,
                "tail_noun": noun in subsets.nouns,
            }
            clip = clip._replace(
                labels=(parse_index(verb, verbs, where), verbs + parse_index(noun, nouns, where)),
                tags=tuple(tag for tag, is_member in members.items() if is_member),
            )
        clips.append(clip)
    return clips


def split_55(clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Training and validation segments."""
    return [c for c in clips if c.path not in _TBN_VALIDATION], [
        c for c in clips if c.path in _TBN_VALIDATION
    ]


def read_55(folder: Path) -> Dataset:
    download = _download(folder, 55)
    train, val = split_55(read_segments(download.require("EPIC_train_action_labels.csv"), "epic55"))
    groups = {
        kind: _names(download.require(f"EPIC_{kind}_classes.csv"), f"{kind}_id", "class_key", size)
        for kind, size in zip(("verb", "noun"), SIZES["epic55"], strict=True)
    }
    return _dataset(download, "epic55", groups, train, val, [])


def read_100(folder: Path) -> Dataset:
    download = _download(folder, 100)
    train = read_segments(download.require("EPIC_100_train.csv"), "epic100")
    val = read_segments(
        download.require("EPIC_100_validation.csv"), "epic100", read_subsets(download.require)
    )
    test = download.find("EPIC_100_test_timestamps.csv")
    groups = {
        kind: _names(download.require(f"EPIC_100_{kind}_classes.csv"), "id", "key", size)
        for kind, size in zip(("verb", "noun"), SIZES["epic100"], strict=True)
    }
    return _dataset(
        download,
        "epic100",
        groups,
        train,
        val,
        read_segments(test, "epic100", labelled=False) if test else [],
    )


def _download(folder: Path, hours: int) -> Download:
    return Download(
        folder, f"EPIC-Kitchens-{hours}", _ADVICE.format(hours), frames="frame_0000000001.jpg"
    )


def _names(path: Path, number: str, key: str, size: int) -> list[str]:
    names = {
        parse_index(index, size, where): name
        for where, (index, name) in read_columns(path, [number, key])
    }
    if len(names) < size:
        raise InputError(f"{path} has {len(names)} of the {size} classes; download it again")
    return [names[index] for index in range(size)]


def _dataset(
    download: Download, edition: str, groups: dict[str, list[str]], *splits: list[Clip]
) -> Dataset:
    def located(clip: Clip) -> Clip:
        # Frames were extracted at 60 a second for ids like P01_01, and at 50 for P01_101.
        fps = 50 if len(clip.path.partition("_")[2]) == 3 else 60
        return clip._replace(
            path=download.video(clip.path, f"{clip.subject}/videos/{clip.path}.MP4"), fps=fps
        )

    train, val, test = ([located(clip) for clip in clips] for clips in splits)
    download.require_videos(train)
    return Dataset(Classes(groups), train, val, edition, download.if_present(test))
