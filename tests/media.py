"""Videos made by the tests."""

from fractions import Fraction

import av
import numpy as np


def numbered_frames(count, height=48, width=64):
    """Frames that spell their own number in eight bars, which survives compression."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    rows = np.repeat(bits * 200 + 25, -(-width // 8), axis=1)[:, :width].astype(np.uint8)
    return np.broadcast_to(rows[:, None, :, None], (count, height, width, 3)).copy()


def frame_numbers(frames):
    width = frames.shape[2]
    bars = frames[:, frames.shape[1] // 2, width // 16 :: width // 8, 1] > 128
    return (bars << np.arange(8)).sum(-1).tolist()


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    rate=25,
    stamps=None,
    pixels="yuv420p",
    options=None,
    muxer=None,
    rotation=None,
    mirror=False,
):
    """Encodes RGB frames. `stamps` are in milliseconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=rate, options=options or {})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:3]
        encoder.pix_fmt = pixels
        if pixels == "gray":
            encoder.color_range = av.video.reformatter.ColorRange.JPEG
        if stamps is not None:
            encoder.time_base = Fraction(1, 1000)
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
            if stamps is not None:
                frame.pts, frame.time_base = int(stamps[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_image(path, pixels):
    codec, layout = ("png", "rgb24") if path.suffix == ".png" else ("mjpeg", "yuvj420p")
    return write_video(path, pixels[None], codec=codec, pixels=layout, muxer={"update": "1"})


COLOURS = {"blue": (30, 30, 220), "green": (30, 220, 30), "red": (220, 30, 30)}


def write_colour(path, colour, seed=0, count=10, rate=10):
    """A noisy video of one colour: a class that any model learns in a few steps."""
    noise = np.random.default_rng(seed).integers(-25, 25, (count, 32, 48, 3))
    return write_video(path, (noise + COLOURS[colour]).astype(np.uint8), rate=rate)
