"""Splits, selections and mixes."""

from collections import Counter

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support import encode, labels, numbered, picture, training_fields, write_shards

FIELDS = {"label": fl.Int("cls"), "valid": fl.Valid()}


@pytest.fixture
def data(shards):
    return fl.Dataset(shards, FIELDS)


def numbers(data):
    return [sample["label"] for sample in data]


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ([0.75, 0.25], [75, 25]),
        ([1 / 3] * 3, [34, 33, 33]),
        ([0.7, 0.2, 0.1], [70, 20, 10]),
        ([90, 10], [90, 10]),
        ([1, 0], [100, 0]),
    ],
)
def test_a_split_is_exact_disjoint_and_in_storage_order(data, shares, sizes):
    parts = [numbers(part) for part in data.split(shares)]
    assert [len(part) for part in parts] == sizes
    assert all(part == sorted(part) for part in parts)
    assert sorted(number for part in parts for number in part) == list(range(100))


def test_a_split_depends_on_its_seed_alone(data, remote_shards, s3):
    there = fl.Dataset(remote_shards, FIELDS, storage_options=s3.options)
    assert (
        numbers(data.split([0.5, 0.5], 3)[0])
        == numbers(there.split([0.5, 0.5], 3)[0])
        != numbers(data.split([0.5, 0.5], 4)[0])
    )


def test_a_split_by_shard_keeps_shards_whole_and_leaves_no_part_empty(data):
    held_out = set()
    for seed in range(20):
        train, validation = map(numbers, data.split([0.95, 0.05], seed, by="shard"))
        assert sorted(train + validation) == list(range(100))
        held_out.add(tuple(validation))
    assert held_out == {tuple(range(50)), tuple(range(50, 63)), tuple(range(63, 100))}


@pytest.mark.parametrize("stratify", [True, "name.txt"])
def test_a_stratified_split_shares_out_each_class(tmp_path, upload, proxy, stratify):
    classes = [0] * 80 + [1] * 16 + [2] * 4
    samples = [
        {"__key__": str(at), "id": b"%d\n" % one, "name.txt": b"a long class name %d" % one}
        for at, one in enumerate(classes)
    ]
    data = fl.Dataset(
        upload(write_shards(tmp_path, samples)), {"label": fl.Int("id")}, storage_options=proxy.options
    )
    proxy.take_shard_reads()
    parts = data.split([0.75, 0.25], stratify=stratify)
    assert bool(proxy.take_shard_reads()) == (stratify is not True)
    assert [Counter(numbers(part)) for part in parts] == [{0: 60, 1: 12, 2: 3}, {0: 20, 1: 4, 2: 1}]


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([70, 3, -1, 3], [3, 3, 70, 99]),
        (range(48, 52), [48, 49, 50, 51]),
        (slice(-4, None, 2), [96, 98]),
        (np.arange(100) % 45 == 0, [0, 45, 90]),
        (torch.tensor([5, 6]), [5, 6]),
        (np.uint8([9]), [9]),
        ([], []),
    ],
)
def test_a_selection_keeps_storage_order(data, indices, expected):
    assert numbers(data.select(indices)) == expected


def test_views_of_views(data):
    part = data.select(range(10, 90, 2)).split([0.5, 0.5], by="shard")[0].split([0.5, 0.5])[1]
    assert numbers(part.select([0, -1])) == [numbers(part)[0], numbers(part)[-1]]
    assert set(numbers(part)) < set(range(10, 90, 2))


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_mix_has_exact_quotas_and_goes_on_through_each_source(data, shuffle):
    loader = fl.Loader(
        fl.mix([data.select(range(90)), data.select(range(90, 100))], [0.6, 0.4], 50), 8, shuffle=shuffle
    )
    epochs = [labels(loader) for _ in range(3)]
    assert [(len(epoch), sum(label < 90 for label in epoch)) for epoch in epochs] == [(50, 30)] * 3
    assert Counter(label for epoch in epochs for label in epoch) == dict.fromkeys(
        range(90), 1
    ) | dict.fromkeys(range(90, 100), 6)


