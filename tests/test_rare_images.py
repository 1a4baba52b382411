"""Pictures that are rare, or not quite whole, against Pillow."""

import io
import struct
import sys

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import feedline as fl
from feedline import transforms as T
from support import command, difference, encode, finish, opened, picture, start, write_folder

PHOTO = picture(75, 53)
END = b"\xff\xd9"


def turned(code, kind="TIFF"):
    exif = Image.Exif()
    exif[0x112] = code
    return encode(PHOTO, kind, exif=exif)


def premultiplied():
    """The entry for ExtraSamples changes from unassociated to associated alpha."""
    file = encode(
        Image.merge(
            "RGBA", [*PHOTO.point(lambda level: level // 2).split(), Image.new("L", PHOTO.size, 150)]
        ),
        "TIFF",
    )
    return file.replace(struct.pack("<HHIH", 338, 3, 1, 2), struct.pack("<HHIH", 338, 3, 1, 1))


NATIVE = {
    "BigTIFF": encode(PHOTO, "TIFF", big_tiff=True),
    "a turned TIFF": turned(6),
    "a mirrored TIFF": turned(2),
    "a transparent GIF": encode(PHOTO.quantize(16), "GIF", transparency=3),
    "MPO": encode(PHOTO, "MPO", save_all=True, append_images=[picture(75, 53, 1)]),
    "a JPEG that ends early": encode(PHOTO)[:1100] + END,
    "a PNG with no end": encode(PHOTO, "PNG")[:-12],
    "a PNG with no last checksum": encode(PHOTO.quantize(16), "PNG")[:-16],
}
HANDED_OVER = {
    "LZMA": encode(PHOTO, "TIFF", compression="lzma"),
    "YCbCr JPEG in a TIFF": encode(PHOTO.convert("YCbCr"), "TIFF", compression="jpeg"),
    "premultiplied alpha": premultiplied(),
    "AVIF": encode(PHOTO, "AVIF"),
    "a progressive JPEG that ends early": encode(PHOTO, progressive=True)[:-90] + END,
}
WITHOUT_PILLOW = """
import sys, feedline as fl
for name in sys.argv[1:]:
    try:
        print(fl.Dataset([name], (fl.Image(),))[0][0].sum())
    except fl.DataError as error:
        print(error)
"""


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_the_pixels_are_pillows(dataset, mode):
    files = list((NATIVE | HANDED_OVER).values())
    for (batch,), file in zip(fl.Loader(dataset(files, mode=mode), 1, threads=3), files, strict=True):
        assert difference(batch[0], opened(file, mode)).max() == 0


def test_pillows_own_files(public_data, dataset):
    files = [path.read_bytes() for path in sorted((public_data / "rare-images").iterdir())]
    for mode in ("RGB", "RGBA"):
        for (ours,), file in zip(dataset(files, mode=mode), files, strict=True):
            assert difference(ours, opened(file, mode)).max() == 0


def test_without_pillow_the_error_says_what_to_install(tmp_path):
    files = NATIVE | HANDED_OVER | {"HEIC": b"\0\0\0\x18ftypheic" + bytes(40)}
    folder = write_folder(tmp_path, [(f"{at}.tif", file) for at, file in enumerate(files.values())])
    write_folder(tmp_path, [("hidden/PIL.py", b"raise ImportError")])
    paths = [folder / f"{at}.tif" for at in range(len(files))]
    process = start(
        sys.executable, "-c", WITHOUT_PILLOW, *paths, env={"PYTHONPATH": str(tmp_path / "hidden")}
    )
    lines = finish(process)[0].splitlines()
    assert lines[: len(NATIVE)] == [str(np.sum(opened(file))) for file in NATIVE.values()]
    assert all("pip install" in line and "pillow" in line for line in lines[len(NATIVE) :])
    assert lines[-1].endswith("pillow-heif")


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0, "restart_marker_blocks": 3}, {"progressive": True}]
)
def test_a_jpeg_may_end_anywhere_in_its_data(dataset, options):
    file = encode(PHOTO, **options)
    cuts = [file[:size] for size in range(file.index(b"\xff\xda") + 20, len(file) - 2, 23)]
    whole = []
    for cut in cuts:
        try:
            whole.append((cut + END, opened(cut + END).crop((17, 10, 58, 43))))
        except OSError:
            assert options == {"progressive": True}
    for (ours,), (_, theirs) in zip(
        dataset([cut for cut, _ in whole], [T.CenterCrop((33, 41))]), whole, strict=True
    ):
        assert difference(ours, theirs).max() == 0
    assert len(whole) > len(cuts) / 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_truncated_is_pillows_setting(dataset, kind, monkeypatch):
    file = encode(PHOTO, kind)
    cut = file[: len(file) * 3 // 4]
    with pytest.raises(fl.DataError):
        dataset([cut])[0]
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert difference(dataset([cut], truncated=True)[0][0], opened(cut)).max() == 0


def test_orientation_values_and_limits_hold_when_pillow_decodes(dataset, monkeypatch):
    file = turned(6, "AVIF")
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert difference(dataset([file], exif=True)[0][0], upright).max() == 0
    depths = np.arange(0, 60_000, 1000, np.uint16).reshape(6, 10)
    file = encode(Image.fromarray(depths), "TIFF", compression="lzma")
    assert (dataset([file], mode="I;16")[0][0][..., 0] == depths).all()
    assert (dataset([file], mode="L")[0][0][..., 0] == depths >> 8).all()
    with pytest.raises(fl.DataError, match=r"0\.jpg: .*Pillow fails on it too"):
        dataset([HANDED_OVER["AVIF"][:-200]])[0]
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "100")
    with pytest.raises(fl.DataError, match=r"75x53.*FEEDLINE_MAX_PIXELS"):
        dataset([HANDED_OVER["AVIF"]])[0]


def test_the_commands_know_the_new_endings(tmp_path):
    files = {
        "a/1.avif": HANDED_OVER["AVIF"],
        "a/2.mpo": NATIVE["MPO"],
        "b/3.jfif": NATIVE["a JPEG that ends early"],
    }
    folder = write_folder(tmp_path / "in", files.items())
    assert "75x53" in command("inspect", folder)[0]
    report = "".join(command("verify", folder, status=1))
    assert "3.jfif" in report
    assert "1.avif" not in report
    command("pack", folder, tmp_path / "out", "--max-side=25")
    assert [image.shape for (image,) in fl.Dataset(tmp_path / "out", (fl.Image(),))] == [(3, 18, 25)] * 3
