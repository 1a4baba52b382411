"""The helper process in which PyAV decodes video and rare sound. It imports no feedline.

A request is a line of JSON: what it `want`s, and the file's `size`. The file follows, unless `place` has its
path and its offset there. A reply is JSON, after its length as a native 64-bit number. One with `error` ends
the conversation; that is null if PyAV is missing.

- "header": the reply has `rate`, `channels` and `frames`.
- "sound": the same, and then the float32 samples of each channel, unless there are more than `most`.
- "video": the reply has `times` and `size`. A second request names some `frames`, and says if it
  `checks_all`. Its reply has their upright `size`, and their RGB pixels follow.
"""

import contextlib
import fcntl
import io
import json
import os
import signal
import struct
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

#: A file that takes longer ends the process, so that no decode thread waits for ever.
MOST_SECONDS = 600
#: A playlist that poses as a video must not make FFmpeg open other files or addresses.
OPTIONS = {"protocol_whitelist": "none"}
#: A file whose packets end more seconds before its stated length is cut.
SLACK = 0.5
PIPE_BYTES = 1 << 20


def command() -> list[str]:
    """The program and arguments that start a helper, which then finds the packages that this process does."""
    return [sys.executable, "-B", __file__, *map(str, sys.path)]


class _Stretch(io.RawIOBase):
    """A part of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def read(self, count: int = -1) -> bytes:
        data = os.pread(
            self._file.fileno(), max(0, min(count, self._size - self._at)), self._start + self._at
        )
        self._at += len(data)
        return data

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at


@contextlib.contextmanager
def _opened(file: Any, kind: str) -> Iterator[tuple[Any, Any]]:
    """The container, and its best stream of that `kind`."""
    import av

    file.seek(0)
    with av.open(file, "r", container_options=OPTIONS, metadata_errors="ignore") as container:
        stream: Any = container.streams.best(kind)
        if stream is None or stream.codec_context is None:
            raise ValueError(f"it has no {kind} in a codec that PyAV knows")
        # There is a helper for each of the loader's threads. And damage is an error, not something to hide.
        stream.codec_context.thread_count, stream.codec_context.options = 1, {"err_detect": "explode"}
        yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """The packets of `stream`, and a last empty one. Raises if the file lacks some that it promises."""
    count, end = 0, 0.0
    is_matroska = "matroska" in container.format.name
    for packet in container.demux() if is_matroska else container.demux(stream):
        if packet.is_corrupt:
            raise ValueError("it is cut or damaged")
        if is_matroska and packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            count += bool(packet.size)
            yield packet
    if "mp4" in container.format.name:
        is_cut = count < len(getattr(stream, "index_entries", ()))
    else:
        is_cut = is_matroska and end + SLACK < (container.duration or 0) / 1e6
    if is_cut or not count:
        raise ValueError("it ends early, and so is cut")


def _sound(file: Any, most: int | None) -> tuple[dict[str, Any], list[Any]]:
    """The header, and unless `most` is None the samples."""
    import av
    import numpy as np

    with _opened(file, "audio") as (container, stream):
        if most is None:
            seconds = stream.duration * stream.time_base if stream.duration else container.duration / 1e6
            return {
                "rate": stream.rate,
                "channels": stream.channels,
                "frames": round(seconds * stream.rate),
            }, []
        converter, parts = av.AudioResampler("flt"), []
        header = {"rate": 1, "channels": 1, "frames": 0}
        for frame in (frame for packet in _packets(container, stream) for frame in packet.decode()):
            parts += [part.to_ndarray().reshape(part.samples, -1) for part in converter.resample(frame)]
            header = {
                "rate": frame.rate,
                "channels": parts[0].shape[1],
                "frames": header["frames"] + frame.samples,
            }
            if header["frames"] * header["channels"] > most:
                return header, []
    return header, [np.concatenate(parts).T.copy()] if parts else []


class _Video:
    """Lists a video's frames from its packets, and decodes some of them."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        listed = [
            (one.pts, one.is_keyframe, one.is_discard) for one in _packets(container, stream) if one.size
        ]
        stamps = [stamp for stamp, _, is_hidden in listed if not is_hidden]
        # AVI and bare streams do not say when a reordered frame is shown, so theirs can only be counted.
        self.is_timed = (
            None not in stamps and len(set(stamps)) == len(stamps) and container.format.name != "avi"
        )
        self._stamps = sorted(stamps) if self.is_timed else list(range(len(stamps)))
        self._keys = sorted(stamp for stamp, is_key, _ in listed if is_key and self.is_timed)
        tick = float(stream.time_base if self.is_timed else 1 / (stream.guessed_rate or 25))
        first = min(self._stamps)
        self.times = [(stamp - first) * tick for stamp in self._stamps]

    def _key_before(self, stamp: int) -> int | None:
        return max((key for key in self._keys if key <= stamp), default=None)

    def seek_to(self, numbers: list[int]) -> dict[int, Any]:
        """Decodes from the key frame before each of the frames. It may miss some."""
        wanted = {self._stamps[number]: number for number in numbers}
        found: dict[int, Any] = {}
        codec, packets, reached = self._stream.codec_context, iter(()), None
        for stamp, number in wanted.items():
            if (
                number not in found
                and (key := self._key_before(stamp)) is not None
                and (reached is None or key > reached)
            ):
                self._container.seek(key, stream=self._stream)
                packets = self._container.demux(self._stream)
            while number not in found and (packet := next(packets, None)) is not None:
                # A frame that no other leans on is decoded only if it is wanted.
                codec.skip_frame = "DEFAULT" if packet.pts in wanted or not packet.size else "NONREF"
                reached = packet.pts if packet.pts is not None else reached
                found |= {wanted[frame.pts]: frame for frame in packet.decode() if frame.pts in wanted}
        return found


