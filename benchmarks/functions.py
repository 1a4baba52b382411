"""Measures a slow Python function in two workers, against a `DataLoader` with two and against no workers."""

import multiprocessing
import time
from typing import Any

import numpy as np

import feedline as fl
from common import Bench, compare, take_turns
from contenders.workers import WORKERS

BATCH, SAMPLES, SECONDS = 32, 1280, 0.005


def slow(row: Any, loops: int) -> Any:
    total = 0
    for number in range(loops):
        total += number * number
    return row


class Mapped:
    def __init__(self, rows: Any, loops: int) -> None:
        self.rows, self.loops = rows, loops

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        return slow((self.rows[index],), self.loops)


def rate(workers: int | None, loops: int) -> float:
    """`workers` is None for the `DataLoader`. The time includes starting them."""
    import torch

    rows = np.random.default_rng(0).random((SAMPLES, 1024), np.float32)
    if workers is None:
        loader = torch.utils.data.DataLoader(Mapped(rows, loops), BATCH, shuffle=True, **WORKERS)
    else:
        data = fl.Dataset.from_arrays([rows]).map(lambda row: slow(row, loops))
        loader = fl.Loader(data, BATCH, shuffle=True, workers=workers, output="torch")
    began = time.perf_counter()
    assert sum(len(batch) for (batch,) in loader) == SAMPLES
    return SAMPLES / (time.perf_counter() - began)


def bare_rate(processes: int, loops: int) -> float:
    """The function alone, which shows how much a second core gives on this machine."""
    began = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        pool.starmap(slow, [(None, loops)] * SAMPLES)
    return SAMPLES / (time.perf_counter() - began)


def rate_of(measure: Any, *arguments: Any) -> float:
    return measure(*arguments)


def run(bench: Bench) -> None:
    began = time.perf_counter()
    slow(None, trial := 10**7)
    loops = round(trial * SECONDS / (time.perf_counter() - began))
    entries = {
        "DataLoader": (rate, None, loops),
        "two workers": (rate, 2, loops),
        "no workers": (rate, 0, loops),
    }
    entries |= {"one bare process": (bare_rate, 1, loops), "two bare processes": (bare_rate, 2, loops)}
    rates = take_turns(bench, rate_of, entries, "samples/s")
    compare(rates, "two workers", "DataLoader", 1)
    compare(rates, "two workers", "no workers", 1.8)
