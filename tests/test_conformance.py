"""One set of promises, held against every kind of source, on disk and in a bucket."""

import csv
import gzip
import io
import json
import pickle
import zipfile
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from PIL import Image

import feedline as fl
import record_writers
from feedline import transforms as T
from support import command, encode, idx, picture, ranks, valid_steps, write_folder, write_tar, write_zip

CLASSES = ["ant", "bee", "cat"]
LABELS = [0] * 9 + [1] * 20 + [2] * 12
PIXELS = np.stack([picture(32, 32, at) for at in range(len(LABELS))])
PNGS = [encode(Image.fromarray(pixels), "PNG") for pixels in PIXELS]
BY_CLASS = [(f"{CLASSES[label]}/{at:03d}.png", PNGS[at]) for at, label in enumerate(LABELS)]
FLAT = [(f"images/{at:03d}.png", png) for at, png in enumerate(PNGS)]
LISTED = [(name, label) for (name, _), label in zip(FLAT, LABELS, strict=True)]
MEMBERS = [
    (f"{at:03d}.{name}", content)
    for at, label in enumerate(LABELS)
    for name, content in [("cls", b"%d" % label), ("png", PNGS[at])]
]
TEXT_LIST = "".join(f"{name} {label}\n" for name, label in LISTED).encode()


def table(delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("path", "label"), *((n, CLASSES[c]) for n, c in LISTED)])
    return out.getvalue().encode()


def listed(name, content):
    return lambda folder: write_folder(folder, [*FLAT, (name, content)]) / name


def idx_files(ending, pack):
    files = {"train-images-idx3-ubyte": idx(PIXELS), "train-labels-idx1-ubyte": idx(np.array(LABELS))}
    return lambda folder: write_folder(folder, [(name + ending, pack(body)) for name, body in files.items()])


def cifar(folder):
    rows = [
        bytes([label]) + pixels.transpose(2, 0, 1).tobytes()
        for label, pixels in zip(LABELS, PIXELS, strict=True)
    ]
    batches = [("data_batch_1.bin", b"".join(rows[:25])), ("data_batch_2.bin", b"".join(rows[25:]))]
    return write_folder(folder, [*batches, ("batches.meta.txt", "\n".join(CLASSES).encode())])


def two_tars(folder):
    write_tar(folder / "a.tar", MEMBERS[:30])
    return write_tar(folder / "b.tar", MEMBERS[30:]).parent


def packed(folder):
    command(
        "pack", write_folder(folder / "source", BY_CLASS), folder / "out", "--no-shuffle", "--maxcount=15"
    )
    return folder / "out"


ROWS = list(zip(PNGS, LABELS, strict=True))
JSON_LINES = "".join(json.dumps({"file_name": n, "label": c}) + "\n" for n, c in LISTED).encode()


def columnar(name, write):
    def make(folder):
        write(
            pa.table({"image": [{"bytes": png, "path": None} for png in PNGS], "label": LABELS}),
            folder / name,
        )
        return folder

    return make


#: How to make each kind, and whether it names its classes.
STORED = {
    "tars": (two_tars, False),
    "tar.gz": (lambda folder: write_tar(folder / "a.tar.gz", MEMBERS, "w:gz"), False),
    "tar of class folders": (lambda folder: write_tar(folder / "a.tar", BY_CLASS), True),
    "pack": (packed, True),
    "class folders": (lambda folder: write_folder(folder, BY_CLASS), True),
    "glob": (lambda folder: write_folder(folder, BY_CLASS) / "*" / "*.png", True),
    "unpacked shard": (lambda folder: write_folder(folder, MEMBERS), False),
    "folder with a list": (lambda folder: write_folder(folder, [*FLAT, ("dataset.txt", TEXT_LIST)]), False),
    "stored zip": (lambda folder: write_zip(folder / "a.zip", BY_CLASS), True),
    "deflated zip": (lambda folder: write_zip(folder / "a.zip", BY_CLASS[::-1], zipfile.ZIP_DEFLATED), True),
    "zip with a list": (
        lambda folder: write_zip(folder / "a.zip", [*FLAT, ("dataset.txt", TEXT_LIST)]),
        False,
    ),
    "folder in a zip": (
        lambda folder: (
            write_zip(folder / "a.zip", [(f"{s}/{n}", b) for s in ("train", "val") for n, b in BY_CLASS])
            / "val"
        ),
        True,
    ),
    "txt": (listed("train.txt", TEXT_LIST), False),
    "csv": (listed("train.csv", table(",")), True),
    "tsv": (listed("train.tsv", table("\t")), True),
    "jsonl": (listed("train.jsonl", JSON_LINES), False),
    "idx": (idx_files("", bytes), False),
    "idx.gz": (idx_files(".gz", gzip.compress), False),
    "cifar": (cifar, True),
    "parquet": (columnar("a.parquet", lambda rows, path: pyarrow.parquet.write_table(rows, path, 15)), False),
    "arrow": (
        columnar("a.arrow", lambda rows, path: pyarrow.feather.write_feather(rows, path, chunksize=15)),
        False,
    ),
    "mindrecord": (
        lambda folder: write_folder(folder, [("a.mindrecord", record_writers.mindrecord(ROWS))]),
        False,
    ),
    "tfrecord": (lambda folder: write_folder(folder, [("a.tfrecord", record_writers.tfrecord(ROWS))]), False),
    "mds": (lambda folder: write_folder(folder, record_writers.mds(ROWS[:15], ROWS[15:])), False),
}
PAIRS = [(Image.fromarray(pixels), label) for pixels, label in zip(PIXELS, LABELS, strict=True)]
HELD = {
    "arrays": lambda fields: fl.Dataset.from_arrays({"image": PIXELS, "cls": LABELS}, fields),
    "encoded arrays": lambda fields: fl.Dataset.from_arrays((PNGS, np.array(LABELS, np.uint8)), fields),
    "sequence": lambda fields: fl.Dataset.from_sequence(PAIRS, fields, classes=list("012")),
}
CASES = [(kind, where) for kind in [*STORED, "files"] for where in ("disk", "s3")]


