"""The transforms that resize, crop, pad and flip."""

from collections.abc import Sequence

from feedline import _arguments
from feedline._errors import ArgumentError
from feedline.transforms._base import Transform
from feedline.transforms._parameters import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    filter_of,
    height_and_width,
    padding_of,
    sides_of,
)


class Resize(Transform):
    """Resizes to `(height, width)`, or the shorter side to `size` with the longer at most `max_size`."""

    def __init__(
        self,
        size: Size,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        sides = sides_of(size)
        if len(sides) == 2 and max_size is not None:
            raise ArgumentError("Resize: max_size needs a single number as size, for the shorter side")
        longer = None if max_size is None else _arguments.integer("max_size", max_size, 1, 32)
        to = (
            {"shorter": sides[0], "max_size": longer}
            if len(sides) == 1
            else {"height": sides[0], "width": sides[1]}
        )
        self._describe({"Resize": {"to": to, **filter_of(interpolation, antialias)}})


class CenterCrop(Transform):
    """Crops `size` from the middle. A smaller picture is padded with black."""

    def __init__(self, size: Size) -> None:
        self._describe({"CenterCrop": {"size": height_and_width(size)}})


class RandomResizedCrop(Transform):
    """Crops a random share of the area (`scale`) at a random aspect `ratio`, and resizes it to `size`."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        crop = {
            "size": height_and_width(size),
            "scale": _arguments.numbers("scale", scale, 2),
            "ratio": _arguments.numbers("ratio", ratio, 2),
        }
        self._describe({"RandomResizedCrop": {**crop, **filter_of(interpolation, antialias)}})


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

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        self._describe({"Pad": padding_of(padding, fill, padding_mode)})


class RandomCrop(Transform):
    """Pads as `Pad` does, and crops `size` at a random place. `pad_if_needed` pads a smaller picture."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        crop = {"size": height_and_width(size), "pad_if_needed": bool(pad_if_needed)}
        self._describe({"RandomCrop": {**crop, "padding": padding_of(padding, fill, padding_mode)}})


class Letterbox(Transform):
    """Resizes the picture to fit `size`, keeping its aspect ratio, and centres it on `fill`."""

    def __init__(
        self,
        size: Size,
        fill: Fill = 114,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        box = {"size": height_and_width(size), "fill": _arguments.numbers("fill", fill)}
        self._describe({"Letterbox": box | filter_of(interpolation, antialias)})


class ScaleJitter(Transform):
    """Resizes to a random multiple of the size that fits `target_size`, which is `(width, height)`."""

    def __init__(
        self,
        target_size: Size,
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        jitter = {
            "target_size": height_and_width(target_size),
            "scale_range": _arguments.numbers("scale_range", scale_range, 2),
        }
        self._describe({"ScaleJitter": jitter | filter_of(interpolation, antialias)})


class RandomShortestSize(Transform):
    """Resizes the shorter side to one of `min_size`, with the longer at most `max_size`."""

    def __init__(
        self,
        min_size: Size,
        max_size: int | None = None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        sides = [
            _arguments.integer("min_size", side, 1, 32) for side in _arguments.numbers("min_size", min_size)
        ]
        longer = None if max_size is None else _arguments.integer("max_size", max_size, 1, 32)
        sizes = {"min_size": sides, "max_size": longer}
        self._describe({"RandomShortestSize": sizes | filter_of(interpolation, antialias)})


class RandomIoUCrop(Transform):
    """The crop of SSD, which overlaps one of the picture's boxes by a drawn share. It needs `Objects`.

    The objects whose centres lie outside the crop are left out.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        overlaps = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0) if sampler_options is None else sampler_options
        crop = {
            "scale": _arguments.numbers("min_scale and max_scale", (min_scale, max_scale), 2),
            "ratio": _arguments.numbers("the aspect ratios", (min_aspect_ratio, max_aspect_ratio), 2),
            "overlaps": _arguments.numbers("sampler_options", overlaps),
            "trials": _arguments.integer("trials", trials, 1, 32),
        }
        self._describe({"RandomIoUCrop": crop})
