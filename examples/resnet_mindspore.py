"""A ResNet-18 in `mindspore.nn`, for the ModelArts example."""

from mindspore import nn, ops


def conv(into, out, size, stride=1):
    return nn.Conv2d(into, out, size, stride, "pad", size // 2)


class Block(nn.Cell):
    def __init__(self, into, out):
        super().__init__()
        self.conv1, self.bn1 = conv(into, out, 3, out // into), nn.BatchNorm2d(out)
        self.conv2, self.bn2 = conv(out, out, 3), nn.BatchNorm2d(out)
        self.downsample = (
            nn.SequentialCell([conv(into, out, 1, 2), nn.BatchNorm2d(out)]) if out > into else nn.Identity()
        )

    def construct(self, x):
        return ops.relu(self.bn2(self.conv2(ops.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.conv1, self.bn1, self.pool = conv(3, 64, 7, 2), nn.BatchNorm2d(64), nn.MaxPool2d(3, 2, "same")
        for number, (into, out) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            setattr(self, f"layer{number}", nn.SequentialCell([Block(into, out), Block(out, out)]))
        self.fc = nn.Dense(512, classes)

    def construct(self, x):
        x = self.pool(ops.relu(self.bn1(self.conv1(x))))
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))
