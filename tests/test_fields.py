"""Numbers, text, JSON, arrays and users' own decoders."""

import gzip
import io
import json
import pickle

import numpy as np
import pytest
import torch

import feedline as fl
from support import npy, ranks, write_tar


@pytest.fixture
def batch(tmp_path_factory):
    def make(field, *contents, name=None):
        files = [(f"{at}.{name or field._member}", content) for at, content in enumerate(contents)]
        data = fl.Dataset(write_tar(tmp_path_factory.mktemp("field") / "a.tar", files), [field])
        return next(iter(fl.Loader(data, len(contents))))[0]

    return make


def test_numbers(batch):
    assert batch(fl.Int(), b"3\n", b" 3 ", b"\xef\xbb\xbf3\r\n", b"-3").tolist() == [3, 3, 3, -3]
    scores = batch(fl.Float("x"), b"0.1", b" 1e3\n", b"-7", b"nan", npy(np.float64(2.5)))
    np.testing.assert_array_equal(scores, np.array([0.1, 1000, -7, np.nan, 2.5], np.float32), strict=True)
    assert batch(fl.Float("x", torch.float64), b"0.1").tolist() == [0.1]


def test_text(batch):
    assert batch(fl.Text(), "猫\n".encode(), b"", "a".encode("utf-8-sig"), "b".encode("utf-16")) == [
        "猫\n",
        "",
        "a",
        "b",
    ]
    assert batch(fl.Text(encoding="gbk"), "猫".encode("gbk")) == ["猫"]
    assert batch(fl.Text("txt.gz"), gzip.compress(b"packed")) == ["packed"]


def test_json_is_pythons(batch):
    values = [
        {"z": [1, 2.5, None, True], "a": {"猫": "\U0001f600\n"}},
        10**30,
        -0.0,
        0.1 + 0.2,
        float("inf"),
        [],
    ]
    assert repr(batch(fl.Json(), *(json.dumps(value).encode() for value in values))) == repr(values)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_is_numpys(batch, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    ours = batch(fl.Array(), npy(array), npy(array))
    assert (ours.tolist(), ours.dtype) == ([array.tolist()] * 2, array.dtype.newbyteorder("="))
    assert batch(fl.Array(dtype="float32"), npy(array)).tolist() == [array.astype("f4").tolist()]


def test_delimited_numbers_and_padding(batch):
    forms = [b"1,2,3", b"1 2  3\n", b"[1, 2, 3]", b"1;2;3", b"1\t2\r\n3"]
    assert batch(fl.Array("x", "int16"), *forms).tolist() == [[1, 2, 3]] * len(forms)
    padded = batch(fl.Array("x", length=2, pad=float("nan"), truncate=True), b"", b"1", b"1 2 3")
    np.testing.assert_array_equal(padded, [[np.nan, np.nan], [1, np.nan], [1, 2]])
    assert batch(fl.Array(length=2), npy(np.ones((1, 3))))[0].tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("field", "content", "message"),
    [
        (fl.Int(), b"3.5", "whole"),
        (fl.Float("x"), b"1,5", "not a number"),
        (fl.Text(), b"caf\xe9", "encoding"),
        (fl.Json(), b'{"a": }', "not valid JSON"),
        (fl.Json(), b"[" * 100_000, "not valid JSON"),
        (fl.Array(), npy(np.arange(9))[:-1], "bytes"),
        (fl.Array(), npy(np.array([{}])), "pickle"),
        (fl.Array("x"), b"1, two", "two"),
        (fl.Array("x", "uint8"), b"256", "uint8"),
        (fl.Array("x", length=2), b"1 2 3", "3 items, more than length=2"),
        (fl.Text("txt.gz"), gzip.compress(b"packed")[:-3], "gzip cannot be read"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value)[:20],
)
def test_a_bad_value_is_named(batch, field, content, message):
    with pytest.raises(fl.DataError, match=rf"a\.tar: 0\.{field._member}: .*{message}"):
        batch(field, content)


def test_ragged_arrays_ask_for_a_length(batch):
    with pytest.raises(fl.ArgumentError, match=r"shape \[\d\].*shape \[\d\].*length="):
        batch(fl.Array(), npy(np.arange(2)), npy(np.arange(3)))


def test_the_first_dot_rule_is_explained(tmp_path):
    data = fl.Dataset(write_tar(tmp_path / "a.tar", [("Track 2.0 (x).mp3", b"")]), [fl.Bytes("mp3")])
    with pytest.raises(fl.MissingFieldError, match=r'only \["0 \(x\)\.mp3"\].*first dot'):
        data[0]


def test_a_pickle_is_loaded_only_when_asked_for_by_name(batch, tmp_path):
    stored, tensor = pickle.dumps({"a": 1}), io.BytesIO()
    assert fl.Dataset(write_tar(tmp_path / "a.tar", [("0.pkl", stored)]))[0]["pkl"] == stored
    assert batch(fl.Pickle("pkl"), stored) == [{"a": 1}]
    torch.save(torch.arange(2), tensor)
    assert batch(fl.Pickle("pth"), tensor.getvalue()).tolist() == [[0, 1]]


def test_each_function_gets_a_generator_of_the_seed_the_epoch_and_the_sample(shards):
    fields = {"key": fl.Key(), "first": fl.Field("cls", lambda _, rng: rng.random(), rng=True)}
    data = fl.Dataset(shards, fields).map(lambda one, rng: {**one, "second": rng.random()}, rng=True)

    def draws(world_size=1, epoch=0, **options):
        loaders = ranks(data, world_size, batch_size=10, **options)
        for loader in loaders:
            loader.set_epoch(epoch)
        batches = [batch for loader in loaders for batch in loader]
        return {key: pair for batch in batches for key, *pair in zip(*batch.values(), strict=True)}

    assert draws() == draws(2, shuffle=True, threads=3)
    assert draws()["00007"] == [data[7]["first"], data[7]["second"]]
    others = [draws(), draws(epoch=1), draws(seed=1)]
    assert len({value for one in others for pair in one.values() for value in pair}) == 600


def test_webdatasets_own_compressed_members(public_data):
    raw = fl.Dataset(public_data / "webdataset/compressed.tar")
    texts = fl.Dataset(public_data / "webdataset/compressed.tar", [fl.Text("txt.gz")])
    assert list(texts) == [(gzip.decompress(sample["txt.gz"]).decode(),) for sample in raw]


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]


