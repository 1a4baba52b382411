"""Resampling, and mixes that are split, selected from and mixed again."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from support import ranks, training_fields, valid_steps

LABELS = np.array([0] * 90 + [1] * 24 + [2] * 6)


def numbered(first, labels):
    columns = {"n": first + np.arange(len(labels)), "cls": np.asarray(labels)}
    return fl.Dataset.from_arrays(columns, {"label": fl.Int(), "n": fl.Int("n")})


def epochs(data, count, **options):
    loader = fl.Loader(data, 16, shuffle=True, **options)
    return [Counter(n for batch in loader for n in batch["n"].tolist()) for _ in range(count)]


def test_balanced_classes_are_exact_and_use_every_sample_before_repeating():
    found = epochs(numbered(0, LABELS).resample("balanced", epoch_size=90), 3)
    for epoch in found:
        assert Counter(LABELS[list(epoch.elements())].tolist()) == {0: 30, 1: 30, 2: 30}
        assert {epoch[n] for n in range(90, 114)} == {1, 2}
    total = sum(found, Counter())
    assert {total[n] for n in range(90)} == {1}
    assert {total[n] for n in range(114, 120)} == {15}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 1e-3, 1, 1, 2.5]) | st.floats(0.01, 9), min_size=1, max_size=30).filter(any),
    st.integers(1, 99),
)
def test_each_sample_comes_as_often_as_its_weight_asks(weights, size):
    found = epochs(numbered(0, [0] * len(weights)).resample(weights, size), 8)
    wanted = size * np.array(weights) / sum(weights)
    for epoch in found:
        assert epoch.total() == size
        assert all(
            abs(epoch[n] - wanted[n]) < 1.001 and (weights[n] or not epoch[n]) for n in range(len(weights))
        )


def test_rare_draws_add_up_over_the_epochs():
    weights = np.linspace(1, 3, 200)
    total = sum(epochs(numbered(0, [0] * 200).resample(weights, 20), 100), Counter())
    assert np.abs([total[n] for n in range(200)] - 2000 * weights / weights.sum()).max() < 3


@pytest.mark.parametrize("block_size", [None, 5])
def test_a_resampled_dataset_has_one_order_and_resumes(remote_shards, s3, block_size):
    plain = fl.Dataset(remote_shards, training_fields(), storage_options=s3.options)
    data, options = (
        plain.resample(np.arange(100), 150),
        {"global_batch_size": 12, "shuffle": True, "block_size": block_size},
    )
    (single,), first, later = (
        ranks(one, size, **options)
        for one, size in [(data, 1), (data, 2), (pickle.loads(pickle.dumps(data)), 3)]
    )
    assert valid_steps([single]) == valid_steps(first)
    second = valid_steps([single])
    valid_steps(first, 4)
    for loader in later:
        loader.load_state_dict(first[0].state_dict())
    assert valid_steps(later) == second[4:]
    pictures = [row[1] for step in second for row in step if row[0] == "00099"]
    assert len(set(pictures)) == len(pictures) >= 3
    with pytest.raises(fl.StateError):
        fl.Loader(plain.resample(np.arange(100)[::-1], 150), **options).load_state_dict(first[0].state_dict())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1], "1 weights for 120"),
        (-LABELS, "weight 90 is -1"),
        (0 * LABELS, "no sample has any"),
        ("even", "balanced"),
    ],
)
def test_wrong_weights(weights, message):
    with pytest.raises(fl.ArgumentError, match=message):
        numbered(0, LABELS).resample(weights)


def sources(epoch):
    return Counter(n // 1000 for n in epoch.elements())


def test_a_mix_of_mixes_shares_its_quota_out():
    a, b, c = (numbered(1000 * at, LABELS) for at in range(3))
    nested = fl.mix([fl.mix([a, b], [3, 1]), c.resample("balanced")], [2, 1], epoch_size=180)
    (epoch,) = epochs(nested, 1)
    assert sources(epoch) == {0: 90, 1: 30, 2: 60}
    assert Counter(LABELS[n - 2000] for n in epoch.elements() if n >= 2000) == {0: 20, 1: 20, 2: 20}
    (epoch,) = epochs(nested.resample("balanced", 300), 1)
    assert all(
        abs(count - 100) <= 2 for count in Counter(LABELS[n % 1000] for n in epoch.elements()).values()
    )


def test_columns_and_selections_of_a_mix_follow_its_indices():
    mixed = fl.mix(
        [numbered(0, LABELS), numbered(1000, [0, 1, 2]).resample([1, 0, 3])], [3, 1], epoch_size=80
    )
    numbers = mixed.column("n")
    assert numbers.tolist() == [sample["n"] for sample in mixed]
    chosen = mixed.select(numbers % 2 == 0)
    assert epochs(chosen, 2) == [Counter(numbers[numbers % 2 == 0].tolist())] * 2


@pytest.mark.parametrize("stratify", [False, True])
def test_the_parts_of_a_split_mix_share_no_sample_in_any_epoch(stratify):
    large, small = numbered(0, LABELS), numbered(1000, [0, 1] * 5)
    mixed = fl.mix([large, small, large.select(range(0, 120, 3))], [2, 1, 1], epoch_size=200)
    training, validation = mixed.split([0.8, 0.2], seed=3, stratify=stratify)
    assert (len(training), len(validation)) == (160, 40)
    seen = [sum(epochs(part, 6), Counter()) for part in (training, validation)]
    assert not set(seen[0]) & set(seen[1])
    assert len(seen[0]) + len(seen[1]) == 130
    assert sources(seen[0]) == {0: 6 * 120, 1: 6 * 40}


def test_a_split_of_a_balanced_dataset_stays_balanced():
    parts = numbered(0, LABELS).resample("balanced").split([0.5, 0.5], stratify=True)
    assert [Counter(part.targets) for part in parts] == [{0: 20, 1: 20, 2: 20}] * 2
    assert not set(parts[0].keys) & set(parts[1].keys)
