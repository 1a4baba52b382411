"""Reading from the Hugging Face Hub, and from downloaded copies of its datasets."""

import contextlib
import json
import pickle
import time
import warnings

import pytest

import feedline as fl
from hub_server import TOKEN
from support import command, contents, files_of, finish, get, numbered, put, python, tar_bytes, write_folder

NAME = "datasets/me/cats"
URL = f"hf://{NAME}"
CARD = """---
license: mit
configs:
- config_name: en
  default: {default}
  data_files:
  - split: train
    path: en/a-*
  - split: validation
    path: [en/c.jsonl, en/b.jsonl]
- config_name: no
  data_dir: other/no
  data_files: "**/*.jsonl"
---
# Cats
"""


def shard(*numbers):
    return tar_bytes((f"{number}.cls", b"%d" % number) for number in numbers)


def lines(*numbers):
    return "".join(json.dumps({"cls": number}) + "\n" for number in numbers).encode()


def opened(source=URL, **options):
    return fl.Dataset(source, (fl.Int("cls"),), **options)


def values(data):
    return [int(value) for (batch,) in fl.Loader(data, batch_size=1) for value in batch]


def with_card(default="false"):
    names = ["en/a-0", "en/a-1", "en/b", "en/c", "other/no/x/y", "en/unlisted"]
    files = {f"{name}.jsonl": lines(number) for number, name in enumerate(names)}
    return files | {"README.md": CARD.format(default=default).encode(), ".gitattributes": b"* text"}


def test_huggingface_hub_reads_the_same_from_the_stand_in(hub):
    hub.page_size = 2
    files = {"README.md": b"# Cats", **{f"data/a b/{n}.bin": bytes([n]) * 999 for n in range(5)}}
    hub.push(NAME, files, access="private")
    hub.push(NAME, {"x.bin": b"converted"}, "refs/convert/parquet")
    code = """
        import json, huggingface_hub as hf
        system, name = hf.HfFileSystem(), "datasets/me/cats"
        found = {path[len(name) + 1 :]: system.cat_file(path).hex() for path in system.find(name)}
        for path, content in found.items():
            copy = hf.hf_hub_download("me/cats", path, repo_type="dataset")
            assert open(copy, "rb").read().hex() == content
        assert system.cat_file(f"{name}@refs/convert/parquet/x.bin", 3, 7) == b"vert"
        print(json.dumps(found))
    """
    quiet = {f"HF_HUB_DISABLE_{what}": "1" for what in ("TELEMETRY", "XET", "UPDATE_CHECK")}
    found = json.loads(finish(python(code, env=quiet | {"HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0"}))[0])
    assert {path: bytes.fromhex(content) for path, content in found.items()} == files
    assert {path: get(f"{URL}/{path}", {"token": TOKEN}) for path in files} == files


def test_revisions_and_models_are_spelt_as_in_huggingface_hub(hub):
    refs = ["main", "v1.0", "refs/convert/parquet", "refs/pr/7", "me/fix"]
    commits = [hub.push(NAME, {"a/名 #?%.bin": ref}, ref) for ref in refs]
    spellings = ["", "@v1.0", "@refs/convert/parquet", "@refs/pr/7", "@me%2Ffix", f"@{commits[1]}"]
    assert [get(f"{URL}{revision}/a/名 #?%.bin").decode() for revision in spellings] == [*refs, "v1.0"]
    hub.push("models/me/net", {"config.json": "0123456789"})
    with fl.open("hf://me/net/config.json") as file:
        file.seek(4)
        assert file.read(3) == b"456"


def test_the_token_comes_from_the_first_place_that_has_one(hub, monkeypatch, tmp_path):
    hub.push(NAME, {"a.bin": "a"})

    def sent(**options):
        hub.requests.clear()
        with contextlib.suppress(fl.AccessError):
            get(f"{URL}/a.bin", options)
        return (hub.requests[0].authorization or "").removeprefix("Bearer ")

    assert sent() == ""
    write_folder(tmp_path, [("home/token", b"wrong-home\n"), ("file", b"wrong-file")])
    for variable, value, token in [
        ("HF_HOME", str(tmp_path / "home"), "wrong-home"),
        ("HF_TOKEN_PATH", str(tmp_path / "file"), "wrong-file"),
        ("HUGGING_FACE_HUB_TOKEN", "wrong-old", "wrong-old"),
        ("HF_TOKEN", "wrong-new", "wrong-new"),
    ]:
        monkeypatch.setenv(variable, value)
        assert sent() == token
    assert (sent(token=TOKEN), sent(anon=True)) == (TOKEN, "")
    assert sent(key="a bucket's", secret="keys", token="session") == "wrong-new"
    # The stand-in quotes the token in its refusal.
    with pytest.raises(fl.AccessError, match=r"does not accept the token.*\*\*\*") as refusal:
        get(f"{URL}/a.bin")
    assert "wrong" not in str(refusal.value)


