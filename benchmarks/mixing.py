"""Measures the default shuffle of class-sorted data: accuracy against a full shuffle, and bytes fetched."""

import itertools
import statistics
import tarfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common import GIB, Bench, report
from s3_proxy import proxied

SAMPLES, CLASSES, FEATURES = 100_000, 1000, 64
#: Each size of sample in bytes, and the epochs that are trained at that size.
SIZES = {3_000: 1, 20_000: 1, 110_000: 3}
BATCHES, SEEDS = (8, 32, 256), (0, 1, 2)
#: The spread of the classes' centres, in units of the noise. A model reaches about 75% with it.
SPREAD = 0.55
RANKS, GLOBAL_BATCH = 8, 64


def write_sorted(path: Path, size: int) -> Path:
    """Writes class folders into one sparse tar. The pictures are holes, since only their order matters."""
    with path.open("wb") as file:
        for number in range(SAMPLES):
            member = tarfile.TarInfo(f"{number * CLASSES // SAMPLES:04d}/{number:06d}.jpg")
            member.size = size
            file.write(member.tobuf())
            file.seek(-size % tarfile.BLOCKSIZE + size, 1)
        file.write(bytes(2 * tarfile.BLOCKSIZE))
    return path


class Task:
    """A cloud of points for each class, which a linear model learns by plain gradient descent."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        centres = SPREAD * rng.standard_normal((CLASSES, FEATURES), np.float32)
        self.labels, self.test_labels = np.arange(SAMPLES) * CLASSES // SAMPLES, np.arange(50_000) % CLASSES
        self.points, self.test_points = (
            centres[labels] + rng.standard_normal((len(labels), FEATURES), np.float32)
            for labels in (self.labels, self.test_labels)
        )

    def accuracy(self, loader: fl.Loader, epochs: int) -> float:
        weights = np.zeros((FEATURES, CLASSES), np.float32)
        for _ in range(epochs):
            for keys, *_ in loader:
                rows = [int(key.partition("/")[2]) for key in keys]
                scores = self.points[rows] @ weights
                errors = np.exp(scores - scores.max(1, keepdims=True))
                errors /= errors.sum(1, keepdims=True)
                errors[range(len(rows)), self.labels[rows]] -= 1
                # Each sample takes a step of the same length, whatever the batch.
                weights -= (0.02 * self.points[rows].T) @ errors
        return 100 * float(np.mean((self.test_points @ weights).argmax(1) == self.test_labels))


def accuracy(bench: Bench) -> None:
    task = Task()

    def mean(data: fl.Dataset, batch: int, epochs: int, block_size: int | None) -> float:
        loaders = (fl.Loader(data, batch, shuffle=True, seed=seed, block_size=block_size) for seed in SEEDS)
        return statistics.mean(task.accuracy(loader, epochs) for loader in loaders)

    for size, epochs in SIZES.items():
        data = fl.Dataset(write_sorted(bench.folder / f"{size}.tar", size), (fl.Key(),))
        for batch in BATCHES:
            chosen = fl.Loader(data, batch, shuffle=True).state_dict()["block_size"][0]
            ours, full, coarse = (mean(data, batch, epochs, block) for block in (None, 1, (1 << 20) // size))
            value = f"{ours:.1f}% (blocks of {chosen}), full shuffle {full:.1f}%, 1 MiB blocks {coarse:.1f}%"
            report(f"{size // 1000} KB, batch {batch}", value, "within 1 point", ours >= full - 1)


def write_sorted_table(path: Path, size: int, shape: dict[str, Any]) -> Path:
    """The pictures are zeros, which are stored as they are."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows, schema = (
        shape.get("row_group_size") or 100_000_000 // size,
        pa.schema({"blob": "binary", "label": "int64"}),
    )
    options = {"compression": "none", "use_dictionary": False, "write_page_index": True}
    with pq.ParquetWriter(path, schema, write_batch_size=shape["batch"], **options) as writer:
        for start in range(0, SAMPLES, rows):
            labels = np.arange(start, min(start + rows, SAMPLES)) * CLASSES // SAMPLES
            writer.write_table(pa.table([[bytes(size)] * len(labels), labels], schema=schema))
    return path


def tables(bench: Bench) -> None:
    """A table is shuffled by its pages or row groups. Where that costs accuracy, it must warn."""
    task = Task()
    shapes = {
        "groups of 100 rows": {"row_group_size": 100, "batch": 100},
        "100 MB groups, 1 MB pages": {"batch": 8},
        "100 MB groups of one page": {"batch": SAMPLES},
    }
    for (size, epochs), name in itertools.product(SIZES.items(), shapes):
        path = write_sorted_table(bench.folder / "sorted.parquet", size, shapes[name])
        data = fl.Dataset(path, (fl.Key(), fl.Int()))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ours, full = (
                statistics.mean(
                    task.accuracy(fl.Loader(data, 32, shuffle=True, seed=seed, block_size=block), epochs)
                    for seed in SEEDS
                )
                for block in (None, 1)
            )
        has_warned = any("sorted" in str(warning.message) for warning in caught)
        value = f"{ours:.1f}%, full shuffle {full:.1f}%, {'with a' if has_warned else 'no'} warning"
        report(
            f"{size // 1000} KB, {name}",
            value,
            "within 1 point, or a warning",
            has_warned or ours >= full - 1,
        )


def fetching(bench: Bench) -> None:
    """Measures what eight ranks fetch from S3 in one epoch of class-sorted photos."""
    shards = bench.pack("s3://data/mixing", GIB, by_class=True, shards=7)
    with proxied(bench.server) as proxy:
        data = fl.Dataset(shards, (fl.Bytes("jpg"),), storage_options=proxy.options)
        job = {"global_batch_size": GLOBAL_BATCH, "shuffle": True, "world_size": RANKS, "threads": 1}
        loaders = [fl.Loader(data, rank=rank, **job) for rank in range(RANKS)]
        proxy.take_shard_reads()
        photo_bytes = sum(len(photo) for loader in loaders for (photos,) in loader for photo in photos)
        sizes = [read.size for read in proxy.take_shard_reads()]
    fetched, request = sum(sizes) / photo_bytes, np.mean(sizes) / 1024
    report("bytes fetched", f"{fetched:.3f}x the photos' own", "1.15x", fetched <= 1.15)
    report("mean request", f"{request:.0f} KiB", "512 KiB", request >= 512)


def run(bench: Bench) -> None:
    accuracy(bench)
    fetching(bench)
