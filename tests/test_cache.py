"""cache=: what is fetched stays on the local disk."""

import json
import os
import pickle
import random
import shutil
import sys
import time

import pytest

import feedline as fl
from support import contents, finish, numbers, put, python, write_folder, write_tar

ALL = list(range(1000))
EPOCH = """
    import json
    url, options, folder, size, seed = json.loads(sys.argv[1])
    data = fl.Dataset(url, (fl.Bytes("bin"),), storage_options=options, cache=fl.Cache(folder, size))
    print(flush=True)
    loader = fl.Loader(data, 8, shuffle=True, block_size=5, seed=seed)
    assert sorted(support.numbers(loader)) == list(range(1000))
"""


def files(folder):
    return [path for path in folder.rglob("*-*") if path.is_file()]


@pytest.fixture
def epoch(bulky, proxy, tmp_path):
    """Opens the data afresh, checks an epoch of it, and gives the bytes that were fetched."""

    def run(seed=0, size=None, url=bulky, folder=tmp_path):
        data = fl.Dataset(
            url, (fl.Bytes("bin"),), storage_options=proxy.options, cache=fl.Cache(folder, size)
        )
        proxy.take_shard_reads()
        assert sorted(numbers(fl.Loader(data, 8, shuffle=True, block_size=50, seed=seed))) == ALL
        return sum(read.size for read in proxy.take_shard_reads())

    return run


def test_a_second_epoch_fetches_nothing(bulky, proxy, tmp_path):
    data = fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=proxy.options, cache=tmp_path)
    loader = fl.Loader(data, 8, shuffle=True, block_size=20)
    first = numbers(loader)
    before, copy = loader.stats(), pickle.loads(pickle.dumps(data))
    proxy.requests.clear()
    assert first != (second := numbers(loader))
    assert sorted(second) == numbers(fl.Loader(copy, 8)) == ALL
    assert copy[999][0][:2] == (999).to_bytes(2, "big")
    assert proxy.requests == []
    assert loader.stats()["bytes_read"] == before["bytes_read"] > 0
    assert loader.stats()["bytes_from_cache"] - before["bytes_from_cache"] > 20e6


def test_small_files_are_cached_and_a_replaced_one_is_not_served(tmp_path, upload, proxy):
    url = upload(write_folder(tmp_path / "in", [("a/0.txt", b"old"), ("b/0.txt", b"other")]))

    def texts():
        data = fl.Dataset(url, storage_options=proxy.options, cache=tmp_path / "cache")
        proxy.requests.clear()
        return [sample["txt"] for sample in data], len(proxy.requests)

    assert [texts(), texts()] == [([b"old", b"other"], 2), ([b"old", b"other"], 0)]
    put(f"{url}/a/0.txt", b"new", proxy.options)
    assert texts() == ([b"new", b"other"], 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path, other: path.write_bytes(path.read_bytes()[:999] + b"?" + path.read_bytes()[1000:]),
        lambda path, other: os.truncate(path, 1000),
        lambda path, other: path.write_bytes(other.read_bytes()),
        lambda path, other: path.unlink(),
    ],
    ids=["flipped", "cut", "swapped", "gone"],
)
@pytest.mark.slow
def test_a_damaged_file_is_fetched_again_and_mended(epoch, tmp_path, damage):
    epoch()
    damage(*sorted(files(tmp_path), key=os.path.getsize)[-2:])
    (tmp_path / "data-v1" / "ledger").write_bytes(b"?" * 16)
    assert 0 < epoch(1) < 6e6
    assert epoch(2) == 0


@pytest.mark.slow
def test_larger_data_keeps_its_share_and_older_data_makes_way(bulky, proxy, prefix, tmp_path, epoch):
    data = fl.Dataset(
        bulky, (fl.Bytes("bin"),), storage_options=proxy.options, cache=fl.Cache(tmp_path, 10e6)
    )
    loader = fl.Loader(data, 8, shuffle=True, block_size=50)
    numbers(loader)
    kept, before = set(files(tmp_path)), loader.stats()["bytes_from_cache"]
    numbers(loader)
    assert set(files(tmp_path)) == kept
    assert loader.stats()["bytes_from_cache"] - before > 5e6
    assert 5e6 < sum(map(os.path.getsize, kept)) <= 10e6

    fl.copy(bulky, prefix, proxy.options)
    epoch(size=22e6, url=prefix)
    assert sum(map(os.path.getsize, files(tmp_path))) <= 22e6
    assert epoch(1, size=22e6, url=prefix) == 0


