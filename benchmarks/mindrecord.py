"""Measures photos in MindRecord files against MindSpore's `MindDataset`, in paired rounds."""

import math
import os
import tempfile
from pathlib import Path

import feedline as fl
from common import MIB, RECIPE, Bench, compare, frameworks_python, in_fresh_process
from contenders import BATCH, Batches, Task, lazily, native
from speed import race

FILES = 8


def write(folder: Path, photos: list[Path], count: int) -> None:
    """Repeats the photos to `count` rows, with MindSpore's own writer and its usual schema for ImageNet."""
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(folder / "photos.mindrecord"), FILES)
    writer.add_schema(
        {"file_name": {"type": "string"}, "label": {"type": "int32"}, "image": {"type": "bytes"}}
    )
    for start in range(0, count, BATCH):
        labels = [number % len(photos) for number in range(start, start + BATCH)]
        writer.write_raw_data(
            [{"file_name": photos[at].name, "label": at, "image": photos[at].read_bytes()} for at in labels]
        )
    writer.commit()


def loader(task: Task) -> fl.Loader:
    data = fl.Dataset(task.source, (fl.Image(None, RECIPE), fl.Int()))
    return fl.Loader(data, BATCH, shuffle=True, threads=2, output="torch")


def indexed(task: Task) -> Batches:
    return lazily(loader(task))


def unseen(task: Task) -> Batches:
    """With an empty cache, so the time includes indexing the files."""
    os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp(dir=os.path.dirname(task.source))
    return lazily(lambda: loader(task))


def run(bench: Bench, size: int = 512 * MIB) -> None:
    mean_bytes = sum(photo.stat().st_size for photo in bench.photos) / len(bench.photos)
    count, folder = math.ceil(size / mean_bytes / BATCH) * BATCH, bench.folder / "mindrecord"
    folder.mkdir()
    in_fresh_process(write, folder, bench.photos, count, python=frameworks_python())
    os.sync()
    task = Task(str(folder), count)
    entries = {
        "feedline": (indexed, task),
        "feedline, first epoch": (unseen, task),
        "MindDataset": (native.mindspore, Task(str(folder), count, options="mindrecord")),
    }
    rates = race(bench, entries)
    for label in ("feedline", "feedline, first epoch"):
        compare(rates, label, "MindDataset", 3)
