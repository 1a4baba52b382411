"""The augmentation presets, each with its transforms for training and for evaluation."""

from collections.abc import Mapping
from typing import Any

import feedline as fl
from feedline import transforms as T

PRESETS = ("none", "flip", "shift", "cifar", "rotate", "imagenet", "deit")
#: ImageNet's statistics. Saved runs depend on these and on each preset's evaluation transforms.
_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
#: The presets that crop, which are evaluated on the middle seven eighths of a picture.
_CROPPING = ("imagenet", "deit")
#: The statistics of a model that has its own.
Statistics = Mapping[str, Any] | None


def _filter(preset: str) -> str:
    return "bicubic" if preset in ("rotate", "deit") else "bilinear"


def _fit(preset: str, side: int) -> list[T.Transform]:
    if preset in _CROPPING:
        return [T.Resize(side * 8 // 7, _filter(preset)), T.CenterCrop(side)]
    return [T.Resize((side, side), _filter(preset))]


def fit_for_timm(preset: str) -> dict[str, Any]:
    """The resizing of `for_evaluation`, as timm's configurations describe it."""
    crop_pct, crop_mode = (7 / 8, "center") if preset in _CROPPING else (1.0, "squash")
    return {"crop_pct": crop_pct, "crop_mode": crop_mode, "interpolation": _filter(preset)}


def _normalize(statistics: Statistics) -> T.Transform:
    chosen = statistics or _STATISTICS
    return T.Normalize(chosen["mean"], chosen["std"])


def for_evaluation(preset: str, side: int, statistics: Statistics = None) -> fl.Image:
    return fl.Image(None, [*_fit(preset, side), _normalize(statistics)])


def for_training(preset: str, side: int, statistics: Statistics = None) -> fl.Image:
    fit, flip, shift = _fit(preset, side), T.RandomHorizontalFlip(), T.RandomCrop(side, padding=side // 8)
    crop = T.RandomResizedCrop(side, interpolation=_filter(preset))
    steps = {
        "none": fit,
        "flip": [*fit, flip],
        "shift": [*fit, shift],
        "cifar": [*fit, shift, flip],
        "rotate": [*fit, flip, T.RandomRotation(10)],
        "imagenet": [crop, flip],
        "deit": [crop, flip, T.RandAugment("rand-m9-mstd0.5-inc1", interpolation="bicubic")],
    }
    erasing = [T.RandomErasing(0.25, value="random")] if preset == "deit" else []
    return fl.Image(None, [*steps[preset], _normalize(statistics), *erasing])


def for_batches(preset: str, classes: int) -> list[T.Transform]:
    labels: dict[str, Any] = {"num_classes": classes, "label_smoothing": 0.1}
    return [T.RandomChoice([T.MixUp(alpha=0.8, **labels), T.CutMix(**labels)])] if preset == "deit" else []
