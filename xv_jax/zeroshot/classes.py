"""The seen and the unseen classes of a config, kept apart."""

import dataclasses
import logging
from collections.abc import Sequence

from ml_collections import ConfigDict

from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.errors import InputError, first_few, suggest
from xv_jax.training import setup
from xv_jax.zeroshot.names import find_overlaps

_LOG = logging.getLogger(__name__)


def read_classes(config: ConfigDict) -> tuple[Dataset, Dataset | None, dict[str, str]]:
    """Both datasets with the clips to use as `train`, and the source classes that were removed."""
    source, target = (setup.read_view(config, view) for view in ("source", "target"))
    if source is None or not source.train:
        raise InputError("no seen classes are named; pass --config.source.train=PATH")
    for dataset in filter(None, (source, target)):
        if dataset.classes.multi_label or len(dataset.classes.groups) > 1:
            raise InputError("the zero-shot flow needs one label for each clip")
    if target is None and (config.zeroshot.finetune or len(source.classes.names) < 4):
        raise InputError(
            "without a target, half of the source's classes are the unseen ones. That needs at "
            "least four classes, and no zeroshot.finetune, which would see them all."
        )
    names = source.classes.names
    overlaps = find_overlaps(names, target.classes.names) if target else {}
    for name in filter(None, map(str.strip, config.zeroshot.exclude.split(";"))):
        if name not in names:
            raise InputError(
                f"zeroshot.exclude: {name!r} is not a source class{suggest(name, names)}"
            )
        overlaps[name] = "zeroshot.exclude"
    if overlaps:
        listed = first_few([f"{name} ({reason})" for name, reason in overlaps.items()], 100)
        _LOG.info("Removed %d source classes that overlap the target's:%s", len(overlaps), listed)
    seen = _keep(source, [clip for clip in source.train if names[clip.labels[0]] not in overlaps])
    if len(seen.classes.names) < 2:
        raise InputError(
            "fewer than two source classes differ from the target's; use another source"
        )
    return seen, target and _keep(target, target.val or target.train), overlaps


def _keep(dataset: Dataset, clips: Sequence[Clip]) -> Dataset:
    """These clips as the whole dataset, with only the classes that they have."""
    places = {
        label: place for place, label in enumerate(sorted({clip.labels[0] for clip in clips}))
    }
    names = dataset.classes.names
    origin = dataset.origins.get("val" if clips is dataset.val else "train", "")
    return dataclasses.replace(
        dataset,
        classes=Classes({"class": [names[label] for label in places]}),
        train=[clip._replace(labels=(places[clip.labels[0]],)) for clip in clips],
        val=[],
        origins={"train": origin},
    )


def spoken_names(rename: str, dataset: Dataset) -> list[str]:
    """The class names, with those that `zeroshot.rename` rewords."""
    pairs = [entry.split("=") for entry in rename.split(";") if entry.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f'zeroshot.rename is {rename!r}; write it as "Name=words;Other=words"')
    words = {name.strip(): spoken for name, spoken in pairs}
    return [words.get(name, name) for name in dataset.classes.names]
