"""From the config's shared sections to checked data and training jobs, for both flows."""

import dataclasses
import logging
import math
import re
from collections.abc import Mapping
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from xv_jax.datasets.catalogue import read_dataset
from xv_jax.datasets.clips import Dataset, fingerprint
from xv_jax.datasets.leaks import shared_keys
from xv_jax.datasets.pipeline import Augment, Loading, Stream
from xv_jax.errors import first_few
from xv_jax.features.audit import audit, tolerate
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.runtime import hosts
from xv_jax.runtime.files import absolute, cache_home, write_json
from xv_jax.settings import flatten
from xv_jax.training.fit import Job
from xv_jax.training.step import Schedule
from xv_jax.video.sampling import ClipFormat, Views, view_crops

_LOG = logging.getLogger(__name__)
_SIDED = re.compile(
    r"(?<![a-z])(left|right)(?![a-z])|Left|Right|(?<![A-Z])(LEFT|RIGHT)|(?i:clockwise)"
)
_BACKBONE_KEYS = (
    "name",
    "weights",
    "motion",
    "cell",
    "width",
    "depth",
    "heads",
    "patch",
    "tubelet",
)
_PACING_KEYS = ("train.epochs", "train.checkpoint_every", "train.validate_every", "train.log_every")


def cache_folder(config: ConfigDict, workdir: epath.Path) -> epath.Path:
    """Hosts share their work through the cache, so several of them keep it in the workdir."""
    default = workdir / "cache" if jax.process_count() > 1 else cache_home() / "features"
    return absolute(config.cache_dir or default)


def write_config(config: ConfigDict, workdir: epath.Path) -> None:
    """With the data's paths made absolute, so that `evaluate` works from any folder."""
    stored = config.to_dict()
    places = [
        (stored[view], key) for view in ("source", "target") for key in ("dir", "train", "val")
    ]
    for section, key in [(stored, "data_dir"), *places]:
        section[key] = section[key] and str(absolute(section[key]))
    if hosts.is_lead():
        write_json(workdir / "config.json", stored)


def read_view(config: ConfigDict, view: str) -> Dataset | None:
    return read_dataset(config.data_dir, **config[view], limit=config.data.limit)


def choose_backbone(section: ConfigDict) -> Backbone:
    return Backbone(**{key: section[key] for key in _BACKBONE_KEYS})


def check_videos(
    config: ConfigDict, datasets: Mapping[str, Dataset], cache: epath.Path
) -> dict[str, Stream]:
    """Opens every video, and returns each view's readable training clips."""
    streams, memory = {}, 0.0
    for view, dataset in datasets.items():
        _LOG.info(
            "%s: %d clips to train on and %d to test, in %d classes%s.",
            *(view, len(dataset.train), len(dataset.val), len(dataset.classes.names)),
            ", several to a clip" * dataset.classes.multi_label,
        )
        limit = max(config.data.max_unreadable, dataset.expected_loss)
        found = audit(dataset.train, cache, dataset.origins.get("train", ""))
        tolerate(found.problems, len(dataset.train), limit, f"{view}.train", "are skipped")
        problems = audit(dataset.val, cache, dataset.origins.get("val", "")).problems
        tolerate(problems, len(dataset.val), limit, f"{view}.val", "count as wrong")

        if dataset.origins and (leaks := shared_keys(dataset)):
            _LOG.warning(
                "%s.train and %s.val share these, which flatters the score:%s",
                view,
                view,
                first_few(leaks, 3),
            )
        augment = Augment(**config.augment)
        if augment.flip and (sided := next(filter(_SIDED.search, dataset.classes.names), None)):
            _LOG.info("The %s clips are not flipped, because of the class %r.", view, sided)
            augment = dataclasses.replace(augment, flip=False)
        clips = [clip for index, clip in enumerate(dataset.train) if index not in found.problems]
        streams[view] = Stream(clips, dataset.classes, augment)
        memory += found.decoded_bytes
    in_memory = memory < config.data.memory_gb * 2**30 and config.data.processes <= 0
    return {view: dataclasses.replace(own, in_memory=in_memory) for view, own in streams.items()}


def make_job(
    config: ConfigDict,
    workdir: epath.Path,
    backbone: Backbone,
    streams: Mapping[str, Stream],
    *,
    section: str = "model",
    steps: int = 0,
    recipe: Mapping[str, Any] | None = None,
    label: str = "Training",
) -> Job:
    """The job that trains `config[section]` on the streams. `recipe` adds what else decides it."""
    train = config.train.to_dict()
    per_epoch = len(list(streams.values())[-1].clips) / train["batch_size"]
    train["steps"] = steps or train["steps"] or max(math.ceil(train["epochs"] * per_epoch), 1)
    del train["epochs"]
    if not backbone.pretrained:
        train["head_rate"] = 1.0
    heads = {view: stream.classes for view, stream in streams.items()}
    clip, views = ClipFormat(**config.clip), Views(**config.test)
    views = dataclasses.replace(views, crops=len(view_crops(clip, views.crops, views.zoom)))
    model = Model(backbone.architecture, clip, heads, views, **config.compute)

    keys = (
        "seed",
        "clip.",
        "augment.",
        "train.",
        "compute.dtype",
        *(f"{section}.{k}" for k in (*_BACKBONE_KEYS, "drop_tokens")),
    )
    decisive = {
        k: v for k, v in flatten(config).items() if k.startswith(keys) and k not in _PACING_KEYS
    }
    decisive |= {f"{section}.weights": backbone.identity(), "train.steps": train["steps"]}
    for view in ("source", "target"):
        own = streams.get(view)
        decisive[f"{view}.train"] = (
            own and f"{len(own.clips)} clips {fingerprint(own.clips, own.classes)}"
        )
    return Job(
        workdir,
        model,
        backbone,
        Schedule(**train),
        config.seed,
        decisive | dict(recipe or {}),
        _loading(config, in_memory=all(stream.in_memory for stream in streams.values())),
        config.data.max_unreadable,
        label,
        config[section].drop_tokens if backbone.architecture.kind == "vivit" else 0.0,
    )


def _loading(config: ConfigDict, in_memory: bool) -> Loading:
    cores, processes = hosts.cores(), config.data.processes
    if processes < 0:  # threads share Python's lock, which limits them beyond a few cores
        processes = 0 if in_memory or cores < 8 else min(cores - 2, 32)
    threads = config.data.threads or min(cores, 16)
    return Loading(threads, processes, jax.process_index(), jax.process_count())
