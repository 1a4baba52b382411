"""`feedline.compat`, beside the real webdataset where that has the same interface."""

import gzip
import itertools
import json
import pickle

import numpy as np
import PIL.Image
import pytest
import torch
import webdataset
from torch.utils.data import DataLoader

import feedline as fl
from feedline import compat
from feedline.compat import BaseTarDataset, FSSpecFileLister, FSSpecFileOpener
from s3_server import free_port
from support import encode, npy, numbered, picture, write_shards

pytestmark = pytest.mark.filterwarnings("ignore:.*with_length", "ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    samples = [
        {
            "__key__": f"some/{n:03d}",
            "png" if n % 5 == 0 else "jpg": encode(picture(12, 10, n), "PNG" if n % 5 == 0 else "JPEG"),
            "cls": b"%d" % n,
            "meta.json": json.dumps({"n": n}).encode(),
            "txt.gz": gzip.compress(f"句子 {n}".encode()),
            "npy": npy(np.arange(3) * n),
            "pyd": pickle.dumps({n}),
            "ten": bytes(webdataset.tenbin.encode_buffer([np.full((2, 3), n, "f4"), np.arange(n % 3 + 1)])),
        }
        for n in range(70)
    ]
    return f"{write_shards(tmp_path_factory.mktemp('compat'), samples, [40, 7, 23])}/part-{{00..02}}.tar"


def plain(value):
    """In a form that compares, types and all."""
    if isinstance(value, dict):
        return {name: plain(one) for name, one in value.items() if name != "__local_path__"}
    if isinstance(value, list | tuple):
        return type(value), [plain(one) for one in value]
    if isinstance(value, np.ndarray | torch.Tensor | PIL.Image.Image):
        return type(value).__module__.split(".")[0], str(np.asarray(value).dtype), np.asarray(value).tolist()
    return type(value), value


def fussy(sample):
    if int(sample["cls"]) % 9 == 8:
        raise ValueError("no")
    return sample


