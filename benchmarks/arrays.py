"""Times arrays and text from memory: casts against NumPy's, and what a `map` that does nothing costs."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import feedline as fl
from common import Bench, report

BATCH = 256
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
CAST_SHAPE = (4096, 2048)
MAP_ROWS = 50_000


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def drain(loader: fl.Loader) -> None:
    for _ in loader:
        pass


def cast_in_numpy(rows: np.ndarray[Any, Any], dtype: str) -> None:
    for batch in np.random.default_rng(0).permutation(len(rows)).reshape(-1, BATCH):
        rows[batch].astype(dtype)


def cast_speed(rows: np.ndarray[Any, Any], dtype: str, rounds: int) -> float:
    """A shuffled epoch's rate on one thread, against NumPy's gathering and unchecked cast."""
    data = fl.Dataset.from_arrays([rows], [fl.Array("x", dtype)])
    ours = functools.partial(drain, fl.Loader(data, BATCH, shuffle=True, threads=1))
    theirs = functools.partial(cast_in_numpy, rows, dtype)
    return statistics.median(seconds(theirs) / seconds(ours) for _ in range(rounds))


def casts(rounds: int) -> None:
    # Every dtype can hold zeros and ones.
    values = np.random.default_rng(0).integers(0, 2, CAST_SHAPE)
    speeds = {
        (stored, wanted): cast_speed(values.astype(stored), wanted, rounds)
        for stored, wanted in itertools.permutations(DTYPES, 2)
    }
    for stored in ("uint16", "int32"):
        ratio = speeds[stored, "int64"]
        report(f"{stored} to int64 against NumPy", f"{ratio:.2f}x", "1x", ratio >= 1)
    ratio = statistics.median(speeds.values())
    report(f"the median of all {len(speeds)} casts against NumPy", f"{ratio:.2f}x", "1x", ratio >= 1)
    slowest = sorted(speeds, key=speeds.__getitem__)[:5]
    print("the slowest:", ", ".join(f"{' to '.join(pair)} {speeds[pair]:.2f}x" for pair in slowest))


def maps(rounds: int) -> None:
    """The whole epoch's time for each row, and not only what the map adds to it."""
    labels, vectors = np.arange(MAP_ROWS), np.zeros((MAP_ROWS, 128), np.float32)
    texts = [f"a short line about record number {number}" for number in range(MAP_ROWS)]
    opening = min(seconds(lambda: fl.Dataset.from_arrays([texts])) for _ in range(rounds))
    print(f"from_arrays on a list of texts: {opening / MAP_ROWS * 1e6:.2f} µs a row")
    for name, columns in {"vector": {"x": vectors, "y": labels}, "text": {"x": texts, "y": labels}}.items():
        data = fl.Dataset.from_arrays(columns)
        entries = {
            "no map": (data, 1),
            "a map": (data.map(lambda sample: sample), 3),
            "a map with rng=True": (data.map(lambda sample, _: sample, rng=True), 10),
        }
        for label, (mapped, target) in entries.items():
            epoch = functools.partial(drain, fl.Loader(mapped, BATCH, shuffle=True))
            cost = statistics.median(seconds(epoch) for _ in range(rounds)) / MAP_ROWS * 1e6
            report(f"a {name} and a label, {label}", f"{cost:.2f} µs a row", f"under {target}", cost < target)


def run(bench: Bench) -> None:
    casts(bench.options.rounds)
    maps(bench.options.rounds)
