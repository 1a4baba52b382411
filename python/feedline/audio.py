"""The transforms of an `Audio` field. They run natively, after the sound is resampled to the field's rate.

Those of the waveform come first, then at most one spectrogram, and then `SpecAugment`.
"""

from collections.abc import Sequence
from typing import Any

from feedline import _arguments
from feedline._description import Description

__all__ = ["Fbank", "Gain", "LogMel", "PadOrTrim", "RandomCrop", "SpecAugment", "Speed", "Transform"]


class Transform(Description):
    """The base of the transforms of sound, for annotations. It is not meant for subclassing."""

    def _at(self, rate: int) -> Any:
        """The engine's description, for a sound of that rate."""
        return self._spec


class RandomCrop(Transform):
    """Keeps `seconds` from a random place. A shorter sound stays as it is."""

    def __init__(self, seconds: float) -> None:
        self._spec = {"RandomCrop": {"seconds": _arguments.number("seconds", seconds)}}


class PadOrTrim(Transform):
    """Keeps the first `seconds`, and adds silence to a shorter sound."""

    def __init__(self, seconds: float) -> None:
        self._spec = {"PadOrTrim": {"seconds": _arguments.number("seconds", seconds)}}


class Gain(Transform):
    """Changes the level by a uniformly random number of decibels. Nothing is clipped."""

    def __init__(self, min_db: float = -6, max_db: float = 6) -> None:
        self._spec = {"Gain": {"decibels": _arguments.numbers("Gain", [min_db, max_db])}}


class Speed(Transform):
    """Plays the sound faster by one of `factors`, as Kaldi's speed perturbation does. The pitch follows."""

    def __init__(self, factors: Sequence[float] = (0.9, 1.0, 1.1)) -> None:
        self._spec = {"Speed": {"factors": _arguments.numbers("factors", factors)}}


def _bands(name: str, count: Any, lowest: Any, highest: Any) -> dict[str, Any]:
    return {
        "bands": _arguments.integer(name, count, 1, 32),
        "lowest": _arguments.number("the lowest frequency", lowest),
        "highest": None if highest is None else _arguments.number("the highest frequency", highest),
    }


class LogMel(Transform):
    """The natural logarithm of a mel spectrogram of powers, which are at least 1e-10.

    It has librosa's Hann window and Slaney bands. Frames are centred, and the sound is mirrored at its ends.

    Args:
        n_mels: The number of bands.
        n_fft: The samples in a frame.
        hop_length: The samples from one frame to the next.
        f_min: The lower edge of the first band, in Hz.
        f_max: The upper edge of the last. By default half the rate.
    """

    def __init__(
        self,
        n_mels: int = 80,
        n_fft: int = 400,
        hop_length: int = 160,
        f_min: float = 0,
        f_max: float | None = None,
    ) -> None:
        window, hop = (
            _arguments.integer("n_fft", n_fft, 2, 32),
            _arguments.integer("hop_length", hop_length, 1, 32),
        )
        self._spec = {"LogMel": _bands("n_mels", n_mels, f_min, f_max) | {"window": window, "hop": hop}}

    @staticmethod
    def whisper(n_mels: int = 80) -> "LogMel":
        """Whisper's features, of a sound at 16 kHz. Its models want `PadOrTrim(30)` before them."""
        made = LogMel(n_mels)
        made._spec = {"Whisper": made._spec["LogMel"]}
        return made


class Fbank(Transform):
    """Kaldi's filter bank, with its defaults but no dither. As in Kaldi, full scale counts as 32,768.

    Args:
        num_mel_bins: The number of bands.
        frame_length: The milliseconds in a frame.
        frame_shift: The milliseconds from one frame to the next.
        low_freq: The lower edge of the first band, in Hz.
        high_freq: The upper edge of the last. Zero or less counts from half the rate.
    """

    def __init__(
        self,
        num_mel_bins: int = 80,
        frame_length: float = 25,
        frame_shift: float = 10,
        low_freq: float = 20,
        high_freq: float = 0,
    ) -> None:
        window, hop = _arguments.numbers("frame_length and frame_shift", [frame_length, frame_shift])
        self._spec = {
            "Fbank": _bands("num_mel_bins", num_mel_bins, low_freq, high_freq)
            | {"window": window, "hop": hop}
        }

    def _at(self, rate: int) -> Any:
        given = self._spec["Fbank"]
        samples = {name: max(0, min(int(given[name] * rate / 1000), 1 << 20)) for name in ("window", "hop")}
        return {
            "Fbank": given
            | samples
            | {"highest": given["highest"] + (rate / 2 if given["highest"] <= 0 else 0)}
        }


class SpecAugment(Transform):
    """Overwrites random runs of a spectrogram's bands and frames with its mean. It does not warp time.

    Args:
        freq_masks: The number of runs of bands.
        freq_width: The most bands in one.
        time_masks: The number of runs of frames.
        time_width: The most frames in one.
    """

    def __init__(
        self, freq_masks: int = 2, freq_width: int = 27, time_masks: int = 2, time_width: int = 100
    ) -> None:
        given = freq_masks, freq_width, time_masks, time_width
        numbers = [_arguments.integer("an argument of SpecAugment", one, bits=32) for one in given]
        self._spec = {"SpecAugment": {"bands": numbers[:2], "frames": numbers[2:]}}
