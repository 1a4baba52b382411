"""How well class-sorted photos in S3 are mixed on eight ranks, and what is fetched for it."""

import numpy as np

import feedline as fl
from common import GIB, Bench, report
from s3_proxy import proxied

RANKS, GLOBAL_BATCH, EPOCHS = 8, 64, 3


def classes_per_batch(labels: np.ndarray) -> float:
    whole = labels[: len(labels) // GLOBAL_BATCH * GLOBAL_BATCH].reshape(-1, GLOBAL_BATCH)
    return float(np.mean([len(set(batch)) for batch in whole]))


def run(bench: Bench) -> None:
    shards = bench.pack("s3://data/mixing", GIB, by_class=True, shards=7)
    with proxied(bench.server) as proxy:
        data = fl.Dataset(shards, (fl.Bytes("jpg"), fl.Int("cls")), storage_options=proxy.options)
        job = {"global_batch_size": GLOBAL_BATCH, "shuffle": True, "world_size": RANKS, "threads": 1}
        loaders = [fl.Loader(data, rank=rank, **job) for rank in range(RANKS)]
        proxy.take_shard_reads()
        photo_bytes, mixed = 0, []
        for _ in range(EPOCHS):
            labels = []
            for step in zip(*loaders, strict=True):
                photo_bytes += sum(len(photo) for photos, _ in step for photo in photos)
                labels += [column for _, column in step]
            mixed.append(classes_per_batch(np.concatenate(labels)))
        sizes = [read.size for read in proxy.take_shard_reads()]

    rng = np.random.default_rng(0)
    uniform = np.mean([classes_per_batch(rng.permutation(np.concatenate(labels))) for _ in range(50)])
    size = photo_bytes / EPOCHS / GIB
    print(f"{len(data)} photos, {size:.2f} GiB, {len(bench.photos)} classes, {EPOCHS} epochs")
    share = min(mixed) / uniform
    value = f"{min(mixed):.1f} in the worst epoch, {share:.1%} of a uniform shuffle's {uniform:.1f}"
    report("classes in a batch", value, "95%", share >= 0.95)
    fetched, request = sum(sizes) / photo_bytes, np.mean(sizes) / 1024
    report("bytes fetched", f"{fetched:.3f}x the photos' own", "1.15x", fetched <= 1.15)
    report("mean request", f"{request:.0f} KiB", "512 KiB", request >= 512)
