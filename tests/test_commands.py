"""pack, index, inspect, verify and preview, as real processes."""

import io
import json
import os
import pty
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import webdataset
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support import (
    command,
    contents,
    difference,
    encode,
    files_of,
    finish,
    npy,
    numbered,
    opened,
    picture,
    start_command,
    write_folder,
    write_shards,
    write_tar,
    write_zip,
)

CLASSES = ["cat", "dog", "猫"]
FILES = [(f"{CLASSES[at // 20]}/v1.{at:02d}.jpg", encode(picture(40 + at, 30, at))) for at in range(60)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), [*FILES, (".DS_Store", b"")])


def tars(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tar")}


def test_pack_shuffles_and_loses_nothing(photos, tmp_path):
    assert command("pack", photos, tmp_path, "--maxcount", 25)[0] == f"60 samples in 3 shards at {tmp_path}\n"
    data = fl.Dataset(tmp_path, (fl.Bytes("jpg"), fl.Int()))
    assert len(list(tmp_path.glob("*.tar.flidx"))) == 3
    assert sorted((data.classes[label], body) for body, label in data) == sorted(
        (n.split("/")[0], b) for n, b in FILES
    )
    assert {label for _, label in data.select(range(12))} == {0, 1, 2}
    theirs = webdataset.WebDataset([shard.url for shard in data.shards], shardshuffle=False)
    assert [(one["jpg"], int(one["cls"])) for one in theirs] == list(data)
    listing = subprocess.run(["tar", "tf", data.shards[0].url], capture_output=True, check=True)
    assert (len(listing.stdout.splitlines()), listing.stderr) == (50, b"")


def test_pack_keeps_to_its_size_and_tells_like_keys_apart(tmp_path):
    write_shards(tmp_path / "in", numbered(10) * 2, [10, 10])
    command("pack", tmp_path / "in", tmp_path / "out" / "x-%02d.tar", "--maxsize", "40KB")
    assert 35_000 < max(map(len, tars(tmp_path / "out").values())) <= 40_000
    assert sorted(int(one["cls"]) for one in fl.Dataset(tmp_path / "out")) == sorted([*range(10)] * 2)


@pytest.mark.parametrize("variables", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")])
def test_ranks_share_a_pack_and_an_index_and_write_the_same_bytes(photos, tmp_path, variables):
    def on_ranks(*arguments):
        environments = [dict(zip(variables, (str(rank), "3"), strict=True)) for rank in range(3)]
        processes = [start_command(*arguments, "--json", env=environment) for environment in environments]
        return [json.loads(finish(process)[0]) for process in processes]

    command("pack", photos, tmp_path / "one", "--maxcount=9", "--threads=1")
    assert [out["written"] for out in on_ranks("pack", photos, tmp_path / "three", "--maxcount=9")] == [
        3,
        2,
        2,
    ]
    assert tars(tmp_path / "one") == tars(tmp_path / "three")
    write_folder(tmp_path / "bare", tars(tmp_path / "one").items())
    assert [len(out["shards"]) for out in on_ranks("index", tmp_path / "bare")] == [3, 2, 2]
    assert len(list((tmp_path / "bare").glob("*.tar.flidx"))) == 7


def test_a_killed_pack_goes_on_where_it_stopped(photos, tmp_path, s3, proxy):
    arguments = ["pack", photos, "s3://data/packed", "--maxcount=10", "--json"]
    proxy.rule = lambda request: (
        "stall" if request.method == "PUT" and request.path.endswith("03.tar") else None
    )
    process = start_command(
        *arguments, env=s3.environment | {"AWS_ENDPOINT_URL": proxy.options["endpoint_url"]}
    )
    assert proxy.stalled.wait(60)
    process.kill()
    finish(process, -9)
    with pytest.warns(fl.DataWarning, match=r"has \d of the 6 shards.*again"):
        fl.Dataset("s3://data/packed", storage_options=s3.options)
    report = json.loads(command(*arguments, env=s3.environment)[0])
    assert report["kept"] >= 2
    assert report["written"] == 6 - report["kept"] > 0
    command("pack", photos, tmp_path, "--maxcount=10")
    client = s3.client()
    assert {
        name: client.get_object(Bucket="data", Key=f"packed/{name}")["Body"].read() for name in tars(tmp_path)
    } == tars(tmp_path)
    assert client.list_objects_v2(Bucket="data", Prefix="packed/")["KeyCount"] == 13


def test_pack_overwrites_nothing(photos, tmp_path):
    command("pack", photos, tmp_path)
    before = tars(tmp_path)
    assert "not a shard of this pack" in command("pack", photos, tmp_path, "--seed=1", status=2)[1]
    assert "within the source" in command("pack", photos, photos / "out", status=2)[1]
    assert tars(tmp_path) == before


def test_max_side_shrinks_only_what_is_larger_and_keeps_a_masks_values(tmp_path):
    large, small, mask = picture(400, 200), encode(picture(50, 100)), picture(400, 200).quantize(3)
    files = [("a.jpg", encode(large, quality=95)), ("a.mask.png", encode(mask, "PNG")), ("b.jpg", small)]
    command(
        "pack",
        write_tar(tmp_path / "a.tar", files),
        tmp_path / "out",
        "--max-side=100",
        "--no-shuffle",
        "--quality=100",
    )
    first, second = fl.Dataset(tmp_path / "out")
    pillows = encode(opened(files[0][1]).resize((100, 50), Image.BICUBIC), quality=100, subsampling=2)
    assert difference(np.asarray(opened(first["jpg"])), opened(pillows)).mean() < 1.5
    assert np.array_equal(Image.open(io.BytesIO(first["mask.png"])), mask.resize((100, 50), Image.NEAREST))
    assert second["jpg"] == small


def test_a_bad_sample_stops_a_pack_unless_it_may_be_left_out(tmp_path):
    source = write_zip(
        tmp_path / "a.zip", [*FILES[:3], ("../../cat/bad.jpg", b"no"), ("cat/bad.jpg", b"no")][::2]
    )
    assert "bad.jpg" in command("pack", source, tmp_path / "out", "--max-side=9", status=1)[1]
    assert not tars(tmp_path / "out")
    assert "left out: " in command("pack", source, tmp_path / "out", "--max-side=9", "--skip-bad")[0]
    assert len(fl.Dataset(tmp_path / "out")) == 2


def test_names_stay_in_their_folder_and_are_escaped(tmp_path):
    source = write_tar(
        tmp_path / "a.tar",
        [("../../up.txt", b""), ("/etc/\x1b[2J.txt", b""), ("\x1b[2J", b""), ("x.\x1b[2J", b"")],
    )
    command("pack", source, tmp_path / "out", "--no-shuffle")
    with tarfile.open(tmp_path / "out/shard-000000.tar") as tar:
        assert tar.getnames()[:2] == ["up.txt", "etc/\x1b[2J.txt"]
    assert "\x1b" not in command("inspect", source)[0]


def test_inspect_counts_and_its_snippet_loads_the_data(photos, tmp_path):
    out = command("inspect", photos)[0]
    for fact in [
        "60 samples",
        "1 folder",
        "40x30 to 99x30",
        "3 classes",
        "2 猫: 20 samples",
        "1 file ignored:\n  .DS_Store",
    ]:
        assert fact in out
    samples = [
        {"__key__": str(at), "txt": b"a", "json": b"{}", "npy": npy(np.arange(at)), "cls": b"0.5"}
        for at in range(3)
    ]
    mixed = write_tar(tmp_path / 'a "b".tar', [*files_of(samples), ("0.rare", b"")])
    for source, names in [(photos, ["image", "label"]), (mixed, ["label", "json", "npy", "txt"])]:
        scope = {}
        exec(command("inspect", source)[0].split("To load it:")[1], scope)
        assert list(next(iter(scope["loader"]))) == names


def test_verify_lists_each_bad_sample_and_each_bad_shard(tmp_path):
    samples = numbered(8)
    samples[1]["jpg"], samples[2]["cls"], samples[3]["json"] = samples[1]["jpg"][:-200], b"x", b"{"
    del samples[6]["jpg"]
    write_shards(tmp_path, samples, [4, 3, 1])
    os.truncate(tmp_path / "part-02.tar", 1600)
    lines = command("verify", tmp_path, status=1)[0].splitlines()
    assert lines[-1] == "7 samples checked, 4 bad; 1 source could not be opened"
    for line, place in zip(
        lines, ["part-02.tar", "00001.jpg", "00002.cls", "00003.json", "00006"], strict=False
    ):
        assert place in line
    bad = json.loads(command("verify", tmp_path, "--json", status=1)[0])["bad"]
    assert [fault["key"] for fault in bad] == [None, "00001", "00002", "00003", "00006"]


def test_a_preview_shows_the_augmented_sample_with_its_normalisation_undone(photos, tmp_path):
    augment = [T.RandomResizedCrop(48), T.ColorJitter(0.5)]
    data = fl.Dataset(photos, [fl.Image(None, [*augment, T.Normalize([0.4, 0.5, 0.6], 0.2)])]).select([45])
    sheet = data.preview(tmp_path / "a.png", size=48)
    assert sheet == sheet._repr_png_() == (tmp_path / "a.png").read_bytes()
    pixels = np.asarray(opened(sheet))
    assert np.array_equal(
        pixels[4:52, 4:52], fl.Dataset(photos, [fl.Image(None, augment, layout="HWC")]).select([45])[0][0]
    )
    assert (pixels[52:] == 255).any()


def test_the_preview_command_has_a_legend_and_marks_bad_samples(tmp_path):
    folder = write_folder(tmp_path / "in", [FILES[0], FILES[59], ("cat/z.jpg", b"")])
    lines = command("preview", folder, "-o", tmp_path / "a.png", "--size=32")[0].splitlines()
    assert [line.split()[1:4] for line in lines[::2]] == [["cat/v1.00", "0", "cat"], ["猫/v1.59", "1", "猫"]]
    assert "empty" in lines[1]
    assert Image.open(tmp_path / "a.png").size == (76, 106)
    assert "no image" in command("preview", write_tar(tmp_path / "a.tar", [("a.txt", b"")]), status=1)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pack", "@"], "DEST"),
        (["pack", "@", "a.tar"], "several shards"),
        (["pack", "@", "out", "--maxsize=big"], "500MB"),
        (["pack", "@", "out", "--rank=2", "--world-size=2"], "rank"),
        (["preview", "@", "-o", "a.jpg"], ".png"),
        (["inspect", "@", "--encoding=klingon"], "no encoding"),
    ],
)
def test_a_wrong_call_exits_with_2(photos, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in command(*(photos if one == "@" else one for one in arguments), status=2)[1]
    assert os.listdir() == []


def test_progress_shows_only_on_a_terminal(photos, tmp_path):
    assert command("pack", photos, tmp_path / "a")[1] == ""
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "feedline", "pack", photos, tmp_path / "b"]
    subprocess.run(arguments, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.set_blocking(ours, False)
    assert b"/60 samples" in os.read(ours, 1 << 16)
    assert contents(fl.Dataset(tmp_path / "a")) == contents(fl.Dataset(tmp_path / "b"))
