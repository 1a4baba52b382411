"""Datasets as people publish them, on a disk and in a bucket, and the options that say how to open them."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support import command, encode, idx, put, write_folder

NAMES = ["ash", "elm", "ash", "oak", "elm", "oak", "oak"]
NUMBERS = [1, 3, 0, 3, 2, 1, 0]


def grey(number, kind="JPEG"):
    """A flat picture whose level tells its number."""
    return encode(Image.new("RGB", (16, 16), (9 * number + 4,) * 3), kind)


def greys(pattern, kind="JPEG", first=0):
    return {pattern.format(n=n, name=name): grey(first + n, kind) for n, name in enumerate(NAMES)}


def text(*lines):
    return "".join(f"{line}\n" for line in lines).encode()


def rows(pattern, *head, labels=NAMES):
    return text(*head, *(pattern.format(n=n, label=label) for n, label in enumerate(labels)))


def json_lines(objects):
    return text(*map(json.dumps, objects))


def tar(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def class_tars(pattern="{name}_{n}.JPEG"):
    files = list(zip(greys(pattern).items(), NAMES, strict=True))
    return {
        f"{name}.tar": tar(dict(file for file, own in files if own == name)) for name in sorted(set(NAMES))
    }


def cifar(labels, first=0, protocol=2, key=b"labels", **more):
    pixels = np.uint8([[9 * (first + n) + 4] * 3072 for n in range(len(labels))])
    return pickle.dumps({b"data": pixels, key: labels, b"batch_label": "a batch", **more}, protocol)


def mnist(prefix, labels):
    pixels = np.array([np.full((28, 28), 9 * n + 4) for n in range(len(labels))])
    files = {"images-idx3": idx(pixels), "labels-idx1": idx(np.array(labels))}
    files = {f"MNIST/raw/{prefix}-{name}-ubyte": content for name, content in files.items()}
    return files | {f"{name}.gz": gzip.compress(content) for name, content in files.items()}


def manifest_line(n, name, usage="TRAIN"):
    note = {"type": "modelarts/image_classification", "name": name}
    return {"source": f"images/{n}.jpg", "usage": usage, "annotation": [note]}


CLASS_FOLDERS, FLAT, IN_IMAGES = greys("{name}/{n}.jpg"), greys("{n}.jpg"), greys("images/{n}.jpg")
SPLIT_FOLDERS = greys("data/Validation/{name}/{n}.jpg") | greys("data/train/{name}/{n}.jpg", first=9)
INDEXES = [sorted(set(NAMES)).index(name) for name in NAMES]
ONE_HOT = [",".join(str(int(name == other)) for other in ("oak", "ash", "elm")) for name in NAMES]
#: Each layout's files, its source, and the options for it. Picture `n` has the label `NAMES[n]`.
LAYOUTS = {
    "a tar of class tars": ({"all.tar": tar(class_tars())}, "all.tar", {}),
    "those with long paths": ({"all.tar": tar(class_tars("{name}" * 40 + "{n}.jpg"))}, "all.tar", {}),
    "that in gzip": ({"all.tgz": gzip.compress(tar(class_tars()))}, "all.tgz", {}),
    "a tar for each class": (class_tars(), "*.tar", {"label": "__shard__"}),
    "dotted names": ({"a.tar": tar(greys("{name}/{name}.{n}.jpg"))}, "a.tar", {}),
    "a tar as a folder": ({"a.tar": tar(greys("{name}/a.{n}.jpg"))}, "a.tar", {"format": "folder"}),
    "a tar with a list": ({"a.tar": tar(IN_IMAGES | {"labels.csv": rows("{n}.jpg,{label}")})}, "a.tar", {}),
    "a folder in a tar": ({"a.tar": tar(SPLIT_FOLDERS)}, "a.tar/Validation", {}),
    "bzip2": ({"a.tar.bz2": bz2.compress(tar(CLASS_FOLDERS))}, "", {}),
    "xz": ({"a.txz": lzma.compress(tar(CLASS_FOLDERS))}, "", {}),
    "an odd name": ({"a.data": rows("{n}.jpg {label}"), **FLAT}, "a.data", {"format": "list"}),
    "a list beside a zip": (
        {"a.txt": rows("images/{n}.jpg {label}"), "images.zip": zipped(FLAT)},
        "a.txt",
        {},
    ),
    "a list beside a tar": ({"a.csv": rows("{n},{label}", "id,kind"), "b.tar": tar(IN_IMAGES)}, "a.csv", {}),
    "a root in a zip": (
        {"lists/a.txt": rows("{label}/{n}.jpg {label}"), "b.zip": zipped(SPLIT_FOLDERS)},
        "lists/a.txt",
        {"root": "../b.zip/Validation"},
    ),
    "a root folder": (
        {"lists/a.txt": rows("{n}.jpg {label}"), **IN_IMAGES},
        "lists/a.txt",
        {"root": "../images"},
    ),
    "ids": ({"a.csv": rows("x.{n},{label}", "id,kind"), **greys("a_images/x.{n}.png", "PNG")}, "a.csv", {}),
    "ids last": ({"a.csv": rows("{label},{n}", "label,id"), **greys("a/{n}.JPEG")}, "a.csv", {}),
    "no headings": (
        {"a.txt": rows("{n}.jpg {label} 0 9"), **IN_IMAGES},
        "a.txt",
        {"columns": ["path", "label", "x", "y"]},
    ),
    "one-hot": (
        {"a.csv": rows("{n}.jpg,{label}", "image,oak,ash,elm", labels=ONE_HOT), **FLAT},
        "a.csv",
        {"label": ["oak", "ash", "elm"]},
    ),
    "a JSON array": (
        {
            "a.json": json.dumps(
                [{"file": f"{n}.jpg", "class": name} for n, name in enumerate(NAMES)]
            ).encode(),
            **FLAT,
        },
        "a.json",
        {},
    ),
    "a ModelArts manifest": (
        {
            "V001.manifest": json_lines(
                [*map(manifest_line, range(7), NAMES), manifest_line(9, "a", "EVAL")]
            ),
            **IN_IMAGES,
        },
        "V001.manifest",
        {"split": "train"},
    ),
    "split folders": (SPLIT_FOLDERS, "", {"split": "val"}),
    "split folders in a zip": ({"a.zip": zipped(SPLIT_FOLDERS)}, "a.zip", {"split": "val"}),
    "those under both names": ({"train_val.zip": zipped(SPLIT_FOLDERS)}, "train_val.zip", {"split": "val"}),
    "split folders in a tar": ({"a.tar": tar(SPLIT_FOLDERS)}, "", {"split": "val"}),
    "split shards": ({"x-test-0.tar": tar(CLASS_FOLDERS), "x-train-0.tar": tar(FLAT)}, "", {"split": "test"}),
    "split shards by a glob": (
        {"test/0.tar": tar(CLASS_FOLDERS), "train/0.tar": tar(FLAT)},
        "*/*.tar",
        {"split": "test"},
    ),
    "split lists": (
        {
            "val.txt": rows("{n}.jpg {label}"),
            "train.txt": text("0.jpg fir"),
            "trainval.txt": b"",
            **IN_IMAGES,
        },
        "",
        {"split": "val"},
    ),
    "a split column": (
        {"labels.csv": rows("{n}.jpg,{label},test", "path,label,split", "0.jpg,fir,train"), **FLAT},
        "",
        {"split": "test"},
    ),
    "CIFAR-10": (
        {
            "cifar-10-python.tar.gz": b"left by the download",
            "cifar-10-batches-py/data_batch_1": cifar(INDEXES[:4]),
            "cifar-10-batches-py/data_batch_2": cifar(INDEXES[4:], 4, protocol=4),
            "cifar-10-batches-py/test_batch": cifar([0]),
            "cifar-10-batches-py/batches.meta": pickle.dumps({"label_names": ["ash", "elm", "oak"]}, 3),
        },
        "",
        {"split": "train"},
    ),
    "CIFAR-100": (
        {
            "cifar-100-python/test": cifar(INDEXES, key="fine_labels", coarse_labels=NUMBERS),
            "cifar-100-python/train": b"",
            "cifar-100-python/meta": pickle.dumps({"fine_label_names": [b"ash", b"elm", b"oak"]}, 2),
        },
        "",
        {"split": "test"},
    ),
    "MNIST": (
        mnist("t10k", INDEXES) | mnist("train", [0]),
        "",
        {"split": "test", "classes": ["ash", "elm", "oak"]},
    ),
}


@pytest.fixture(params=["disk", "s3"])
def opened(request, tmp_path, s3, prefix):
    """Stores files, and opens a source among them."""
    folder = tmp_path if request.param == "disk" else prefix

    def opened(files, source, fields=None, **options):
        for name, content in files.items():
            put(f"{folder}/{name}", content, s3.options)
        return fl.Dataset(f"{folder}/{source}", fields, storage_options=s3.options, **options)

    return opened


def number_of(picture):
    return round((picture.mean() - 4) / 9)


def labels_by_picture(data):
    found = sorted((number_of(picture), label) for picture, label in data)
    assert [number for number, _ in found] == list(range(len(found)))
    return [label for _, label in found]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_picture_has_its_label(opened, layout):
    files, source, options = LAYOUTS[layout]
    data = opened(files, source, (fl.Image(), fl.Int()), **options)
    for copy in (data, pickle.loads(pickle.dumps(data))):
        assert [copy.classes[label] for label in labels_by_picture(copy)] == NAMES
    assert sum(len(labels) for _, labels in fl.Loader(data, 3, shuffle=True)) == len(NAMES)


def flags_for(options):
    flags = []
    for name, value in options.items():
        flag = "--one-hot" if name == "label" and isinstance(value, list) else f"--{name}"
        flags += [flag, ",".join(value) if isinstance(value, list) else value]
    return flags


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_call_that_inspect_prints_loads_the_layout(tmp_path, layout, capfd):
    files, source, options = LAYOUTS[layout]
    source, names = str(write_folder(tmp_path, files.items()) / source), {}
    assert fl._native.run_command(["inspect", source, *flags_for(options)]) == 0
    exec(capfd.readouterr().out.split("To load it:")[1], names)
    (batch,) = names["loader"]
    assert sorted(names["data"].classes[label] for label in batch["label"]) == sorted(NAMES)
    assert len(batch["image"]) == len(NAMES)


@pytest.mark.parametrize(
    "layout", ["a tar of class tars", "a tar for each class", "one-hot", "a root in a zip", "CIFAR-10"]
)
def test_the_commands_take_the_same_options(tmp_path, layout):
    files, source, options = LAYOUTS[layout]
    source, flags = str(write_folder(tmp_path / "data", files.items()) / source), flags_for(options)
    command("verify", source, *flags)
    for _ in range(2):
        command("pack", source, tmp_path / "packed", *flags)
    data = fl.Dataset(tmp_path / "packed", (fl.Image(), fl.Int()))
    assert [data.classes[label] for label in labels_by_picture(data)] == NAMES


def test_a_tar_of_tars_can_still_be_read_as_its_files(opened):
    files = {"all.tar": tar(class_tars())}
    assert [content for (content,) in opened(files, "all.tar", [fl.Bytes("tar")])] == [*class_tars().values()]
    assert len(opened(files, "all.tar", format="tar")) == 3


def test_a_tar_of_class_folders_keeps_them_whatever_list_it_has(opened):
    files = {"a.tar": tar(CLASS_FOLDERS | {"labels.txt": rows("{label}/{n}.jpg 0")})}
    assert labels_by_picture(opened(files, "a.tar", (fl.Image(), fl.Int()))) == INDEXES
    assert labels_by_picture(opened(files, "a.tar/labels.txt", (fl.Image(), fl.Int()))) == [0] * 7


def test_folders_named_by_number(opened):
    files, fields = {f"{n}/a.jpg": grey(n) for n in range(12)}, (fl.Image(), fl.Int())
    assert labels_by_picture(opened(files, "", fields, classes="numbers")) == list(range(12))
    with pytest.warns(fl.DataWarning, match='"10" is class 2.*classes="numbers"'):
        assert labels_by_picture(opened({}, "", fields))[10] == 2


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("images/{n}.jpg", "masks/{n}.png", {}),
        ("VOC/JPEGImages/{n}.jpg", "VOC/SegmentationClass/{n}.png", {}),
        ("images/val/{n}.jpg", "masks/val/{n}.png", {"split": "val"}),
        ("noisy/{name}/{n}.jpg", "clean/{name}/{n}.png", {}),
    ],
)
def test_parallel_folders_pair_their_files(opened, first, second, options):
    files = greys(first) | greys(second, "PNG", 10) | ({"images/train/0.jpg": grey(20)} if options else {})
    members = [pattern.removeprefix("VOC/").split("/")[0] for pattern in (first, second)]
    data = opened(files, "", [fl.Image(member) for member in members], **options)
    assert sorted(tuple(map(number_of, pair)) for pair in data) == [(n, n + 10) for n in range(7)]
    assert data.classes == []


def test_a_yolo_root_has_no_classes(opened):
    files = IN_IMAGES | {f"labels/{n}.txt": b"%d 0.5 0.5 1 1" % n for n in range(7)}
    data = opened(files, "", (fl.Image("jpg"), fl.Text("labels")))
    assert [(number_of(picture), int(boxes[0])) for picture, boxes in data] == [(n, n) for n in range(7)]
    assert data.classes == []
    with pytest.warns(fl.DataWarning, match='"images" is taken for a class'):
        assert opened({}, "", (fl.Key(), fl.Image()))[0][0] == "images/0"


def test_a_row_may_name_two_pictures(opened):
    listing = json_lines({"file": f"a/{n}.jpg", "hint": f"b\\{n}.png", "text": "x"} for n in range(7))
    files = greys("a/{n}.jpg") | greys("b/{n}.png", "PNG", 10) | {"a.jsonl": listing}
    data = opened(files, "a.jsonl", (fl.Image("file"), fl.Image("hint"), fl.Image()))
    assert [tuple(map(number_of, row)) for row in data] == [(n, n + 10, n) for n in range(7)]


def test_decimal_commas_are_read_as_numbers_alone(opened):
    files = FLAT | {"a.csv": rows("{n}.jpg;{label};-{n},25;{n}1,000", "path;label;score;count")}
    assert [score for (score,) in opened(files, "a.csv", [fl.Float("score")])] == [
        -n - 0.25 for n in range(7)
    ]
    assert opened({}, "a.csv", [fl.Text("score")])[1] == ("-1,25",)
    with pytest.raises(fl.DataError, match='"11,000" is not a number'):
        opened({"a.csv": text("path;label;count", "1.jpg;a;11,000")}, "a.csv", [fl.Int("count")])[0]


TAGS = ["fog", "fog rain", "rain sun", "sun", "fog rain sun", "rain", "sun"]


@pytest.mark.parametrize(
    ("files", "source", "warning"),
    [
        (
            FLAT | {"a.csv": rows("{n}.jpg,{label}", "name,tags", labels=TAGS)},
            "a.csv",
            r'one class.*Tags\("tags"\)',
        ),
        (FLAT | {"a.txt": rows("{label} {n}.jpg", labels=range(1, 8))}, "a.txt", "counts the rows"),
        (IN_IMAGES | greys("masks/{n}_mask.png", "PNG"), "", '"images" and "masks" are taken for classes'),
        (IN_IMAGES | greys("masks/{n}.png", "PNG") | {"masks/9.png": grey(0)}, "", "masks/9.png is left out"),
    ],
)
def test_a_likely_misreading_is_not_silent(opened, files, source, warning):
    with pytest.warns(fl.DataWarning, match=warning):
        opened(files, source)


@pytest.mark.parametrize(
    ("files", "source", "options", "message"),
    [
        (SPLIT_FOLDERS, "", {"split": "test"}, 'has the split "test"'),
        (CLASS_FOLDERS, "", {"split": "extra"}, 'has the split "extra"'),
        ({"a.tar": tar(FLAT), "b.tar": tar(FLAT)}, "", {"split": "extra"}, 'has the split "extra"'),
        (FLAT | {"a.txt": rows("{n}.jpg {label}")}, "a.txt", {"split": "extra"}, 'has the split "extra"'),
        (greys("train_a/{n}.jpg") | greys("train_b/{n}.jpg"), "", {"split": "train"}, "both train_a"),
        (
            greys("images/val/{n}.jpg") | greys("images/test/{n}.jpg") | {"labels/val/0.txt": b""},
            "",
            {},
            "split=",
        ),
        (FLAT, "", {"format": "rar"}, 'format= must be one of ["tar"'),
        (FLAT, "", {"format": "tar"}, "no file that is named like a tar"),
        (FLAT, "", {"root": "images"}, "no label list, so root= does not apply"),
        (CLASS_FOLDERS, "", {"classes": "numbers"}, '"ash" is no number'),
        ({"a.tar": tar({"0.cls": b"1"})}, "a.tar", {"label": "__shard__"}, "labels of their own"),
        (
            FLAT | {"a.csv": rows("{n}.jpg,1,2")},
            "a.csv",
            {"columns": ["path", "label"]},
            "line 1 has 3 columns",
        ),
        (
            FLAT | {"a.csv": rows("{n}.jpg,1,1", "path,a,b")},
            "a.csv",
            {"label": ["a", "b"]},
            "line 2: 2 of the label's",
        ),
        (
            FLAT | {"a.csv": rows("{label},{n}", "kind,code", labels=NUMBERS)},
            "a.csv",
            {},
            'line 5: the id "3" comes twice',
        ),
        (
            {"a.txt": rows("{n}.jpg 1"), "b.zip": zipped(FLAT), "c.zip": zipped(FLAT)},
            "a.txt",
            {},
            "both b.zip and c.zip",
        ),
        ({"a.tar": tar({"b.tar": tar(FLAT)[:700]})}, "a.tar", {}, "a.tar/b.tar: 0.jpg: the shard is cut"),
        ({"a.tar.xz": lzma.compress(tar(FLAT))[:-30]}, "a.tar.xz", {}, "cut or damaged"),
        ({"a.tar.bz2": bz2.compress(tar(FLAT))[:-30]}, "a.tar.bz2", {}, "cut or damaged"),
        ({"test_batch": cifar([1, 2])[:-9]}, "test_batch", {}, "no pickle of CIFAR"),
        ({"test_batch": cifar([1, 300])}, "test_batch", {}, "no list of 2 labels"),
    ],
)
def test_an_error_names_the_cause(opened, files, source, options, message):
    with pytest.raises(fl.Error, match=re.escape(message)):
        opened(files, source, **options)


def test_nothing_in_a_pickle_is_run(tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    (tmp_path / "test_batch").write_bytes(cifar([1], extra=Call()))
    assert len(fl.Dataset(tmp_path / "test_batch")) == 1
    assert not (tmp_path / "made").exists()
