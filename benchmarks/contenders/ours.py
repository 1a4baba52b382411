"""feedline's entries in the speed benchmarks."""

import os
import tempfile
from typing import Any

import feedline as fl
from common import MEAN, RECIPE, STD
from contenders import BATCH, Batches, Task, lazily
from feedline import transforms as T

RECIPES = {
    "train": RECIPE,
    "eval": [T.Resize(256), T.CenterCrop(224), T.Normalize(MEAN, STD)],
    "rotate": [T.Resize((224, 224), "bicubic"), T.RandomHorizontalFlip(), T.RandomRotation(10), T.ToTensor()],
}


def loader(task: Task, draft: bool = False, threads: int = 2, **more: Any) -> fl.Loader:
    fields = fl.Image("jpg", RECIPES[task.recipe], draft=draft), fl.Int("cls")
    data = fl.Dataset(task.source, fields, storage_options=task.options)
    return fl.Loader(data, BATCH, shuffle=True, threads=threads, output="torch", **more)


def second_epoch(batches: fl.Loader) -> Batches:
    for _ in batches:
        pass
    return lazily(batches)


def indexed(task: Task) -> Batches:
    return lazily(loader(task))


def unseen(task: Task) -> Batches:
    """A first epoch on shards that have no index, so the time includes scanning them."""
    os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp(dir=os.path.dirname(task.source[0]))
    return lazily(lambda: loader(task))


def seen(task: Task) -> Batches:
    """The second epoch, which has the entry points that the first has learnt."""
    return second_epoch(loader(task))


def one_thread(task: Task) -> Batches:
    return lazily(loader(task, threads=1))


def drafted(task: Task) -> Batches:
    return lazily(loader(task, draft=True))


def cached(task: Task) -> Batches:
    """The second epoch, with room for every picture in memory, or in the folder that `options` names."""
    cache = fl.ImageCache(4e9, folder=task.options)
    return second_epoch(loader(Task(task.source, task.samples), image_cache=cache))


def cifar(task: Task) -> Batches:
    image = fl.Image(None, [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)])
    data = fl.Dataset.from_arrays(task.source(), (image, fl.Int("cls")))
    return lazily(fl.Loader(data, 128, shuffle=True, threads=2, output="torch"))
