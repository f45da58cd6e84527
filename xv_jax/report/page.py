"""The report: one HTML file with everything in it."""

import base64
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from xv_jax.metrics.accuracy import worst_mistakes
from xv_jax.report import plots
from xv_jax.report.overlay import contact_sheet
from xv_jax.report.saved import Saved
from xv_jax.runtime.files import Location, absolute, write_bytes
from xv_jax.settings import flatten
from xv_jax.video.write import encode_png

# Each training plot's title, and the curves in it.
_CURVES = {
    "Loss": "loss/",
    "Validation": "validation/",
    "Attention entropy": "attention/",
    "Mean distances": "distance/",
    "Share of pairs clamped": "clamped/",
    "Clips a second": "speed/clips_per_second",
    "Share of time waiting for data": "speed/data_wait",
}
_MOST_CONFUSED_CLASSES = 1000


def write_report(*runs: Location, output: Location | None = None) -> epath.Path:
    """Writes one run's report, by default into it; or a comparison of several. Returns the path."""
    saved = [Saved(run) for run in runs]
    names = [run.folder.name for run in saved]
    if len(set(names)) < len(names):
        names = [
            os.path.relpath(run.folder, os.path.commonpath([r.folder.parent for r in saved]))
            for run in saved
        ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xv_jax.report", "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        names=names,
        scores=[
            (
                key,
                [
                    (run.metrics.get(key), run.interval(key) if key in run.metrics else None)
                    for run in saved
                ],
            )
            for key in dict.fromkeys(key for run in saved for key in run.metrics)
        ],
        curves=list(_training_curves(saved, names)),
        classes=list(_class_tables(saved)),
        settings=_settings(saved),
        **(_details(saved[0]) if len(saved) == 1 else {}),
    )
    path = absolute(
        output or (saved[0].folder / "report.html" if len(saved) == 1 else "comparison.html")
    )
    write_bytes(path, page.encode(errors="replace"))
    return path


def _svg(content: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(content).decode()


def _png(pixels: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(encode_png(pixels)).decode()


def _training_curves(saved: Sequence[Saved], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    for title, prefix in _CURVES.items():
        keys = list(
            dict.fromkeys(key for run in saved for key in run.curves if key.startswith(prefix))
        )
        if len(saved) == 1:
            lines = {
                key.partition("/")[2]: saved[0].curves[key] for key in keys if saved[0].curves[key]
            }
            yield from [(title, _svg(plots.curves(lines, "step")))] if lines else []
            continue
        for key in keys if prefix in ("loss/", "validation/", "attention/") else ():
            lines = {
                name: run.curves[key]
                for name, run in zip(names, saved, strict=True)
                if run.curves.get(key)
            }
            yield from [(key, _svg(plots.curves(lines, "step")))] if lines else []
    for key, values in saved[0].arrays.items() if len(saved) == 1 else ():
        if key.startswith("curves/"):
            name = key.removeprefix("curves/")
            yield (
                f"URL's {name} loss",
                _svg(plots.curves({name: list(enumerate(values, 1))}, "iteration")),
            )


def _class_tables(saved: Sequence[Saved]) -> Iterator[dict[str, Any]]:
    """Per-class results, worst first, with a column for each run that has the class."""
    by_run = [
        {group.title: group for view in run.views for group in run.groups(view)} for run in saved
    ]
    for title, group in by_run[0].items():
        figures = [
            dict(zip(own[title].names, own[title].per_class(), strict=True)) if title in own else {}
            for own in by_run
        ]
        counts = group.labels.sum(axis=0)
        rows = [
            (name, count, [own.get(name) for own in figures])
            for name, count in zip(group.names, counts, strict=True)
            if count
        ]
        drawn = (
            len(saved) == 1 and not group.multi_label and len(group.names) <= _MOST_CONFUSED_CLASSES
        )
        yield {
            "title": title,
            "measure": "average precision" if group.multi_label else "top-1",
            "rows": sorted(rows, key=lambda row: row[2][0]),
            "confusion": _svg(plots.confusion(group.confusion(), group.names)) if drawn else None,
        }


def _settings(saved: Sequence[Saved]) -> list[tuple[str, list[Any]]]:
    """All of one run's settings, or those in which several differ."""
    flat = [flatten(ConfigDict(run.config)) for run in saved]
    rows = [(key, [own.get(key) for own in flat]) for key in flat[0]]
    return [
        (key, values)
        for key, values in rows
        if len(saved) == 1 or any(v != values[0] for v in values)
    ]


def _details(run: Saved) -> dict[str, Any]:
    samples, arrays = run.samples, run.arrays
    details: dict[str, Any] = {
        "mistakes": [mistake for view in run.views for mistake in _mistakes(run, view)]
    }
    details["attention"] = [
        (
            f"{key.partition('/')[0]}: {samples[f'{key}label']}",
            _png(contact_sheet(samples[f"{key}frames"], samples[f"{key}maps"][-1])),
        )
        for key in (name.removesuffix("frames") for name in samples if name.endswith("/frames"))
    ]
    if "relation/video" in samples:
        parts = [samples[f"relation/{name}"] for name in ("video", "attention", "alpha")]
        details["relation"] = _svg(plots.relation(*parts))
    if run.methods:
        parts = [arrays[f"space/{name}"] for name in ("videos", "prototypes", "labels", "classes")]
        details["embedding"] = _svg(plots.embedding(*parts))
        details["zero_shot"] = run.methods
        details["methods"] = {
            method: {
                name: (np.mean(v), np.std(v, ddof=1) if len(v) > 1 else None)
                for name, v in results.items()
            }
            for method, results in run.methods["top1"].items()
        }
    return details


def _mistakes(run: Saved, view: str) -> Iterator[dict[str, Any]]:
    scores, labels, names, videos = (
        run.arrays[f"{view}/{key}"] for key in ("scores", "labels", "classes", "videos")
    )
    for index in worst_mistakes(scores, labels):
        guess = np.where(labels[index], -np.inf, scores[index]).argmax()
        frames = run.samples.get(f"{view}/mistake/{index}")
        yield {
            "view": view,
            "video": os.path.join(*videos[index].split(os.sep)[-2:]),
            "truth": ", ".join(names[labels[index]]),
            "guess": names[guess],
            "score": 100 * scores[index, guess],
            "picture": None if frames is None else _png(np.concatenate(frames, axis=1)),
        }