def test_the_token_goes_to_the_endpoint_and_never_to_the_storage(hub, monkeypatch):
    hub.push(NAME, {"README.md": "# Cats", "train/0.tar": shard(1, 2)}, access="gated")
    monkeypatch.setenv("HF_ENDPOINT", hub.storage)
    assert values(opened(storage_options={"endpoint_url": hub.endpoint, "token": TOKEN})) == [1, 2]
    sent = {(request.kind, request.authorization) for request in hub.requests}
    assert sent == {("storage", None), *((kind, f"Bearer {TOKEN}") for kind in ("api", "resolve", "small"))}


@pytest.mark.parametrize(
    ("url", "options", "kind", "message"),
    [
        ("hf://datasets/me/gated", {}, fl.AccessError, "a.tar.* is gated.*Accept its terms.*HF_TOKEN"),
        ("hf://datasets/me/private", {}, fl.AccessError, "no such repository, or it is private.*HF_TOKEN"),
        ("hf://me/cats", {"token": TOKEN}, fl.NotFoundError, "no such repository.*hf://datasets/"),
        (f"{URL}@v9", {}, fl.NotFoundError, "cats@v9.*no such revision"),
        (f"{URL}/b/a.tar", {}, fl.NotFoundError, "b/a.tar: the repository has no such file"),
        (f"{URL}/b", {}, fl.NotFoundError, "nothing there"),
        (f"{URL}/*.zip", {}, fl.NotFoundError, "no file matches"),
        ("hf://datasets/cats", {}, fl.ArgumentError, "Write hf://datasets/OWNER/NAME"),
    ],
)
def test_a_refusal_names_the_place_and_the_remedy(hub, url, options, kind, message):
    for name, access in [("cats", "public"), ("gated", "gated"), ("private", "private")]:
        hub.push(f"datasets/me/{name}", {"a.tar": shard(1)}, access=access)
    with pytest.raises(kind, match=message):
        opened(url, storage_options=options)


def test_writing_is_refused_without_a_request(hub):
    with pytest.raises(fl.ArgumentError, match=r"a\.bin: the Hugging Face Hub is read-only"):
        put(f"{URL}/a.bin", b"a")
    assert hub.requests == []


def test_a_push_changes_nothing_for_an_open_or_a_pickled_dataset(hub):
    first = numbered(2)
    hub.push(NAME, {"a.tar": shard(1, 2), **{f"pets/{name}": body for name, body in files_of(first)}})
    sets = [fl.Dataset(f"{URL}/{path}") for path in ("*.tar", "pets", "pets/00000.jpg")]
    sets.append(fl.Dataset.from_files([f"{URL}/pets/00001.cls"]))
    pickles, before = list(map(pickle.dumps, sets)), [list(data) for data in sets]
    changed = {"pets/00000.jpg": bytes(len(first[0]["jpg"])), "pets/00001.cls": "7", "pets/9.cls": "9"}
    hub.push(NAME, changed | {"a.tar": shard(3, 4), "b.tar": shard(5)})
    hub.signing_key += 1
    hub.requests.clear()
    assert list(pickle.loads(pickles[0])) == before[0]
    assert hub.count("api") == 0
    assert [list(data) for data in sets] == [list(pickle.loads(saved)) for saved in pickles] == before
    assert values(opened(f"{URL}/*.tar")) == [3, 4, 5]


def test_a_commit_that_is_gone_is_an_error(hub):
    commit = hub.push(NAME, {"a.tar": shard(1)})
    saved = pickle.dumps(opened())
    del hub.repositories[NAME].commits[commit]
    with pytest.raises(fl.NotFoundError, match="history was rewritten"):
        pickle.loads(saved)[0]


def test_a_signed_url_serves_every_range_until_it_expires(hub):
    hub.push(NAME, {"a.tar": tar_bytes((f"{n}.bin", bytes([n]) * 200_000) for n in range(20))})
    data = fl.Dataset(URL)
    assert [data[n]["bin"][0] for n in (3, 17, 9)] == [3, 17, 9]
    assert hub.count("resolve") == 1
    assert hub.count("storage") > 3
    hub.signing_key += 1
    loader = fl.Loader(data, batch_size=5, shuffle=True)
    assert sorted(content[0] for batch in loader for content in batch["bin"]) == list(range(20))
    assert hub.count("resolve") == 2