def _from_the_start(file: Any, numbers: list[int]) -> dict[int, Any]:
    """Decodes up to the last of those frames, or all if there are none."""
    found: dict[int, Any] = {}
    with _opened(file, "video") as (container, stream):
        for number, frame in enumerate(container.decode(stream)):
            found |= {number: frame} if number in numbers else {}
            if numbers and number == numbers[-1]:
                break
    if len(found) < len(numbers):
        raise ValueError("it has fewer frames than it lists, and so is damaged")
    return found


class _Server:
    def __init__(self) -> None:
        self._requests, self._replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
        # Whatever a library prints must not get among the replies.
        os.dup2(2, 1)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def _reply(self, message: dict[str, Any], *contents: Any) -> None:
        text = json.dumps(message).encode()
        self._replies.writelines([struct.pack("N", len(text)), text, *contents])
        self._replies.flush()

    def _video(self, file: Any) -> None:
        import av
        import numpy as np

        with _opened(file, "video") as (container, stream):
            video, size = _Video(container, stream), [stream.width, stream.height]
            self._reply({"times": video.times, "size": size})
            request = json.loads(self._requests.readline())
            numbers, found = request["frames"], {}
            # Damage shows again on the second try, but a bad key frame or index does not.
            with contextlib.suppress(av.FFmpegError):
                found = video.seek_to(numbers) if video.is_timed else {}
        if len(found) < len(numbers) or request["checks_all"]:
            found = _from_the_start(file, numbers)
        frames, converter = [found[number] for number in numbers], av.video.reformatter.VideoReformatter()
        turns = round(frames[0].rotation / 90) if frames else 0
        pixels = (
            converter.reformat(frame, size[0], size[1], "rgb24", threads=1).to_ndarray() for frame in frames
        )
        upright = [np.ascontiguousarray(np.rot90(one, turns)) for one in pixels]
        self._reply({"times": [], "size": size[:: -1 if turns % 2 else 1]}, *upright)

    def _answer(self, request: dict[str, Any]) -> None:
        with contextlib.ExitStack() as stack:
            file: Any
            if place := request["place"]:
                file = _Stretch(stack.enter_context(open(bytes(place[0]), "rb")), place[1], request["size"])
            else:
                file = io.BytesIO(self._requests.read(request["size"]))
            if request["want"] == "video":
                self._video(file)
            else:
                header, samples = _sound(file, request.get("most"))
                self._reply(header, *samples)

    def serve(self) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        while line := self._requests.readline():
            signal.alarm(MOST_SECONDS)
            try:
                self._answer(json.loads(line))
            except ImportError:
                self._reply({"error": None})
            except Exception as error:
                cause = getattr(error, "strerror", None) or error
                self._reply({"error": f"PyAV cannot decode it ({cause}). Replace the file"})
            signal.alarm(0)


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    # NumPy would start a thread for each core in each helper.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _Server().serve()
