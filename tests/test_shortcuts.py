"""The two ways to decode less, `draft` and the image cache."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support import difference, encode, opened, picture, write_shards

AUGMENT = [T.RandomResizedCrop(24), T.RandomHorizontalFlip()]


def decoded(file, transforms, **options):
    return fl.Dataset.from_arrays(([file],), (fl.Image("image", transforms, layout="HWC", **options),))[0][0]


@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2, "restart_marker_blocks": 3}]
)
def test_a_draft_is_as_close_as_pillows_to_the_pixels_that_it_stands_for(factor, options):
    file = encode(picture(48, 32).resize((384, 256), Image.BICUBIC), quality=95, **options)
    resize = [T.Resize((256 // factor, 384 // factor))]
    draft = decoded(file, resize, draft=True)
    theirs = Image.open(io.BytesIO(file))
    theirs.draft("RGB", draft.shape[1::-1])
    truth = np.asarray(opened(file).reduce(factor))
    assert difference(draft, truth).mean() < difference(truth, theirs).mean() + 0.25
    assert not np.array_equal(draft, decoded(file, resize))


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_a_grey_draft_is_pillows_within_rounding(factor):
    file = encode(picture(160, 96).convert("L"))
    theirs = Image.open(io.BytesIO(file))
    theirs.draft("L", (160 // factor, 96 // factor))
    assert difference(decoded(file, [T.Resize(theirs.size[::-1])], mode="L", draft=True), theirs).mean() < 0.6


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.integers(1, 40),
    st.integers(0, 2),
    st.integers(1, 8),
    st.booleans(),
)
def test_a_draft_of_any_size_and_turn_shows_the_same_crop(
    width, height, side, subsampling, orientation, crops
):
    across, down = np.meshgrid(np.arange(width), np.arange(height))
    ramp = np.stack([across / 2, down / 2, (across + down) / 4], 2).astype(np.uint8)
    (exif := Image.Exif())[0x0112] = orientation
    file = encode(Image.fromarray(ramp), quality=98, subsampling=subsampling, exif=exif)
    steps = (
        [T.RandomResizedCrop(side), T.RandomHorizontalFlip()]
        if crops
        else [T.Resize(side + 2), T.CenterCrop(side)]
    )
    # Half a level a pixel, so this is a shift of under one and a half pixels at an eighth of the size.
    assert difference(*(decoded(file, steps, exif=True, draft=draft) for draft in (True, False))).mean() < 6


def test_what_cannot_be_drafted_is_decoded_as_usual_and_a_cut_file_is_still_an_error():
    large = picture(200, 160)
    for file, size in [
        (encode(large, "PNG"), 20),
        (encode(large, progressive=True), 20),
        (encode(large), 101),
    ]:
        np.testing.assert_array_equal(
            *(decoded(file, [T.Resize(size)], draft=draft) for draft in (True, False))
        )
    with pytest.raises(fl.DataError, match="ends early"):
        decoded(encode(large)[:-900], [T.Resize(20)], draft=True)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    samples = [
        {
            "__key__": f"{n:03d}",
            "jpg": encode(picture(60 + n, 90 - n, n)),
            "mask.png": encode(picture(60 + n, 90 - n, n).quantize(9), "PNG"),
        }
        for n in range(40)
    ]
    return write_shards(tmp_path_factory.mktemp("photos"), samples)


def epochs(loader, count=3):
    return [[column.tobytes() for column in batch] for _ in range(count) for batch in loader]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(("size", "least", "most"), [(1, 0, 0), (200_000, 20, 120), (1e8, 160, 160)])
def test_the_cache_is_a_resize_that_comes_first_whatever_it_holds(
    photos, tmp_path, on_disk, size, least, most
):
    def loader(*first, **options):
        fields = (
            fl.Image("jpg", [*first, *AUGMENT, T.ToTensor()]),
            fl.Image("mask.png", [*first, *AUGMENT], mode="P"),
        )
        return fl.Loader(fl.Dataset(photos, fields), 8, shuffle=True, **options)

    cached = loader(image_cache=fl.ImageCache(size, side=40, folder=tmp_path / "images" if on_disk else None))
    assert epochs(cached) == epochs(loader(T.Resize(40)))
    assert least <= cached.stats()["image_cache_hits"] <= most
    assert not list(tmp_path.glob("images/*"))


def test_small_pictures_keep_their_pixels_and_mixed_sources_their_own(photos, shards):
    data = fl.mix([fl.Dataset(source, (fl.Image("jpg", AUGMENT),)) for source in (photos, shards)], [1, 1])
    cached = pickle.loads(pickle.dumps(fl.Loader(data, 8, shuffle=True, image_cache=fl.ImageCache(1e8))))
    assert epochs(cached) == epochs(fl.Loader(data, 8, shuffle=True))
    assert cached.stats()["image_cache_hits"] > 250


def test_a_cache_that_cannot_work_is_refused(photos, tmp_path):
    (tmp_path / "file").touch()
    for field, cache, error, words in [
        (fl.Image("mask.png", mode="I"), fl.ImageCache(1e6), fl.ArgumentError, "8 bits"),
        (fl.Key(), fl.ImageCache(1e6), fl.ArgumentError, "Image fields"),
        (fl.Image("jpg"), fl.ImageCache(0), fl.ArgumentError, "size"),
        (fl.Image("jpg"), True, fl.ArgumentTypeError, "fl.ImageCache"),
        (
            fl.Image("jpg"),
            fl.ImageCache(1e6, folder=tmp_path / "file" / "x"),
            fl.StorageError,
            "for image_cache",
        ),
    ]:
        with pytest.raises(error, match=words):
            fl.Loader(fl.Dataset(photos, (field,)), 1, image_cache=cache)
