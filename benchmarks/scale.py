"""Times opening and resuming ten million samples with no manifest (21 GB), and ordering ten billion."""

import itertools
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import feedline as fl
from common import Bench, in_fresh_process, report
from feedline.fs import S3FileSystem
from s3_proxy import proxied

SAMPLES, IN_SHARD, BATCH = 10_000_000, 10_000, 256
#: A sample's size in a tar: two members, each a header and one block.
SAMPLE_BYTES = 2048
SOURCE = f"s3://data/scale/{{000..{SAMPLES // IN_SHARD - 1}}}.tar"
FIELDS = (fl.Bytes("bin"), fl.Int("cls"))


def open_once(options: dict[str, Any]) -> tuple[float, int, int]:
    """The seconds to open, and the growth of private memory with and without the mapped index files."""
    process = psutil.Process()
    before, began = process.memory_full_info(), time.perf_counter()
    data = fl.Dataset(SOURCE, FIELDS, storage_options=options)
    assert (len(fl.Loader(data, BATCH, shuffle=True)), data[-1][1]) == (-(-SAMPLES // BATCH), 999)
    seconds, after = time.perf_counter() - began, process.memory_full_info()
    anonymous = [one.rss - getattr(one, "shared", 0) for one in (before, after)]
    return seconds, after.uss - before.uss, anonymous[1] - anonymous[0]


def loader_at(data: fl.Dataset, share: float, seed: int) -> fl.Loader:
    loader = fl.Loader(data, BATCH, shuffle=True, seed=seed)
    loader.load_state_dict(loader.state_dict(step=int(share * len(loader))))
    return loader


def start_seconds(options: dict[str, Any], share: float, seed: int) -> float:
    data = fl.Dataset(SOURCE, FIELDS, storage_options=options)
    began = time.perf_counter()
    batches = iter(loader_at(data, share, seed))
    next(batches)
    return time.perf_counter() - began


def check_resumed_reads(bench: Bench) -> None:
    to_come = np.zeros(SAMPLES, bool)
    with proxied(bench.server) as proxy:
        loader = loader_at(fl.Dataset(SOURCE, FIELDS, storage_options=proxy.options), 0.9, 0)
        proxy.take_shard_reads()
        for contents, _ in loader:
            to_come[[int(content) for content in contents]] = True
        reads = proxy.take_shard_reads()
    wasted = 0
    for read in reads:
        first, last = (
            int(Path(read.path).stem) * IN_SHARD + at // SAMPLE_BYTES for at in (read.span[0], read.span[-1])
        )
        wasted += not to_come[first : last + 1].any()
    share = sum(read.size for read in reads) / (SAMPLES * SAMPLE_BYTES)
    fetched = f"the last {to_come.mean():.1%} of the epoch fetched {share:.1%} of the data"
    value = f"{wasted} of {len(reads)}; {fetched}"
    report("requests after resuming that held only earlier samples", value, "none", wasted == 0)


def run(bench: Bench) -> None:
    options = bench.server.options
    with fl.ShardWriter("s3://data/scale/%03d.tar", IN_SHARD, storage_options=options) as writer:
        for number in range(SAMPLES):
            writer.write(
                {"__key__": f"sample-{number:09d}", "bin": b"%0200d" % number, "cls": b"%d" % (number % 1000)}
            )
    S3FileSystem(**options).rm_file("data/scale/manifest.flidx")
    os.sync()

    first, *_ = in_fresh_process(open_once, options)
    print(f"first open on a machine, which downloads the indexes: {first:.2f} s")
    opens = [in_fresh_process(open_once, options) for _ in range(bench.options.rounds)]
    seconds, private, anonymous = map(statistics.median, zip(*opens, strict=True))
    report("open", f"{seconds:.2f} s (slowest {max(opens)[0]:.2f} s)", "1 s", seconds < 1)
    value = f"{private / SAMPLES:.1f} bytes a sample, or {anonymous / SAMPLES:.1f} without the mapped indexes"
    report("private memory", value, "32", private / SAMPLES <= 32)

    times: dict[float, list[float]] = {0: [], 0.9: []}
    for seed, share in itertools.product(range(bench.options.rounds), times):
        times[share].append(in_fresh_process(start_seconds, options, share, seed))
    ratio = statistics.median(resumed / fresh for fresh, resumed in zip(*times.values(), strict=True))
    value = f"{ratio:.2f}x a fresh start's {statistics.median(times[0]):.2f} s"
    report("time to the first batch on resuming at 90%", value, "1.5x", ratio <= 1.5)
    check_resumed_reads(bench)


def order_alone(bench: Bench) -> None:
    example = ["--package", "feedline-order", "--example", "order_cost"]
    subprocess.run(["cargo", "run", "--quiet", "--release", *example], cwd=Path(__file__).parent, check=True)
