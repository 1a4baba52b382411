"""Times opening a long label list, `column`, `join`, and a balanced epoch."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import feedline as fl
from common import MIB, RECIPE, Bench, compare, in_fresh_process, peak_rss, report, take_turns

ROWS, CLASSES = 1_000_000, 1000


def key(number: int) -> str:
    return f"n{number * CLASSES // ROWS:08d}/n{number * CLASSES // ROWS:08d}_{number % CLASSES}"


def write_list(folder: Path) -> Path:
    for number in range(ROWS):
        path = f"{folder}/images/{key(number)}.jpg"
        if number % (ROWS // CLASSES) == 0:
            os.makedirs(os.path.dirname(path))
        os.close(os.open(path, os.O_CREAT))
    rows = (f"images/{key(number)}.jpg,{number * CLASSES // ROWS}\n" for number in range(ROWS))
    (folder / "train.csv").write_text("path,label\n" + "".join(rows))
    return folder / "train.csv"


def write_shards(folder: Path) -> list[str]:
    """Also writes a caption for each sample, in another order."""
    with fl.ShardWriter(f"{folder}/meta-%02d.tar", ROWS // 10) as writer:
        for number in range(ROWS):
            facts = {"url": f"https://example.com/{number}.jpg", "width": 640, "score": number % 97 / 97}
            writer.write({"__key__": key(number), "json": json.dumps(facts).encode()})
    rows = (f"{key(number * 7919 % ROWS)},A photo of thing number {number},0.25\n" for number in range(ROWS))
    (folder / "captions.csv").write_text("id,caption,score\n" + "".join(rows))
    return writer.shards


def open_source(source: Path, saved_table: bool) -> tuple[float, int]:
    """The seconds that it takes, and the peak size of the whole process."""
    began = time.perf_counter()
    assert len(fl.Dataset(source, (fl.Image(), fl.Int()), saved_table=saved_table)) == ROWS
    return time.perf_counter() - began, peak_rss()


def column(data: fl.Dataset, folder: Path) -> Any:
    return data.column("json/score")


def join(data: fl.Dataset, folder: Path) -> Any:
    return data.join(folder / "captions.csv", right_on="id")


def cold_seconds(work: Callable[[fl.Dataset, Path], Any], shards: list[str], folder: Path) -> float:
    """With an empty cache folder, so that neither the column nor the table's index is there."""
    os.environ["FEEDLINE_CACHE"] = f"{folder}/cache-{os.getpid()}"
    data = fl.Dataset(shards)
    began = time.perf_counter()
    assert len(work(data, folder)) == ROWS
    return time.perf_counter() - began


def report_seconds(what: str, found: list[float], target: float) -> None:
    middle = statistics.median(found)
    report(what, f"{middle:.2f} s ({min(found):.2f} to {max(found):.2f})", f"{target} s", middle <= target)


def lists(bench: Bench) -> None:
    source, rounds = write_list(bench.folder), range(bench.options.rounds)
    os.sync()
    seconds, peaks = zip(*(in_fresh_process(open_source, source, False) for _ in rounds), strict=True)
    report_seconds("a list of a million rows", list(seconds), 1.5)
    report("its process's peak", f"{max(peaks) / MIB:.0f} MiB", "150 MiB", max(peaks) <= 150 * MIB)
    for name, path in [("list", source), ("folder", bench.folder / "images")]:
        first, *later = (in_fresh_process(open_source, path, True)[0] for _ in range(4))
        print(
            f"the {name}: {first:.2f} s to save its table, {statistics.median(later):.2f} s from it",
            flush=True,
        )


def columns(bench: Bench) -> None:
    shards = write_shards(bench.folder)
    os.sync()
    for work in (column, join):
        found = [
            in_fresh_process(cold_seconds, work, shards, bench.folder) for _ in range(bench.options.rounds)
        ]
        report_seconds(f"{work.__name__} of a million samples", found, 3)


def images_a_second(shards: list[str], is_balanced: bool) -> float:
    """One class has half of the samples, the next a quarter, and so on."""
    data = fl.Dataset(shards, (fl.Image("jpg", RECIPE), fl.Int()))
    classes = [min((at & -at).bit_length(), 8) for at in range(1, len(data) + 1)]
    data = data.join({"id": data.keys, "cls": classes}, right_on="id")
    began = time.perf_counter()
    loader = fl.Loader(data.resample("balanced") if is_balanced else data, 64, shuffle=True, threads=2)
    return sum(len(labels) for _, labels in loader) / (time.perf_counter() - began)


def balanced(bench: Bench) -> None:
    shards = bench.pack(bench.folder, 512 * MIB)
    entries = {"plain": (shards, False), "balanced": (shards, True)}
    compare(take_turns(bench, images_a_second, entries, "images/s"), "balanced", "plain", 0.9)
