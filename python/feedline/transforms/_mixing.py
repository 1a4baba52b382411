"""The transforms that mix the rows of a batch."""

import math
from collections.abc import Sequence
from typing import Any

from feedline import _arguments
from feedline._errors import ArgumentError, ArgumentTypeError
from feedline.transforms._base import Transform, listed, mixes_batches


class _Mixing(Transform):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        label_smoothing: float = 0.0,
        label: str | int | None = None,
    ) -> None:
        name = type(self).__name__
        alpha, smoothing = (
            _arguments.number("alpha", alpha),
            _arguments.number("label_smoothing", label_smoothing),
        )
        if alpha <= 0 or not 0 <= smoothing <= 1:
            raise ArgumentError(f"{name}: alpha must be above 0, and label_smoothing in 0..1")
        classes = None if num_classes is None else _arguments.integer("num_classes", num_classes, 1, 31)
        settings = {"alpha": alpha, "num_classes": classes, "label_smoothing": smoothing, "label": label}
        self._spec, self._mixings = {name: settings}, [settings | {"method": name, "weight": 1.0}]


class MixUp(_Mixing):
    """Blends each picture and its label with another's. It goes into a `Loader`'s `batch_transforms`.

    Args:
        alpha: Both parameters of the beta distribution of the share that a picture keeps.
        num_classes: The length of the float32 rows that class numbers become.
        label_smoothing: The share of each such row that is spread over all classes.
        label: The name or the position of the labels' field. By default the first `Int` or `Tags`.
    """


class CutMix(_Mixing):
    """Swaps a box between two pictures, and blends their labels by its area. The arguments are `MixUp`'s."""


def weighted(transforms: Sequence[Transform], weights: Sequence[float]) -> list[dict[str, Any]]:
    """The ways of mixing that a choice among `transforms` has."""
    if not all(map(mixes_batches, transforms)):
        raise ArgumentTypeError("MixUp and CutMix work on batches, so they cannot be grouped with others")
    if len(weights) != len(transforms) or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise ArgumentError(f"p must give each transform a probability, unlike {weights}")
    pairs = zip(transforms, weights, strict=True)
    return [
        way | {"weight": way["weight"] * weight / sum(weights)}
        for one, weight in pairs
        for way in one._mixings
    ]


def described(transforms: Any, names: Sequence[str] | None) -> list[list[dict[str, Any]]]:
    """A loader's `batch_transforms` for the engine, given the `names` of its fields."""

    def position(label: Any) -> int | None:
        if isinstance(label, str):
            return list(names or ()).index(_arguments.choice("label", label, *names or ()))
        return _arguments.optional_int("label", label)

    steps = listed(transforms)
    for step in steps:
        if not mixes_batches(step):
            raise ArgumentTypeError(
                f"batch_transforms: {step!r} is not the MixUp or CutMix of feedline.transforms, or a choice "
                "of them. Transforms of one picture go into its Image field"
            )
    return [[way | {"label": position(way["label"])} for way in step._mixings] for step in steps]
