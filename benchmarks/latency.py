"""Measures the image recipe from MinIO with and without 50 ms added to every request."""

import contextlib
import os
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from typing import Any

import feedline as fl
from common import GIB, Bench, compare, take_turns
from sources import images_a_second, unpack

DELAY = 0.05


class Relay(socketserver.ThreadingTCPServer):
    """A TCP proxy that delays requests. It shares the loader's cores, so the kernel splices the replies."""

    daemon_threads, request_queue_size = True, 1024
    port: int
    delay: float


class Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as store:
            for end in (store, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self.pass_answers, args=(store,), daemon=True)
            answers.start()
            # A request with no body comes in one piece.
            while request := self.request.recv(1 << 16):
                time.sleep(self.server.delay)
                store.sendall(request)
            store.shutdown(socket.SHUT_RDWR)
            answers.join()

    def pass_answers(self, store: socket.socket) -> None:
        out, into = os.pipe()
        with contextlib.suppress(OSError):
            while buffered := os.splice(store.fileno(), into, 1 << 16):
                while buffered:
                    buffered -= os.splice(out, self.request.fileno(), buffered)
        os.close(out)
        os.close(into)


@contextlib.contextmanager
def delayed(bench: Bench, delay: float) -> Iterator[dict[str, Any]]:
    with Relay(("127.0.0.1", 0), Connection) as relay:
        relay.port, relay.delay = bench.server.port, delay
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield bench.server.options | {"endpoint_url": f"http://127.0.0.1:{relay.server_address[1]}"}
        relay.shutdown()


def run(bench: Bench) -> None:
    shards = bench.pack(bench.folder / "tars", GIB, by_class=True)
    for folder in (bench.folder / "tars", unpack(shards, bench.folder / "files")):
        fl.copy(folder, url := f"s3://data/{folder.name}", bench.server.options)
        os.sync()
        fl.Dataset(url, storage_options=bench.server.options)
        print(f"from {folder.name}")
        with delayed(bench, 0) as near, delayed(bench, DELAY) as far:
            rates = take_turns(
                bench, images_a_second, {"no delay": (url, near), "50 ms": (url, far)}, "images/s"
            )
        compare(rates, "50 ms", "no delay", 0.9)
