"""Parquet and Arrow files, held against the libraries that wrote them."""

import datetime
import decimal
import math
import pickle

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support import command, encode, opened, picture

ROWS = 50
NUMBERS = range(ROWS)
PNGS = [encode(picture(12, 10, at), "PNG") for at in NUMBERS]


def with_nulls(values, kind=None):
    return pa.array([None if at % 7 == 3 else value for at, value in enumerate(values)], kind)


def every_type():
    moments = [datetime.datetime(2020, 1, 1, 1, 2, 3, 4000) + datetime.timedelta(days=n) for n in NUMBERS]
    integers = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]
    return pa.table(
        {kind: with_nulls(NUMBERS, kind) for kind in integers}
        | {kind: with_nulls([n / 4 for n in NUMBERS], kind) for kind in ("float32", "float64")}
        | {
            "half": pa.array(np.arange(ROWS, dtype=np.float16)),
            "huge": with_nulls([2**64 - 1 - n for n in NUMBERS], "uint64"),
            "flag": with_nulls([n % 2 == 0 for n in NUMBERS]),
            "Text": with_nulls([f'línea\n"{n}"' * (n % 5) for n in NUMBERS]),
            "long": with_nulls([str(n) for n in NUMBERS], pa.large_string()),
            "blob": with_nulls([bytes([n, 255]) * n for n in NUMBERS]),
            "fixed": with_nulls([bytes([n] * 3) for n in NUMBERS], pa.binary(3)),
            "kind": with_nulls(["ab"[n % 2] for n in NUMBERS]).dictionary_encode(),
            "price": with_nulls([decimal.Decimal(n - 9) / 100 for n in NUMBERS], pa.decimal128(9, 2)),
            "day": with_nulls([moment.date() for moment in moments]),
            "time": with_nulls([moment.time() for moment in moments]),
            "moment": with_nulls(moments),
            "zoned": with_nulls(moments, pa.timestamp("ms", "+02:00")),
            "span": with_nulls([moment - moments[9] for moment in moments]),
            "list": with_nulls([[n, None, 1][: n % 4] for n in NUMBERS]),
            "grid": pa.array([[[n, 1], [2, 3]] for n in NUMBERS], pa.list_(pa.list_(pa.int16(), 2), 2)),
            "struct": with_nulls([{"A": n, "b": {"c": [str(n)]} if n % 2 else None} for n in NUMBERS]),
            "turns": with_nulls([[{"role": "user", "n": n}] * (n % 3) for n in NUMBERS]),
            "map": with_nulls([[("k", n)] for n in NUMBERS], pa.map_(pa.string(), pa.int32())),
            "nothing": pa.nulls(ROWS),
        }
    )


def values(data):
    return [{name: value for name, value in row.items() if not name.startswith("__")} for row in data]


