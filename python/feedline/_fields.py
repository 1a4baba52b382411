"""What to take from each sample. A `member` is a name such as "jpg", with ";" between alternatives."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline import _arguments, _native
from feedline._description import Description
from feedline._errors import ArgumentTypeError
from feedline.transforms import Transform


class BaseField(Description):
    _decode: Callable[[bytes], Any] | None = None

    def _describe(self, spec: Any) -> None:
        _native.check_field(json.dumps(spec))
        self._spec = spec


class Image(BaseField):
    """A decoded picture: uint8, or float32 once `ToTensor` or `Normalize` is among the transforms.

    With no `member` it is the sample's one image. `mode` is "RGB", "RGBA" or "L", and `layout` is
    "CHW" or "HWC". `exif=True` turns the picture upright before the transforms.
    """

    def __init__(
        self,
        member: str | None = None,
        transforms: Iterable[Transform] = (),
        *,
        mode: str = "RGB",
        layout: str = "CHW",
        exif: bool = False,
    ) -> None:
        steps: list[Any] = list(transforms) if isinstance(transforms, Iterable) else [transforms]
        for step in steps:
            if not isinstance(step, Transform):
                raise ArgumentTypeError(
                    f"Image: {step!r} is not from feedline.transforms. Use those, or run it with data.map(fn)"
                )
        pipeline = {
            "transforms": [step._spec for step in steps],
            "mode": _arguments.choice("mode", mode, "RGB", "RGBA", "L"),
            "layout": _arguments.choice("layout", layout, "CHW", "HWC"),
            "exif": bool(exif),
        }
        name = None if member is None else _arguments.text("member", member)
        self._describe({"Image": {"member": name, "pipeline": pipeline}})


class Int(BaseField):
    """A whole number that is written as text, such as a class label."""

    def __init__(self, member: str = "cls", dtype: Any = "int64") -> None:
        try:
            name = np.dtype(dtype).name
        except TypeError:
            name = str(dtype).removeprefix("torch.")
        kinds = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
        spec = {
            "member": _arguments.text("member", member),
            "dtype": _arguments.choice("dtype", name, *kinds),
        }
        self._describe({"Int": spec})


class Bytes(BaseField):
    """The member as it is stored. A batch holds a list of them."""

    def __init__(self, member: str) -> None:
        self._describe({"Bytes": {"member": _arguments.text("member", member)}})


class Field(BaseField):
    """`decode(bytes)` of the member. A batch stacks numbers and arrays, and lists the rest."""

    def __init__(self, member: str, decode: Callable[[bytes], Any] | None = None) -> None:
        if not (decode is None or callable(decode)):
            raise ArgumentTypeError(f"Field: decode must be a function of bytes, not {decode!r}")
        self._spec = Bytes(member)._spec
        self._decode = decode


class Key(BaseField):
    """The sample's key. A batch holds a list of them."""

    def __init__(self) -> None:
        self._describe("Key")


class Valid(BaseField):
    """False for padding and stand-ins, and true for every other row."""

    def __init__(self) -> None:
        self._describe("Valid")
