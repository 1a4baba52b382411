"""A stand-in for the Hugging Face Hub on loopback, with a second port for its signed URLs."""

import contextlib
import hashlib
import json
import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

TOKEN = "hf_dummyTokenOfTheStandIn"
#: Files with these endings are kept in Git itself, and the rest as large files.
SMALL = (".md", ".json", ".txt", ".gitattributes")

_API = re.compile(r"/api/(datasets|models)/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.*))?)?")
_CACHED = re.compile(r"/api/resolve-cache/(datasets|models)/([^/]+/[^/]+)/()([^/]+)/(.*)")
_RESOLVE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")

Answer = tuple[int, dict[str, str], bytes]


@dataclass
class Repository:
    #: "public", "private" or "gated". The last two need TOKEN, but anybody may list a gated one.
    access: str = "public"
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    #: "api", "resolve", "small" (the target of a relative redirect) or "storage".
    kind: str
    path: str
    authorization: str | None


def _git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _node(path: str, content: bytes) -> dict[str, Any]:
    node = {"type": "file", "path": path, "size": len(content), "oid": _git_hash(content)}
    if path.endswith(SMALL):
        return node
    digest = hashlib.sha256(content).hexdigest()
    pointer = f"oid sha256:{digest}\nsize {len(content)}\n".encode()
    lfs = {"oid": digest, "size": len(content), "pointerSize": len(pointer)}
    return node | {"oid": _git_hash(pointer), "lfs": lfs}


def _error(status: int, code: str, message: str) -> Answer:
    headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
    return status, headers, json.dumps({"error": message}).encode()


def _ranged(content: bytes, wanted: str | None, headers: dict[str, str]) -> Answer:
    if not (found := re.fullmatch(r"bytes=(\d+)-(\d*)", wanted or "")):
        return 200, headers, content
    start, end = int(found[1]), min(int(found[2] or len(content)) + 1, len(content))
    return 206, headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"}, content[start:end]


@dataclass
class Hub:
    endpoint: str = ""
    storage: str = ""
    repositories: dict[str, Repository] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    page_size: int = 1000
    #: Adding one makes every URL that has been signed so far expire.
    signing_key: int = 0
    #: For "api" or "resolve", the `time.monotonic` until which the rate limit is used up.
    limited_until: dict[str, float] = field(default_factory=dict)
    _blobs: dict[str, bytes] = field(default_factory=dict)

    def push(
        self, name: str, files: Mapping[str, bytes | str], ref: str = "main", access: str = "public"
    ) -> str:
        """Commits `files` on top of `ref` in a repository such as "datasets/me/cats". Gives the commit."""
        repository = self.repositories.setdefault(name, Repository(access))
        new = {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}
        commit = _git_hash(f"{name} {len(repository.commits)}".encode())
        repository.commits[commit] = repository.commits.get(repository.refs.get(ref, ""), {}) | new
        repository.refs[ref] = commit
        return commit

    def count(self, kind: str) -> int:
        return sum(request.kind == kind for request in self.requests)

    def answer(self, target: str, authorization: str | None, wanted: str | None) -> Answer:
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        routes = {"small": _CACHED, "api": _API, "resolve": _RESOLVE}
        matches = [(kind, found) for kind, route in routes.items() if (found := route.fullmatch(path))]
        if not matches:
            return 404, {}, b""
        kind, found = matches[0]
        self.requests.append(Request(kind, target, authorization))
        if (left := self.limited_until.get(kind, 0) - time.monotonic()) > 0:
            return 429, {"RateLimit": f'"{kind}";r=0;t={int(left)}'}, b""
        name, action = f"{found[1] or 'models'}/{found[2]}", found[3]
        revision, key = unquote(found[4] or "main"), unquote(found[5] or "")
        repository = self.repositories.get(name)
        if authorization not in (None, f"Bearer {TOKEN}"):
            return _error(401, "", f"Invalid credentials in Authorization header: {authorization}")
        if repository is None or (repository.access == "private" and not authorization):
            return _error(404 if authorization else 401, "RepoNotFound", "Repository not found")
        if repository.access == "gated" and not authorization and kind != "api" and key != "README.md":
            return _error(401, "GatedRepo", f"Access to {found[2]} is restricted")
        commit = repository.refs.get(revision, revision)
        if (files := repository.commits.get(commit)) is None:
            return _error(404, "RevisionNotFound", f"Invalid rev id: {quote(revision)}")
        if action == "tree":
            return self._tree(path, query, files, key)
        if kind == "api":
            return 200, {}, json.dumps({"id": found[2], "sha": commit}).encode()
        if (content := files.get(key)) is None:
            return _error(404, "EntryNotFound", "Entry not found")
        node, headers = _node(key, content), {"X-Repo-Commit": commit}
        if kind == "small":
            return _ranged(content, wanted, headers | {"ETag": f'"{node["oid"]}"'})
        if "lfs" not in node:
            return 307, headers | {"Location": f"/api/resolve-cache/{name}/{commit}/{quote(key)}"}, b""
        digest = node["lfs"]["oid"]
        self._blobs[digest] = content
        headers |= {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": str(len(content))}
        return 302, headers | {"Location": f"{self.storage}/{digest}?Signature=key{self.signing_key}"}, b""

    def _tree(self, path: str, query: dict[str, str], files: dict[str, bytes], folder: str) -> Answer:
        prefix, is_deep = folder and f"{folder}/", query.get("recursive", "").lower() == "true"
        folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
        if folder and folder not in folders:
            return _error(404, "EntryNotFound", f"{quote(folder)} does not exist")
        names = [name for name in [*sorted(folders), *sorted(files)] if name.startswith(prefix)]
        names = [name for name in names if is_deep or "/" not in name[len(prefix) :]]
        start = int(query.get("cursor", 0))
        end, directory = start + self.page_size, {"type": "directory", "size": 0, "oid": "0" * 40}
        page = [
            _node(name, files[name]) if name in files else directory | {"path": name}
            for name in names[start:end]
        ]
        link = f'<{self.endpoint}{path}?recursive={is_deep}&cursor={end}>; rel="next"'
        return 200, {"Link": link} if end < len(names) else {}, json.dumps(page).encode()

    def answer_from_storage(self, target: str, authorization: str | None, wanted: str | None) -> Answer:
        self.requests.append(Request("storage", target, authorization))
        digest, _, signature = target[1:].partition("?")
        if signature != f"Signature=key{self.signing_key}":
            return 403, {}, b"<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>"
        # As with the real storage, this ETag is none of the Hub's hashes.
        return _ranged(self._blobs[digest], wanted, {"ETag": f'"{digest[::-1]}"'})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may drop a connection at any time."""


@contextlib.contextmanager
def _listen(answer: Any) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            status, headers, body = answer(self.path, self.headers["Authorization"], self.headers["Range"])
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self) -> None:
            self.do_GET()

        def log_message(self, *arguments: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def serve() -> Iterator[Hub]:
    hub = Hub()
    with _listen(hub.answer) as hub.endpoint, _listen(hub.answer_from_storage) as hub.storage:
        yield hub
