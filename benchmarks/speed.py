"""Images a second beside the peers.

Machines drift, so the contenders take turns and the result is the median of each round's ratio.
A turn is one epoch in a fresh process, timed from the first request, so nobody reads ahead for free.
"""

import statistics
import sys
import time
import warnings
from typing import Any

import contenders
import feedline as fl
from common import MIB, Bench, compare, in_fresh_process

TARGETS = {"dali": 1.3, "webdataset": 2.5}


def turn(name: str, shards: list[str], samples: int, options: dict[str, Any]) -> tuple[float, float, float]:
    """The rate, and the mean and spread of some output values, which show that the work is the same."""
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    batches, probes = getattr(contenders, name)(shards, samples, options), []
    began = time.perf_counter()
    for images, _ in batches:
        assert (images.shape, images.dtype) == ((64, 3, 224, 224), torch.float32)
        probes.append(images[:, :, ::56, ::56].clone())
    seconds = time.perf_counter() - began
    values = torch.cat(probes)
    assert len(values) == samples
    return samples / seconds, float(values.mean()), float(values.std())


def run(bench: Bench) -> None:
    local, remote = (bench.pack(place, 512 * MIB) for place in (bench.folder, "s3://data/speed"))
    samples = len(fl.Dataset(local))
    entries = {name: (name, local) for name in ("feedline", "dali", "webdataset", "torchvision")}
    entries["feedline from S3"] = ("feedline", remote)
    if sys.platform != "linux":
        print("DALI is left out: it runs on Linux only")
        del entries["dali"]

    turns: dict[str, list[tuple[float, float, float]]] = {label: [] for label in entries}
    for number in range(bench.options.rounds):
        for label in list(entries)[:: -1 if number % 2 else 1]:
            turns[label].append(in_fresh_process(turn, *entries[label], samples, bench.server.options))
        print(
            f"round {number + 1}:",
            ", ".join(f"{label} {done[-1][0]:.0f}" for label, done in turns.items()),
            flush=True,
        )

    for label, done in turns.items():
        rate, mean, spread = map(statistics.median, zip(*done, strict=True))
        print(f"{label}: {rate:.0f} images/s over {samples}; output mean {mean:.3f}, deviation {spread:.3f}")
    rates = {label: [rate for rate, _, _ in done] for label, done in turns.items()}
    for label in [label for label, (name, _) in entries.items() if name != "feedline"]:
        compare(rates, "feedline", label, TARGETS.get(label, 1))
