"""The zero-shot flow: read, remove overlaps, encode, fit, and run the protocols."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from xv_jax.datasets.clips import Classes, Dataset, fingerprint
from xv_jax.errors import InputError, VideoError, first_few
from xv_jax.features.audit import audit, tolerate
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.workdir import check_recipe, write_record
from xv_jax.runtime import hosts
from xv_jax.runtime.files import write_arrays, write_json
from xv_jax.settings import flatten
from xv_jax.training import setup
from xv_jax.training.evaluation import score_arrays
from xv_jax.video.sampling import ClipFormat
from xv_jax.zeroshot import protocols
from xv_jax.zeroshot.classes import read_classes, spoken_names
from xv_jax.zeroshot.encoder import Encoder
from xv_jax.zeroshot.methods import Fitted, Labelled, Method, Scorer, fit_method, fit_rivals
from xv_jax.zeroshot.pooling import own_similarity
from xv_jax.zeroshot.recogniser import Recogniser
from xv_jax.zeroshot.spaces import unit
from xv_jax.zeroshot.text import embed_names

_LOG = logging.getLogger(__name__)
UNTRAINED = "Untrained"


def run(config: ConfigDict, workdir: epath.Path) -> dict[str, float]:
    """With a target, tests across datasets; without one, on splits of the source's classes."""
    settings, cache = config.zeroshot, setup.cache_folder(config, workdir)
    source, target, overlaps = read_classes(config)
    backbone, recipe = _check(config, workdir, source, target, cache)
    setup.write_config(config, workdir)
    embeddings = [
        embed_names(settings.names, spoken_names(settings.rename, dataset), cache)
        for dataset in filter(None, (source, target))
    ]
    if settings.finetune:
        streams = setup.check_videos(config, {"source": source}, cache)
        setup.make_job(config, workdir / "encoder", backbone, streams, label="Fine-tuning").fit(
            streams, {}
        )
        backbone = Backbone(weights=str(workdir / "encoder"))
    encoder = Encoder.of(backbone, settings.frames, ClipFormat(**config.clip), config.compute.dtype)

    shares_space = backbone.architecture.kind == "siglip" and backbone.origin == settings.names
    values = {
        **settings,
        "seed": config.seed,
        "blends": (settings.blends or (0.0,)) if shares_space else (),
    }
    method = Method(**{field.name: values[field.name] for field in dataclasses.fields(Method)})
    tested = seen = _without_gaps(_encode(encoder, source, embeddings[0], cache), source.classes)
    fitted = fit_method(method, seen)
    recogniser = Recogniser(encoder, settings.names, fitted)
    fitted_name = "Fitted, transductive" if method.transductive else "Fitted"

    def scorers(data: Labelled) -> Iterator[tuple[str, Scorer]]:
        yield fitted_name, fitted if data is seen else fit_method(method, data)
        yield from [(UNTRAINED, own_similarity)] if shares_space else []
        yield from fit_rivals(method, data) if settings.compare else []

    arrays = {f"curves/{name}": curve for name, curve in fitted.url.curves_._asdict().items()}
    if target is None:
        results = protocols.within_dataset(scorers, seen, settings.splits)
    else:
        tested = _encode(encoder, target, embeddings[1], cache)
        tags = [clip.tags for clip in target.train]
        results = protocols.across_datasets(dict(scorers(seen)), tested, tags, settings.splits)
        scores = recogniser.probabilities(protocols.score_all(fitted, tested))
        saved = score_arrays(scores, target.train, target.classes)
        arrays |= {f"target/{name}": array for name, array in saved.items()}

    url = fitted.url
    chosen = {
        "rho": url.rho,
        "adaptation": url.adaptation,
        "blend": fitted.blend,
        "converged": url.converged_,
    }
    _LOG.info("Fitted with %s.", ", ".join(f"{name}={value}" for name, value in chosen.items()))
    write_record(
        workdir, zeroshot=recogniser.save(workdir, backbone.origin), recipe=recipe, finished=True
    )
    if hosts.is_lead():
        write_json(
            workdir / "methods.json", {"top1": results, "removed": overlaps, "chosen": chosen}
        )
        write_arrays(
            workdir / "scores.npz", arrays | _placed(fitted, tested, (target or source).classes)
        )
    return _metrics(results, fitted_name, tested) | {"source/removed_classes": len(overlaps)}


