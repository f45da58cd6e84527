"""Decoding a video file by timestamp, touching only the packets that the wanted frames need."""

import contextlib
import functools
import io
import itertools
import math
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import av
import numpy as np
from av import Packet, VideoFrame

from xv_jax.errors import VideoError
from xv_jax.video.timeline import MAX_PIXELS, MAX_SECONDS, Timeline, on_display

# Playlists and other formats that name further files are left out, so a path opens one file.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,dv,ivf,yuv4mpegpipe,"
    "gif,apng,image2,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe",
    "pattern_type": "none",
    "max_pixels": str(MAX_PIXELS),
}
_UNTIMED_FORMATS = ("avi", "asf", "mpeg")  # these store decoding times, and guess display times
_REORDER_LIMIT = 16  # no codec shows a frame further than this from its place in the file
_SPAN_SECONDS = 12  # packets are held in memory this many seconds at a time
_DAMAGE_LIMIT = 2  # players hide a stray bad packet; more than that is a damaged file


class _Probe(NamedTuple):
    origin: int  # the first frame's timestamp
    timeline: Timeline


def file_status(path: str) -> os.stat_result:
    """`os.stat`, with a failure reported as an unreadable video."""
    try:
        return os.stat(path)
    except FileNotFoundError:
        raise VideoError(f"{path}: not found; check the path") from None
    except (OSError, ValueError) as error:
        raise VideoError(f"{path}: {getattr(error, 'strerror', error)}") from None


@functools.lru_cache(maxsize=1 << 16)
def _probe_slot(path: str, size: int, changed: int) -> list[_Probe]:
    """Where a file's probe is remembered for as long as the file stays the same."""
    return []


class VideoFile:
    """An open video or still image. Use it through `open_file`."""

    def __init__(self, path: str, threads: int, content: bytes | None) -> None:
        self.path, self._threads, self._content = path, threads, content
        if content is not None:
            self._open()
            self._origin, self.timeline = self._probe(len(content))
            return
        status = file_status(path)
        if not stat.S_ISREG(status.st_mode):
            raise VideoError(f"{path}: not a file; give the path of a video")
        if status.st_size == 0:
            raise VideoError(f"{path}: the file is empty; copy or download it again")
        self._open()
        slot = _probe_slot(os.path.abspath(path), status.st_size, status.st_ctime_ns)
        if not slot:
            slot.append(self._probe(status.st_size))
        self._origin, self.timeline = slot[0]

    def frames_at(self, times: np.ndarray) -> Iterator[VideoFrame]:
        """The frame on display at each of the ascending times."""
        targets = self._origin + (times + self.timeline.slack) / self._tick
        spans = (times - times[0]) // _SPAN_SECONDS
        for span in np.split(targets, np.flatnonzero(np.diff(spans)) + 1):
            packets = list(self._packets(span[0], span[-1]))
            if self._untimed:
                yield from self._pick(self._decode(packets), span)
                continue
            for needed, wanted in _plan(packets, span):
                yield from self._pick(self._decode(needed, wanted), wanted)

    def frames_between(self, start: float, end: float) -> Iterator[tuple[float, VideoFrame]]:
        """Every frame that appears in [start, end), with its time."""
        first, stop = (self._origin + (t - self.timeline.slack) / self._tick for t in (start, end))
        for stamp, frame in self._decode(self._packets(max(first, self._origin), stop)):
            if stamp >= stop:
                return
            if stamp >= first:
                yield (stamp - self._origin) * self._tick, frame

    def close(self) -> None:
        self._container.close()

    def _open(self) -> None:
        source = (
            io.BytesIO(self._content) if self._content else "file:" + os.path.abspath(self.path)
        )
        self._container = av.open(source, "r", options=_OPTIONS)
        cover_art = av.stream.Disposition.attached_pic
        streams = [s for s in self._container.streams.video if not s.disposition & cover_art]
        if not streams or streams[0].codec_context is None:
            raise VideoError(f"{self.path}: holds no video that can be decoded; remove the file")
        self._stream = streams[0]
        self._codec = self._stream.codec_context
        if self._codec.width * self._codec.height > MAX_PIXELS:
            raise VideoError(f"{self.path}: larger than 8192 x 8192 pixels; scale it down")
        self._codec.thread_count = self._threads
        self._codec.thread_type = "AUTO"
        self._tick = float(self._stream.time_base or 1)
        self._nominal_step = 1 / float(self._stream.guessed_rate or 25) / self._tick
        self._untimed = self._container.format.name in _UNTIMED_FORMATS and self._codec.has_b_frames
        self._at_start = True

    def _probe(self, size: int) -> _Probe:
        index = self._stream.index_entries
        if len(index) and index[len(index) - 1].pos + index[len(index) - 1].size > size:
            raise VideoError(f"{self.path}: the file is truncated; copy or download it again")
        opening = itertools.dropwhile(lambda packet: not packet.is_keyframe, self._demux())
        origin, frame = next(self._decode(opening), (0, None))
        if frame is None:
            raise VideoError(f"{self.path}: no frame can be decoded; replace the file")
        self._origin = origin
        last, length = self._last_frame()
        last_time, duration = (last - origin) * self._tick, (last + length - origin) * self._tick
        if duration > MAX_SECONDS:
            raise VideoError(f"{self.path}: longer than 48 hours; cut it into parts")
        timeline = Timeline(
            duration,
            last_time,
            min(self._nominal_step * self._tick, duration),
            min(self._tick / 2, 5e-4) + 1e-6,
            frame.width,
            frame.height,
            float(self._stream.sample_aspect_ratio or 1),
            *_orientation(frame),
        )
        return _Probe(origin, timeline)

    def _last_frame(self) -> tuple[float, float]:
        """When the last frame appears and how long it stays, in ticks."""
        if self._container.format.name.endswith(("image2", "_pipe")):
            return self._origin, self._nominal_step
        claimed = self._origin + (self._container.duration or 0) / av.time_base / self._tick
        tail = self._packets(claimed, math.inf)
        last, length = max(
            ((self._stamp(p), p.duration or self._nominal_step) for p in tail if not p.is_discard),
            default=(self._origin, self._nominal_step),
        )
        if self._untimed:
            last += round(self._codec.reorder_depth * self._nominal_step)
        return max(last, self._origin), length

    def _stamp(self, packet: Packet) -> int:
        return (packet.dts if self._untimed or packet.pts is None else packet.pts) or 0

    def _demux(self) -> Iterator[Packet]:
        self._at_start = False
        return (packet for packet in self._container.demux(self._stream) if packet.size)

    def _packets(self, first: float, last: float) -> Iterator[Packet]:
        """Packets in file order, from a keyframe before `first` until well after `last`."""
        if self._untimed:
            first -= _REORDER_LIMIT * self._nominal_step
        beyond = 0
        for packet in self._from_keyframe(first):
            yield packet
            beyond += self._stamp(packet) > last
            if beyond > _REORDER_LIMIT:
                return

    def _from_keyframe(self, first: float) -> Iterator[Packet]:
        # Seeks land late in some containers, so check where each landed and back off.
        back = 0.0
        while not (self._at_start and first <= self._origin) and first - back >= self._origin:
            with contextlib.suppress(av.FFmpegError):
                self._container.seek(math.floor(first - back), stream=self._stream)
                packets = self._demux()
                keyframe = next((packet for packet in packets if packet.is_keyframe), None)
                if keyframe is not None and self._stamp(keyframe) <= first:
                    return itertools.chain([keyframe], packets)
            back = 2 * back + 1 / self._tick
        if not self._at_start:
            self.close()
            self._open()
        return itertools.dropwhile(lambda packet: not packet.is_keyframe, self._demux())

    def _decode(
        self, packets: Iterable[Packet], wanted: Sequence[int] = ()
    ) -> Iterator[tuple[int, VideoFrame]]:
        """Frames in display order, with their timestamps."""
        # Other codecs mark frames as unreferenced that higher layers still use.
        keep = {None, *wanted} if wanted and self._codec.name == "h264" else None
        self._codec.flush_buffers()
        stamp, damaged = 0, 0
        for packet in itertools.chain(packets, [None]):
            unwanted = keep and packet is not None and packet.pts not in keep
            self._codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
            try:
                frames = self._codec.decode(packet)
            except av.InvalidDataError:
                damaged += 1
                if damaged > _DAMAGE_LIMIT:
                    raise
                continue
            for frame in frames:
                given = frame.dts if self._untimed else frame.pts
                stamp = stamp + round(self._nominal_step) if given is None else given
                yield stamp, frame

    def _pick(
        self, frames: Iterator[tuple[int, VideoFrame]], targets: Iterable[float]
    ) -> Iterator[VideoFrame]:
        """Holds each frame on display until the next one appears."""
        shown = next(frames, None)
        if shown is None:
            raise VideoError(f"{self.path}: part of the video is damaged; replace the file")
        upcoming = next(frames, None)
        for target in targets:
            while upcoming is not None and upcoming[0] <= target:
                shown, upcoming = upcoming, next(frames, None)
            yield shown[1]


