"""Measures what ranks fetch of Parquet files in a bucket, the memory that they take, and a second opening."""

import shutil
import time
import warnings
from pathlib import Path
from typing import Any

import feedline as fl
from common import GIB, MIB, Bench, in_fresh_process, peak_rss, report
from s3_proxy import Proxy, proxied
from tables import SHAPES, photo_count, write_photos

GLOBAL_BATCH, FILES = 256, 2000


def take_reads(proxy: Proxy) -> list[int]:
    """The sizes of the reads of Parquet files since the last call."""
    requests, proxy.requests = proxy.requests, []
    return [one.size for one in requests if one.method == "GET" and one.path.endswith(".parquet")]


def epoch(url: str, options: dict[str, Any], world_size: int) -> int:
    """Runs the ranks one after another, so that they share nothing. Returns the process's peak size."""
    data = fl.Dataset(url, (fl.Bytes("image"), fl.Int()), storage_options=options)
    job = {"global_batch_size": GLOBAL_BATCH, "shuffle": True, "world_size": world_size, "threads": 2}
    warnings.simplefilter("ignore")
    loaders = (fl.Loader(data, rank=rank, **job) for rank in range(world_size))
    assert sum(len(labels) for loader in loaders for _, labels in loader) == len(data)
    return peak_rss()


def fetching(bench: Bench) -> None:
    for number, shape in enumerate(SHAPES):
        folder = Path(
            write_photos(bench.folder / "photos", bench.photos, photo_count(bench, 3 * GIB), shape, 6)
        )
        stored, url = (
            sum(path.stat().st_size for path in folder.iterdir()),
            bench.server.upload(folder, str(number)),
        )
        shutil.rmtree(folder)
        with proxied(bench.server) as proxy:
            fl.Dataset(url, storage_options=proxy.options)
            for world_size in (1, 8, 64):
                take_reads(proxy)
                peak = in_fresh_process(epoch, url, proxy.options, world_size)
                ratio, what = sum(take_reads(proxy)) / stored, f"{shape}, {world_size} ranks"
                report(f"{what}, fetched", f"{ratio:.3f}x the files", "1.15x", ratio <= 1.15)
                report(f"{what}, peak", f"{peak / MIB:.0f} MiB", "2048 MiB", peak <= 2 * GIB)


def opening(bench: Bench) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    (folder := bench.folder / "many").mkdir()
    for number in range(FILES):
        pq.write_table(pa.table({"n": range(number, number + 100)}), folder / f"{number:04d}.parquet")
    url = bench.server.upload(folder, "many")
    with proxied(bench.server) as proxy:
        for turn in ("first", "second"):
            began = time.perf_counter()
            assert len(fl.Dataset(url, storage_options=proxy.options)) == 100 * FILES
            seconds, reads = time.perf_counter() - began, len(take_reads(proxy))
            print(f"the {turn} opening of {FILES} files: {seconds:.2f} s", flush=True)
    report("footers read the second time", str(reads), "none", reads == 0)


def run(bench: Bench) -> None:
    opening(bench)
    fetching(bench)
