"""Measures images a second against other loaders.

Machines drift, so the contenders take turns and the result is the median of each round's ratio.
A turn is one epoch in a fresh process, timed from the first request, so that no prefetching goes untimed.
"""

import ctypes.util
import io
import itertools
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

import chart
import feedline as fl
from common import MIB, Bench, compare, frameworks_python, in_fresh_process
from contenders import Batches, Task, native, ours, workers

Contender = Callable[[Task], Batches]
FASTEST = ["DALI", "MindSpore", "TurboLoader"]
CIFAR_SAMPLES, LARGE_SAMPLES = 50_000, 512


def turn(contender: Contender, task: Task) -> tuple[float, float, float]:
    """The rate, and the mean and spread of some output values, which show that the work is the same."""
    warnings.simplefilter("ignore")
    if contender is not native.mindspore:
        import torch

        torch.set_num_threads(1)
    batches, probes = contender(task), []
    began = time.perf_counter()
    for images in map(np.asarray, batches):
        assert (images.shape[1], images.dtype, images.flags.c_contiguous) == (3, np.float32, True)
        side = images.shape[2]
        probes.append(images[:, :, side // 4 :: side // 2, side // 4 :: side // 2].copy())
    seconds = time.perf_counter() - began
    values = np.concatenate(probes)
    assert len(values) == task.samples
    return task.samples / seconds, float(values.mean()), float(values.std())


def race(bench: Bench, entries: dict[str, tuple[Contender, Task]]) -> dict[str, list[float]]:
    """Lets the contenders take turns, and returns each one's rate in each round."""
    turns: dict[str, list[tuple[float, float, float]]] = {label: [] for label in entries}
    for number in range(bench.options.rounds):
        for label, (contender, task) in list(entries.items())[:: -1 if number % 2 else 1]:
            warm(task.source)
            python = frameworks_python() if contender is native.mindspore else None
            turns[label].append(in_fresh_process(turn, contender, task, python=python))
        print(
            f"round {number + 1}:",
            ", ".join(f"{label} {done[-1][0]:.0f}" for label, done in turns.items()),
            flush=True,
        )
    for label, done in turns.items():
        rate, mean, spread = map(statistics.median, zip(*done, strict=True))
        print(f"{label}: {rate:,.0f} images/s; output mean {mean:.3f}, deviation {spread:.3f}")
    return {label: [rate for rate, _, _ in done] for label, done in turns.items()}


def warm(source: Any) -> None:
    """Reads a contender's data into the page cache, since some machines drop idle pages between turns."""
    paths = source if isinstance(source, list) else Path(source).rglob("*") if isinstance(source, str) else []
    for path in filter(os.path.isfile, paths):
        Path(path).read_bytes()


def photos(bench: Bench, size: int = 512 * MIB) -> tuple[list[str], str, int]:
    """Writes the same samples as shards and as class folders. Returns both, and the number of samples."""
    shards, folder = bench.pack(bench.folder, size), bench.folder / "classes"
    for sample in (data := fl.Dataset(shards)):
        (folder / sample["cls"].decode()).mkdir(parents=True, exist_ok=True)
        (folder / sample["cls"].decode() / f"{sample['__key__']}.jpg").write_bytes(sample["jpg"])
    os.sync()
    return shards, str(folder), len(data)


def run(bench: Bench) -> None:
    if sys.platform != "linux":
        sys.exit("DALI, MindSpore and SPDL are set up for Linux only")
    shards, folder, count = photos(bench)
    (bench.folder / "bare").mkdir()
    bare = [f"{bench.folder}/bare/{os.path.basename(shard)}" for shard in shards]
    for shard, link in zip(shards, bare, strict=True):
        os.link(shard, link)
    chunks = in_fresh_process(workers.write_litdata, Path(folder), bench.folder / "litdata")
    (bench.folder / "one").mkdir()
    one_tar = bench.pack(bench.folder / "one", 512 * MIB, shards=1)
    remote = bench.pack("s3://data/speed", 512 * MIB)
    entries = {
        "feedline, image cache": (ours.cached, Task(shards, count)),
        "feedline, image cache on disk": (ours.cached, Task(shards, count, options=str(bench.folder))),
        "feedline, second epoch": (ours.seen, Task(shards, count)),
        "feedline": (ours.indexed, Task(shards, count)),
        "feedline, first epoch": (ours.unseen, Task(bare, count)),
        "DALI": (native.dali, Task(shards, count)),
        "MindSpore": (native.mindspore, Task(folder, count)),
        "TurboLoader": (native.turboloader, Task(one_tar, len(fl.Dataset(one_tar)))),
        "feedline from S3": (ours.indexed, Task(remote, count, options=bench.server.options)),
        "SPDL": (native.spdl, Task(folder, count)),
        "LitData": (workers.litdata, Task(chunks, count)),
        "torchvision": (workers.torchvision, Task(shards, count)),
        "webdataset": (workers.webdataset, Task(shards, count)),
    }
    if not ctypes.util.find_library("avdevice"):
        print("SPDL is left out: it needs FFmpeg's libraries, which your system's ffmpeg package brings")
        del entries["SPDL"]
    rates = race(bench, entries)
    targets = {
        "feedline, first epoch": 4,
        "feedline": 4,
        "feedline, second epoch": 5,
        "feedline, image cache": 5,
        "feedline, image cache on disk": 5,
    }
    for label, target in targets.items():
        compare(rates, label, FASTEST, target)
    for label in [label for label in rates if not label.startswith("feedline")]:
        compare(rates, "feedline", label, 2.5 if label == "webdataset" else 1)
    if bench.options.chart:
        shown = {label: statistics.median(found) for label, found in rates.items() if "cache" not in label}
        bench.options.chart.write_text(chart.bars(shown, "images a second on two cores"))


def cifar_arrays() -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (CIFAR_SAMPLES, 32, 32, 3), np.uint8), rng.integers(0, 10, CIFAR_SAMPLES)


def recipes(bench: Bench) -> None:
    shards, folder, count = photos(bench)
    rates = race(
        bench,
        {
            "feedline, evaluation": (ours.indexed, Task(shards, count, "eval")),
            "DALI": (native.dali, Task(shards, count, "eval")),
            "MindSpore": (native.mindspore, Task(folder, count, "eval")),
            "feedline, rotation": (ours.indexed, Task(shards, count, "rotate")),
            "MindSpore, rotation": (native.mindspore, Task(folder, count, "rotate")),
            "feedline, CIFAR": (ours.cifar, Task(cifar_arrays, CIFAR_SAMPLES)),
            "torchvision, CIFAR": (workers.cifar, Task(cifar_arrays, CIFAR_SAMPLES)),
        },
    )
    compare(rates, "feedline, evaluation", ["DALI", "MindSpore"], 1.4)
    compare(rates, "feedline, rotation", "MindSpore, rotation", 1.5)
    compare(rates, "feedline, CIFAR", "torchvision, CIFAR", 20)


def mosaics(bench: Bench, count: int) -> list[bytes]:
    """JPEGs of 4000 by 3000 pixels, tiled from the photos. Enlarged photos would have too little detail."""
    tiles, files = itertools.cycle(bench.photos), []
    for _ in range(count):
        picture, out = PIL.Image.new("RGB", (4000, 3000)), io.BytesIO()
        for corner in itertools.product(range(0, 4000, 400), range(0, 3000, 300)):
            picture.paste(PIL.Image.open(next(tiles)).convert("RGB"), corner)
        picture.save(out, "JPEG", quality=90)
        files.append(out.getvalue())
    return files


def large(bench: Bench) -> None:
    files = mosaics(bench, 16)
    print(f"12-megapixel JPEGs of {statistics.mean(map(len, files)) / 1e6:.1f} MB")
    with fl.ShardWriter(bench.folder / "large-%d.tar", LARGE_SAMPLES // 2) as writer:
        for number in range(LARGE_SAMPLES):
            writer.write({"__key__": str(number), "jpg": files[number % len(files)], "cls": 0})
    os.sync()
    entries = {
        f"{name}, {recipe}": (contender, Task(writer.shards, LARGE_SAMPLES, recipe))
        for recipe in ("train", "eval")
        for name, contender in (("feedline", ours.drafted), ("Pillow", workers.pillow_draft))
    }
    rates = race(bench, entries)
    for recipe in ("train", "eval"):
        compare(rates, f"feedline, {recipe}", f"Pillow, {recipe}", 2)
