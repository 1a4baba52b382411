"""Measures DINO's ten views of each photo against torchvision in a `DataLoader`."""

import io
import time
from typing import Any

import feedline as fl
from common import MEAN, MIB, STD, Bench, compare, take_turns
from contenders.workers import WORKERS
from feedline import transforms as T

BATCH = 32


def recipes(module: Any, bicubic: Any, ending: list[Any]) -> list[Any]:
    """Two large views and eight small ones, from the transforms of `module`."""

    def view(side: int, scale: tuple[float, float], blur: float, solarize: float) -> Any:
        return module.Compose(
            [
                module.RandomResizedCrop(side, scale, interpolation=bicubic),
                module.RandomHorizontalFlip(),
                module.RandomApply([module.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                module.RandomGrayscale(0.2),
                module.RandomApply([module.GaussianBlur(9, (0.1, 2.0))], blur),
                module.RandomSolarize(128, solarize),
                *ending,
            ]
        )

    return [view(224, (0.4, 1), 1, 0), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5, 0)] * 8]


def ours(shards: list[str]) -> Any:
    fields = [fl.Image("jpg", recipe) for recipe in recipes(T, "bicubic", [T.Normalize(MEAN, STD)])]
    return fl.Loader(fl.Dataset(shards, fields), BATCH, shuffle=True, threads=2, output="torch")


def theirs(shards: list[str], as_tensor: bool) -> Any:
    """Each photo is decoded once, to a tensor or to a Pillow image."""
    import torch
    import webdataset as wds
    from PIL import Image
    from torchvision.io import decode_image
    from torchvision.transforms import v2 as V

    ending = [
        V.ToImage(),
        V.ToDtype(torch.float32, scale=True),
        V.Normalize(MEAN, STD, True),
        V.ToPureTensor(),
    ]
    views = recipes(V, V.InterpolationMode.BICUBIC, ending)

    def decode(sample: dict[str, bytes]) -> list[Any]:
        if as_tensor:
            photo = decode_image(torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8), "RGB")
        else:
            photo = Image.open(io.BytesIO(sample["jpg"])).convert("RGB")
        return [view(photo) for view in views]

    samples = wds.WebDataset(shards, shardshuffle=len(shards)).shuffle(64).map(decode)
    return torch.utils.data.DataLoader(samples, BATCH, **WORKERS)


def rate(make: Any, *arguments: Any) -> float:
    import torch

    torch.set_num_threads(1)
    loader, photos, began = make(*arguments), 0, time.perf_counter()
    for views in loader:
        assert [view.shape[1:] for view in views] == [(3, 224, 224)] * 2 + [(3, 96, 96)] * 8
        photos += len(views[0])
    return photos / (time.perf_counter() - began)


def run(bench: Bench) -> None:
    shards = bench.pack(bench.folder, 64 * MIB)
    entries = {
        "feedline": (ours, shards),
        "tensors": (theirs, shards, True),
        "Pillow": (theirs, shards, False),
    }
    compare(take_turns(bench, rate, entries, "photos/s"), "feedline", ["tensors", "Pillow"], 4)
