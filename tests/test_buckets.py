"""Each global batch comes from one bucket, with every guarantee of the loader."""

import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support import encode, picture, ranks, valid_steps, write_shards

FROZEN = Path(__file__).parent / "frozen" / "buckets-v3.json"
SIZES = [(16, 16), (12, 20), (20, 12)]
#: The width and the height of a stored picture, by its number modulo 7, and the bucket that it belongs to.
STORED = [(40, 40, 0), (44, 40, 0), (64, 30, 1), (50, 36, 1), (30, 50, 2), (40, 41, 0), (90, 20, 1)]
BUCKETS = fl.AspectBuckets("image", SIZES, random_crop=True)
FIELDS = {
    "image": fl.Image(None, T.RandomHorizontalFlip()),
    "label": fl.Int(),
    "valid": fl.Valid(),
    "key": fl.Key(),
}


def samples(count=100):
    files = (encode(picture(*STORED[n % 7][:2], n), "PNG") for n in range(count))
    return [{"__key__": f"{n:03d}", "png": file, "cls": b"%d" % n} for n, file in enumerate(files)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shapes"), samples(), [60, 40])


def numbers(loader):
    batches = list(loader)
    assert len(batches) == len(loader)
    for batch in batches:
        assert {SIZES[STORED[n % 7][2]] for n in batch["label"]} == {batch["image"].shape[2:]}
    return [batch["label"][batch["valid"]].tolist() for batch in batches]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("last_batch", "steps", "count"), [("short", 14, 100), ("pad", 14, 100), ("drop", 11, 88)]
)
def test_an_epoch_has_each_sample_once_in_its_own_bucket(folder, shuffle, last_batch, steps, count):
    loader = fl.Loader(fl.Dataset(folder, FIELDS), 8, shuffle=shuffle, last_batch=last_batch, buckets=BUCKETS)
    first, second = numbers(loader), numbers(loader)
    seen = [n for batch in first for n in batch]
    assert (len(first), len(seen), len(set(seen)), first != second) == (steps, count, count, shuffle)


@pytest.mark.parametrize("kind", ["plain", "mix", "resampled"])
def test_any_number_of_ranks_resumes_the_same_steps(folder, kind, s3, upload):
    def opened(source):
        data = fl.Dataset(source, FIELDS, storage_options=s3.options)
        if kind == "mix":
            return fl.mix([data.select(slice(30)), data.select(slice(30, None))], [2, 1], 90)
        return data.resample(np.arange(100) % 3, 120) if kind == "resampled" else data

    options = {"global_batch_size": 6, "shuffle": True, "buckets": BUCKETS, "block_size": 3}
    (alone,) = ranks(opened(folder), 1, **options)
    alone.set_epoch(2)
    state, whole = alone.state_dict(step=4), valid_steps([alone])
    later = [pickle.loads(pickle.dumps(loader)) for loader in ranks(opened(upload(folder)), 3, **options)]
    for loader in later:
        loader.load_state_dict(state)
    assert valid_steps(later) == whole[4:]

    seen = Counter(n for batch in numbers(alone) for n in batch)
    assert seen.total() == len(alone.dataset)
    if kind == "mix":
        assert sum(seen[n] for n in range(30)) == 60
    elif kind == "resampled":
        assert np.allclose(
            [sum(seen[n] for n in range(rest, 100, 3)) for rest in range(3)], [0, 40, 80], atol=2
        )


def test_the_saved_order_is_frozen(folder):
    frozen = json.loads(FROZEN.read_text())
    columns = {"image": [picture(*STORED[n % 7][:2]) for n in range(300)], "cls": np.arange(300)}
    loader = fl.Loader(fl.Dataset.from_arrays(columns, FIELDS), 4, shuffle=True, seed=7, buckets=BUCKETS)
    loader.load_state_dict(frozen["state"])
    assert [numbers.tolist() for numbers in (batch["label"] for batch in loader)] == frozen["steps"]


def test_a_state_is_refused_by_other_buckets(folder):
    data = fl.Dataset(folder, FIELDS)
    loaders = [
        fl.Loader(data, 4, buckets=one) for one in (None, BUCKETS, fl.AspectBuckets("image", SIZES[:2]))
    ]
    for one, other in [(0, 1), (1, 0), (1, 2)]:
        with pytest.raises(fl.StateError, match="its buckets are not this loader's"):
            loaders[one].load_state_dict(loaders[other].state_dict())


def test_a_picture_covers_its_bucket_and_is_cropped_in_the_middle():
    pixels = picture(90, 40)
    ((images,),) = fl.Loader(
        fl.Dataset.from_arrays([[pixels]], [fl.Image(layout="HWC")]),
        1,
        buckets=fl.AspectBuckets(0, [(20, 30)]),
    )
    wanted = np.asarray(pixels.resize((45, 20), Image.BILINEAR))[:, 7:37]
    assert np.abs(images[0].astype(int) - wanted).max() <= 1


def test_a_mix_keeps_each_datasets_own_function(folder):
    data = fl.Dataset(folder, FIELDS)
    mixed = fl.mix(
        [
            data.select([0, 2]).map(lambda row: row["label"]),
            data.select([4, 5]).map(lambda row: -row["label"]),
        ],
        [1, 1],
    )
    assert sorted(np.concatenate(list(fl.Loader(mixed, 2, buckets=BUCKETS)))) == [-5, -4, 0, 2]


def test_a_damaged_picture_is_met_in_its_turn_and_its_substitute_fits(tmp_path):
    damaged = samples(21)
    damaged[9]["png"], damaged[11]["png"] = b"junk", damaged[11]["png"][:60]
    data = fl.Dataset(write_shards(tmp_path, damaged), FIELDS)
    with pytest.raises(fl.DataError, match=r"0(09|11)\.png"):
        list(fl.Loader(data, 4, buckets=BUCKETS))
    with pytest.warns(fl.DataWarning, match="skipped"):
        found = numbers(loader := fl.Loader(data, 4, buckets=BUCKETS, on_error="skip"))
    assert (sum(map(len, found)), sorted(one.key for one in loader.skipped)) == (19, ["009", "011"])


def test_pictures_are_measured_once_and_not_at_all_if_their_sizes_are_listed(folder, upload, proxy, cache):
    data = fl.Dataset(upload(folder), FIELDS, storage_options=proxy.options)
    fl.Loader(data, 4, buckets=BUCKETS)
    proxy.requests.clear()
    assert (len(fl.Loader(data, 4, buckets=BUCKETS)), proxy.requests) == (26, [])
    listed = fl.Dataset.from_arrays(
        {"image": [b"", b""], "width": [1, 9], "height": [1, 5]}, {"image": fl.Image()}
    )
    assert len(fl.Loader(listed, 4, buckets=BUCKETS)) == 2


def test_buckets_that_cannot_work(folder):
    data = fl.Dataset(folder, FIELDS)
    with pytest.warns(fl.DataWarning, match="14 samples are in buckets with less than one batch"):
        list(fl.Loader(data, 20, last_batch="drop", buckets=BUCKETS))
    with pytest.raises(fl.ArgumentError, match="44 samples in the largest bucket"):
        fl.Loader(data, 50, last_batch="drop", buckets=BUCKETS)
    for buckets, words in [
        (fl.AspectBuckets("label", SIZES), "needs an Image field"),
        (fl.AspectBuckets("image", []), "at least one"),
        (SIZES, "must be"),
    ]:
        with pytest.raises(fl.ArgumentError, match=words):
            fl.Loader(data, 4, buckets=buckets)
