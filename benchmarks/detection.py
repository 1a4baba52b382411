"""Measures COCO with masks against torchvision's `CocoDetection` and v2 transforms in a `DataLoader`."""

import contextlib
import io
import json
import sys
import time
from pathlib import Path
from typing import Any

import feedline as fl
from common import Bench, compare, take_turns
from contenders.workers import WORKERS
from feedline import transforms as T

BATCH, SAMPLES = 8, 1000
#: Two recipes of torchvision's reference scripts, given the module that has the transforms.
RECIPES = {
    "multiscale": lambda M: [M.RandomShortestSize(list(range(480, 801, 32)), 1333), M.RandomHorizontalFlip()],
    "large-scale jitter": lambda M: [
        M.ScaleJitter((1024, 1024)),
        M.RandomCrop(1024, pad_if_needed=True),
        M.RandomHorizontalFlip(),
    ],
}


def repeated(source: Path, target: Path) -> None:
    """Writes `SAMPLES` of the pictures that have objects, each as often as it takes, under new ids."""
    coco, images, annotations = json.loads(source.read_text()), [], []
    objects: dict[int, list[Any]] = {}
    for annotation in coco["annotations"]:
        objects.setdefault(annotation["image_id"], []).append(annotation)
    chosen = [image for image in coco["images"] if image["id"] in objects]
    for number in range(SAMPLES):
        images.append((image := chosen[number % len(chosen)]) | {"id": number})
        for annotation in objects[image["id"]]:
            annotations.append(annotation | {"image_id": number, "id": len(annotations)})
    target.write_text(json.dumps(coco | {"images": images, "annotations": annotations}))


def ours(path: Path, root: Path, recipe: str) -> Any:
    fields = fl.Image(None, [*RECIPES[recipe](T), T.ToTensor()], stack=False), fl.Objects(masks=True)
    return fl.Loader(fl.Dataset(path, fields, root=root), BATCH, shuffle=True, threads=2, output="torch")


def theirs(path: Path, root: Path, recipe: str) -> Any:
    import torch
    from torchvision import datasets
    from torchvision.transforms import v2 as V

    ending = [V.SanitizeBoundingBoxes(), V.ToDtype(torch.float32, scale=True), V.ToPureTensor()]
    with contextlib.redirect_stdout(io.StringIO()):
        data = datasets.CocoDetection(
            root, path, transforms=V.Compose([V.ToImage(), *RECIPES[recipe](V), *ending])
        )
    data = datasets.wrap_dataset_for_transforms_v2(data, target_keys=("boxes", "labels", "masks"))
    return torch.utils.data.DataLoader(
        data, BATCH, shuffle=True, collate_fn=lambda rows: tuple(zip(*rows, strict=True)), **WORKERS
    )


def rate(make: Any, *arguments: Any) -> float:
    import warnings

    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    loader, pictures, began = make(*arguments), 0, time.perf_counter()
    for images, targets in loader:
        for image, target in zip(images, targets, strict=True):
            assert (image.dtype, target["masks"].shape) == (
                torch.float32,
                (len(target["boxes"]), *image.shape[1:]),
            )
            # Reading the masks makes sure that memory which was never written is paid for too.
            assert target["masks"].numpy().max(initial=0) <= 1
            pictures += 1
    assert pictures == SAMPLES
    return pictures / (time.perf_counter() - began)


def run(bench: Bench) -> None:
    coco = bench.options.coco or sys.exit("give a folder with annotations/ and val2017/ as --coco")
    repeated(coco / "annotations" / "instances_val2017.json", path := bench.folder / "instances.json")
    for recipe in RECIPES:
        given = path, (coco / "val2017").resolve(), recipe
        rates = take_turns(
            bench,
            rate,
            {"feedline": (ours, *given), "torchvision": (theirs, *given)},
            f"pictures/s, {recipe}",
        )
        compare(rates, "feedline", "torchvision", 3)