def comparable(value):
    """Keeps types apart, and makes a NaN equal to itself."""
    if isinstance(value, dict):
        return {name: comparable(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(comparable, value))
    if isinstance(value, float):
        return "nan" if math.isnan(value) else (float, value, math.copysign(1, value))
    if hasattr(value, "to_datetime64"):
        return comparable(value.to_datetime64() if value.nanosecond else value.to_pydatetime())
    return type(value), value


def as_python(cell):
    """A time beyond the years of `datetime` is NumPy's."""
    try:
        return cell.as_py()
    except OverflowError:
        if isinstance(cell, pa.StructScalar):
            return {name: as_python(inner) for name, inner in cell.items()}
        return np.datetime64(cell.value, cell.type.unit)


def assert_equal(data, table):
    rows = zip(*(map(as_python, column) for column in table.columns), strict=True)
    assert comparable(values(data)) == comparable(
        [dict(zip(table.column_names, row, strict=True)) for row in rows]
    )


def read(source, **fields):
    (batch,) = fl.Loader(fl.Dataset(source, fields), 10_000)
    return batch


@pytest.mark.slow
def test_the_files_of_other_writers_give_pyarrows_values(public_data):
    paths = sorted((public_data / "parquet").glob("*.parquet"))
    assert len(paths) > 25
    # pyarrow refuses the first, the second has no rows, and the third has dates that pyarrow gets wrong.
    special = ("incorrect_map_schema", "column_chunk_key_value_metadata", "int96_from_spark")
    for path in (path for path in paths if path.stem not in special):
        assert_equal(fl.Dataset(path), pq.read_table(path))


def test_the_late_dates_of_spark_do_not_wrap_round(public_data):
    moments = [row["a"] for row in fl.Dataset(public_data / "parquet" / "int96_from_spark.parquet")]
    assert moments[0] == datetime.datetime(2024, 1, 1, 20, 34, 56, 123456)
    assert (moments[2], moments[5]) == (datetime.datetime(9999, 12, 31, 3), np.datetime64("290000-12-30T23"))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_type_with_every_codec(tmp_path, codec, version):
    path = tmp_path / "a.parquet"
    pq.write_table(every_type(), path, row_group_size=17, compression=codec, data_page_version=version)
    assert_equal(fl.Dataset(path), pq.read_table(path))


@pytest.mark.parametrize(
    "encodings",
    [
        {"int64": "DELTA_BINARY_PACKED", "Text": "DELTA_BYTE_ARRAY", "float32": "BYTE_STREAM_SPLIT"},
        {"int32": "BYTE_STREAM_SPLIT", "blob": "DELTA_LENGTH_BYTE_ARRAY", "flag": "RLE"},
    ],
)
def test_encodings(tmp_path, encodings):
    pq.write_table(every_type(), tmp_path / "a.parquet", use_dictionary=False, column_encoding=encodings)
    assert_equal(fl.Dataset(tmp_path), every_type())


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=17)


ARROW_WRITERS = {"stream": write_stream} | {
    codec: lambda table, path, codec=codec: pyarrow.feather.write_feather(table, path, codec, chunksize=17)
    for codec in ("uncompressed", "lz4", "zstd")
}


@pytest.mark.parametrize("kind", ARROW_WRITERS)
def test_every_type_in_arrow_files(tmp_path, kind):
    ARROW_WRITERS[kind](every_type(), tmp_path / "a.arrow")
    assert_equal(fl.Dataset(tmp_path), every_type())


def test_a_table_in_memory():
    data = fl.Dataset(every_type())
    assert_equal(data, every_type())
    assert_equal(pickle.loads(pickle.dumps(data)), every_type())
    with pytest.raises(TypeError, match="from_arrays"):
        fl.Dataset(every_type().select(["int8"]).to_pandas())


@pytest.mark.parametrize("write", [pq.write_table, write_stream], ids=["parquet", "arrow"])
def test_fields_read_columns_and_paths_into_them(tmp_path, write):
    path = tmp_path / ("a.arrow" if write is write_stream else "a.parquet")
    write(every_type(), path)
    batch = read(
        path,
        key=fl.Key(),
        number=fl.Int("int16", default=-1),
        inner=fl.Int("struct/a", default=-2),
        text=fl.Text("text", default="?"),
        kind=fl.Text("kind", default=""),
        half=fl.Float("half"),
        grid=fl.Array("grid"),
    )
    assert batch["key"][:2] == ["a/0", "a/1"]
    assert batch["number"][:5].tolist() == [0, 1, 2, -1, 4]
    assert batch["inner"][:5].tolist() == [0, 1, 2, -2, 4]
    assert batch["text"][:4] == ["", 'línea\n"1"', 'línea\n"2"' * 2, "?"]
    assert batch["kind"][:4] == ["a", "b", "a", ""]
    assert batch["half"].tolist() == list(NUMBERS)
    assert batch["grid"].dtype == np.int16
    assert batch["grid"].tolist() == every_type()["grid"].to_pylist()
    with pytest.raises(fl.DataError, match=r"a/3.*int16.*default"):
        read(path, number=fl.Int("int16"))
    with pytest.raises(fl.DataError, match=r"absent.*int8"):
        read(path, number=fl.Int("absent"))


