"""The helper process in which Pillow decodes the pictures that the engine cannot. It imports no feedline.

Numbers are unsigned, of 64 bits and in the machine's byte order. A request is six: what is wanted (0 for the
header, 1, 3 or 4 for that many channels, 5 for the stored values), `exif`, `truncated`, the most pixels, and
the lengths of the format's name and of the file, which follow. A reply is five: its status, the width, the
height, the kind of pixel, and the length of the pixels, the float64 values or the message, which follow.
"""

import array
import importlib
import io
import os
import signal
import struct
import sys
from typing import Any

DECODED, REFUSED, TOO_LARGE, MISSING = range(4)
GREY, WIDE_GREY, COLOUR, WITH_ALPHA = range(4)
REQUEST, REPLY = struct.Struct("6Q"), struct.Struct("5Q")
#: A picture that takes longer ends the process, so that no decode thread waits for ever.
MOST_SECONDS = 300
#: Pillow's names for the engine's formats. It is never let at others, some of which run programs.
FORMATS = {"HEIC": ["AVIF", "HEIF"], "JPEG XL": ["JXL"], "JPEG 2000": ["JPEG2000"], "WebP": ["WEBP"]}

Reply = tuple[int, int, int, int, bytes]


def command() -> list[str]:
    """The program and arguments that start a helper, which then finds the packages that this process does."""
    return [sys.executable, "-B", __file__, *map(str, sys.path)]


def _add_plugin(name: str) -> None:
    if name == "HEIC" and "pillow_heif" not in sys.modules:
        importlib.import_module("pillow_heif").register_heif_opener()
    elif name == "JPEG XL":
        importlib.import_module("pillow_jxl")
    elif name == "AVIF":
        importlib.import_module("PIL._avif")


def _values(image: Any) -> bytes:
    if len(image.getbands()) != 1:
        raise ValueError("it has several channels, and this mode keeps the values of one")
    if image.mode in ("1", "L", "P"):
        stored = image.convert("L").point(lambda level: level & 1) if image.mode == "1" else image
        return array.array("d", iter(stored.tobytes())).tobytes()
    code, wide = ("f", image) if image.mode == "F" else ("i", image.convert("I"))
    return array.array("d", array.array(code, wide.tobytes())).tobytes()


def _pixels(image: Any, channels: int) -> bytes:
    if image.mode in ("I", "F"):
        raise ValueError('its values are no colours, so they need mode="I" or "F"')
    if image.mode.startswith("I;16"):
        # As with our own decoders, a 16-bit value keeps its high byte.
        image = image.convert("I").point(lambda level: level * (1 / 256)).convert("L")
    return bytes(image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]).tobytes())


def _answer(name: str, file: bytes, wanted: int, exif: int, truncated: int, most_pixels: int) -> Reply:
    try:
        from PIL import Image, ImageFile, ImageOps

        _add_plugin(name)
    except ImportError:
        return MISSING, 0, 0, 0, b""
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, bool(truncated)
    Image.init()
    image: Any = Image.open(
        io.BytesIO(file), formats=[f for f in FORMATS.get(name, [name]) if f in Image.OPEN]
    )
    if image.width * image.height > most_pixels:
        return TOO_LARGE, image.width, image.height, 0, b""
    kind = WITH_ALPHA if image.has_transparency_data else GREY if image.mode in ("1", "L") else COLOUR
    kind = WIDE_GREY if image.mode.startswith("I;16") else kind
    if wanted:
        image.load()
        image = ImageOps.exif_transpose(image) if exif else image
    content = b"" if not wanted else _values(image) if wanted == 5 else _pixels(image, wanted)
    return DECODED, image.width, image.height, kind, content


def _serve() -> None:
    sys.path[:] = sys.argv[1:]
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must not get among the replies.
    os.dup2(2, 1)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    while head := requests.read(REQUEST.size):
        *options, name_length, file_length = REQUEST.unpack(head)
        name, file = requests.read(name_length).decode(), requests.read(file_length)
        signal.alarm(MOST_SECONDS)
        try:
            *numbers, content = _answer(name, file, *options)
        except Exception as error:
            is_unknown = type(error).__name__ == "UnidentifiedImageError"
            problem = "its header is not valid" if is_unknown else str(error) or type(error).__name__
            numbers, content = [REFUSED, 0, 0, 0], problem.encode(errors="replace")
        signal.alarm(0)
        replies.write(REPLY.pack(*numbers, len(content)))
        replies.write(content)
        replies.flush()


if __name__ == "__main__":
    _serve()