@contextlib.contextmanager
def open_file(path: str, threads: int = 1, content: bytes | None = None) -> Iterator[VideoFile]:
    """Opens a video, or its `content` in memory. Whatever FFmpeg refuses is a `VideoError`."""
    try:
        with contextlib.closing(VideoFile(path, threads, content)) as video:
            yield video
    except av.FFmpegError as error:
        raise VideoError(
            f"{path}: damaged, truncated or not a video ({error.strerror}); replace or remove it"
        ) from None


def _plan(packets: list[Packet], targets: np.ndarray) -> Iterator[tuple[list[Packet], list[int]]]:
    """Runs of packets, each from a keyframe to its last wanted frame, with the wanted stamps."""
    shown = sorted(
        (p.pts, i) for i, p in enumerate(packets) if p.pts is not None and not p.is_discard
    )
    if not shown:
        yield packets, [math.floor(target) for target in targets]
        return
    keyframes = [(p.pts, i) for i, p in enumerate(packets) if p.is_keyframe and p.pts is not None]

    def keyframe_of(frame: tuple[int, int]) -> int:
        # An open group's leading frames follow a keyframe in the file, but need the one before.
        return max((i for pts, i in keyframes if pts <= frame[0] and i <= frame[1]), default=0)

    wanted = [shown[i] for i in on_display(np.array([pts for pts, _ in shown]), targets)]
    for keyframe, group in itertools.groupby(wanted, keyframe_of):
        stamps, places = zip(*group, strict=True)
        yield packets[keyframe : max(places) + 1], list(stamps)


def _orientation(frame: VideoFrame) -> tuple[bool, bool, bool]:
    """Whether the display matrix transposes the picture, mirrors x and mirrors y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    xx, xy, _, yx, yy = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, yx < 0, xy < 0) if abs(xy) > abs(xx) else (False, xx < 0, yy < 0)
