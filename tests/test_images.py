"""Pixels, against Pillow and torchvision."""

import io
import itertools

import numpy as np
import pytest
import torch
import torchvision.transforms as V
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from support import encode, picture, write_tar

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture
def dataset(tmp_path):
    count = itertools.count()

    def make(files, transforms=(), **options):
        path = write_tar(
            tmp_path / f"{next(count)}.tar", [(f"{at}.jpg", file) for at, file in enumerate(files)]
        )
        return fl.Dataset(path, (fl.Image("jpg", transforms, **{"layout": "HWC"} | options),))

    return make


def opened(file, mode="RGB"):
    return Image.open(io.BytesIO(file)).convert(mode)


def difference(ours, theirs):
    theirs = np.atleast_3d(theirs)
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs)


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


CHAINS = [
    [("Resize", 24)],
    [("Resize", [24])],
    [("Resize", (50, 17))],
    [("Resize", 200)],
    [("Resize", 30, V.InterpolationMode.BILINEAR, 35)],
    *(
        [("Resize", 41, mode), ("CenterCrop", 30)]
        for mode in V.InterpolationMode
        if mode.value != "nearest-exact"
    ),
    [("CenterCrop", 20)],
    [("CenterCrop", (21, 150))],
    [("RandomHorizontalFlip", 1.0), ("CenterCrop", (200, 21))],
    [("RandomHorizontalFlip", 1.0), ("CenterCrop", (21, 200))],
    [
        ("Resize", 32),
        ("RandomHorizontalFlip", 1.0),
        ("CenterCrop", 27),
        ("Resize", 40),
        ("CenterCrop", 45),
        ("CenterCrop", 42),
    ],
    [("CenterCrop", 40), ("Resize", 16), ("RandomHorizontalFlip", 1.0), ("RandomHorizontalFlip", 1.0)],
    [("RandomResizedCrop", (20, 30), (2.0, 3.0))],
]


@pytest.mark.parametrize("chain", CHAINS, ids=str)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_transforms_mean_what_torchvisions_do(dataset, chain, mode):
    files = [encode(picture(*size)) for size in [(97, 64), (63, 110), (71, 71)]]
    ours, theirs = ([getattr(module, name)(*arguments) for name, *arguments in chain] for module in (T, V))
    for file, (image,) in zip(files, dataset(files, ours, mode=mode), strict=True):
        assert difference(image, V.Compose(theirs)(opened(file, mode))).mean() < 0.5


def test_antialias_can_be_turned_off(dataset):
    file = encode(picture(150, 130), "PNG")
    theirs = V.Resize(30, antialias=False)(V.ToTensor()(opened(file))).permute(1, 2, 0) * 255
    assert difference(dataset([file], [T.Resize(30, antialias=False)])[0][0], theirs).mean() < 0.5
    assert difference(dataset([file], [T.Resize(30)])[0][0], theirs).mean() > 2


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_floats_are_torchvisions(dataset, layout):
    file = encode(picture(37, 21))

    def ours(*transforms):
        image = torch.from_numpy(dataset([file], transforms, layout=layout)[0][0])
        return image if layout == "CHW" else image.permute(2, 0, 1)

    scaled = V.ToTensor()(opened(file))
    normalised = V.Normalize(MEAN, STD)(scaled)
    assert torch.equal(ours(), V.PILToTensor()(opened(file)))
    assert torch.equal(ours(T.ToTensor()), scaled)
    torch.testing.assert_close(ours(T.Normalize(MEAN, STD)), normalised)
    torch.testing.assert_close(
        ours(T.ToTensor(), T.Normalize(torch.tensor(MEAN), STD), T.RandomHorizontalFlip(1)),
        normalised.flip(2),
    )
    torch.testing.assert_close(ours(T.Normalize(MEAN, STD), T.Normalize(1, 2)), (normalised - 1) / 2)


def test_random_crops_have_torchvisions_distribution(dataset):
    # Each pixel holds its own coordinates, so an enlarged crop shows its edges.
    x, y = np.meshgrid(np.arange(120), np.arange(90))
    image = Image.fromarray(np.dstack([x, y, x]).astype(np.uint8))
    data = dataset(
        [encode(image, "PNG")] * 4000,
        [T.RandomResizedCrop(120, interpolation="nearest"), T.RandomHorizontalFlip(0.3)],
    )
    corners = np.concatenate([batch[:, [0, -1], [0, -1], :2] for (batch,) in fl.Loader(data, 500)]).astype(
        int
    )
    ours = np.hstack([corners.min(1), np.ptp(corners, axis=1) + 1])
    torch.manual_seed(0)
    theirs = np.array(
        [V.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
    )[:, [1, 0, 3, 2]]
    quantiles = [0.1, 0.3, 0.5, 0.7, 0.9]
    np.testing.assert_allclose(np.quantile(ours, quantiles, 0), np.quantile(theirs, quantiles, 0), atol=3)
    assert (corners[:, 0, 0] > corners[:, 1, 0]).mean() == pytest.approx(0.3, abs=0.03)


def test_a_mask_shares_its_pictures_crop_and_a_second_view_does_not(tmp_path):
    file, crop = encode(picture(64, 64), "PNG"), [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    path = write_tar(tmp_path / "a.tar", [("a.png", file), ("a.mask.png", file)])
    first, mask, second = fl.Dataset(path, [fl.Image(name, crop) for name in ("png", "mask.png", "png")])[0]
    assert np.array_equal(first, mask)
    assert not np.array_equal(first, second)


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


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Resize(0), "size"),
        (lambda: T.Resize((1, 2, 3)), "height, width"),
        (lambda: T.Resize("big"), "size"),
        (lambda: T.Resize(10, max_size=10), "max_size"),
        (lambda: T.Resize(10, "cubic"), "interpolation"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "scale"),
        (lambda: T.RandomHorizontalFlip(2), "0..1"),
        (lambda: T.Normalize(0, 0), "std"),
        (lambda: T.Normalize(float("nan"), 1), "finite"),
        (lambda: fl.Image("jpg", [T.Normalize(MEAN, STD)], mode="L"), "3 channels"),
        (lambda: fl.Image("jpg", [V.ToTensor()]), "feedline.transforms"),
        (lambda: fl.Image("jpg", layout="NCHW"), "layout"),
    ],
)
def test_wrong_arguments_are_refused_at_once(make, message):
    with pytest.raises(fl.ArgumentError, match=message):
        make()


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
