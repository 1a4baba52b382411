"""MindRecord files from MindSpore's writer, against its reader."""

import numpy as np
import pytest

import feedline as fl
import record_writers
from support import encode, opened, picture

RNG = np.random.default_rng(0)


def integers(dtype, shape):
    """Of every width, since MindRecord packs each into the fewest bytes."""
    info = np.iinfo(dtype)
    return (RNG.integers(info.min, info.max, shape) >> RNG.integers(0, info.bits, shape)).astype(dtype)


#: For each column, its schema and its value in a row.
COLUMNS = {
    "image": ({"type": "bytes"}, lambda at: encode(picture(20 + at % 9, 24, at), "PNG")),
    "other": ({"type": "bytes"}, lambda at: RNG.bytes(at % 5 + 1)),
    "Name": ({"type": "string"}, lambda at: "猫" * (at % 7) * 60),
    "label": ({"type": "int32"}, lambda at: at - 3),
    "big": ({"type": "int64"}, lambda at: int(integers("int64", 1)[0])),
    "score": ({"type": "float32"}, lambda at: at / 10),
    "exact": ({"type": "float64"}, lambda at: at / 10),
    "ids": ({"type": "int32", "shape": [-1]}, lambda at: integers("int32", at % 11 + 1)),
    "pairs": ({"type": "int64", "shape": [-1, 2]}, lambda at: integers("int64", (at % 3 + 1, 2))),
    "grid": ({"type": "float32", "shape": [2, 3]}, lambda at: RNG.random((2, 3), np.float32)),
    "wave": ({"type": "float64", "shape": [-1]}, lambda at: RNG.random(at % 4 + 1)),
}


def write(path, names, rows, files=1, page=1 << 15):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(path), files)
    writer.set_header_size(record_writers.HEADER)
    writer.set_page_size(page)
    writer.add_schema({name: COLUMNS[name][0] for name in names}, "")
    # Small writes make it go back to pages that it has begun, and move rows between them.
    for start in range(0, len(rows), 14):
        writer.write_raw_data(rows[start : start + 14])
    writer.commit()


def made(names, count):
    return [{name: COLUMNS[name][1](at) for name in names} for at in range(count)]


def theirs(folder, names):
    from mindspore.dataset import MindDataset

    rows = []
    for path in sorted(path for path in folder.iterdir() if path.suffix != ".db"):
        rows += MindDataset([str(path)], shuffle=False).create_dict_iterator(1, output_numpy=True)
    is_bytes = {name: COLUMNS[name][0]["type"] == "bytes" for name in names}
    return [
        {name: row[name].tobytes() if is_bytes[name] else row[name].tolist() for name in names}
        for row in rows
    ]


@pytest.mark.parametrize(
    "names",
    [list(COLUMNS), ["image", "label"], ["Name", "score"], ["image"], ["ids"], ["wave", "big"]],
    ids=["all", "one blob", "no blob", "only a blob", "only integers", "floats"],
)
def test_every_value_is_that_of_mind_dataset(names, tmp_path, upload, s3):
    write(tmp_path / "a.mindrecord", names, made(names, 200), files=2)
    expected = theirs(tmp_path, names)
    assert len(expected) == 200
    for source in (tmp_path, upload(tmp_path)):
        data = fl.Dataset(source, storage_options=s3.options)
        assert [{name: sample[name] for name in names} for sample in data] == expected


def test_fields_read_rows_that_were_appended_too(tmp_path):
    from mindspore.mindrecord import FileWriter

    rows = made(COLUMNS, 60)
    write(tmp_path / "a.mindrecord", COLUMNS, rows[:25])
    writer = FileWriter.open_for_append(str(tmp_path / "a.mindrecord"))
    writer.write_raw_data(rows[25:])
    writer.commit()
    (tmp_path / "a.mindrecord.db").unlink()
    fields = {"image": fl.Image(layout="HWC"), "label": fl.Int(), "Name": fl.Text("name")}
    arrays = {name: fl.Array(name) for name in ("ids", "pairs", "grid")}
    for sample, row in zip(fl.Dataset(tmp_path, fields | arrays), rows, strict=True):
        assert np.array_equal(sample["image"], opened(row["image"]))
        assert (sample["label"], sample["Name"]) == (row["label"], row["Name"])
        for name in arrays:
            np.testing.assert_array_equal(sample[name], row[name], strict=True)


def test_a_file_with_no_rows_adds_none(tmp_path):
    write(tmp_path / "a.mindrecord", ["label"], made(["label"], 2), files=3)
    assert sorted(sample["label"] for sample in fl.Dataset(tmp_path)) == [-3, -2]


def test_the_small_writer_gives_the_bytes_of_the_real_one(tmp_path):
    rows = made(["image", "label"], 9)[3:]
    write(tmp_path / "a.mindrecord", ["image", "label"], rows, page=record_writers.PAGE)
    ours = record_writers.mindrecord([(row["image"], row["label"]) for row in rows])
    assert ours == (tmp_path / "a.mindrecord").read_bytes()
