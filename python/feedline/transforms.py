"""Image transforms, with torchvision's arguments and meaning.

Transforms are descriptions, not callables: `feedline.Image` fuses a list of them into one native pass. Each
works on the picture's own pixel values, whatever the output layout: `ToTensor` and `Normalize` are applied
last, wherever they stand in the list.
"""

import enum
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from feedline import _arguments, _native
from feedline._description import Description
from feedline._errors import ArgumentError, ArgumentTypeError

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Grayscale",
    "InterpolationMode",
    "Normalize",
    "Pad",
    "RandomApply",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToTensor",
    "Transform",
]


class InterpolationMode(enum.Enum):
    """The resampling filter. Its name as a string, torchvision's enum and Pillow's number work too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


_Size = int | Sequence[int]
_Fill = float | Sequence[float]
_Interpolation = enum.Enum | str | int
#: Indexed by the number that Pillow gives each filter.
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def _sides(size: Any) -> list[int]:
    size = size.tolist() if hasattr(size, "tolist") else size
    sides = [
        _arguments.integer("size", side, 1, 32) for side in (size if isinstance(size, Sequence) else [size])
    ]
    if len(sides) not in (1, 2):
        raise ArgumentError(f"size must be a number or (height, width), not {size!r}")
    return sides


def _height_and_width(size: _Size) -> list[int]:
    return (_sides(size) * 2)[:2]


def _filter(interpolation: _Interpolation, antialias: bool | None) -> dict[str, Any]:
    name = interpolation.value if isinstance(interpolation, enum.Enum) else interpolation
    if isinstance(name, int) and 0 <= name < len(_PILLOW_FILTERS):
        name = _PILLOW_FILTERS[name]
    exact = str(name).lower() == "nearest-exact"
    name = _arguments.choice("interpolation", "nearest" if exact else str(name).lower(), *_PILLOW_FILTERS)
    # Without antialiasing, "nearest" is OpenCV's, which rounds down.
    return {"interpolation": name, "antialias": antialias is None or bool(antialias) or exact}


def _padding(padding: _Size | None, fill: _Fill | None, mode: str) -> dict[str, Any]:
    given: Any = 0 if padding is None else padding
    sides = [
        _arguments.integer("padding", side, 0, 31)
        for side in (given if isinstance(given, Sequence) else [given])
    ]
    if len(sides) not in (1, 2, 4):
        raise ArgumentError(
            f"padding must be a number, (across, down) or (left, top, right, bottom), not {padding!r}"
        )
    return {
        "sides": (sides * 4)[:4],
        "fill": _arguments.numbers("fill", 0 if fill is None else fill),
        "mode": _arguments.engine_choice("padding_mode", mode),
    }


def _around(name: str, value: _Fill, middle: float, least: float = -math.inf) -> list[float]:
    """The range that `value` means: a `(min, max)` itself, or that distance to either side of `middle`."""
    bounds = _arguments.numbers(name, value)
    if len(bounds) == 1 and bounds[0] >= 0:
        return [max(middle - bounds[0], least), middle + bounds[0]]
    if len(bounds) != 2:
        raise ArgumentError(f"{name} must be a number from 0 up, or a (min, max), not {value!r}")
    return bounds


class Transform(Description):
    """The base of the transforms, for annotations. It is not meant for subclassing."""

    def _describe(self, spec: Any) -> None:
        _native.check_transform(json.dumps(spec))
        self._spec = spec


def _specs(owner: str, transforms: Any) -> list[Any]:
    steps = list(transforms) if isinstance(transforms, Iterable) else [transforms]
    for step in steps:
        if not isinstance(step, Transform):
            raise ArgumentTypeError(
                f"{owner}: {step!r} is not from feedline.transforms. Use those, or run it with data.map(fn)"
            )
    return [step._spec for step in steps]


class Resize(Transform):
    """Resizes to `(height, width)`, or the shorter side to `size` with the longer at most `max_size`."""

    def __init__(
        self,
        size: _Size,
        interpolation: _Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        sides = _sides(size)
        if len(sides) == 2 and max_size is not None:
            raise ArgumentError("Resize: max_size needs a single number as size, for the shorter side")
        longer = None if max_size is None else _arguments.integer("max_size", max_size, 1, 32)
        to = (
            {"shorter": sides[0], "max_size": longer}
            if len(sides) == 1
            else {"height": sides[0], "width": sides[1]}
        )
        self._describe({"Resize": {"to": to, **_filter(interpolation, antialias)}})


class CenterCrop(Transform):
    """Crops `size` from the middle. A smaller picture is padded with black."""

    def __init__(self, size: _Size) -> None:
        self._describe({"CenterCrop": {"size": _height_and_width(size)}})


class RandomResizedCrop(Transform):
    """Crops a random share of the area (`scale`) at a random aspect `ratio`, and resizes it to `size`."""

    def __init__(
        self,
        size: _Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: _Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        crop = {
            "size": _height_and_width(size),
            "scale": _arguments.numbers("scale", scale, 2),
            "ratio": _arguments.numbers("ratio", ratio, 2),
        }
        self._describe({"RandomResizedCrop": {**crop, **_filter(interpolation, antialias)}})


class RandomHorizontalFlip(Transform):
    """Mirrors the picture left to right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomHorizontalFlip": {"p": _arguments.number("p", p)}})


