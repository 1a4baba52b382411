"""Measures the loader's own costs: scaling with threads, handing batches over, memory and start-up."""

import statistics
import time
import warnings

import numpy as np
import psutil

import feedline as fl
import speed
from common import MIB, Bench, compare, in_fresh_process, report, take_turns
from contenders import Task, ours, workers

TRIVIAL_SAMPLES = 5_000_000


def trivial(batch_size: int, threads: int) -> float:
    """Samples a second when each sample is one integer, so that only the loader's overhead is timed."""
    data = fl.Dataset.from_arrays((np.arange(TRIVIAL_SAMPLES),))
    loader, began = fl.Loader(data, batch_size, shuffle=True, threads=threads), time.perf_counter()
    assert sum(len(numbers) for (numbers,) in loader) == TRIVIAL_SAMPLES
    return TRIVIAL_SAMPLES / (time.perf_counter() - began)


def growth(contender: speed.Contender, task: Task) -> float:
    """The peak growth after the imports of all processes' proportional set size (PSS), in MiB."""
    import torch
    import torchvision.transforms.v2  # noqa: F401
    import webdataset  # noqa: F401

    def size() -> float:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(process.memory_full_info().pss for process in processes) / MIB

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    before, peak = size(), 0.0
    for step, images in zip(range(24), contender(task), strict=False):
        # A batch in shared memory counts only once it has been read. A pause lets prefetching finish.
        images.sum()
        time.sleep(2 if step == 12 else 0)
        peak = max(peak, size())
    return peak - before


def first_batch(task: Task) -> float:
    import torch  # noqa: F401

    began = time.perf_counter()
    next(ours.indexed(task))
    return time.perf_counter() - began


def run(bench: Bench) -> None:
    shards = bench.pack(bench.folder, 512 * MIB)
    task, rounds = Task(shards, len(fl.Dataset(shards))), range(bench.options.rounds)
    rates = speed.race(bench, {"two threads": (ours.indexed, task), "one thread": (ours.one_thread, task)})
    compare(rates, "two threads", "one thread", 1.85)

    entries = {
        f"batch {size}, {threads} threads": (size, threads)
        for size, threads in [(64, 2), (256, 2), (1024, 64)]
    }
    for label, found in take_turns(bench, trivial, entries, "samples/s").items():
        rate = statistics.median(found)
        report(f"the hand-over at {label}", f"{rate:,.0f} samples/s", "500,000", rate >= 500_000)

    entries = {"feedline": (ours.indexed, task), "DataLoader": (workers.torchvision, task)}
    sizes = {
        label: statistics.median(found) for label, found in take_turns(bench, growth, entries, "MiB").items()
    }
    share = sizes["feedline"] / sizes["DataLoader"]
    report("memory growth", f"{share:.2f}x a DataLoader's", "0.5x at most", share <= 0.5)

    speed.warm(shards)
    seconds = statistics.median(in_fresh_process(first_batch, task) for _ in rounds)
    report("from opening to the first batch", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)
