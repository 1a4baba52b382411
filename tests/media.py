"""Sounds and videos, as libsndfile and FFmpeg write them."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile

import feedline as fl


def tune(seconds=1.0, rate=16000, channels=1, seed=0):
    """A rising tone in faint noise, as (channels, samples), in which no two stretches are alike."""
    time, rng = np.arange(round(seconds * rate)) / rate, np.random.default_rng(seed)
    tones = [
        np.sin(2 * np.pi * (200 + 90 * channel + 600 * time / seconds) * time) for channel in range(channels)
    ]
    return (0.4 * np.array(tones) + rng.normal(0, 0.01, (channels, len(time)))).astype(np.float32)


def sound_file(samples, rate=16000, kind="FLAC", subtype=None):
    soundfile.write(file := io.BytesIO(), samples.T, rate, subtype, format=kind)
    return file.getvalue()


def read_sound(file):
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0].T


def by_ffmpeg(samples, rate, container, codec, **options):
    layout = ["mono", "stereo"][len(samples) - 1]
    with av.open(file := io.BytesIO(), "w", container, options=options) as out:
        stream, frame = (
            out.add_stream(codec, rate, layout=layout),
            av.AudioFrame.from_ndarray(samples, "fltp", layout),
        )
        frame.rate, frame.pts = rate, 0
        out.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def video_file(count=60, container="mp4", codec="libx264", times=None, rotation=0, size=(64, 48), gop=12):
    """A texture that moves. `times` has each frame's, in 25ths of a second."""
    texture = np.random.default_rng(0).integers(0, 255, (size[1] // 8, size[0] // 8 + count, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)
    with av.open(file := io.BytesIO(), "w", container) as out:
        stream = out.add_stream(codec, 25, options={"g": str(gop), "x265-params": "log-level=none"})
        stream.width, stream.height = size
        if rotation:
            stream.set_display_rotation(rotation)
        for at in range(count):
            frame = av.VideoFrame.from_ndarray(texture[:, 2 * at :][:, : size[0]].copy(), "rgb24")
            frame.pts, frame.time_base = times[at] if times else at, Fraction(1, 25)
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return file.getvalue()


def all_frames(file):
    with av.open(io.BytesIO(file)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def of_files(files, field, *others):
    return fl.Dataset.from_arrays({"file": list(files)}, (field, *others))


def decoded(file, *transforms, **options):
    return of_files([file], fl.Audio("file", transforms, **options))[0][0]
