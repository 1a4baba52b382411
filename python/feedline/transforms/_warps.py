"""The transforms that rotate, shear and change the perspective."""

from collections.abc import Sequence

from feedline import _arguments
from feedline.transforms._base import Transform
from feedline.transforms._parameters import Fill, Interpolation, InterpolationMode, around, warping


class RandomRotation(Transform):
    """Rotates counter-clockwise by a random angle within `degrees`, about `center` (x, y) or the middle.

    `interpolation` is nearest, bilinear or bicubic. With `expand`, the picture grows to hold its corners.
    """

    def __init__(
        self,
        degrees: Fill,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill | None = 0,
    ) -> None:
        rotation = {
            "degrees": around("degrees", degrees, 0),
            "expand": bool(expand),
            "center": None if center is None else _arguments.numbers("center", center, 2),
        }
        self._describe({"RandomRotation": rotation | warping(interpolation, fill)})


class RandomAffine(Transform):
    """Shears, rotates clockwise, scales and shifts by random amounts, and keeps the picture's size.

    `translate` is the largest shift, as shares of the width and the height. `shear` is in degrees: a
    largest angle or a range along x, or four numbers for a range along x and one along y.
    """

    def __init__(
        self,
        degrees: Fill,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Fill | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill | None = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        angles = _arguments.numbers("shear", 0 if shear is None else shear)
        affine = {
            "degrees": around("degrees", degrees, 0),
            "translate": _arguments.numbers("translate", (0, 0) if translate is None else translate, 2),
            "scale": _arguments.numbers("scale", (1, 1) if scale is None else scale, 2),
            "shear": [angles[:2], angles[2:]] if len(angles) == 4 else [around("shear", angles, 0), [0, 0]],
            "center": None if center is None else _arguments.numbers("center", center, 2),
        }
        self._describe({"RandomAffine": affine | warping(interpolation, fill)})


class RandomPerspective(Transform):
    """With probability `p`, moves each corner inwards by up to `distortion_scale` of half a side."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill | None = 0,
    ) -> None:
        distortion = {
            "distortion_scale": _arguments.number("distortion_scale", distortion_scale),
            "p": _arguments.number("p", p),
        }
        self._describe({"RandomPerspective": distortion | warping(interpolation, fill)})
