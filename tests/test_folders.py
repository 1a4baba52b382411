"""Class folders, loose images, IDX and CIFAR files."""

import gzip
import os

import numpy as np
import pytest
import torchvision

import feedline as fl
from support import contents, encode, idx, picture, write_folder, write_tar, write_zip

JPEG = encode(picture(8, 8))
PAIRS = (fl.Key(), fl.Int("cls"))
WRITERS = {
    "folder": lambda tmp, files: write_folder(tmp / "data", files),
    "zip": lambda tmp, files: write_zip(tmp / "data.zip", files),
    "tar": lambda tmp, files: write_tar(tmp / "data.tar", files),
}


def images(*names):
    return [(name, JPEG) for name in names]


def test_classes_and_samples_are_image_folders(tmp_path):
    names = ["b/2.JPG", "b/10.jpeg", "a b/x.y.JPEG", "a/z.png", "a/deep/er/0.webp", "B/0.bmp", "猫/0.jpg"]
    folder = write_folder(
        tmp_path, [(name, encode(picture(8, 8, at), "PNG")) for at, name in enumerate(names)]
    )
    ours, theirs = (
        fl.Dataset(folder, (fl.Image(layout="HWC"), fl.Int())),
        torchvision.datasets.ImageFolder(folder),
    )
    assert ours.classes == theirs.classes
    pairs = [sorted((label, np.asarray(image).tobytes()) for image, label in data) for data in (ours, theirs)]
    assert pairs[0] == pairs[1]
    assert [sample["__key__"] for sample in fl.Dataset(folder)][:4] == [
        "B/0",
        "a/deep/er/0",
        "a/z",
        "a b/x.y",
    ]


@pytest.mark.parametrize("kind", WRITERS)
def test_junk_is_counted_and_is_never_a_sample_or_a_class(tmp_path, kind):
    junk = [
        "a/._0.jpg",
        ".DS_Store",
        "__MACOSX/a/._0.jpg",
        "b/Thumbs.db",
        ".ipynb_checkpoints/0.jpg",
        "README",
        "README.md",
        "LICENSE.txt",
    ]
    data = fl.Dataset(WRITERS[kind](tmp_path, images("a/0.jpg", "b/0.jpg", *junk)), PAIRS)
    assert (list(data), data.classes) == ([("a/0", 0), ("b/0", 1)], ["a", "b"])
    assert data.shards[0].ignored == len(junk)
    assert set(data.shards[0].ignored_names) <= set(junk)


@pytest.mark.parametrize("kind", WRITERS)
def test_one_wrapping_folder_is_no_class(tmp_path, kind):
    data = fl.Dataset(WRITERS[kind](tmp_path, images("pets/cat/0.jpg", "pets/dog/0.jpg")), (fl.Int(),))
    assert (list(data), data.classes) == ([(0,), (1,)], ["cat", "dog"])


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_images_with_no_labels_and_their_captions(tmp_path, kind):
    source = WRITERS[kind](tmp_path, [*images("1.jpg", "0.jpg"), ("0.txt", b"zero"), ("1.txt", b"one")])
    data = fl.Dataset(source)
    assert contents(data) == [
        {"__key__": "0", "jpg": JPEG, "txt": b"zero"},
        {"__key__": "1", "jpg": JPEG, "txt": b"one"},
    ]
    assert data.classes == []
    with pytest.raises(fl.MissingFieldError, match="class folders or a label list"):
        fl.Dataset(source, PAIRS)[0]


def test_files_that_all_lack_an_ending_are_samples(tmp_path):
    data = fl.Dataset(write_folder(tmp_path, images("a/0", "b/0")), (fl.Image(), fl.Int(), fl.Bytes("file")))
    assert [(image.shape, label, file) for image, label, file in data] == [
        ((3, 8, 8), n, JPEG) for n in (0, 1)
    ]


def test_folders_of_other_files_have_classes_too(tmp_path):
    folder = write_folder(tmp_path, [("no/0.wav", b"0"), ("yes/0.wav", b"1")])
    assert list(fl.Dataset(folder, (fl.Bytes("wav"), fl.Int()))) == [(b"0", 0), (b"1", 1)]


def test_train_and_val_are_not_taken_for_classes_and_can_share_their_numbers(tmp_path):
    write_folder(
        tmp_path, images("train/a/0.jpg", "train/b/0.jpg", "train/c/0.jpg", "val/a/0.jpg", "val/c/0.jpg")
    )
    with pytest.raises(fl.ArgumentError, match=r"parts of the data.*/train"):
        fl.Dataset(tmp_path)
    train = fl.Dataset(tmp_path / "train")
    assert list(fl.Dataset(tmp_path / "val", PAIRS, classes=train.classes)) == [("a/0", 0), ("c/0", 2)]
    assert [label for _, label in fl.Dataset([tmp_path / "val", tmp_path / "train"], PAIRS)] == [
        0,
        2,
        0,
        1,
        2,
    ]
    with pytest.raises(fl.ArgumentError, match='"c", which classes= lacks'):
        fl.Dataset(tmp_path / "val", classes=["a"])


@pytest.mark.parametrize(
    ("extra", "message"),
    [("c/notes", "c/ holds no sample"), ("x.jpg", "no class folder"), ("a/1.heic", "cannot be decoded")],
)
def test_what_is_left_out_and_may_matter_is_a_warning(tmp_path, extra, message):
    with pytest.warns(fl.DataWarning, match=message):
        assert len(fl.Dataset(write_folder(tmp_path, images("a/0.jpg", "b/0.jpg", extra)))) == 2


