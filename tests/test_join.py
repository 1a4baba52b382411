"""Joining a table to a dataset, and giving the result other fields."""

import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import feedline as fl
from feedline import transforms as T
from support import encode, picture, ranks, valid_steps, write_folder, write_shards, write_tar

ROWS = [{"id": f"{n:05d}", "caption": f'Café "{n}", at\nnight', "score": n / 8} for n in range(104, -1, -1)]
FRAME = pd.DataFrame(ROWS)
FIELDS = {"key": fl.Key(), "text": fl.Text("caption"), "score": fl.Float("score")}
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
FILES = {
    "plain.csv": FRAME.to_csv(index=False).encode(),
    "indexed.csv": FRAME.to_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "german.csv": ("Scores;;\n;;\n" + FRAME.to_csv(index=False, sep=";", decimal=",")).encode(),
    "excel.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "names.csv": FRAME.assign(id=FRAME.id + ".jpg").to_csv(index=False).encode(),
    "rows.jsonl": JSON_LINES,
    "rows.jsonl.gz": gzip.compress(JSON_LINES),
    "array.json": json.dumps(ROWS, indent=1).encode(),
}


def expected(numbers):
    return [{"key": f"{n:05d}", "text": f'Café "{n}", at\nnight', "score": n / 8} for n in numbers]


@pytest.mark.parametrize("name", FILES)
def test_a_table_as_people_save_it(shards, remote_shards, tmp_path, upload, s3, name):
    folder = write_folder(tmp_path, [(name, FILES[name])])
    for source, table in [(shards, folder / name), (remote_shards, f"{upload(folder)}/{name}")]:
        data = fl.Dataset(source, storage_options=s3.options).join(table, right_on="id").with_fields(FIELDS)
        assert list(data) == list(pickle.loads(pickle.dumps(data))) == expected(range(100))


@pytest.mark.parametrize(
    "table",
    [FRAME, FRAME.to_dict("list"), pa.table(FRAME), FRAME.astype({"id": int})],
    ids=["pandas", "dict", "arrow", "ids that have become numbers"],
)
def test_a_table_in_memory(shards, table):
    data = fl.Dataset(shards).join(table, right_on="id").with_fields(FIELDS)
    assert list(data) == list(pickle.loads(pickle.dumps(data))) == expected(range(100))
    assert data.select(data.column("score") > 12).keys == ["00097", "00098", "00099"]


def test_missing_keys_are_counted_or_dropped(shards):
    data, table = fl.Dataset(shards), FRAME[FRAME.score > 1]
    with pytest.raises(fl.DataError, match=r'9 of 100 samples, such as "00000", have no row.*missing="drop"'):
        data.join(table, right_on="id")
    assert list(data.join(table, right_on="id", missing="drop").with_fields(FIELDS)) == expected(
        range(9, 100)
    )
    assert len(data.select(range(50, 60)).join(table, right_on="id")) == 10
    with pytest.raises(fl.DataError, match=r'100 of 100 .*keys are like "x00104"'):
        data.join(FRAME.assign(id="x" + FRAME.id), right_on="id", missing="drop")
    with pytest.raises(fl.ArgumentError, match=r'no column "ident", only .*"caption".*right_on'):
        data.join(FRAME, right_on="ident")


def test_repeated_keys_are_counted(shards, tmp_path):
    with pytest.raises(fl.DataError, match=r'3 rows repeat a key in "id", such as "00104" in rows 1 and 106'):
        fl.Dataset(shards).join(pd.concat([FRAME, FRAME[:3]]), right_on="id")
    twins = [
        write_tar(tmp_path / name, [("00001.txt", b""), ("00002.txt", b"")]) for name in ("a.tar", "b.tar")
    ]
    with pytest.raises(
        fl.DataError, match=r'b\.tar: 2 samples have a key that an earlier one has, such as "00001"'
    ):
        fl.Dataset(twins).join(FRAME, right_on="id")
    assert fl.Dataset(shards).select([4, 4]).join(FRAME, right_on="id").column("score").tolist() == [0.5, 0.5]


def test_a_join_on_a_member_replaces_members_and_can_be_followed_by_another(tmp_path):
    samples = [{"__key__": str(n), "json": b'{"user": %d}' % (n % 2), "txt": b"old"} for n in range(4)]
    users = {"user": [1, 0], "txt": ["odd", "even"], "unused": [1, 2]}
    data = fl.Dataset(write_shards(tmp_path, samples), (fl.Text(),))
    data = data.join(users, on="json/user", right_on="user", columns=["txt"])
    assert list(data) == [("even",), ("odd",)] * 2
    data = data.join({"txt": ["even", "odd"], "embedding": np.eye(2)}, on="txt").with_fields(None)
    assert sorted(data[0]) == ["__key__", "__url__", "embedding", "json", "txt"]
    assert pickle.loads(pickle.dumps(data)).column("embedding").tolist() == [[1, 0], [0, 1]] * 2


def test_a_joined_label_is_numbered(shards, tmp_path):
    table = FRAME.assign(breed=["pug", "collie", "akita"] * 35)
    data = fl.Dataset(shards, (fl.Int(),)).join(table, right_on="id", label="breed")
    assert (data.classes, data.targets[:3], data[1]) == (["akita", "collie", "pug"], [0, 1, 2], (1,))
    unlabelled = fl.Dataset(write_shards(tmp_path, [{"__key__": "00001", "txt": b""}]), (fl.Int(),))
    table = table.rename(columns={"breed": "label"})
    assert list(unlabelled.join(table, right_on="id", classes=["pug", "akita", "collie"])) == [(2,)]
    assert fl.Dataset(shards).join(table, right_on="id").targets[:3] == [0, 1, 2]


def test_a_joined_dataset_resumes_on_other_ranks_and_knows_its_table(shards):
    fields = {
        "key": fl.Key(),
        "image": fl.Image("jpg", [T.RandomResizedCrop(8)]),
        "label": fl.Int("n"),
        "valid": fl.Valid(),
    }
    table = FRAME.assign(n=range(105))
    data = fl.Dataset(shards).join(table, right_on="id").with_fields(fields)
    options = {"global_batch_size": 12, "shuffle": True}
    whole, first, later = (
        valid_steps(ranks(data, 1, **options)),
        ranks(data, 2, **options),
        ranks(data, 3, **options),
    )
    valid_steps(first, 3)
    for loader in later:
        loader.load_state_dict(first[0].state_dict())
    assert valid_steps(later) == whole[3:]
    other = fl.Dataset(shards).join(table.assign(n=0), right_on="id").with_fields(fields)
    with pytest.raises(fl.StateError):
        fl.Loader(other, **options).load_state_dict(first[0].state_dict())


def test_with_fields_gives_what_opening_with_them_gives(tmp_path):
    image = encode(picture(8, 8))
    rows = b'path,mask,score\na.jpg,m/a.png,"0,5"\nb.jpg,m/b.png,"1,25"\n'
    files = [(name, image) for name in ("a.jpg", "b.jpg", "m/a.png", "m/b.png")] + [("a.csv", rows)]
    source, fields = write_folder(tmp_path, files) / "a.csv", (fl.Image("mask"), fl.Float("score"))
    late = fl.Dataset(source, (fl.Key(),)).select([1]).with_fields(fields)
    for data in (late, pickle.loads(pickle.dumps(late))):
        assert (data[0][0] == fl.Dataset(source, fields)[1][0]).all()
        assert data[0][1] == 1.25
    with pytest.raises(fl.ArgumentError, match="before map"):
        late.map(str).with_fields(fields)
