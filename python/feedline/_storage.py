"""Converts `storage_options` and `cache` to the forms that the engine reads."""

import atexit
import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from feedline import _arguments, _native
from feedline._errors import ArgumentError, ArgumentTypeError

Options = Mapping[str, Any] | None

#: The names that s3fs, tosfs and similar libraries use for the engine's options.
_ALIASES = {
    "socket_timeout": "timeout",
    "read_timeout": "timeout",
    "connection_timeout": "connect_timeout",
    "multipart_size": "part_size",
    "enable_verify_ssl": "verify",
    "profile_name": "profile",
    "max_retry_num": "max_attempts",
    "enable_crc": "checksums",
}
#: Options of those libraries that are accepted and ignored, since the engine tunes these itself.
_IGNORED = """default_block_size default_cache_type default_fill_cache disable_encoding_meta dns_cache_timeout
    except100_continue_threshold high_latency_log_threshold listings_expiry_time max_connections
    max_paths max_pool_connections multipart_staging_dirs multipart_thread_pool_size
    multipart_threshold retries signature_version skip_instance_cache use_listings_cache"""
_SWITCHES = ("anon", "instance_credentials", "verify", "checksums", "requester_pays")
_NUMBERS = ("timeout", "connect_timeout", "retry_for", "max_attempts", "part_size")
_EXIT_WAIT = 2.0


@dataclasses.dataclass(frozen=True)
class Cache:
    """A cache on the local disk for what a dataset fetches. The ranks on a machine share it.

    Attributes:
        folder: Where to keep it. By default the folder that holds the indexes.
        size: The most bytes to keep. By default half the room that the disk has for it.
    """

    folder: _arguments.PathLike | None = None
    size: float | None = None


def cache_spec(cache: Cache | _arguments.PathLike | bool | None) -> dict[str, Any] | None:
    if cache is None or cache is False:
        return None
    if not isinstance(cache, Cache | str | os.PathLike | bool):
        raise ArgumentTypeError(f"cache must be True, a folder or fl.Cache(folder, size), not {cache!r}")
    cache = cache if isinstance(cache, Cache) else Cache(None if isinstance(cache, bool) else cache)
    folder = None if cache.folder is None else _arguments.path("cache", cache.folder)
    if folder is not None and (not folder or "://" in folder):
        raise ArgumentError("cache must be a folder on the local disk")
    size = None if cache.size is None else int(_arguments.number("size", cache.size))
    return {
        "folder": folder and os.path.abspath(os.path.expanduser(folder)),
        "size": _arguments.optional_int("size", size, 1),
    }


class Provider:
    """Wraps a user's `credentials_provider` as a function that the engine calls on a thread of its own."""

    #: A token for each call in progress. None once Python is exiting.
    _running: "set[object] | None" = set()  # noqa: RUF012

    def __init__(self, source: Any) -> None:
        if not (hasattr(source, "get_credentials") or callable(source)):
            raise ArgumentTypeError("credentials_provider must be a function, or have get_credentials()")
        self._source = source

    def __call__(self) -> tuple[str, ...]:
        running, call = Provider._running, object()
        if running is None:
            raise RuntimeError("Python is exiting")
        running.add(call)
        try:
            return tuple(
                part or "" for part in _parts(getattr(self._source, "get_credentials", self._source)())
            )
        finally:
            running.discard(call)


@atexit.register
def _let_providers_return() -> None:
    """Waits for calls in progress: Python kills threads still running at exit, which would crash these."""
    running, Provider._running, deadline = Provider._running, None, time.monotonic() + _EXIT_WAIT
    while running and time.monotonic() < deadline:
        time.sleep(0.01)


os.register_at_fork(after_in_child=lambda: setattr(Provider, "_running", set()))


def _parts(found: Any) -> tuple[Any, Any, Any]:
    """The key, the secret and the token, from the TOS SDK's credentials, botocore's, a dict or a tuple."""
    if hasattr(found, "get_ak"):
        return found.get_ak(), found.get_sk(), found.get_security_token()
    if hasattr(found, "get_frozen_credentials"):
        found = found.get_frozen_credentials()
    if isinstance(found, Mapping):
        return found.get("key"), found.get("secret"), found.get("token")
    if not isinstance(found, tuple | list) or len(found) < 2:
        raise TypeError(
            'a credentials_provider gives (key, secret, token), or a dict of "key", "secret" and "token"'
        )
    return found[0], found[1], found[2] if len(found) > 2 else None


def _flat(options: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if name in ("client_kwargs", "config_kwargs", "s3") and isinstance(value, Mapping):
            flat = _flat(value) | flat
        elif name not in _IGNORED.split() and not (value is None or (isinstance(value, str) and not value)):
            flat[_ALIASES.get(name, name)] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return flat


def storage(options: Options) -> tuple[str, Provider | None]:
    """Validates `options`, and returns them as JSON with any provider. No error shows a value or secret."""
    if not isinstance(options, Mapping | None):
        raise ArgumentTypeError(f"storage_options must be a dict, not a {type(options).__name__}")
    flat = _flat(options or {})
    provider = Provider(flat.pop("credentials_provider")) if "credentials_provider" in flat else None
    if flat.pop("version_aware", False):
        raise ArgumentError(
            "storage_options: only an object's current version is read. Leave version_aware out"
        )
    if isinstance(flat.get("verify"), str):
        flat["ca_bundle"] = flat.pop("verify")
    if isinstance(flat.get("requester_pays"), str):
        flat["billing_project"] = flat.pop("requester_pays")
    plain = not flat.pop("use_ssl", True)
    with contextlib.suppress(KeyError, TypeError):
        if plain and "://" not in flat["endpoint_url"]:
            flat["endpoint_url"] = f"http://{flat['endpoint_url']}"
    host, port, *login = (flat.pop(f"proxy_{part}", "") for part in ("host", "port", "username", "password"))
    if host:
        scheme, _, host = str(host).rpartition("://")
        user = ":".join(quote(str(part), safe="") for part in login) + "@" if any(login) else ""
        flat["proxy"] = f"{scheme or 'http'}://{user}{host}:{port or 80}"
    for name in ("checksums", "requester_pays"):
        if isinstance(flat.get(name), int):
            flat[name] = bool(flat[name])
    for name, value in flat.items():
        kinds = bool if name in _SWITCHES else int | float if name in _NUMBERS else str
        if not isinstance(value, kinds):
            raise ArgumentTypeError(
                f"storage_options: {name!r} is unknown, or cannot be a {type(value).__name__}"
            )
    for name in flat.keys() & ("part_size", "max_attempts"):
        flat[name] = _arguments.integer(name, flat[name])
    return json.dumps(flat), provider


def store(options: Options) -> _native.Store:
    return _native.Store(storage(options))
