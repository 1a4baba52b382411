"""Colour PNGs, whose filters are undone only as far as the crop."""

import struct
import zlib

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support import difference, encode, opened


def filtered_rows(width, height, channels):
    """Random residuals, with a random filter for each row."""
    rng = np.random.default_rng([width, height])
    rows = rng.choice(np.uint8([0, 1, 2, 77, 128, 254, 255]), (height, 1 + width * channels))
    rows[:, 0] = rng.integers(0, 5, height)
    return rows


def png(width, height, channels, data, chunk_size=8192):
    def chunk(name, content):
        return (
            struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, {3: 2, 4: 6}[channels], 0, 0, 0)
    parts = b"".join(chunk(b"IDAT", data[at : at + chunk_size]) for at in range(0, len(data), chunk_size))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + parts + chunk(b"IEND", b"")


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.slow
def test_any_mix_of_filters_gives_pillows_pixels(dataset, channels, mode):
    sizes = [(1, 1), (1, 40), (40, 1), (15, 16), (17, 17), (64, 33), (400, 500), (9000, 50), (20_000, 3)]
    files = [
        png(*size, channels, zlib.compress(filtered_rows(*size, channels), level), chunk_size)
        for size in sizes
        for level, chunk_size in [(0, 1 << 30), (1, 8192), (6, 61)]
    ]
    for file, (ours,) in zip(files, dataset(files, mode=mode), strict=True):
        assert difference(ours, opened(file, mode)).max() == 0
    plain = [encode(opened(file, mode), "TIFF") for file in files]
    crops = [dataset(some, [T.RandomResizedCrop(24)], mode=mode) for some in (files, plain)]
    assert all(np.array_equal(ours, theirs) for (ours,), (theirs,) in zip(*crops, strict=True))


def test_damage_below_the_crop_is_an_error(dataset):
    rows = filtered_rows(50, 200, 3)
    data, unknown_filter = zlib.compress(rows), rows.copy()
    unknown_filter[-1, 0] = 5
    wrong_checksum = bytearray(png(50, 200, 3, data))
    wrong_checksum[-13] ^= 1
    streams = [data[:-20], zlib.compress(rows[:-1]), zlib.compress(unknown_filter)]
    files = [bytes(wrong_checksum), *(png(50, 200, 3, stream) for stream in streams)]
    samples = dataset(files, [T.CenterCrop(2)])
    for at in range(len(files)):
        with pytest.raises(fl.DataError, match="the PNG is damaged"):
            samples[at]