def hub_dataset():
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["ant", "bee", "cat"])}
    columns = {"image": [{"bytes": png, "path": None} for png in PNGS], "label": [n % 3 for n in NUMBERS]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def as_parquet(folder):
    hub_dataset().to_parquet(folder / "data" / "train-00000-of-00001.parquet")
    return folder


def saved(folder):
    hub_dataset().save_to_disk(folder, num_shards=3)
    return folder


@pytest.mark.parametrize(
    "make",
    [as_parquet, saved, lambda folder: hub_dataset(), lambda folder: datasets.load_from_disk(saved(folder))],
    ids=["parquet", "save_to_disk", "in memory", "mapped"],
)
def test_the_images_and_class_labels_of_hugging_face(tmp_path, make):
    (tmp_path / "data").mkdir() if make is as_parquet else None
    data = fl.Dataset(make(tmp_path), (fl.Image(layout="HWC"), fl.Int()))
    ((images, labels),) = fl.Loader(data, ROWS)
    assert data.classes == ["ant", "bee", "cat"]
    assert np.array_equal(images, [opened(png) for png in PNGS])
    assert labels.tolist() == [n % 3 for n in NUMBERS]


def test_a_changed_dataset_gives_its_changed_rows(tmp_path):
    loaded = datasets.load_from_disk(saved(tmp_path))
    for changed in loaded.shuffle(1), loaded.select(range(5, 9)), loaded.rename_column("label", "kind"):
        assert_equal(fl.Dataset(changed), changed.with_format("arrow")[:])


def test_a_saved_dataset_dict_takes_a_split(tmp_path):
    datasets.DatasetDict(train=hub_dataset(), test=hub_dataset().select(range(4))).save_to_disk(tmp_path)
    assert [len(fl.Dataset(tmp_path, split=split)) for split in ("train", "test")] == [ROWS, 4]
    with pytest.raises(fl.Error, match="split="):
        fl.Dataset(tmp_path)


def test_the_bytes_of_a_sound(tmp_path):
    pq.write_table(pa.table({"audio": [{"bytes": b"RIFF", "path": "a.wav"}]}), tmp_path / "a.parquet")
    batch = read(tmp_path, sound=fl.Bytes("audio"), path=fl.Text("audio/path"))
    assert (batch["sound"], batch["path"]) == ([b"RIFF"], ["a.wav"])


def test_a_picture_that_is_only_a_path_says_so(tmp_path):
    image = pa.array([{"bytes": None, "path": "a.png"}], datasets.Image().pa_type)
    pq.write_table(pa.table({"image": image}), tmp_path / "a.parquet")
    with pytest.raises(fl.DataError, match=r"a/0\.image.*only the path.*save_to_disk"):
        read(tmp_path, image=fl.Image())


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_the_names_in_a_label_column_are_numbered(tmp_path, ending):
    frame = pa.table(
        {"text": ["a b", "c d", "e f"], "label": ["pos", "neg", "pos"], "stars": [4, 0, 2]}
    ).to_pandas()
    path = tmp_path / f"a.{ending}"
    writers = {"parquet": frame.to_parquet, "csv": lambda path: frame.to_csv(path, index=False)}
    writers.get(ending, lambda path: frame.to_json(path, orient="records", lines=True))(path)
    fields = (fl.Text("label"), fl.Int())
    plain, data = fl.Dataset(path, (fl.Text("text"),)), fl.Dataset(path, fields)
    for same in data, pickle.loads(pickle.dumps(data)), plain.with_fields(fields):
        assert (same.classes, list(same)) == (["neg", "pos"], [("pos", 1), ("neg", 0), ("pos", 1)])
    assert fl.Loader(data, 1).state_dict() == fl.Loader(plain, 1).state_dict()
    assert fl.Dataset(path, fields, classes=["pos", "neg"]).targets == [0, 1, 0]
    assert fl.Dataset(path, fields, label="stars").targets == [4, 0, 2]
    with pytest.raises(fl.ArgumentError, match=r'no column "kind".*label='):
        fl.Dataset(path, fields, label="kind")
    command("pack", path, tmp_path / "out", "--label=label", "--no-shuffle")
    packed = fl.Dataset(tmp_path / "out", fields)
    assert (packed.classes, list(packed)) == (data.classes, list(data))


def test_hive_partitions_are_columns(tmp_path):
    table = pa.table({"n": [0, 1, 2], "year": [2023, 2023, 2024], "place": ["a/b c", "z", None]})
    pq.write_to_dataset(table, tmp_path, ["year", "place"], basename_template="part-{i}.parquet")
    (tmp_path / "_SUCCESS").touch()
    data = fl.Dataset(tmp_path)
    assert_equal(data, table)
    assert len(set(data.keys)) == 3
    assert data.column("year").tolist() == [2023, 2023, 2024]


def test_a_program_that_read_the_files_whole_still_does(tmp_path):
    for name in "ab":
        pq.write_table(every_type(), tmp_path / f"{name}.parquet")
    assert read(tmp_path, file=fl.Bytes("parquet"))["file"] == [
        (tmp_path / f"{name}.parquet").read_bytes() for name in "ab"
    ]


def test_a_repository_on_the_hub(tmp_path, hub):
    (tmp_path / "data").mkdir()
    content = (as_parquet(tmp_path) / "data" / "train-00000-of-00001.parquet").read_bytes()
    hub.push(
        "datasets/owner/pets", {f"data/{name}-00000-of-00001.parquet": content for name in ("train", "test")}
    )
    data = fl.Dataset("hf://datasets/owner/pets", (fl.Bytes("image"),), split="train")
    assert [png for (batch,) in fl.Loader(data, 8) for png in batch] == PNGS
    assert data.classes == ["ant", "bee", "cat"]


def test_preview_and_train(tmp_path):
    source = saved(tmp_path / "saved")
    command("preview", source, "--out", tmp_path / "sheet.png")
    assert opened((tmp_path / "sheet.png").read_bytes()).width > 100
    command(
        "train",
        "--data_url",
        source,
        "--train_url",
        tmp_path / "run",
        "--epochs=1",
        "--image_size=16",
        "--model=mnist",
    )
    assert any((tmp_path / "run").iterdir())


def damaged_group(path):
    """The second of five row groups fails its checksum."""
    table = pa.table({"text": [f"row {n}" for n in NUMBERS]})
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, path, row_group_size=10, write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(b"row 13", b"row 31"))
    return fl.Dataset(path, (fl.Text("text"), fl.Valid()))


