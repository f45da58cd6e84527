import shutil
import subprocess

import av
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.media import frame_numbers, numbered_frames, write_image, write_video
from xv_jax import InputError, read_video
from xv_jax.video.crops import Crop
from xv_jax.video.file import VideoFile, open_file
from xv_jax.video.read import open_video, read_clips
from xv_jax.video.sampling import ClipFormat, Segment, clip_times, view_times
from xv_jax.video.stored import decode_whole

B_FRAMES = {"g": "12", "bf": "3", "b_strategy": "0", "sc_threshold": "0"}
UNEVEN = np.cumsum(np.random.default_rng(0).integers(10, 600, 60))
ENCODINGS = {
    "b_frames.mp4": {"options": B_FRAMES},
    "open_gop.mp4": {"options": B_FRAMES | {"x264-params": "open-gop=1"}},
    "fragmented.mp4": {"options": B_FRAMES, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "uneven_late_start.mp4": {"options": B_FRAMES, "stamps": UNEVEN + 3000},
    "uneven.mkv": {"options": B_FRAMES, "stamps": UNEVEN},
    "no_index.mkv": {"options": B_FRAMES, "rate": 30, "muxer": {"live": "1"}},
    "vp9.webm": {"codec": "libvpx-vp9", "rate": 30, "options": {"g": "12"}},
    "hevc.mov": {"codec": "libx265", "options": {"g": "12", "x265-params": "log-level=none"}},
    "stream.ts": {"options": B_FRAMES},
    "program.mpg": {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}},
    "h264.avi": {"options": B_FRAMES},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}},
}


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "counting.mp4"
    return write_video(path, numbered_frames(100), options=B_FRAMES)


def assert_seeking_equals_reading_in_order(path):
    with open_file(str(path)) as video:
        times = np.array([time for time, _ in video.frames_between(0, np.inf)])
        stored = decode_whole(video)
        assert video.timeline.last == pytest.approx(times[-1])
    rng = np.random.default_rng(0)
    for chosen in [times[-1:], times[:1], times, *rng.choice(times, (6, 3)), *times[::5, None]]:
        with open_file(str(path)) as video:
            np.testing.assert_array_equal(
                read_clips(video, np.sort(chosen)[None], [Crop()], 32),
                read_clips(stored, np.sort(chosen)[None], [Crop()], 32),
                err_msg=f"{path} at {chosen}",
            )


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_frame_is_found_in_order_and_by_seeking(tmp_path, name):
    path = write_video(tmp_path / name, numbered_frames(60), **ENCODINGS[name])
    assert frame_numbers(read_video(path)) == list(range(60))
    assert frame_numbers(read_video(path, num_frames=5))[-1] == 59
    assert_seeking_equals_reading_in_order(path)
    stamps = ENCODINGS[name].get("stamps", np.arange(60) * 1000 / ENCODINGS[name].get("rate", 25))
    start, end = (stamps[[17, 41]] - stamps[0]) / 1000
    assert frame_numbers(read_video(path, start, end)) == list(range(17, 41))


