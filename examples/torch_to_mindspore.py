"""Trains the same net on the same dataset in PyTorch and in MindSpore.

    python examples/torch_to_mindspore.py s3://bucket/digits/list.txt s3://bucket/output

Each line of the list is an image's path and its label. Both nets start from the same weights and get the same
batches, so their losses agree.
"""

import argparse

import mindspore
import torch

import feedline as fl
from feedline import transforms as T
from feedline.integrations.mindspore import load_checkpoint

GAMMA = 0.7


def torch_net(classes, nn=torch.nn):
    features = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(12544, 128), nn.ReLU(), nn.Linear(128, classes))


def mindspore_net(classes, nn=mindspore.nn):
    first, second = (nn.Conv2d(*sizes, 3, pad_mode="valid", has_bias=True) for sizes in [(3, 32), (32, 64)])
    features = [first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2, 2)]
    return nn.SequentialCell(
        [*features, nn.Flatten(), nn.Dense(12544, 128), nn.ReLU(), nn.Dense(128, classes)]
    )


def train_torch(net, loader, epochs):
    optimiser = torch.optim.Adadelta(net.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1, GAMMA)
    for _ in range(epochs):
        total = 0.0
        for batch in loader:
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(batch["image"]), batch["label"].long())
            loss.backward()
            optimiser.step()
            total += loss.item()
        schedule.step()
        yield total / len(loader)


def train_mindspore(net, loader, epochs):
    rates = [GAMMA**epoch for epoch in range(epochs) for _ in range(len(loader))]
    optimiser = mindspore.nn.Adadelta(net.trainable_params(), rates)
    step = mindspore.nn.TrainOneStepCell(
        mindspore.nn.WithLossCell(net, mindspore.nn.CrossEntropyLoss()), optimiser
    )
    step.set_train()
    for _ in range(epochs):
        yield sum(step(batch["image"], batch["label"]).item() for batch in loader) / len(loader)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list")
    parser.add_argument("output")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    image = fl.Image(None, [T.Resize((32, 32), "bicubic"), T.ToTensor()])
    data = fl.Dataset(args.list, {"image": image, "label": fl.Int("cls", dtype="int32")})
    loaders = {name: fl.Loader(data, 64, shuffle=True, output=name) for name in ("torch", "mindspore")}

    torch.manual_seed(0)
    torch_model, mindspore_model = torch_net(len(data.classes)), mindspore_net(len(data.classes))
    fl.convert(torch_model.state_dict(), f"{args.output}/initial.ckpt")
    load_checkpoint(f"{args.output}/initial.ckpt", mindspore_model)

    losses = (
        train_torch(torch_model, loaders["torch"], args.epochs),
        train_mindspore(mindspore_model, loaders["mindspore"], args.epochs),
    )
    for epoch, (first, second) in enumerate(zip(*losses, strict=True), 1):
        print(f"epoch {epoch}: loss {first:.4f} in PyTorch, {second:.4f} in MindSpore")


if __name__ == "__main__":
    main()
