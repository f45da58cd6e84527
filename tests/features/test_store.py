import dataclasses
import os
import shutil

import numpy as np
import pytest
from etils import epath

import xv_jax
from tests.media import write_colour
from xv_jax.datasets.clips import Clip
from xv_jax.errors import VideoError
from xv_jax.features.encode import cached_features
from xv_jax.features.store import compute_once
from xv_jax.video.sampling import Views


class Counter:
    """Gives a clip as many rows as its start, and remembers what it was asked."""

    def __init__(self, fail_at=None):
        self.asked, self.fail_at = [], fail_at

    def __call__(self, clips):
        for clip in clips:
            if clip.start == self.fail_at:
                raise KeyboardInterrupt
            self.asked.append(clip.start)
            yield np.full((clip.start, 2), clip.start) if clip.start else VideoError("bad")


def test_only_missing_clips_are_computed_after_an_interruption_or_damage(tmp_path):
    cache, clips = epath.Path(tmp_path), [Clip("a", start=start) for start in (3, 0, 1, 3, 2, 0)]
    with pytest.raises(KeyboardInterrupt):
        compute_once(cache, "x", clips, Counter(fail_at=2), "")
    counter = Counter()
    stored = compute_once(cache, "x", clips, counter, "")
    assert counter.asked == [0, 2]
    assert stored.errors == {1: "bad", 5: "bad"}
    assert [stored[i].tolist() for i in (2, 3, 4)] == [[[n, n]] * n for n in (1, 3, 2)]
    np.testing.assert_array_equal(stored.first_rows(2)[:, 0], [3, np.nan, 1, 3, 2, np.nan])

    (folder,) = tmp_path.iterdir()
    (folder / "cut.safetensors").write_bytes(next(folder.iterdir()).read_bytes()[:-3])
    assert compute_once(cache, "x", clips, Counter(), "")[0].shape == (3, 2)


def test_a_changed_video_teacher_or_sampling_never_meets_an_old_feature(trained, tmp_path):
    run, path = xv_jax.load(trained), write_colour(tmp_path / "a.mp4", "red")
    model = dataclasses.replace(run.model, views=Views(clips=0))

    def features(model=model, params=run.stored_params, end=None, cache="cache"):
        return cached_features(
            model, params, [Clip(str(path), end=end)], epath.Path(tmp_path / cache), ""
        )[0]

    first = features()
    files = sorted((tmp_path / "cache").rglob("*"))
    np.testing.assert_array_equal(features(), first)
    assert sorted((tmp_path / "cache").rglob("*")) == files

    changes = [
        {"params": run.stored_params | {"backbone.norm.bias": np.ones(64, np.float32)}},
        {"model": dataclasses.replace(model, clip=dataclasses.replace(model.clip, seconds=0.3))},
        {"end": 0.8},
    ]
    for index, change in enumerate(changes):
        np.testing.assert_array_equal(features(**change), features(**change, cache=f"fresh{index}"))
        assert not np.array_equal(features(**change), first)

    before = path.stat()
    shutil.copyfile(write_colour(tmp_path / "b.mp4", "blue"), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert np.abs(features() - first).max() > 0.1
