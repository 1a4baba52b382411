"""Splits, selections, joins and weights so large that they are mapped, and the cache that holds them."""

import hashlib
import json
import os
import pickle
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support import command, numbered, write_shards

COUNT = (1 << 20) + 12345
FROZEN = json.loads((Path(__file__).parent / "frozen" / "large-splits.json").read_text())


def counting():
    return fl.Dataset.from_arrays({"n": np.arange(COUNT)})


def summary(data):
    values = np.array([data[at]["n"] for at in range(0, len(data), 997)], np.int64)
    return [
        len(data),
        fl.Loader(data, 1).state_dict()["dataset"],
        hashlib.sha256(values.tobytes()).hexdigest()[:16],
    ]


def parts():
    data = counting()
    three = data.split([0.2, 0.7, 0.1], seed=3)
    again = data.select(np.arange(COUNT) % 1000 != 5).split([0.9, 0.1])
    return [*three, *again, *three[1].split([0.5, 0.5]), data.select(range(5, COUNT - 5))]


def files_in(cache):
    return {path: path.stat().st_ino for path in Path(cache).glob("*-v1/*") if path.suffix != ".lock"}


@pytest.mark.slow
def test_they_are_those_of_the_release_and_are_made_once(cache):
    assert [summary(part) for part in parts()] == FROZEN
    made = files_in(cache)
    assert [summary(pickle.loads(pickle.dumps(part))) for part in parts()[:2]] == FROZEN[:2]
    assert made
    assert files_in(cache) == made
    for path in made:
        path.write_bytes(path.read_bytes()[:-8] + b"damaged!")
    assert [summary(part) for part in parts()] == FROZEN


@pytest.mark.slow
def test_a_join_and_weights_are_mapped(tmp_path, cache):
    ids = np.arange(COUNT)
    pq.write_table(pa.table({"id": ids}), tmp_path / "data.parquet")

    def joined(factor=None):
        if factor:
            pq.write_table(
                pa.table({"id": ids[::-2], "score": ids[::-2] * factor}), tmp_path / "scores.parquet"
            )
        data = fl.Dataset(tmp_path / "data.parquet").join(
            tmp_path / "scores.parquet", on="id", missing="drop"
        )
        return data.with_fields((fl.Int("score"),))

    first, made = joined(3), files_in(cache)
    assert (first[10], joined()[10], files_in(cache), joined(5)[10]) == ((60,), (60,), made, (100,))
    weighted = counting().resample(ids % 2)
    assert {weighted[at]["n"] % 2 for at in range(0, COUNT, 9973)} == {1}
    mapped = Path("/proc/self/maps").read_text()
    assert f"{cache}/join-v1/" in mapped
    assert f"{cache}/mapped-v1/" in mapped


def usage(*arguments):
    return json.loads(command("cache", *arguments, "--json")[0])


def test_the_indexes_keep_to_their_budget(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_INDEX_CACHE_BYTES", str(10 * 4096))
    shards = sorted(write_shards(tmp_path, numbered(30), [1] * 30).iterdir())
    opened = [fl.Dataset(shard, (fl.Int("cls"),)) for shard in shards]
    assert 5 <= usage()["indexes"]["items"] <= 10
    assert [data[0] for data in opened] == [(number,) for number in range(30)]


def test_the_command_shows_and_prunes(remote_shards, s3, cache):
    def read():
        data = fl.Dataset(remote_shards, (fl.Bytes("jpg"),), storage_options=s3.options, cache=True)
        return list(fl.Loader(data, 50))

    expected, shown = read(), usage()
    assert shown["pages"]["bytes"] > 0 < shown["indexes"]["items"]
    assert "indexes" in command("cache")[0]
    (mine := Path(cache) / "notes-v2").mkdir()
    (mine / "keep.txt").write_text("not feedline's")
    for old in [*Path(cache).glob("index-v1/*"), mine / "keep.txt"]:
        os.utime(old, (time.time() - 86400 * 9,) * 2)
    assert usage("--older-than", 10)["freed"] == 0
    after = usage("--older-than", 8)
    assert (after["indexes"]["items"], after["pages"]) == (0, shown["pages"])
    assert usage(cache, "--prune", 0)["pages"] == {"items": 0, "bytes": 0}
    assert (read(), (mine / "keep.txt").exists()) == (expected, True)
