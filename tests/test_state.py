"""Where a loader stands, and what a saved state may be loaded into."""

import itertools
import json
import shutil
import warnings

import numpy as np
import pytest

import feedline as fl
from support import labels, numbered, training_fields, write_shards


@pytest.fixture
def make(shards):
    data = fl.Dataset(shards, training_fields())
    return lambda **options: fl.Loader(**{"data": data, "batch_size": 10, "shuffle": True} | options)


@pytest.fixture
def epochs(make):
    loader = make()
    return [labels(loader) for _ in range(4)]


def place(state):
    return state["epoch"], state["step"]


def take(batches, count):
    return labels(itertools.islice(batches, count))


def test_the_epoch_advances_with_its_last_batch(make, epochs):
    loader = make()
    batches = iter(loader)
    take(batches, 9)
    assert (loader.epoch, place(loader.state_dict())) == (0, (0, 9))
    next(batches)
    assert (loader.epoch, place(loader.state_dict())) == (1, (1, 0))
    assert labels(loader) == epochs[1]


def test_a_peek_or_an_abandoned_pass_changes_nothing(make, epochs):
    loader = make()
    iter(loader)
    assert place(loader.state_dict()) == (0, 0)
    assert take(loader, 1) == epochs[0][:10]
    assert take(loader, 5) == epochs[0][:50]
    assert place(loader.state_dict()) == (0, 5)
    assert labels(loader) == epochs[0]


def test_a_peek_in_the_middle_of_a_pass_leaves_no_trace(make, epochs):
    loader = make()
    batches = iter(loader)
    take(batches, 4)
    next(iter(loader))
    assert place(loader.state_dict()) == (0, 4)
    assert labels(batches) == epochs[0][40:]
    assert loader.epoch == 1


def test_an_iterator_takes_its_place_only_at_its_first_batch(make, epochs):
    loader = make()
    batches = iter(loader)
    loader.sampler.set_epoch(3)
    assert labels(batches) == epochs[3]


def test_a_pass_that_was_overtaken_does_not_move_the_loader(make, epochs):
    loader = make()
    old = iter(loader)
    next(old)
    loader.set_epoch(2)
    assert labels(old) == epochs[0][10:]
    assert labels(loader) == epochs[2]


def test_naming_the_current_epoch_keeps_a_loaded_position(make, epochs):
    loader = make()
    loader.load_state_dict(loader.state_dict() | {"epoch": 2, "step": 7})
    loader.set_epoch(2)
    assert (len(loader), take(loader, 1)) == (10, epochs[2][70:80])
    assert labels(loader) == epochs[2][70:]
    loader.set_epoch(2)
    assert labels(loader) == epochs[2]


def test_step_overrides_the_count_for_a_wrapper_that_reads_ahead(make):
    loader = make()
    batches = iter(loader)
    take(batches, 6)
    assert [place(loader.state_dict(step)) for step in (0, 2)] == [(0, 0), (0, 2)]
    list(batches)
    assert [place(loader.state_dict(step)) for step in (7, 10, 0)] == [(0, 7), (1, 0), (1, 0)]
    take(loader, 4)
    assert place(loader.state_dict(step=1)) == (1, 1)
    with pytest.raises(fl.ArgumentError, match="10 steps"):
        loader.state_dict(step=11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 8}, "seed=7.*seed=8"),
        ({"batch_size": 20}, "global_batch_size=10.*global_batch_size=20"),
        ({"rank": 0, "world_size": 2}, "global_batch_size=10.*global_batch_size=20"),
        ({"shuffle": False}, "shuffle=True.*shuffle=False"),
    ],
)
def test_a_state_for_other_settings_is_refused_with_both_values(make, options, message):
    loader = make(**{"seed": 7} | options)
    with pytest.raises(fl.StateError, match=message):
        loader.load_state_dict(make(seed=7).state_dict(step=3))
    assert place(loader.state_dict()) == (0, 0)


def test_a_state_for_other_data_is_refused_with_both_identities(make, shards, tmp_path):
    def opened(source):
        return fl.Dataset(source, training_fields())

    data, resized = opened(shards), numbered(100)
    resized[41]["jpg"] += b"!"
    others = [
        opened(write_shards(tmp_path / "keys", numbered(100, first=1))),
        opened(write_shards(tmp_path / "sizes", resized)),
        opened(sorted(shards.iterdir(), reverse=True)),
        *(data.split([0.5, 0.5], seed=seed)[part] for seed in (0, 1) for part in (0, 1)),
        data.select(range(50)),
        fl.mix([data, data], [1, 1]),
        fl.mix([data, data], [1, 3]),
    ]
    for one, other in itertools.permutations([make(data=each) for each in (data, *others)], 2):
        saved, own = one.state_dict(), other.state_dict()
        with pytest.raises(fl.StateError, match=f"{saved['dataset']}.*{own['dataset']}"):
            other.load_state_dict(saved)


def test_a_copy_elsewhere_is_the_same_data(make, epochs, shards, remote_shards, s3, tmp_path):
    saved = make().state_dict(step=4)
    copy = shutil.copytree(shards, tmp_path / "copy", copy_function=shutil.copyfile)
    for source in (copy, remote_shards, write_shards(tmp_path / "repacked", numbered(100), [1, 99])):
        loader = make(data=fl.Dataset(source, training_fields(20), storage_options=s3.options))
        loader.load_state_dict(saved)
        assert labels(loader) == epochs[0][40:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade"),
        ({"step": 11}, "step 11"),
        ({"step": -1}, "not a loader's state"),
        ({"window": [0]}, "damaged"),
        ({"block_size": []}, "damaged"),
        ({"seed": object()}, "not a loader's state"),
    ],
)
def test_a_damaged_state_is_refused(make, change, message):
    with pytest.raises(fl.StateError, match=message):
        make().load_state_dict(make().state_dict() | change)


def test_a_state_is_small_and_survives_becoming_arrays(make, epochs):
    saved, loader = make().state_dict(step=2), make()
    assert len(json.dumps(saved)) < 256
    loader.load_state_dict({name: np.asarray(value) for name, value in saved.items()})
    assert labels(loader) == epochs[0][20:]


def test_padding_that_no_field_marks_warns_once(shards):
    loader = fl.Loader(fl.Dataset(shards), 30, last_batch="pad")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sizes = [len(batch["cls"]) for _ in range(2) for batch in loader]
    assert sizes == [30] * 8
    assert [("fl.Valid()" in str(warning.message), warning.filename) for warning in caught] == [
        (True, __file__)
    ]
