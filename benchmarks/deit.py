"""Measures the DeiT recipe, with MixUp and CutMix, against timm and torchvision in a `DataLoader`."""

import io
from typing import Any

import feedline as fl
from common import MEAN, MIB, STD, Bench, compare
from contenders import BATCH, Batches, Task, lazily
from contenders.workers import WORKERS
from feedline import transforms as T
from speed import race

CLASSES, SMOOTHING = 1000, 0.1


def timms_recipe() -> Any:
    from timm.data import create_transform

    erasing = {"re_prob": 0.25, "re_mode": "pixel"}
    return create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", **erasing
    )


def translated(task: Task) -> Batches:
    labels = {"num_classes": CLASSES, "label_smoothing": SMOOTHING}
    mixing = T.RandomChoice([T.MixUp(alpha=0.8, **labels), T.CutMix(**labels)])
    data = fl.Dataset(task.source, (fl.Image("jpg", timms_recipe()), fl.Int()))
    return lazily(fl.Loader(data, BATCH, shuffle=True, threads=2, output="torch", batch_transforms=[mixing]))


def in_workers(task: Task, decode: Any, mix: Any) -> Batches:
    """The workers mix too, so that the loop waits for nothing else."""
    import torch
    import webdataset as wds

    samples = wds.WebDataset(task.source, shardshuffle=len(task.source)).shuffle(256)
    dataset = samples.map(lambda sample: (decode(sample["jpg"]), int(sample["cls"])))
    collate = torch.utils.data.default_collate
    return lazily(
        torch.utils.data.DataLoader(dataset, BATCH, collate_fn=lambda rows: mix(*collate(rows)), **WORKERS)
    )


def timm(task: Task) -> Batches:
    from PIL import Image
    from timm.data import Mixup

    recipe, mix = timms_recipe(), Mixup(0.8, 1.0, label_smoothing=SMOOTHING, num_classes=CLASSES)
    return in_workers(task, lambda file: recipe(Image.open(io.BytesIO(file)).convert("RGB")), mix)


def torchvision(task: Task) -> Batches:
    """Its `RandAugment` always applies its operations, where timm's applies half of two, so it gets one."""
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import InterpolationMode as Mode
    from torchvision.transforms import v2 as V

    steps = [V.RandomResizedCrop(224, interpolation=Mode.BICUBIC), V.RandomHorizontalFlip()]
    steps += [V.RandAugment(1, 27, interpolation=Mode.BILINEAR), V.ToDtype(torch.float32, scale=True)]
    recipe = V.Compose(
        [*steps, V.Normalize(MEAN, STD, True), V.RandomErasing(0.25, value="random", inplace=True)]
    )
    mix = V.RandomChoice([V.MixUp(alpha=0.8, num_classes=CLASSES), V.CutMix(num_classes=CLASSES)])

    def decode(file: bytes) -> Any:
        return recipe(decode_image(torch.frombuffer(bytearray(file), dtype=torch.uint8), "RGB"))

    return in_workers(task, decode, mix)


def run(bench: Bench) -> None:
    shards = bench.pack(bench.folder, 256 * MIB)
    task = Task(shards, len(fl.Dataset(shards)))
    rates = race(
        bench, {"feedline": (translated, task), "timm": (timm, task), "torchvision": (torchvision, task)}
    )
    compare(rates, "feedline", ["timm", "torchvision"], 4)
