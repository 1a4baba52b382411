"""MixUp and CutMix."""

import pickle

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support import ranks

COUNT = 24


def flat(*transforms, count=COUNT, **options):
    """Each picture is one level, ten times its class."""
    labels = np.arange(count) % COUNT
    pixels = np.broadcast_to(10 * labels.astype(np.uint8)[:, None, None, None], (count, 20, 30, 3))
    fields = {"image": fl.Image("image", transforms, **options), "label": fl.Int(), "valid": fl.Valid()}
    return fl.Dataset.from_arrays({"image": pixels, "cls": labels}, fields)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("kind", [T.MixUp, T.CutMix])
def test_pictures_and_labels_are_mixed_alike(kind, dtype, layout):
    loader = fl.Loader(flat(T.ToDtype(dtype), layout=layout), 4, batch_transforms=[kind(num_classes=COUNT)])
    for step, batch in enumerate(loader):
        images, labels = batch["image"], batch["label"]
        assert (images.dtype, labels.dtype, labels.shape) == (dtype, np.float32, (4, COUNT))
        assert np.allclose(images.mean((1, 2, 3), float), labels @ np.arange(COUNT) * 10, atol=0.51)
        assert np.allclose(labels[:, 4 * step :][:, :4].sum(0), 1)
        assert (labels[0] > 0).sum() == 2
        assert len(np.unique(images[0])) == (1 if kind is T.MixUp else 2)


@pytest.mark.parametrize("alpha", [0.2, 0.8, 5.0])
@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_the_shares_are_distributed_as_torchvisions(name, alpha):
    from torchvision.transforms import v2

    mixing = getattr(T, name)(alpha=alpha, num_classes=COUNT)
    loader = fl.Loader(flat(count=3000), 2, batch_transforms=[mixing])
    ours = np.array([batch["label"][0, 2 * step % COUNT] for step, batch in enumerate(loader)])
    torch.manual_seed(0)
    theirs = getattr(v2, name)(alpha=alpha, num_classes=2)
    shares = np.array([theirs(torch.zeros(2, 1, 20, 30), torch.arange(2))[1][0, 0] for _ in ours])
    assert (
        max(abs((ours < edge).mean() - (shares < edge).mean()) for edge in np.arange(0.025, 1, 0.05)) < 0.07
    )


def test_the_result_is_the_same_on_every_world_size_and_after_resuming():
    choice = T.RandomChoice([T.MixUp(num_classes=COUNT), T.CutMix(num_classes=COUNT)])
    options = {"global_batch_size": 8, "shuffle": True, "batch_transforms": [choice], "last_batch": "pad"}

    def steps(loaders):
        joined = (
            {name: np.concatenate([one[name] for one in step]) for name in step[0]}
            for step in zip(*loaders, strict=True)
        )
        return [[column.tobytes() for column in step.values()] for step in joined]

    (first,) = ranks(flat(count=45), 1, **options)
    state, whole = first.state_dict() | {"step": 2}, steps([first])
    later = pickle.loads(pickle.dumps(ranks(flat(count=45), 4, **options)))
    for loader in later:
        loader.load_state_dict(state)
    assert steps(later) == whole[2:]


def test_unmixed_rows_are_still_smoothed():
    mixup = T.MixUp(num_classes=COUNT, label_smoothing=0.24, label="label")
    expected = 0.01 + 0.76 * np.eye(COUNT)
    (never,) = fl.Loader(flat(), COUNT, batch_transforms=T.RandomApply([mixup], 0))
    assert np.allclose(never["label"], expected)
    (odd,) = fl.Loader(flat(count=3), 4, last_batch="pad", batch_transforms=mixup)
    assert np.allclose(odd["label"][2], expected[2])
    assert not np.allclose(odd["label"][0], expected[0])


def test_tags_are_mixed_as_they_are():
    columns = {"image": np.zeros((2, 4, 4, 3), np.uint8), "tags": ["a b", "b c"]}
    data = fl.Dataset.from_arrays(columns, (fl.Image("image"), fl.Tags("tags")))
    ((_, rows),) = fl.Loader(data, 2, batch_transforms=[T.MixUp()])
    assert np.allclose([rows.sum(0), rows[:, 1].repeat([1, 2])], [[1, 2, 1], [1, 1, 1]])
    assert 0 < rows[0, 0] < 1


@pytest.mark.parametrize(
    ("data", "transform", "words"),
    [
        (flat, T.MixUp(), "num_classes"),
        (flat, T.MixUp(num_classes=5), "a label is 5, but num_classes is 5"),
        (flat, T.MixUp(num_classes=30, label="absent"), "'label'"),
        (flat, T.RandomInvert(), "its Image field"),
        (lambda: flat().map(dict), T.MixUp(num_classes=30), "Python functions"),
        (lambda: flat().with_fields((fl.Int(),)), T.CutMix(num_classes=30), "Image fields"),
    ],
)
def test_what_cannot_be_mixed_is_an_error(data, transform, words):
    with pytest.raises(fl.Error, match=words):
        list(fl.Loader(data(), 8, batch_transforms=[transform]))
