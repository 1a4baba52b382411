"""Times one rank of 1,024 on its way to its first batch of a billion samples, behind a stand-in for S3."""

import contextlib
import gzip
import json
import os
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import feedline as fl
from common import MIB, Bench, in_fresh_process, peak_rss, report

IN_SHARD, BATCH, RANK, RANKS = 10_000, 32, 517, 1024


class StandIn(ThreadingHTTPServer):
    """Serves one shard and its index under every shard's name, and a manifest that lists them all."""

    request_queue_size = 1024

    def __init__(self, folder: Path, shards: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        manifest = json.loads(gzip.decompress((folder / "manifest.flidx").read_bytes()))
        first, rng = manifest["shards"][0], random.Random(0)
        # Versions that differ give the manifest about the size of a real one.
        manifest["shards"] = [
            first | {"name": f"{number:06d}.tar", "index": [first["index"][0], rng.randbytes(32).hex()]}
            for number in range(shards)
        ]
        shard, index = ((folder / name).read_bytes() for name in ("0.tar", "0.tar.flidx"))
        self.files = {"manifest.flidx": (gzip.compress(json.dumps(manifest).encode()), "1")}
        for one in manifest["shards"]:
            self.files[one["name"]] = shard, one["file"][1]
            self.files[one["name"] + ".flidx"] = index, one["index"][1]
        self.requests: list[str] = []


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: StandIn

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        content, version = self.server.files.get(self.path.rpartition("/")[2], (b"", ""))
        first, last = map(
            int, self.headers.get("range", f"bytes=0-{max(len(content), 1) - 1}")[6:].split("-")
        )
        body = memoryview(content)[first : last + 1]
        self.send_response(404 if not content else 206 if "range" in self.headers else 200)
        self.send_header("content-length", str(len(body)))
        self.send_header("content-range", f"bytes {first}-{last}/{len(content)}")
        self.send_header("etag", f'"{version}"')
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments: Any) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path, shards: int) -> Iterator[StandIn]:
    with StandIn(folder, shards) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def first_batch(port: int, cache: str, case: str) -> tuple[float, float]:
    """The seconds from opening to the first batch, and the peak memory of the whole process in MiB."""
    os.environ["FEEDLINE_CACHE"] = cache
    options, began = (
        {"endpoint_url": f"http://127.0.0.1:{port}", "key": "a", "secret": "b"},
        time.perf_counter(),
    )
    data = fl.Dataset("s3://data/train/", (fl.Bytes("bin"), fl.Int("cls")), storage_options=options)
    data = data.split([0.9, 0.1])[0] if "split" in case else data
    loader = fl.Loader(data, BATCH, shuffle=True, rank=RANK, world_size=RANKS)
    if "resumed" in case:
        state = loader.state_dict(step=len(loader) // 2)
        if "half" in case:
            loader = fl.Loader(data, BATCH // 2, shuffle=True, rank=RANK, world_size=RANKS)
        loader.load_state_dict(state, strict=False)
    contents, _ = next(iter(loader))
    assert len(contents) == loader.batch_size
    return time.perf_counter() - began, peak_rss() / MIB


def run(bench: Bench) -> None:
    rng = random.Random(0)
    with fl.ShardWriter(f"{bench.folder}/two/%d.tar", IN_SHARD) as writer:
        for number in range(IN_SHARD + 1):
            writer.write({"__key__": f"{number:010d}", "bin": rng.randbytes(200), "cls": rng.randrange(1000)})
    for shards in (100_000, 10_000):
        with serving(bench.folder / "two", shards) as server:
            for case in ("fresh", "resumed", "resumed with half the batch", "split", "split again"):
                rounds = []
                for _ in range(bench.options.rounds):
                    with tempfile.TemporaryDirectory(dir=bench.folder) as cache:
                        for _ in range(1 + ("again" in case)):
                            server.requests.clear()
                            measured = in_fresh_process(first_batch, server.server_port, cache, case)
                    rounds.append((*measured, len(server.requests)))
                seconds, memory, requests = map(statistics.median, zip(*rounds, strict=True))
                value = f"{seconds:.2f} s, {memory:.0f} MiB, {requests:.0f} requests"
                is_met = seconds < 5 and memory < 500 and requests < 1000
                report(f"{shards * IN_SHARD:,} samples, {case}", value, "5 s, 500 MiB, 1,000", is_met)