STYLES = ["pil", "pill", "pilrgba", "l", "rgb", "rgb8", "rgba8", "l8", "torch", "torchl", "torchrgb8"]
CHAINS = {
    "raw": lambda data, wds: data,
    "decode": lambda data, wds: data.decode(),
    **{
        style: lambda data, wds, style=style: data.decode(style).to_tuple("jpg;png", "cls")
        for style in STYLES
    },
    "own rule": lambda data, wds: data.decode(
        lambda name, content: len(content) if name == ".npy" else None, only="npy cls"
    ),
    "map": lambda data, wds: data.decode().map(lambda one: {"n": one["cls"]} if one["cls"] % 3 else None),
    "map_dict": lambda data, wds: data.map_dict(cls=int, npy=len),
    "map_tuple": lambda data, wds: data.to_tuple("npy cls __key__").map_tuple(None, int),
    "select": lambda data, wds: data.select(lambda one: "png" in one),
    "rename": lambda data, wds: data.rename(image="jpg;png", label="cls"),
    "rename alone": lambda data, wds: data.rename(image="jpg;png", keep=False),
    "batched": lambda data, wds: (
        data.decode("torchrgb").to_tuple("jpg;png", "cls", "npy", "txt.gz").batched(16)
    ),
    "dicts": lambda data, wds: (
        data.decode("rgb").rename(image="jpg;png", n="cls", keep=False).batched(16, partial=False)
    ),
    "unbatched": lambda data, wds: data.decode().to_tuple("cls", "npy").batched(8).unbatched(),
    "compose": lambda data, wds: data.to_tuple("cls").compose(lambda items: (one * 2 for one in items)),
    "with_epoch": lambda data, wds: data.to_tuple("cls").batched(32).with_epoch(7).with_length(7),
    "repeat": lambda data, wds: data.to_tuple("cls").repeat(2),
    "continue": lambda data, wds: data.map(fussy, handler=wds.ignore_and_continue),
    "stop": lambda data, wds: data.map(fussy, handler=wds.ignore_and_stop),
    "missing": lambda data, wds: data.to_tuple("png", "cls", handler=wds.ignore_and_continue),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_gives_what_the_real_one_does(pattern, chain):
    ours, theirs = (
        plain(list(CHAINS[chain](wds.WebDataset(pattern, shardshuffle=False), wds)))
        for wds in (compat, webdataset)
    )
    assert ours == theirs
    assert ours[1]


def test_pipes_give_what_the_real_ones_do(pattern):
    ours, theirs = (
        plain(list(wds.WebDataset(f"pipe:cat {pattern}", shardshuffle=False).decode("rgb8")))
        for wds in (compat, webdataset)
    )
    assert ours == theirs
    piped = compat.WebDataset(f"pipe:cat {pattern}", shardshuffle=True).shuffle(30).decode().to_tuple("cls")
    first, second = ([n for (n,) in DataLoader(piped, None, num_workers=2)] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(70))
    assert first != second


@pytest.mark.parametrize(
    ("command", "error", "words"),
    [
        ("cat absent.tar", fl.StorageError, "status 1"),
        ("head -c 1536 {}", fl.DataError, "cut"),
        ("head -c 1100 {}", fl.DataError, "cut"),
    ],
)
def test_a_pipe_that_fails_or_is_cut_is_an_error(pattern, command, error, words):
    whole = pattern.replace("{00..02}", "01")
    urls = [f"pipe:{command.format(whole)}", whole]
    with pytest.raises(error, match=words):
        list(compat.WebDataset(urls))
    with pytest.warns(UserWarning, match=words):
        assert len(list(compat.WebDataset(urls, compat.warn_and_continue))) == 7


def test_a_handler_may_pass_over_a_bad_shard_or_sample_but_never_an_outage(tmp_path):
    samples = numbered(9)
    samples[7]["jpg"] = b"not a picture"
    write_shards(tmp_path, samples, [3, 3, 3])
    (tmp_path / "part-01.tar").write_bytes((tmp_path / "part-01.tar").read_bytes()[:2000])
    urls = f"{tmp_path}/part-{{00..03}}.tar"
    with pytest.raises(fl.Error, match="part-0"):
        compat.WebDataset(urls)
    with pytest.warns(UserWarning, match="part-0[13]") as caught:
        data = compat.WebDataset(urls, handler=compat.warn_and_continue)
    assert len(caught) == 2
    assert [one["cls"] for one in data.decode("pil", handler=compat.ignore_and_continue)] == [0, 1, 2, 6, 8]
    with pytest.raises(fl.DataError, match=r"part-02\.tar: 00007\.jpg"):
        list(data.decode("pil"))
    closed = {"endpoint_url": f"http://127.0.0.1:{free_port()}", "anon": True, "retry_for": 0.1}
    with pytest.raises(fl.UnavailableError):
        compat.WebDataset("s3://data/a.tar", compat.ignore_and_continue, storage_options=closed)


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
def test_a_shuffle_is_whole_new_in_each_epoch_and_repeatable(pattern, options):
    def epochs():
        loader = DataLoader(compat.WebDataset(pattern).shuffle(5).decode().to_tuple("cls"), None, **options)
        return [[n for (n,) in loader] for _ in range(2)]

    first, second = epochs()
    assert sorted(first) == sorted(second) == list(range(70))
    assert first != second
    assert [first, second] == epochs()


def test_each_worker_gives_its_epoch_of_an_endless_stream(pattern):
    data = compat.WebDataset(pattern, resampled=True).decode().to_tuple("cls").with_epoch(50).with_length(200)
    loader = DataLoader(pickle.loads(pickle.dumps(data)), None, num_workers=4)
    first, second = list(loader), list(loader)
    assert len(loader) == len(first) == len(second) == 200
    assert first != second


class Sentences(BaseTarDataset):
    def pipe_fn(self, data):
        for number, text in data:
            yield {"n": number, "text": text[:2]}


def sentences(pattern, *place, **options):
    functions = {"decode_key_funcs": [int, gzip.decompress], "process_key_funcs": {"txt.gz": bytes.decode}}
    return Sentences(pattern, *place, keys=["cls", "txt.gz"], shuffle_buffer=100, **functions | options)


@pytest.mark.parametrize(("world_size", "workers"), [(1, 0), (1, 2), (3, 2), (4, 3)])
def test_uneven_shards_give_every_rank_as_many_steps(pattern, world_size, workers):
    each = [sentences(pattern, 70, rank, world_size) for rank in range(world_size)]
    batches = [list(DataLoader(one.dataset, 8, num_workers=workers)) for one in each]
    assert len({tuple(len(batch["n"]) for batch in rank) for rank in batches}) == 1
    numbers = [int(n) for rank in batches for batch in rank for n in batch["n"]]
    assert set(numbers) == set(range(70))
    assert len(numbers) == world_size * len(each[0].dataset) < 70 + world_size
    assert batches[0][0]["text"][0] == "句子"


def test_base_tar_dataset_says_what_is_wrong(pattern):
    with pytest.warns(fl.DataWarning, match="there are 70 samples"):
        assert len(sentences([pattern], 1000)) == 70
    with pytest.raises(fl.ArgumentError, match="one function for each"):
        sentences(pattern, decode_key_funcs=[int])
    with pytest.raises(fl.DataError, match=r"part-0.\.tar: some/0..: a decode or process function"):
        list(sentences(pattern, decode_key_funcs=[int, int]).dataset)


@pytest.fixture(scope="module")
def in_tos(s3, tmp_path_factory, upload):
    folder = tmp_path_factory.mktemp("tos")
    with fl.ShardWriter(folder / "%d.tar", maxcount=40) as writer:
        for sample in numbered(100):
            writer.write(sample)
    return upload(folder).replace("s3://", "tos://") + "/", s3.options


def label_of(sample):
    return sample["__key__"], int(sample[".cls"].read()), len(sample[".jpg"].read())


def test_the_lister_and_the_opener(in_tos):
    root, options = in_tos
    assert list(FSSpecFileLister(root=root, **options)) == [f"{root}{n}.tar" for n in range(3)]
    ((path, file),) = FSSpecFileOpener(FSSpecFileLister(root, "1*", **options), mode="rb", **options)
    assert (path, file.read()[:5]) == (f"{root}1.tar", b"00040")
    lister = FSSpecFileLister(root, **options).shuffle().sharding_filter()
    assert sorted(DataLoader(lister, None, num_workers=2)) == [f"{root}{n}.tar" for n in range(3)]


def test_torchdatas_chain_on_the_engine_and_stage_by_stage(in_tos, monkeypatch):
    root, options = in_tos

    def chain(between=lambda pipe: pipe):
        files = FSSpecFileOpener(
            FSSpecFileLister(root=root, **options).sharding_filter(), mode="rb", **options
        )
        return between(files.load_from_tar()).webdataset().map(label_of)

    samples = list(chain())
    assert samples == list(chain(lambda pipe: pipe.filter(lambda member: True)))
    assert samples[41][:2] == (f"{root}1.tar/00041", 41)
    monkeypatch.setenv("WORLD_SIZE", "2")
    ranks = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        ranks.append([n for _, n, _ in DataLoader(chain().shuffle(), None, num_workers=2)])
    assert (len(ranks[0]), sorted(itertools.chain(*ranks))) == (50, list(range(100)))
