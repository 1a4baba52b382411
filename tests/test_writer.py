"""ShardWriter: what it writes, and that a shard appears whole or not at all."""

import io
import json
import os
import subprocess
import tarfile
import time

import cbor2
import numpy as np
import pytest
import torch
import webdataset
from PIL import Image

import feedline as fl
from support import contents, finish, numbered, picture, python


def test_values_are_encoded_by_extension_and_webdataset_reads_them(tmp_path):
    pixels, key = np.asarray(picture(9, 7)), "文件夹.1/" + "k" * 120
    sample = {
        "txt": "文字",
        "cls": np.int64(3),
        "json": {"a": np.arange(2)},
        "x.npy": np.eye(2),
        "PNG": pixels,
        "jpg": picture(9, 7),
        "bin": b"\0",
    }
    with fl.ShardWriter(tmp_path / "new" / "a-%06d.tar") as writer:
        writer.write({"__key__": key, "__url__": "ignored", **sample})
    assert writer.shards == [str(tmp_path / "new" / "a-000000.tar")]
    (theirs,) = webdataset.WebDataset(writer.shards, shardshuffle=False)
    ours = fl.Dataset(writer.shards)[0]
    assert ours == {name: theirs[name] for name in ours}
    assert list(ours)[2:] == ["bin", "cls", "jpg", "json", "png", "txt", "x.npy"]
    assert (ours["__key__"], ours["txt"].decode(), ours["cls"], json.loads(ours["json"])) == (
        key,
        "文字",
        b"3",
        {"a": [0, 1]},
    )
    assert np.array_equal(np.load(io.BytesIO(ours["x.npy"])), np.eye(2))
    assert np.array_equal(Image.open(io.BytesIO(ours["png"])), pixels)


@pytest.mark.parametrize(
    ("limits", "counts"),
    [({"maxcount": 4}, [4, 4, 2]), ({"maxsize": 6000.0}, [3, 3, 3, 1]), ({"maxsize": 1}, [1] * 10)],
)
def test_shards_roll_over(tmp_path, limits, counts):
    with fl.ShardWriter(f"{tmp_path}/%d.tar", start_shard=7, **limits) as writer:
        for number in range(10):
            writer.write({"__key__": str(number), "bin": bytes(1000)})
    assert [len(tarfile.open(shard).getnames()) for shard in writer.shards] == counts  # noqa: SIM115
    names = {f"{7 + at}.tar{end}" for at in range(len(counts)) for end in ("", ".flidx")}
    assert set(os.listdir(tmp_path)) == names | {"manifest.flidx"}


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_shards_in_a_bucket_open_with_no_scan(proxy, size):
    bodies = [os.urandom(size) for _ in range(7)]
    with fl.ShardWriter(
        f"s3://data/written-{size}/%02d.tar", maxcount=6, storage_options=proxy.options
    ) as writer:
        for number, content in enumerate(bodies):
            writer.write({"__key__": str(number), "bin": content})
    data = fl.Dataset(f"s3://data/written-{size}/", storage_options=proxy.options)
    assert not proxy.take_shard_reads()
    assert [sample["bin"] for sample in data] == bodies


def test_an_exception_publishes_no_partial_shard(tmp_path):
    writer = fl.ShardWriter(tmp_path / "%d.tar", maxcount=2)
    for number in range(3):
        writer.write({"__key__": str(number), "cls": number})
    with pytest.raises(ZeroDivisionError), writer:
        _ = 1 / 0
    assert sorted(os.listdir(tmp_path)) == ["0.tar", "0.tar.flidx"]
    with pytest.raises(fl.ClosedError):
        writer.write({"__key__": "late", "cls": 0})


def test_a_writer_that_is_never_closed_says_so(tmp_path):
    code = 'writer = fl.ShardWriter(sys.argv[1]); writer.write({"__key__": "a", "cls": 1})'
    assert "never closed" in finish(python(code, tmp_path / "%d.tar"))[1]
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_forked_child_that_exits_leaves_the_unfinished_shard_alone(tmp_path, s3, where):
    folder = tmp_path if where == "disk" else "s3://data/forked"
    code = """
        import json, os
        with fl.ShardWriter(sys.argv[1] + "/%d.tar", storage_options=json.loads(sys.argv[2])) as writer:
            writer.write({"__key__": "before", "cls": 1})
            if os.fork() == 0:
                sys.exit()
            os.wait()
            writer.write({"__key__": "after", "cls": 2})
    """
    assert finish(python(code, folder, json.dumps(s3.options))) == ("", "")
    data = fl.Dataset(folder, storage_options=s3.options)
    assert [sample["__key__"] for sample in data] == ["before", "after"]


