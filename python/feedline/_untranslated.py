"""Runs the steps of a `Compose` that have no native counterpart."""

import dataclasses
import importlib
from typing import Any

import numpy as np

from feedline import _seeding


@dataclasses.dataclass(frozen=True)
class Untranslated:
    """An `Image` field's function of its native result, which is CHW for a tensor and else HWC."""

    steps: tuple[Any, ...]
    takes_tensor: bool
    layout: str

    def __call__(self, pixels: Any, rng: np.random.Generator) -> Any:
        torch, pillow = importlib.import_module("torch"), importlib.import_module("PIL.Image")
        if self.takes_tensor:
            image = torch.from_numpy(pixels)
        else:
            image = pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        with _seeding.borrowed_generators():
            _seeding.seed(_seeding.SAMPLE, int(rng.integers(2**63)))
            for step in self.steps:
                image = step(image)
        if isinstance(image, pillow.Image):
            image = np.atleast_3d(np.array(image))
            return image.transpose(2, 0, 1) if self.layout == "CHW" else image
        if isinstance(image, torch.Tensor) and self.layout == "HWC":
            image = image.movedim(-3, -1)
        return image.numpy() if isinstance(image, torch.Tensor) else image
