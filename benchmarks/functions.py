"""Measures a slow Python function in two workers, against a `DataLoader` with two and against no workers."""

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


def run(bench: Bench) -> None:
    began = time.perf_counter()
    slow(None, trial := 10**7)
    loops = round(trial * SECONDS / (time.perf_counter() - began))
    entries = {"two workers": (2, loops), "DataLoader": (None, loops), "no workers": (0, loops)}
    rates = take_turns(bench, rate, entries, "samples/s")
    compare(rates, "two workers", "DataLoader", 1)
    compare(rates, "two workers", "no workers", 1.8)