def test_a_failed_upload_leaves_nothing_and_can_be_tried_again(s3, proxy):
    writer = fl.ShardWriter("s3://data/retried/%d.tar", storage_options=proxy.options)
    writer.write({"__key__": "a", "bin": bytes(20 << 20)})
    proxy.rule = lambda request: 403 if "partNumber=2" in request.path else None
    with pytest.raises(fl.AccessError, match=r"retried/0\.tar"):
        writer.close()
    assert "Contents" not in s3.client().list_objects_v2(Bucket="data", Prefix="retried/")
    # The writer waits only briefly for the answer to its abort, and a busy server may take longer.
    deadline = time.monotonic() + 60
    while "Uploads" in s3.client().list_multipart_uploads(Bucket="data", Prefix="retried/0.tar"):
        assert time.monotonic() < deadline, "the upload was not aborted"
        time.sleep(0.1)
    proxy.rule = lambda request: None
    writer.close()
    assert len(fl.Dataset(writer.shards, storage_options=s3.options)[0]["bin"]) == 20 << 20


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"cls": 1}, "__key__"),
        ({"__key__": 7, "cls": 1}, "string"),
        ({"__key__": "b"}, "no member"),
        ({"__key__": "a", "txt": ""}, "has that key already"),
        ({"__key__": "b.1", "cls": 1}, "first dot"),
        ({"__key__": "README", "md": ""}, "read back"),
        ({"__key__": "../b", "cls": 1}, "relative path"),
        ({"__key__": "b", "cls": 1, "CLS": 2}, "two members"),
        ({"__key__": "b", "cls": 1, "bin": object()}, "Pass bytes"),
        ({"__key__": "b", "jpg": np.full((4, 4), 255.0)}, "uint8"),
    ],
)
def test_a_refused_sample_leaves_no_trace(tmp_path, sample, message):
    with fl.ShardWriter(tmp_path / "%d.tar") as writer:
        writer.write({"__key__": "a", "cls": 0})
        with pytest.raises(fl.ArgumentError, match=message):
            writer.write(sample)
    with tarfile.open(tmp_path / "0.tar") as tar:
        assert tar.getnames() == ["a.cls"]


@pytest.mark.parametrize(
    ("pattern", "message"), [("a.tar", "%06d"), ("%d-%d.tar", "%06d"), ("%d.tar.xz", "read back")]
)
def test_a_wrong_pattern_is_explained(tmp_path, pattern, message):
    with pytest.raises(fl.ArgumentError, match=message):
        fl.ShardWriter(tmp_path / pattern)


def write(pattern, samples, writer=fl.ShardWriter, **options):
    with writer(str(pattern), **options) as shards:
        for sample in samples:
            shards.write(sample)
    return shards


RICH = {
    "__key__": "a",
    "_note": "left out",
    "cls2": 7,
    "jsn": [1],
    "mp": {"a": [1, "b"]},
    "pyd": {1, 2},
    "pth": torch.arange(3),
    "npz": {"x": np.arange(3)},
    "ten": [np.eye(3, dtype="f4"), np.arange(70, dtype="i2")],
    "text.gz": "packed",
    "npy.gz": np.arange(2),
    "png": np.full((2, 2, 3), 0.2),
    "ppm": np.full((2, 2, 3), 9, np.uint8),
    "tiff": picture(3, 3),
}


def test_webdataset_decodes_what_each_encoder_wrote(tmp_path):
    shards = write(tmp_path / "%d.tar", [RICH]).shards
    (theirs,) = webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8")
    assert "_note" not in theirs
    other = write(tmp_path / "cbor-%d.tar", [{"__key__": "a", "cbor": {"a": 1.5}}]).shards
    assert cbor2.loads(fl.Dataset(other)[0]["cbor"]) == {"a": 1.5}
    expected = RICH | {"png": np.full((2, 2, 3), 51), "pth": [0, 1, 2], "tiff": np.asarray(RICH["tiff"])}
    decoded = theirs | {"pth": theirs["pth"].tolist(), "npz": dict(theirs["npz"])}
    for name in expected.keys() - {"_note"}:
        np.testing.assert_equal(decoded[name], expected[name], err_msg=name)


