"""Measures what reading from MinIO costs the loader, on the speed recipe with the default options.

MinIO shares the two cores, as a real store does not. So its processor time is left out: an epoch's time is
the wall time less half of the server's processor seconds. The server also evicts the loader's caches, and
that cost stays in. So does the time in which the cores idle, as before the first batch.
"""

import statistics
import time
from typing import Any

import psutil

import speed
from common import MIB, Bench, compare, in_fresh_process, recipe_loader

CORES = 2


def epoch(shards: list[str], options: dict[str, Any], server_pid: int) -> tuple[float, float, float]:
    """An epoch's seconds for each photo, from its first request: wall time, our CPU's and the server's."""
    loader, server = recipe_loader(shards, options), psutil.Process(server_pid)

    def clocks() -> tuple[float, float, float]:
        return time.perf_counter(), time.process_time(), sum(server.cpu_times()[:2])

    before = clocks()
    count = sum(len(labels) for _, labels in loader)
    wall, ours, servers = ((now - then) / count for now, then in zip(clocks(), before, strict=True))
    return wall, ours, servers


def run(bench: Bench) -> None:
    places = {
        "local": bench.pack(bench.folder, 512 * MIB),
        "MinIO": bench.pack("s3://data/remote", 512 * MIB),
    }
    turns: dict[str, list[tuple[float, float, float]]] = {name: [] for name in places}
    for number in range(bench.options.rounds):
        for name in list(places)[:: -1 if number % 2 else 1]:
            speed.warm(places[name] if name == "local" else str(bench.folder / "objects"))
            turns[name].append(in_fresh_process(epoch, places[name], bench.server.options, bench.server.pid))
    for name, done in turns.items():
        wall, ours, servers = map(statistics.median, zip(*done, strict=True))
        print(
            f"{name}: {1 / wall:,.0f} images/s; processor time for a photo: {ours * 1e6:.0f} µs, "
            f"and {servers * 1e6:.0f} µs in the server"
        )
    raw = [here[0] / there[0] for here, there in zip(*turns.values(), strict=True)]
    print(f"MinIO against local, with the server's time: {statistics.median(raw):.2f}x")
    rates = {
        "local": [1 / wall for wall, _, _ in turns["local"]],
        "MinIO without the server's time": [
            1 / (wall - servers / CORES) for wall, _, servers in turns["MinIO"]
        ],
    }
    compare(rates, "MinIO without the server's time", "local", 0.85)
