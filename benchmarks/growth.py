"""Measures the time and memory of open, index and pack, at 100,000 samples and at 1,000,000."""

import os
import shutil
import statistics
import sys
import time
import zipfile
from pathlib import Path

import psutil

import feedline as fl
from common import MIB, Bench, in_fresh_process, peak_rss, report
from feedline.__main__ import main

SIZES = (100_000, 1_000_000)
#: The most that ten times the samples may multiply a cost by. The margin is for noise and cache misses.
MAX_FACTOR = 13


def write(folder: Path, count: int) -> None:
    """Writes the same samples in one tar, in class folders with a list beside them, and in a zip."""
    names = [f"{number % 1000:03d}/{number:07d}.bin" for number in range(count)]
    for label in range(1000):
        (folder / "files" / f"{label:03d}").mkdir(parents=True)
    (folder / "list.txt").write_text("".join(f"files/{name} {int(name[:3])}\n" for name in names))
    with (
        fl.ShardWriter(folder / "%d.tar", count) as writer,
        zipfile.ZipFile(folder / "all.zip", "w") as archive,
    ):
        for name in names:
            writer.write({"__key__": name[:-4], "bin": name, "cls": int(name[:3])})
            archive.writestr(name, name)
            (folder / "files" / name).write_text(name)
    os.sync()


def cost(folder: Path, action: str, source: str) -> tuple[float, float]:
    """The seconds that the action takes, and the peak growth of resident memory in MiB."""
    shutil.rmtree(folder / "packed", ignore_errors=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    if action == "open":
        fl.Dataset(folder / source)[-1]
    else:
        sys.argv[1:] = [action, str(folder / source), *[str(folder / "packed")] * (action == "pack")]
        assert main() == 0
    return time.perf_counter() - began, (peak_rss() - before) / MIB


def run(bench: Bench) -> None:
    for count in SIZES:
        write(bench.folder / str(count), count)
    opens = [("open", source) for source in ("0.tar", "files", "all.zip", "list.txt")]
    for job in [("index", "0.tar"), *opens, ("pack", "0.tar"), ("pack", "files")]:
        rounds = [
            [in_fresh_process(cost, bench.folder / str(count), *job) for count in SIZES]
            for _ in range(min(bench.options.rounds, 3))
        ]
        for at, unit in enumerate(["s", "MiB"]):
            small, large = (statistics.median(costs[size][at] for costs in rounds) for size in (0, 1))
            value = f"{small:.3g} to {large:.3g} {unit}, {large / small:.1f}x"
            report(" ".join(job), value, f"{MAX_FACTOR}x at most", large <= MAX_FACTOR * small)
