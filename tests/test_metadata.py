"""Fields for what describes a sample: paths into JSON, and tags."""

import json
import pickle

import numpy as np
import pytest

import feedline as fl
from support import write_tar

NOTE = {"skipped": [{"label": 9}], "Label": 3, "meta": {"name": 'a "b" 猫', "box": [1.5, 2], "none": None}}


def shard(tmp_path, name, contents, fields):
    files = [(f"{number}.{name}", content.encode()) for number, content in enumerate(contents)]
    return fl.Dataset(write_tar(tmp_path / "a.tar", files), fields)


def test_every_field_reads_a_path_into_json(tmp_path):
    fields = (
        fl.Int("json/label"),
        fl.Text("json/meta/name"),
        fl.Json("json/meta/name"),
        fl.Float("json/meta/box/0"),
    )
    data = shard(
        tmp_path, "json", [json.dumps(NOTE)], (*fields, fl.Json("json/meta"), fl.Array("json/meta/box"))
    )
    *values, box = data[0]
    assert (values, box.tolist()) == ([3, 'a "b" 猫', 'a "b" 猫', 1.5, NOTE["meta"]], [1.5, 2])
    assert data.classes == ["0", "1", "2", "3"]
    assert fl.Dataset(tmp_path / "a.tar", [fl.Bytes("json/meta/box")])[0] == (b"[1.5, 2]",)


@pytest.mark.parametrize("path", ["size", "meta/none", "meta/box/2", "label/0", "meta/box/first"])
def test_a_path_that_leads_nowhere_is_a_missing_field(tmp_path, path):
    with pytest.raises(fl.MissingFieldError, match=f'0.json: it has no value at "{path}"'):
        shard(tmp_path, "json", [json.dumps(NOTE)], [fl.Json(f"json/{path}")])[0]


def test_damage_after_the_value_is_an_error(tmp_path):
    with pytest.raises(fl.DataError, match="not valid JSON"):
        shard(tmp_path, "json", ['{"label": 12, "wid'], [fl.Int("json/label")])[0]


def test_a_member_with_the_whole_name_wins():
    data = fl.Dataset.from_arrays({"a": ['{"b": 1}'], "a/b": np.array([2])}, [fl.Int("a/b")])
    assert data[0] == (2,)


@pytest.mark.parametrize(
    ("texts", "separator"),
    [
        (["sun fog", "", "rain\n"], None),
        (["sun, fog", " ", "rain;"], None),
        (['["sun", "fog"]', "[]", "['rain']"], None),
        (["sun/fog/sun", "", "rain"], "/"),
    ],
)
def test_tags_give_a_zero_or_a_one_for_each_class(tmp_path, texts, separator):
    data = shard(tmp_path, "tags", texts, [fl.Tags("tags", separator=separator)])
    for copy in (data, pickle.loads(pickle.dumps(data.select([0, 1, 2])))):
        ((rows,),) = fl.Loader(copy, 3)
        assert (copy.classes, rows.dtype) == (["fog", "rain", "sun"], np.float32)
        assert rows.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_numbers_as_tags_stand_for_themselves(tmp_path):
    data = shard(tmp_path, "json", ['{"tags": [10, 2]}', '{"tags": "02"}'], [fl.Tags("json/tags")])
    assert [np.flatnonzero(row).tolist() for (row,) in data] == [[2, 10], [2]]


def test_given_classes_set_the_order_and_refuse_others(tmp_path):
    data = shard(tmp_path, "tags", ["sun", "hail"], [fl.Tags("tags", ["sun", "fog"])])
    assert data[0][0].tolist() == [1, 0]
    with pytest.raises(fl.DataError, match=r'1\.tags: "hail" is not among the classes'):
        data[1]


def test_spaces_among_commas_need_a_separator(tmp_path):
    with pytest.raises(fl.DataError, match=r"0\.tags: it is unclear.*separator="):
        shard(tmp_path, "tags", ["heavy rain, sun"], [fl.Tags("tags")])
    assert shard(tmp_path, "tags", ["heavy rain, sun"], [fl.Tags("tags", separator=",")]).classes == [
        "heavy rain",
        "sun",
    ]
