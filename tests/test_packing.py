"""Packed rows and length buckets hold every token once, and resume on any number of ranks."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support import ranks
from texts import documents, ids_of, write_megatron

FROZEN = Path(__file__).parent / "frozen" / "tokens-v3.json"
DOCUMENTS = documents(900)
STARTS, TOKENS = {int(one[0]) for one in DOCUMENTS}, int(DOCUMENTS[-1][-1])
FIELDS = {"input_ids": fl.Tokens(), "valid": fl.Valid()}
modes = pytest.mark.parametrize("mode", ["concat", "fit"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    write_megatron(folder / "a", DOCUMENTS[:500])
    write_megatron(folder / "b", DOCUMENTS[500:], "uint16")
    return fl.Dataset(folder, FIELDS)


def steps(loaders, count=None):
    """The ids in each valid row of each step, without their padding."""
    return [
        [row[row > 0].tolist() for batch in step for row in batch["input_ids"][batch["valid"]]]
        for step in itertools.islice(zip(*loaders, strict=True), count)
    ]


def flat(lists):
    return [one for part in lists for one in part]


@modes
@pytest.mark.parametrize("length", [32, 100])
def test_every_token_comes_once_in_rows_that_change(data, mode, length):
    packed = data.pack(length, mode)
    loaders, counts = ranks(packed, 3, global_batch_size=6, shuffle=True), packed.packing
    epochs = [flat(steps(loaders)) for _ in range(3)]
    assert (counts.documents, counts.tokens) == (900, TOKENS)
    assert counts.remainder == (TOKENS % length if mode == "concat" else 0)
    assert len(packed) * length == TOKENS - counts.remainder + counts.padding
    for rows in epochs:
        assert len(flat(rows)) == len(set(flat(rows))) == TOKENS - counts.remainder
    for one, other in itertools.combinations(epochs, 2):
        assert len({*map(frozenset, one)} & {*map(frozenset, other)}) < len(packed) / 2


@modes
def test_labels_and_positions_start_anew_with_each_document(data, mode):
    loader = fl.Loader(data.pack(64, mode), 1000, shuffle=True)
    for batch in (*loader, *loader):
        ids, labels, positions = (batch[name] for name in ("input_ids", "labels", "position_ids"))
        is_first = np.isin(ids, list(STARTS))
        assert mode == "concat" or is_first[:, 0].all()
        is_first[:, 0] = True
        assert ids.dtype == labels.dtype == positions.dtype == np.int64
        assert np.array_equal(labels, np.where(is_first | (ids == 0), -100, ids))
        assert np.array_equal((positions == 0)[ids > 0], is_first[ids > 0])
        assert (np.diff(positions)[positions[:, 1:] > 0] == 1).all()


@modes
def test_a_mix_of_packed_datasets_resumes_on_other_ranks(data, mode):
    one, other = (part.pack(50, mode) for part in data.split([0.2, 0.8]))
    mixed, options = fl.mix([one, other], [3, 1], 200), {"global_batch_size": 12, "shuffle": True, "seed": 3}
    whole = ranks(mixed, 1, **options)
    first, second = steps(whole), steps(whole)
    own = set(flat(ids_of(data.split([0.2, 0.8])[0])))
    assert sum(row[0] in own for row in flat(first)) == 150
    before, after = ranks(mixed, 4, **options), ranks(pickle.loads(pickle.dumps(mixed)), 3, **options)
    assert (steps(before), steps(before, 5)) == (first, second[:5])
    for loader in after:
        loader.load_state_dict(json.loads(json.dumps(before[0].state_dict())))
    assert steps(after) == second[5:]


def test_a_state_is_refused_by_another_packing(data):
    state = fl.Loader(data.pack(50), 4).state_dict()
    for other in (data.pack(51), data.pack(50, "fit"), data):
        with pytest.raises(fl.StateError):
            fl.Loader(other, 4).load_state_dict(state)


def test_stored_ids_are_cut_into_documents_by_their_end_token(tmp_path):
    np.array([5, 6, 9, 7, 9, 8, 8, 8], "u2").tofile(tmp_path / "train.bin")
    in_memory = fl.Dataset.from_arrays({"input_ids": [[5, 6, 9, 7, 9, 8, 8, 8]]}, (fl.Tokens(eos=9),))
    for data in (fl.Dataset(tmp_path / "train.bin", (fl.Tokens(dtype="uint16", eos=9),)), in_memory):
        assert data.pack(8)[0]["position_ids"].tolist() == [0, 1, 2, 0, 1, 0, 1, 2]


def masked(sample):
    ids = sample["input_ids"].tolist()
    return {"input_ids": ids, "labels": [-100] * (len(ids) // 2) + ids[len(ids) // 2 :]}


@pytest.mark.parametrize("workers", [None, 2])
def test_the_labels_of_a_map_are_packed(data, workers):
    (batch,) = fl.Loader(data.map(masked).tokenized(workers=workers).pack(64, "fit"), 1000)
    learnt = sorted(flat(one[max(len(one) // 2, 1) :].tolist() for one in DOCUMENTS))
    assert sorted(batch["input_ids"][batch["labels"] == batch["input_ids"]]) == learnt
    assert (batch["labels"] != -100).sum() == len(learnt)


def test_what_cannot_be_packed(data):
    for source, words in [
        (data.pack(8), "packed already"),
        (fl.mix([data, data], [1, 1]), "then mix"),
        (data.with_fields((fl.Key(),)), "no tokens"),
        (data.map(lambda one: {"ids": [1]}), "dict with input_ids"),
        (data.map(lambda one: {"input_ids": [[1]]}), "one list of ids"),
        (data.map(lambda one: {"input_ids": [1], "labels": []}), "a label for each"),
    ]:
        with pytest.raises(fl.Error, match=words):
            source.pack(8)
    with pytest.raises(fl.ArgumentError, match="before pack"):
        data.pack(8).with_fields(FIELDS)


@modes
@pytest.mark.slow
def test_a_model_has_the_same_loss_on_packed_rows_as_on_their_documents(mode):
    import torch
    from transformers import DataCollatorWithFlattening, LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=200, use_cache=False, initializer_range=0.5, **sizes))
    parts = documents(8, 20)
    data, total = fl.Dataset.from_arrays({"input_ids": parts}, (fl.Tokens(),)), sum(map(len, parts))
    alone = [
        (model(ids, labels=ids).loss, ids.numel() - 1) for ids in (torch.tensor(one)[None] for one in parts)
    ]
    wanted = sum(loss * count for loss, count in alone if count) / sum(count for _, count in alone)
    for flatten in (False, True):
        (batch,) = fl.Loader(
            data.pack(total if mode == "concat" else 30, mode, flatten=flatten), 9, output="torch"
        )
        assert model(**batch).loss.item() == pytest.approx(wanted.item(), rel=1e-5)
    if mode == "concat":
        theirs = DataCollatorWithFlattening(return_flash_attn_kwargs=True)(
            [{"input_ids": one.tolist()} for one in parts]
        )
        torch.testing.assert_close(batch, dict(theirs))


def test_length_buckets_spare_the_padding(data):
    for source in (
        data,
        data.map(masked),
        data.with_fields({"x": fl.Tokens()}).map(lambda one: {"input_ids": one["x"]}),
    ):
        batches = list(fl.Loader(source, 8, shuffle=True, buckets=fl.LengthBuckets(count=10)))
        masks = [batch["attention_mask"] for batch in batches]
        assert sum(mask.sum() for mask in masks) == TOKENS > 0.9 * sum(mask.size for mask in masks)


def test_a_budget_fills_each_batch_and_resumes_on_other_ranks(data):
    def loaders(world_size):
        return ranks(
            data, world_size, shuffle=True, buckets=fl.LengthBuckets(count=6, budget=600 / world_size)
        )

    sizes = [batch["input_ids"].size for batch in loaders(2)[0]]
    assert max(sizes) <= 300 < 1.25 * np.median(sizes)
    whole, before, after = steps(loaders(2)), loaders(2), loaders(3)
    assert (sorted(flat(flat(whole))), steps(before, 7)) == (list(range(1, TOKENS + 1)), whole[:7])
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
    assert steps(after) == whole[7:]
    assert sorted(flat(flat(steps(after)))) == list(range(1, TOKENS + 1))
    with pytest.raises(fl.ArgumentError, match="over the budget"):
        fl.Loader(data, buckets=fl.LengthBuckets(budget=30))
    with pytest.raises(fl.ArgumentError, match="place of a batch size"):
        fl.Loader(data, 4, buckets=fl.LengthBuckets(budget=300))


def frozen_loaders(data):
    options = {"shuffle": True, "seed": 7}
    return {
        "concat": fl.Loader(data.pack(48), 4, **options),
        "fit": fl.Loader(data.pack(48, "fit"), 4, **options),
        "budget": fl.Loader(data, buckets=fl.LengthBuckets(count=4, budget=200), **options),
    }


def test_the_saved_orders_are_frozen(data):
    frozen = json.loads(FROZEN.read_text())
    for name, loader in frozen_loaders(data).items():
        loader.load_state_dict(frozen[name]["state"])
        assert steps([loader], 3) == frozen[name]["steps"]
