"""A folder's manifest: who writes it, what opening then asks for, and what happens when it is out of date."""

import gzip
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

import feedline as fl
from support import command, files_of, get, write_tar

FIELDS = {"label": fl.Int("cls"), "text": fl.Text("txt"), "valid": fl.Valid()}
MANIFEST = "manifest.flidx"


def samples(count, first=0):
    return [
        {"__key__": f"{n:06d}", "cls": str(n).encode(), "txt": b"some words"}
        for n in range(first, first + count)
    ]


def write(folder, count, in_shard, first=0, **options):
    with fl.ShardWriter(f"{folder}/train-%04d.tar", in_shard, **options) as writer:
        for sample in samples(count, first):
            writer.write(sample)
    return folder


def listed(folder):
    return [shard["name"] for shard in json.loads(gzip.decompress(get(f"{folder}/{MANIFEST}")))["shards"]]


def labels(data):
    return [int(sample["label"]) for sample in data]


def numbers(loader):
    return [int(label) for batch in loader for label in batch["label"]]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Enough shards for the manifest to be read alone."""
    return write(tmp_path_factory.mktemp("many"), 3300, 3)


@pytest.fixture
def copy(many, tmp_path):
    return Path(shutil.copytree(many, tmp_path / "copy"))


@pytest.mark.slow
def test_opening_reads_the_manifest_alone_and_a_rank_only_its_indexes(many, upload, proxy, clouds, cache):
    remote = upload(many).rstrip("/")
    command("index", remote, "--update", env=clouds)
    shutil.rmtree(cache)
    for source in (remote, f"{remote}/train-*.tar", f"{remote}/train-{{0000..1099}}.tar"):
        proxy.requests.clear()
        data = fl.Dataset(source, FIELDS, storage_options=proxy.options)
        data = pickle.loads(pickle.dumps(data))
        assert (len(data), len(proxy.requests) <= 6) == (3300, True)
    proxy.requests.clear()
    options = {"shuffle": True, "block_size": 3, "rank": 17, "world_size": 110}
    seen = numbers(fl.Loader(data, 2, **options))
    assert seen == numbers(fl.Loader(fl.Dataset(many, FIELDS), 2, **options))
    indexes = [request.path for request in proxy.requests if request.path.endswith(".flidx")]
    assert len(indexes) == len({number // 3 for number in seen})


@pytest.mark.slow
def test_the_order_and_the_state_are_the_same_without_it(copy):
    def run():
        loader = fl.Loader(fl.Dataset(copy, FIELDS).split([0.7, 0.3], by="shard")[0], 16, shuffle=True)
        return numbers(loader), loader.state_dict()

    lazily = run()
    (copy / MANIFEST).unlink()
    assert run() == lazily


@pytest.mark.slow
@pytest.mark.parametrize("change", ["other labels", "other size", "removed"])
def test_a_changed_shard_is_an_error_when_it_is_read(copy, change):
    (shard := copy / "train-0500.tar").unlink()
    if change != "removed":
        write_tar(shard, files_of(samples(3, 2000)))
        os.truncate(shard, (copy / "train-0501.tar").stat().st_size + 512 * (change == "other size"))
    data = fl.Dataset(copy, FIELDS)
    assert data[1499]["label"] == 1499
    with pytest.raises(
        (fl.StorageError, fl.NotFoundError), match=r"train-0500\.tar: it .* Run `feedline index`"
    ):
        list(fl.Loader(data, 100, on_error="skip"))


@pytest.mark.slow
def test_a_shard_that_another_tool_appends_is_noticed(copy):
    write_tar(copy / "train-1100.tar", files_of(samples(1, 3300)))
    with pytest.warns(fl.DataWarning, match="its manifest lacks some of its shards"):
        assert len(fl.Dataset(copy, FIELDS)) == 3301
    assert "now lists 1,101 shards" in command("index", copy, "--update")[0]
    assert (len(fl.Dataset(copy, FIELDS)), "0 shards" in command("index", copy, "--update")[0]) == (
        3301,
        True,
    )


def test_a_listing_confirms_the_manifest_of_a_small_folder(prefix, proxy):
    write(prefix, 20, 2, storage_options=proxy.options)
    proxy.requests.clear()
    assert len(fl.Dataset(prefix, FIELDS, storage_options=proxy.options)) == 20
    assert not [request for request in proxy.requests if ".tar" in request.path]


def test_every_change_to_a_small_folder_shows(tmp_path):
    write(tmp_path, 10, 2)
    write_tar(tmp_path / "train-0001.tar", files_of(samples(1, 50)))
    write_tar(tmp_path / "more.tar", files_of(samples(1, 60)))
    (tmp_path / "train-0004.tar").unlink()
    assert labels(fl.Dataset(tmp_path, FIELDS)) == [60, 0, 1, 50, 4, 5, 6, 7]


def test_a_writer_adds_to_it_and_withdraws_it_meanwhile(tmp_path):
    write(tmp_path, 4, 2)
    with fl.ShardWriter(f"{tmp_path}/val-%d.tar", 1) as writer:
        for sample in samples(2):
            writer.write(sample)
        assert not (tmp_path / MANIFEST).exists()
    assert listed(tmp_path) == ["train-0000.tar", "train-0001.tar", "val-0.tar", "val-1.tar"]
    write_tar(tmp_path / "unknown.tar", files_of(samples(1)))
    assert not (write(tmp_path, 2, 1) / MANIFEST).exists()


def test_the_last_rank_of_pack_or_index_writes_it(tmp_path):
    source, packed = write(tmp_path / "source", 12, 12), tmp_path / "packed"
    for job in (["pack", source, packed, "--maxcount", 3], ["index", packed]):
        for rank in range(2):
            assert not (packed / MANIFEST).exists()
            command(*job, "--rank", rank, "--world-size", 2)
        assert len(listed(packed)) == 4
        assert sorted(labels(fl.Dataset(packed, FIELDS))) == list(range(12))
        for index in packed.glob("*.flidx"):
            index.unlink()


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: good[:-9],
        lambda good: b"",
        lambda good: gzip.compress(gzip.decompress(good).replace(b'"version":1', b'"version":9')),
    ],
)
def test_a_damaged_one_costs_only_time(tmp_path, damage):
    file = write(tmp_path, 8, 2) / MANIFEST
    file.write_bytes(damage(file.read_bytes()))
    with pytest.warns(fl.DataWarning, match="its manifest is damaged, or from a later feedline"):
        assert labels(fl.Dataset(tmp_path, FIELDS)) == list(range(8))


def test_one_of_version_1_opens(tmp_path):
    """Its 1,000 shards are copies of one, and only the manifest can know of those that are not made here."""
    frozen = Path(__file__).parent / "frozen" / "manifest-v1"
    shutil.copy(frozen / MANIFEST, tmp_path)
    shutil.copy(frozen / "shard.tar", tmp_path / "train-0777.tar")
    data = fl.Dataset(tmp_path, FIELDS)
    assert (len(data), data[777 * 2 + 1]["label"]) == (2000, 1)
