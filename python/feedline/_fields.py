"""Fields, which say what to take from each sample and how to decode it."""

import gzip
import importlib
import io
import json
import numbers
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline import _arguments, _native, _pillow, _pyav, _spellings, _translation, _warnings
from feedline._description import Description
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline._untranslated import Untranslated
from feedline.transforms._base import Transform, specs_of

# In a frozen program, `sys.executable` would start that program again.
if sys.executable and not getattr(sys, "frozen", False):
    _native.set_helper_commands(_pillow.command(), _pyav.command())


class BaseField(Description):
    """The base of the fields. A `member` is a name such as "jpg", with ";" between alternatives.

    It may also be a path into a member's JSON, such as "json/label". A `default` is the value of a sample
    whose member is missing, null or an empty cell.
    """

    _decode: Callable[..., Any] | None = None
    #: Whether `_decode` takes a random generator too.
    _rng = False
    #: The content that stands in for a missing member.
    _default: bytes | None = None
    #: Whether a batch holds a list with arrays of its own for each row.
    _is_unstacked = False
    #: For a field that follows a picture, the name or the position of that picture's field.
    _image: str | int | None = None

    @property
    def _member(self) -> str | None:
        """The name of the member that this field reads, or None if it reads none."""
        return next(iter(self._spec.values()))["member"] or "image" if isinstance(self._spec, dict) else None

    @property
    def _engine_spec(self) -> Any:
        if self._default is None:
            return self._spec
        return {"WithDefault": {"field": self._spec, "default": list(self._default)}}

    def _following(self, image: int | None) -> Any:
        """The engine's description, given the position of the field that `_image` names."""
        return self._engine_spec

    def _describe(self, spec: Any, default: bytes | None = None) -> None:
        self._spec = spec
        if default is not None:
            self._default = default
        if warning := _native.check_field(json.dumps(self._engine_spec)):
            _warnings.warn(warning)


def _number_default(default: Any) -> bytes | None:
    if default is None:
        return None
    if not isinstance(default, numbers.Real):
        raise ArgumentTypeError(f"default must be a number, not {default!r}")
    return repr(int(default) if isinstance(default, numbers.Integral) else float(default)).encode()


def _array_default(default: Any, dtype: Any, length: int | None) -> bytes | None:
    if default is None:
        return None
    array, file = np.asarray(default), io.BytesIO()
    if array.dtype.kind not in "biuf":
        raise ArgumentTypeError(f"Array: default must be a number or an array of them, not {default!r}")
    if dtype is None and not hasattr(default, "dtype"):
        array = array.astype(np.float32)
    np.save(file, np.full(length, array) if length and not array.ndim else array)
    return file.getvalue()


class Image(BaseField):
    """A decoded picture: uint8, or float32 once `ToTensor` or `Normalize` is among the transforms.

    Args:
        member: The member to read, with `;` between alternatives, as in `"jpg;png"`. By default the sample's
            only image.
        transforms: Transforms from `feedline.transforms`, in order, or a `Compose` of torchvision's or
            timm's.
        mode: "RGB", "RGBA" or "L", which is grey and keeps a channel axis. To keep the stored numbers of a
            mask or a depth map, use "P" (uint8), "I;16" (uint16), "I" (int32) or "F" (float32).
        layout: "CHW" or "HWC".
        exif: Turn the picture upright by its EXIF orientation, before the transforms.
        draft: Decode a large JPEG at a fraction of its size, which is faster and changes the pixels a little.
        view: Fields with the same view share their random crops, flips and rotations, and different views
            draw independently, whatever their members.
        truncated: Decode a file that stops early as far as it goes, like Pillow's `LOAD_TRUNCATED_IMAGES`.
        stack: With False, a batch holds a list of pictures, which may differ in size.
    """

    @_spellings.explained
    def __init__(
        self,
        member: str | None = None,
        transforms: Iterable[Transform] | Transform | Callable[..., Any] = (),
        *,
        mode: str = "RGB",
        layout: str = "CHW",
        exif: bool = False,
        draft: bool = False,
        view: str | None = None,
        truncated: bool = False,
        stack: bool = True,
    ) -> None:
        layout = _arguments.engine_choice("layout", layout)
        if _translation.is_compose(transforms):
            transforms, rest, is_tensor = _translation.translate(transforms)
            if rest:
                _warnings.warn(
                    f"Image: {rest[0]!r} has no native counterpart, so it and all that follows it run in "
                    "Python. Put it as late as it can go and set the loader's workers, or leave it out"
                )
                self._decode, self._rng = Untranslated(tuple(rest), is_tensor, layout), True
                layout = "CHW" if is_tensor else "HWC"
        pipeline: dict[str, Any] = {
            "transforms": specs_of("Image", transforms),
            "mode": _arguments.engine_choice("mode", mode, "image_mode"),
            "layout": layout,
            "exif": bool(exif),
            "draft": bool(draft),
            "truncated": bool(truncated),
            "view": None if view is None else _arguments.text("view", view),
        }
        if not stack:
            pipeline["unstacked"] = self._is_unstacked = True
        name = None if member is None else _arguments.text("member", member)
        self._describe({"Image": {"member": name, "pipeline": pipeline}})


