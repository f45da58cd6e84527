"""Every benchmark's download in miniature: its real layout and columns, with made-up rows."""

import json
import shutil

import numpy as np

from tests.media import COLOURS, write_colour, write_image

WORDS = ["archery", "knitting", "welding", "baking", "diving", "fencing", "golf", "punch"]


def build(data):
    originals = [write_colour(data.parent / f"{name}.mp4", name, count=20) for name in COLOURS]

    def video(path, kind=0):
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(originals[kind % 3], data / path)

    def frames(pattern, count):
        write_image(data / pattern.format(1), np.full((32, 48, 3), 128, np.uint8))
        for number in range(2, count + 1):
            shutil.copy(data / pattern.format(1), data / pattern.format(number))

    def text(path, *lines):
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / path).write_bytes("".join(f"{line}\r\n" for line in lines).encode())

    for split, count in [("train", 8), ("val", 3)]:
        ids = [f"-{split[0]}_{index:08d}" for index in range(count)]
        rows = [f"air {WORDS[i % 2]},{name},7,17,{split},0" for i, name in enumerate(ids)]
        text(
            f"k400/annotations/{split}.csv",
            "label,youtube_id,time_start,time_end,split,is_cc",
            *rows,
        )
        for index, name in enumerate(ids[1:], 1):  # the first has left YouTube
            video(f"k400/{split}/{name}_000007_000017.mp4", index % 2)
    (data / "k400/train/-t_00000002_000007_000017.mp4").write_bytes(b"corrupt")
    video("k400/replacement/replacement_for_corrupted_k400/-t_00000002_000007_000017.mp4")

    header = "id,subject,scene,quality,relevance,verified,script,objects,descriptions,actions,length,egocentric,charades_video"
    actions = ["c008 0.00 1.20;c106 0.50 2.60", "c000 0.10 1.00;c106 1.90 0.40;c156 2.50 3.00", ""]
    for split, ids in [
        ("train", ["06084", "5E266", "93MIK"]),
        ("test", ["T0001", "T0002", "T0003"]),
    ]:
        for person, suffix in [("1st", "EGO"), ("3rd", "")]:
            rows = [
                f'{name}{suffix},{split},Café,7,7,Yes,"Opens, shuts.",,,{own},2.00,Yes,Q'
                for name, own in zip(ids, actions, strict=True)
            ]
            text(f"charades_ego/CharadesEgo/CharadesEgo_v1_{split}_only{person}.csv", header, *rows)
            frames(
                f"charades_ego/CharadesEgo_v1_rgb/{ids[0]}{suffix}/{ids[0]}{suffix}-{{:06d}}.jpg",
                48,
            )
            for index in (1, 2):
                video(f"charades_ego/CharadesEgo_v1_480/{ids[index]}{suffix}.mp4", index)
    text("charades_ego/CharadesEgo/Charades_v1_classes.txt", "c000 Holding some clothes")

    def segments(*videos):
        # The frame columns are far from the MP4's own numbers, as the real ones are.
        return [
            f"{v}_{n},{v[:3]},{v},00:00:0{n}.10,00:00:0{n}.90,900,990,{n},{n + 2}"
            for v in videos
            for n in (0, 1)
        ]

    columns = "participant_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,verb_class,noun_class"
    old, new = "EPIC-KITCHENS/annotations-55/EPIC", "EPIC-KITCHENS/annotations-100/EPIC_100"
    text(
        f"{old}_train_action_labels.csv", f"uid,{columns}", *segments("P01_01", "P18_01", "P01_18")
    )
    text(f"{new}_train.csv", f"narration_id,{columns}", *segments("P01_01", "P01_101"))
    text(f"{new}_validation.csv", f"narration_id,{columns}", *segments("P01_18", "P18_01"))
    text(f"{new}_test_timestamps.csv", f"narration_id,{columns}", *segments("P33_101"))
    for kind, before, after in [("verb", 125, 97), ("noun", 352, 300)]:
        text(
            f"{old}_{kind}_classes.csv",
            f"{kind}_id,class_key",
            *(f"{i},{kind}{i}" for i in range(before)),
        )
        text(f"{new}_{kind}_classes.csv", "id,key", *(f"{i},{kind}{i}" for i in range(after)))
        text(f"{new}_tail_{kind}s.csv", kind, "1", "3")
    text(f"{new}_unseen_participant_ids_validation.csv", "participant_id", "P18")
    for name in ("P01_01", "P01_18", "P18_01", "P33_101"):
        video(f"EPIC-KITCHENS/{name[:3]}/videos/{name}.MP4")
    frames("EPIC-KITCHENS/P01/rgb_frames/P01_101/frame_{:010d}.jpg", 100)

    for camera, performer, action in np.ndindex(3, 3, 2):
        video(
            f"nturgb+d_rgb/S001C00{camera + 1}P00{performer + 1}R001A00{action + 1}_rgb.avi", action
        )

    labels = [word.title() for word in WORDS[:4]]
    taxonomy = [
        {"nodeId": 0, "nodeName": "Root", "parentId": None},
        {"nodeId": 1, "nodeName": "Sports", "parentId": 0},
    ]
    taxonomy += [
        {"nodeId": 2 + i, "nodeName": name, "parentId": 1} for i, name in enumerate(labels)
    ]
    database = {
        f"id{i}": {
            "subset": "training",
            "duration": 2,
            "annotations": [{"label": labels[i % 4], "segment": [0.2, 2.5]}],
        }
        for i in range(9)
    }
    text(
        "activitynet/activity_net.v1-3.min.json",
        json.dumps({"taxonomy": taxonomy, "database": database}),
    )
    for index in range(8):
        video(f"activitynet/v1-3/train_val/v_id{index}.mp4", index)

    for split in (1, 2, 3):
        names = {
            take: [f"{w.title()}/v_{w.title()}_g0{take}_c01.avi" for w in [WORDS[0], *WORDS[4:7]]]
            for take in (1, 2, 3)
        }
        lists = "ucf101/ucfTrainTestlist"
        text(f"{lists}/testlist0{split}.txt", *names[split])
        text(f"{lists}/trainlist0{split}.txt", *(f"{name} 1" for name in names[split % 3 + 1]))
        for index, name in enumerate(names[split]):
            video(f"ucf101/UCF-101/{name}", index)
        for index, word in enumerate(WORDS[4:]):
            rows = [f"#[{word}]&({take}).avi {2 if take == split else 1} " for take in (1, 2, 3)]
            text(f"hmdb51/testTrainMulti_7030_splits/{word}_test_split{split}.txt", *rows)
            video(f"hmdb51/{word}/#[{word}]&({split}).avi", index)
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 5))
    text(
        "words.txt",
        *(f"{word} {' '.join(map(str, row))}" for word, row in zip(WORDS, vectors, strict=True)),
    )
    return data
