"""Makes test data with tarfile and Pillow, so that feedline never checks its own work."""

import io
import itertools
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import textwrap
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl
from feedline import transforms as T

PUBLIC_DATA = Path(os.environ.get("FEEDLINE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
JOBS = Path(__file__).parent / "jobs"
#: Two devices for XLA and for JAX.
CPU = {"PJRT_DEVICE": "CPU", "CPU_NUM_DEVICES": "2", "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}


def picture(width, height, seed=0):
    """Smooth colour with some grain, like a photo."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 8 + 2, width // 8 + 2, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC))
    return Image.fromarray((smooth + rng.normal(0, 6, smooth.shape)).clip(0, 255).astype(np.uint8))


def encode(image, kind="JPEG", **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def opened(file, mode="RGB"):
    return Image.open(io.BytesIO(file)).convert(mode)


def difference(ours, theirs):
    theirs = np.atleast_3d(theirs)
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs)


def numbered(count, first=0):
    return [
        {"__key__": f"{n:05d}", "cls": str(n).encode(), "jpg": encode(picture(24 + n % 17, 20 + n % 13, n))}
        for n in range(first, first + count)
    ]


def write_tar(path, files, mode="w", **options):
    """`files` are pairs of a name, or a TarInfo, and the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, **options) as tar:
        for name, content in files:
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def tar_bytes(files):
    with tempfile.TemporaryDirectory() as folder:
        return write_tar(Path(folder) / "shard.tar", files).read_bytes()


def write_folder(folder, files):
    for name, content in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    """`files` are pairs of a name, or a ZipInfo, and the content."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return path


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
    )


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def contents(data):
    return [{name: value for name, value in sample.items() if name != "__url__"} for sample in data]


def command(*arguments, status=0, env=None):
    """Runs the command line, and gives its output and error streams."""
    return finish(start_command(*arguments, env=env), status)


def start_command(*arguments, env=None):
    return python("from feedline.__main__ import main; sys.exit(main())", *arguments, env=env)


def files_of(samples):
    return [(f"{one['__key__']}.{name}", one[name]) for one in samples for name in one if name != "__key__"]


def write_shards(folder, samples, sizes=None):
    rest = iter(samples)
    for number, size in enumerate(sizes or [len(samples)]):
        write_tar(folder / f"part-{number:02d}.tar", files_of(itertools.islice(rest, size)))
    return folder


def training_fields(side=8):
    augment = [T.RandomResizedCrop(side), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)]
    return {"key": fl.Key(), "image": fl.Image("jpg", augment), "label": fl.Int("cls"), "valid": fl.Valid()}


def labels(batches):
    return [int(label) for batch in batches for label in batch["label"][batch["valid"]]]


def numbers(loader):
    """Those of the `bulky` samples, each checked."""
    blobs = [blob for (column,) in loader for blob in column]
    assert all(blob == blob[:2] * 10_000 for blob in blobs)
    return [int.from_bytes(blob[:2], "big") for blob in blobs]


def put(url, content, options=None):
    with fl.open(url, "wb", options) as file:
        file.write(content)


def get(url, options=None):
    with fl.open(url, "rb", options) as file:
        return file.read()


def rows(batch):
    """Everything in a batch of `training_fields`, in a form that compares."""
    columns = batch["key"], batch["image"], batch["label"], batch["valid"]
    return [
        (key, image.tobytes(), int(label), bool(valid))
        for key, image, label, valid in zip(*columns, strict=True)
    ]


def ranks(data, world_size, **options):
    return [fl.Loader(data, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def valid_steps(loaders, count=None):
    """Each step's valid rows, with the ranks side by side. It fails if the ranks take unequal steps."""
    steps = itertools.islice(zip(*loaders, strict=True), count)
    return [[row for batch in step for row in rows(batch) if row[3]] for step in steps]


def start(*command, env=None, **options):
    """Starts a real process that can import this module."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment, **pipes, **options)


def python(code, *arguments, **options):
    """Starts one that has `fl`, `sys` and this module at hand."""
    return start(
        sys.executable,
        "-c",
        "import sys, feedline as fl, support\n" + textwrap.dedent(code),
        *arguments,
        **options,
    )


def finish(process, status=0):
    """The process's output and error streams. The time-out only keeps a hang from stopping the suite."""
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def patterns(count, side=28, classes=4):
    """Files of a label list that a net learns at once: each class is a bright band at its own height."""
    rng, files = np.random.default_rng(0), []
    for number in range(count):
        pixels = rng.integers(0, 80, (side, side), np.uint8)
        pixels[number % classes * side // classes :][: side // classes] += 150
        files.append((f"images/{number:04d}.png", encode(Image.fromarray(pixels), "PNG")))
    lines = [f"{name} band{number % classes}\n" for number, (name, _) in enumerate(files)]
    return [*files, ("dataset.txt", "".join(lines).encode())]


def example(name, *arguments, env=None):
    """Runs a script of examples/, and gives its output."""
    return finish(start(sys.executable, Path(__file__).parents[1] / "examples" / name, *arguments, env=env))[
        0
    ]


def code_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL))


def run_code_in(page):
    """With the names that the manual takes for granted."""

    def train_step(images, labels):
        assert images.shape == (len(labels), 3, 224, 224)

    names = {"fl": fl, "T": T, "MEAN": 0.5, "STD": 0.25, "train_step": train_step}
    exec(code_in(page), names)
    if "data" in names:
        assert len(list(names["data"])) == len(names["data"]) > 0
