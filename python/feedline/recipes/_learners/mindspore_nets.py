# mypy: disable-error-code="misc"
"""The models in `mindspore.nn`, with the names of `torch_nets` so that `feedline convert` matches them."""

from collections import OrderedDict
from typing import Any

from mindspore import nn, ops

import feedline as fl
from feedline.recipes._learners import MODELS, Spec


def _conv(into: int, out: int, size: int, stride: int = 1) -> Any:
    return nn.Conv2d(into, out, size, stride, "pad", size // 2)


class _Block(nn.Cell):
    def __init__(self, into: int, out: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(into, out, 3, out // into), nn.BatchNorm2d(out)
        self.conv2, self.bn2 = _conv(out, out, 3), nn.BatchNorm2d(out)
        self.downsample = (
            nn.SequentialCell([_conv(into, out, 1, 2), nn.BatchNorm2d(out)]) if out > into else nn.Identity()
        )

    def construct(self, x: Any) -> Any:
        return ops.relu(self.bn2(self.conv2(ops.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Cell):
    def __init__(self, classes: int, small_stem: bool = False) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(3, 64, 3) if small_stem else _conv(3, 64, 7, 2), nn.BatchNorm2d(64)
        # The pooling follows a ReLU, so padding with zeros is as good as minus infinity.
        pool = [nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1))), nn.MaxPool2d(3, 2)]
        self.pool = nn.Identity() if small_stem else nn.SequentialCell(pool)
        for number, (into, out) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            setattr(self, f"layer{number}", nn.SequentialCell([_Block(into, out), _Block(out, out)]))
        self.fc = nn.Dense(512, classes)

    def construct(self, x: Any) -> Any:
        x = self.pool(ops.relu(self.bn1(self.conv1(x))))
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def _head(into: int, hidden: int, classes: int) -> Any:
    return nn.SequentialCell([nn.Flatten(), nn.Dense(into, hidden), nn.ReLU(), nn.Dense(hidden, classes)])


def _mnist(side: int, classes: int) -> Any:
    def block(into: int, out: int) -> Any:
        conv = nn.Conv2d(into, out, 5, 1, "pad", 2, has_bias=True)
        return nn.SequentialCell([conv, nn.BatchNorm2d(out), nn.ReLU(), nn.MaxPool2d(2, 2)])

    head = _head(20 * (side // 4) ** 2, 50, classes)
    return nn.SequentialCell(OrderedDict(first=block(3, 10), second=block(10, 20), head=head))


def _lenet(side: int, classes: int) -> Any:
    first, second = (nn.Conv2d(into, out, 3, 1, "valid", has_bias=True) for into, out in [(3, 32), (32, 64)])
    features = nn.SequentialCell([first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2, 2)])
    return nn.SequentialCell(
        OrderedDict(features=features, head=_head(64 * (side // 2 - 2) ** 2, 128, classes))
    )


def make(spec: Spec) -> Any:
    if spec.model not in MODELS:
        raise fl.ArgumentError(f"there is no model {spec.model!r} for MindSpore. Choose {', '.join(MODELS)}")
    if spec.model in ("mnist", "lenet"):
        return (_mnist if spec.model == "mnist" else _lenet)(spec.image_size, spec.classes)
    return ResNet18(spec.classes, small_stem=spec.model == "resnet18-cifar")
