"""Decoding, against Pillow."""

import io
import itertools

import numpy as np
import pytest
import torchvision.transforms as V
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from support import difference, encode, opened, picture


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_baseline_jpegs_are_exactly_pillows(dataset, mode):
    sizes = [(1, 1), (2, 3), (4, 4), (5, 2), (8, 8), (15, 17), (16, 16), (33, 47), (130, 61)]
    settings = [{"quality": 20}, {"quality": 100, "optimize": True}, {"restart_marker_blocks": 3}]
    files = [
        encode(picture(*size).convert(colour), subsampling=subsampling, **setting)
        for size, setting in itertools.product(sizes, settings)
        for colour, subsampling in [("L", 0), ("L", 2), ("RGB", 0), ("RGB", 1), ("RGB", 2)]
    ]
    for file, (ours,) in zip(files, dataset(files, mode=mode), strict=True):
        assert difference(ours, opened(file, mode)).max() == 0


@pytest.mark.parametrize("size", [(1, 1), (37, 53), (200, 120)])
@pytest.mark.parametrize(
    ("colour", "options"),
    [
        ("RGB", {"progressive": True}),
        ("RGB", {"progressive": True, "subsampling": 0, "restart_marker_rows": 1}),
        ("L", {"progressive": True}),
        ("RGB", {"keep_rgb": True}),
        ("CMYK", {}),
        ("CMYK", {"progressive": True}),
    ],
)
def test_rarer_jpegs_are_close_to_pillows(dataset, size, colour, options):
    file = encode(picture(*size).convert(colour), **options)
    assert difference(dataset([file])[0][0], opened(file)).mean() < 1


def test_ycck_is_close_to_pillows(dataset):
    file = bytearray(encode(Image.merge("CMYK", [*picture(40, 30).split(), picture(40, 30, 1).convert("L")])))
    file[file.index(b"Adobe") + 11] = 2
    assert difference(dataset([bytes(file)])[0][0], opened(file)).mean() < 1


