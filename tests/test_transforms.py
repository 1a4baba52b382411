"""Transforms, against torchvision and OpenCV."""

import itertools

import cv2
import numpy as np
import pytest
import torch
import torchvision.transforms as V
import torchvision.transforms.functional as F
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support import difference, encode, opened, picture, write_tar

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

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
    [("RandomVerticalFlip", 1.0), ("CenterCrop", (21, 200))],
    *(
        [("RandomHorizontalFlip", 1.0), ("Pad", sides, 77, mode), ("RandomVerticalFlip", 1.0)]
        for sides in (3, (2, 9), (1, 2, 30, 0))
        for mode in ("constant", "edge", "reflect", "symmetric")
    ),
    [("CenterCrop", 30), ("RandomCrop", 38, 4, False, 0, "reflect"), ("Resize", 20)],
    *(
        [("RandomRotation", (angle, angle), mode, expand, None, 200)]
        for angle in (-33.3, 90, 180)
        for mode in (V.InterpolationMode.NEAREST, V.InterpolationMode.BILINEAR, V.InterpolationMode.BICUBIC)
        for expand in (False, True)
    ),
    [("RandomVerticalFlip", 1.0), ("RandomRotation", (15, 15), V.InterpolationMode.NEAREST, False, (5, 40))],
    [
        ("Resize", (48, 48), V.InterpolationMode.BICUBIC),
        ("RandomHorizontalFlip", 1.0),
        ("RandomRotation", (9, 9)),
    ],
    *([("ColorJitter", *[0] * at, (factor, factor))] for at in range(3) for factor in (0.3, 1.7)),
    *([("ColorJitter", 0, 0, 0, (turn, turn))] for turn in (-0.5, -0.1, 0.03, 0.4)),
    [("ColorJitter", 0, (0.5, 0.5)), ("CenterCrop", 9)],
    [("Grayscale", 1), ("Resize", 20)],
    [("Pad", 2), ("Grayscale", 3), ("Pad", 2, (1, 2, 3))],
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


@pytest.mark.slow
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
    ("make", "message"),
    [
        (lambda: T.Resize(0), "size"),
        (lambda: T.Resize((1, 2, 3)), "height, width"),
        (lambda: T.Resize("big"), "size"),
        (lambda: T.Resize(10, max_size=10), "max_size"),
        (lambda: T.Resize(10, "cubic"), "interpolation"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "scale"),
        (lambda: T.RandomHorizontalFlip(2), "0..1"),
        (lambda: T.Pad((1, 2, 3)), "left, top"),
        (lambda: T.Pad(1, padding_mode="wrap"), "padding_mode"),
        (lambda: fl.Image("jpg", [T.Pad(1, 0.5)]), "whole levels"),
        (lambda: T.RandomRotation(-1), "from 0 up"),
        (lambda: T.RandomRotation(1, "lanczos"), "interpolation"),
        (lambda: T.ColorJitter(hue=0.6), "hue"),
        (lambda: T.Grayscale(2), "1 or 3"),
        (lambda: T.RandomErasing(value="noise"), "random"),
        (lambda: T.RandomApply([T.ToTensor()]), "outside"),
        (lambda: fl.Image("jpg", [T.RandomApply([T.Grayscale()])]), r"Grayscale\(3\)"),
        (lambda: fl.Image("png", [T.ColorJitter(0.1)], mode="P"), "spoil"),
        (lambda: fl.Image("jpg", [T.ToDtype("float32"), T.Normalize(MEAN, STD)]), "scale=True"),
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


def draws(image, transforms, count=3000):
    """Ours and torchvision's, as HWC arrays. `transforms` makes the list from either module."""
    data = fl.Dataset.from_arrays(
        [np.broadcast_to(image, (count, *image.shape))], [fl.Image(None, transforms(T), layout="HWC")]
    )
    torch.manual_seed(0)
    chain = V.Compose(transforms(V))
    theirs = [chain(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0) for _ in range(count)]
    return next(iter(fl.Loader(data, count)))[0], np.stack(theirs)


def erased(images):
    rows, columns = (images[..., 2] == 0).any(2), (images[..., 2] == 0).any(1)
    return np.stack([rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)], 1)


#: Each pixel holds its own coordinates.
GRID = np.dstack([*np.meshgrid(np.arange(40) * 6, np.arange(30) * 6), np.full((30, 40), 99)]).astype(np.uint8)


