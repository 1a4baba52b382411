"""The transforms that apply others by chance."""

from collections.abc import Iterable, Sequence

from feedline import _arguments
from feedline._errors import ArgumentError
from feedline.transforms._base import Transform, listed, mixes_batches, specs_of
from feedline.transforms._mixing import weighted


class RandomApply(Transform):
    """With probability `p`, applies all of `transforms`. In `batch_transforms`, it takes only one."""

    def __init__(self, transforms: Iterable[Transform], p: float = 0.5) -> None:
        steps, p = listed(transforms), _arguments.number("p", p)
        if not any(map(mixes_batches, steps)):
            self._describe({"RandomApply": {"transforms": specs_of("RandomApply", steps), "p": p}})
            return
        if len(steps) > 1:
            raise ArgumentError("RandomApply takes one MixUp, CutMix or RandomChoice of them, and no more")
        ways = weighted(steps * 2, [p, 1 - p])
        self._spec = {"RandomApply": {"transforms": steps, "p": p}}
        self._mixings = [
            *ways[: len(ways) // 2],
            *(way | {"method": "Neither"} for way in ways[len(ways) // 2 :]),
        ]


class RandomChoice(Transform):
    """Applies one of `transforms`, in proportion to `p` or else with equal chances."""

    def __init__(self, transforms: Iterable[Transform], p: Sequence[float] | None = None) -> None:
        steps = listed(transforms)
        weights = [1.0] * len(steps) if p is None else _arguments.numbers("p", p)
        if any(map(mixes_batches, steps)):
            self._spec = {"RandomChoice": {"transforms": steps, "p": weights}}
            self._mixings = weighted(steps, weights)
        else:
            choices = [specs_of("RandomChoice", [step]) for step in steps]
            self._describe({"RandomChoice": {"choices": choices, "weights": weights}})
