"""Progressive JPEGs from real encoders, against Pillow."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline import transforms as T
from support import difference, encode, opened, picture

FUZZ_SEEDS = Path(__file__).parents[1] / "crates/feedline-fuzz/seeds"


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_libjpegs_files_are_exactly_pillows(dataset, mode):
    sizes = [(1, 1), (2, 3), (4, 4), (5, 2), (8, 8), (15, 17), (16, 16), (33, 47), (130, 61)]
    settings = [{"quality": 5}, {"quality": 100}, {"restart_marker_blocks": 3}, {"restart_marker_rows": 1}]
    files = [
        encode(picture(*size).convert(colour), progressive=True, subsampling=subsampling, **setting)
        for size, setting in itertools.product(sizes, settings)
        for colour, subsampling in [("L", 0), ("L", 2), ("RGB", 0), ("RGB", 1), ("RGB", 2)]
    ]
    for file, (ours,) in zip(files, dataset(files, mode=mode), strict=True):
        assert difference(ours, opened(file, mode)).max() == 0


def test_mozjpegs_file_is_exactly_pillows(dataset):
    file = (FUZZ_SEEDS / "mozjpeg.jpg").read_bytes()
    assert difference(dataset([file])[0][0], opened(file)).max() == 0


@pytest.mark.slow
def test_crops_of_photos_are_those_of_pillows_picture(dataset, public_data):
    photos = [Image.open(path) for path in sorted((public_data / "photos").iterdir())[::10]]
    files = [encode(photo, progressive=True, quality=90) for photo in photos]
    lossless = [encode(opened(file), "BMP") for file in files]
    for transforms in ([], [T.RandomResizedCrop(64)]):
        for (ours,), (pillows,) in zip(
            dataset(files, transforms), dataset(lossless, transforms), strict=True
        ):
            assert np.array_equal(ours, pillows)


def test_a_file_without_its_last_scan_is_close_to_pillows(dataset):
    file = encode(picture(64, 48), progressive=True, quality=95)
    file = file[: file.rindex(b"\xff\xc4")] + b"\xff\xd9"
    assert difference(dataset([file])[0][0], opened(file)).mean() < 1


def test_a_grey_file_keeps_its_values(dataset):
    file = encode(picture(30, 20).convert("L"), progressive=True)
    assert difference(dataset([file], mode="P")[0][0], opened(file, "L")).max() == 0