class Source(NamedTuple):
    open: object
    named: bool
    #: For the command line.
    url: str | None = None


@pytest.fixture(scope="module", params=[*CASES, *((kind, "memory") for kind in HELD)], ids=" in ".join)
def source(request, tmp_path_factory, s3, upload):
    kind, where = request.param
    if where == "memory":
        return Source(HELD[kind], False)
    folder = tmp_path_factory.mktemp("source")
    make, named = STORED["class folders" if kind == "files" else kind]
    url = str(make(folder)).replace(str(folder), str(folder) if where == "disk" else upload(folder))
    if kind == "files":
        paths, names = [f"{url}/{name}" for name, _ in BY_CLASS], [CLASSES[label] for label in LABELS]
        return Source(
            lambda fields: fl.Dataset.from_files(paths, names, fields, storage_options=s3.options), True
        )
    return Source(lambda fields: fl.Dataset(url, fields, storage_options=s3.options), named, url)


def fields(*transforms):
    return {
        "image": fl.Image(None, transforms, layout="HWC"),
        "label": fl.Int("cls"),
        "valid": fl.Valid(),
        "key": fl.Key(),
    }


AUGMENTED = fields(T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.ColorJitter(0.4))


def steps(data, world_size=1):
    """Keys are left out, since each kind has its own."""
    loaders = ranks(data, world_size, global_batch_size=6, shuffle=True, seed=3)
    return [[row[1:] for row in step] for step in valid_steps(loaders)]


def test_samples_and_classes(source):
    data = source.open(fields())
    assert len(data) == len(LABELS)
    assert data.classes == (CLASSES if source.named else ["0", "1", "2"])
    (batch,) = fl.Loader(data, 64)
    assert np.array_equal(batch["image"], PIXELS)
    assert batch["label"].tolist() == LABELS
    assert len(set(batch["key"])) == len(LABELS)
    assert np.array_equal(data[-1]["image"], PIXELS[-1])


def test_the_order_and_the_augmentation_are_the_same_for_every_kind_and_world_size(source):
    expected = steps(HELD["arrays"](AUGMENTED))
    assert steps(source.open(AUGMENTED)) == expected
    assert steps(source.open(AUGMENTED), 3) == expected


def test_a_state_resumes_on_other_ranks_after_pickling(source):
    data = source.open(AUGMENTED)
    (first,) = ranks(data, 1, global_batch_size=6, shuffle=True)
    whole = valid_steps([first])
    first.set_epoch(0)
    valid_steps([first], 2)
    later = ranks(pickle.loads(pickle.dumps(data)), 2, global_batch_size=6, shuffle=True)
    for loader in later:
        loader.load_state_dict(first.state_dict())
    assert valid_steps(later) == whole[2:]


def test_splits_selections_and_mixes(source):
    data = source.open(fields())
    train, held_out = data.split([0.75, 0.25], stratify=True)
    assert Counter(sample["label"] for sample in held_out) == {0: 2, 1: 5, 2: 3}
    assert (len(train), train.classes) == (31, data.classes)
    assert np.array_equal(data.select([30, 4])[1]["image"], PIXELS[30])
    (batch,) = fl.Loader(fl.mix([data.select([0]), data.select([40])], [1, 3], 8), 8, shuffle=True)
    assert Counter(batch["label"].tolist()) == {0: 2, 2: 6}


def test_the_commands_read_it(source, s3, tmp_path):
    if source.url is None:
        assert Image.open(io.BytesIO(source.open(fields()).preview(count=4, size=32))).size == (76, 106)
        return
    assert json.loads(command("inspect", source.url, "--json", env=s3.environment)[0])["class_counts"] == [
        9,
        20,
        12,
    ]
    assert command("verify", source.url, env=s3.environment)[0] == "41 samples checked, 0 bad\n"
    command("pack", source.url, tmp_path, "--no-shuffle", env=s3.environment)
    assert fl.Dataset(tmp_path).classes == source.open(None).classes
    assert steps(fl.Dataset(tmp_path, AUGMENTED)) == steps(HELD["arrays"](AUGMENTED))
