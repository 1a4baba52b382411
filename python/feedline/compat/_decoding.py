"""webdataset's `decode`, which decodes each member by the ending of its name."""

import gzip
import importlib
import io
import json
import pickle
import re
import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import feedline as fl
from feedline import _extras

#: Takes a member's name, with a leading dot, and its bytes. Returns its value, or None to try the next rule.
Rule = Callable[[str, bytes], Any]

_IMAGE_STYLE = re.compile(
    r"(?P<kind>|torch)(?P<mode>l|rgb|rgba)(?P<whole>8?)|(?P<other>torch|pil)(?P<its_mode>l|rgb|rgba)?"
)
_INTEGERS, _TEXTS = ("cls", "cls2", "index", "inx", "id"), ("txt", "text", "transcript")


class Images:
    """The rule for an image style such as "pil", "rgb8" or "torchrgb". Pillow decodes, as in webdataset."""

    def __init__(self, style: str) -> None:
        if not (parts := _IMAGE_STYLE.fullmatch(style)):
            raise fl.ArgumentError(
                f'decode: {style!r} is no style of image. Use one like "pil", "rgb8" or "torchrgb"'
            )
        self._kind, self._is_whole = parts["kind"] or parts["other"], bool(parts["whole"])
        self._mode = (parts["mode"] or parts["its_mode"] or "rgb").upper()
        _extras.require("PIL.Image", "compat")

    def __call__(self, name: str, content: bytes) -> Any:
        pillow = importlib.import_module("PIL.Image")
        if f".{name.rpartition('.')[2].lower()}" not in pillow.registered_extensions():
            return None
        picture = pillow.open(io.BytesIO(content)).convert(self._mode)
        if self._kind == "pil":
            return picture
        array = np.array(picture) if self._is_whole else np.asarray(picture, np.float32) / np.float32(255)
        if self._kind != "torch":
            return array
        return _extras.require("torch").from_numpy(
            np.moveaxis(array, -1, 0).copy() if array.ndim == 3 else array
        )


def _arrays_of_ten(content: bytes) -> list[Any]:
    """Reads `.ten`, where headers and arrays alternate. Each has a magic and a length, padded to 64 bytes."""
    chunks, at = [], 0
    while at < len(content):
        (length,) = struct.unpack_from("<q", content, at + 8)
        if not 0 <= length <= len(content) - at - 16:
            raise ValueError("a chunk runs past the end")
        chunks.append(content[at + 16 : at + 16 + length])
        at += 16 + length + -length % 64
    arrays = []
    for header, values in zip(chunks[::2], chunks[1::2], strict=True):
        _, _, axes, *sides = np.frombuffer(header, "<i8")
        arrays.append(np.frombuffer(values, header[:8].rstrip(b"\0").decode()).reshape(sides[:axes]))
    return arrays


_BY_ENDING: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(_TEXTS, bytes.decode),
    **dict.fromkeys(("json", "jsn"), json.loads),
    **dict.fromkeys(("pkl", "pickle", "pyd"), pickle.loads),
    **dict.fromkeys(("ten", "tb"), _arrays_of_ten),
    **dict.fromkeys(("mp", "msg"), lambda content: importlib.import_module("msgpack").unpackb(content)),
    "cbor": lambda content: importlib.import_module("cbor2").loads(content),
    "npy": lambda content: np.load(io.BytesIO(content)),
    "npz": lambda content: dict(np.load(io.BytesIO(content))),
    "pth": lambda content: _extras.require("torch").load(io.BytesIO(content), "cpu"),
}


class Decoder:
    """Decodes a sample's members by the given rules, and else by the defaults for their endings."""

    def __init__(self, rules: Iterable[str | Rule], only: str | Iterable[str] | None) -> None:
        self._rules = [Images(rule) if isinstance(rule, str) else rule for rule in rules]
        self._only = only if only is None else set(only.split() if isinstance(only, str) else only)

    def _value(self, name: str, content: bytes) -> Any:
        if name.endswith(".gz"):
            name, content = name.removesuffix(".gz"), gzip.decompress(content)
        for rule in self._rules:
            if (value := rule(name, content)) is not None:
                return value
        return _BY_ENDING.get(name.rpartition(".")[2], bytes)(content)

    def __call__(self, sample: dict[str, Any]) -> list[dict[str, Any]]:
        decoded = dict(sample)
        for name, content in sample.items():
            if (
                isinstance(content, bytes)
                and not name.startswith("__")
                and (self._only is None or name in self._only)
            ):
                try:
                    decoded[name] = self._value(f".{name}", content)
                except Exception as error:
                    raise fl.DataError(
                        f"{sample.get('__url__')}: {sample.get('__key__')}.{name}: "
                        f"it cannot be decoded ({error}). "
                        "Pass handler=warn_and_continue to go on without it"
                    ) from error
        return [decoded]
