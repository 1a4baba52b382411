"""Image transforms, with torchvision's arguments and meaning.

Transforms are descriptions, not callables: `feedline.Image` fuses a list of them into one native pass. Each
works on the picture's own pixel values, whatever the output layout: `ToTensor` and `Normalize` are applied
last, wherever they stand in the list.
"""

from feedline.transforms._base import Compose, Transform
from feedline.transforms._choices import RandomApply, RandomChoice
from feedline.transforms._colours import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from feedline.transforms._crops import (
    CenterCrop,
    Letterbox,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomIoUCrop,
    RandomResizedCrop,
    RandomShortestSize,
    RandomVerticalFlip,
    Resize,
    ScaleJitter,
)
from feedline.transforms._mixing import CutMix, MixUp
from feedline.transforms._outputs import Normalize, ToDtype, ToTensor
from feedline.transforms._parameters import InterpolationMode
from feedline.transforms._policies import AutoAugment, AutoAugmentPolicy, RandAugment, TrivialAugmentWide
from feedline.transforms._warps import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Letterbox",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ScaleJitter",
    "ToDtype",
    "ToTensor",
    "Transform",
    "TrivialAugmentWide",
]