def test_real_files_seek_as_they_read(real_data):
    for path in sorted((real_data / "formats").iterdir()):
        assert_seeking_equals_reading_in_order(path)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_real_files_look_as_ffmpeg_shows_them(real_data):
    for path in sorted((real_data / "formats").iterdir()):
        command = ["ffmpeg", "-v", "quiet", "-i", f"file:{path}", "-vsync", "passthrough"]
        command += ["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
        expected = np.frombuffer(subprocess.check_output(command), np.uint8)
        frames = read_video(path)
        assert frames.size == expected.size, path
        difference = (
            frames[:, ::3, ::3].astype(np.int16) - expected.reshape(frames.shape)[:, ::3, ::3]
        )
        # Releases of FFmpeg interpolate 10-bit chroma differently at sharp edges.
        assert np.abs(difference).mean(axis=(1, 2, 3)).max() < 3, path
        assert np.abs(difference.mean(axis=(0, 1, 2))).max() < 1.5, path


@given(first=st.integers(0, 99), count=st.integers(1, 100))
def test_a_segment_holds_exactly_its_frames(counting, first, count):
    expected = list(range(first, min(first + count, 100)))
    start, end = first / 25, (first + count) / 25
    assert frame_numbers(read_video(counting, start, end)) == expected
    assert frame_numbers(read_video(counting, start, end, len(expected))) == expected


def test_short_videos_repeat_their_frames_evenly(tmp_path):
    three = write_video(tmp_path / "three.mp4", numbered_frames(3))
    with open_file(str(three)) as video:
        times = clip_times(Segment(0, video.timeline.duration), ClipFormat(6, 64, seconds=2))
        clip = read_clips(video, times[None], [Crop(aspect=None)], 64)[0]
    assert frame_numbers(clip) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("name", ["still.png", "100%d.jpg"])
def test_an_image_is_a_video_of_one_frame(tmp_path, name):
    path = write_image(tmp_path / ("a" + name[-4:]), numbered_frames(8)[7]).rename(tmp_path / name)
    assert frame_numbers(read_video(path)) == [7]
    assert frame_numbers(read_video(path, num_frames=3)) == [7, 7, 7]


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirror", [False, True])
def test_rotation_tags_give_upright_frames_and_crops(tmp_path, turns, mirror):
    stored = np.random.default_rng(0).integers(0, 256, (1, 32, 48, 3), np.uint8)
    path = write_video(
        tmp_path / "phone.mov",
        stored,
        codec="png",
        pixels="rgb24",
        rotation=90 * turns,
        mirror=mirror,
    )
    upright = np.rot90(stored, turns, axes=(1, 2))[:, :, :: -1 if mirror else 1]
    np.testing.assert_array_equal(read_video(path), upright)
    with open_file(str(path)) as video:
        corner = read_clips(video, np.zeros((1, 1)), [Crop(zoom=0.5, x=1, y=0)], 16)[0]
    np.testing.assert_array_equal(corner, upright[:, :16, -16:])


@pytest.mark.parametrize(
    ("pixels", "shape", "colour"),
    [
        ("yuv420p10le", (48, 64), (200, 90, 30)),
        ("yuvj420p", (48, 64), (250, 5, 128)),
        ("gray", (48, 64), (20, 20, 20)),
        ("yuv444p", (33, 47), (10, 160, 240)),
    ],
)
def test_pixel_formats_keep_their_colours(tmp_path, pixels, shape, colour):
    path = write_video(tmp_path / "a.mkv", np.full((2, *shape, 3), colour, np.uint8), pixels=pixels)
    np.testing.assert_allclose(read_video(path), np.full((2, *shape, 3), colour), atol=4)
    np.testing.assert_allclose(
        read_video(path, size=(8, 12)), np.full((2, 8, 12, 3), colour), atol=4
    )


@pytest.mark.parametrize("name", ["a b [1]!.mp4", "50%d.mp4", "http:x.mp4", "été.mp4", "-i.mp4"])
def test_odd_names_are_file_names(counting, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(counting, name)
    assert frame_numbers(read_video(name, num_frames=2)) == [0, 99]


def test_tags_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered_frames(4), codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xff\xfe\xe8"))
    assert frame_numbers(read_video(path)) == [0, 1, 2, 3]


def test_a_header_that_overstates_the_length_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered_frames(10), codec="mpeg4")
    data = bytearray(path.read_bytes())
    length = data.index(b"strh") + 40
    data[length : length + 4] = (500).to_bytes(4, "little")
    path.write_bytes(data)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 500
    assert frame_numbers(read_video(path, num_frames=4)) == [0, 3, 6, 9]


def test_bad_files_are_named_with_their_cause(counting, tmp_path):
    whole = write_video(tmp_path / "a.mp4", numbered_frames(200), muxer={"movflags": "faststart"})
    shutil.copy(counting, tmp_path / "b.mp4")
    files = {
        "empty.mp4": (b"", "empty"),
        "text.mp4": (b"hello " * 100, "not a video"),
        "no_index.mp4": (counting.read_bytes()[:2000], "truncated"),
        "no_tail.mp4": (whole.read_bytes()[:-500], "truncated"),
        "playlist.mp4": (b"ffconcat version 1.0\nfile b.mp4\n", "not a video"),
        "list.m3u8": (
            b"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nb.mp4\n#EXT-X-ENDLIST\n",
            "not a video",
        ),
    }
    for name, (data, cause) in files.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_video(tmp_path / name)
    with pytest.raises(InputError, match="not found"):
        read_video(f"concat:{counting}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": 9}, "ends at 4 s"),
        ({"start": 2, "end": 1}, "start < end"),
        ({"start": float("nan")}, "start < end"),
        ({"num_frames": 0}, "positive"),
        ({"size": 2.5}, "positive"),
        ({"size": 8000}, "4 GB"),
        ({"num_frames": 10**9}, "4 GB"),
    ],
)
def test_senseless_requests_are_refused(counting, arguments, message):
    with pytest.raises(InputError, match=message):
        read_video(counting, **arguments)


def test_clips_of_an_hour_cost_the_same_anywhere_and_memory_levels_off(tmp_path, monkeypatch):
    frames = np.tile(numbered_frames(240, 16, 64), (30, 1, 1, 1))
    path = write_video(tmp_path / "hour.mp4", frames, rate=2, options=B_FRAMES)
    demux, packets = VideoFile._demux, []
    monkeypatch.setattr(
        VideoFile, "_demux", lambda self: (packets.append(1) or p for p in demux(self))
    )
    for start in (0, 1800, 3590):
        packets.clear()
        assert frame_numbers(read_video(path, start, start + 2)) == [
            (2 * start + i) % 240 for i in range(4)
        ]
        assert len(packets) < 100
    memory = []
    for start in np.random.default_rng(0).uniform(0, 3590, 600):
        read_video(path, start, start + 2, num_frames=2, size=16)
        memory.append(psutil.Process().memory_info().rss)
    assert memory[-1] - memory[100] < 30 << 20


def test_temporal_views_are_distinct_and_reach_both_ends():
    times = view_times(Segment(1, 11), ClipFormat(4, 8, seconds=2), 3)
    np.testing.assert_allclose(times[:, 0], [1.25, 5.25, 9.25])
    assert times[-1, -1] == pytest.approx(10.75)
    assert len(view_times(Segment(0, 1), ClipFormat(4, 8, seconds=2), 3)) == 1


def test_a_folder_of_frames_reads_like_a_video(tmp_path):
    for index, frame in enumerate(numbered_frames(12)):
        write_image(tmp_path / f"{index + 1}.png", frame)
    with open_video(str(tmp_path), fps=4) as video:
        clip = read_clips(video, np.array([[0, 0.3, 2.5, 2.9]]), [Crop(aspect=None)], 64)[0]
    assert frame_numbers(clip) == [0, 1, 10, 11]
    (tmp_path / "5.png").unlink()
    with pytest.raises(InputError, match=r"5\.png is missing"), open_video(str(tmp_path), fps=4):
        pass
