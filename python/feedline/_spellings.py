"""Answers the keywords of PyTorch's `DataLoader` and torchvision's datasets with feedline's own."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from feedline._errors import ArgumentTypeError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_IN_THE_FIELD = "Give the transforms to the picture's field, as fl.Image(transforms=...), or use data.map(fn)"
_BY_THE_DATASET = (
    "The loader shards and shuffles by itself. Use shuffle=True, data.select, data.resample or buckets="
)
_REMEDIES = {
    "num_workers": "Pass threads= for native decoding, or workers= for your own functions",
    "drop_last": 'Pass last_batch="drop"',
    "pin_memory": 'Pass output="torch" and device="cuda", which copies through pinned memory',
    "transform": _IN_THE_FIELD,
    "transforms": _IN_THE_FIELD,
    "target_transform": "Use data.map(fn)",
    "prefetch_factor": "Pass prefetch=, which counts batches",
    "persistent_workers": "Leave it out: threads and workers start anew for each epoch, in a moment",
    "worker_init_fn": "Leave it out: with workers=, the global generators are seeded for each sample",
    "generator": "Pass seed=",
    "sampler": _BY_THE_DATASET,
    "batch_sampler": _BY_THE_DATASET,
}


def explained(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes `function` explain those of the keywords that it does not take."""
    foreign = _REMEDIES.keys() - inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if found := [f"{name}=. {_REMEDIES[name]}" for name in keywords if name in foreign]:
            owner = function.__qualname__.removesuffix(".__init__")
            raise ArgumentTypeError(f"{owner} has no {'. It has no '.join(found)}")
        return function(*arguments, **keywords)

    return checked
