"""The Lightning learner, in which Fabric handles precision and distribution."""

from typing import Any

from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy
from lightning.fabric.strategies.single_device import SingleDeviceStrategy

from feedline.recipes._group import Group
from feedline.recipes._learners import torch

_PRECISIONS: dict[str, Any] = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


class _Joined(LightningEnvironment):
    """The environment of a process group that exists already. Each process is a node with one device."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self._group = group

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self._group.rank


class Learner(torch.Learner):
    def _prepare(self) -> None:
        device, size, joined = self._device, self._group.size, _Joined(self._group)
        strategy = DDPStrategy(cluster_environment=joined) if size > 1 else SingleDeviceStrategy(device)
        self._fabric = Fabric(
            accelerator=device.type,
            strategy=strategy,
            devices=1 if device.index is None else [device.index],
            num_nodes=size,
            precision=_PRECISIONS[self._spec.precision],
            plugins=[] if size > 1 else [joined],
        )
        self._fabric.launch()
        self._forward, self._optimizer = self._fabric.setup(self._net, self._optimizer)
        self._scaler = getattr(self._fabric.strategy.precision, "scaler", None)

    def _run(self, images: Any) -> Any:
        return super()._run(images) if self._forward is self._net else self._forward(images)

    def _update(self, loss: Any) -> None:
        self._fabric.backward(loss)
        self._optimizer.step()