def test_each_source_of_a_mix_keeps_its_own_members_and_functions(shards, tmp_path):
    renamed = [
        {"__key__": one["__key__"], "png": one["jpg"], "id": one["cls"]} for one in numbered(20, first=500)
    ]
    fields = training_fields() | {
        "image": fl.Image("png", [T.Resize((8, 8)), T.ToTensor()]),
        "label": fl.Int("id"),
    }
    other = fl.Dataset(write_shards(tmp_path, renamed), fields).map(
        lambda sample: sample | {"label": -sample["label"]}
    )
    mixed = fl.mix([fl.Dataset(shards, training_fields()), other], [5, 1])
    assert labels(fl.Loader(mixed, 16)) == numbers(mixed)
    assert sorted(labels(fl.Loader(mixed, 16, shuffle=True))) == [*range(-519, -499), *range(100)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.split([0.5, 0.4]), "add up to 1"),
        (lambda data: data.split([1.5, -0.5]), "add up to 1"),
        (lambda data: data.split([0.25] * 4, by="shard"), "3 shards cannot make 4"),
        (lambda data: data.split([0.5, 0.5], by="shard", stratify=True), "stratified"),
        (lambda data: data.split([0.5, 0.5], stratify="kind"), 'no member "kind"'),
        (lambda data: data.select([100]), "index 100"),
        (lambda data: data.select([0.5]), "whole numbers"),
        (lambda data: data.select([True, False]), "mask of 100"),
        (lambda data: fl.Loader(data.select([]), 1), "empty"),
        (lambda data: fl.mix([data, data], [1]), "one weight for each"),
        (lambda data: fl.mix([data, data], [0, 0]), "not all zero"),
        (lambda data: fl.mix([data, data], [1, 1e-6]), "no sample"),
        (lambda data: fl.mix([data, data.select([])], [1, 1]), "empty"),
        (lambda data: fl.mix([data, fl.Dataset(data.shards[0].url)], [1, 1]), "same names"),
        (
            lambda data: fl.mix([data, fl.Dataset(data.shards[0].url, FIELDS | {"label": fl.Key()})], [1, 1]),
            "other types",
        ),
    ],
)
def test_wrong_calls_are_explained(data, call, message):
    with pytest.raises(fl.Error, match=message):
        call(data)


@pytest.mark.parametrize("kind", [list, np.uint8, np.int64, torch.ByteTensor])
def test_a_mask_of_numbers_warns_that_it_is_taken_for_indices(data, kind):
    with pytest.warns(fl.DataWarning, match="zeros and ones are taken as indices"):
        assert numbers(data.select(kind([1, 0] * 50))) == [0] * 50 + [1] * 50


def test_a_masked_value_from_a_function_is_not_batched_as_a_number(data):
    masked = data.map(lambda sample: np.ma.masked_equal([sample["label"]], 1))
    assert [row.tolist() for row in next(iter(fl.Loader(masked, 3)))] == [[0], [None], [2]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_views_that_share_a_decode_equal_views_that_do_not(kind):
    files = [encode(picture(150 + at, 110, at), kind) for at in range(6)]
    recipes = [
        [T.RandomResizedCrop(32), T.ColorJitter(0.4)],
        [T.RandomCrop(9)],
        [T.RandomRotation(9), T.Resize((20, 20))],
    ]
    fields = [fl.Image(None, recipe, view=str(at)) for at, recipe in enumerate(recipes * 2)]
    (together,) = fl.Loader(fl.Dataset.from_arrays({"image": files}, fields), 6)
    for field, column in zip(fields, together, strict=True):
        assert np.array_equal(
            next(iter(fl.Loader(fl.Dataset.from_arrays({"image": files}, [field]), 6)))[0], column
        )
