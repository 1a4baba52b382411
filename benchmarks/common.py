"""What the benchmarks share: the recipe, test data, and fresh processes."""

import argparse
import ast
import math
import multiprocessing
import os
import pickle
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import feedline as fl
from feedline import transforms as T
from s3_server import Server

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RECIPE = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
MIB, GIB = 1 << 20, 1 << 30
Result = TypeVar("Result")


@dataclass(frozen=True)
class Bench:
    folder: Path
    server: Server
    photos: list[Path]
    options: argparse.Namespace

    def pack(self, place: str | Path, size: int, *, by_class: bool = False, shards: int = 8) -> list[str]:
        """Repeats the photos under distinct keys to `size` bytes or more. Each photo is a class."""
        count = math.ceil(size * len(self.photos) / sum(photo.stat().st_size for photo in self.photos))
        # Whole batches in each shard, so that no contender pads or drops.
        in_shard = math.ceil(count / shards / 64) * 64
        count = in_shard * shards
        with fl.ShardWriter(
            f"{place}/photos-%02d.tar", in_shard, storage_options=self.server.options
        ) as writer:
            for number in range(count):
                label = number * len(self.photos) // count if by_class else number % len(self.photos)
                writer.write(
                    {"__key__": f"{number:07d}", "jpg": self.photos[label].read_bytes(), "cls": label}
                )
        os.sync()
        return writer.shards


def recipe_loader(source: Any, options: dict[str, Any], batch_size: int = 64, **more: Any) -> fl.Loader:
    image = fl.Image("jpg", RECIPE)
    data = fl.Dataset(source, (image, fl.Int("cls")), storage_options=options)
    return fl.Loader(data, batch_size, shuffle=True, threads=2, **more)


def in_fresh_process(function: Callable[..., Result], *arguments: Any, python: str | None = None) -> Result:
    if python is not None:
        code = "import pickle, sys; call, given = pickle.load(sys.stdin.buffer); print(repr(call(*given)))"
        variables = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
        }
        out = subprocess.check_output(
            [python, "-c", code], input=pickle.dumps((function, arguments)), env=variables
        )
        return ast.literal_eval(out.decode().splitlines()[-1])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def frameworks_python() -> str:
    """The interpreter of the environment that has MindSpore. scripts/dev.py sets the variable."""
    return os.environ.get("FRAMEWORKS_PYTHON") or sys.exit(
        "this benchmark needs MindSpore, and so Linux on x86-64"
    )


def report(what: str, value: str, target: str, met: bool) -> None:
    print(f"{what}: {value} (target: {target}; {'met' if met else 'MISSED'})", flush=True)


def take_turns(
    bench: Bench, rate: Callable[..., float], entries: dict[str, tuple[Any, ...]], unit: str
) -> dict[str, list[float]]:
    """Each entry's rate in each round, from a fresh process. Machines drift, so the order alternates."""
    rates: dict[str, list[float]] = {name: [] for name in entries}
    for number in range(bench.options.rounds):
        for name in list(entries)[:: -1 if number % 2 else 1]:
            rates[name].append(in_fresh_process(rate, *entries[name]))
    for name, found in rates.items():
        print(f"{name}: {statistics.median(found):,.1f} {unit}", flush=True)
    return rates


def compare(rates: dict[str, list[float]], ours: str, theirs: str | list[str], target: float) -> None:
    """Reports the median ratio of our rate to theirs. Of several peers, each round takes the fastest."""
    names = [theirs] if isinstance(theirs, str) else theirs
    ratios = [mine / max(others) for mine, *others in zip(rates[ours], *map(rates.get, names), strict=True)]
    ratio = statistics.median(ratios)
    value = f"{ratio:.2f}x (rounds from {min(ratios):.2f} to {max(ratios):.2f})"
    report(f"{ours} against {' or '.join(names)}", value, f"{target}x", ratio >= target)


def peak_rss() -> int:
    """The peak resident size of this process, in bytes."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage would count the parent's peak too.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
