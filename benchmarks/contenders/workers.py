"""The peers that run Python in two `DataLoader` workers."""

import io
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import MEAN, STD
from contenders import BATCH, Batches, Task, lazily

WORKERS = {"num_workers": 2, "multiprocessing_context": "fork"}
# Otherwise LitData asks PyPI for its newest version.
os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"


def _from_shards(task: Task, decode: Callable[[bytes], Any], shuffle: int = 256) -> Batches:
    import torch
    import webdataset as wds

    samples = wds.WebDataset(task.source, shardshuffle=len(task.source)).shuffle(shuffle)
    dataset = samples.map(lambda sample: (decode(sample["jpg"]), int(sample["cls"])))
    return lazily(torch.utils.data.DataLoader(dataset, BATCH, **WORKERS))


def _on_tensors() -> Callable[[bytes], Any]:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2 as V

    steps = [V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToDtype(torch.float32, scale=True)]
    recipe = V.Compose([*steps, V.Normalize(MEAN, STD, inplace=True)])
    return lambda encoded: recipe(
        decode_image(torch.frombuffer(bytearray(encoded), dtype=torch.uint8), "RGB")
    )


def webdataset(task: Task) -> Batches:
    import webdataset as wds
    from torchvision import transforms as V

    recipe = V.Compose(
        [V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(MEAN, STD)]
    )
    to_pillow = wds.imagehandler("pil")
    return _from_shards(task, lambda encoded: recipe(to_pillow("jpg", encoded)))


def torchvision(task: Task) -> Batches:
    return _from_shards(task, _on_tensors())


def write_litdata(files: Path, folder: Path) -> str:
    """Writes the photos in LitData's chunk format, without encoding them again."""
    from litdata.streaming import Cache

    folder.mkdir()
    chunks = Cache(str(folder), chunk_bytes="64MB")
    for number, path in enumerate(sorted(files.glob("*/*"), key=lambda path: path.name)):
        chunks[number] = (path.read_bytes(), int(path.parent.name))
    chunks.done()
    chunks.merge()
    return str(folder)


def litdata(task: Task) -> Batches:
    from litdata import StreamingDataLoader, StreamingDataset

    decode = _on_tensors()
    dataset = StreamingDataset(
        task.source, shuffle=True, transform=lambda sample: (decode(sample[0]), sample[1])
    )
    return lazily(StreamingDataLoader(dataset, batch_size=BATCH, **WORKERS))


def pillow_draft(task: Task) -> Batches:
    """Pillow with `draft`. Each crop is chosen first, so that a JPEG decodes at the smallest usable size."""
    import PIL.Image
    from torchvision import transforms as V

    finish = V.Compose([V.ToTensor(), V.Normalize(MEAN, STD)])

    def train(encoded: bytes) -> Any:
        picture = PIL.Image.open(io.BytesIO(encoded))
        top, left, height, width = V.RandomResizedCrop.get_params(picture, [0.08, 1], [3 / 4, 4 / 3])
        full = picture.width
        picture.draft("RGB", [math.ceil(side * 224 / min(height, width)) for side in picture.size])
        box = [edge * picture.width / full for edge in (left, top, left + width, top + height)]
        return finish(V.RandomHorizontalFlip()(picture.resize((224, 224), PIL.Image.BILINEAR, box)))

    def evaluate(encoded: bytes) -> Any:
        picture = PIL.Image.open(io.BytesIO(encoded))
        picture.draft("RGB", (256, 256))
        return finish(V.CenterCrop(224)(V.Resize(256)(picture)))

    return _from_shards(task, train if task.recipe == "train" else evaluate, shuffle=8)


def cifar(task: Task) -> Batches:
    """torchvision's own `CIFAR10`, given the arrays."""
    import torch
    from torchvision import datasets
    from torchvision import transforms as V

    dataset = object.__new__(datasets.CIFAR10)
    dataset.data, dataset.targets = task.source()
    steps = [V.RandomCrop(32, padding=4), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(MEAN, STD)]
    dataset.transform, dataset.target_transform = V.Compose(steps), None
    return lazily(torch.utils.data.DataLoader(dataset, 128, shuffle=True, **WORKERS))