@pytest.mark.parametrize("size", [None, 9e6])
def test_processes_share_it_within_its_size_and_may_be_killed(bulky, s3, tmp_path, epoch, size):
    def start(seed):
        return python(EPOCH, json.dumps([bulky, s3.options, str(tmp_path), size, seed]))

    for seed in range(4):
        process = start(seed)
        process.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, 0.08))
        process.kill()
        process.communicate()
    for process in [start(seed) for seed in range(3)]:
        assert finish(process)[1] == ""
    assert 5e6 < sum(map(os.path.getsize, files(tmp_path))) <= (size or 21.1e6)


@pytest.mark.filterwarnings("error::feedline.DataWarning")
@pytest.mark.slow
def test_the_folder_may_be_deleted_again_and_again_during_a_run(bulky, proxy, cache):
    data = fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=proxy.options, cache=True)
    loader, found = fl.Loader(data, 8, shuffle=True, block_size=20, memory_limit=1 << 20), []
    for batch in loader:
        shutil.rmtree(cache, ignore_errors=True)
        found += numbers([batch])
    assert sorted(found) == sorted(numbers(loader)) == ALL
    proxy.requests.clear()
    assert (sorted(numbers(loader)), proxy.requests) == (ALL, [])


def test_a_folder_that_cannot_be_written_costs_a_warning(epoch, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(fl.DataWarning, match="streamed") as caught:
        assert epoch(folder=tmp_path / "file" / "cache") > 20e6
    assert len(caught) == 1


def test_so_does_a_disk_that_fills_up(bulky, s3, tmp_path):
    limit = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20,) * 2)"
    err = finish(python(limit + EPOCH, json.dumps([bulky, s3.options, str(tmp_path), None, 0])))[1]
    assert err.count("the rest is streamed") == 1


def test_local_data_is_not_copied_and_wrong_values_are_explained(tmp_path):
    shard = write_tar(tmp_path / "a.tar", [("a.txt", b"some text")])
    assert contents(fl.Dataset(shard, cache=tmp_path / "cache")) == [{"__key__": "a", "txt": b"some text"}]
    assert files(tmp_path / "cache") == []
    for wrong in (3, "s3://data/cache", fl.Cache(size=0), fl.Cache(size="big")):
        with pytest.raises(fl.ArgumentError, match=r"cache|size"):
            fl.Dataset(shard, cache=wrong)


def packed_shards(folder, count):
    for number in range(count):
        write_tar(folder / f"{number:03d}.tar.gz", [(f"{number}.txt", b"%d" % number)], "w:gz")
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has names for open files")
def test_unpacked_shards_outlast_the_folder_and_are_unpacked_again_by_the_next_run(cache, tmp_path):
    def texts(data):
        return [text for (batch,) in fl.Loader(data, 1) for text in batch]

    packed_shards(tmp_path, 3)
    # The first unpacks them, and the second finds them unpacked.
    opened = [fl.Dataset(tmp_path, (fl.Text("txt"),)) for _ in range(2)]
    shutil.rmtree(cache)
    assert [texts(data) for data in opened] == [["0", "1", "2"]] * 2
    assert texts(pickle.loads(pickle.dumps(opened[0]))) == texts(opened[1]) == ["0", "1", "2"]


@pytest.mark.parametrize("is_unpacked_again", [False, True])
def test_more_unpacked_shards_than_can_be_kept_open_get_a_true_error(cache, tmp_path, is_unpacked_again):
    code = """
        import os, resource, shutil
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        data = fl.Dataset(sys.argv[1])
        shutil.rmtree(os.environ["FEEDLINE_CACHE"])
        if sys.argv[2] == "True":
            fl.Dataset(sys.argv[1])
        list(data)
    """
    err = finish(python(code, packed_shards(tmp_path, 40), is_unpacked_again), 1)[1]
    assert "was deleted from the cache folder while its dataset was open. Open the dataset again" in err
