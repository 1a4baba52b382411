"""The transforms that set the output's type and scale."""

from collections.abc import Sequence
from typing import Any

from feedline import _arguments
from feedline.transforms._base import Transform


class ToDtype(Transform):
    """Sets the output's dtype, such as "bfloat16". Values stay in 0..255, or with `scale` go to 0..1."""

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
