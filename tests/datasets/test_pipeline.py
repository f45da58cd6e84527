import dataclasses

import jax
import numpy as np
import pytest

from tests.media import COLOURS, frame_numbers, numbered_frames, write_video
from xv_jax.datasets.clips import Classes, Clip
from xv_jax.datasets.inference import apply_to_views, read_views
from xv_jax.datasets.own import read_own
from xv_jax.datasets.pipeline import Augment, Loading, Stream, batches
from xv_jax.errors import VideoError
from xv_jax.video.sampling import ClipFormat, Views

FORMAT = ClipFormat(2, 16, seconds=0.4)
AUGMENT = Augment(zoom=0.5, stretch=0.2, trim=0.5, colour=0.3, rotate=10, flip=True, scatter=True)


@pytest.fixture(scope="module")
def streams(colours):
    datasets = {
        "source": read_own(str(colours / "wall")),
        "target": read_own(str(colours / "head")),
    }
    return {
        view: Stream(dataset.train, dataset.classes, AUGMENT) for view, dataset in datasets.items()
    }


def load(streams, steps=range(6), seed=0, **options):
    return list(batches(streams, FORMAT, steps, batch_size=4, seed=seed, **options))


def test_a_batch_depends_on_the_seed_and_the_step_alone(streams):
    expected = load(streams)
    assert expected[0]["source"]["pixels"].dtype == np.uint8
    np.testing.assert_equal(load(streams, range(4, 6), loading=Loading(threads=3)), expected[4:])
    in_memory = {
        view: dataclasses.replace(stream, in_memory=True) for view, stream in streams.items()
    }
    np.testing.assert_equal(load(in_memory), expected)
    halves = [load(streams, loading=Loading(host=host, hosts=2)) for host in (0, 1)]
    np.testing.assert_equal(jax.tree.map(lambda *parts: np.concatenate(parts), *halves), expected)
    assert not np.array_equal(
        load(streams, seed=1)[0]["source"]["pixels"], expected[0]["source"]["pixels"]
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_small_squashed_clips_are_the_same_from_memory_and_from_the_file(tmp_path, name):
    clip = Clip(str(write_video(tmp_path / name, numbered_frames(60))), (0,), 0.5, 2.0)
    from_file, from_memory = (
        list(
            batches(
                {"source": Stream([clip], Classes({"class": ["a"]}), AUGMENT, in_memory=kept)},
                ClipFormat(5, 16, squash=True),
                range(2),
                batch_size=4,
                seed=0,
            )
        )
        for kept in (False, True)
    )
    np.testing.assert_equal(from_memory, from_file)
    first, second = (batch["source"] for batch in from_file)
    assert (first["pixels"].shape, first["box"].shape) == ((4, 5, 32, 32, 3), (4, 3))
    assert len({*first["step_seed"]}) == 1
    assert first["step_seed"][0] != second["step_seed"][0]


def test_trimmed_and_zoomed_test_views_slide_over_a_whole_squashed_clip(tmp_path):
    clip = Clip(str(write_video(tmp_path / "a.mp4", numbered_frames(100))))
    whole = ClipFormat(2, 64, squash=True)
    views = read_views(clip, whole, Views(clips=3, crops=3, trim=0.4))
    assert [frame_numbers(view) for view in views] == [[10, 30], [40, 60], [70, 90]]
    assert len(read_views(clip, whole, Views(clips=3, crops=3, zoom=0.9))) == 3


def test_each_epoch_visits_every_clip_once_with_its_label(streams):
    rows = jax.tree.map(lambda *parts: np.concatenate(parts), *load(streams))["source"]
    epochs = rows["index"].reshape(2, 12)
    np.testing.assert_array_equal(np.sort(epochs), [range(12)] * 2)
    assert not np.array_equal(*epochs)
    colours = np.array(list(COLOURS.values()))[rows["labels"].argmax(axis=1)]
    np.testing.assert_allclose(rows["pixels"].mean(axis=(1, 2, 3)), colours, atol=10)
    assert 0 < rows["flip"].sum() < 24


def test_the_teacher_window_is_the_one_nearest_the_clip(tmp_path):
    clip = Clip(str(write_video(tmp_path / "a.mp4", numbered_frames(100))), (0,))
    clip_format = ClipFormat(1, 64, seconds=1, squash=True)
    windows = np.array(frame_numbers(read_views(clip, clip_format, Views(clips=0))[:, 0]))
    assert windows.tolist() == [12, 37, 62, 87]
    stream = Stream([clip], Classes({"class": ["a"]}), Augment(), lambda index: windows)
    (batch,) = batches({"source": stream}, clip_format, range(1), batch_size=16, seed=0)
    assert (
        np.abs(frame_numbers(batch["source"]["pixels"][:, 0]) - batch["source"]["teacher"]).max()
        <= 13
    )


def test_partners_share_a_row_and_a_moment(streams):
    def with_pairs(stream, count):
        return dataclasses.replace(
            stream, clips=[c._replace(pair=str(i % count)) for i, c in enumerate(stream.clips)]
        )

    paired = {
        "source": with_pairs(streams["source"], 6),
        "target": with_pairs(streams["target"], 9),
    }
    rows = jax.tree.map(lambda *parts: np.concatenate(parts), *load(paired, paired=True))
    exo, ego = rows["source"], rows["target"]
    np.testing.assert_array_equal(ego["paired"], ego["index"] < 6)
    np.testing.assert_array_equal(
        exo["index"][ego["index"] < 6] % 6, ego["index"][ego["index"] < 6]
    )
    np.testing.assert_array_equal(exo["position"], ego["position"])


def test_a_clip_that_fails_in_training_is_replaced_with_its_label_and_counted(streams):
    clips = [Clip("gone.mp4", (2,)), *streams["source"].clips[:3]]
    (batch,) = load({"source": dataclasses.replace(streams["source"], clips=clips)}, range(1))
    assert batch["source"]["skipped"].sum() == 1
    assert batch["source"]["labels"].argmax(axis=1).tolist() == [0] * 4


def mean_colour(params, pixels):
    return pixels.mean(axis=(1, 2, 3))


@pytest.mark.parametrize("bad", [[], [0], [3, 4], [6], list(range(7))])
@pytest.mark.parametrize("size", [8, 512])  # one batch, and one view to a device
def test_views_come_back_to_their_own_clip_around_bad_files(streams, bad, size):
    clips = [
        Clip("gone.mp4") if i in bad else clip
        for i, clip in enumerate(streams["source"].clips[2:9])
    ]
    results = list(apply_to_views(mean_colour, (), clips, ClipFormat(2, size, 0.4), Views(crops=3)))
    assert [i for i, result in enumerate(results) if isinstance(result, VideoError)] == bad
    for clip, result in zip(clips, results, strict=True):
        if clip.labels:
            np.testing.assert_allclose(
                result, [list(COLOURS.values())[clip.labels[0]]] * 3, atol=10
            )