class Int(BaseField):
    """A whole number that is written as text, such as a class label."""

    def __init__(self, member: str = "cls", dtype: Any = "int64", *, default: int | None = None) -> None:
        kind = _arguments.dtype(dtype, "int_dtype")
        self._describe(
            {"Int": {"member": _arguments.text("member", member), "dtype": kind}}, _number_default(default)
        )


class Float(BaseField):
    """A number that is written as text, such as a score."""

    def __init__(self, member: str, dtype: Any = "float32", *, default: float | None = None) -> None:
        kind = _arguments.dtype(dtype, "float_dtype")
        self._describe(
            {"Float": {"member": _arguments.text("member", member), "dtype": kind}}, _number_default(default)
        )


class Text(BaseField):
    """A string. Without `encoding` it is UTF-8, or what a byte-order mark says. A batch holds a list."""

    def __init__(
        self, member: str = "txt", encoding: str | None = None, *, default: str | None = None
    ) -> None:
        name = None if encoding is None else _arguments.text("encoding", encoding)
        self._describe({"Text": {"member": _arguments.text("member", member), "encoding": name}})
        if default is not None:
            if not isinstance(default, str):
                raise ArgumentTypeError(f"Text: default must be a string, not {default!r}")
            self._default = default.encode(name or "utf-8")


class Tags(BaseField):
    """Several labels, as a float32 row with a 0 or a 1 for each class.

    Args:
        member: The member to read: text with separators, or a JSON list.
        classes: The tags in the order of the row. By default every sample's are read and sorted when the
            dataset is opened, and `Dataset.classes` lists them.
        separator: What lies between two tags. By default white space, a comma, a semicolon or a bar.
    """

    def __init__(
        self, member: str, classes: Iterable[str] | None = None, separator: str | None = None
    ) -> None:
        spec = {
            "member": _arguments.text("member", member),
            "classes": _arguments.labels("classes", classes),
            "separator": None if separator is None else _arguments.text("separator", separator),
        }
        self._describe({"Tags": spec})


class Json(BaseField):
    """A JSON member, parsed as by `json.loads`. A batch holds a list of the values."""

    def __init__(self, member: str = "json") -> None:
        self._describe({"Json": {"member": _arguments.text("member", member)}})


class Array(BaseField):
    """An array from an npy file, or from numbers in text with commas, semicolons or spaces between.

    Args:
        member: The member to read.
        dtype: By default the npy file's own, and float32 for text.
        length: For arrays that differ in their first axis, the length to pad that axis to.
        pad: The value to pad with.
        truncate: Cut arrays that are longer than `length`, which are otherwise an error.
        default: The array of a sample that has none. With `length`, a single number fills it.
    """

    def __init__(
        self,
        member: str = "npy",
        dtype: Any = None,
        *,
        length: int | None = None,
        pad: float = 0,
        truncate: bool = False,
        default: Any = None,
    ) -> None:
        if truncate and length is None:
            raise ArgumentError("Array: truncate=True needs a length")
        # NaN and the infinities are common paddings.
        padding = float(pad) if isinstance(pad, float) else _arguments.number("pad", pad)
        options = {
            "dtype": None if dtype is None else _arguments.dtype(dtype, "dtype"),
            "length": None if length is None else _arguments.integer("length", length, 1, 32),
            "pad": repr(padding),
            "truncate": bool(truncate),
        }
        spec = {"Array": {"member": _arguments.text("member", member), "options": options}}
        self._describe(spec, _array_default(default, dtype, length))


class Bytes(BaseField):
    """The member's bytes, undecoded. A batch holds a list of them."""

    def __init__(self, member: str) -> None:
        self._describe({"Bytes": {"member": _arguments.text("member", member)}})


class Field(BaseField):
    """A member decoded by your own function, `decode(bytes)`.

    A batch stacks numbers and arrays, and lists other values. With `rng=True` the call is `decode(bytes,
    rng)`, with a NumPy generator that depends only on the seed, the epoch and the sample.
    """

    def __init__(self, member: str, decode: Callable[..., Any] | None = None, *, rng: bool = False) -> None:
        if not (decode is None or callable(decode)):
            raise ArgumentTypeError(f"Field: decode must be a function of bytes, not {decode!r}")
        self._spec = Bytes(member)._spec
        self._decode, self._rng = decode, bool(rng)


class Pickle(Field):
    """A pickle, or what `torch.save` wrote. Loading one runs any code in it, so trust the data first."""

    def __init__(self, member: str) -> None:
        super().__init__(member, _unpickle)


def _unpickle(content: bytes) -> Any:
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    if content.startswith(b"PK"):
        return importlib.import_module("torch").load(io.BytesIO(content), "cpu", weights_only=False)
    return pickle.loads(content)


class Key(BaseField):
    """The sample's key. A batch holds a list of them."""

    def __init__(self) -> None:
        self._describe("Key")


class Valid(BaseField):
    """A bool for each row: false for padding and for the substitutes of skipped samples, and else true."""

    def __init__(self) -> None:
        self._describe("Valid")
