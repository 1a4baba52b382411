"""Small local datasets of tiny samples, which a shuffled pass reads straight through."""

import gzip
import os
import zipfile

import pytest

import feedline as fl
from support import files_of, write_shards, write_tar, write_zip

COUNT = 5000
FIELDS = fl.Key(), fl.Text("txt"), fl.Bytes("txt"), fl.Text("note.gz")


def samples():
    """One text is too long to be preloaded, and some are empty."""
    texts = [b"%d," % n * (50_000 if n == 77 else n % 20) for n in range(COUNT)]
    note = gzip.compress(b"a note")
    return [{"__key__": str(n), "txt": text, "note.gz": note, "cls": b"1"} for n, text in enumerate(texts)]


def read(loader):
    return [row for batch in loader for row in zip(*batch, strict=True)]


def expected(rows):
    texts = {sample["__key__"]: sample["txt"] for sample in samples()}
    return [(key, texts[key].decode(), texts[key], "a note") for key, *_ in rows]


SOURCES = {
    "shards": lambda folder: write_shards(folder, samples(), [1, 2998, 2001]),
    "members far apart": lambda folder: write_tar(
        folder / "a.tar", sorted(files_of(samples()), key=lambda file: file[0].partition(".")[2])
    ),
    "deflated zip": lambda folder: write_zip(folder / "a.zip", files_of(samples()), zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.slow
def test_every_sample_comes_from_a_few_large_reads(tmp_path, source):
    loader = fl.Loader(fl.Dataset(source(tmp_path), FIELDS), 64, shuffle=True, threads=3)
    rows = read(loader)
    assert rows == expected(rows)
    assert len({key for key, *_ in rows}) == COUNT
    assert loader.stats()["reads"] < COUNT / 10


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return fl.Dataset(write_shards(tmp_path_factory.mktemp("tiny"), samples()), FIELDS)


@pytest.mark.parametrize("options", [{"memory_limit": 0}, {"rank": 1, "world_size": 4}], ids=str)
def test_without_room_or_for_a_small_share_samples_are_read_one_by_one(data, options):
    loader = fl.Loader(data, 50, shuffle=True, **options)
    rows = read(loader)
    assert rows == expected(rows)
    assert loader.stats()["reads"] >= len(rows)


def test_a_selection_and_a_mix_get_their_own_samples(data):
    selection = data.select([n for n in range(COUNT) if n % 10] + [1, 1])
    rows = read(fl.Loader(fl.mix([data, selection], [1, 1]), 64, shuffle=True))
    assert rows == expected(rows)


def test_a_damaged_member_is_reported_at_its_own_step(tmp_path):
    path = write_zip(tmp_path / "a.zip", files_of(samples()))
    path.write_bytes(path.read_bytes().replace(b"4321,", b"4321;"))
    loader = fl.Loader(fl.Dataset(path, FIELDS), 64, shuffle=True, on_error="skip")
    with pytest.warns(fl.DataWarning, match="4321"):
        rows = read(loader)
    assert rows == expected(rows)
    order = [key for (key,) in read(fl.Loader(fl.Dataset(path, [fl.Key()]), 64, shuffle=True))]
    assert [(one.key, one.step) for one in loader.skipped] == [("4321", order.index("4321") // 64)]


def test_a_shard_that_changes_between_epochs_is_an_error(tmp_path):
    shard = write_tar(tmp_path / "a.tar", files_of(samples()))
    loader = fl.Loader(fl.Dataset(shard, FIELDS), 64, shuffle=True)
    read(loader)
    os.utime(shard, (1, 1))
    with pytest.raises(fl.StorageError, match="changed"):
        read(loader)
