"""A proxy in front of the S3 server, which records requests and can be told to misbehave."""

import contextlib
import http.client
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from s3_server import Server


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    #: Bytes in the body of the answer.
    size: int = 0

    @property
    def reads_shard(self) -> bool:
        return self.method == "GET" and self.path.endswith(".tar")

    @property
    def span(self) -> range:
        first, last = self.headers["range"].removeprefix("bytes=").split("-")
        return range(int(first), int(last) + 1)


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()


def refusal(status: int, code: str, message: str = "No") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


#: None passes the request on, and a number or a `Reply` is the answer. "stall" never answers, "drop" closes
#: the connection, and "reset" resets it. "cut" closes it halfway through the body, and "lose" before that.
#: "flip" changes a bit of the request's body.
Rule = Callable[[Request], Reply | int | str | None]


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, upstream: Server, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream, self.scheme = upstream, "https" if tls else "http"
        self.rule: Rule = lambda request: None
        self.requests: list[Request] = []
        self.stalled, self.closing = threading.Event(), threading.Event()

    @property
    def options(self) -> dict[str, Any]:
        """The long time-out keeps a busy machine from causing second requests, which would be counted."""
        endpoint = f"{self.scheme}://127.0.0.1:{self.server_port}"
        return self.upstream.options | {"endpoint_url": endpoint, "timeout": 300}

    def take_shard_reads(self) -> list[Request]:
        """The reads of shards since this was last asked."""
        requests, self.requests = self.requests, []
        return [request for request in requests if request.reads_shard]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        # A client that is cancelled hangs up in the middle.
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def relay(self) -> None:
        request = Request(
            self.command, self.path, {name.lower(): value for name, value in self.headers.items()}
        )
        body = self.rfile.read(int(request.headers.get("content-length", 0)))
        if len(body) < int(request.headers.get("content-length", 0)):
            raise ConnectionError
        self.server.requests.append(request)
        action = self.server.rule(request)
        if action == "stall":
            self.server.stalled.set()
            self.server.closing.wait()
        self.close_connection = isinstance(action, str)
        if isinstance(action, int | Reply):
            reply = Reply(action) if isinstance(action, int) else action
            headers = [("Content-Length", str(len(reply.body))), *reply.headers]
            self.answer(reply.status, headers, b"" if self.command == "HEAD" else reply.body)
        elif action == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif action in (None, "cut", "lose", "flip"):
            body = bytes([body[0] ^ 1]) + body[1:] if action == "flip" else body
            # The Host header is signed, so it goes on as it came.
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.server.upstream.port)
            ) as upstream:
                upstream.request(self.command, self.path, body, request.headers)
                answer = upstream.getresponse()
                content = answer.read()
            request.size = len(content)
            headers = [
                pair
                for pair in answer.getheaders()
                if pair[0].lower() not in ("transfer-encoding", "connection")
            ]
            if answer.getheader("Content-Length") is None:
                headers.append(("Content-Length", str(len(content))))
            if action != "lose":
                self.answer(answer.status, headers, content[: len(content) // 2] if action else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status: int, headers: list[tuple[str, str]], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextlib.contextmanager
def proxied(upstream: Server, tls: ssl.SSLContext | None = None) -> Iterator[Proxy]:
    with Proxy(upstream, tls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
