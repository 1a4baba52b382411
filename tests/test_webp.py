"""WebP files of each kind, against Pillow."""

import io
import struct

import numpy as np
import pytest
import torchvision.transforms as V
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from support import difference, encode, opened, picture

KINDS = {
    "lossy": ("RGB", {"quality": 60}),
    "lossless": ("RGB", {"lossless": True}),
    "lossy with alpha": ("RGBA", {"quality": 60}),
    "lossless with alpha": ("RGBA", {"lossless": True}),
    "animated": ("RGB", {"save_all": True}),
    "animated with alpha": ("RGBA", {"save_all": True}),
}


def webp(kind, width, height, **more):
    colour, options = KINDS[kind]
    frames = [picture(width, height, seed) for seed in (0, 1)]
    for frame in frames:
        frame.putalpha(picture(width, height, 2).convert("L"))
    first, second = (frame.convert(colour) for frame in frames)
    later = [second] if "save_all" in options else []
    return encode(first, "WEBP", append_images=later, **options, **more)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("kind", KINDS)
def test_whole_pictures_are_exactly_pillows(dataset, kind, mode):
    files = [webp(kind, *size) for size in [(1, 1), (2, 3), (16, 16), (17, 33), (130, 61)]]
    for file, (ours,) in zip(files, dataset(files, mode=mode), strict=True):
        assert difference(ours, opened(file, mode)).max() == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_region_is_that_region_of_the_whole(dataset, kind):
    """Each crop must occur in Pillow's picture. The grain makes a chance match impossible."""
    for size in [(53, 70), (48, 49)]:
        file = webp(kind, *size)
        whole = np.asarray(opened(file, "RGBA"))
        for shape in [(5, 6), (18, 7), (size[1] - 1, size[0] - 2)]:
            windows = np.lib.stride_tricks.sliding_window_view(whole, (*shape, 4))
            for (ours,) in dataset([file] * 40, [T.RandomCrop(shape)], mode="RGBA"):
                assert (windows == ours).all((-3, -2, -1)).any()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("kind", ["animated", "animated with alpha"])
def test_a_first_frame_may_cover_part_of_the_picture(dataset, kind, mode):
    file = bytearray(webp(kind, 21, 14))
    file[24:30] = struct.pack("<HxHx", 40 - 1, 30 - 1)
    at = file.index(b"ANMF") + 8
    file[at : at + 6] = struct.pack("<HxHx", 6 // 2, 10 // 2)
    file, whole = bytes(file), opened(file, mode)
    assert whole.size == (40, 30)
    assert difference(dataset([file], mode=mode)[0][0], whole).max() == 0
    assert (
        difference(dataset([file], [T.CenterCrop(20)], mode=mode)[0][0], V.CenterCrop(20)(whole)).max() == 0
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_only_on_request(dataset, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = webp("lossy", 41, 28, exif=exif)
    upright = V.CenterCrop((9, 14))(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert difference(dataset([file])[0][0], opened(file)).max() == 0
    assert difference(dataset([file], [T.CenterCrop((9, 14))], exif=True)[0][0], upright).max() == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_file_is_an_error_whatever_the_crop(dataset, kind):
    file = webp(kind, 64, 96)
    data = dataset([file[:size] for size in [*range(12, len(file), 97), len(file) - 1]], [T.CenterCrop(2)])
    for at in range(len(data)):
        with pytest.raises(fl.DataError, match=r"WebP.*ends early, at byte"):
            data[at]


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_gives_an_error_or_pillows_pixels(dataset, kind):
    sound, rng = np.frombuffer(webp(kind, 24, 20), np.uint8), np.random.default_rng(0)
    files = np.tile(sound, (150, 1))
    files[range(150), rng.integers(30, len(sound), 150)] = rng.integers(0, 256, 150)
    data, decoded = dataset([file.tobytes() for file in files]), 0
    for at, file in enumerate(files):
        try:
            (ours,) = data[at]
        except fl.DataError:
            continue
        assert difference(ours, opened(file.tobytes())).max() == 0
        decoded += 1
    assert 0 < decoded < len(files)


def test_limits_and_modes_are_checked_before_decoding(dataset):
    file = bytearray(webp("animated", 8, 8))
    file[24:30] = struct.pack("<HxHx", 59_999, 59_999)
    with pytest.raises(fl.DataError, match=r"60000x60000.*FEEDLINE_MAX_PIXELS"):
        dataset([bytes(file)])[0]
    with pytest.raises(fl.DataError, match="several channels"):
        dataset([webp("lossless", 8, 8)], mode="P")[0]
