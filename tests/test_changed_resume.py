"""Resuming with another global batch size or other mix weights."""

import itertools
import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl


def counting(count, first=0):
    return fl.Dataset.from_arrays(
        {"n": np.arange(first, first + count)}, {"n": fl.Int("n"), "valid": fl.Valid()}
    )


def mixed(*weights):
    return fl.mix([counting(600), counting(400, 1000)], weights)


def run(data, batch, state=None, steps=None, world=2, **options):
    """The samples of some steps on all ranks, and the state after them."""
    options = {"global_batch_size": batch, "shuffle": True, "world_size": world} | options
    loaders = [fl.Loader(data, rank=rank, **options) for rank in range(world)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)), strict=False)
    batches = itertools.chain(*itertools.islice(zip(*loaders, strict=True), steps))
    return [int(n) for one in batches for n in one["n"][one["valid"]]], loaders[0].state_dict()


def table(folder):
    pq.write_table(pa.table({"n": range(1000)}), folder / "a.parquet", row_group_size=37)
    return fl.Dataset(folder / "a.parquet", {"n": fl.Int("n"), "valid": fl.Valid()})


def documents(folder):
    rows = {"n": np.arange(500), "ids": [[1] * (1 + n % 40) for n in range(500)]}
    return fl.Dataset.from_arrays(rows, {"n": fl.Int("n"), "ids": fl.Tokens("ids"), "valid": fl.Valid()})


KINDS = {
    "plain": (lambda _: counting(1001), {}),
    "blocks": (lambda _: counting(1001), {"block_size": 7}),
    "unshuffled": (lambda _: counting(1001), {"shuffle": False}),
    "mix": (lambda _: mixed(1, 3), {"block_size": 5}),
    "units": (table, {}),
    "resampled": (lambda _: counting(700).resample(np.arange(700) % 3), {}),
    "buckets": (documents, {"buckets": fl.LengthBuckets("ids", count=4)}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_sample_is_repeated_or_lost_as_the_batch_changes(kind, tmp_path):
    data, options = KINDS[kind][0](tmp_path), KINDS[kind][1]
    first, state = run(data, 8, steps=11, **options)
    second, state = run(data, 30, state, steps=4, world=3, **options)
    assert (state["version"], state["epoch"]) == (4, 0)
    third, last = run(data, 12, state, **options)
    assert Counter(first + second + third) == Counter(run(data, 8, **options)[0])
    assert third == run(data, 12, state, world=4, **options)[0]
    assert (last["epoch"], last["step"], "legs" in last) == (1, 0, False)


def test_packed_rows_lose_no_token(tmp_path):
    np.save(tmp_path / "tokens.npy", np.arange(4000, dtype=np.int32))
    rows = fl.Dataset(tmp_path / "tokens.npy", {"input_ids": fl.Tokens()}).pack(16)
    first, second = (fl.Loader(rows, size, shuffle=True) for size in (4, 10))
    whole = [batch["input_ids"] for batch in first]
    first.set_epoch(0)
    second.load_state_dict(first.state_dict(step=9), strict=False)
    changed = whole[:9] + [batch["input_ids"] for batch in second]
    assert np.array_equal(*(np.sort(np.concatenate(epoch), axis=None) for epoch in (whole, changed)))


def test_other_weights_hold_at_once_and_each_dataset_is_used_up_before_it_repeats():
    seen, state = run(mixed(3, 2), 10, steps=30)
    rest, state = run(mixed(1, 4), 20, state)
    assert (len(rest), sum(n < 1000 for n in rest)) == (700, 140)
    seen += rest
    for weights in [(1, 4), (1, 1), (1, 1)]:
        counts = Counter(seen)
        for own in (range(600), range(1000, 1400)):
            assert np.ptp([counts[n] for n in own]) <= 1
        epoch, state = run(mixed(*weights), 20, state)
        assert sum(n < 1000 for n in epoch) == 1000 * weights[0] // sum(weights)
        seen += epoch


def test_the_changed_order_is_itself_resumed_exactly():
    state = run(mixed(3, 2), 10, steps=30)[1]
    whole, (start, middle) = run(mixed(1, 4), 20, state)[0], run(mixed(1, 4), 20, state, steps=9)
    loader = fl.Loader(mixed(1, 4), 20, shuffle=True)
    loader.load_state_dict(middle)
    assert start + [n for batch in pickle.loads(pickle.dumps(loader)) for n in batch["n"]] == whole
    assert (len(loader), middle["step"]) == (50, 15 + 9)


def test_going_back_to_the_start_of_the_epoch_gives_all_of_it():
    loader = fl.Loader(counting(100), 5, shuffle=True)
    loader.load_state_dict(run(counting(100), 10, steps=3)[1], strict=False)
    assert sum(len(batch["n"]) for batch in loader) == 70
    loader.set_epoch(0)
    assert sorted(n for batch in loader for n in batch["n"]) == list(range(100))


def test_what_is_refused():
    state = run(mixed(3, 2), 10, steps=3)[1]
    with pytest.raises(fl.StateError, match="strict=False"):
        fl.Loader(mixed(1, 1), 10, shuffle=True).load_state_dict(state)
    old = {name: value for name, value in state.items() if name != "quotas"}
    changed = run(mixed(3, 2), 20, state, steps=1)[1]
    cases = [
        (fl.mix([counting(600), counting(401)], [1, 1]), state, "same shards"),
        (mixed(1, 1), state | {"seed": 5}, "seed=5"),
        (mixed(1, 1), old, "save it again"),
        (mixed(1, 1), state | {"quotas": [1]}, "same shards"),
        (mixed(1, 1), state | {"global_batch_size": 0}, "global_batch_size"),
        (mixed(3, 2), changed | {"legs": [changed["legs"][0] | {"batches": [0]}]}, "damaged"),
        (
            fl.mix([counting(600).resample(np.ones(600)), counting(400, 1000)], [1, 1]),
            state,
            "only the global batch",
        ),
    ]
    for data, saved, message in cases:
        with pytest.raises(fl.StateError, match=message):
            run(data, 20, saved)
    assert len(run(mixed(3, 2), 20, old)[0]) == 970


def test_a_state_of_version_4_keeps_its_order():
    frozen = json.loads((Path(__file__).parent / "frozen" / "changed-v4.json").read_text())
    rest, state = run(mixed(1, 4), 20, frozen["state"], block_size=5)
    assert [rest, run(mixed(1, 4), 20, state, steps=3, block_size=5)[0]] == frozen["samples"]
