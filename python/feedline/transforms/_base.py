"""The base classes of the transforms."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from feedline import _native
from feedline._description import Description
from feedline._errors import ArgumentTypeError


class Transform(Description):
    """The base of the transforms, for annotations. It is not meant for subclassing."""

    #: If it mixes batches, the ways in which it may, each with its probability as "weight".
    _mixings: Sequence[dict[str, Any]] = ()

    def _describe(self, spec: Any) -> None:
        _native.check_transform(json.dumps(spec))
        self._spec = spec


class Compose(Transform):
    """Applies `transforms` in order, as a list of them does."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self._spec = {"Compose": {"transforms": specs_of("Compose", transforms)}}


def listed(transforms: Any) -> list[Any]:
    """One transform counts as a list of one."""
    return list(transforms) if isinstance(transforms, Iterable) else [transforms]


def mixes_batches(step: Any) -> bool:
    return isinstance(step, Transform) and bool(step._mixings)


def specs_of(owner: str, transforms: Any) -> list[Any]:
    """The engine's description of each transform, with any `Compose` opened."""
    specs: list[Any] = []
    for step in listed(transforms):
        if not isinstance(step, Transform):
            raise ArgumentTypeError(
                f"{owner}: {step!r} is not from feedline.transforms. Use those, give Image a whole "
                "torchvision Compose, or run it with data.map(fn)"
            )
        if step._mixings:
            raise ArgumentTypeError(f"{owner}: MixUp and CutMix go into a Loader's batch_transforms")
        specs += step._spec["Compose"]["transforms"] if isinstance(step, Compose) else [step._spec]
    return specs