class RandomVerticalFlip(Transform):
    """Turns the picture upside down with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomVerticalFlip": {"p": _arguments.number("p", p)}})


class Pad(Transform):
    """Adds a border: one width, `(across, down)`, or `(left, top, right, bottom)`.

    `padding_mode` is "constant" (which shows `fill`), "edge", "reflect" or "symmetric".
    """

    def __init__(self, padding: _Size, fill: _Fill = 0, padding_mode: str = "constant") -> None:
        self._describe({"Pad": _padding(padding, fill, padding_mode)})


class RandomCrop(Transform):
    """Pads as `Pad` does, and crops `size` at a random place. `pad_if_needed` pads a smaller picture."""

    def __init__(
        self,
        size: _Size,
        padding: _Size | None = None,
        pad_if_needed: bool = False,
        fill: _Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        crop = {"size": _height_and_width(size), "pad_if_needed": bool(pad_if_needed)}
        self._describe({"RandomCrop": {**crop, "padding": _padding(padding, fill, padding_mode)}})


class RandomRotation(Transform):
    """Rotates counter-clockwise by a random angle within `degrees`, about `center` (x, y) or the middle.

    `interpolation` is nearest, bilinear or bicubic. With `expand`, the picture grows to hold its corners.
    """

    def __init__(
        self,
        degrees: _Fill,
        interpolation: _Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: _Fill | None = 0,
    ) -> None:
        rotation = {
            "degrees": _around("degrees", degrees, 0),
            "interpolation": _filter(interpolation, True)["interpolation"],
            "expand": bool(expand),
            "center": None if center is None else _arguments.numbers("center", center, 2),
            "fill": _arguments.numbers("fill", 0 if fill is None else fill),
        }
        self._describe({"RandomRotation": rotation})


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is the largest change, or a `(min, max)` range.
    """

    def __init__(
        self,
        brightness: _Fill | None = 0,
        contrast: _Fill | None = 0,
        saturation: _Fill | None = 0,
        hue: _Fill | None = 0,
    ) -> None:
        ranges = {}
        given = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
        for name, value in given.items():
            neutral, least = (0, -math.inf) if name == "hue" else (1, 0)
            bounds = _around(name, 0 if value is None else value, neutral, least)
            ranges[name] = None if bounds == [neutral, neutral] else bounds
        self._describe({"ColorJitter": ranges})


class Grayscale(Transform):
    """Converts to grey, as one channel or as three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        channels = _arguments.integer("num_output_channels", num_output_channels, bits=8)
        self._describe({"Grayscale": {"channels": channels}})


class RandomErasing(Transform):
    """With probability `p`, fills a random rectangle with `value`, or with normal noise for "random".

    The value is on the scale that the transforms before this one leave.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: _Fill | str = 0,
        inplace: bool = False,
    ) -> None:
        noise = isinstance(value, str) and _arguments.choice("a value that is a string", value, "random")
        erasing = {
            "p": _arguments.number("p", p),
            "scale": _arguments.numbers("scale", scale, 2),
            "ratio": _arguments.numbers("ratio", ratio, 2),
            "value": None if noise else _arguments.numbers("value", value),
        }
        self._describe({"RandomErasing": erasing})


class RandomApply(Transform):
    """With probability `p`, applies all of `transforms`."""

    def __init__(self, transforms: Iterable[Transform], p: float = 0.5) -> None:
        self._describe(
            {"RandomApply": {"transforms": _specs("RandomApply", transforms), "p": _arguments.number("p", p)}}
        )


class ToDtype(Transform):
    """Sets the output's dtype, such as "float16". Values stay in 0..255, or with `scale` go to 0..1."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        kind = _arguments.dtype(dtype, "image_dtype")
        self._describe({"ToDtype": {"dtype": kind, "scale": bool(scale)}})


class ToTensor(Transform):
    """Makes the output float32 in 0..1."""

    def __init__(self) -> None:
        self._describe("ToTensor")


class Normalize(Transform):
    """Gives float32 `(x - mean) / std`, for `x` in 0..1, with or without `ToTensor` before it.

    After a `ToDtype` that keeps 0..255 it works on that scale, as in MindSpore. `inplace` is accepted for
    compatibility with torchvision, and changes nothing.
    """

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self._describe(
            {"Normalize": {"mean": _arguments.numbers("mean", mean), "std": _arguments.numbers("std", std)}}
        )
