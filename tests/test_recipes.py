"""The transforms of today's recipes, against torchvision and timm."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as F
from PIL import Image
from torchvision.transforms import v2 as V

import feedline as fl
from feedline import transforms as T
from support import difference, picture

#: It leaves room in its histograms, for contrast to change.
PHOTO = picture(53, 37).point(lambda level: 20 + level * 3 // 4)


def draws(transforms, count=1, image=PHOTO, **options):
    pixels = np.broadcast_to(np.atleast_3d(image), (count, *np.atleast_3d(image).shape))
    data = fl.Dataset.from_arrays((pixels,), (fl.Image(None, transforms, layout="HWC", **options),))
    return [row for (row,) in data]


def assert_close(ours, theirs):
    assert difference(ours, np.asarray(theirs)).mean() < 0.5


FIXED = [
    ("RandomSolarize", 128, 1),
    ("RandomPosterize", 3, 1),
    ("RandomPosterize", 8, 1),
    ("RandomEqualize", 1),
    ("RandomAutocontrast", 1),
    ("RandomInvert", 1),
    ("RandomInvert", 0),
    ("RandomGrayscale", 1),
    *(("RandomAdjustSharpness", factor, 1) for factor in (0, 0.4, 1.9)),
    ("GaussianBlur", 23, 1.7),
    ("GaussianBlur", (3, 9), 5),
    *(
        ("RandomAffine", (25, 25), None, (0.8, 0.8), (10, 10, -5, -5), mode, 9, center)
        for mode in (V.InterpolationMode.NEAREST, V.InterpolationMode.BILINEAR, V.InterpolationMode.BICUBIC)
        for center in (None, (4, 30))
    ),
    ("ScaleJitter", (90, 40), (0.73, 0.73)),
    ("RandomShortestSize", 30),
    ("RandomShortestSize", [60], 70),
]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("step", FIXED, ids=str)
def test_fixed_draws_give_torchvisions_pixels(step, mode):
    (name, *arguments), image = step, PHOTO.convert(mode)
    (ours,) = draws([T.RandomHorizontalFlip(1), getattr(T, name)(*arguments)], image=image, mode=mode)
    assert_close(ours, getattr(V, name)(*arguments)(F.hflip(image)))


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (9, 2)])
def test_tiny_and_flat_pictures(size):
    steps = [T.GaussianBlur(23), T.RandomAdjustSharpness(2, 1), T.RandomEqualize(1), T.RandomAutocontrast(1)]
    steps += [T.RandomPerspective(1, 1, fill=77), T.RandomAffine(30, fill=77)]
    assert {int(level) for level in np.unique(draws(steps, 20, Image.new("RGB", size, (77,) * 3)))} == {77}


def test_a_threshold_after_to_tensor_is_a_fraction():
    assert_close(255 * draws([T.ToTensor(), T.RandomSolarize(128 / 255, 1)])[0], F.solarize(PHOTO, 128))


def nearest(rows, candidates):
    """Counts the candidate that each row equals, to within half a level."""
    flat, found = np.array([np.asarray(one).ravel() for one in candidates], np.int16), Counter()
    for row in rows:
        errors = np.abs(flat - np.asarray(row).ravel()).mean(1)
        assert errors.min() < 0.5
        found[errors.argmin()] += 1
    return found


def assert_same_distribution(ours, theirs, count):
    """Each of our results is one of theirs, and the counts pass a chi-squared test."""
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    expected = [theirs(PHOTO) for _ in range(3 * count)]
    candidates = list({one.tobytes(): one for one in expected}.values())
    found, wanted = nearest(draws(ours, count), candidates), nearest(expected, candidates)
    statistic = sum((3 * found[at] - wanted[at]) ** 2 / (3 * (found[at] + wanted[at])) for at in wanted)
    assert len(wanted) > 1
    assert statistic < len(wanted) + 5 * (2 * len(wanted)) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        ("RandAugment", 1, 9),
        ("RandAugment", 1, 30, 31, V.InterpolationMode.BILINEAR, (1, 2, 250)),
        ("TrivialAugmentWide", 5),
        ("RandomAffine", 0, (0.05, 0.05)),
        ("RandomSolarize", 100, 0.3),
    ],
    ids=str,
)
def test_the_draws_are_torchvisions(step):
    name, *arguments = step
    assert_same_distribution([getattr(T, name)(*arguments)], getattr(V, name)(*arguments), 700)


@pytest.mark.slow
@pytest.mark.parametrize("policy", V.AutoAugmentPolicy)
def test_the_learnt_policies(policy):
    assert_same_distribution([T.AutoAugment(policy)], V.AutoAugment(policy), 1500)


@pytest.mark.parametrize("config", ["rand-m9-n1-inc1", "rand-m7-n1-p0.9", "rand-m14-n1-mmax12-inc1-p1"])
def test_timms_strings(config):
    from timm.data.auto_augment import rand_augment_transform

    theirs = rand_augment_transform(config, {"interpolation": Image.BICUBIC})
    assert_same_distribution([T.RandAugment(config)], theirs, 700)


def test_a_perspective_moves_the_corners_as_torchvision_does():
    corners = [[0, 0], [52, 0], [52, 36], [0, 36]]
    # Each corner moves inwards by 0 or 1 along each axis.
    inwards = np.where(np.array(corners) == 0, 1, -1)
    moves = (np.reshape(bits, (4, 2)) * inwards for bits in itertools.product((0, 1), repeat=8))
    candidates = [F.perspective(PHOTO, corners, (corners + move).tolist()) for move in moves]
    assert len(nearest(draws([T.RandomPerspective(0.07, 1)], 200), candidates)) > 100


def test_a_choice_follows_its_weights():
    choice = T.RandomChoice([T.Compose([]), T.Compose([T.RandomInvert(1), T.RandomVerticalFlip(1)])], [1, 3])
    assert 265 < nearest(draws([choice], 400), [PHOTO, F.vflip(F.invert(PHOTO))])[1] < 335


def test_a_letterbox():
    (boxed,) = draws([T.Letterbox(64)])
    assert_close(boxed, F.pad(F.resize(PHOTO, [45, 64]), [0, 9, 0, 10], 114))


def test_a_mask_of_another_size_follows_the_warps():
    mask = np.kron(
        np.random.default_rng(0).integers(0, 4, (4, 6), np.uint8) * 60, np.ones((20, 20), np.uint8)
    )
    steps = [
        T.RandomAffine(30, (0.2, 0.2)),
        T.RandomPerspective(),
        T.ScaleJitter(200, (0.5, 2)),
        T.Letterbox(96),
    ]
    fields = (fl.Image("photo", steps, mode="L"), fl.Image("mask", steps, mode="P"))
    columns = {"photo": [mask] * 20, "mask": [mask[::2, ::2]] * 20}
    for photo, labels in fl.Dataset.from_arrays(columns, fields):
        assert set(np.unique(labels)) <= {0, 60, 114, 120, 180}
        assert (np.abs(photo.astype(int) - labels) < 30).mean() > 0.9


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: T.RandAugment(2, 31), "below num_magnitude_bins"),
        (lambda: T.RandAugment("rand-m9-t3a"), "mstd, mmax, inc"),
        (lambda: T.RandAugment(interpolation="lanczos"), "nearest, bilinear or bicubic"),
        (lambda: T.GaussianBlur(4), "odd"),
        (lambda: T.RandomPosterize(9), "0..8"),
        (lambda: T.RandomChoice([]), "at least one"),
        (lambda: T.RandomChoice([T.ToTensor()]), "outside"),
        (lambda: T.AutoAugment("mnist"), "cifar10"),
        (lambda: fl.Image("png", [T.RandAugment()], mode="P"), "spoil"),
        (lambda: fl.Image("png", [T.MixUp()]), "batch_transforms"),
    ],
)
def test_wrong_arguments(make, words):
    with pytest.raises(fl.Error, match=words):
        make()


@pytest.mark.parametrize("workers", [None, 1])
def test_bfloat16_is_float32_rounded(workers):
    def data(*last):
        image = fl.Image(None, [T.Normalize(0.4, 0.3), T.RandomErasing(1, value="random"), *last])
        return fl.Dataset.from_arrays(
            (np.stack([picture(32, 20, at) for at in range(4)]), np.arange(4)), (image, fl.Int())
        )

    def first(data, **options):
        return next(iter(fl.Loader(data, 4, output="torch", workers=workers, **options)))[0]

    halves, wanted = data(T.ToDtype(torch.bfloat16)), first(data()).bfloat16()
    assert torch.equal(first(halves), wanted)
    assert torch.equal(first(halves.map(tuple)), wanted)
    assert (halves[1][0].dtype.name, halves[1][0].astype("f4").tolist()) == ("bfloat16", wanted[1].tolist())
    mixed = [first(one, batch_transforms=T.MixUp(num_classes=4)).float() for one in (halves, data())]
    assert torch.allclose(*mixed, atol=0.03)
