"""The transforms that change colours, blur and erase."""

import math
from collections.abc import Sequence

from feedline import _arguments
from feedline.transforms._base import Transform
from feedline.transforms._parameters import Fill, Size, around, height_and_width


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is the largest change, or a `(min, max)` range.
    """

    def __init__(
        self,
        brightness: Fill | None = 0,
        contrast: Fill | None = 0,
        saturation: Fill | None = 0,
        hue: Fill | None = 0,
    ) -> None:
        ranges = {}
        given = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
        for name, value in given.items():
            neutral, least = (0, -math.inf) if name == "hue" else (1, 0)
            bounds = around(name, 0 if value is None else value, neutral, least)
            ranges[name] = None if bounds == [neutral, neutral] else bounds
        self._describe({"ColorJitter": ranges})


class Grayscale(Transform):
    """Converts to grey, as one channel or as three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        channels = _arguments.integer("num_output_channels", num_output_channels, bits=8)
        self._describe({"Grayscale": {"channels": channels}})


class RandomGrayscale(Transform):
    """With probability `p`, makes the picture grey, and keeps its number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        self._describe({"RandomGrayscale": {"p": _arguments.number("p", p)}})


class RandomSolarize(Transform):
    """With probability `p`, inverts the values from `threshold` up, which is in 0..1 after `ToTensor`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        threshold = _arguments.number("threshold", threshold)
        self._describe({"RandomSolarize": {"threshold": threshold, "p": _arguments.number("p", p)}})


class RandomPosterize(Transform):
    """With probability `p`, keeps only the highest `bits` of each level."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        bits = _arguments.integer("bits", bits, bits=8)
        self._describe({"RandomPosterize": {"bits": bits, "p": _arguments.number("p", p)}})


class RandomAdjustSharpness(Transform):
    """With probability `p`, softens the picture by a factor below 1, or sharpens it by one above."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        factor = _arguments.number("sharpness_factor", sharpness_factor)
        self._describe(
            {"RandomAdjustSharpness": {"sharpness_factor": factor, "p": _arguments.number("p", p)}}
        )


class RandomEqualize(Transform):
    """With probability `p`, flattens each channel's histogram."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomEqualize": {"p": _arguments.number("p", p)}})


class RandomAutocontrast(Transform):
    """With probability `p`, stretches each channel to span 0..255."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomAutocontrast": {"p": _arguments.number("p", p)}})


class RandomInvert(Transform):
    """With probability `p`, makes the picture its negative."""

    def __init__(self, p: float = 0.5) -> None:
        self._describe({"RandomInvert": {"p": _arguments.number("p", p)}})


class GaussianBlur(Transform):
    """Blurs with a random `sigma` in a range. `kernel_size` is odd: one number, or `(width, height)`."""

    def __init__(self, kernel_size: Size, sigma: Fill = (0.1, 2.0)) -> None:
        bounds = _arguments.numbers("sigma", sigma)
        bounds = _arguments.numbers("sigma", bounds * 2 if len(bounds) == 1 else bounds, 2)
        self._describe({"GaussianBlur": {"kernel_size": height_and_width(kernel_size), "sigma": bounds}})


class RandomErasing(Transform):
    """With probability `p`, fills a random rectangle with `value`, or with normal noise for "random".

    The value is on the scale that the transforms before this one leave.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill | str = 0,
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
