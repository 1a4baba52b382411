"""The transforms that draw a few operations from a fixed set."""

import enum
import re
from typing import Any

from feedline import _arguments
from feedline._errors import ArgumentError
from feedline.transforms._base import Transform
from feedline.transforms._parameters import (
    Fill,
    Interpolation,
    InterpolationMode,
    warping,
)

#: The parts of timm's strings: each one's name in the engine, its type, and its default.
_TIMM_PARTS: dict[str, tuple[str, type, float]] = {
    "m": ("magnitude", float, 10),
    "n": ("num_ops", int, 2),
    "p": ("p", float, 0.5),
    "mstd": ("magnitude_std", float, 0),
    "mmax": ("magnitude_max", float, 10),
    "inc": ("increasing", bool, 0),
}


class AutoAugmentPolicy(enum.Enum):
    """The dataset that a policy was learnt on. Its name as a string and torchvision's enum work too."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


def _timm_settings(config: str) -> dict[str, Any]:
    start, *parts = config.split("-")
    found = [re.fullmatch(r"([a-z]+)(\d{1,4}(?:\.\d*)?)", part) for part in parts]
    given = {match[1]: float(match[2]) for match in found if match and match[1] in _TIMM_PARTS}
    if start != "rand" or len(given) < len(parts):
        raise ArgumentError(
            f"RandAugment: {config!r} is not like 'rand-m9-mstd0.5-inc1'. "
            f"Give each of {', '.join(_TIMM_PARTS)} at most once, with a number"
        )
    return {name: kind(given.get(key, usual)) for key, (name, kind, usual) in _TIMM_PARTS.items()}


class RandAugment(Transform):
    """Applies `num_ops` random operations, at a `magnitude` out of `num_magnitude_bins`.

    Given one of timm's strings, as in `RandAugment("rand-m9-mstd0.5-inc1")`, it has timm's operations and
    magnitudes instead. `interpolation` then defaults to bicubic and `fill` to 128, not to nearest and 0.
    """

    def __init__(
        self,
        num_ops: int | str = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation | None = None,
        fill: Fill | None = None,
    ) -> None:
        if isinstance(num_ops, str):
            name, usual_filter, usual_fill = "TimmRandAugment", "bicubic", 128
            settings = _timm_settings(num_ops)
        else:
            name, usual_filter, usual_fill = "RandAugment", "nearest", 0
            given = {"num_ops": num_ops, "magnitude": magnitude, "num_magnitude_bins": num_magnitude_bins}
            settings = {key: _arguments.integer(key, value, bits=32) for key, value in given.items()}
        interpolation = usual_filter if interpolation is None else interpolation
        self._describe({name: settings | warping(interpolation, usual_fill if fill is None else fill)})


class TrivialAugmentWide(Transform):
    """Applies one random operation at a random magnitude."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill | None = None,
    ) -> None:
        bins = {"num_magnitude_bins": _arguments.integer("num_magnitude_bins", num_magnitude_bins, bits=32)}
        self._describe({"TrivialAugmentWide": bins | warping(interpolation, fill)})


class AutoAugment(Transform):
    """Applies one of the 25 pairs of operations of a learnt `policy`."""

    def __init__(
        self,
        policy: enum.Enum | str = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill | None = None,
    ) -> None:
        name = str(policy.value if isinstance(policy, enum.Enum) else policy).lower()
        name = _arguments.choice("policy", name, *(known.value for known in AutoAugmentPolicy))
        self._describe({"AutoAugment": {"policy": name} | warping(interpolation, fill)})