def test_a_damaged_page_is_an_error_with_its_place(tmp_path):
    with pytest.raises(fl.DataError, match=r"a\.parquet.*rows 10 to 19, at bytes \d+\.\.\d+, are damaged"):
        list(fl.Loader(damaged_group(tmp_path / "a.parquet"), 5))
    assert "50 samples checked, 10 bad" in command("verify", tmp_path, status=1)[0]


def test_a_damaged_page_is_skipped_on_request(tmp_path):
    with pytest.warns(fl.DataWarning):
        batches = list(fl.Loader(damaged_group(tmp_path / "a.parquet"), 5, on_error="skip"))
    kept = [text for texts, valid in batches for text, is_valid in zip(texts, valid, strict=True) if is_valid]
    assert kept == [f"row {n}" for n in NUMBERS if n // 10 != 1]


@pytest.mark.parametrize("write", [pq.write_table, *ARROW_WRITERS.values()], ids=["parquet", *ARROW_WRITERS])
def test_no_damage_ends_in_a_crash(tmp_path, write):
    ending, rng = "parquet" if write is pq.write_table else "arrow", np.random.default_rng(0)
    write(every_type().slice(0, 9), tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    for number in range(60):
        path, content = tmp_path / f"{number}.{ending}", bytearray(whole)
        if is_cut := number < 10:
            del content[rng.integers(1, len(content)) :]
        else:
            content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            list(fl.Dataset(path))
            problem = None
        except fl.DataError as error:
            problem = str(error)
        assert path.name in problem if problem else not is_cut


def test_a_unit_that_is_too_large_says_how_to_rewrite_it(tmp_path):
    table = pa.table({"blob": [bytes([n]) * 100_000 for n in NUMBERS], "n": NUMBERS})
    pq.write_table(table, tmp_path / "a.parquet", dictionary_pagesize_limit=1 << 30)
    with pytest.raises(ValueError, match=r'a\.parquet.*"blob".*memory_limit.*row_group_size'):
        fl.Loader(fl.Dataset(tmp_path, (fl.Bytes("blob"),)), 2, memory_limit=1 << 20)
    assert len(list(fl.Loader(fl.Dataset(tmp_path, (fl.Int("n"),)), 2, memory_limit=1 << 20))) == 25
