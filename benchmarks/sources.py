"""Times loading the same photos from tars, from a folder and from a stored zip."""

import os
import time
import zipfile
from pathlib import Path
from typing import Any

import feedline as fl
from common import MIB, Bench, compare, recipe_loader, take_turns


def images_a_second(source: Any, options: dict[str, Any]) -> float:
    """The rate over one epoch, including the time to open the dataset."""
    began = time.perf_counter()
    count = sum(len(labels) for _, labels in recipe_loader(source, options))
    return count / (time.perf_counter() - began)


def unpack(shards: list[str], folder: Path) -> Path:
    for sample in fl.Dataset(shards):
        path = folder / f"{int(sample['cls']):04d}" / f"{sample['__key__']}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sample["jpg"])
    return folder


def run(bench: Bench) -> None:
    shards = bench.pack(bench.folder, 512 * MIB, by_class=True)
    folder = unpack(shards, bench.folder / "photos")
    with zipfile.ZipFile(bench.folder / "photos.zip", "w") as archive:
        for path in sorted(folder.glob("*/*")):
            archive.write(path, path.relative_to(folder))
    os.sync()
    entries = {"tars": (shards, {}), "folder": (folder, {}), "zip": (archive.filename, {})}
    rates = take_turns(bench, images_a_second, entries, "images/s")
    for name in ("folder", "zip"):
        compare(rates, name, "tars", 0.9)