@pytest.mark.parametrize("kind", ["api", "resolve"])
def test_a_rate_limit_is_waited_out_beyond_retry_for(hub, kind):
    hub.push(NAME, {"a.tar": shard(1)})
    hub.limited_until[kind] = time.monotonic() + 1.5
    with pytest.warns(fl.DataWarning, match="rate limit held it up"):
        assert values(opened(storage_options={"retry_for": 0.1})) == [1]
    assert hub.count(kind) <= 3


def test_thousands_of_files_open_from_a_few_pages_of_listing(hub):
    hub.push(NAME, {f"train/class{n % 300}/{n}.jpg": b"x" for n in range(3000)})
    for source, options in [(URL, {"split": "train"}), (f"{URL}/train/*/*.jpg", {}), (f"{URL}/train", {})]:
        hub.requests.clear()
        assert len(fl.Dataset(source, **options)) == 3000
        assert hub.count("api") <= 8
        assert hub.count("resolve") == 0
    hub.requests.clear()
    assert len(fl.Dataset.from_files(f"{URL}/train/class{n % 300}/{n}.jpg" for n in range(3000))) == 3000
    assert hub.count("api") <= 25
    assert hub.count("resolve") == 0


def test_indexes_and_cached_data_of_unchanged_files_outlast_a_push(hub, tmp_path):
    hub.push(NAME, {"a.tar": shard(1, 2), "b.tar": shard(3)})
    assert values(opened(cache=tmp_path)) == [1, 2, 3]
    hub.push(NAME, {"b.tar": shard(4)})
    hub.requests.clear()
    assert values(opened(cache=tmp_path)) == [1, 2, 4]
    assert [request.path[-5:] for request in hub.requests if request.kind == "resolve"] == ["b.tar"]


def test_ls_and_cp_page_through_a_repository(hub, tmp_path):
    hub.page_size = 2
    files = {"README.md": b"# Cats", "empty.txt": b"", **{f"data/x/{n}.bin": b"%d" % n for n in range(5)}}
    hub.push(NAME, files, "v1")
    top = [f"{URL}@v1/{name}" for name in ("README.md", "data/", "empty.txt")]
    assert command("ls", f"{URL}@v1")[0].split() == top
    assert command("ls", "-r", f"{URL}@v1")[0].split() == [f"{URL}@v1/{name}" for name in sorted(files)]
    assert "7 files copied" in command("cp", "-r", f"{URL}@v1", tmp_path)[0]
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(
    "layout", ["data/{}-0000{}-of-00002.jsonl", "{}/{}.tar", "cats-{}-{}.tar", "default/{}/000{}.jsonl"]
)
def test_splits_are_found_without_a_card(hub, layout):
    make, options = (shard, {}) if layout.endswith(".tar") else (lines, {"format": "jsonl"})
    places = [("train", 0), ("train", 1), ("validation", 0)]
    files = {layout.format(*place): make(number) for number, place in enumerate(places)}
    hub.push(NAME, files | {"README.md": "# Cats", ".gitattributes": "* text", "figures/cat.png": "x"})
    assert [values(opened(split=split, **options)) for split in ("train", "val")] == [[0, 1], [2]]
    with pytest.raises(fl.ArgumentError, match=r'several splits: \["train", "validation"\]. Choose .* split'):
        opened(**options)


def test_folders_of_splits_are_configs_and_a_stray_file_is_reported(hub):
    hub.push(NAME, {"en/train/0.tar": shard(1), "fr/train/0.tar": shard(2)})
    with pytest.raises(fl.ArgumentError, match=r'several configs: \["en", "fr"\]'):
        opened(split="train")
    assert values(opened(f"{URL}/en/train", split="train")) == [1]
    hub.push(NAME, {"extra.tar": shard(3)})
    with pytest.warns(fl.DataWarning, match="extra.tar, belong to no split"):
        assert values(opened(config="fr")) == [2]


def test_a_repository_without_splits_is_all_for_training(hub):
    hub.push(NAME, {"a/0.tar": shard(1), "b/0.tar": shard(2)})
    assert values(opened()) == values(opened(split="train")) == [1, 2]
    with pytest.raises(fl.NotFoundError, match='split "test"'):
        opened(split="test")


