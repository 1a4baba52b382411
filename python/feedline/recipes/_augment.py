"""The augmentation presets, each with its transforms for training and for evaluation."""

import feedline as fl
from feedline import transforms as T

PRESETS = ("none", "flip", "shift", "cifar", "rotate", "imagenet")
#: ImageNet's statistics. Saved runs depend on these and on each preset's evaluation transforms.
_NORMALIZE = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def _fit(preset: str, side: int) -> list[T.Transform]:
    if preset == "imagenet":
        return [T.Resize(side * 8 // 7), T.CenterCrop(side)]
    return [T.Resize((side, side), "bicubic" if preset == "rotate" else "bilinear")]


def for_evaluation(preset: str, side: int) -> fl.Image:
    return fl.Image(None, [*_fit(preset, side), _NORMALIZE])


def for_training(preset: str, side: int) -> fl.Image:
    fit, flip, shift = _fit(preset, side), T.RandomHorizontalFlip(), T.RandomCrop(side, padding=side // 8)
    steps = {
        "none": fit,
        "flip": [*fit, flip],
        "shift": [*fit, shift],
        "cifar": [*fit, shift, flip],
        "rotate": [*fit, flip, T.RandomRotation(10)],
        "imagenet": [T.RandomResizedCrop(side), flip],
    }
    return fl.Image(None, [*steps[preset], _NORMALIZE])
