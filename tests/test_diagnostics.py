"""`loader.stats()`, its sentence, the trace and `feedline bench`.

Each stage in turn is made far slower than the others, so that no verdict rests on a close timing.
"""

import json
import os
import time

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support import command, encode, finish, picture, python, training_fields, write_shards


def drained(loader, step=0.0):
    for _ in loader:
        if step:
            time.sleep(step)
    stats = loader.stats()
    assert stats["advice"].count(". ") == 0
    return stats


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    photo = encode(picture(1200, 900), quality=95)
    samples = [{"__key__": str(n), "jpg": photo, "cls": b"0"} for n in range(24)]
    return write_shards(tmp_path_factory.mktemp("heavy"), samples)


def through(proxy, url, **more):
    return fl.Dataset(url, training_fields(), storage_options=proxy.options, **more)


def test_slow_storage(proxy, remote_shards):
    data = through(proxy, remote_shards)
    proxy.rule = lambda request: time.sleep(1)
    stats = drained(fl.Loader(data, 25))
    assert (stats["bottleneck"], stats["retries"]) == ("storage", 0)
    assert stats["advice"].startswith("Storage is the bottleneck")
    assert "set cache" in stats["advice"]


def test_slow_decoding(heavy):
    data = fl.Dataset(heavy, (fl.Image("jpg", [T.RandomRotation(9, "bicubic"), T.Resize((8, 8))]),))
    stats = drained(fl.Loader(data, 4, threads=1))
    assert (stats["bottleneck"], stats["threads"]) == ("decoding", 1)
    assert ("raise threads from 1" in stats["advice"]) == (fl.Loader(data, 4).stats()["threads"] > 1)
    assert "draft=True" in drained(fl.Loader(data, 4))["advice"]


@pytest.mark.parametrize("kind", ["map", "decode", "sequence"])
def test_a_slow_function(shards, kind):
    def slow(value):
        time.sleep(0.005)
        return value

    class Slow:
        def __len__(self):
            return 100

        def __getitem__(self, index):
            return (slow(index),)

    data = {
        "map": lambda: fl.Dataset(shards, training_fields()).map(slow),
        "decode": lambda: fl.Dataset(shards, (fl.Field("cls", slow),)),
        "sequence": lambda: fl.Dataset.from_sequence(Slow(), (fl.Int("cls"),)),
    }[kind]()
    stats = drained(fl.Loader(data, 25))
    assert (stats["bottleneck"], stats["function_seconds"] >= 0.5) == ("functions", True)
    assert stats["advice"].startswith("Your function is the bottleneck")


def test_a_slow_consumer(shards):
    loader = fl.Loader(fl.Dataset(shards, training_fields()), 20)
    assert (loader.stats()["bottleneck"], loader.stats()["samples_per_second"]) == (None, 0)
    stats = drained(loader, step=1)
    assert (stats["bottleneck"], stats["function_seconds"]) == ("consumer", 0)
    assert "no loader setting" in stats["advice"]
    parts = [stats[f"{name}_seconds"] for name in ("wait", "function", "handover", "consumer")]
    assert sum(parts) == pytest.approx(stats["seconds"]) == pytest.approx(100 / stats["samples_per_second"])


def test_samples_too_light_for_their_batch():
    stats = drained(fl.Loader(fl.Dataset.from_arrays((np.arange(20_000),)), 1))
    assert (stats["bottleneck"], "raise batch_size" in stats["advice"]) == ("handover", True)


def test_requests_retries_and_cache_hits_are_each_loaders_own(proxy, remote_shards, tmp_path):
    data, seen = through(proxy, remote_shards, cache=tmp_path), []
    proxy.rule = lambda request: seen.append(request) or (503 if len(seen) <= 2 else None)
    first, second = (drained(fl.Loader(data, 25)) for _ in range(2))
    assert (first["requests"], first["retries"] >= 2, first["bytes_read"] > 0) == (len(seen), True, True)
    assert (second["requests"], second["bytes_read"], second["cache_hits"] > 0) == (0, 0, True)


def test_the_trace_has_every_stage_of_every_step(remote_shards, s3, tmp_path):
    data = fl.Dataset(remote_shards, training_fields(), storage_options=s3.options).map(dict)
    with pytest.raises(fl.ArgumentError, match="trace=True"):
        fl.Loader(data, 25).save_trace(tmp_path / "trace.json")
    loader = fl.Loader(data, 25, threads=2, trace=True)
    stats = drained(loader)
    loader.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    for name in ("plan", "decode", "wait", "your functions", "hand over"):
        assert {span["args"]["step"] for span in spans if span["name"] == name} == {0, 1, 2, 3}
    assert {event["tid"] for event in events} == {event["tid"] for event in events if event["ph"] == "M"}
    for track in {span["tid"] for span in spans}:
        times = [
            time for span in spans if span["tid"] == track for time in (span["ts"], span["ts"] + span["dur"])
        ]
        assert times == sorted(times)
    begun, ended = ([event["id"] for event in events if event["ph"] == phase] for phase in "be")
    assert (begun, len(begun)) == (ended, stats["reads"])


def test_the_bench_command(heavy, remote_shards, bulky, s3, tmp_path):
    out, _ = command("bench", heavy, "--batch-size", 4, "--threads", 1, "--trace", tmp_path / "trace.json")
    assert all(words in out for words in ["24 samples in", "s decoding", "Decoding is the bottleneck"])
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    def bench(*arguments):
        return json.loads(command("bench", *arguments, "--json", env=s3.environment)[0])

    stats = bench(heavy, "--epochs", 2, "--image_cache", "1GB", "--draft", "--augment", "none")
    assert (stats["samples"], stats["image_cache_hits"]) == (48, 24)
    stats = bench(remote_shards, "--step", 2, "--size", 8, "--batch_size", 20)
    assert (stats["bottleneck"], stats["requests"] > 0, stats["first_batch_seconds"] > 0) == (
        "consumer",
        True,
        True,
    )
    assert bench(bulky, "--seconds", 0)["samples"] == 64
    assert "number of seconds" in command("bench", heavy, "--step=-1", status=2)[1]


@pytest.mark.parametrize(
    ("variables", "sharers"),
    [
        ({}, 1),
        ({"LOCAL_WORLD_SIZE": "2"}, 2),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 2),
        ({"RANK_SIZE": "2"}, 2),
        ({"RANK_SIZE": "2", "MA_NUM_HOSTS": "2"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "2", "SLURM_CPUS_ON_NODE": "2"}, 2),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "1", "SLURM_CPUS_ON_NODE": "8"}, 1),
    ],
)
def test_the_threads_are_this_ranks_share_of_the_cores(variables, sharers):
    if len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2:
        pytest.skip("it takes two cores, and affinity")
    code = """
        import os
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        print(fl.Loader(fl.Dataset.from_arrays(([1],)), 1, world_size=1).stats()["threads"])
    """
    assert int(finish(python(code, env=variables))[0]) == 2 // sharers
