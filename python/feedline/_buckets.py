"""The ways to make each batch of samples that are alike."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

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


def spec(buckets: AspectBuckets | None, schema: Schema) -> Any:
    """The engine's description of `buckets`."""
    if buckets is None:
        return None
    if not isinstance(buckets, AspectBuckets):
        raise ArgumentTypeError(f"buckets must be an AspectBuckets, not {buckets!r}")
    if not isinstance(buckets.sizes, Iterable):
        raise ArgumentTypeError(f"sizes must be a list of (height, width), not {buckets.sizes!r}")
    aspect = {
        "field": schema.position("field", buckets.field),
        "sizes": list(map(height_and_width, buckets.sizes)),
        "random_crop": bool(buckets.random_crop),
        "interpolation": filter_of(buckets.interpolation, True)["interpolation"],
    }
    return {"Aspect": aspect}
