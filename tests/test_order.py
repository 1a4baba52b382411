"""The order's promises, through real shards, threads and augmentation, as seeded property tests."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import feedline as fl
from support import labels, numbered, ranks, rows, training_fields, valid_steps, write_shards

SAMPLES = numbered(160)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


@pytest.fixture(scope="module")
def open_layout(tmp_path_factory):
    root = tmp_path_factory.mktemp("layouts")
    return lambda sizes: fl.Dataset(
        write_shards(Path(tempfile.mkdtemp(dir=root)), SAMPLES, sizes), training_fields()
    )


layouts = st.lists(st.integers(0, 3) | st.integers(0, 40), min_size=1, max_size=4).filter(sum)
jobs = st.fixed_dictionaries(
    {
        "global_batch_size": st.sampled_from([1, 2, 3, 6, 8, 12, 16]),
        "shuffle": st.sampled_from([True, True, False]),
        "seed": st.integers(0, 2**64 - 1),
        "block_size": st.none() | st.integers(1, 12),
        "last_batch": st.sampled_from(["short", "drop", "pad"]),
    }
)
views = st.sampled_from(
    [
        lambda data: data,
        lambda data: data.split([0.7, 0.3], seed=1)[0],
        lambda data: data.select(range(0, len(data), 2)),
        lambda data: fl.mix([data, data.select([0])], [3, 1], epoch_size=45),
    ]
)
threads = st.integers(1, 5)


def worlds(job):
    return [size for size in range(1, 17) if job["global_batch_size"] % size == 0]


def assume_a_step(data, job):
    assume(job["last_batch"] != "drop" or len(data) >= job["global_batch_size"])


@seeded
@given(layouts, jobs, threads, st.data())
@pytest.mark.slow
def test_each_sample_is_valid_once_and_all_ranks_take_equal_steps(open_layout, layout, job, threads, more):
    data = open_layout(layout)
    assume_a_step(data, job)
    loaders = ranks(data, more.draw(st.sampled_from(worlds(job))), threads=threads, **job)
    dropped = len(data) % job["global_batch_size"] if job["last_batch"] == "drop" else 0
    for _ in range(2):
        steps = valid_steps(loaders)
        seen = [row[2] for step in steps for row in step]
        assert {len(loader) for loader in loaders} == {len(steps)}
        assert len(seen) == len(set(seen)) == len(data) - dropped
        assert job["shuffle"] or seen == list(range(len(seen)))


@pytest.mark.parametrize("last_batch", ["short", "pad"])
@pytest.mark.parametrize("count", [1, 5, 8, 9, 100])
def test_one_shard_on_eight_ranks(open_layout, count, last_batch):
    passes = [
        list(loader)
        for loader in ranks(open_layout([count]), 8, batch_size=2, shuffle=True, last_batch=last_batch)
    ]
    assert {len(batches) for batches in passes} == {-(-count // 16)}
    assert sorted(label for batches in passes for label in labels(batches)) == list(range(count))
    last = [len(batches[-1]["key"]) for batches in passes]
    assert sum(last) == (16 if last_batch == "pad" else max(count % 16, 8))
    assert min(last) >= 1


@seeded
@given(layouts, views, jobs, st.data())
@pytest.mark.slow
def test_steps_are_byte_identical_at_every_world_size_and_thread_count(open_layout, layout, view, job, more):
    data = view(open_layout(layout))
    assume_a_step(data, job)
    # The reference also lies in one shard: the layout is no part of the order.
    expected = valid_steps(ranks(view(open_layout([sum(layout)])), 1, threads=1, **job))
    for world_size in worlds(job):
        assert valid_steps(ranks(data, world_size, threads=more.draw(threads), **job)) == expected


def assert_resumes(data, job, stop, before, after):
    reference = ranks(data, 1, **job)
    epochs = [valid_steps(reference) for _ in range(3)]
    stopped = ranks(data, before, **job)
    valid_steps(stopped)
    assert valid_steps(stopped, stop) == epochs[1][:stop]
    (saved,) = {json.dumps(loader.state_dict()) for loader in stopped}

    resumed = ranks(data, after, **job | {"block_size": 5})
    for loader in resumed:
        loader.load_state_dict(json.loads(saved))
    if stop < len(epochs[1]):
        assert valid_steps(resumed) == epochs[1][stop:]
    assert valid_steps(resumed) == epochs[2]


@seeded
@given(layouts, views, jobs, st.data())
@pytest.mark.slow
def test_a_job_stopped_anywhere_resumes_on_another_world_size(open_layout, layout, view, job, more):
    data = view(open_layout(layout))
    assume_a_step(data, job)
    stop = more.draw(st.integers(0, len(fl.Loader(data, **job))))
    assert_resumes(data, job, stop, *(more.draw(st.sampled_from(worlds(job))) for _ in range(2)))


@pytest.mark.parametrize("stop", range(10))
def test_resuming_from_every_step(open_layout, stop):
    assert_resumes(
        open_layout([50, 13, 37]), {"global_batch_size": 12, "shuffle": True, "block_size": 3}, stop, 4, 3
    )


def test_padding_does_not_depend_on_the_rank(open_layout):
    data = open_layout([21])
    job = {"global_batch_size": 8, "shuffle": True, "last_batch": "pad"}
    last = [
        [row for loader in ranks(data, size, **job) for row in rows(list(loader)[-1])] for size in (1, 2, 8)
    ]
    assert last[0] == last[1] == last[2]
    assert sum(row[3] for row in last[0]) == 5


def test_each_epoch_and_seed_has_its_own_order_and_augmentation(open_layout):
    data = open_layout([50])
    loaders = [fl.Loader(data, 50, shuffle=True, seed=seed) for seed in (0, 1)]
    epochs = [rows(batch) for loader in loaders for _ in range(2) for batch in loader]
    assert len({tuple(row[0] for row in epoch) for epoch in epochs}) == 4
    assert len({row[1] for epoch in epochs for row in epoch}) > 195
