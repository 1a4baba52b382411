"""MNIST or CIFAR-10 on several XLA devices, with a thread or a process for each.

    python examples/xla_devices.py mnist TRAIN TEST s3://bucket/output
    python examples/xla_devices.py cifar TRAIN TEST s3://bucket/output --processes --photo dog.jpg

TRAIN and TEST are any sources, such as the IDX or CIFAR files as they are published. To try it without an
accelerator, set PJRT_DEVICE=CPU and CPU_NUM_DEVICES=2.
"""

import argparse
import copy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import torchvision
from torch import nn

import feedline as fl
from feedline import transforms as T
from feedline.integrations import xla


def mnist():
    def block(into, out):
        return [nn.Conv2d(into, out, 5), nn.MaxPool2d(2), nn.ReLU(), nn.BatchNorm2d(out)]

    net = nn.Sequential(
        *block(1, 10), *block(10, 20), nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10)
    )
    image = fl.Image(None, [T.Normalize(0.1307, 0.3081)], mode="L")
    return net, image, image


def cifar():
    net = torchvision.models.resnet18(num_classes=10)
    net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    normalize = T.Normalize((0.4914, 0.4822, 0.4465), (0.247, 0.243, 0.262))
    augment = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    return net, fl.Image(None, [*augment, normalize]), fl.Image(None, [normalize])


def train_and_test(args, net, training, test):
    """Trains a copy of `net`. Returns it, with this device's counts of correct and of all test images."""
    net = copy.deepcopy(net).to(training.device)
    optimiser = torch.optim.SGD(net.parameters(), args.lr * training.world_size, momentum=0.9)
    began, seen = time.monotonic(), 0
    for epoch in range(args.epochs):
        mark, before = time.monotonic(), seen
        for images, labels, valid in training:
            optimiser.zero_grad()
            (nn.functional.cross_entropy(net(images), labels, reduction="none") * valid).mean().backward()
            # XLA's CPU devices have no collectives, so each of them trains alone.
            if xr.device_type() == "CPU":
                optimiser.step()
            else:
                xm.optimizer_step(optimiser)
            seen += len(images)
        now = time.monotonic()
        rates = f"{(seen - before) / (now - mark):.0f} images/s, {seen / (now - began):.0f} overall"
        print(f"[{training.device}] epoch {epoch + 1}: {rates}\n", end="")

    net.eval()
    right = count = 0
    with torch.no_grad():
        for images, labels, valid in test:
            right += ((net(images).argmax(1) == labels) & valid).sum().item()
            count += valid.sum().item()
    print(f"[{test.device}] accuracy {right / max(count, 1):.1%} of {count}\n", end="")
    return net, right, count


def save_and_preview(args, net, test):
    """Saves the device's tensors, loads them back, and draws what they predict."""
    with fl.Checkpoints(f"{args.output}/checkpoints", rank=0) as checkpoints:
        checkpoints.save(args.epochs, net.state_dict())
    net.load_state_dict(checkpoints.load(output="torch"))
    shown = test.select(slice(36))
    images, _, _ = next(iter(xla.Loader(shown, len(shown), world_size=1)))
    shown.preview(f"{args.output}/predictions.png", predictions=net(images).argmax(1).tolist())


def prepare(args):
    torch.manual_seed(0)
    net, *images = {"mnist": mnist, "cifar": cifar}[args.task]()
    sources = zip((args.train, args.test), images, strict=True)
    return net, *(fl.Dataset(source, (image, fl.Int("cls"), fl.Valid())) for source, image in sources)


def by_threads(args):
    net, training, test = prepare(args)
    trainings, tests = (
        xla.per_device(training, args.batch_size, shuffle=True),
        xla.per_device(test, args.batch_size),
    )

    def work(device):
        xm.set_replication(device, list(map(str, trainings)))
        return train_and_test(args, net, trainings[device], tests[device])

    with ThreadPoolExecutor(len(trainings)) as threads:
        nets, rights, counts = zip(*threads.map(work, trainings), strict=True)
    print(f"accuracy {sum(rights) / sum(counts):.1%} of {sum(counts)}")
    save_and_preview(args, nets[0], test)


def in_a_process(index, args):
    net, training, test = prepare(args)
    loaders = xla.Loader(training, args.batch_size, shuffle=True), xla.Loader(test, args.batch_size)
    net, right, count = train_and_test(args, net, *loaders)
    if xr.device_type() != "CPU":
        right, count = (
            xm.mesh_reduce(name, value, sum) for name, value in [("right", right), ("count", count)]
        )
        xm.master_print(f"accuracy {right / count:.1%} of {count}")
    if loaders[0].rank == 0:
        save_and_preview(args, net, test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["mnist", "cifar"])
    for name in ("train", "test", "output"):
        parser.add_argument(name)
    parser.add_argument("--processes", action="store_true")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--photo", help="classify this with a pretrained model, and time that at batch 32")
    parser.add_argument("--pretrained", default="resnet50.a1_in1k", help="a timm model, for --photo")
    args = parser.parse_args()
    if args.photo:
        predict = [sys.executable, "-m", "feedline", "predict", args.photo, "--model", args.pretrained]
        subprocess.run([*predict, "--framework", "xla", "--batch_size", "32", "--repeats", "5"], check=True)
    if args.processes:
        torch_xla.launch(in_a_process, (args,))
    else:
        by_threads(args)
