"""What a release stored keeps its meaning.

frozen/v1 holds two shards and their indexes as `ShardWriter` wrote them, and loader states with the
rows that followed each. Never make them anew: a new format version gets a new folder.
"""

import json
import shutil
from pathlib import Path

import pytest

import feedline as fl
from feedline import transforms as T
from support import ranks

FROZEN = Path(__file__).parent / "frozen" / "v1"
CASES = json.loads((FROZEN / "states.json").read_text())
SAMPLES, BROKEN = 30, 29

VIEWS = {
    "whole": lambda data: data,
    "sound": lambda data: data.select(range(BROKEN)),
    "split": lambda data: data.split([0.7, 0.3], seed=5)[0],
    "stratified": lambda data: data.split([0.7, 0.3], seed=5, stratify=True)[0],
    "by shard": lambda data: data.split([0.5, 0.5], seed=5, by="shard")[0],
    "mix": lambda data: fl.mix([data.select(range(22)), data.select(range(22, BROKEN))], [3, 2], 23),
}


def open_view(folder, view):
    """Each picture's red is its x and its green its y, so two corners tell the crop and the flip."""
    augment = [T.RandomResizedCrop(2, interpolation="nearest"), T.RandomHorizontalFlip()]
    fields = (fl.Key(), fl.Image("png", augment), fl.Valid(), fl.Int("cls"))
    return VIEWS[view](fl.Dataset(folder, fields))


def spell(step):
    """Each row as key@x,y,x,y, with a ! before padding and stand-ins."""
    return " ".join(
        f"{'' if valid else '!'}{key}@{','.join(map(str, [*image[:2, 0, 0], *image[:2, 1, 1]]))}"
        for keys, images, valids, _ in step
        for key, image, valid in zip(keys, images, valids, strict=True)
    )


def make_loaders(data, world_size, state, last_batch):
    job = {name: state[name] for name in ("global_batch_size", "shuffle", "seed")}
    return ranks(data, world_size, last_batch=last_batch, on_error="skip", **job)


@pytest.mark.filterwarnings("ignore:.*It was skipped")
@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_a_saved_state_keeps_its_order_and_augmentation(name, world_size):
    case = CASES[name]
    data = open_view(FROZEN, case["view"])
    loaders = make_loaders(data, world_size, case["state"], case["last_batch"])
    for loader in loaders:
        loader.load_state_dict(case["state"])
    for epoch in ("rest", "next_epoch"):
        assert [spell(step) for step in zip(*loaders, strict=True)] == case[epoch]


def assert_whole(data):
    assert [(sample["__key__"], sample["cls"], sample["png"][:4]) for sample in data] == [
        (f"{n:02d}", b"%d" % (n % 3), b"text" if n == BROKEN else b"\x89PNG") for n in range(SAMPLES)
    ]


def test_a_stored_index_is_used_without_a_scan(upload, proxy, cache):
    data = fl.Dataset(upload(FROZEN), storage_options=proxy.options)
    assert not proxy.take_shard_reads()
    assert_whole(data)


def test_stored_shards_open_without_their_indexes(tmp_path):
    assert_whole(fl.Dataset([shutil.copy(shard, tmp_path) for shard in sorted(FROZEN.glob("*.tar"))]))
