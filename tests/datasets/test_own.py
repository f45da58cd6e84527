import csv
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xv_jax import InputError
from xv_jax.datasets.clips import Classes, Clip, Dataset
from xv_jax.datasets.holdout import hold_out
from xv_jax.datasets.own import read_own
from xv_jax.datasets.tables import parse_seconds

SAME_LIST = {
    "clean": "path,label,start,end\nv/a b.mp4,run,1.5,62\nv/c.mp4,sit down,,\n",
    "semicolons": "path;label;start;end\nv/a b.mp4;run;1,5;62\nv/c.mp4;sit down;;\n",
    "tabs": "path\tlabel\tstart\tend\nv/a b.mp4\trun\t1.5\t62\nv/c.mp4\tsit down\n",
    "windows": "\ufeffpath,label,start,end\r\nv\\a b.mp4,run,1.5,62\r\n.\\v\\c.mp4,sit down,,\r\n",
    "title": "My clips,,,\n,,,\npath,label,start,end\n\nv/a b.mp4,run,1.5,62\n,,,\nv/c.mp4,sit down,,\n\n",
    "header": 'Notes, Label ,End (s),START,Path\n"x, y",run,62,1.5,v/a b.mp4\n, "sit down",,,v/c.mp4',
    "clock": "path,label,start,end\nv/a b.mp4,run,00:00:01.50,0:01:02\nv/c.mp4,sit down,0:00,\n",
}


def read(tmp_path, train, val=None):
    (tmp_path / "train.csv").write_bytes(train.encode())
    if val:
        (tmp_path / "val.csv").write_bytes(val.encode())
    return read_own(str(tmp_path / "train.csv"), str(tmp_path / "val.csv") if val else "")


def described(dataset, clips):
    return [[dataset.classes.names[label] for label in clip.labels] for clip in clips]


@pytest.mark.parametrize("form", SAME_LIST)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, form):
    dataset = read(tmp_path, SAME_LIST[form])
    assert dataset.classes == Classes({"class": ["run", "sit down"]})
    expected = [(f"{tmp_path}/v/a b.mp4", (0,), 1.5, 62), (f"{tmp_path}/v/c.mp4", (1,), 0, None)]
    assert [clip[:4] for clip in dataset.train] == expected


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_other_libraries_lists_work_with_labels_from_one(tmp_path, separator):
    rows = [("/data/air drumming/x 1.mp4", "10"), ("b.avi", "1"), ("c.MOV", "2")]
    dataset = read(tmp_path, "".join(f"{path}{separator}{label}\n" for path, label in rows))
    assert dataset.classes.names == ["1", "2", "10"]
    assert dataset.train[0][:2] == ("/data/air drumming/x 1.mp4", (2,))


@pytest.mark.parametrize(
    "text",
    ["a.mp4 3 7\nb.mp4 7\n", "path,labels\na.mp4,3;7\nb.mp4,7\n", "path;label\na.mp4;3|7\nb.mp4;7"],
)
def test_several_labels_make_it_multi_label(tmp_path, text):
    dataset = read(tmp_path, text)
    assert dataset.classes.multi_label
    assert described(dataset, dataset.train) == [["3", "7"], ["7"]]


def test_validation_labels_are_matched_by_name_not_order(tmp_path):
    dataset = read(tmp_path, "a.mp4 walk\nb.mp4 run\nc.mp4 eat\n", "d.mp4 Walk\ne.mp4 eat\n")
    assert described(dataset, dataset.val) == [["walk"], ["eat"]]


