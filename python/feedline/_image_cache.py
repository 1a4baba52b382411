"""The description of a loader's cache of decoded images."""

import dataclasses
from typing import Any

from feedline import _arguments, _storage
from feedline._errors import ArgumentTypeError


@dataclasses.dataclass(frozen=True)
class ImageCache:
    """Keeps up to `size` bytes of decoded pictures for later epochs, in memory or in `folder` on the disk.

    Every picture whose shorter side is longer than `side` is shrunk to that before its transforms, whether
    or not there is room to keep it.
    """

    size: float
    side: int = 256
    folder: _arguments.PathLike | None = None


def spec(cache: ImageCache | None) -> dict[str, Any] | None:
    if cache is None:
        return None
    if not isinstance(cache, ImageCache):
        raise ArgumentTypeError(f"image_cache must be an fl.ImageCache(size), not {cache!r}")
    place = (
        _storage.cache_spec(_storage.Cache(cache.folder, _arguments.numbers("size", cache.size, 1)[0])) or {}
    )
    return place | {"side": _arguments.whole("side", cache.side, 1, 32)}
