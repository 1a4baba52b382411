"""Resident memory over ten epochs, as the data, the batch and the read-ahead grow."""

import time
from typing import Any

import psutil

from common import GIB, MIB, Bench, in_fresh_process, recipe_loader, report


def peaks(
    shards: list[str], options: dict[str, Any], batch_size: int, prefetch: int, epochs: int
) -> list[int]:
    """Each epoch's highest resident size, in MiB, looked at after every batch."""
    loader, process = recipe_loader(shards, options, batch_size, prefetch=prefetch), psutil.Process()

    def resident(step: int) -> int:
        # A pause, like a slow training step, lets the read-ahead fill.
        time.sleep(0.5 if step == 20 else 0)
        return process.memory_info().rss // MIB

    return [max(resident(step) for step, _ in enumerate(loader)) for _ in range(epochs)]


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
            found.append(in_fresh_process(peaks, shards, bench.server.options, *settings))
            print(f"{where}, {label}: MiB by epoch {found[-1]}", flush=True)
        growth = max(max(epochs[5:]) / max(epochs[:5]) for epochs in found[:2])
        report(f"{where}, last five epochs against first five", f"{growth:.2f}x", "flat", growth < 1.05)
        ratio = max(found[1]) / max(found[0])
        report(f"{where}, four times the data", f"{ratio:.2f}x the memory", "no growth with it", ratio < 1.25)
