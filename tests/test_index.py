"""The index is made once, kept, and never trusted past a change."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feedline as fl
from support import files_of, finish, numbered, python, write_shards, write_tar


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "feedline", *map(str, arguments)], capture_output=True, text=True
    )


def blobs(count, size):
    return [{"__key__": f"{n:05d}", "bin": bytes([n % 256]) * size} for n in range(count)]


def test_a_second_open_reads_no_shard(remote_shards, proxy, cache):
    assert len(fl.Dataset(remote_shards, storage_options=proxy.options)) == 100
    assert proxy.take_shard_reads()
    data = fl.Dataset(remote_shards, storage_options=proxy.options)
    assert not proxy.take_shard_reads()
    assert data[63]["cls"] == b"63"
    assert {request.method for request in proxy.requests} == {"GET"}


def test_reading_writes_nothing_beside_the_data(tmp_path):
    write_tar(write_shards(tmp_path, numbered(3)) / "more.tgz", files_of(numbered(2)), "w:gz")
    assert len(list(fl.Loader(fl.Dataset(tmp_path), 1))) == 5
    assert sorted(os.listdir(tmp_path)) == ["more.tgz", "part-00.tar"]


def test_a_scan_hops_over_large_members(tmp_path, upload, proxy):
    url = upload(write_shards(tmp_path, blobs(8, 4 << 20)))
    data = fl.Dataset(url, storage_options=proxy.options)
    assert sum(read.size for read in proxy.take_shard_reads()) < 2 << 20
    assert data[7]["bin"] == bytes([7]) * (4 << 20)


def test_many_shards_are_listed_and_not_asked_for_one_by_one(tmp_path, upload, proxy):
    url = upload(write_shards(tmp_path, blobs(40, 1), [1] * 40)) + "/part-{00..39}.tar"
    fl.Dataset(url, storage_options=proxy.options)
    proxy.requests.clear()
    assert len(fl.Dataset(url, storage_options=proxy.options)) == 40
    # One listing, and one look for a manifest.
    assert len(proxy.requests) == 2
    proxy.rule = lambda request: 403 if "list-type" in request.path else None
    assert len(fl.Dataset(url, storage_options=proxy.options)) == 40


def test_ranks_on_one_machine_scan_once_between_them(tmp_path, upload, proxy, cache):
    url = upload(write_shards(tmp_path, blobs(120, 50_000), [20] * 6))
    code = "import json; print(len(fl.Dataset(sys.argv[1], storage_options=json.loads(sys.argv[2]))))"
    processes = [python(code, url, json.dumps(proxy.options)) for _ in range(4)]
    assert [finish(process)[0] for process in processes] == ["120\n"] * 4
    assert sum(read.span.start == 0 and read.size > 4096 for read in proxy.take_shard_reads()) == 6


def test_an_index_copied_with_its_shards_spares_the_scan(tmp_path, upload, proxy):
    write_shards(tmp_path, blobs(200, 50_000))
    result = command("index", tmp_path, "--json")
    assert json.loads(result.stdout)["samples"] == 200
    data = fl.Dataset(upload(tmp_path), storage_options=proxy.options)
    assert sum(read.size for read in proxy.take_shard_reads()) < 100_000
    assert data[199]["bin"] == bytes([199]) * 50_000


@pytest.mark.parametrize("sidecar", [False, True])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_replaced_shard_is_indexed_again(tmp_path, mode, sidecar):
    path = write_tar(tmp_path / "a.tar", [("a.txt", b"old")], mode)
    if sidecar:
        assert command("index", path).returncode == 0
    assert fl.Dataset(path)[0]["txt"] == b"old"
    write_tar(path, [("b.txt", b"newer"), ("c.txt", b"")], mode)
    assert [(sample["__key__"], sample["txt"]) for sample in fl.Dataset(path)] == [
        ("b", b"newer"),
        ("c", b""),
    ]


def test_a_replaced_object_is_indexed_again(tmp_path, s3):
    for key in "ab":
        url = s3.upload(write_tar(tmp_path / "a.tar", [(f"{key}.txt", b"")]).parent, "replaced")
        assert fl.Dataset(url, storage_options=s3.options)[0]["__key__"] == key


def test_shards_of_one_name_in_two_folders_are_not_confused(tmp_path):
    for key in "ab":
        os.utime(write_tar(tmp_path / key / "same.tar", [(f"{key}.txt", b"")]), (1, 1))
    assert [fl.Dataset(tmp_path / key)[0]["__key__"] for key in "ab"] == ["a", "b"]


def test_a_change_that_keeps_size_and_time_is_caught_on_reading(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"3")])
    os.utime(path, (1, 1))
    fl.Dataset(path)
    os.utime(write_tar(path, [("a.cls", b"35")]), (1, 1))
    with pytest.raises(fl.StorageError, match=r"a\.tar: .*has changed.*feedline index"):
        list(fl.Loader(fl.Dataset(path), 1, on_error="skip"))
    assert command("index", path).returncode == 0
    assert fl.Dataset(path)[0]["cls"] == b"35"


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_shard_replaced_while_open_is_an_error(tmp_path, s3, where):
    def publish(content):
        write_tar(tmp_path / "a.tar", [("a.txt", content)])
        return tmp_path if where == "disk" else s3.upload(tmp_path, "swapped")

    data = fl.Dataset(publish(b"old"), storage_options=s3.options)
    publish(b"new")
    with pytest.raises(fl.StorageError, match=r"a\.tar: it changed after it was opened"):
        list(fl.Loader(data, 1, on_error="skip"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[:-5],
        lambda old: old[:-1] + b"?",
        lambda old: old[:8] + b"\x09" + old[9:],
    ],
)
def test_a_damaged_or_newer_index_is_made_again(tmp_path, cache, damage):
    samples = numbered(20)
    assert command("index", write_shards(tmp_path, samples)).returncode == 0
    for index in (next(cache.rglob("*.flidx")), next(tmp_path.glob("*.flidx"))):
        index.chmod(0o644)
        index.write_bytes(damage(index.read_bytes()))
    assert [sample["jpg"] for sample in fl.Dataset(tmp_path)] == [sample["jpg"] for sample in samples]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(shards, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(fl.DataWarning, match="FEEDLINE_CACHE"):
        assert fl.Dataset(shards)[99]["cls"] == b"99"


def test_an_open_dataset_outlives_its_cache(tmp_path, cache):
    data = fl.Dataset(write_shards(tmp_path, blobs(5000, 1)))
    shutil.rmtree(cache)
    assert data[4999]["__key__"] == "04999"


def test_an_open_dataset_outlives_an_index_that_is_cut_in_place(tmp_path, cache):
    tar = write_tar(tmp_path / "a.tar", [(f"{at}{'n' * 80}.txt", b"%d" % at) for at in range(1000)])
    code = """
        import os, pathlib
        data = fl.Dataset(sys.argv[1], (fl.Text(),))
        (index,) = pathlib.Path(sys.argv[2]).rglob("*.flidx")
        assert index.stat().st_size > 64 << 10 and not index.stat().st_mode & 0o222
        index.chmod(0o644)
        os.truncate(index, 0)
        print(data[999])
    """
    assert finish(python(code, tar, cache))[0] == "('999',)\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's file systems are known to be local")
@pytest.mark.slow
def test_a_large_index_is_mapped_and_outlives_its_file(tmp_path, cache):
    data = fl.Dataset(
        write_tar(tmp_path / "a.tar", [(f"{at}{'n' * 10**6}.txt", b"%d" % at) for at in range(70)])
    )
    (index,) = cache.rglob("*.flidx")
    assert str(index) in Path("/proc/self/maps").read_text()
    index.unlink()
    assert data[69]["txt"] == b"69"


def test_the_command_line_has_three_exit_statuses(shards, tmp_path):
    shutil.copytree(shards, tmp_path / "copy")
    assert command("index", tmp_path / "copy").stdout == "100 samples in 3 shards; 0 other files ignored\n"
    missing = command("index", tmp_path / "no.tar")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "no.tar" in missing.stderr
    assert [
        command(*call).returncode for call in (["index"], ["nonsense"], ["demo", "--epochs", "0"], ["--help"])
    ] == [2, 2, 2, 0]
