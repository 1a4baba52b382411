"""The fields for sound and video."""

from collections.abc import Iterable
from typing import Any

from feedline import _arguments, audio
from feedline._errors import ArgumentTypeError
from feedline._fields import BaseField, Image
from feedline.transforms._base import Transform, listed, specs_of


class Audio(BaseField):
    """A sound, as float32 with time as its last axis. A batch is padded to its longest row.

    Args:
        member: The member to read. By default the one that ends like a sound, or the column "audio".
        transforms: Transforms from `feedline.audio`, in order.
        rate: The samples a second, to which every sound is resampled.
        mono: Take the mean of the channels. With False they are the first axis.
        pad: The value to pad a batch with.
    """

    def __init__(
        self,
        member: str | None = None,
        transforms: Iterable[audio.Transform] | audio.Transform = (),
        *,
        rate: int = 16000,
        mono: bool = True,
        pad: float = 0,
    ) -> None:
        steps, rate = listed(transforms), _arguments.integer("rate", rate, 1, 32)
        if others := [step for step in steps if not isinstance(step, audio.Transform)]:
            raise ArgumentTypeError(
                f"Audio: {others[0]!r} is not from feedline.audio. Run it with data.map(fn)"
            )
        pipeline = {"transforms": [step._at(rate) for step in steps], "rate": rate, "mono": bool(mono)}
        self._pad = _arguments.number("pad", pad)
        name = None if member is None else _arguments.text("member", member)
        self._describe({"Audio": {"member": name, "pipeline": pipeline}})

    @property
    def _member(self) -> str:
        return str(self._spec["Audio"]["member"] or "audio")


class Length(BaseField):
    """The samples or the frames in each row of an `Audio` field, without any padding, as int64.

    Args:
        field: The name or the position of that field.
    """

    def __init__(self, field: str | int = "audio") -> None:
        self._field, self._spec = field, {"Length": {"field": field}}

    @property
    def _member(self) -> None:
        return None

    def _following(self, image: int | None) -> Any:
        return {"Length": {"field": image}}


class Video(BaseField):
    """A clip of a video, with the frames as its first axis. It needs PyAV: `pip install av`.

    Args:
        member: The member to read. By default the one that ends like a video, or the column "video".
        transforms: Transforms from `feedline.transforms`. All frames of a clip get the same random choices.
        frames: The frames in a clip. A video that is too short repeats its last.
        stride: The step from one frame of the clip to the next.
        clip: Where the clip lies: "random" or "center". With "spread" it has the middle frame of each of
            `frames` equal parts of the video, whatever the stride.
        fps: Count frames as if the video had this constant rate. By default they count as they are stored.
        mode: "RGB", or "L" for grey.
        layout: "CHW" or "HWC", for each frame.
    """

    def __init__(
        self,
        member: str | None = None,
        transforms: Iterable[Transform] | Transform = (),
        *,
        frames: int = 16,
        stride: int = 1,
        clip: str = "random",
        fps: float | None = None,
        mode: str = "RGB",
        layout: str = "CHW",
    ) -> None:
        steps = listed(transforms)
        specs_of("Video", steps)
        chosen = {
            "frames": _arguments.integer("frames", frames, 1, 32),
            "stride": _arguments.integer("stride", stride, 1, 32),
            "place": _arguments.choice("clip", clip, "random", "center", "spread"),
            "fps": None if fps is None else _arguments.number("fps", fps),
        }
        self._describe(
            {"Video": Image(member, steps, mode=mode, layout=layout)._spec["Image"] | {"clip": chosen}}
        )

    @property
    def _member(self) -> str:
        return str(self._spec["Video"]["member"] or "video")
