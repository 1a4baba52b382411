"""The fields that follow a picture: its objects, and its class map."""

from collections.abc import Iterable
from typing import Any

from feedline import _arguments
from feedline._fields import BaseField


def _reference(image: str | int | None) -> str | int | None:
    return image if isinstance(image, str) else _arguments.optional_int("image", image)


class Objects(BaseField):
    """The objects in a picture, moved as its pixels are. A batch holds a dict for each sample.

    The dict is the target that torchvision's detection models take: float32 `boxes` in the output's pixels
    and int64 `labels`. An object that is cropped away is left out of every array.

    Args:
        member: The annotation: COCO's JSON, a JSON object with `boxes` and `labels`, YOLO's lines or VOC's
            XML. By default the first of `objects`, `json`, `xml` and `txt`.
        image: The name or the position of the picture's field, if there are several.
        box_format: "xyxy", "xywh" or "cxcywh", for the boxes that come out.
        masks: Also give `masks`: for each object, a uint8 plane of zeros and ones.
        keypoints: Also give `keypoints`: for each object, the x, y and visibility of each point.
        stored_format: The format of the boxes in JSON. By default `bbox` is "xywh", and `boxes` is "xyxy".
        flip_idx: For each keypoint, the one whose place it takes in a flipped picture. By default it comes
            from the data.
        label_offset: Is added to each label. Pass 1 if the classes start at 0 and the model keeps that for
            the background.
        min_size: Leave out the objects whose box has a side of fewer pixels.
        crowds: Keep the objects that COCO marks as crowds.
        difficult: Keep the objects that VOC marks as difficult.
    """

    _is_unstacked = True

    def __init__(
        self,
        member: str | None = None,
        *,
        image: str | int | None = None,
        box_format: str = "xyxy",
        masks: bool = False,
        keypoints: bool = False,
        stored_format: str | None = None,
        flip_idx: Iterable[int] | None = None,
        label_offset: int = 0,
        min_size: float = 0,
        crowds: bool = True,
        difficult: bool = True,
    ) -> None:
        def format_of(name: str, value: Any) -> str:
            return _arguments.engine_choice(name, str(getattr(value, "value", value)).lower(), "box_format")

        options = {
            "box_format": format_of("box_format", box_format),
            "stored_format": None if stored_format is None else format_of("stored_format", stored_format),
            "masks": bool(masks),
            "keypoints": bool(keypoints),
            "flip_idx": None if flip_idx is None else [_arguments.integer("flip_idx", at) for at in flip_idx],
            "label_offset": _arguments.integer("label_offset", label_offset, -(2**31), 31),
            "min_size": _arguments.number("min_size", min_size),
            "drops_crowds": not crowds,
            "drops_difficult": not difficult,
        }
        self._image = _reference(image)
        name = None if member is None else _arguments.text("member", member)
        self._describe({"Objects": {"member": name, "options": options}})

    @property
    def _member(self) -> str:
        return self._spec["Objects"]["member"] or "objects"

    def _following(self, image: int | None) -> Any:
        spec = self._spec["Objects"]
        return {"Objects": spec | {"options": spec["options"] | {"image": image}}}


class Mask(BaseField):
    """A class map of any stored size, moved as its picture is and never blended. It has no channel axis.

    Args:
        member: The map: a palette or grey image, or an array.
        image: The name or the position of the picture's field, if there are several.
        fill: The class of the pixels that a border or a rotation adds.
        dtype: "uint8", "uint16", "int32" or "int64".
    """

    def __init__(
        self, member: str, *, image: str | int | None = None, fill: int = 255, dtype: Any = "int64"
    ) -> None:
        self._image = _reference(image)
        spec = {
            "member": _arguments.text("member", member),
            "fill": _arguments.integer("fill", fill, -(2**31), 31),
            "dtype": _arguments.dtype(dtype, "image_dtype"),
        }
        self._describe({"Mask": spec})

    def _following(self, image: int | None) -> Any:
        return {"Mask": self._spec["Mask"] | {"image": image}}
