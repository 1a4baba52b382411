"""The ways to make each batch of samples that are alike."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from feedline import _arguments
from feedline._errors import ArgumentTypeError
from feedline._schema import Schema
from feedline.transforms._parameters import Interpolation, Size, filter_of, height_and_width


@dataclasses.dataclass(frozen=True)
class AspectBuckets:
    """Gives each global batch pictures of one shape, for a `Loader`'s `buckets`.

    A picture goes to the size whose aspect ratio is nearest to its own. It is resized to cover that size and
    cropped to it, after the field's own transforms that move pixels.

    Attributes:
        field: The name or the position of the `Image` field.
        sizes: The `(height, width)` of each bucket.
        random_crop: Crop at a random place, and not in the middle.
        interpolation: The filter to resize with.
    """

    field: str | int
    sizes: Sequence[Size]
    random_crop: bool = dataclasses.field(default=False, kw_only=True)
    interpolation: Interpolation = dataclasses.field(default="bilinear", kw_only=True)


@dataclasses.dataclass(frozen=True)
class LengthBuckets:
    """Gives each global batch samples of about one length, for a `Loader`'s `buckets`.

    The edges of the buckets are chosen for the least padding. If the ids come from a `map` and not from a
    field, the dataset is `tokenized` first.

    Attributes:
        field: The name or the position of the `Tokens` or `Audio` field.
        count: The most buckets to make.
        budget: In place of a batch size, the most tokens or seconds in a rank's batch, padding included.
    """

    field: str | int = "input_ids"
    count: int = 20
    budget: float | None = dataclasses.field(default=None, kw_only=True)


Buckets = AspectBuckets | LengthBuckets | None


def spec(buckets: Buckets, schema: Schema) -> Any:
    """The engine's description of `buckets`."""
    if buckets is None:
        return None
    if isinstance(buckets, LengthBuckets):
        budget = None if buckets.budget is None else _arguments.number("budget", buckets.budget)
        count = _arguments.integer("count", buckets.count, 1)
        return {
            "Length": {"field": schema.position("field", buckets.field), "count": count, "budget": budget}
        }
    if not isinstance(buckets, AspectBuckets):
        raise ArgumentTypeError(f"buckets must be AspectBuckets or LengthBuckets, not {buckets!r}")
    if not isinstance(buckets.sizes, Iterable):
        raise ArgumentTypeError(f"sizes must be a list of (height, width), not {buckets.sizes!r}")
    aspect = {
        "field": schema.position("field", buckets.field),
        "sizes": list(map(height_and_width, buckets.sizes)),
        "random_crop": bool(buckets.random_crop),
        "interpolation": filter_of(buckets.interpolation, True)["interpolation"],
    }
    return {"Aspect": aspect}
