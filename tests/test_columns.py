"""`column`, `keys`, `targets`, and the fields' defaults."""

import json
import math

import numpy as np
import pytest

import feedline as fl
from support import npy, write_folder, write_shards, write_zip

SAMPLES = [
    {
        "__key__": f"{n:03d}",
        "bin": bytes(30_000),
        "cls": b"%d" % (n % 3),
        "json": json.dumps(
            {"score": n / 4, "id": f"{n:03d}", "ok": n % 2 == 0, "box": [n, 1], "tags": ["a"] * (n % 3)}
            | ({"rare": n} if n % 5 else {})
        ).encode(),
        "npy": npy(np.full(2, n, np.float16)),
        "txt": f"caption {n}".encode(),
    }
    for n in range(40)
]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("scored"), SAMPLES, [25, 15])


@pytest.mark.parametrize(
    ("member", "dtype", "value"),
    [
        ("cls", np.int64, lambda n: n % 3),
        ("json/score", np.float64, lambda n: n / 4),
        ("json/ok", bool, lambda n: n % 2 == 0),
        ("json/id", object, lambda n: f"{n:03d}"),
        ("json/box", np.int64, lambda n: [n, 1]),
        ("json/tags", object, lambda n: ["a"] * (n % 3)),
        ("json", object, lambda n: json.loads(SAMPLES[n]["json"])),
        ("npy", np.float16, lambda n: [n, n]),
        ("txt", object, lambda n: f"caption {n}"),
        ("__key__", object, lambda n: f"{n:03d}"),
    ],
)
def test_a_column_has_each_samples_value_in_a_fitting_type(scored, member, dtype, value):
    data = fl.Dataset(scored, (fl.Bytes("bin"),))
    for _ in range(2):
        column = data.column(member)
        assert (column.dtype, column.tolist()) == (dtype, [value(n) for n in range(40)])
    assert data.select([30, 3, 3]).column(member).tolist() == [value(3), value(3), value(30)]


def test_a_column_is_whole_on_every_rank_and_selects(scored, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    data = fl.Dataset(scored, (fl.Key(),))
    assert data.select(data.column("json/score") > 9).keys == ["037", "038", "039"]
    assert data.targets == [n % 3 for n in range(40)]
    assert data.column("__url__")[25].endswith("part-01.tar")


def test_a_missing_value_is_an_error_with_a_count_unless_there_is_a_default(scored):
    data = fl.Dataset(scored)
    with pytest.raises(fl.MissingFieldError, match=r"part-00\.tar: 000: .*8 of 40 samples.*default="):
        data.column("json/rare")
    assert data.column("json/rare", default=-1)[:3].tolist() == [-1, 1, 2]
    assert math.isnan(data.column("json/rare", default=np.nan)[5])
    with pytest.raises(fl.MissingFieldError, match=r"nor has any other sample.*\"txt\""):
        data.column("text")
    with pytest.raises(fl.ArgumentError, match="fit in int64"):
        data.column("json/score", int)
    assert not hasattr(fl.Dataset.from_arrays({"x": [1, 2]}, {"x": fl.Float("x")}), "targets")


def test_a_column_from_a_bucket_spares_the_other_members_and_is_cached(scored, upload, proxy, cache):
    data = fl.Dataset(upload(scored), storage_options=proxy.options)
    proxy.take_shard_reads()
    assert data.column("json/score").sum() == 195
    assert 0 < sum(read.size for read in proxy.take_shard_reads()) < 40 * 2000
    assert data.column("json/score").sum() == 195
    assert not proxy.take_shard_reads()


@pytest.mark.parametrize("kind", ["tar", "folder", "zip"])
def test_a_cached_column_does_not_outlive_its_files(tmp_path, kind, cache):
    for digit in "12":
        samples = [{"__key__": key, "json": b'{"x": %s}' % digit.encode()} for key in "ab"]
        files = [(f"{one['__key__']}.json", one["json"]) for one in samples]
        write = {"tar": write_shards, "folder": write_folder, "zip": write_zip}[kind]
        source = write(tmp_path / ("a.zip" if kind == "zip" else "a"), samples if kind == "tar" else files)
        assert fl.Dataset(source).column("json/x").tolist() == [int(digit)] * 2


def test_the_columns_of_a_list_and_of_arrays(tmp_path):
    rows = "path;label;score;zip\na.jpg;cat;0,5;01234\nb.jpg;dog;1.234,5;20095\nc.jpg;cat;n/a;10115\n"
    files = [("a.jpg", b""), ("b.jpg", b""), ("c.jpg", b""), ("list.csv", rows.encode())]
    data = fl.Dataset(write_folder(tmp_path, files) / "list.csv")
    assert (data.keys, data.targets, data.classes) == (["a", "b", "c"], [0, 1, 0], ["cat", "dog"])
    assert data.column("score", default=0).tolist() == [0.5, 1234.5, 0]
    assert data.column("zip").tolist() == ["01234", "20095", "10115"]
    assert data.column("cls", str).tolist() == ["0", "1", "0"]
    held = fl.Dataset.from_arrays({"x": np.arange(3, dtype=np.float32), "name": ["a", None, "c"]})
    assert held.column("x").dtype == np.float32
    assert held.column("name", default="").tolist() == ["a", "", "c"]


def test_defaults_stand_in_for_missing_null_and_empty_values(tmp_path):
    full = {"cls": b"2", "json": b'{"x": 0.5}', "npy": npy(np.ones(2, np.float32)), "txt": b"a"}
    samples = [
        {"__key__": "a", **full},
        {"__key__": "b", "cls": b"", "json": b'{"x": null}'},
        {"__key__": "c", "x": b""},
    ]
    fields = (
        fl.Int(default=-1),
        fl.Float("json/x", default=2.5),
        fl.Array(length=2, default=7),
        fl.Text(default="无"),
    )
    data = fl.Dataset(write_shards(tmp_path, samples), fields)
    ((labels, xs, arrays, texts),) = fl.Loader(data, 3)
    assert (labels.tolist(), xs.tolist(), texts) == ([2, -1, -1], [0.5, 2.5, 2.5], ["a", "无", "无"])
    assert arrays.tolist() == [[1, 1], [7, 7], [7, 7]]
    assert (data.targets, data.classes) == ([2, -1, -1], ["0", "1", "2"])
    assert list(fl.Dataset.from_arrays(([1, None],), (fl.Int(default=9),))) == [(1,), (9,)]


def test_a_list_may_have_unlabelled_rows_if_the_label_has_a_default(tmp_path):
    files = [(f"{name}.jpg", b"") for name in "abc"] + [
        ("a.csv", b"path,label\na.jpg,\nb.jpg,dog\nc.jpg,N/A\n")
    ]
    data = fl.Dataset(write_folder(tmp_path, files) / "a.csv", (fl.Int(default=-1),))
    assert (list(data), data.classes) == ([(-1,), (0,), (-1,)], ["dog"])


def test_a_default_must_fit_and_hides_no_typo(scored):
    for dtype, default in [("uint8", -1), ("int64", 0.5), ("int64", "1")]:
        with pytest.raises(fl.ArgumentError, match="default"):
            fl.Int("cls", dtype, default=default)
    with pytest.warns(fl.DataWarning, match='no sample has the member "clz"'):
        fl.Dataset(scored, (fl.Int("clz", default=0),))
