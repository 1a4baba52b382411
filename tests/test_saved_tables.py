"""Opening a folder, a zip or a list again without listing it."""

import pickle

import pytest

import feedline as fl
from support import contents, put, write_folder, write_zip

FILES = [(f"{name}/{n:03d}.txt", b"%d" % n) for name in ("cat", "dog") for n in range(60)]
LIST = ("list.txt", "".join(f"{path} {path[:3]}\n" for path, _ in FILES).encode())


def listings(proxy):
    found = [request for request in proxy.requests if "prefix" in request.query]
    proxy.requests.clear()
    return found


@pytest.mark.parametrize("name", ["", "/list.txt"])
@pytest.mark.parametrize("way", ["option", "pickle"])
def test_a_bucket_is_not_listed_again(tmp_path, upload, proxy, cache, name, way):
    url = upload(write_folder(tmp_path, FILES + [LIST] * bool(name))) + name
    first = fl.Dataset(url, storage_options=proxy.options, saved_table=way == "option")
    pickled = pickle.dumps(first) if way == "pickle" else None
    assert listings(proxy)
    again = (
        pickle.loads(pickled) if pickled else fl.Dataset(url, storage_options=proxy.options, saved_table=True)
    )
    assert len(proxy.requests) < 20
    assert not listings(proxy)
    assert (contents(again), again.classes, again.shards) == (contents(first), ["cat", "dog"], first.shards)
    fl.Loader(again, 4).load_state_dict(fl.Loader(first, 4).state_dict())


def test_a_new_file_in_a_bucket_shows_once_it_has_been_listed_anew(tmp_path, upload, s3, cache):
    url = upload(write_folder(tmp_path, FILES))

    def count(saved_table):
        return len(fl.Dataset(url, storage_options=s3.options, saved_table=saved_table))

    assert count(True) == 120
    put(f"{url}/dog/new.txt", b"new", s3.options)
    assert [count(True), count(False), count(True)] == [120, 121, 121]


def test_a_large_zip_needs_no_option_and_is_never_stale(tmp_path, upload, proxy, s3, cache):
    files = [(f"{n % 2}/{n:05d}.txt", b"") for n in range(5000)]
    url = upload(write_zip(tmp_path / "a.zip", files).parent) + "/a.zip"
    assert len(fl.Dataset(url, storage_options=proxy.options)) == 5000
    proxy.requests.clear()
    assert len(fl.Dataset(url, storage_options=proxy.options)) == 5000
    assert {request.method for request in proxy.requests} == {"HEAD"}
    put(url, write_zip(tmp_path / "a.zip", files[1:]).read_bytes(), s3.options)
    assert len(fl.Dataset(url, storage_options=proxy.options)) == 4999


@pytest.mark.parametrize(
    "change",
    [
        lambda root: (root / "dog/new.txt").write_text("new"),
        lambda root: (root / "dog/033.txt").unlink(),
        lambda root: (root / "cat/033.txt").rename(root / "dog/x.txt"),
        lambda root: (root / "dog/empty/new.txt").write_text("new"),
        lambda root: (root / "cat/000.txt").write_text("longer"),
    ],
)
def test_a_change_to_a_local_folder_is_seen(tmp_path, cache, change):
    (write_folder(tmp_path, FILES) / "dog/empty").mkdir()
    before = contents(fl.Dataset(tmp_path, saved_table=True))
    change(tmp_path)
    assert before != contents(fl.Dataset(tmp_path, saved_table=True)) == contents(fl.Dataset(tmp_path))


@pytest.mark.parametrize("name", ["", "list.txt"])
def test_a_file_that_was_overwritten_is_an_error_once(tmp_path, cache, name):
    source = write_folder(tmp_path, FILES + [LIST] * bool(name)) / name
    fl.Dataset(source, saved_table=True)
    (tmp_path / "cat/001.txt").write_text("longer")
    with pytest.raises(fl.StorageError, match=r"001\.txt: it changed"):
        fl.Dataset(source, saved_table=True)[1]
    assert fl.Dataset(source, saved_table=True)[1]["txt"] == b"longer"


def test_a_changed_list_other_options_and_a_damaged_table(tmp_path, cache):
    source = write_folder(tmp_path, [*FILES, LIST]) / "list.txt"
    assert fl.Dataset(source, saved_table=True).targets[0] == 0
    assert fl.Dataset(source, saved_table=True, classes=["dog", "cat"]).targets[0] == 1
    source.write_bytes(LIST[1].replace(b" cat", b" fox"))
    assert fl.Dataset(source, saved_table=True).classes == ["dog", "fox"]
    for table in cache.glob("table-v1/*"):
        table.write_bytes(table.read_bytes().replace(b"cat/059", b"cat/058"))
    assert fl.Dataset(source, saved_table=True).keys[59] == "cat/059"
