"""Cropping, scaling and conversion to RGB in one pass of FFmpeg's filters."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import av.filter
import numpy as np
from av import VideoFrame

from xv_jax.video.timeline import Timeline


class Crop(NamedTuple):
    """A box in the upright picture, whatever its resolution."""

    aspect: float | None = 1.0  # width over height; None for the picture's own
    zoom: float = 1.0  # side, as a share of the largest box of that aspect
    x: float = 0.5  # from 0 (against the left edge) to 1 (against the right)
    y: float = 0.5


WHOLE = Crop(aspect=None)


class Converter:
    """Turns decoded frames into upright RGB arrays of one crop and shape."""

    def __init__(self, timeline: Timeline, crop: Crop, shape: tuple[int, int]) -> None:
        self._timeline, self._crop, self._shape = timeline, crop, shape
        self._layout: tuple[int, int, str] | None = None

    def __call__(self, frame: VideoFrame) -> np.ndarray:
        layout = (frame.width, frame.height, frame.format.name)
        if layout != self._layout:  # recordings of calls change resolution as they go
            self._layout, self._graph = layout, self._build(frame)
        self._graph.vpush(frame)
        pixels = self._graph.vpull().to_ndarray()
        timeline = self._timeline
        if timeline.transposed:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if timeline.mirrored_y else 1, :: -1 if timeline.mirrored_x else 1]

    def _build(self, frame: VideoFrame) -> av.filter.Graph:
        timeline = self._timeline
        aspect, zoom, x, y = self._crop
        height, width = self._shape
        x, y = 1 - x if timeline.mirrored_x else x, 1 - y if timeline.mirrored_y else y
        if timeline.transposed:
            x, y, height, width, aspect = y, x, width, height, aspect and 1 / aspect
        own = frame.width / frame.height
        aspect = own if aspect is None else aspect / timeline.pixel_aspect
        box_width = max(round(frame.width * zoom * min(aspect / own, 1)), min(frame.width, 2))
        box_height = max(round(frame.height * zoom * min(own / aspect, 1)), min(frame.height, 2))
        left, top = round((frame.width - box_width) * x), round((frame.height - box_height) * y)

        graph = av.filter.Graph()
        graph.threads = 1
        nodes = [graph.add_buffer(frame, time_base=Fraction(1, 1000))]
        if (box_width, box_height) != (frame.width, frame.height):
            nodes.append(graph.add("crop", f"{box_width}:{box_height}:{left}:{top}"))
        nodes.append(graph.add("scale", f"{width}:{height}:flags=bicubic"))
        graph.link_nodes(*nodes, graph.add("format", "rgb24"), graph.add("buffersink")).configure()
        return graph


def convert(
    frames: Iterable[VideoFrame],
    count: int,
    timeline: Timeline,
    crops: Sequence[Crop],
    shape: tuple[int, int],
) -> np.ndarray:
    """Every crop of `count` frames, as uint8 [crops, count, height, width, 3]."""
    converters = [Converter(timeline, crop, shape) for crop in crops]
    pixels = np.empty((len(crops), count, *shape, 3), np.uint8)
    previous = None
    for index, frame in enumerate(frames):
        for output, converter in zip(pixels, converters, strict=True):
            output[index] = output[index - 1] if frame is previous else converter(frame)
        previous = frame
    return pixels