@pytest.mark.parametrize("stored", DTYPES)
def test_every_cast_of_an_array_equals_numpys(stored):
    rows = np.random.default_rng(0).integers(0, 128, (3, 1100))
    for wanted in DTYPES:
        given = (rows % 2 if wanted == "bool" else rows).astype(stored)
        field = fl.Array("x", wanted, length=1111, pad=1)
        ((batch,),) = fl.Loader(fl.Dataset.from_arrays([given], [field]), 3)
        padded = np.pad(given, [(0, 0), (0, 11)], constant_values=1)
        np.testing.assert_array_equal(batch, padded.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("value", "stored", "wanted", "message"),
    [
        (2**63, "uint64", "int64", "9223372036854775808 does not fit in int64"),
        (-1, "int8", "uint64", "-1 does not fit in uint64"),
        (2, "uint8", "bool", "2 does not fit in bool"),
        (0.5, "float16", "int32", "0.5 is not a whole number"),
        (np.nan, "float32", "int64", "NaN is not a whole number"),
        (1e39, "float64", "float32", "1e39 does not fit in float32"),
        (65_520, "int32", "float16", "65520 does not fit in float16"),
        (2**63, "float32", "uint64", None),
        (65_519, "int32", "float16", None),
        (np.inf, "float64", "float16", None),
    ],
)
def test_a_cast_refuses_only_a_value_that_does_not_fit(value, stored, wanted, message):
    rows = np.zeros((1, 1100), stored)
    rows[0, 700] = value
    data = fl.Dataset.from_arrays([rows], [fl.Array("x", wanted)])
    if message is None:
        np.testing.assert_array_equal(data[0][0], rows[0].astype(wanted), strict=True)
    else:
        with pytest.raises(fl.DataError, match=message):
            data[0]
    assert not fl.Dataset.from_arrays([rows], [fl.Array("x", wanted, length=700, truncate=True)])[0][0].any()


def test_undecoded_members_keep_their_bytes_while_their_memory_is_reused():
    blobs = [bytes([n % 256]) * (n * 37 % 3000) for n in range(2000)]
    loader = fl.Loader(fl.Dataset.from_arrays((np.arange(2000), blobs)), 16, shuffle=True, threads=2)
    for numbers, contents in [*loader, *loader]:
        assert contents == [blobs[number] for number in numbers]
