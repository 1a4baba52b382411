"""The default shuffle of large data: how it mixes classes that are stored one after another."""

import tarfile
import zipfile

import numpy as np
import pytest

import feedline as fl
from support import npy, write_zip

SAMPLES = 6000


def write_sparse(path, size, members):
    """A tar whose `bin` members are holes. `members(n)` gives the sample's key and its other members."""
    with path.open("wb") as file:
        for number in range(SAMPLES):
            key, others = members(number)
            for name, content in [("bin", None), *others.items()]:
                info = tarfile.TarInfo(f"{key}.{name}")
                info.size = size if content is None else len(content)
                file.write(info.tobuf() + (content or b""))
                file.seek(-info.size % 512 + (size if content is None else 0), 1)
        file.write(bytes(1024))
    return path


def blocks(data, **options):
    state = fl.Loader(data, 8, shuffle=True, **options).state_dict()
    return state["block_size"][0], state["window"][0]


SORTED = {
    "label": lambda n: (n, {"cls": b"%d" % (n // 20)}),
    "another member": lambda n: (n, {"id": b"%d" % (n // 20)}),
    "class folders": lambda n: (f"c{n // 20}/{n}", {}),
    "long names": lambda n: (n, {"txt": b"a class called " + b"x" * (n // 20 * 7 % 40)}),
}


@pytest.mark.parametrize("batch", [8, 64])
@pytest.mark.parametrize("size", [50_000, 500_000])
@pytest.mark.parametrize("clue", SORTED)
def test_sorted_classes_are_spread_as_a_full_shuffle_spreads_them(tmp_path, clue, size, batch):
    data = fl.Dataset(write_sparse(tmp_path / "a.tar", size, SORTED[clue]), (fl.Key(),))

    def classes_in_a_tenth(**options):
        keys = [key for (keys,) in fl.Loader(data, batch, shuffle=True, **options) for key in keys]
        classes = np.array([int(key.split("/")[-1]) // 20 for key in keys])
        return np.mean([len(set(tenth)) for tenth in np.split(classes, 10)])

    assert classes_in_a_tenth() > 0.97 * classes_in_a_tenth(block_size=1)


@pytest.mark.parametrize(
    "members",
    [
        lambda n: (n, {"cls": b"%d" % (n * 7919 % 300)}),
        lambda n: (f"part{n // 100}/{n}", {"cls": b"%d" % (hash((n, 1)) % 2)}),
        lambda n: (n, {"txt": b"the serial number is %d" % n}),
        lambda n: (n, {"cls": b"%d" % (n // 3000)}),
    ],
    ids=["shuffled", "shuffled in folders", "no labels", "two sorted classes"],
)
def test_other_archives_keep_blocks_of_a_mebibyte(tmp_path, members):
    assert blocks(fl.Dataset(write_sparse(tmp_path / "a.tar", 50_000, members))) == (21, 32)


def test_files_of_their_own_and_arrays_are_fully_shuffled(tmp_path):
    for number in range(600):
        with (tmp_path / f"{number}.bin").open("wb") as file:
            file.truncate(500_000)
    data = fl.Dataset(tmp_path, (fl.Key(), fl.Bytes("bin")))
    assert blocks(data) == (1, 1)
    assert sorted(int(key) for keys, _ in fl.Loader(data, 8, shuffle=True) for key in keys) == list(
        range(600)
    )
    assert blocks(fl.Dataset.from_arrays({"x": np.zeros(600_000, "u1")})) == (1, 1)


def test_a_given_block_size_and_an_earlier_state_keep_their_order(tmp_path):
    data = fl.Dataset(write_sparse(tmp_path / "a.tar", 50_000, SORTED["label"]), (fl.Key(),))
    assert blocks(data, block_size=21) == (21, 32)
    given, resumed = fl.Loader(data, 8, shuffle=True, block_size=21), fl.Loader(data, 8, shuffle=True)
    resumed.load_state_dict(given.state_dict())
    with pytest.warns(fl.DataWarning, match="sorted by class, and the loaded state keeps its blocks of 21"):
        assert list(resumed) == list(given)


@pytest.mark.slow
def test_sorted_data_in_a_bucket_has_the_same_order_and_warns_if_requests_are_small(tmp_path, upload, s3):
    write_sparse(tmp_path / "a.tar", 45_000, lambda n: (n, {"cls": b"%d" % (n // 3)}))
    here, there = (
        fl.Loader(fl.Dataset(source, (fl.Key(),), storage_options=s3.options), 8, shuffle=True)
        for source in (tmp_path, upload(tmp_path))
    )
    with pytest.warns(fl.DataWarning, match="sorted by class.*feedline pack") as caught:
        assert list(there) == list(here)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("field", "stored"),
    [
        (fl.Json(), lambda n, label: {"json": b'{"id": %d, "meta": {"label": %d}}' % (n, label)}),
        (fl.Bytes("json"), lambda n, label: {"json": b'{"id": %d, "name": "class %03d"}' % (n, label)}),
        (fl.Int("npy"), lambda n, label: {"npy": npy(np.int64(label))}),
    ],
)
@pytest.mark.slow
def test_labels_that_the_index_lacks_are_watched(tmp_path, field, stored):
    def epoch(name, label):
        data = fl.Dataset(write_sparse(tmp_path / name, 50_000, lambda n: (n, stored(n, label(n)))), (field,))
        assert sum(len(column) for (column,) in fl.Loader(data, 32, shuffle=True)) == SAMPLES

    epoch("shuffled.tar", lambda n: hash((n, 1)) % 300)
    with pytest.warns(fl.DataWarning, match="sorted by a label.*block_size=1.*feedline pack"):
        epoch("sorted.tar", lambda n: n // 20)


def test_a_zips_checksums_show_its_labels(tmp_path):
    members = [(f"{n:04d}.bin", bytes(100_000)) for n in range(3000)]
    members += [(f"{n:04d}.cls", b"%d" % (100 + n // 10)) for n in range(3000)]
    assert blocks(fl.Dataset(write_zip(tmp_path / "a.zip", sorted(members), zipfile.ZIP_DEFLATED)))[0] <= 5
