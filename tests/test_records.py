"""MindRecord, TFRecord and MDS. `written/make.py` made the files that their own libraries wrote."""

import ast
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
import record_writers as write
from support import encode, opened, picture, write_folder

WRITTEN = Path(__file__).parent / "written"
VALUES = {
    f"{kind}/{name}": rows
    for kind in ("tfrecord", "mds")
    for name, rows in ast.literal_eval((WRITTEN / kind / "values.txt").read_text("utf-8")).items()
}
PAIRS = [(encode(picture(8, 8, at), "PNG"), at) for at in range(6)]
FILES = {
    "a.mindrecord": write.mindrecord(PAIRS),
    "a.tfrecord": write.tfrecord(PAIRS),
    "a.mds": write.mds(PAIRS)[0][1],
}


def cells(data):
    return [{name: value for name, value in sample.items() if not name.startswith("__")} for sample in data]


def column(source, field, **options):
    return [value for (value,) in fl.Dataset(source, (field,), **options)]


def changed(content, at, new):
    return content[:at] + new + content[at + len(new) :]


@pytest.fixture(scope="module", params=["disk", "s3"])
def written(request, upload):
    return str(WRITTEN) if request.param == "disk" else upload(WRITTEN)


@pytest.mark.parametrize("name", VALUES)
def test_every_value_is_that_of_the_formats_own_reader(name, written, s3):
    absent = dict.fromkeys(key for row in VALUES[name] for key in row)
    for _ in ("scanned", "from the cache"):
        data = fl.Dataset(f"{written}/{name}", storage_options=s3.options)
        # repr tells 1 from 1.0.
        assert [repr(sorted(row.items())) for row in cells(data)] == [
            repr(sorted((absent | row).items())) for row in VALUES[name]
        ]


def test_the_small_writers_give_the_bytes_of_the_real_ones():
    pairs = [(row["image"][0], row["label"][0]) for row in VALUES["tfrecord/plain.tfrecord"]]
    assert write.tfrecord(pairs) == (WRITTEN / "tfrecord/plain.tfrecord").read_bytes()
    files = write.mds([(row["image"], row["label"]) for row in VALUES["mds/plain"]])
    assert dict(files) == {path.name: path.read_bytes() for path in (WRITTEN / "mds/plain").iterdir()}


def test_fields_read_features():
    path, rows = WRITTEN / "tfrecord/examples.tfrecord", VALUES["tfrecord/examples.tfrecord"]
    for image, row in zip(column(path, fl.Image(layout="HWC")), rows, strict=True):
        assert np.array_equal(image, opened(row["image/encoded"][0]))
    assert column(path, fl.Int()) == column(path, fl.Int("image/class/label")) == [1, 2, 3]
    assert column(path, fl.Text("make")) == [f"BMW 猫 {at}" for at in range(3)]
    assert column(path, fl.Int("late", default=-1)) == [-1, -1, 7]
    assert column(path, fl.Json("names")) == [[], ["cat"], ["cat", '"dog"']]
    for name, dtype in [("boxes", np.float32), ("ids", np.int64)]:
        found = [(array.tolist(), array.dtype) for array in column(path, fl.Array(name))]
        assert found == [(row[name], dtype) for row in rows]
    with pytest.raises(fl.DataError, match=r"examples/0\.late: it has no value"):
        column(path, fl.Int("late"))


def test_fields_read_sequences():
    path, rows = WRITTEN / "tfrecord/sequences.tfrecord", VALUES["tfrecord/sequences.tfrecord"]
    assert [array.tolist() for array in column(path, fl.Array("frames"))] == [row["frames"] for row in rows]
    assert column(path, fl.Json("words")) == [[], [["a"]], [["a"], ["b", "c"]]]
    assert fl.Dataset(path, (fl.Json("ragged"),))[2] == ([[1], [], [2, 3]],)
    assert column(path, fl.Int()) == [0, 1, 2]


