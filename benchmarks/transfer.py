"""Times 512 MiB through a file object on MinIO, against default s3torchconnector, obstore and s3fs."""

import hashlib
import os
import random
import time
from collections.abc import Callable
from typing import Any

import feedline as fl
from common import MIB, Bench, compare, take_turns

SIZE, STEP = 512 * MIB, 8 * MIB


def opener(name: str, options: dict[str, Any]) -> Callable[[str, str], Any]:
    """Returns the named library's function that opens a key in a mode, as a file object."""
    os.environ.update(AWS_ACCESS_KEY_ID=options["key"], AWS_SECRET_ACCESS_KEY=options["secret"])
    endpoint = options["endpoint_url"]
    if name == "s3fs":
        import s3fs

        return lambda key, mode: s3fs.S3FileSystem(**options).open(f"data/{key}", mode)
    if name == "obstore":
        import obstore

        store = obstore.store.S3Store(
            "data", endpoint=endpoint, region="us-east-1", client_options={"allow_http": True}
        )
        return lambda key, mode: (obstore.open_reader if mode == "rb" else obstore.open_writer)(store, key)
    if name == "s3torchconnector":
        from s3torchconnector import S3Checkpoint, S3ClientConfig

        client = S3Checkpoint("us-east-1", endpoint, S3ClientConfig(force_path_style=True))
        return lambda key, mode: (client.reader if mode == "rb" else client.writer)(f"s3://data/{key}")
    return lambda key, mode: fl.open(f"s3://data/{key}", mode, options)


def piece() -> bytes:
    return random.Random(0).randbytes(STEP)


def writing(name: str, options: dict[str, Any]) -> float:
    open_file, content = opener(name, options), piece()
    os.sync()
    began = time.perf_counter()
    with open_file("written", "wb") as file:
        for _ in range(SIZE // STEP):
            file.write(content)
    return SIZE / MIB / (time.perf_counter() - began)


def reading(name: str, options: dict[str, Any], step: int) -> float:
    open_file, size = opener(name, options), 0
    began = time.perf_counter()
    file = open_file("written", "rb")
    while size < SIZE:
        size += len(last := file.read(step))
    seconds = time.perf_counter() - began
    assert hashlib.md5(memoryview(last)[-STEP:]).digest() == hashlib.md5(piece()).digest()
    return SIZE / MIB / seconds


def run(bench: Bench) -> None:
    entries = {
        name: (name, bench.server.options) for name in ("feedline", "s3torchconnector", "obstore", "s3fs")
    }
    print("writing, 8 MiB at a time")
    rates = take_turns(bench, writing, entries, "MiB/s")
    compare(rates, "feedline", "s3torchconnector", 1)
    compare(rates, "feedline", "s3fs", 4)
    for title, step in [("8 MiB at a time", STEP), ("all at once", SIZE)]:
        print(f"reading, {title}")
        rates = take_turns(bench, reading, {name: (*entry, step) for name, entry in entries.items()}, "MiB/s")
        compare(rates, "feedline", "obstore", 1)
        compare(rates, "feedline", "s3fs", 2)
