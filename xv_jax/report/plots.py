"""Figures, as SVG. Text is left to the browser's fonts, and is never read as markup."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "xv_jax",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


def _figure(width: float, height: float) -> Callable[[Callable[..., None]], Callable[..., bytes]]:
    def decorate(draw: Callable[..., None]) -> Callable[..., bytes]:
        @functools.wraps(draw)
        def render(*arguments: Any) -> bytes:
            with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # the browser has more of them
                figure, buffer = Figure((width, height), layout="constrained"), io.BytesIO()
                draw(figure.subplots(), *arguments)
                figure.savefig(buffer, format="svg", metadata={"Date": None})
            return buffer.getvalue()

        return render

    return decorate


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= 22 else name[:21] + "…"


@_figure(4.2, 2.7)
def curves(axes: Axes, lines: Mapping[str, Sequence[tuple[float, float]]], unit: str) -> None:
    drawn = [
        axes.plot(*np.transpose(points), marker="." if len(points) < 15 else "")[0]
        for points in lines.values()
    ]
    axes.legend(drawn, [_short(name) for name in lines])
    axes.set_xlabel(unit)


@_figure(5.2, 4.8)
def confusion(axes: Axes, counts: np.ndarray, names: Sequence[str]) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= 30:
        axes.set_xticks(
            range(len(names)), map(_short, names), rotation=60, ha="right", rotation_mode="anchor"
        )
        axes.set_yticks(range(len(names)), map(_short, names))
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                size=7,
                color=colour,
            )


@_figure(4.2, 3.2)
def relation(axes: Axes, video: np.ndarray, attention: np.ndarray, alpha: float) -> None:
    scaled = alpha * attention.mean(axis=0)
    axes.scatter(video.ravel(), scaled.ravel(), s=9, alpha=0.6, linewidths=0)
    axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1)
    axes.set(xlabel="Dx, between videos", ylabel="alpha × Da, between attention maps")  # noqa: RUF001


@_figure(6, 5)
def embedding(
    axes: Axes, videos: np.ndarray, prototypes: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> None:
    points = np.concatenate([videos, prototypes])
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    points -= points.mean(axis=0)
    plane = points @ np.linalg.svd(points, full_matrices=False)[2][np.arange(2) % points.shape[1]].T
    x, y = plane.T
    colours = matplotlib.colormaps["tab20"](np.arange(len(names)) % 20)
    axes.scatter(
        x[: len(videos)], y[: len(videos)], c=colours[labels], s=8, alpha=0.6, linewidths=0
    )
    axes.scatter(
        x[len(videos) :],
        y[len(videos) :],
        c=colours,
        marker="*",
        s=90,
        edgecolors="black",
        linewidths=0.5,
    )
    for name, place in zip(names, plane[len(videos) :], strict=True) if len(names) <= 30 else ():
        axes.annotate(_short(name), place, (4, 4), textcoords="offset points", size=7)
    axes.set_axis_off()
