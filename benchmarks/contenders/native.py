"""The peers that decode on native threads."""

import math
import random
from pathlib import Path
from typing import Any

from common import MEAN, STD
from contenders import BATCH, Batches, Task, lazily

MEAN_255, STD_255 = ([255 * value for value in values] for values in (MEAN, STD))


def dali(task: Task) -> Batches:
    import torch
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=2, device_id=None, seed=0)
    def graph() -> Any:
        encoded, label = fn.readers.webdataset(
            paths=task.source, ext=["jpg", "cls"], random_shuffle=True, initial_fill=256
        )
        resize = {"interp_type": types.INTERP_LINEAR, "antialias": True}
        if task.recipe == "eval":
            image = fn.resize(fn.decoders.image(encoded, device="cpu"), resize_shorter=256, **resize)
            last = {"crop": [224, 224]}
        else:
            crop = {"random_area": [0.08, 1.0], "random_aspect_ratio": [3 / 4, 4 / 3], "num_attempts": 10}
            image = fn.resize(
                fn.decoders.image_random_crop(encoded, device="cpu", **crop), size=[224, 224], **resize
            )
            last = {"mirror": fn.random.coin_flip()}
        return fn.crop_mirror_normalize(image, mean=MEAN_255, std=STD_255, output_layout="CHW", **last), label

    pipeline = graph()
    pipeline.build()
    return (torch.from_dlpack(pipeline.run()[0].as_tensor()) for _ in range(math.ceil(task.samples / BATCH)))


def mindspore(task: Task) -> Batches:
    from mindspore import dataset
    from mindspore.dataset import vision

    dataset.config.set_num_parallel_workers(2)
    flip, normalize = vision.RandomHorizontalFlip(), vision.Normalize(MEAN_255, STD_255)
    bicubic = vision.Resize((224, 224), vision.Inter.BICUBIC)
    steps = {
        "train": [vision.RandomCropDecodeResize(224), flip, normalize],
        "eval": [vision.Decode(), vision.Resize(256), vision.CenterCrop(224), normalize],
        "rotate": [vision.Decode(), bicubic, flip, vision.RandomRotation(10), vision.Rescale(1 / 255, 0)],
    }
    if task.options == "mindrecord":
        files = sorted(map(str, Path(task.source).glob("*[0-9]")))
        samples = dataset.MindDataset(files, ["image", "label"], shuffle=True)
    else:
        samples = dataset.ImageFolderDataset(task.source, shuffle=True)
    batches = samples.map([*steps[task.recipe], vision.HWC2CHW()], "image").batch(BATCH)
    return lazily(lambda: batches.create_tuple_iterator(num_epochs=1, output_numpy=True, do_copy=False))


def turboloader(task: Task) -> Batches:
    """The training recipe, from one tar."""
    import turboloader

    (tar,) = task.source
    recipe = {"train_aug": True, "antialias": True, "transform": turboloader.ImageNetNormalize()}
    output = {"image_size": 224, "output_format": "numpy_chw"}
    return lazily(turboloader.DataLoader(tar, BATCH, num_workers=2, shuffle=True, **recipe, **output))


def spdl(task: Task) -> Batches:
    import spdl.io
    import torch
    from spdl.pipeline import PipelineBuilder

    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN_255, STD_255))

    def decode(path: str) -> Any:
        packets = spdl.io.demux_image(path)
        # FFmpeg works the crop out from the picture's own size, which is not known before it is decoded.
        area, ratio = random.uniform(0.08, 1), math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        width, height = f"min(iw\\,sqrt(iw*ih*{area * ratio}))", f"min(ih\\,sqrt(iw*ih*{area / ratio}))"
        crop = f"crop={width}:{height}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
        flip = "hflip," if random.random() < 0.5 else ""
        return spdl.io.decode_packets(
            packets, filter_desc=f"{crop},scale=224:224:flags=bilinear,{flip}format=rgb24"
        )

    def collate(frames: list[Any]) -> Any:
        images = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return images.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)

    paths = list(map(str, Path(task.source).glob("*/*")))
    random.shuffle(paths)
    stages = PipelineBuilder().add_source(paths).pipe(decode, concurrency=2).aggregate(BATCH).pipe(collate)
    pipeline = stages.add_sink(2).build(num_threads=3, max_failures=0)

    def batches() -> Batches:
        with pipeline.auto_stop():
            yield from pipeline

    return batches()
