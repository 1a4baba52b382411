"""Fields, batches, and the user's own functions. These also run on the oldest NumPy."""

import json
import pickle
import time
import zlib

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support import encode, labels, numbered, picture, rows, training_fields, write_shards, write_tar


def test_a_dict_of_fields_gives_dict_batches(shards):
    data = fl.Dataset(shards, training_fields(12) | {"raw": fl.Bytes("txt;CLS")})
    batch = next(iter(fl.Loader(data, 3)))
    assert list(batch) == ["key", "image", "label", "valid", "raw"]
    assert (batch["key"], batch["raw"]) == (["00000", "00001", "00002"], [b"0", b"1", b"2"])
    assert (batch["image"].shape, batch["image"].dtype) == ((3, 3, 12, 12), np.float32)
    assert (batch["label"].tolist(), batch["label"].dtype, batch["valid"].dtype) == (
        [0, 1, 2],
        np.int64,
        np.bool_,
    )
    assert np.array_equal(batch["image"][2], data[2]["image"])


def test_a_tuple_of_fields_gives_tuples_of_tensors(shards):
    data = fl.Dataset(
        shards, (fl.Image(None, [T.Resize((4, 6))], layout="HWC"), fl.Int("cls", dtype=torch.int32), fl.Key())
    )
    images, numbers, keys = next(iter(fl.Loader(data, 2, output="torch")))
    assert (images.shape, images.dtype, keys) == ((2, 4, 6, 3), torch.uint8, ["00000", "00001"])
    assert torch.equal(numbers, torch.tensor([0, 1], dtype=torch.int32))
    assert next(iter(fl.Loader(data, 2, output="torch", device="meta")))[0].device.type == "meta"


def test_raw_batches_have_none_for_an_absent_member(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.txt", b"A"), ("b.cls", b"1"), ("c.txt", b"")])
    assert list(fl.Loader(fl.Dataset(path), 2)) == [
        {"__key__": ["a", "b"], "__url__": [str(path)] * 2, "cls": [None, b"1"], "txt": [b"A", None]},
        {"__key__": ["c"], "__url__": [str(path)], "cls": [None], "txt": [b""]},
    ]


def test_indexing(shards):
    data = fl.Dataset(shards, (fl.Int("cls"), fl.Key(), fl.Valid()))
    assert [data[0], data[np.int32(50)], data[-1]] == [
        (0, "00000", True),
        (50, "00050", True),
        (99, "00099", True),
    ]
    assert type(data[0][0]) is int
    for index in (100, -101):
        with pytest.raises(IndexError, match="100 samples"):
            data[index]
    with pytest.raises(TypeError, match="select"):
        data[:3]


@pytest.mark.parametrize(
    "text", [b"3\n", b" 3 ", b"+03\r\n", "3".encode("utf-8-sig"), "3\r\n".encode("utf-16")]
)
def test_a_label_may_be_written_loosely(tmp_path, text):
    assert fl.Dataset(write_tar(tmp_path / "a.tar", [("a.cls", text)]), (fl.Int("cls"),))[0] == (3,)


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"", "not a number"), (b"cat", "not a number"), (b"3.5", "not a whole"), (b"128", "not fit in int8")],
)
def test_a_bad_label_is_named(tmp_path, text, message):
    data = fl.Dataset(write_tar(tmp_path / "a.tar", [("k.cls", text)]), (fl.Int("cls", dtype=np.int8),))
    with pytest.raises(fl.DataError, match=rf"a\.tar: k\.cls: .*{message}"):
        data[0]


def test_a_missing_field_shows_what_there_is(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("Track 2.0 (x).mp3", b"")])
    with pytest.raises(
        KeyError, match=r'a\.tar: Track 2: it has no member "mp3", only \["0 \(x\)\.mp3"\].*first dot'
    ):
        list(fl.Loader(fl.Dataset(path, {"sound": fl.Bytes("mp3")}), 1))


def test_an_unnamed_image_must_be_the_only_one(tmp_path):
    file = encode(picture(4, 4))
    with pytest.raises(fl.MissingFieldError, match=r'"jpg" and "seg\.png"'):
        fl.Dataset(write_tar(tmp_path / "a.tar", [("a.jpg", file), ("a.seg.png", file)]), (fl.Image(),))[0]


def test_a_field_may_have_its_own_decoder(tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"{n}.json", json.dumps([n, 0.5]).encode()) for n in range(3)])
    fields = (
        fl.Field("json", json.loads),
        fl.Field("json", lambda text: np.float32(json.loads(text))),
        fl.Field("json", len),
    )
    lists, arrays, sizes = next(iter(fl.Loader(fl.Dataset(path, fields), 3)))
    assert lists == arrays.tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]
    assert (arrays.dtype, arrays.ctypes.data % 64, sizes.tolist()) == (np.float32, 0, [8, 8, 8])


