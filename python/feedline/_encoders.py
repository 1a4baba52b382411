"""Encodes a value as a member's bytes. The name's ending chooses the encoder, as in WebDataset."""

import gzip
import importlib
import io
import json
import pickle
import struct
import sys
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline import _tables
from feedline._errors import ArgumentTypeError

Encoders = Mapping[str, Callable[[Any], Any]]

_IMAGE_QUALITY = 95
#: The endings of text and labels, where NaN can only mean a missing value.
_TEXT_ENDINGS = {"txt", "text", "transcript", "caption"}
_TEXT_ENDINGS |= {"cls", "cls2", "class", "label", "index", "inx", "id"}
_TEN_MAGIC, _TEN_BLOCK = b"~TenBin~", 64


def encode(key: str, name: str, value: Any, encoders: Encoders, is_text: bool) -> bytes:
    """Bytes are written as they are, and text as UTF-8. A name that ends in `.gz` is gzipped after that.

    `is_text` says that earlier samples had text in this member.
    """
    plain = name.lower().removesuffix(".gz")
    ending = plain.rpartition(".")[2]
    try:
        rule = encoders.get(ending, _number)
        value = value if rule is _pickle else _tables.plain(value)
        if not isinstance(value, bytes | bytearray | memoryview | str):
            if rule is _number and _tables.is_nan(value) and (is_text or ending in _TEXT_ENDINGS):
                raise ValueError("NaN marks a missing value here")
            value = rule(value)
        content = value.encode() if isinstance(value, str) else bytes(memoryview(value))
    except (TypeError, ValueError, AttributeError, OSError, ImportError, pickle.PickleError) as error:
        raise ArgumentTypeError(
            f"sample {key!r}: a {type(value).__name__} cannot be written as {name!r} ({error}). "
            "Pass bytes instead, or leave the member out"
        ) from error
    is_gzip = content.startswith(b"\x1f\x8b\x08")
    return content if plain == name.lower() or is_gzip else gzip.compress(content, mtime=0)


def is_picture(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def saved(save: Callable[[io.BytesIO], object]) -> bytes:
    out = io.BytesIO()
    save(out)
    return out.getvalue()


def _array(value: Any) -> np.ndarray[Any, Any]:
    """`np.asarray`, but refusing masked values, where NumPy would keep whatever lies under the mask."""
    if any(map(_tables.is_missing, value if isinstance(value, list | tuple) else [value])):
        raise ValueError("a value is missing or masked")
    return np.asarray(value)


def _pickle(value: Any) -> bytes:
    """Pickles with a fixed protocol, so that the bytes do not depend on the version of Python."""
    return pickle.dumps(value, 4)


def npy(value: Any) -> bytes:
    return saved(lambda out: np.save(out, _array(value), allow_pickle=False))


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())


def _number(value: Any) -> str:
    number = _array(value)
    if number.ndim or number.dtype.kind not in "biuf":
        raise TypeError("there is no rule for it")
    return str(int(number) if number.dtype.kind == "b" else number.item())


def _npz(arrays: Mapping[str, Any]) -> bytes:
    """Writes an npz without the timestamps that NumPy's own writer would add."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), npy(array), zipfile.ZIP_DEFLATED)
    return out.getvalue()


def _ten(arrays: Any) -> bytes:
    """Writes WebDataset's `.ten`, two padded chunks for each array: its type and shape, then its values."""
    chunks = []
    for array in map(_array, arrays if isinstance(arrays, list) else [arrays]):
        if array.dtype.kind not in "iuf":
            raise TypeError(f"it holds {array.dtype}, not numbers")
        code = array.dtype.str[1:]
        chunks.append(struct.pack(f"<8s8x{1 + array.ndim}q", code.encode(), array.ndim, *array.shape))
        chunks.append(array.astype(f"<{code}").tobytes())
    return b"".join(
        _TEN_MAGIC + struct.pack("<q", len(chunk)) + chunk + bytes(-len(chunk) % _TEN_BLOCK)
        for chunk in chunks
    )


def _picture(value: Any) -> Any:
    import PIL.Image

    if is_picture(value):
        return value
    pixels = _array(value)
    if pixels.dtype.kind == "f" and pixels.size and pixels.min() > -0.001 and pixels.max() < 1.001:
        pixels = (pixels.clip(0, 1) * 255).round().astype(np.uint8)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    levels = pixels.dtype == np.uint8 and pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,))
    if not levels and (pixels.dtype.name, pixels.ndim) != ("uint16", 2):
        raise TypeError(
            "an image is uint8, or floats in 0..1, of shape (height, width[, channels]), "
            f"not {pixels.dtype} of {pixels.shape}"
        )
    return PIL.Image.fromarray(pixels)


def _image(kind: str) -> Callable[[Any], bytes]:
    options = {"quality": _IMAGE_QUALITY} if kind in ("JPEG", "WEBP") else {}
    return lambda value: saved(lambda out: _picture(value).save(out, kind, **options))


_BY_ENDINGS: Encoders = {
    "json jsn": json_text,
    "npy": npy,
    "npz": _npz,
    "ten tenbin tb": _ten,
    "pyd pickle pkl": _pickle,
    "pth": lambda value: saved(lambda out: importlib.import_module("torch").save(value, out)),
    "mp msg msgpack": lambda value: importlib.import_module("msgpack").packb(value),
    "cbor": lambda value: importlib.import_module("cbor2").dumps(value),
    "jpg jpeg img image": _image("JPEG"),
    "png": _image("PNG"),
    "webp": _image("WEBP"),
    "bmp": _image("BMP"),
    "tif tiff": _image("TIFF"),
    "pbm pgm ppm": _image("PPM"),
}
ENCODERS: Encoders = {ending: rule for endings, rule in _BY_ENDINGS.items() for ending in endings.split()}
