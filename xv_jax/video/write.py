"""Encoding frames as H.264, which plays anywhere, or as a picture."""

import io
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np


def encode_video(frames: Iterable[np.ndarray], fps: float, keyframe_every: int = 250) -> bytes:
    """An MP4 of uint8 RGB frames, whose sides must be even."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        options = {
            "crf": "18",
            "preset": "veryfast",
            "tune": "fastdecode",
            "g": str(keyframe_every),
        }
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        encoder = stream.codec_context
        encoder.thread_count = 1  # the same bytes on any machine
        for index, pixels in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24"))
            )
        container.mux(stream.encode())
    return buffer.getvalue()


def encode_png(pixels: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt = "rgb24"
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