def _check(
    config: ConfigDict,
    workdir: epath.Path,
    source: Dataset,
    target: Dataset | None,
    cache: epath.Path,
) -> tuple[Backbone, dict[str, Any]]:
    """Checks the encoder, the videos and the work directory. Returns the encoder and the recipe."""
    if not config.model.weights:
        raise InputError("the encoder would be random; set model.weights to a checkpoint or run")
    for view, dataset, fate in [
        ("source", source, "are skipped"),
        ("target", target, "count as wrong"),
    ]:
        if dataset:
            problems = audit(dataset.train, cache, dataset.origins.get("train", "")).problems
            limit = max(config.data.max_unreadable, dataset.expected_loss)
            tolerate(problems, len(dataset.train), limit, view, fate)
    backbone = setup.choose_backbone(config.model)
    recipe = {
        k: v for k, v in flatten(config).items() if k.startswith(("seed", "zeroshot.", "model."))
    }
    del recipe["zeroshot.compare"], recipe["zeroshot.splits"]
    recipe["model.weights"] = backbone.identity()
    recipe["source.train"] = fingerprint(source.train, source.classes)
    check_recipe(workdir, recipe)
    return backbone, recipe


def _encode(
    encoder: Encoder, dataset: Dataset, embeddings: np.ndarray, cache: epath.Path
) -> Labelled:
    """An unreadable video has no instances."""
    videos = [
        np.zeros((0, 0)) if isinstance(v, VideoError) else v for v in encoder(dataset.train, cache)
    ]
    branches = [dataset.branches.get(name, "") for name in dataset.classes.names]
    hops = np.unique(branches, return_inverse=True)[1] if all(branches) else None
    return Labelled(videos, np.array([clip.labels[0] for clip in dataset.train]), embeddings, hops)


def _without_gaps(data: Labelled, classes: Classes) -> Labelled:
    readable = data.readable()
    if empty := [classes.names[c] for c in np.setdiff1d(data.labels, readable.labels)]:
        raise InputError(
            "these source classes have no readable video; add some, or list them in "
            f"zeroshot.exclude:{first_few(empty)}"
        )
    return readable


def _metrics(results: protocols.Results, fitted_name: str, tested: Labelled) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name, suffix in [
        (fitted_name, "_transductive" * ("," in fitted_name)),
        (UNTRAINED, "_untrained"),
    ]:
        for protocol, values in results.get(name, {}).items():
            key = (
                "target/top1"
                + (f"_{protocol}" if protocol not in ("all", "unseen") else "")
                + suffix
            )
            metrics[key] = float(np.mean(values))
            metrics |= {f"{key}_std": float(np.std(values, ddof=1))} if len(values) > 1 else {}
    unreadable = sum(not len(frames) for frames in tested.videos)
    return metrics | {"target/count": len(tested.labels), "target/unreadable": unreadable}


def _placed(fitted: Fitted, data: Labelled, classes: Classes) -> dict[str, np.ndarray]:
    """Up to a thousand videos, and the class prototypes, in the shared space, for the report."""
    data, some = data.readable(), slice(None, None, len(data.labels) // 1000 + 1)
    features = unit(fitted.pooling(data.videos[some]))
    videos, prototypes = fitted.url.space_.place(features, data.embeddings)
    return {
        "space/videos": videos.astype(np.float32),
        "space/prototypes": prototypes.astype(np.float32),
        "space/labels": data.labels[some],
        "space/classes": np.array(classes.names),
    }
