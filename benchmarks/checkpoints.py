"""Times saving and loading 1 GiB of tensors on MinIO, against torch with s3torchconnector and s3fs."""

import os
import statistics
import time
from typing import Any

import psutil

import feedline as fl
from common import MIB, Bench, compare, in_fresh_process, peak_rss, report, take_turns
from transfer import opener

URL, SIZE = "s3://data/run", 1024
#: The MiB that uploads may buffer: 64 for each of two files.
UPLOAD_BUFFERS = 128


def state() -> dict[str, Any]:
    """Tensors of 16 MiB, each with a small one beside it."""
    import torch

    torch.manual_seed(0)
    shapes = {"weight": (2047, 2048), "bias": (2048,)}
    return {f"{at}.{name}": torch.rand(shape) for at in range(SIZE // 16) for name, shape in shapes.items()}


def pause(name: str, options: dict[str, Any]) -> tuple[float, float]:
    """The seconds for which a save or a clone blocks the caller, and the peak growth of memory in MiB."""
    tensors, run = state(), fl.Checkpoints(URL, keep_last=1, storage_options=options)
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    kept = run.save(0, tensors) if name == "save" else [tensor.clone() for tensor in tensors.values()]
    seconds = time.perf_counter() - began
    run.wait()
    del kept
    return seconds, (peak_rss() - before) / MIB


def saving(name: str, options: dict[str, Any]) -> float:
    import torch

    tensors, open_file = state(), opener(name, options)
    os.sync()
    began = time.perf_counter()
    if name == "feedline":
        with fl.Checkpoints(URL, keep_last=1, storage_options=options) as run:
            run.save(0, tensors)
    else:
        with open_file("state.pt", "wb") as file:
            torch.save(tensors, file)
    return SIZE / (time.perf_counter() - began)


def loading(name: str, options: dict[str, Any]) -> float:
    import torch

    open_file = opener(name, options)
    began = time.perf_counter()
    if name == "feedline":
        tensors = fl.Checkpoints(URL, storage_options=options).load(output="torch")
    else:
        tensors = torch.load(open_file("state.pt", "rb"))
    seconds = time.perf_counter() - began
    assert all(torch.equal(tensors[name], tensor) for name, tensor in state().items())
    return SIZE / seconds


def run(bench: Bench) -> None:
    options = bench.server.options
    rounds = [
        [in_fresh_process(pause, name, options) for name in ("save", "clone")]
        for _ in range(bench.options.rounds)
    ]
    ratio = statistics.median(save[0] / clone[0] for save, clone in rounds)
    seconds, growth = (statistics.median(save[at] for save, _ in rounds) for at in (0, 1))
    report("the pause", f"{seconds:.2f} s, {ratio:.2f}x cloning", "1.5x at most", ratio <= 1.5)
    report(
        "memory",
        f"{growth:.0f} MiB more",
        f"{SIZE} and {UPLOAD_BUFFERS} for uploads",
        growth <= SIZE + UPLOAD_BUFFERS,
    )

    entries = {name: (name, options) for name in ("feedline", "s3torchconnector", "s3fs")}
    print("saving, to completion")
    rates = take_turns(bench, saving, entries, "MiB/s")
    compare(rates, "feedline", "s3torchconnector", 1)
    compare(rates, "feedline", "s3fs", 3)
    print("loading")
    del entries["s3fs"]
    compare(take_turns(bench, loading, entries, "MiB/s"), "feedline", "s3torchconnector", 1)
