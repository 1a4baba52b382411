"""Reads the arguments that several transforms share, in torchvision's spellings."""

import enum
import math
from collections.abc import Sequence
from typing import Any

from feedline import _arguments
from feedline._errors import ArgumentError


class InterpolationMode(enum.Enum):
    """The resampling filter. Its name as a string, torchvision's enum and Pillow's number work too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Size = int | Sequence[int]
Fill = float | Sequence[float]
Interpolation = enum.Enum | str | int
#: Indexed by the number that Pillow gives each filter.
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def sides_of(size: Any) -> list[int]:
    size = size.tolist() if hasattr(size, "tolist") else size
    sides = [
        _arguments.integer("size", side, 1, 32) for side in (size if isinstance(size, Sequence) else [size])
    ]
    if len(sides) not in (1, 2):
        raise ArgumentError(f"size must be a number or (height, width), not {size!r}")
    return sides


def height_and_width(size: Size) -> list[int]:
    return (sides_of(size) * 2)[:2]


def filter_of(interpolation: Interpolation, antialias: bool | None) -> dict[str, Any]:
    name = interpolation.value if isinstance(interpolation, enum.Enum) else interpolation
    if isinstance(name, int) and 0 <= name < len(_PILLOW_FILTERS):
        name = _PILLOW_FILTERS[name]
    exact = str(name).lower() == "nearest-exact"
    name = _arguments.choice("interpolation", "nearest" if exact else str(name).lower(), *_PILLOW_FILTERS)
    # Without antialiasing, "nearest" is OpenCV's, which rounds down.
    return {"interpolation": name, "antialias": antialias is None or bool(antialias) or exact}


def warping(interpolation: Interpolation, fill: Fill | None) -> dict[str, Any]:
    """The arguments of a transform that rotates or shears."""
    name = filter_of(interpolation, True)["interpolation"]
    return {"interpolation": name, "fill": _arguments.numbers("fill", 0 if fill is None else fill)}


def padding_of(padding: Size | None, fill: Fill | None, mode: str) -> dict[str, Any]:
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


def around(name: str, value: Fill, middle: float, least: float = -math.inf) -> list[float]:
    """The range that `value` means: a `(min, max)` itself, or that distance to either side of `middle`."""
    bounds = _arguments.numbers(name, value)
    if len(bounds) == 1 and bounds[0] >= 0:
        return [max(middle - bounds[0], least), middle + bounds[0]]
    if len(bounds) != 2:
        raise ArgumentError(f"{name} must be a number from 0 up, or a (min, max), not {value!r}")
    return bounds
