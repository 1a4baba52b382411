"""Image transforms, with torchvision's arguments and meaning.

They are descriptions: `feedline.Image` folds a list of them into one native pass. Each sees a
picture and never a layout, so they may come in any order.
"""

import enum
import json
from collections.abc import Sequence
from typing import Any

from feedline import _arguments, _native
from feedline._description import Description
from feedline._errors import ArgumentError

__all__ = [
    "CenterCrop",
    "InterpolationMode",
    "Normalize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "ToTensor",
    "Transform",
]


class InterpolationMode(enum.Enum):
    """Pillow's filters. Their names as strings, torchvision's enum and Pillow's numbers work too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


_Size = int | Sequence[int]
_Interpolation = enum.Enum | str | int
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def _sides(size: Any) -> list[int]:
    size = size.tolist() if hasattr(size, "tolist") else size
    sides = [
        _arguments.whole("size", side, 1, 32) for side in (size if isinstance(size, Sequence) else [size])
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
    name = _arguments.choice("interpolation", str(name).lower().removesuffix("-exact"), *_PILLOW_FILTERS)
    return {"interpolation": name, "antialias": antialias is None or bool(antialias)}


class Transform(Description):
    """The base of the transforms, for annotations. It is not meant for subclassing."""

    def _describe(self, spec: Any) -> None:
        _native.check_transform(json.dumps(spec))
        self._spec = spec


class Resize(Transform):
    """Resizes to `(height, width)`, or the shorter side to `size` with the longer held to `max_size`."""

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
        longer = None if max_size is None else _arguments.whole("max_size", max_size, 1, 32)
        to = (
            {"shorter": sides[0], "max_size": longer}
            if len(sides) == 1
            else {"height": sides[0], "width": sides[1]}
        )
        self._describe({"Resize": {"to": to, **_filter(interpolation, antialias)}})


class CenterCrop(Transform):
    """Keeps the middle. A smaller picture is padded with black."""

    def __init__(self, size: _Size) -> None:
        self._describe({"CenterCrop": {"size": _height_and_width(size)}})


class RandomResizedCrop(Transform):
    """Crops a random share of the area, at a random aspect ratio, and resizes it to `size`."""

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
    """Mirrors the picture with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomHorizontalFlip": {"p": _arguments.numbers("p", p, 1)[0]}})


class ToTensor(Transform):
    """Makes the output float32 in 0..1."""

    def __init__(self) -> None:
        self._describe("ToTensor")


class Normalize(Transform):
    """Gives float32 `(x - mean) / std`, for `x` in 0..1, with or without `ToTensor` before it.

    `inplace` is taken for torchvision's sake, and changes nothing.
    """

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self._describe(
            {"Normalize": {"mean": _arguments.numbers("mean", mean), "std": _arguments.numbers("std", std)}}
        )
