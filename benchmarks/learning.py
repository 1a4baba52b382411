"""Measures whether a block shuffle of class-sorted Fashion-MNIST trains as well as a full one."""

import gzip
import shutil
import statistics
import subprocess
from pathlib import Path

import numpy as np

import feedline as fl
from common import Bench, report
from feedline import transforms as T

BLOCK_SIZES, SEEDS, EPOCHS, BATCH = (1, 100, 400), (0, 1, 2), 2, 32


def find_files(bench: Bench) -> Path:
    if bench.options.fashion_mnist:
        return Path(bench.options.fashion_mnist)
    if shutil.which("apt-get"):
        fetched = subprocess.run(
            ["apt-get", "download", "dataset-fashion-mnist"], cwd=bench.folder, capture_output=True
        )
        if fetched.returncode == 0:
            subprocess.run(
                ["dpkg-deb", "--extract", next(bench.folder.glob("*.deb")), bench.folder], check=True
            )
            return bench.folder / "usr/share/datasets/fashion-mnist"
    from torchvision.datasets import FashionMNIST

    return Path(FashionMNIST(bench.folder, download=True).raw_folder)


def read(files: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def values(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((files / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    return values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8)


def pack(files: Path, part: str, folder: Path) -> fl.Dataset:
    images, labels = read(files, part)
    with fl.ShardWriter(folder / f"{part}-%d.tar", 10_000) as writer:
        for number in np.argsort(labels, kind="stable"):
            writer.write({"__key__": str(number), "png": images[number], "cls": labels[number]})
    return fl.Dataset(writer.shards, (fl.Image("png", [T.Normalize(0.286, 0.353)], mode="L"), fl.Int("cls")))


def train(training: fl.Dataset, test: fl.Dataset, block_size: int, seed: int) -> tuple[float, int]:
    """Test accuracy in points, and the most successive steps that any class was absent for."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    net = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    loader = fl.Loader(training, BATCH, shuffle=True, seed=seed, block_size=block_size, output="torch")
    optimiser = torch.optim.SGD(net.parameters(), 0.02, momentum=0.9)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(loader))
    absent, longest = torch.zeros(10, dtype=torch.int64), 0
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(images), labels).backward()
            optimiser.step()
            schedule.step()
            absent += 1
            absent[labels] = 0
            longest = max(longest, int(absent.max()))
    right = sum(
        int((net(images).argmax(1) == labels).sum())
        for images, labels in fl.Loader(test, 1000, output="torch")
    )
    return 100 * right / len(test), longest


def run(bench: Bench) -> None:
    files = find_files(bench)
    training, test = (pack(files, part, bench.folder) for part in ("train", "t10k"))
    means = {}
    for block_size in BLOCK_SIZES:
        points, gaps = zip(*(train(training, test, block_size, seed) for seed in SEEDS), strict=True)
        means[block_size] = statistics.mean(points)
        print(f"blocks of {block_size}: accuracy {means[block_size]:.2f}% {points}; longest absences {gaps}")
        if block_size > 1:
            report("  longest absence of a class", f"{max(gaps)} steps", "under 50", max(gaps) < 50)
            change = means[block_size] - means[1]
            report("  against the full shuffle", f"{change:+.2f} points", "within 0.5", abs(change) <= 0.5)
