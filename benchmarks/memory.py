"""Measures resident memory over ten epochs, as the data, the batch and the prefetch depth grow."""

import statistics
import time
from typing import Any

import psutil

from common import GIB, MIB, Bench, in_fresh_process, recipe_loader, report


def watch(
    shards: list[str], options: dict[str, Any], batch_size: int, prefetch: int, epochs: int
) -> tuple[list[int], list[int]]:
    """Resident MiB in each epoch: the peak after any batch, and the size at the epoch's end."""
    loader, process = recipe_loader(shards, options, batch_size, prefetch=prefetch), psutil.Process()

    def resident(pause: bool = False) -> int:
        time.sleep(0.5 if pause else 0)
        return process.memory_info().rss // MIB

    peaks, ends = [], []
    for _ in range(epochs):
        # One pause, like a slow training step, lets the prefetch queue fill.
        peaks.append(max(resident(step == 20) for step, _ in enumerate(loader)))
        ends.append(resident())
    return peaks, ends


def run(bench: Bench) -> None:
    for where, root in (("disk", str(bench.folder)), ("S3", "s3://data")):
        small, large = (bench.pack(f"{root}/{size}", size) for size in (GIB // 2, 2 * GIB))
        runs = {
            "0.5 GiB, batch 64": (small, 64, 2, 10),
            "2 GiB, batch 64": (large, 64, 2, 10),
            "0.5 GiB, batch 16": (small, 16, 2, 2),
            "0.5 GiB, batch 64, prefetch 6": (small, 64, 6, 2),
        }
        found = []
        for label, (shards, *settings) in runs.items():
            peaks, ends = in_fresh_process(watch, shards, bench.server.options, *settings)
            print(f"{where}, {label}: peak MiB by epoch {peaks}, and at each end {ends}", flush=True)
            found.append(peaks)
        # Timing decides whether one more batch is in flight at a peak, so both figures are given.
        for name, pick in (("median", statistics.median), ("highest", max)):
            growth = max(pick(epochs[5:]) / pick(epochs[:5]) for epochs in found[:2])
            what = f"{where}, {name} peak of the last five epochs against the first five"
            report(what, f"{growth:.2f}x", "flat", growth < 1.05)
        ratio = max(found[1]) / max(found[0])
        report(f"{where}, four times the data", f"{ratio:.2f}x the memory", "no growth with it", ratio < 1.25)
