"""The cross-view flow: read, check, cache the teacher, train, test."""

import dataclasses
import logging
from collections.abc import Callable, Mapping

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from xv_jax.crossview import samples
from xv_jax.crossview.objective import CrossView
from xv_jax.crossview.results import open_ensemble, score_and_write
from xv_jax.crossview.teacher import Teacher, cached_teacher, describe_pixels, live_teacher
from xv_jax.datasets.clips import Dataset
from xv_jax.datasets.holdout import hold_out
from xv_jax.datasets.pipeline import Stream
from xv_jax.errors import InputError
from xv_jax.models.architecture import Architecture
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.settings import flatten
from xv_jax.training import setup
from xv_jax.video.sampling import ClipFormat, Views

_LOG = logging.getLogger(__name__)


def run(config: ConfigDict, workdir: epath.Path) -> dict[str, float]:
    """Everything that can be refused is checked before anything compiles."""
    datasets = read_views(config)
    is_tied = len(datasets) == 2 and config.loss.weight > 0
    student = setup.choose_backbone(config.model)
    teacher = None
    if is_tied:
        _check_loss(config.loss, student.architecture, datasets)
        teacher = _choose_teacher(config)
    ensemble = open_ensemble(config.ensemble, datasets)
    cache = setup.cache_folder(config, workdir)
    streams = setup.check_videos(config, datasets, cache)

    keys = (
        ("loss.", "teacher.")
        if teacher
        else ("loss.",)
        if is_tied
        else ("loss.weight", "loss.paired")
    )
    recipe = {key: value for key, value in flatten(config).items() if key.startswith(keys)}
    recipe |= {"teacher.weights": teacher.identity()} if teacher else {}
    job = setup.make_job(config, workdir, student, streams, recipe=recipe)
    get_teacher = _plan_teacher(config, workdir, teacher, streams, cache) if is_tied else None
    setup.write_config(config, workdir)

    term, constants = None, {}
    if get_teacher:
        ready, loss = get_teacher(), config.loss
        term = CrossView(
            loss.weight,
            loss.alpha,
            loss.beta,
            loss.attention_distance,
            loss.layers,
            loss.paired,
            ready.live,
        )
        constants = {"scale": np.float32(ready.scale(loss.mean_distance)), "teacher": ready.params}
        for view, store in ready.cached.items():
            streams[view] = dataclasses.replace(streams[view], features=store.__getitem__)
    main_view, main = list(datasets.items())[-1]
    params = job.fit(
        streams,
        {main_view: main.val} if main.val else {},
        extra=term,
        constants=constants,
        paired=config.loss.paired and len(streams) == 2,
    )
    return score_and_write(
        workdir,
        job.model,
        params,
        datasets,
        ensemble,
        lambda: samples.relation(job.model, params, streams, term, constants) if term else {},
    )


def read_views(config: ConfigDict) -> dict[str, Dataset]:
    """The source and the target, or the one that is given, with a validation set made if needed."""
    views = {view: setup.read_view(config, view) for view in ("source", "target")}
    datasets = {view: dataset for view, dataset in views.items() if dataset}
    if not datasets:
        raise InputError(
            "no data is named; pass --config.source.train=PATH and, for a second view, "
            "--config.target.train=PATH, each a list file or a folder of class folders"
        )
    for view, dataset in datasets.items():
        if not dataset.train:
            raise InputError(f"{view}.val is set without {view}.train; give the training clips too")
    if len(datasets) == 1:
        _LOG.info("There is one view, so this trains a plain classifier.")
    main_view = list(datasets)[-1]
    if not datasets[main_view].val and config.data.holdout:
        datasets = hold_out(datasets, config.data.holdout)
        if held := len(datasets[main_view].val):
            _LOG.info(
                "There is no %s.val, so %d of its training clips are held out for validation, "
                "with each subject, pair and video on one side.",
                *(main_view, held),
            )
        else:
            _LOG.warning("No clip can be held out without emptying a class, so nothing is scored.")
    return datasets


def _check_loss(loss: ConfigDict, student: Architecture, datasets: Mapping[str, Dataset]) -> None:
    if not student.has_attention_maps:
        raise InputError(
            f"a {student.kind} has no CLS attention maps to tie; use a vivit or timesformer, "
            "or pass --config.loss.weight=0"
        )
    depth = student.options["depth"]
    if not set(loss.layers) <= set(range(1, depth + 1)):
        raise InputError(f"loss.layers is {loss.layers}, but the model's layers are 1 to {depth}")
    source, target = ({clip.pair for clip in dataset.train} for dataset in datasets.values())
    if loss.paired and not (source & target) - {""}:
        raise InputError("loss.paired needs a `pair` column with values that both views share")


def _choose_teacher(config: ConfigDict) -> Backbone | None:
    if config.loss.video_distance == "pixels":
        return None
    if not (config.teacher.weights or config.teacher.steps):
        raise InputError(
            "the teacher would be random; set teacher.weights to a checkpoint or run, or "
            "teacher.steps to train it on your clips, or loss.weight=0"
        )
    return setup.choose_backbone(config.teacher)


def _plan_teacher(
    config: ConfigDict,
    workdir: epath.Path,
    backbone: Backbone | None,
    streams: Mapping[str, Stream],
    cache: epath.Path,
) -> Callable[[], Teacher]:
    """Checks the teacher's settings now, and returns the slow work for later."""
    clips = {view: stream.clips for view, stream in streams.items()}
    clip_format = ClipFormat(**config.clip)
    if backbone is None:
        return lambda: live_teacher(describe_pixels, (), clips, clip_format)
    backbone.architecture.check(clip_format.frames, clip_format.size)
    model = Model(backbone.architecture, clip_format, {}, Views(clips=0), config.compute.dtype)
    streams = dict(streams)  # as they are now, without a teacher's features
    job = None
    if steps := config.teacher.steps:
        job = setup.make_job(
            config,
            workdir / "teacher",
            backbone,
            streams,
            section="teacher",
            steps=steps,
            label="Teacher",
        )
        job = dataclasses.replace(job, seed=job.seed + 1)  # a twin would have nothing to teach

    def prepare() -> Teacher:
        weights = job.fit(streams, {}) if job else backbone.initial(model)
        params = {name: weights[name] for name in model.network.shapes}
        if config.teacher.live:
            return live_teacher(model.features, params, clips, clip_format)
        return cached_teacher(model, params, clips, cache)

    return prepare