@pytest.mark.parametrize("place", ["hub", "disk", "bucket"])
def test_a_card_maps_configs_and_splits_to_files(hub, tmp_path, request, place):
    def publish(files):
        hub.push(NAME, files)
        folder = write_folder(tmp_path, files.items())
        if place != "bucket":
            return URL if place == "hub" else folder
        for name, value in request.getfixturevalue("s3").environment.items():
            request.getfixturevalue("monkeypatch").setenv(name, value)
        return request.getfixturevalue("upload")(folder)

    def read(**options):
        return values(opened(source, format="jsonl", **options))

    source = publish(with_card())
    assert read(config="en", split="train") == [0, 1]
    assert read(config="en", split="val") == [3, 2]
    assert read(config="no") == [4]
    for options, message in [
        ({"split": "train"}, r'several configs: \["en", "no"\]. Choose one with config'),
        ({"config": "en"}, r'several splits: \["train", "validation"\]. Choose one with split'),
        ({"config": "fr"}, r'no config "fr", only \["en", "no"\]'),
        ({"config": "no", "split": "test"}, r'no split "test", only \["train"\]'),
    ]:
        with pytest.raises(fl.Error, match=message):
            read(**options)
    source = publish(with_card("true"))
    assert read(split="train") == [0, 1]


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ("\n- config_name: [", r"README.md: its configs cannot be read.*line 3"),
        ("[{data_files: [{split: train}]}]", "neither patterns nor pairs"),
        ("[{data_files: [a.tar, gone/*.tar]}]", r'"gone/\*.tar", which matches no file'),
        ("[{data_files: ../*.tar}]", "matches no file"),
        ("[{data_files: a**.tar}]", "no valid pattern"),
    ],
)
def test_a_bad_card_is_an_error_on_the_hub_and_no_card_beside_shards_on_disk(hub, tmp_path, configs, message):
    files = {"README.md": f"---\nconfigs: {configs}\n---\n".encode(), "a.tar": shard(1)}
    hub.push(NAME, files)
    with pytest.raises(fl.Error, match=message):
        opened()
    assert values(opened(write_folder(tmp_path, files.items()))) == [1]


def test_a_card_of_other_files_than_tables_applies_on_disk_only_when_asked_for(hub, tmp_path):
    files = {"README.md": b"---\nconfigs: [{data_files: b.tar}]\n---\n", "a.tar": shard(1), "b.tar": shard(2)}
    hub.push(NAME, files)
    folder = write_folder(tmp_path, files.items())
    assert values(opened(folder)) == [1, 2]
    assert values(opened(folder, config="default")) == values(opened()) == [2]


def test_images_on_disk_stay_the_samples_when_a_card_lists_their_label_list(tmp_path):
    card = b"---\nconfigs: [{data_files: meta/some.jsonl}]\n---\n"
    files = [(f"{name}/0.jpg", b"x") for name in ("cat", "dog", "eel")]
    write_folder(tmp_path / "plain", [*files, ("README.md", b"# Pets")])
    write_folder(tmp_path / "card", [*files, ("README.md", card)])
    for name in ("plain", "card"):
        write_folder(tmp_path / name, [("meta/some.jsonl", b'{"path": "../cat/0.jpg", "label": 0}')])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.DataWarning)
        plain, carded = (contents(fl.Dataset(tmp_path / name)) for name in ("plain", "card"))
    assert carded == plain
    assert len(carded) >= 3


def test_a_card_may_list_images(hub):
    card = "---\nconfigs: [{data_files: [{split: train, path: train/**}, {split: test, path: test/**}]}]\n---"
    names = ["train/cat/0.jpg", "train/dog/1.jpg", "test/cat/2.jpg"]
    hub.push(NAME, dict.fromkeys(names, "x") | {"README.md": card})
    data = opened(split="train")
    assert (data.classes, values(data)) == (["cat", "dog"], [0, 1])


def test_config_is_refused_where_there_are_none(hub, shards):
    for source in (shards, shards / "part-00.tar"):
        with pytest.raises(fl.ArgumentError, match="it has no configs"):
            opened(source, config="en")


def test_inspect_prints_a_call_with_the_config(hub):
    hub.push(NAME, with_card(), "v1")
    out, _ = command("inspect", f"{URL}@v1", "--format", "jsonl", "--config", "en", "--split", "train")
    assert f'fl.Dataset("{URL}@v1", format="jsonl", config="en", split="train"' in out
