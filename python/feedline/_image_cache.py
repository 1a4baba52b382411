"""The options of a loader's cache of decoded images."""

import dataclasses
from typing import Any

from feedline import _arguments, _storage
from feedline._errors import ArgumentTypeError


@dataclasses.dataclass(frozen=True)
class ImageCache:
    """Keeps decoded pictures for later epochs. Pass it to `Loader` as `image_cache`.

    Attributes:
        size: The most bytes to keep.
        side: Every picture whose shorter side is longer than this is shrunk to it before its transforms,
            whether or not there is room to keep it.
        folder: Keep the pictures in this folder on the local disk, rather than in memory.
    """

    size: float
    side: int = 256
    folder: _arguments.PathLike | None = None


def spec(cache: ImageCache | None) -> dict[str, Any] | None:
    if cache is None:
        return None
    if not isinstance(cache, ImageCache):
        raise ArgumentTypeError(f"image_cache must be an fl.ImageCache(size), not {cache!r}")
    size = _arguments.number("size", cache.size)
    place = _storage.cache_spec(_storage.Cache(cache.folder, size)) or {}
    return place | {"side": _arguments.integer("side", cache.side, 1, 32)}