@pytest.mark.parametrize(
    ("transforms", "measure"),
    [
        (lambda M: [M.RandomCrop(24, 4)], lambda images: images[:, 12, 12, :2]),
        (lambda M: [M.RandomCrop((36, 20), pad_if_needed=True)], lambda images: images[:, 18, 0, :2]),
        (lambda M: [M.RandomRotation((-20, 70))], lambda images: images[:, 15, 33, :2]),
        (lambda M: [M.RandomVerticalFlip(0.2)], lambda images: images[:, 0, 0, 1:2]),
        (
            lambda M: [M.RandomApply([M.Grayscale(3), M.RandomHorizontalFlip()], 0.7)],
            lambda images: images[:, 0, 0],
        ),
        (lambda M: [M.RandomErasing()], erased),
        (lambda M: [M.RandomErasing(1, (0.3, 0.9), (0.5, 1))], erased),
        (lambda M: [M.ColorJitter(0.6, 0.5, 0.9, 0.2)], lambda images: images[:, 5, 30]),
    ],
)
def test_random_choices_have_torchvisions_distributions(transforms, measure):
    ours, theirs = (np.sort(measure(images).astype(int), 0) for images in draws(GRID, transforms))
    for mine, other in zip(ours.T, theirs.T, strict=True):
        # Kolmogorov and Smirnov's distance, which chance keeps under 0.05 in 999 of 1,000 tries.
        assert np.abs(
            np.searchsorted(mine, range(257)) - np.searchsorted(other, range(257))
        ).max() < 0.05 * len(mine)
        assert np.ptp(mine) > 0


def test_colours_are_jittered_in_each_of_the_24_orders(dataset):
    image, factors = picture(16, 16), [1.5, 0.4, 1.9, 0.2]
    adjust = list(
        zip([F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue], factors, strict=True)
    )
    theirs = []
    for order in itertools.permutations(adjust):
        theirs.append(image)
        for function, factor in order:
            theirs[-1] = function(theirs[-1], factor)
    data = dataset([encode(image, "PNG")] * 300, [T.ColorJitter(*((factor, factor) for factor in factors))])
    distances = np.array([[difference(ours, one).mean() for one in theirs] for (ours,) in data])
    assert distances.min(0).max() < 0.1
    assert distances.min(1).max() < 0.1


@pytest.mark.parametrize("value", [0, (1, -2, 3), "random"])
def test_erasing_after_normalising_uses_the_normalised_scale(dataset, value):
    file, scale = encode(picture(64, 64), "PNG"), [T.ToTensor(), T.Normalize(MEAN, STD)]
    (plain,), (ours,) = (
        dataset([file], scale)[0],
        dataset([file], [*scale, T.RandomErasing(1, (0.3, 0.3), (1, 1), value)])[0],
    )
    patch = ours[(ours != plain).any(2)]
    assert len(patch) == 35 * 35
    if value == "random":
        assert (patch.mean(), patch.std()) == pytest.approx((0, 1), abs=0.06)
    else:
        np.testing.assert_allclose(patch, np.broadcast_to(value, patch.shape), atol=1e-6)


@pytest.mark.parametrize("size", [(31, 47), (200, 170)])
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_without_antialiasing_a_resize_is_opencvs(dataset, name, size):
    image = picture(150, 130)
    flag = {"nearest": "NEAREST", "bilinear": "LINEAR", "bicubic": "CUBIC", "lanczos": "LANCZOS4"}[name]
    theirs = cv2.resize(np.asarray(image), size[::-1], interpolation=getattr(cv2, f"INTER_{flag}"))
    assert (
        difference(
            dataset([encode(image, "PNG")], [T.Resize(size, name, antialias=False)])[0][0], theirs
        ).mean()
        < 0.5
    )


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_casts(dataset, layout):
    def ours(*transforms):
        return dataset([encode(picture(37, 21))], transforms, layout=layout)[0][0]

    np.testing.assert_array_equal(ours(T.ToDtype(torch.float32)), ours().astype("f4"), strict=True)
    np.testing.assert_array_equal(ours(T.ToDtype("float32", scale=True)), ours(T.ToTensor()), strict=True)
    np.testing.assert_allclose(
        ours(T.ToDtype("float32"), T.Normalize(127.5, 64)), (ours() - 127.5) / 64, atol=1e-5
    )
    halves = ours(T.Normalize(MEAN, STD), T.ToDtype(np.float16))
    np.testing.assert_array_equal(halves, ours(T.Normalize(MEAN, STD)).astype("f2"), strict=True)


def test_a_crop_larger_than_the_picture_says_what_to_do(dataset):
    with pytest.raises(fl.DataError, match=r"0\.jpg: .*pad_if_needed"):
        dataset([encode(picture(8, 8))], [T.RandomCrop(9)])[0]