@pytest.mark.parametrize("progressive", [False, True])
def test_harmless_oddities_in_a_jpeg_are_accepted(dataset, progressive):
    file = encode(picture(40, 30), progressive=progressive)
    odd = [
        file + b"trailing junk",
        file.replace(b"\xff\xdb", b"stray\xff\xff\xdb", 1),
        file[:-2] + b"\x00\x01\xff\xd9",
    ]
    expected = dataset([file])[0][0]
    assert all(
        np.array_equal(ours, expected) for (ours,) in dataset(odd if progressive else [*odd, file[:-2]])
    )


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize(
    ("kind", "colour"),
    [
        *(("PNG", colour) for colour in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("GIF", "P"),
        ("BMP", "RGB"),
        ("TIFF", "RGB"),
        ("WEBP", "RGBA"),
    ],
)
def test_the_decoder_is_chosen_by_content(dataset, kind, colour, mode):
    image = picture(31, 22)
    image.putalpha(picture(31, 22, 1).convert("L"))
    file = encode(image.convert(colour), kind, lossless=True)
    assert difference(dataset([file], mode=mode)[0][0], opened(file, mode)).max() == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_only_on_request(dataset, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encode(picture(41, 28), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert difference(dataset([file])[0][0], opened(file)).max() == 0
    assert (
        difference(
            dataset([file], [T.CenterCrop((9, 14))], exif=True)[0][0], V.CenterCrop((9, 14))(upright)
        ).max()
        == 0
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("JPEG", {"restart_marker_rows": 1}), ("PNG", {})],
)
def test_a_cut_file_is_an_error_whatever_the_crop(dataset, kind, options):
    file = encode(picture(96, 96), kind, **options)
    data = dataset([file[:size] for size in range(0, len(file) - 30, 41)], [T.CenterCrop(2)])
    for at in range(len(data)):
        with pytest.raises(fl.DataError, match=rf"\.tar: {at}\.jpg: "):
            data[at]


def test_a_huge_header_is_refused_before_any_allocation(dataset, monkeypatch):
    file = bytearray(encode(picture(8, 8)))
    at = file.index(b"\xff\xc0") + 5
    file[at : at + 4] = b"\xff\xf0\xff\xf0"
    with pytest.raises(fl.DataError, match=r"65520x65520.*FEEDLINE_MAX_PIXELS"):
        dataset([bytes(file)])[0]
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "100")
    with pytest.raises(fl.DataError, match="20x20"):
        dataset([encode(picture(8, 8))], [T.Resize(20)])[0]


def test_images_of_two_sizes_are_both_named(dataset):
    data = dataset([encode(picture(8, 9)), encode(picture(10, 11))])
    with pytest.raises(fl.ArgumentError, match=r"0\.jpg is 8x9 and .*1\.jpg is 10x11.*Resize"):
        list(fl.Loader(data, 2, threads=1, on_error="skip"))


@pytest.mark.slow
def test_the_evaluation_recipe_is_within_a_level_on_every_photo(dataset, public_data):
    files = [path.read_bytes() for path in sorted((public_data / "photos").iterdir())]
    recipe = V.Compose([V.Resize(256), V.CenterCrop(224)])
    for file, (whole,), (cropped,) in zip(
        files, dataset(files), dataset(files, [T.Resize(256), T.CenterCrop(224)]), strict=True
    ):
        assert difference(whole, opened(file)).max() == 0
        assert difference(cropped, recipe(opened(file))).mean() < 1


def test_other_programs_images(dataset, public_data):
    paths = [*(public_data / "png").glob("*.png"), *(public_data / "images").glob("*.*")]
    for path, (ours,) in zip(paths, dataset([path.read_bytes() for path in paths]), strict=True):
        image = Image.open(path)
        # Pillow clips 16-bit grey at 255, which turns most of a picture white.
        theirs = (
            (np.asarray(image) >> 8)[..., None].repeat(3, 2) if image.mode == "I;16" else image.convert("RGB")
        )
        assert difference(ours, theirs).max() == 0, path.name


@pytest.mark.parametrize(
    ("mode", "kind", "values"),
    [
        ("I;16", "PNG", np.arange(0, 60000, 500, np.uint16)),
        ("I;16", "TIFF", np.arange(0, 60000, 500, np.uint16)),
        ("I", "PNG", np.arange(0, 60000, 500, np.uint16)),
        ("I", "TIFF", np.arange(-60000, 60000, 1000, np.int32)),
        ("F", "TIFF", np.linspace(-1, 1, 120, dtype=np.float32)),
        ("P", "PNG", np.arange(120, dtype=np.uint8)),
    ],
)
def test_modes_that_keep_values(dataset, mode, kind, values):
    values = values.reshape(10, 12)
    (ours,) = dataset([encode(Image.fromarray(values), kind)], [T.RandomHorizontalFlip(1)], mode=mode)[0]
    assert ours[..., 0].tolist() == values[:, ::-1].tolist()
    assert ours.dtype == {"I;16": "u2", "I": "i4", "F": "f4", "P": "u1"}[mode]


@pytest.mark.parametrize(("kind", "bits"), [("PNG", 8), ("PNG", 2), ("GIF", 8), ("BMP", 8), ("TIFF", 8)])
def test_a_palette_mask_keeps_its_indices_and_is_never_blended(dataset, kind, bits):
    mask = picture(40, 30).quantize(4)
    file = encode(mask, kind, bits=bits, optimize=False)
    assert np.array_equal(dataset([file], mode="P")[0][0][..., 0], mask)
    (ours,) = dataset([file], [T.Resize(17), T.Pad(1, 255), T.ToDtype("int64")], mode="P")[0]
    assert ours.dtype == np.int64
    assert np.array_equal(ours[..., 0], np.pad(V.Resize(17)(mask), 1, constant_values=255))
    assert difference(dataset([file])[0][0], mask.convert("RGB")).max() == 0


def test_a_mode_that_would_lose_values_is_refused(dataset):
    depth = encode(Image.fromarray(np.full((2, 2), 300, np.uint16)), "PNG")
    for file in (depth, encode(picture(4, 4), "PNG")):
        with pytest.raises(fl.DataError, match="mode"):
            dataset([file], mode="P")[0]
