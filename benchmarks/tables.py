"""Measures photos and short texts in Parquet and JSON Lines against `datasets` and pyarrow."""

import json
import math
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common import MEAN, MIB, RECIPE, STD, Bench, compare, take_turns
from contenders import BATCH, Batches, Task, lazily, ours
from contenders.workers import WORKERS
from speed import race, warm

os.environ["HF_HUB_OFFLINE"] = "1"
_PAGED = {"use_content_defined_chunking": True, "write_page_index": True}
#: By release of `datasets`: a row group's rows (None for 100 MB), and its options for pyarrow.
SHAPES: dict[str, tuple[int | None, dict[str, Any]]] = {
    "before 4.1": (100, {}),
    "4.1 to 4.5": (None, _PAGED),
    "from 4.6": (None, _PAGED | {"compression": {"label": "snappy"}, "use_dictionary": ["label"]}),
}
TEXT_ROWS, TEXT_FILES, TEXT_BATCH = 1_000_000, 4, 256


def write_photos(folder: Path, photos: list[Path], count: int, shape: str, files: int = 2) -> str:
    """Repeats the photos. Each copy ends in its number, or Parquet would store it once in a dictionary."""
    import datasets
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir()
    contents, (rows, options) = [photo.read_bytes() for photo in photos], SHAPES[shape]
    rows = rows or 100_000_000 * len(contents) // sum(map(len, contents))
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(len(photos)))
    for file, numbers in enumerate(np.array_split(np.arange(count), files)):
        with pq.ParquetWriter(
            folder / f"train-{file:05d}.parquet", features.arrow_schema, **options
        ) as writer:
            for start in range(0, len(numbers), rows):
                group = numbers[start : start + rows]
                images = [{"bytes": contents[n % len(photos)] + b"%d" % n, "path": None} for n in group]
                writer.write_table(pa.table([images, group % len(photos)], schema=features.arrow_schema))
    os.sync()
    return str(folder)


def photo_count(bench: Bench, size: int) -> int:
    mean_bytes = sum(photo.stat().st_size for photo in bench.photos) / len(bench.photos)
    return math.ceil(size / mean_bytes / 8 / BATCH) * 8 * BATCH


def from_parquet(task: Task) -> Batches:
    data = fl.Dataset(task.source, (fl.Image(None, RECIPE), fl.Int()))
    return lazily(fl.Loader(data, BATCH, shuffle=True, threads=2, output="torch"))


def streamed(task: Task) -> Batches:
    import datasets
    import torch
    from torchvision import transforms as V

    steps = [V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(MEAN, STD)]
    recipe = V.Compose(steps)
    rows = datasets.load_dataset("parquet", data_dir=task.source, split="train", streaming=True)
    rows = rows.shuffle(0, buffer_size=256).map(lambda row: {"image": recipe(row["image"].convert("RGB"))})
    loader = torch.utils.data.DataLoader(rows, BATCH, **WORKERS)
    return lazily(lambda: ((batch["image"], batch["label"]) for batch in loader))


def photos(bench: Bench) -> None:
    os.environ["HF_HOME"] = str(bench.folder / "hf")
    shards, count = bench.pack(bench.folder, 512 * MIB), photo_count(bench, 512 * MIB)
    entries = {"tars": (ours.indexed, Task(shards, count))}
    for number, shape in enumerate(SHAPES):
        task = Task(write_photos(bench.folder / f"shape{number}", bench.photos, count, shape), count)
        entries |= {f"feedline, {shape}": (from_parquet, task), f"datasets, {shape}": (streamed, task)}
    rates = race(bench, entries)
    for shape in SHAPES:
        compare(rates, f"feedline, {shape}", "tars", 0.9)
        compare(rates, f"feedline, {shape}", f"datasets, {shape}", 5)


def write_texts(folder: Path) -> None:
    """Rows of 5 to 40 made-up words and a label, in row groups of 1,000 as `datasets` has written text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, count = np.random.default_rng(0), TEXT_ROWS // TEXT_FILES
    words = ["".join(map(chr, rng.integers(97, 123, rng.integers(2, 10)))) for _ in range(20_000)]
    for kind in ("parquet", "json"):
        (folder / kind).mkdir()
    for file in range(TEXT_FILES):
        picks = np.minimum(rng.zipf(1.2, (count, 40)), len(words)) - 1
        texts = [" ".join(words[at] for at in row[: 5 + n % 36]) for n, row in enumerate(picks.tolist())]
        table = pa.table({"text": texts, "label": rng.integers(0, 10, count)})
        pq.write_table(table, folder / "parquet" / f"train-{file}.parquet", 1000)
        lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist())
        (folder / "json" / f"train-{file}.jsonl").write_text(lines)
    os.sync()


def our_texts(folder: Path) -> Iterable[list[str]]:
    data = fl.Dataset(folder, (fl.Text("text"), fl.Int("label")))
    return (texts for texts, _ in fl.Loader(data, TEXT_BATCH, shuffle=True, threads=2))


def streamed_texts(folder: Path) -> Iterable[list[str]]:
    import datasets

    rows = datasets.load_dataset(folder.name, data_dir=str(folder), split="train", streaming=True)
    return (batch["text"] for batch in rows.shuffle(0, buffer_size=10_000).iter(TEXT_BATCH))


def pyarrow_texts(folder: Path) -> Iterable[list[str]]:
    """Shuffles the row groups and the rows of each, which mixes far less than the others do."""
    import pyarrow.parquet as pq

    rng, files = np.random.default_rng(0), [pq.ParquetFile(path) for path in sorted(folder.iterdir())]
    groups = [(file, group) for file in files for group in range(file.num_row_groups)]
    for file, group in map(groups.__getitem__, rng.permutation(len(groups))):
        table = file.read_row_group(group)
        for batch in table.take(rng.permutation(len(table))).to_batches(TEXT_BATCH):
            batch["label"].to_numpy()
            yield batch["text"].to_pylist()


def rows_a_second(batches: Callable[[Path], Iterable[list[str]]], folder: Path) -> float:
    """From opening, with an empty cache, to the end of an epoch. Imports are left out."""
    import datasets  # noqa: F401

    os.environ["FEEDLINE_CACHE"] = os.environ["HF_HOME"] = f"{folder.parent}/cache-{os.getpid()}"
    warm(str(folder))
    began = time.perf_counter()
    assert sum(map(len, batches(folder))) == TEXT_ROWS
    return TEXT_ROWS / (time.perf_counter() - began)


def text(bench: Bench) -> None:
    write_texts(bench.folder)
    os.environ["HF_HOME"] = str(bench.folder / "hf")
    entries = {
        f"{name}, {kind}": (batches, bench.folder / kind)
        for kind in ("parquet", "json")
        for name, batches in (("feedline", our_texts), ("datasets", streamed_texts))
    }
    entries["pyarrow"] = (pyarrow_texts, bench.folder / "parquet")
    rates = take_turns(bench, rows_a_second, entries, "rows/s")
    for kind in ("parquet", "json"):
        compare(rates, f"feedline, {kind}", f"datasets, {kind}", 4)
        compare(rates, f"feedline, {kind}", "pyarrow", 1)
