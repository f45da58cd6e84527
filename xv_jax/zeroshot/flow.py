"""The zero-shot flow: read, remove overlaps, encode, fit, and run the protocols."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from xv_jax.datasets.clips import Classes, Clip, Dataset, fingerprint
from xv_jax.errors import InputError, VideoError, first_few, suggest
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
from xv_jax.zeroshot.encoder import Encoder
from xv_jax.zeroshot.methods import Fitted, Labelled, Method, Scorer, fit_method, fit_rivals
from xv_jax.zeroshot.names import find_overlaps
from xv_jax.zeroshot.pooling import own_similarity
from xv_jax.zeroshot.recogniser import Recogniser
from xv_jax.zeroshot.spaces import unit
from xv_jax.zeroshot.text import embed_names

_LOG = logging.getLogger(__name__)
UNTRAINED = "Untrained"


def run(config: ConfigDict, workdir: epath.Path) -> dict[str, float]:
    """With a target, tests across datasets; without one, on splits of the source's classes."""
    settings, cache = config.zeroshot, setup.cache_folder(config, workdir)
    source, target, overlaps = _read(config)
    for view, dataset in [("source", source), ("target", target)]:
        if dataset:
            problems = audit(dataset.train, cache, dataset.origins.get("train", "")).problems
            limit = max(config.data.max_unreadable, dataset.expected_loss)
            tolerate(
                problems,
                len(dataset.train),
                limit,
                view,
                "are skipped" if view == "source" else "count as wrong",
            )
    if not config.model.weights:
        raise InputError("the encoder would be random; set model.weights to a checkpoint or run")
    backbone = setup.choose_backbone(config.model)
    keys = ("seed", "zeroshot.", "model.")
    recipe = {
        k: v
        for k, v in flatten(config).items()
        if k.startswith(keys) and k not in ("zeroshot.compare", "zeroshot.splits")
    }
    recipe |= {
        "model.weights": backbone.identity(),
        "source.train": fingerprint(source.train, source.classes),
    }
    check_recipe(workdir, recipe)
    setup.write_config(config, workdir)

    embeddings = [
        embed_names(settings.names, _spoken(settings.rename, d), cache)
        for d in (source, target)
        if d
    ]
    origin = config.model.weights
    if settings.finetune:
        streams = setup.check_videos(config, {"source": source}, cache)
        setup.make_job(config, workdir / "encoder", backbone, streams, label="Fine-tuning").fit(
            streams, {}
        )
        origin = str(workdir / "encoder")
        backbone = Backbone(weights=origin)
    encoder = Encoder.of(backbone, settings.frames, ClipFormat(**config.clip), config.compute.dtype)
    shares_space = backbone.architecture.kind == "siglip" and origin == settings.names
    fields = {
        field.name: settings[field.name]
        for field in dataclasses.fields(Method)
        if field.name != "seed"
    }
    method = Method(**fields | ({} if shares_space else {"blends": ()}), seed=config.seed)

    seen = _without_gaps(_encode(encoder, source, embeddings[0], cache), source.classes)
    recogniser = Recogniser(encoder, settings.names, fit_method(method, seen))
    assert recogniser.fitted
    fitted_name = "Fitted, transductive" if method.transductive else "Fitted"

    def scorers(data: Labelled, fitted: Scorer | None = None) -> Iterator[tuple[str, Scorer]]:
        yield fitted_name, fitted or fit_method(method, data)
        yield from [(UNTRAINED, own_similarity)] if shares_space else []
        yield from fit_rivals(method, data) if settings.compare else []

    url = recogniser.fitted.url
    arrays = {f"curves/{name}": curve for name, curve in url.curves_._asdict().items()}
    if target is None:
        tested = seen
        results = protocols.within_dataset(scorers, seen, settings.splits)
    else:
        tested = _encode(encoder, target, embeddings[1], cache)
        tags = sorted({tag for clip in target.train for tag in clip.tags})
        official = [np.flatnonzero([tag in clip.tags for clip in target.train]) for tag in tags]
        results = protocols.across_datasets(
            dict(scorers(seen, recogniser.fitted)), tested, official, settings.splits
        )
        scores = recogniser.probabilities(protocols.score_all(recogniser.fitted, tested))
        arrays |= {
            f"target/{k}": v for k, v in score_arrays(scores, target.train, target.classes).items()
        }

    metrics = _metrics(results, fitted_name, tested) | {"source/removed_classes": len(overlaps)}
    chosen = {
        "rho": url.rho,
        "adaptation": url.adaptation,
        "blend": recogniser.fitted.blend,
        "converged": url.converged_,
    }
    _LOG.info("Fitted with %s.", ", ".join(f"{name}={value}" for name, value in chosen.items()))
    write_record(workdir, zeroshot=recogniser.save(workdir, origin), recipe=recipe, finished=True)
    if hosts.is_lead():
        write_json(
            workdir / "methods.json", {"top1": results, "removed": overlaps, "chosen": chosen}
        )
        write_arrays(
            workdir / "scores.npz",
            arrays | _placed(recogniser.fitted, tested, (target or source).classes),
        )
    return metrics


def _read(config: ConfigDict) -> tuple[Dataset, Dataset | None, dict[str, str]]:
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


def _spoken(rename: str, dataset: Dataset) -> list[str]:
    pairs = [entry.split("=") for entry in rename.split(";") if entry.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f'zeroshot.rename is {rename!r}; write it as "Name=words;Other=words"')
    words = {name.strip(): spoken for name, spoken in pairs}
    return [words.get(name, name) for name in dataset.classes.names]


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
    rows = [row for row, frames in enumerate(data.videos) if len(frames)]
    if empty := [classes.names[c] for c in np.setdiff1d(data.labels, data.labels[rows])]:
        raise InputError(
            "these source classes have no readable video; add some, or list them in "
            f"zeroshot.exclude:{first_few(empty)}"
        )
    return data._replace(videos=[data.videos[row] for row in rows], labels=data.labels[rows])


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
    rows = [row for row, frames in enumerate(data.videos) if len(frames)][
        :: len(data.labels) // 1000 + 1
    ]
    features = unit(fitted.pooling([data.videos[row] for row in rows]))
    videos, prototypes = fitted.url.space_.place(features, data.embeddings)
    return {
        "space/videos": videos.astype(np.float32),
        "space/prototypes": prototypes.astype(np.float32),
        "space/labels": data.labels[rows],
        "space/classes": np.array(classes.names),
    }