@pytest.mark.parametrize(
    ("train", "val", "message"),
    [
        (
            "a.mp4 walk\n",
            "a.mp4 walk\n\nb.mp4 wakl\n",
            "val.csv line 3.*'wakl'.*did you mean 'walk'",
        ),
        ("a.mp4 walk\nb.mp4 Walk\n", None, "line 2.*'Walk'.*line 1.*'walk'"),
        ("path,label\na.mp4,\n", None, "line 2 has no label"),
        ("path,label\na,b.mp4,run\n", None, "line 2 has more cells"),
        ("path,label,start\na.mp4,run,soon\n", None, "line 2.*not a time"),
        ("path,label,start,end\na.mp4,run,5,2\n", None, "line 2.*not after"),
        ('path,label,start\na.mp4,run,"1,234"\n', None, "line 2.*decimals or thousands"),
        ("path,label,start_frame\na.mp4,run,50\n", None, "line 1.*start_frame"),
        ("file,video,label\na.mp4,b.mp4,run\n", None, "line 1.*could each be the path"),
        ("name,kind\na.mp4,run\n", None, "line 1.*header path,label"),
        ("path,label\n", None, "holds no videos"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_with_its_line(tmp_path, train, val, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, train, val)


WORDS = st.text(st.sampled_from("abcé,\"'=%[] -"), min_size=1, max_size=8).map(
    lambda t: f"x{t}".strip()
)


@given(
    rows=st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, rows, delimiter):
    folder = tmp_path_factory.mktemp("list")
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("path", "label"), *rows])
    dataset = read_own(str(folder / "a.csv"))
    assert [clip.path for clip in dataset.train] == [f"{folder}/{path}" for path, _ in rows]
    assert described(dataset, dataset.train) == [[" ".join(label.split())] for _, label in rows]


@given(st.integers(0, 10**7))
def test_clock_times_are_seconds(centiseconds):
    minutes, rest = divmod(centiseconds, 6000)
    text = f"{minutes // 60:02d}:{minutes % 60:02d}:{rest / 100:05.2f}"
    assert parse_seconds(text, "") == pytest.approx(centiseconds / 100)


def test_class_folders_ignore_what_is_not_a_video(tmp_path):
    names = ["run/a.MP4", "run/day 2/b.MOV", "sit/c.webm"]
    clutter = [
        ".DS_Store",
        "run/._a.MP4",
        "run/notes.txt",
        "run/a.jpg",
        "__MACOSX/run/a.MP4",
        ".trash/x.mp4",
    ]
    for name in names + clutter:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sit" / "loop").symlink_to(tmp_path)
    dataset = read_own(str(tmp_path))
    assert [clip.path for clip in dataset.train] == [f"{tmp_path}/{name}" for name in names]
    assert described(dataset, dataset.train) == [["run"], ["run"], ["sit"]]
    (tmp_path / "stray.mp4").touch()
    with pytest.raises(InputError, match="outside any class folder"):
        read_own(str(tmp_path))


def test_memory_grows_no_faster_than_the_list(tmp_path):
    peaks = []
    for count in (2_000, 20_000):
        text = "path,label\n" + "".join(f"v/{row:07d}.mp4,c{row % 400}\n" for row in range(count))
        tracemalloc.start()
        assert len(read(tmp_path, text).train) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 11 * peaks[0]


@given(st.lists(st.tuples(*[st.integers(0, n) for n in (1, 2, 12, 30)]), min_size=4, max_size=60))
def test_a_holdout_keeps_people_and_pairs_on_one_side_and_every_class_in_training(rows):
    classes, clips = Classes({"class": list("abc")}), {"source": [], "target": []}
    for index, (view, label, subject, pair) in enumerate(rows):
        clip = Clip(
            f"{index}.mp4", (label,), subject=f"s{subject}" * (subject < 9), pair=f"p{pair}"
        )
        clips[("source", "target")[view]].append(clip)
    split = hold_out({view: Dataset(classes, own, []) for view, own in clips.items()}, 0.2)
    for field in ("subject", "pair"):
        train, val = (
            {getattr(c, field) for d in split.values() for c in getattr(d, side)}
            for side in ("train", "val")
        )
        assert train & val <= {""}
    for view, dataset in split.items():
        assert sorted(dataset.train + dataset.val) == sorted(clips[view])
        assert {clip.labels for clip in dataset.train} == {clip.labels for clip in clips[view]}


def test_a_holdout_takes_its_share_of_each_class_and_the_same_names_in_both_trees():
    def tree(view):
        clips = [
            Clip(f"{view}/{label}/{take}.mp4", (label,)) for label in (0, 1) for take in range(20)
        ]
        return Dataset(Classes({"class": ["a", "b"]}), clips, [])

    wall, head = hold_out({"source": tree("wall"), "target": tree("head")}, 0.15).values()
    assert [clip.labels for clip in head.val] == [(0,)] * 3 + [(1,)] * 3
    assert [clip.path[5:] for clip in wall.val] == [clip.path[5:] for clip in head.val]
