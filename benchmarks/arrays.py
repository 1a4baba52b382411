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


def cast_afterwards(loader: fl.Loader, dtype: str) -> None:
    for (batch,) in loader:
        batch.astype(dtype)


def cast_with_no_loader(rows: np.ndarray[Any, Any], dtype: str) -> None:
    for batch in np.random.default_rng(0).permutation(len(rows)).reshape(-1, BATCH):
        rows[batch].astype(dtype)


def cast_speeds(rows: np.ndarray[Any, Any], dtype: str, rounds: int) -> list[float]:
    """A shuffled epoch's rate with the field's checked cast, against each of the two unchecked ones above."""
    casting, plain = (
        fl.Loader(fl.Dataset.from_arrays([rows], [fl.Array("x", one)]), BATCH, shuffle=True)
        for one in (dtype, None)
    )
    others = [lambda: cast_afterwards(plain, dtype), lambda: cast_with_no_loader(rows, dtype)]
    return [
        statistics.median(seconds(other) / seconds(lambda: drain(casting)) for _ in range(rounds))
        for other in others
    ]


def casts(rounds: int) -> None:
    # Every dtype can hold zeros and ones.
    values = np.random.default_rng(0).integers(0, 2, CAST_SHAPE)
    speeds = {
        f"{stored} to {wanted}": cast_speeds(values.astype(stored), wanted, rounds)
        for stored, wanted in itertools.permutations(DTYPES, 2)
    }
    median = [statistics.median(ratios) for ratios in zip(*speeds.values(), strict=True)]
    shown = {name: speeds[name] for name in ("uint16 to int64", "int32 to int64")}
    for name, ratios in (shown | {f"the median of all {len(speeds)} casts": median}).items():
        for other, ratio in zip(("astype on each batch", "NumPy with no loader"), ratios, strict=True):
            report(f"{name} against {other}", f"{ratio:.2f}x", "1x", ratio >= 1)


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
