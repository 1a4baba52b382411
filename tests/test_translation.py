"""Pipelines of torchvision and timm, passed as they are."""

import pickle
import random

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T
from support import encode, picture

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = [picture(60 + at, 50, at) for at in range(6)]
PNGS = [encode(photo, "PNG") for photo in PHOTOS]
STEPS = [
    ("Resize", 40),
    ("CenterCrop", 30),
    ("RandomResizedCrop", 20, (0.3, 1)),
    ("RandomCrop", 20, 4, True, 7, "reflect"),
    ("Pad", (1, 2)),
    ("RandomHorizontalFlip", 0.3),
    ("RandomVerticalFlip",),
    ("RandomRotation", 10),
    ("RandomAffine", 10, (0.1, 0.2), (0.5, 2), 5),
    ("RandomPerspective",),
    ("ColorJitter", 0.4, 0.4, 0.2, 0.1),
    ("Grayscale", 3),
    ("RandomGrayscale",),
    ("GaussianBlur", 5),
    ("RandomSolarize", 1),
    ("RandomPosterize", 4),
    ("RandomAdjustSharpness", 2),
    ("RandomEqualize",),
    ("RandomAutocontrast",),
    ("RandomInvert",),
    ("RandAugment", 3, 5),
    ("TrivialAugmentWide",),
    ("AutoAugment",),
    ("Normalize", MEAN, STD),
    ("RandomErasing", 0.2, (0.1, 0.2), (1, 2), "random"),
]


def images(transforms, **options):
    return fl.Dataset.from_arrays((PNGS,), (fl.Image(None, transforms, **options),))


@pytest.mark.parametrize("V", [v1, v2])
def test_each_transform_keeps_its_arguments(V):
    def built(module):
        steps = [getattr(module, name)(*arguments) for name, *arguments in STEPS]
        choice = module.RandomChoice([steps[5], module.Compose(steps[6:8])], [0.25, 0.75])
        return module.Compose([module.RandomApply(steps[:2], 0.1), choice, module.Compose(steps)])

    assert fl.Image(None, built(V)) == fl.Image(None, built(T))


def test_an_evaluation_pipeline_gives_its_own_values():
    steps = [v2.ToImage(), v2.Resize(40), v2.CenterCrop(32), v2.ToDtype(torch.float32, scale=True)]
    theirs = v2.Compose([*steps, v2.Normalize(MEAN, STD), v2.ToPureTensor()])
    for (ours,), photo in zip(images(theirs), PHOTOS, strict=True):
        assert np.abs(ours - theirs(photo).numpy()).mean() < 0.5 / 255 / 0.225


def test_timms_pipelines():
    from timm.data import create_transform

    evaluation = create_transform(32, interpolation="bicubic")
    assert np.abs(images(evaluation)[0][0] - evaluation(PHOTOS[0]).numpy()).mean() < 0.5 / 255 / 0.225
    config = "rand-m9-mstd0.5-inc1"
    deit = create_transform(
        32, is_training=True, auto_augment=config, interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    )
    steps = [T.RandomResizedCrop(32, interpolation="bicubic"), T.RandomHorizontalFlip()]
    steps += [T.RandAugment(config, fill=(124, 116, 104)), T.ToTensor(), T.Normalize(MEAN, STD)]
    steps += [T.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random")]
    assert np.allclose(list(images(deit)), list(images(steps)), atol=1e-5)
    assert images(create_transform(32, is_training=True, interpolation="random"))[0][0].shape == (3, 32, 32)


class Noise:
    def __call__(self, image):
        return image + torch.rand(()) + random.random() + np.random.random()


def test_what_is_not_translated_is_named_and_is_seeded_by_the_sample():
    theirs = v1.Compose([v1.CenterCrop(8), v1.ToTensor(), Noise(), v1.Normalize(0.5, 0.5)])
    with pytest.warns(fl.DataWarning, match="Noise.*Python"):
        data = images(theirs)
    state = random.getstate(), torch.get_rng_state().tolist()
    ((whole,),) = fl.Loader(data, 6)
    assert (random.getstate(), torch.get_rng_state().tolist()) == state
    copy = pickle.loads(pickle.dumps(data))
    assert np.array_equal(next(iter(fl.Loader(copy, 3, rank=1, world_size=2)))[0], whole[3:])
    added = (whole + 1) / 2 - np.array([row for (row,) in images([T.CenterCrop(8), T.ToTensor()])])
    assert len(set(added.mean((1, 2, 3)).round(3))) == 6
    assert added.std((1, 2, 3)).max() < 1e-5


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("ending", [[], [v1.PILToTensor()]])
def test_python_steps_get_a_pillow_image_and_may_set_the_size(layout, ending):
    theirs = v1.Compose([v1.RandomInvert(1), lambda image: image.crop((0, 0, 9, 7)), *ending])
    with pytest.warns(fl.DataWarning, match="lambda"):
        ((batch,),) = fl.Loader(images(theirs, layout=layout), 6)
    expected = 255 - np.array([np.asarray(photo)[:7, :9] for photo in PHOTOS])
    assert np.array_equal(batch, expected if layout == "HWC" else expected.transpose(0, 3, 1, 2))
