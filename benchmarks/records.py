"""Times loading small records against webdataset, and indexing a tar against tarfile."""

import os
import shutil
import tarfile
import time
from pathlib import Path

import numpy as np

import feedline as fl
from common import GIB, Bench, compare, take_turns
from speed import warm

RECORDS, FEW_RECORDS, BATCH = 400_000, 30_000, 256
#: The shards that webdataset reads. With all of them, each of its turns would take minutes.
THEIR_SHARDS = 1


def write_records(folder: Path, count: int, shards: int = 16) -> list[str]:
    rng = np.random.default_rng(0)
    with fl.ShardWriter(folder / "records-%02d.tar", count // shards) as writer:
        for number in range(count):
            text = f"a short line about record number {number}"
            writer.write({"__key__": f"{number:08d}", "txt": text, "npy": rng.random(128, np.float32)})
    os.sync()
    return writer.shards


def records_a_second(name: str, shards: list[str]) -> float:
    """The rate over one epoch, including the time to open the dataset."""
    import webdataset as wds

    began, count = time.perf_counter(), 0
    if name == "feedline":
        batches = fl.Loader(fl.Dataset(shards, (fl.Text("txt"), fl.Array("npy"))), BATCH, shuffle=True)
    else:
        samples = wds.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000)
        batches = samples.decode().to_tuple("txt", "npy").batched(BATCH)
    for texts, vectors in batches:
        assert (vectors.shape, type(texts[0])) == ((len(texts), 128), str)
        count += len(texts)
    return count / (time.perf_counter() - began)


def run(bench: Bench) -> None:
    shards = write_records(bench.folder, RECORDS)
    entries = {"feedline": ("feedline", shards), "webdataset": ("webdataset", shards[:THEIR_SHARDS])}
    compare(take_turns(bench, records_a_second, entries, "records/s"), "feedline", "webdataset", 100)


def first_epoch(name: str, shards: list[str], cache: Path | None) -> float:
    """`records_a_second` from the page cache. With a folder in `cache`, feedline starts with that empty."""
    warm(shards)
    if cache is not None:
        shutil.rmtree(cache, ignore_errors=True)
        os.environ["FEEDLINE_CACHE"] = str(cache)
    return records_a_second(name, shards)


def few(bench: Bench) -> None:
    """So few records that starting up counts. Both loaders read all of them."""
    shards, empty = write_records(bench.folder, FEW_RECORDS), bench.folder / "empty-cache"
    (bench.folder / "bare").mkdir()
    bare = [shutil.copy(shard, bench.folder / "bare") for shard in shards]
    os.sync()
    # This puts the indexes into the cache folder.
    fl.Dataset(shards)
    entries = {
        "feedline": ("feedline", shards, None),
        "feedline, indexes only beside the shards": ("feedline", shards, empty),
        "webdataset": ("webdataset", shards, None),
        "feedline, no index": ("feedline", bare, empty),
    }
    rates = take_turns(bench, first_epoch, entries, "records/s")
    for label in [label for label in entries if label != "webdataset"]:
        compare(rates, label, "webdataset", 100)


def members_a_second(name: str, tar: Path, cache: Path) -> float:
    shutil.rmtree(cache, ignore_errors=True)
    began = time.perf_counter()
    if name == "feedline":
        count = 2 * len(fl.Dataset(tar))
    else:
        with tarfile.open(tar) as archive:
            count = len(archive.getmembers())
    return count / (time.perf_counter() - began)


def indexing(bench: Bench) -> None:
    """Indexes a single tar, which takes one thread. feedline's time includes saving the index."""
    tars = {
        "records": write_records(bench.folder, 100_000, 1),
        "photos": bench.pack(bench.folder, GIB, shards=1),
    }
    for kind, (tar,) in tars.items():
        Path(f"{tar}.flidx").unlink()
        print(f"a tar of {kind}")
        entries = {name: (name, tar, bench.folder / "cache") for name in ("feedline", "tarfile")}
        compare(take_turns(bench, members_a_second, entries, "members/s"), "feedline", "tarfile", 20)