@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.zst"])
def test_the_same_input_gives_the_same_bytes_at_any_time_and_place(tmp_path, ending):
    code = "import time, test_writer as t; time.time = lambda: 2e9; t.write(sys.argv[1], [t.RICH])"
    finish(python(code, tmp_path / f"other-%d.{ending}"))
    write(tmp_path / f"%d.{ending}", [RICH])
    assert (tmp_path / f"0.{ending}").read_bytes() == (tmp_path / f"other-0.{ending}").read_bytes()
    assert fl.Dataset(tmp_path / f"0.{ending}", [fl.Text("text.gz")])[0] == ("packed",)


@pytest.mark.parametrize("ending", ["tar", "tgz"])
def test_gnu_tar_and_webdataset_read_ours_and_the_reverse(tmp_path, ending):
    samples = [{**one, "__key__": f"{'长' * 40}/{one['__key__']}"} for one in numbered(5)]
    (shard,) = write(tmp_path / f"ours-%d.{ending}", samples).shards
    assert [one["jpg"] for one in webdataset.WebDataset(shard, shardshuffle=False)] == [
        one["jpg"] for one in samples
    ]
    (tmp_path / "out").mkdir()
    for arguments in (["xf", shard], ["caf", tmp_path / f"gnu.{ending}", "."]):
        assert (
            subprocess.run(["tar", *arguments], cwd=tmp_path / "out", capture_output=True, check=True).stderr
            == b""
        )
    assert sorted(contents(fl.Dataset(tmp_path / f"gnu.{ending}")), key=lambda one: one["__key__"]) == samples
    write(tmp_path / f"theirs-%d.{ending}", samples, webdataset.ShardWriter, maxcount=2)
    assert contents(fl.Dataset(tmp_path / "theirs-*")) == samples


def test_webdatasets_arguments(tmp_path, capsys):
    seen, owner = [], {"user": "u", "group": "g", "mode": 0o444, "mtime": 5.5}
    options = {
        "compress": True,
        "keep_meta": True,
        "encoder": {"rev": lambda list: bytes(list[::-1])},
        **owner,
    }
    with fl.ShardWriter(f"{tmp_path}/%d.tar", 2, 3e9, seen.append, 4, 1, **options) as writer:
        for key in "abc":
            writer.write({"__key__": key, "_m": "x", "rev": [1, 2]})
        assert (writer.total, writer.count, writer.size, writer.fname) == (3, 1, 3, f"{tmp_path}/5.tar")
        writer.next_stream()
        writer.write({"__key__": "d", "cls": 1})
    assert seen == writer.shards == [f"{tmp_path}/{number}.tar" for number in (4, 5, 6)]
    assert capsys.readouterr().out.count(".tar\n") == 3
    with tarfile.open(seen[1], "r:gz") as tar:
        assert [(m.name, m.uname, m.gname, m.mode, m.mtime) for m in tar] == [
            (n, "u", "g", 0o444, 5) for n in ("c._m", "c.rev")
        ]
        assert tar.extractfile("c.rev").read() == b"\2\1"
    with pytest.raises(fl.ArgumentTypeError, match="Pass bytes"):
        write(tmp_path / "%d.tar", [{"__key__": "a", "json": {}}], encoder=False)


def test_an_opener_gets_whole_shards(tmp_path):
    writer = write(
        "x://%d.tar", numbered(3), maxcount=2, opener=lambda name: (tmp_path / name[4:]).open("wb")
    )
    assert writer.shards == ["x://0.tar", "x://1.tar"]
    assert contents(fl.Dataset(tmp_path)) == numbered(3)


def test_a_killed_writer_leaves_no_half_shard(tmp_path):
    code = """
        import os
        writer = fl.ShardWriter(sys.argv[1] + "/%d.tar", maxcount=3)
        for number in range(5):
            writer.write({"__key__": str(number), "bin": bytes(2 << 20)})
        os.kill(os.getpid(), 9)
    """
    finish(python(code, tmp_path), -9)
    assert sorted(name for name in os.listdir(tmp_path) if not name.startswith(".")) == [
        "0.tar",
        "0.tar.flidx",
    ]
    assert len(fl.Dataset(tmp_path)) == 3
