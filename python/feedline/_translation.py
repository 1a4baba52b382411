"""Translates a `Compose` of torchvision's or timm's transforms into feedline's."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from feedline import transforms as T
from feedline._errors import Error

#: These only change what holds the pixels.
_TO_UINT8_TENSOR = ("ToImage", "PILToTensor", "MaybePILToTensor", "ToPureTensor")
_TO_FLOAT_TENSOR = ("ToTensor", "MaybeToTensor")
#: The arguments that torchvision keeps under another name.
_KEPT_AS = {"sampler_options": "options"}
#: timm's operations, without the ending that `inc1` adds to some.
_TIMM_OPERATIONS = (
    "AutoContrast Equalize Invert Rotate Posterize Solarize SolarizeAdd Color Contrast Brightness Sharpness "
    "ShearX ShearY TranslateXRel TranslateYRel"
)


class _NoCounterpartError(Exception):
    """A transform, or one of its arguments, has no native counterpart."""


def _origin(step: Any) -> tuple[str, str]:
    """The package and the name of a transform's class. A user's subclass has its own."""
    return type(step).__module__.partition(".")[0], type(step).__name__


def is_compose(step: Any) -> bool:
    return _origin(step) == ("torchvision", "Compose")


def _opened(steps: Any) -> list[Any]:
    return [inner for step in steps for inner in (_opened(step.transforms) if is_compose(step) else [step])]


def translate(compose: Any) -> tuple[list[T.Transform], list[Any], bool]:
    """The native transforms, the steps from the first that has none on, and whether those get a tensor."""
    native: list[T.Transform] = []
    steps, is_tensor = _opened([compose]), False
    for at, step in enumerate(steps):
        try:
            native.append(_translated(step, is_tensor))
        except (_NoCounterpartError, Error):
            return native, steps[at:], is_tensor
        is_tensor |= _origin(step)[1] in (*_TO_UINT8_TENSOR, *_TO_FLOAT_TENSOR)
    return native, [], is_tensor


def _for_images(argument: Any) -> Any:
    """Some of torchvision's arguments may be a dict by the type of the input."""
    if not isinstance(argument, dict):
        return argument
    by_name = {getattr(kind, "__name__", kind): value for kind, value in argument.items()}
    return by_name.get("Image", by_name.get("Tensor", by_name.get("others")))


def _only_tidies_boxes(step: Any, name: str) -> bool:
    """`Objects` always clamps its boxes and drops the empty ones."""
    is_usual = max(getattr(step, "min_size", 1), getattr(step, "min_area", 1)) <= 1
    return name in ("ClampBoundingBoxes", "SanitizeBoundingBoxes") and is_usual


def _translated(step: Any, is_tensor: bool) -> T.Transform:
    package, name = _origin(step)
    if package not in ("torchvision", "timm"):
        raise _NoCounterpartError
    if name in _TO_FLOAT_TENSOR:
        return T.Compose([] if is_tensor else [T.ToTensor()])
    if name in _TO_UINT8_TENSOR or _only_tidies_boxes(step, name):
        return T.Compose([])
    if package == "timm":
        return _from_timm(step, name)
    if name in ("ToDtype", "ConvertImageDtype"):
        dtype = str(_for_images(step.dtype))
        return T.ToDtype(dtype, getattr(step, "scale", True) and "float" in dtype)
    if name not in T.__all__ or name in ("MixUp", "CutMix", "Transform"):
        raise _NoCounterpartError
    # torchvision keeps its arguments under their own names, and ours are the same.
    kind = getattr(T, name)
    arguments = {key: getattr(step, _KEPT_AS.get(key, key)) for key in inspect.signature(kind).parameters}
    if "fill" in arguments:
        arguments["fill"] = _for_images(step.fill)
    if "transforms" in arguments:
        arguments["transforms"] = [_translated(inner, is_tensor) for inner in step.transforms]
    if "antialias" in arguments:
        is_nearest = getattr(step.interpolation, "value", step.interpolation) in ("nearest", 0)
        arguments["antialias"] = not is_tensor or (bool(step.antialias) and not is_nearest)
    if name == "RandomErasing" and step.value is None:
        arguments["value"] = "random"
    made: T.Transform = kind(**arguments)
    return made


def _each_filter(interpolation: Any, make: Callable[[Any], T.Transform]) -> T.Transform:
    """timm draws from a tuple of filters."""
    if isinstance(interpolation, list | tuple):
        return T.RandomChoice(map(make, interpolation))
    return make(interpolation)


def _from_timm(step: Any, name: str) -> T.Transform:
    if name == "RandomResizedCropAndInterpolation":
        return _each_filter(
            step.interpolation, lambda one: T.RandomResizedCrop(step.size, step.scale, step.ratio, one)
        )
    if name == "RandomErasing" and (step.min_count, step.max_count, step.rand_color) == (1, 1, False):
        ratio = [math.exp(bound) for bound in step.log_aspect_ratio]
        value = "random" if step.per_pixel else 0
        return T.RandomErasing(step.probability, (step.min_area, step.max_area), ratio, value)
    if name != "RandAugment" or step.choice_weights is not None:
        raise _NoCounterpartError
    first, names = step.ops[0], " ".join(op.name for op in step.ops)
    if (
        names.replace("Increasing", "") != _TIMM_OPERATIONS
        or first.hparams.get("translate_pct", 0.45) != 0.45
    ):
        raise _NoCounterpartError
    config = (
        f"rand-m{first.magnitude}-n{step.num_layers}-p{first.prob}-mstd{min(first.magnitude_std, 101)}"
        f"-mmax{first.magnitude_max or 10}-inc{int('Increasing' in names)}"
    )
    fill = first.kwargs["fillcolor"]
    return _each_filter(
        first.kwargs["resample"], lambda one: T.RandAugment(config, interpolation=one, fill=fill)
    )
