"""Measures the training recipe on the same photos as progressive JPEG, WebP and PNG."""

import dataclasses
import statistics
import sys
from typing import Any

import PIL.Image

import feedline as fl
import speed
from common import Bench, compare
from contenders import Task, native, ours, workers

SAMPLES = 3072
#: Each format's arguments for Pillow, and its target against the fastest peer.
FORMATS: dict[str, tuple[dict[str, Any], float]] = {
    "progressive JPEG": ({"format": "JPEG", "quality": 90, "progressive": True}, 2),
    "WebP": ({"format": "WEBP", "quality": 80}, 1.2),
    "PNG": ({"format": "PNG"}, 2),
}


#: The formats that a peer cannot decode.
UNSUPPORTED = {"TurboLoader": ["WebP", "PNG"], "MindSpore": ["WebP"]}


def encoded_again(bench: Bench, options: dict[str, Any]) -> Bench:
    """A bench with a folder of its own, whose photos Pillow has saved with `options`."""
    folder = bench.folder / options["format"]
    folder.mkdir()
    photos = [folder / f"photo-{number}" for number in range(len(bench.photos))]
    for original, path in zip(bench.photos, photos, strict=True):
        PIL.Image.open(original).convert("RGB").save(path, icc_profile=None, **options)
    return dataclasses.replace(bench, folder=folder, photos=photos)


def run(bench: Bench) -> None:
    if sys.platform != "linux":
        sys.exit("DALI and MindSpore are set up for Linux only")
    for name, (options, target) in FORMATS.items():
        own = encoded_again(bench, options)
        size = statistics.mean(photo.stat().st_size for photo in own.photos)
        print(f"{name}, {size / 1000:.0f} kB a photo")
        # The files are all named .jpg. Every contender goes by their content.
        shards, folder, count = speed.photos(own, int(SAMPLES * size))
        (own.folder / "one").mkdir()
        one_tar = own.pack(own.folder / "one", int(SAMPLES * size), shards=1)
        peers = {
            "TurboLoader": (native.turboloader, Task(one_tar, len(fl.Dataset(one_tar)))),
            "DALI": (native.dali, Task(shards, count)),
            "MindSpore": (native.mindspore, Task(folder, count)),
            "torchvision": (workers.torchvision, Task(shards, count)),
        }
        peers = {peer: entry for peer, entry in peers.items() if name not in UNSUPPORTED.get(peer, [])}
        label = f"feedline on {name}"
        compare(
            speed.race(own, {label: (ours.indexed, Task(shards, count)), **peers}), label, list(peers), target
        )
