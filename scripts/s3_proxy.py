"""A proxy in front of the S3 server, which records requests and can be told to misbehave."""

import contextlib
import http.client
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from s3_server import Server


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes = field(default=b"", repr=False)
    #: The size of the reply's body, in bytes.
    size: int = 0

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))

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

    def header(self, name: str) -> str | None:
        return next((value for own, value in self.headers if own.lower() == name), None)

    def changed(self, headers: dict[str, str | None], body: bytes | None = None) -> "Reply":
        """A copy with another body or other headers. Names are in lower case, and None removes a header."""
        if body is not None:
            headers = {"content-length": str(len(body))} | headers
        kept = [(name, value) for name, value in self.headers if name.lower() not in headers]
        added = [(name, value) for name, value in headers.items() if value is not None]
        return Reply(self.status, self.body if body is None else body, (*kept, *added))


def refusal(status: int, code: str, message: str = "No") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


#: Chooses what the proxy does with a request. None forwards it, and a status or a `Reply` answers it.
#: Without forwarding, "stall" never answers, "drop" closes the connection and "reset" resets it.
#: After forwarding, "lose" closes the connection before the reply and "cut" halfway through its body.
#: "flip" forwards the request with one bit of its body changed.
Rule = Callable[[Request], Reply | int | str | None]
#: Imitates a kind of store, given a request and a function that forwards it. `s3_vendors` has several.
Vendor = Callable[[Request, Callable[[Request], Reply]], Reply]


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, upstream: Server, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream, self.scheme = upstream, "https" if tls else "http"
        self.rule: Rule = lambda request: None
        self.vendor: Vendor = lambda request, forward: forward(request)
        self.requests: list[Request] = []
        self.stalled, self.closing = threading.Event(), threading.Event()

    @property
    def options(self) -> dict[str, Any]:
        """Storage options for the proxy. Tests count requests, so a long time-out rules out retries."""
        endpoint = f"{self.scheme}://127.0.0.1:{self.server_port}"
        return self.upstream.options | {"endpoint_url": endpoint, "timeout": 300}

    def forward(self, request: Request) -> Reply:
        # The Host header is signed, so it is forwarded unchanged.
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.upstream.port)) as upstream:
            upstream.request(request.method, request.path, request.body, request.headers)
            answer = upstream.getresponse()
            reply = Reply(answer.status, answer.read(), tuple(answer.getheaders()))
        return reply.changed({"transfer-encoding": None, "connection": None})

    def take_shard_reads(self) -> list[Request]:
        """Returns the reads of shards since the last call, and clears the record of requests."""
        requests, self.requests = self.requests, []
        return [request for request in requests if request.reads_shard]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        # A cancelled client closes its connection in the middle of a request.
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
            self.answer(Reply(action) if isinstance(action, int) else action)
        elif action == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif action in (None, "cut", "lose", "flip"):
            body = bytes([body[0] ^ 1]) + body[1:] if action == "flip" else body
            # The record of requests does not keep their bodies.
            reply = self.server.vendor(replace(request, body=body), self.server.forward)
            request.size = len(reply.body)
            if action != "lose":
                self.answer(reply, len(reply.body) // 2 if action else None)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def answer(self, reply: Reply, cut_at: int | None = None) -> None:
        is_chunked, content = reply.header("transfer-encoding"), reply.body[:cut_at]
        if is_chunked:
            content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
        elif reply.header("content-length") is None:
            reply = reply.changed({}, reply.body)
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)


@contextlib.contextmanager
def proxied(upstream: Server, tls: ssl.SSLContext | None = None) -> Iterator[Proxy]:
    with Proxy(upstream, tls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
