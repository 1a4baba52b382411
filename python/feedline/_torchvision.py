"""Warns when a user's function gives NumPy images to torchvision's v2 transforms, which ignore them."""

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline import _encoders

_REMEDY = "Convert it first, with torch.from_numpy(image), or give feedline's own transforms to fl.Image"


class Watch:
    """Watches the user's functions of each dataset of a mix, the first time that they run."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    @contextlib.contextmanager
    def functions(self, sources: Iterable[int]) -> Iterator[list[str]]:
        """Yields a list, which gains a warning for each transform that is misused inside the block."""
        found: list[str] = []
        transform = getattr(sys.modules.get("torchvision.transforms.v2"), "Transform", None)
        if transform is None or not (new := set(sources) - self._seen):
            yield found
            return
        self._seen |= new
        thread = threading.get_ident()

        def check(module: Any, given: Any, result: Any) -> None:
            is_ours = threading.get_ident() == thread and isinstance(module, transform)
            if is_ours and (problem := _problem(type(module).__name__, given, result)):
                found.append(f"torchvision's {type(module).__name__} {problem}. {_REMEDY}")

        with sys.modules["torch.nn.modules.module"].register_module_forward_hook(check):
            yield found


def _pictures(value: Any) -> list[Any]:
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return [picture for part in parts for picture in _pictures(part)]
    return [value] if getattr(value, "ndim", 0) >= 2 or _encoders.is_picture(value) else []


def _problem(name: str, given: Any, result: Any) -> str | None:
    arrays = [picture for picture in _pictures(given) if isinstance(picture, np.ndarray)]
    if name in ("ToImage", "ToTensor", "ToPILImage"):
        is_planar = any(one.ndim == 3 and one.shape[0] <= 4 < one.shape[2] for one in arrays)
        return "takes a NumPy image for HWC, and was given one in CHW" if is_planar else None
    pictures = _pictures(result)
    if pictures and name != "Identity" and all(any(one is array for array in arrays) for one in pictures):
        return "was given a NumPy image, which it leaves as it is"
    return None
