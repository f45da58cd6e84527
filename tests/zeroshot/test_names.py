import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xv_jax import InputError
from xv_jax.zeroshot.names import check_names, find_overlaps, split_name
from xv_jax.zeroshot.word_vectors import embed_with_words


@given(st.lists(st.from_regex("[a-z]{2,8}", fullmatch=True), min_size=1, max_size=4))
def test_every_way_of_writing_a_name_gives_its_words(words):
    titled = [word.title() for word in words]
    for name in ("".join(titled), "_".join(words), "-".join(titled), " ".join(words).upper()):
        assert split_name(name) == words


def test_a_repeated_name_is_refused():
    with pytest.raises(InputError, match="'PlayingGuitar' repeats 'playing guitar'"):
        check_names(["playing guitar", "run", "PlayingGuitar"])


def test_overlaps_are_found_through_spelling_but_not_between_relatives():
    target = ["PlayingGuitar", "ride_horse", "MoppingFloor", "Shotput", "PlayingTabla", "HighJump"]
    source = [
        "playing guitar",
        "Horse riding",
        "Mooping floor",
        "Shot put",
        "Playing sitar",
        "Long jump",
    ]
    assert find_overlaps(source, target) == dict(zip(source[:4], target, strict=False))


def test_activitynets_known_overlaps_with_ucf101_are_found(annotations):
    source = (annotations / "activitynet/label_map.txt").read_text().splitlines()
    target = (annotations / "ucf101/classInd.txt").read_text().split()[1::2]
    known = (
        "Archery BrushingTeeth CleanAndJerk HammerThrow HighJump HulaHoop JavelinThrow Kayaking "
    )
    known += "Knitting LongJump PlayingPiano PlayingViolin PoleVault Rafting Shotput SkateBoarding "
    known += "Skiing Surfing TaiChi PlayingGuitar MoppingFloor"
    found = find_overlaps(source, target)
    assert set(found.values()) >= set(known.split())
    assert len(found) < 35


VECTORS = {"brush": [1, 0, 0], "Brush": [9, 9, 9], "hair": [0, 2, 0], "Frisbee": [0, 0, -3]}
TEXT = "".join(f"{word} {' '.join(map(str, v))}\n" for word, v in VECTORS.items()).encode()
BINARY = b"4 3\n" + b"".join(
    f"{word} ".encode() + np.array(v, "<f4").tobytes() + b"\n" for word, v in VECTORS.items()
)
FILES = {
    "glove.txt": TEXT,
    "w.vec": b"4 3\n" + TEXT,
    "w.bin": BINARY,
    "w.bin.gz": gzip.compress(BINARY, mtime=0),
}


@pytest.mark.parametrize("name", FILES)
def test_word_vectors_are_summed_and_an_unknown_word_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    found = embed_with_words(tmp_path / name, ["BrushTheHair", "frisbee"])
    np.testing.assert_allclose(found, [np.array([1, 2, 0]) / np.sqrt(5), [0, 0, -1]], atol=1e-6)
    with pytest.raises(InputError, match="'skijet' in 'hair_Skijet'"):
        embed_with_words(tmp_path / name, ["brush", "hair_Skijet"])
