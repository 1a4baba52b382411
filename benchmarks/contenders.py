"""The same work in each loader: shuffled shards to float32 NCHW batches of 64, on two cores.

Each function sets its loader up, and returns an iterator that has not read anything yet.
"""

import math
from collections.abc import Iterator
from typing import Any

from common import MEAN, STD, recipe_loader

BATCH = 64
Batches = Iterator[tuple[Any, Any]]


def feedline(shards: list[str], samples: int, options: dict[str, Any]) -> Batches:
    return iter(recipe_loader(shards, options, BATCH, output="torch"))


def dali(shards: list[str], samples: int, options: dict[str, Any]) -> Batches:
    import torch
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=2, device_id=None, seed=0)
    def graph() -> Any:
        encoded, label = fn.readers.webdataset(
            paths=shards, ext=["jpg", "cls"], random_shuffle=True, initial_fill=256
        )
        image = fn.decoders.image_random_crop(
            encoded,
            device="cpu",
            random_area=[0.08, 1.0],
            random_aspect_ratio=[3 / 4, 4 / 3],
            num_attempts=10,
        )
        image = fn.resize(image, size=[224, 224], interp_type=types.INTERP_LINEAR, antialias=True)
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        image = fn.crop_mirror_normalize(
            image, mean=mean, std=std, mirror=fn.random.coin_flip(), output_layout="CHW"
        )
        return image, label

    pipeline = graph()
    pipeline.build()
    outputs = (pipeline.run() for _ in range(math.ceil(samples / BATCH)))
    return ((torch.from_dlpack(images.as_tensor()), labels) for images, labels in outputs)


def _through_dataloader(shards: list[str], decode: Any) -> Batches:
    import torch
    import webdataset as wds

    samples = wds.WebDataset(shards, shardshuffle=len(shards)).shuffle(256)
    dataset = samples.map(lambda sample: (decode(sample["jpg"]), int(sample["cls"])))
    loader = torch.utils.data.DataLoader(dataset, BATCH, num_workers=2, multiprocessing_context="fork")
    return (batch for _ in range(1) for batch in loader)


def webdataset(shards: list[str], samples: int, options: dict[str, Any]) -> Batches:
    import webdataset as wds
    from torchvision import transforms as V

    recipe = V.Compose(
        [V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(MEAN, STD)]
    )
    to_pillow = wds.imagehandler("pil")
    return _through_dataloader(shards, lambda encoded: recipe(to_pillow("jpg", encoded)))


def torchvision(shards: list[str], samples: int, options: dict[str, Any]) -> Batches:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2 as V

    steps = [V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToDtype(torch.float32, scale=True)]
    recipe = V.Compose([*steps, V.Normalize(MEAN, STD, inplace=True)])
    return _through_dataloader(
        shards,
        lambda encoded: recipe(decode_image(torch.frombuffer(bytearray(encoded), dtype=torch.uint8), "RGB")),
    )
