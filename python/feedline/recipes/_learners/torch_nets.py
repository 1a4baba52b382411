"""The models for the PyTorch, Lightning and XLA learners."""

from collections import OrderedDict

from torch import nn

import feedline as fl
from feedline import _extras
from feedline.recipes import _timm
from feedline.recipes._learners import MODELS, Spec


def _named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def _mnist(side: int, classes: int) -> nn.Module:
    def block(into: int, out: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(into, out, 5, padding=2), nn.BatchNorm2d(out), nn.ReLU(), nn.MaxPool2d(2)
        )

    head = nn.Sequential(
        nn.Flatten(), nn.Linear(20 * (side // 4) ** 2, 50), nn.ReLU(), nn.Linear(50, classes)
    )
    return _named(first=block(3, 10), second=block(10, 20), head=head)


def _lenet(side: int, classes: int) -> nn.Module:
    features = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2))
    head = nn.Sequential(
        nn.Flatten(), nn.Linear(64 * (side // 2 - 2) ** 2, 128), nn.ReLU(), nn.Linear(128, classes)
    )
    return _named(features=features, head=head)


def make(spec: Spec) -> nn.Module:
    if spec.timm_arguments is not None:
        made: nn.Module = _timm.create(
            spec.model, spec.pretrained, num_classes=spec.classes, **spec.timm_arguments
        )
        return made
    if spec.model in ("mnist", "lenet"):
        return (_mnist if spec.model == "mnist" else _lenet)(spec.image_size, spec.classes)
    models, name = _extras.require("torchvision.models", "torch"), spec.model
    if name not in (*MODELS, *models.list_models(models)):
        raise fl.ArgumentError(
            f"there is no model {name!r}. Choose {', '.join(MODELS)}, "
            "or a classifier of torchvision's or timm's"
        )
    # GoogLeNet and Inception would give extra outputs in training, and a ViT is built for one size.
    options = {"aux_logits": False, "init_weights": True} if name in ("googlenet", "inception_v3") else {}
    sized = {"image_size": spec.image_size} if name.startswith("vit_") else {}
    try:
        net: nn.Module = models.get_model(
            name.removesuffix("-cifar"), num_classes=spec.classes, **options, **sized
        )
    except AssertionError as error:
        raise fl.ArgumentError(f"{name}: {error} Change --image_size") from error
    if name == "resnet18-cifar":
        net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return net
