"""The PyTorch learner, which the Lightning and XLA learners extend."""

import os
from typing import Any

import torch

import feedline as fl
from feedline._frameworks import _outputs
from feedline.recipes import _learners
from feedline.recipes._group import Group
from feedline.recipes._learners import Spec, torch_nets

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def _optimizer(spec: Spec, net: torch.nn.Module) -> Any:
    kind: Any = {
        "sgd": torch.optim.SGD,
        "adam": torch.optim.Adam,
        "adamw": torch.optim.AdamW,
        "adadelta": torch.optim.Adadelta,
    }[str(spec.optimizer)]
    options = {"momentum": spec.momentum} if spec.optimizer == "sgd" else {}
    return kind(net.parameters(), lr=1.0, weight_decay=spec.weight_decay, **options)


class Learner(_learners.Learner):
    def __init__(self, spec: Spec, group: Group) -> None:
        self._spec, self._group = spec, group
        self._device = self._choose_device()
        self.loader_options = {"output": "torch", "device": self._device}
        torch.manual_seed(spec.seed)
        self._net = (torch_nets.make(spec) if spec.net is None else spec.net).to(self._device)
        self._totals = torch.zeros(3).to(self._device)
        self._forward: Any = self._net
        self._scaler: Any = None
        if spec.optimizer is not None:
            self._optimizer = _optimizer(spec, self._net)
            self._prepare()

    def _choose_device(self) -> torch.device:
        device: torch.device = _outputs.torch_device(
            self._spec.device or ("cuda" if torch.cuda.is_available() else "cpu")
        )
        if device.type == "cuda":
            local = int(os.environ.get("LOCAL_RANK", self._group.rank)) % torch.cuda.device_count()
            device = torch.device("cuda", local if device.index is None else device.index)
            torch.cuda.set_device(device)
        try:
            torch.zeros(1, device=device).item()
        except (AssertionError, ImportError, RuntimeError) as error:
            raise fl.ArgumentError(f"this machine has no {device} device. Leave --device out") from error
        return device

    def _prepare(self) -> None:
        """Readies the model and the optimiser for training on every rank."""
        if self._spec.precision == "fp16":
            self._scaler = torch.GradScaler(self._device.type)
        if self._group.size > 1:
            self._forward = torch.nn.parallel.DistributedDataParallel(self._net)

    def _update(self, loss: Any) -> None:
        if self._scaler is None:
            loss.backward()
            self._optimizer.step()
        else:
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()

    def _run(self, images: Any) -> Any:
        half = _HALVES.get(self._spec.precision)
        with torch.autocast(self._device.type, half, enabled=half is not None):
            return self._forward(images).float()

    def train(self, images: Any, labels: Any, valid: Any, lr: float, seed: int) -> None:
        torch.manual_seed(seed)
        self._forward.train()
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._optimizer.zero_grad()
        logits = self._run(images)
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none") * valid
        right = (logits.argmax(1) == (labels if labels.ndim == 1 else labels.argmax(1))) & valid
        self._totals += torch.stack([losses.detach().sum(), right.float().sum(), valid.float().sum()])
        self._update(losses.mean())

    def take_totals(self) -> Any:
        totals, self._totals = self._totals.cpu().double().numpy(), torch.zeros(3).to(self._device)
        return totals

    def place(self, images: Any) -> Any:
        return torch.as_tensor(images).to(self._device)

    def logits(self, images: Any) -> Any:
        self._forward.eval()
        with torch.no_grad():
            return self._run(images).cpu().numpy()

    def state(self) -> dict[str, Any]:
        scaler = self._scaler and self._scaler.state_dict()
        return {"model": self._net.state_dict(), "optimizer": self._optimizer.state_dict(), "scaler": scaler}

    def restore(self, state: dict[str, Any]) -> None:
        self._net.load_state_dict({name: torch.as_tensor(one) for name, one in state["model"].items()})
        if self._spec.optimizer is not None:
            self._optimizer.load_state_dict(state["optimizer"])
        if self._scaler and state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