def test_symbolic_links_are_followed_and_a_loop_is_an_error(tmp_path):
    write_folder(tmp_path, images("data/a/0.jpg", "elsewhere/0.jpg"))
    (tmp_path / "data/b").symlink_to("../elsewhere")
    (tmp_path / "data/a/1.jpg").symlink_to("0.jpg")
    assert list(fl.Dataset(tmp_path / "data", PAIRS)) == [("a/0", 0), ("a/1", 0), ("b/0", 1)]
    (tmp_path / "data/a/again").symlink_to("..")
    with pytest.raises(fl.Error, match=r"a/again.*loop"):
        fl.Dataset(tmp_path / "data")


def test_a_broken_link_and_a_pipe_are_named(tmp_path):
    write_folder(tmp_path, images("a/0.jpg", "b/0.jpg"))
    (tmp_path / "a/1.jpg").symlink_to("gone.jpg")
    with pytest.raises(fl.Error, match=r"a/1\.jpg"):
        list(fl.Dataset(tmp_path))
    (tmp_path / "a/1.jpg").unlink()
    os.mkfifo(tmp_path / "a/2.jpg")
    with pytest.raises(fl.Error, match=r"a/2\.jpg"):
        list(fl.Dataset(tmp_path))


@pytest.mark.parametrize("change", [lambda path: path.write_bytes(JPEG * 2), lambda path: path.unlink()])
def test_a_file_that_changes_after_opening_is_never_skipped(tmp_path, change):
    data = fl.Dataset(write_folder(tmp_path, images("a/0.jpg", "b/0.jpg")), (fl.Image(),))
    change(tmp_path / "b/0.jpg")
    with pytest.raises(fl.StorageError, match=r"b/0\.jpg"):
        list(fl.Loader(data, 1, on_error="skip"))


@pytest.mark.parametrize("content", [b"", JPEG[:300], b"<html>404</html>"])
def test_a_bad_image_is_named_or_skipped(tmp_path, content):
    folder = write_folder(tmp_path, [*images("a/0.jpg"), ("b/bad.jpg", content)])
    data = fl.Dataset(folder, (fl.Image(), fl.Valid()))
    with pytest.raises(fl.DataError, match=r"b/bad\.jpg: "):
        list(fl.Loader(data, 2))
    loader = fl.Loader(data, 2, on_error="skip")
    with pytest.warns(fl.DataWarning, match="skipped"):
        assert [valid.tolist() for _, valid in loader] == [[True, False]]
    assert [skipped.key for skipped in loader.skipped] == ["b/bad"]


def test_a_folder_in_a_bucket_may_have_markers_and_odd_names(tmp_path, s3, upload):
    url = upload(write_folder(tmp_path, images("a/50% #1+é.jpg", "猫/0.jpg")))
    s3.client().put_object(Bucket="data", Key=url.removeprefix("s3://data/") + "/a/", Body=b"")
    assert contents(fl.Dataset(url, storage_options=s3.options)) == contents(fl.Dataset(tmp_path))


DIGITS = np.random.default_rng(0).integers(0, 256, (5, 28, 28))


def test_mnist_as_its_downloaders_leave_it(tmp_path):
    files = {"images-idx3-ubyte": idx(DIGITS), "labels-idx1-ubyte": idx(np.arange(5))}
    for part in ("train", "t10k"):
        write_folder(tmp_path, [(f"{part}-{name}", body) for name, body in files.items()])
        write_folder(tmp_path, [(f"{part}-{name}.gz", gzip.compress(body)) for name, body in files.items()])
    with pytest.raises(fl.ArgumentError, match=r"several parts.*train-images"):
        fl.Dataset(tmp_path)
    for source in ("train-images-idx3-ubyte", "t10k-images-idx3-ubyte.gz", "train-*"):
        ((pixels, labels),) = fl.Loader(fl.Dataset(tmp_path / source, (fl.Image(mode="L"), fl.Int())), 5)
        assert np.array_equal(pixels[:, 0], DIGITS)
        assert labels.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("pixels", "labels", "message"),
    [
        (idx(DIGITS)[:-1], idx(np.arange(5)), "takes 3920 bytes, but it has 3919"),
        (idx(DIGITS) + b"x", idx(np.arange(5)), "has more"),
        (gzip.compress(idx(DIGITS))[:-9], idx(np.arange(5)), "cut or damaged"),
        (b"<html>", idx(np.arange(5)), "not an IDX"),
        (idx(DIGITS), idx(np.arange(4)), "4 labels for the 5 images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_idx_file_is_named(tmp_path, pixels, labels, message):
    write_folder(tmp_path, [("a-images-idx3-ubyte", pixels), ("a-labels-idx1-ubyte", labels)])
    with pytest.raises(fl.DataError, match=f"ubyte: .*{message}"):
        fl.Dataset(tmp_path)


def test_cifar_100_has_two_labels_and_a_cut_batch_is_an_error(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8)
    write_folder(
        tmp_path, [("train.bin", (bytes([19, 99]) + pixels.tobytes()) * 2), ("test.bin", bytes(4000))]
    )
    image, fine, coarse = fl.Dataset(tmp_path / "train.bin", (fl.Image(), fl.Int(), fl.Int("coarse")))[1]
    assert (image.tobytes(), fine, coarse) == (pixels.tobytes(), 99, 19)
    with pytest.raises(fl.DataError, match=r"test\.bin: .*4000 bytes"):
        fl.Dataset(tmp_path / "test.bin")