def test_fields_read_mds_encodings():
    path, rows = WRITTEN / "mds/encodings", VALUES["mds/encodings"]
    for name in ["pil", "ndarray:uint8", "png", "jpeg"]:
        for image, row in zip(column(path, fl.Image(name, layout="HWC")), rows, strict=True):
            assert np.array_equal(image, opened(row[name]) if isinstance(row[name], bytes) else row[name])
    for name in ["ndarray", "ndarray:float32:2,2", "pil"]:
        assert [array.tolist() for array in column(path, fl.Array(name))] == [row[name] for row in rows]
    for field, name in [
        (fl.Int, "int"),
        (fl.Text, "str"),
        (fl.Json, "json"),
        (fl.Bytes, "pkl"),
        (fl.Float, "float32"),
    ]:
        assert column(path, field(name)) == [row[name] for row in rows]
    assert fl.Dataset(path, (fl.Int("str_int"), fl.Int("json/a/0")))[0] == (5, 1)
    with pytest.raises(fl.DataError, match="list of byte strings"):
        column(path, fl.Bytes("jpeg_array"))


@pytest.mark.parametrize(
    ("name", "content", "key"),
    [
        ("x.tfrecords", "a.tfrecord", "x/5"),
        ("x.tfrecord-00001-of-00010", "a.tfrecord", "x.tfrecord-00001-of-00010/5"),
        ("x.tfrecord-00001-of-00010.gz", "a.tfrecord", "x.tfrecord-00001-of-00010/5"),
        ("x.mindrecord07", "a.mindrecord", "x.mindrecord07/5"),
        ("shard.00003.mds.gz", "a.mds", "shard.00003/5"),
    ],
)
def test_a_folders_files_are_known_by_name(name, content, key, tmp_path):
    content = gzip.compress(FILES[content]) if name.endswith(".gz") else FILES[content]
    write_folder(tmp_path, [(name, content), (f"{name}.db", b"SQLite"), ("dataset_info.json", b"{}")])
    for source in (tmp_path, tmp_path / "*"):
        data = fl.Dataset(source)
        assert (len(data), data[5]["__key__"]) == (6, key)


@pytest.mark.parametrize(
    "content", [FILES["a.tfrecord"], gzip.compress(FILES["a.tfrecord"]), FILES["a.mindrecord"]], ids=range(3)
)
def test_a_file_is_known_by_its_first_bytes(content, tmp_path):
    write_folder(tmp_path, [(f"train-0000{at}-of-01024", content) for at in range(2)])
    assert column(tmp_path / "train-*", fl.Int()) == 2 * list(range(6))


def test_a_plain_tfrecord_may_start_like_gzip(tmp_path):
    overhead = len(write.tfrecord([(bytes(100_000), 1)])) - 100_000 - 16
    content = write.tfrecord([(bytes(0x088B1F - overhead), 1)])
    assert content.startswith(b"\x1f\x8b\x08")
    assert column(write_folder(tmp_path, [("a.tfrecord", content)]), fl.Int()) == [1]


@pytest.mark.parametrize("name", FILES)
def test_a_second_opening_reads_nothing_of_the_file(name, tmp_path, upload, proxy):
    url = upload(write_folder(tmp_path, [(name, FILES[name])]))
    for reads in (True, False):
        proxy.requests.clear()
        data = fl.Dataset(url, (fl.Image(), fl.Int()), storage_options=proxy.options)
        assert any(one.method == "GET" and one.path.endswith(name) for one in proxy.requests) == reads
    assert data[4][1] == 4


def test_labels_are_read_without_the_blobs_of_a_mindrecord(tmp_path, upload, proxy):
    url = upload(write_folder(tmp_path, [("a.mindrecord", FILES["a.mindrecord"])]))
    data = fl.Dataset(url, (fl.Int(),), storage_options=proxy.options)
    proxy.requests.clear()
    assert [labels.tolist() for (labels,) in fl.Loader(data, 6)] == [list(range(6))]
    assert (
        min(one.span.start for one in proxy.requests if "range" in one.headers) >= write.HEADER + write.PAGE
    )


def start_of(name, row):
    """Where the picture of `row` lies."""
    return FILES[name].index(PAIRS[row][0])


