"""The PyTorch/XLA learner. A single process trains on all its devices, with SPMD."""

from typing import Any

import torch
import torch_xla
from torch_xla import runtime
from torch_xla.distributed import spmd

import feedline as fl
from feedline.recipes._learners import torch as base


class Learner(base.Learner):
    def _choose_device(self) -> torch.device:
        if self._spec.precision == "fp16" or self._spec.device:
            raise fl.ArgumentError(
                "XLA has no --precision fp16, and takes its device from PJRT_DEVICE. Leave them out"
            )
        if runtime.process_count() not in (1, self._group.size):
            raise fl.ArgumentError(
                f"XLA has {runtime.process_count()} processes, but the launcher {self._group.size}. "
                "Start each with torchrun"
            )
        count, self._mesh = runtime.addressable_runtime_device_count(), None
        if count > 1 and self._group.size == 1 and self._spec.optimizer is not None:
            runtime.use_spmd()
            self.devices, self._mesh = count, spmd.Mesh(list(range(count)), (count,), ("batch",))
        device: torch.device = torch_xla.device()
        return device

    def _prepare(self) -> None:
        self.loader_options = {}

    def place(self, images: Any) -> Any:
        tensor = super().place(images)
        if self._mesh is not None:
            spmd.mark_sharding(tensor, self._mesh, ("batch", *[None] * (tensor.ndim - 1)))
        return tensor

    def _update(self, loss: Any) -> None:
        loss.backward()
        if self._group.size > 1:
            gradients = [one.grad for one in self._net.parameters() if one.grad is not None]
            shared = gradients + [one for one in self._net.buffers() if one.is_floating_point()]
            torch_xla.sync()
            for tensor, mean in zip(
                shared, self._group.average([one.cpu().numpy() for one in shared]), strict=True
            ):
                tensor.copy_(torch.from_numpy(mean))
        self._optimizer.step()

    def train(self, images: Any, labels: Any, valid: Any, lr: float, seed: int) -> None:
        torch_xla.manual_seed(seed)
        super().train(self.place(images), self.place(labels), self.place(valid), lr, seed)
        torch_xla.sync()
