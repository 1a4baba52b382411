"""COCO, YOLO and VOC as people have them, on disk and in a bucket."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import feedline as fl
from annotated import NAMES, SCENE, class_map, coco, coco_files, palette_png, voc_files, voc_xml, yolo_files
from feedline import transforms as T
from support import command, picture, write_folder, write_tar, write_zip

JSON = "annotations/instances_val2017.json"
FIELDS = {"image": fl.Image(stack=False), "target": fl.Objects()}
EXPECTED = [
    ((3, height, width), [(NAMES[label], box) for label, box in objects])
    for _, width, height, objects in SCENE
]
ROBOFLOW = "train: ../train/images\nval: ../valid/images\nnc: 3\nnames: ['ant', 'bee', 'cat']\n"
LISTED = "path: /somewhere/else\ntrain: [train.txt]\nnames:\n  0: ant\n  1: bee\n  2: cat\n"
TRAIN_LIST = "".join(f"C:\\data\\images\\train\\{at:02d}.png\r\n" for at in range(len(SCENE))).encode()


def coco_over_zip(folder):
    write_zip(folder / "val2017.zip", coco_files()[:-1])
    return write_folder(folder, coco_files()[-1:]) / JSON


TRAIN = {"split": "train"}
LAYOUTS = {
    "coco": (lambda folder: write_folder(folder, coco_files()) / JSON, {}),
    "coco with a root": (
        lambda folder: write_folder(folder, coco_files()) / JSON,
        {"root": "../val2017", "format": "coco"},
    ),
    "coco over a zip": (coco_over_zip, {"root": "../val2017.zip"}),
    "yolo": (lambda folder: write_folder(folder, yolo_files()), TRAIN),
    "yolo by its yaml": (lambda folder: write_folder(folder, yolo_files()) / "data.yaml", TRAIN),
    "yolo by split": (lambda folder: write_folder(folder, yolo_files("{split}/{kind}", ROBOFLOW)), TRAIN),
    "yolo in a zip": (
        lambda folder: write_zip(folder / "a.zip", yolo_files("{split}/{kind}", ROBOFLOW)),
        TRAIN,
    ),
    "yolo with a list": (
        lambda folder: write_folder(folder, [*yolo_files(yaml=LISTED), ("train.txt", TRAIN_LIST)]),
        TRAIN,
    ),
    "yolo side by side": (
        lambda folder: write_folder(folder, yolo_files("{split}", None)),
        {"split": "train", "format": "yolo", "classes": NAMES},
    ),
    "voc": (lambda folder: write_folder(folder, voc_files()) / "VOCdevkit/VOC2012", TRAIN),
    "voc from above": (lambda folder: write_folder(folder, voc_files()), {}),
    "voc in a tar": (
        lambda folder: write_tar(folder / "a.tar", voc_files()),
        {"format": "voc", "split": "train"},
    ),
}


def described(data):
    def objects(target):
        return [
            (data.classes[label], box)
            for label, box in zip(target["labels"], target["boxes"].round(3).tolist(), strict=True)
        ]

    return [(sample["image"].shape, objects(sample["target"])) for sample in data]


def steps(data, world_size, state=None):
    options = {"global_batch_size": 4, "shuffle": True, "world_size": world_size}
    loaders = [fl.Loader(data, rank=rank, **options) for rank in range(world_size)]
    for loader in loaders if state else []:
        loader.load_state_dict(state)
    rows = (
        [row for batch in step for row in zip(*batch.values(), strict=True)]
        for step in zip(*loaders, strict=True)
    )
    return [[(image.tobytes(), target["boxes"].tolist()) for image, target in step] for step in rows]


@pytest.mark.parametrize("where", ["disk", "s3"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_scene_and_resumes_on_other_ranks(layout, where, tmp_path, s3, upload):
    make, options = LAYOUTS[layout]
    url = str(make(tmp_path))
    url = url if where == "disk" else url.replace(str(tmp_path), upload(tmp_path))
    data = fl.Dataset(url, FIELDS, storage_options=s3.options, **options)
    assert (described(data), data.shards[0].kind) == (EXPECTED, layout.split()[0])

    augmented = data.with_fields(
        FIELDS | {"image": fl.Image(None, [T.RandomIoUCrop(), T.RandomResizedCrop(16)])}
    )
    state = fl.Loader(augmented, 4, shuffle=True).state_dict(step=1)
    assert steps(pickle.loads(pickle.dumps(augmented)), 2, state) == steps(augmented, 1)[1:]


@pytest.mark.parametrize("layout", ["coco", "yolo by its yaml", "voc in a tar"])
def test_the_commands_read_them_and_packing_keeps_the_objects(layout, tmp_path, tmp_path_factory):
    (make, options), out = LAYOUTS[layout], tmp_path_factory.mktemp("packed")
    source = [make(tmp_path), *(f"--{name}={value}" for name, value in options.items())]
    assert command("verify", *source)[0] == "12 samples checked, 0 bad\n"
    assert "bee" in command("inspect", *source)[0]
    command("preview", *source, "--output", out / "sheet.png")
    command("pack", source[0], out / "shards", *source[1:], "--no-shuffle")
    assert described(fl.Dataset(out / "shards", FIELDS)) == EXPECTED


def test_the_classes_of_coco_are_its_ids_unless_they_are_given(tmp_path):
    path = write_folder(tmp_path, coco_files()) / JSON
    assert fl.Dataset(path).classes == ["0", "ant", "2", "3", "bee", "5", "6", "7", "8", "cat"]
    renumbered = fl.Dataset(path, FIELDS, classes=NAMES[::-1])
    assert (renumbered.classes, described(renumbered)) == (NAMES[::-1], EXPECTED)
    with pytest.raises(fl.DataError, match='the class "cat", which classes= lacks'):
        fl.Dataset(path, FIELDS, classes=NAMES[:2])


def test_masks_of_voc_and_beside_the_pictures_of_coco(tmp_path):
    data = fl.Dataset(
        write_folder(tmp_path, voc_files()), (fl.Image(), fl.Mask("mask")), format="voc", split="train"
    )
    assert [mask.tolist() for _, mask in data] == [class_map(*sample[1:]).tolist() for sample in SCENE[:3]]
    easy = fl.Dataset(tmp_path, FIELDS | {"target": fl.Objects(difficult=False)})
    assert described(easy) == [(shape, objects[::2]) for shape, objects in EXPECTED]

    document = coco()
    for image in document["images"]:
        image["file_name"] = image["file_name"].replace("png", "jpg")
    files = [(name.replace("png", "jpg"), content) for name, content in coco_files(document)]
    maps = [(f"val2017/{at:02d}.png", palette_png(class_map(*sample[1:]))) for at, sample in enumerate(SCENE)]
    data = fl.Dataset(write_folder(tmp_path / "coco", files + maps) / JSON, FIELDS | {"mask": fl.Mask("png")})
    assert np.array_equal(data[7]["mask"], class_map(*SCENE[7][1:]))


def test_polygons_and_poses_of_yolo(tmp_path):
    files = [
        ("images/a.png", SCENE[2][0]),
        ("labels/a.txt", b"\xef\xbb\xbf1 0.25 0.25 0.75 0.25 0.75 0.5 0.25 0.5\r\n"),
    ]
    _, target = fl.Dataset(write_folder(tmp_path, files), (fl.Image(), fl.Objects(masks=True)))[0]
    assert (target["boxes"].tolist(), target["masks"].sum()) == ([[18, 18, 54, 36]], 36 * 18)
    poses = [
        ("data.yaml", b"kpt_shape: [2, 2]\nflip_idx: [1, 0]"),
        ("labels/a.txt", b"0 .5 .5 .5 .5 .25 .5 -1 -1"),
    ]
    fields = (fl.Image(None, T.RandomHorizontalFlip(1)), fl.Objects(keypoints=True))
    assert fl.Dataset(write_folder(tmp_path, poses), fields)[0][1]["keypoints"].tolist() == [
        [[0, 0, 0], [53, 36, 2]]
    ]


def test_the_columns_of_the_hub_and_the_items_of_torchvision(tmp_path):
    def columns(objects):
        return {
            "bbox": [[a, b, c - a, d - b] for _, (a, b, c, d) in objects],
            "category": [one for one, _ in objects],
        }

    table = {
        "image": [{"bytes": one[0], "path": None} for one in SCENE],
        "objects": [columns(one[3]) for one in SCENE],
    }
    pyarrow.parquet.write_table(pa.table(table), tmp_path / "a.parquet")
    assert described(fl.Dataset(tmp_path / "a.parquet", FIELDS, classes=NAMES)) == EXPECTED
    items = [(one[0], [{"bbox": box, "category_id": label} for label, box in one[3]]) for one in SCENE]
    fields = FIELDS | {"target": fl.Objects(stored_format="xyxy")}
    assert described(fl.Dataset.from_sequence(items, fields, classes=NAMES)) == EXPECTED


def annotated(content, **options):
    columns = {
        "image": [picture(40, 20)],
        "objects": [content if isinstance(content, bytes) else json.dumps(content)],
    }
    return fl.Dataset.from_arrays(columns, (fl.Image(), fl.Objects(**options)))[0][1]


def test_an_annotation_of_a_resized_picture_is_scaled():
    assert annotated({"width": 80, "height": 40, "boxes": [[2, 4, 60, 40]], "labels": [1]})[
        "boxes"
    ].tolist() == [[1, 2, 30, 20]]


BOX = {"bbox": [1, 1, 5, 5], "category_id": 1}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            {"width": 20, "height": 40, "annotations": []},
            "for a picture of 20x40, but the picture is 40x20.*exif",
        ),
        ({"boxes": [[1, 1, 5, 5]], "labels": []}, "1 boxes and 0 labels"),
        ({"boxes": [[9, 9, 5, 5]], "labels": [1]}, "object 0 has the edges.*stored_format"),
        ({"caption": "a cat"}, 'neither "boxes" nor "annotations"'),
        ([BOX, {"bbox": [1, 1, 5], "category_id": 1}], "object 1: it has no box"),
        ([{"bbox": [1, 1, 5, 5]}], "object 0: it has no label"),
        ([BOX], "no segmentation"),
        ([BOX | {"segmentation": [[0, 0, 1e12, 0, 5, 5]]}], "far outside the picture"),
        ([BOX | {"segmentation": {"size": [20, 40], "counts": [5, 10**15]}}], "run lengths cover"),
        ([BOX | {"segmentation": {"size": [20, 40], "counts": "a"}}], "neither a list of polygons"),
        (b"0 0.5 0.5 0.1 0.1\n0 0,5 0,5 0,1 0,1", 'line 2: "0 0,5.*is no object'),
        (b"0 20 10 8 8", "seems to be in pixels"),
        (voc_xml(40, 20, [(0, [1, 1, 5, 5])]), 'the class "ant", which has no number.*classes='),
        (voc_xml(40, 20, [(0, [1, 1, 5, 5])])[:-30], "not VOC's XML"),
    ],
)
def test_a_bad_annotation_names_its_sample_and_its_fault(content, words):
    with pytest.raises(fl.DataError, match=f"0.objects.*{words}"):
        annotated(content, masks=True)


def test_a_coco_file_that_does_not_add_up(tmp_path):
    def opened(change, files=slice(None)):
        change(document := coco())
        return fl.Dataset(write_folder(tmp_path, coco_files(document)[files]) / JSON, FIELDS)

    with pytest.raises(fl.NotFoundError, match=r'"00.png" is not there \(12 of 12 are missing\). Give root='):
        opened(len, slice(-1, None))
    with pytest.raises(fl.DataError, match="two images have the id 100"):
        opened(lambda document: document["images"][1].update(id=100))
    with pytest.raises(fl.DataError, match=r"not COCO's JSON \(missing field `file_name`"):
        opened(lambda document: document["images"][1].pop("file_name"))
    with pytest.warns(fl.DataWarning, match=r"3 annotations are left out.*such as 111"):
        opened(lambda document: document["images"].pop())
    assert described(opened(lambda document: document["images"][1].update(id="101", width=0))) == EXPECTED
    (tmp_path / JSON).write_text(json.dumps(coco())[:-40])
    with pytest.raises(fl.DataError, match=r"not COCO's JSON \(EOF"):
        fl.Dataset(tmp_path / JSON)
    with pytest.raises(fl.ArgumentError, match="COCO is opened by its JSON file"):
        fl.Dataset(tmp_path / "val2017", format="coco")


def test_json_lines_that_start_like_coco_stay_a_table(tmp_path):
    (tmp_path / "rows.json").write_text('{"type": "a", "images": []}\n{"type": "b", "images": []}\n')
    assert list(fl.Dataset(tmp_path / "rows.json", (fl.Text("type"),))) == [("a",), ("b",)]


def test_a_yolo_folder_that_does_not_add_up(tmp_path):
    write_folder(tmp_path, yolo_files())
    with pytest.raises(fl.ArgumentError, match=r"holds both train and val\. Give split="):
        fl.Dataset(tmp_path, FIELDS)
    with pytest.raises(fl.NotFoundError, match='the split "test"'):
        fl.Dataset(tmp_path, FIELDS, split="test")
    (tmp_path / "images/val/01.png").unlink()
    with pytest.warns(fl.DataWarning) as warnings:
        fl.Dataset(tmp_path, FIELDS, split="val")
    assert [
        "labels/val/00.txt" in str(warnings[0].message),
        "labels/val/01.txt is left out" in str(warnings[1].message),
    ] == [True] * 2
    (tmp_path / "data.yaml").write_text("train: pictures/train\n")
    with pytest.raises(fl.NotFoundError, match='names "pictures/train", which is not in it'):
        fl.Dataset(tmp_path, FIELDS, split="train")