#: Each is the place of some bytes that belong to record 0 alone.
IN_A_RECORD = {
    "a.tfrecord": (start_of("a.tfrecord", 0) - 9, "does not match its CRC"),
    "a.mds": (start_of("a.mds", 0) - 4, "do not add up"),
    "a.mindrecord": (write.HEADER + write.PAGE + 8, "no MessagePack map"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_record_is_a_bad_sample(name, tmp_path):
    at, problem = IN_A_RECORD[name]
    write_folder(tmp_path, [(name, changed(FILES[name], at, b"\x07"))])
    assert list(cells([fl.Dataset(tmp_path)[1]])[0]) == ["image", "label"]
    data = fl.Dataset(tmp_path, (fl.Image(), fl.Int(), fl.Valid()))
    with pytest.raises(fl.DataError, match=rf"{name}: a/0\.\w+: its record, at byte \d+, .*{problem}"):
        list(fl.Loader(data, 6))
    with pytest.warns(fl.DataWarning, match=problem):
        ((_, labels, valid),) = fl.Loader(data, 6, on_error="skip")
    assert labels[valid].tolist() == [1, 2, 3, 4, 5]


SECOND_RECORD = len(write.tfrecord(PAIRS[:1]))
DAMAGE = [
    ("a.tfrecord", lambda file: file[:-1], r"cut at byte \d+, within its record at byte \d+"),
    ("a.tfrecord", lambda file: file + b"abc", "within its record"),
    (
        "a.tfrecord",
        lambda file: changed(file, SECOND_RECORD + 5, b"\1"),
        f"at byte {SECOND_RECORD} does not match",
    ),
    ("a.tfrecord", lambda file: gzip.compress(file)[:-30], "cut or damaged"),
    ("a.tfrecord", lambda file: b"some other kind of file", "does not start like a TFRecord"),
    ("a.tfrecord", lambda file: write.framed(b"plain text"), "none of its records is"),
    ("a.mds", lambda file: file[:-1], "its samples end at byte"),
    ("a.mds", lambda file: changed(file, 0, b"\xff" * 4), "cannot hold 4294967295 samples"),
    ("a.mds", lambda file: changed(file, 12, bytes(4)), "sample 2, at byte 12, is damaged"),
    ("a.mds", lambda file: file.replace(b'"int"', b'"odd"'), '"label" has the unknown encoding "odd"'),
    ("a.mindrecord", lambda file: file[:-1], "before its page 1 ends"),
    ("a.mindrecord", lambda file: changed(file, 0, b"\xff" * 8), "no MindRecord header"),
    ("a.mindrecord", lambda file: changed(file, 9, b"!"), "its header is damaged"),
    (
        "a.mindrecord",
        lambda file: changed(file, write.HEADER, b"\xff" * 8),
        "record at byte 16384 is damaged",
    ),
    ("a.mindrecord", lambda file: file.replace(b'"end_row_id":6', b'"end_row_id":5'), "do not fit"),
    ("a.mindrecord", lambda file: file.replace(b'"3.0"', b'"4.0"'), 'version is "4.0"'),
]


@pytest.mark.parametrize(("name", "damage", "problem"), DAMAGE)
def test_a_damaged_file_is_an_error_with_its_place(name, damage, problem, tmp_path):
    with pytest.raises(fl.DataError, match=f"{name}: .*{problem}"):
        fl.Dataset(write_folder(tmp_path, [(name, damage(FILES[name]))]))


@pytest.mark.parametrize("compression", ["zstd", "br", "snappy"])
def test_a_cut_compressed_shard_is_an_error(compression, tmp_path):
    shard = (
        shutil.copytree(WRITTEN / "mds" / compression, tmp_path / "mds") / f"shard.00001.mds.{compression}"
    )
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(fl.DataError, match=rf"{shard.name}: .*Copy it again"):
        fl.Dataset(shard.parent)


@pytest.mark.parametrize("spare", [0, 5, 12, 40])
def test_a_tfrecord_is_indexed_wherever_a_read_ends(spare, tmp_path):
    """The first read of a scan takes a mebibyte, and so `spare` bytes of the second record."""
    overhead = len(write.tfrecord([(bytes(100_000), 9)])) - 100_000
    content = write.tfrecord([(bytes(2**20 - overhead - spare), 9), *PAIRS])
    assert column(write_folder(tmp_path, [("a.tfrecord", content)]), fl.Int()) == [9, *range(6)]


def test_an_empty_shard_adds_no_sample(tmp_path):
    write_folder(tmp_path, [("a.tfrecord", b""), ("b.tfrecord", FILES["a.tfrecord"])])
    assert column(tmp_path, fl.Int()) == list(range(6))


def test_only_one_copy_of_an_mds_shard_is_read(tmp_path):
    folder = shutil.copytree(WRITTEN / "mds/gz", tmp_path / "mds")
    (folder / "shard.00001.mds").write_bytes(gzip.decompress((folder / "shard.00001.mds.gz").read_bytes()))
    for source, kind in [(folder, None), (folder / "*", None), (folder, "mds"), (folder / "*", "mds")]:
        assert cells(fl.Dataset(source, format=kind)) == VALUES["mds/gz"]


def test_the_index_says_which_mds_shards_belong(tmp_path, upload, s3):
    first, second, index = write.mds(PAIRS[:2], PAIRS[2:])
    lacking = write_folder(tmp_path / "lacking", [first, index])
    for source in (lacking, upload(lacking)):
        with pytest.raises(
            FileNotFoundError, match=r"index.json: it lists .*shard.00001.mds, which is missing"
        ):
            fl.Dataset(source, storage_options=s3.options)
    assert column(lacking / "*.mds*", fl.Int()) == [0, 1]
    with pytest.warns(fl.DataWarning, match="it does not list old.mds"):
        assert (
            len(fl.Dataset(write_folder(tmp_path / "more", [first, second, index, ("old.mds", first[1])])))
            == 6
        )
    for text, problem in [(b"{", "no index of MDS"), (index[1].replace(b"shard.0", b"../0"), "not within")]:
        with pytest.raises(fl.DataError, match=f"index.json: .*{problem}"):
            fl.Dataset(write_folder(tmp_path / "bad", [first, second, ("index.json", text)]))


def test_a_split_is_chosen_among_mds_folders(tmp_path):
    write_folder(tmp_path / "train", write.mds(PAIRS[:4]))
    write_folder(tmp_path / "val", write.mds(PAIRS[4:]))
    assert column(tmp_path, fl.Int(), split="val") == [4, 5]


def test_another_index_json_is_only_a_file(tmp_path):
    write_folder(tmp_path, [("index.json", json.dumps({"shards": 3}).encode()), ("a.png", PAIRS[0][0])])
    assert column(tmp_path, fl.Bytes("png")) == [PAIRS[0][0]]


def test_some_of_the_files_of_a_mindrecord_dataset_bring_a_warning(tmp_path):
    names = [f"a.mindrecord{at}" for at in range(3)]
    for at, name in enumerate(names):
        write_folder(
            tmp_path, [(name, write.mindrecord(PAIRS[2 * at :][:2], names, at)), (f"{name}.db", b"")]
        )
    assert column(tmp_path / "a.mindrecord*", fl.Int(), format="mindrecord") == list(range(6))
    with pytest.warns(fl.DataWarning, match="one of 3 files .* has only 1"):
        assert column(tmp_path / names[1], fl.Int()) == [2, 3]


def test_old_mindrecord_files_agree_with_their_databases(public_data):
    expected, query = [], "SELECT file_name_0, label_0, PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END FROM INDEXES"
    for path in sorted((public_data / "mindrecord").glob("*[0-9]")):
        with closing(sqlite3.connect(f"file:{path}.db?immutable=1", uri=True)) as index:
            for name, label, start, end in index.execute(f"{query} ORDER BY ROW_ID"):
                expected.append(
                    {
                        "data": path.read_bytes()[16384:][start + 8 : end],
                        "file_name": json.loads(name),
                        "label": label,
                    }
                )
    assert cells(fl.Dataset(public_data / "mindrecord")) == expected
    assert len(column(public_data / "mindrecord", fl.Image())) == len(expected) == 20


def test_the_tfrecord_files_of_torchdata(public_data):
    for name in ("example", "sequence_example"):
        rows = cells(fl.Dataset(public_data / "tfrecord" / f"{name}.tfrecord"))
        assert len(rows) == 4
        for at, row in enumerate(rows):
            numbers = range(10 * at, 10 * at + 10)
            assert (row["x_float"], row["x_byte"]) == (list(numbers), [b"test str"])
            assert row["x_int"] == [10 * number for number in numbers]