def test_map_sees_the_samples_that_indexing_gives(shards):
    data = fl.Dataset(shards, training_fields() | {"small": fl.Int("cls", dtype="int16")})
    mapped = data.map(lambda sample: (sample["image"][0], sample["small"], sample["key"])).map(
        lambda sample: sample[::-1]
    )
    keys, numbers, images = next(iter(fl.Loader(mapped, 4, output="torch")))
    assert (keys[3], numbers.dtype) == (mapped[3][0], torch.int16)
    assert np.array_equal(images[3], data[3]["image"][0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample: 1 / 0, r"00000: .*ZeroDivisionError"),
        (lambda sample: None, "None"),
        (lambda sample: next(iter(())), "StopIteration"),
    ],
)
def test_a_function_that_fails_is_reported_with_its_sample(shards, function, message):
    data = fl.Dataset(shards).map(function)
    for read in (lambda: data[0], lambda: list(fl.Loader(data, 4))):
        with pytest.raises(fl.DataError, match=message) as caught:
            read()
        assert caught.value.__cause__ is not None


def test_datasets_and_loaders_pickle(shards, remote_shards, s3):
    part = fl.Dataset(remote_shards, training_fields(), storage_options=s3.options).split([0.5, 0.5])[1]
    loader = fl.Loader(fl.mix([part, fl.Dataset(shards, training_fields())], [1, 2]), 10, shuffle=True)
    loader.load_state_dict(loader.state_dict(step=3) | {"epoch": 2})
    assert [rows(batch) for batch in pickle.loads(pickle.dumps(loader))] == [rows(batch) for batch in loader]
    assert s3.options["secret"] not in repr(part)


def test_a_pickle_of_data_that_has_changed_is_refused(tmp_path):
    pickled = pickle.dumps(fl.Dataset(write_tar(tmp_path / "a.tar", [("a.txt", b"")])))
    write_tar(tmp_path / "a.tar", [("b.txt", b"")])
    with pytest.raises(fl.StorageError, match="changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("name", [name for name in fl.__all__ if name.endswith("Error")])
def test_errors_pickle(name):
    error = pickle.loads(pickle.dumps(getattr(fl, name)("a.tar: it is 'odd'")))
    assert (type(error).__name__, str(error)) == (name, "a.tar: it is 'odd'")
    assert isinstance(error, fl.Error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"batch_size": 2, "global_batch_size": 2}, "exactly one"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"batch_size": 2**40}, "batch_size"),
        ({"global_batch_size": 10, "rank": 0, "world_size": 4}, "multiple of 4"),
        ({"batch_size": 101, "last_batch": "drop"}, "leaves nothing"),
        ({"batch_size": 2, "rank": 2, "world_size": 2}, "no rank 2"),
        ({"batch_size": 2, "world_size": 2}, "without rank"),
        ({"batch_size": 2, "last_batch": "keep"}, "'short', 'drop', 'pad'"),
        ({"batch_size": 2, "seed": -1}, "seed"),
        ({"batch_size": 2, "threads": 0}, "threads"),
        ({"batch_size": 2, "device": "cpu"}, "torch"),
        ({"batch_size": 2, "output": "torch", "device": "gpu"}, "device"),
    ],
)
def test_wrong_arguments_are_refused_at_once(shards, options, message):
    with pytest.raises(fl.ArgumentError, match=message):
        fl.Loader(fl.Dataset(shards), **options)


def test_stats_count_what_was_handed_out(shards):
    loader = fl.Loader(fl.Dataset(shards, training_fields()), 8, shuffle=True)
    assert len(labels(loader)) == 100
    stats = loader.stats()
    assert (stats["batches"], stats["samples"], stats["skipped"], stats["reads"]) == (13, 100, 0, 100)
    assert min(stats["decode_seconds"], stats["read_seconds"], stats["wait_seconds"]) > 0


@pytest.mark.parametrize("pause", [0, 0.05])
def test_rows_that_are_decoded_before_their_batch_has_a_buffer_end_up_in_it(tmp_path, pause):
    samples = numbered(44)
    samples[12]["jpg"] = samples[23]["jpg"] = b"broken"
    # Batches of 33 MiB, of which only one is decoded ahead.
    data = fl.Dataset(write_shards(tmp_path, samples), training_fields(512))

    def seen(**options):
        loader = fl.Loader(data, 11, threads=2, on_error="skip", **options)
        with pytest.warns(fl.DataWarning, match="skipped"):
            return [time.sleep(pause) or zlib.crc32(batch["image"]) for batch in loader]

    assert seen() == seen(prefetch=4)
