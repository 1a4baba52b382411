"""Fine-tunes one model on the photos through feedline and through torchvision, and compares the accuracy.

A photo's class is one of four groups of ImageNet's, so that a few photos are enough to learn from.
"""

import bisect
import statistics
import sys
from pathlib import Path
from typing import Any

import feedline as fl
from accuracy import MODEL, known_labels
from common import MEAN, STD, Bench, report

#: ImageNet's classes are other animals, then mammals, then things, and then food and plants.
GROUP_STARTS = [101, 398, 922]
SIDE, BATCH, EPOCHS, SEEDS = 128, 16, 8, 3


def recipes() -> tuple[Any, Any]:
    from torchvision import transforms as V

    ending = [V.ToTensor(), V.Normalize(MEAN, STD)]
    training = [V.RandomResizedCrop(SIDE, (0.3, 1)), V.RandomHorizontalFlip(), V.TrivialAugmentWide()]
    return V.Compose([*training, *ending]), V.Compose([V.Resize(SIDE * 8 // 7), V.CenterCrop(SIDE), *ending])


def ours(photos: list[tuple[Path, int]], recipe: Any, seed: int) -> Any:
    data = fl.Dataset.from_files(*zip(*photos, strict=True), (fl.Image(None, recipe), fl.Int()))
    return fl.Loader(data, BATCH, shuffle=True, seed=seed, output="torch")


def theirs(photos: list[tuple[Path, int]], recipe: Any, seed: int) -> Any:
    import torch
    from PIL import Image

    def load(rows: list[tuple[Path, int]]) -> Any:
        return torch.utils.data.default_collate(
            [(recipe(Image.open(path).convert("RGB")), label) for path, label in rows]
        )

    return torch.utils.data.DataLoader(photos, BATCH, shuffle=True, collate_fn=load)


def accuracy(loader: Any, photos: list[tuple[Path, int]], seed: int) -> float:
    """Trains on every other photo, and tests on the rest."""
    import timm
    import torch

    torch.manual_seed(seed)
    net, (training, testing) = (
        timm.create_model(MODEL, pretrained=True, num_classes=len(GROUP_STARTS) + 1),
        recipes(),
    )
    optimizer, batches = torch.optim.AdamW(net.parameters()), loader(photos[::2], training, seed)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for images, labels in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(images), labels).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        right = [
            net.eval()(images).argmax(1) == labels for images, labels in loader(photos[1::2], testing, seed)
        ]
    return torch.cat(right).float().mean().item()


def run(bench: Bench) -> None:
    labels = known_labels(bench) or sys.exit("this needs the photos' ImageNet classes, in FOLDER.txt")
    photos = [
        (photo, bisect.bisect(GROUP_STARTS, label)) for photo, label in zip(bench.photos, labels, strict=True)
    ]
    found = {
        name: [accuracy(loader, photos, seed) for seed in range(SEEDS)]
        for name, loader in [("feedline", ours), ("torchvision", theirs)]
    }
    for name, values in found.items():
        print(f"{name}: {', '.join(f'{value:.1%}' for value in values)}; mean {statistics.mean(values):.1%}")
    gap = statistics.mean(found["feedline"]) - statistics.mean(found["torchvision"])
    noise = 2 * (sum(map(statistics.variance, found.values())) / SEEDS) ** 0.5
    report("difference", f"{gap:+.1%}", f"within two standard errors, {noise:.1%}", abs(gap) <= noise)
