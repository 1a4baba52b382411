"""Learners, the one part of a job that differs by framework: a model and its training step."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

import feedline as fl
from feedline import _commands, _extras
from feedline.recipes._group import Group

#: Each framework's package.
FRAMEWORKS = {"torch": "torch", "lightning": "lightning", "xla": "torch_xla", "mindspore": "mindspore"}
#: The models that every framework has.
MODELS = ("mnist", "lenet", "resnet18", "resnet18-cifar")
PRECISIONS = ("fp32", "bf16", "fp16")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec:
    """The model and the optimiser that a learner is to build."""

    model: str
    classes: int
    image_size: int
    precision: str = "fp32"
    device: str | None = None
    seed: int = 0
    #: None for a model that only predicts.
    optimizer: str | None = None
    momentum: float = 0.0
    weight_decay: float = 0.0
    #: For a model of timm's, the further arguments to build it with, and whether it starts from its weights.
    timm_arguments: Mapping[str, Any] | None = None
    pretrained: bool = False
    #: A torch module, in place of the one that `model` names.
    net: Any = None


class Learner(abc.ABC):
    """A model on a device, with its optimiser. Each framework's module has a subclass."""

    #: The number of devices that share this process's batch equally.
    devices = 1
    #: The `Loader` options that give batches in the form that `train` takes.
    loader_options: Mapping[str, Any] = {}

    @abc.abstractmethod
    def __init__(self, spec: Spec, group: Group) -> None: ...

    @abc.abstractmethod
    def train(self, images: Any, labels: Any, valid: Any, lr: float, seed: int) -> None:
        """Takes one optimiser step. Rows that are not `valid` add nothing to the loss.

        `labels` has a class number for each row or, after mixing, a row of probabilities.
        """

    @abc.abstractmethod
    def take_totals(self) -> Any:
        """The loss, correct predictions and valid rows since the last call. It waits for the device."""

    @abc.abstractmethod
    def place(self, images: Any) -> Any:
        """Moves a NumPy batch to the device."""

    @abc.abstractmethod
    def logits(self, images: Any) -> Any:
        """Runs the model on placed images, and waits for the result as a NumPy array."""

    @abc.abstractmethod
    def state(self) -> dict[str, Any]:
        """The state to save, with the weights under "model"."""

    @abc.abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...


def require(framework: str) -> None:
    _extras.require(FRAMEWORKS[framework], framework)


def output_of(framework: str) -> str:
    """The `output` with which to load a checkpoint for this framework's learner."""
    return "numpy" if framework == "mindspore" else "torch"


def make(framework: str, spec: Spec, group: Group, rows: int) -> Learner:
    """Builds a learner and runs one batch through it, so that wrong flags fail before the job starts."""
    require(framework)
    learner: Learner = _extras.require(f"{__name__}.{framework}", framework).Learner(spec, group)
    try:
        learner.logits(
            learner.place(np.zeros((rows * learner.devices, 3, spec.image_size, spec.image_size), "f4"))
        )
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise fl.ArgumentError(
            f"{spec.model} does not run on {framework} at {spec.image_size} pixels in {spec.precision} "
            f"({_commands.first_line(error)}). Change --image_size, --batch_size or --precision"
        ) from error
    return learner
