"""The MindSpore learner."""

from typing import Any

import mindspore
import numpy as np
from mindspore import nn, ops

import feedline as fl
from feedline.recipes import _learners
from feedline.recipes._group import Group, MindSporeGroup
from feedline.recipes._learners import Spec, mindspore_nets

_HALVES = {"bf16": mindspore.bfloat16, "fp16": mindspore.float16}
#: Keeps small gradients from vanishing in fp16.
_FP16_SCALE = 128.0


def _optimizer(spec: Spec, weights: Any) -> Any:
    options = {
        "sgd": (nn.Momentum, {"momentum": spec.momentum}),
        "adam": (nn.Adam, {}),
        "adamw": (nn.AdamWeightDecay, {"eps": 1e-8}),
        "adadelta": (nn.Adadelta, {}),
    }
    kind, own = options[str(spec.optimizer)]
    return kind(weights, learning_rate=1.0, weight_decay=spec.weight_decay, **own)


class Learner(_learners.Learner):
    def __init__(self, spec: Spec, group: Group) -> None:
        if spec.device:
            try:
                mindspore.set_device({"cpu": "CPU", "gpu": "GPU"}.get(spec.device, spec.device.capitalize()))
            except (RuntimeError, ValueError) as error:
                raise fl.ArgumentError(
                    f"MindSpore has no device {spec.device!r} here. Leave --device out"
                ) from error
        mindspore.set_seed(spec.seed)
        self._group, self._totals = group, ops.zeros(3)
        net = mindspore_nets.make(spec)
        self._weights = dict(net.parameters_and_names())
        half = _HALVES.get(spec.precision)
        self._net = net if half is None else mindspore.amp.auto_mixed_precision(net, "auto", half)
        self._scale = _FP16_SCALE if spec.precision == "fp16" else 1.0
        self._optimizer_state: dict[str, Any] = {}
        if spec.optimizer is not None:
            self._optimizer = _optimizer(spec, net.trainable_params())
            gradients = mindspore.value_and_grad(self._loss, None, net.trainable_params(), has_aux=True)
            self._gradients = mindspore.jit(gradients)
            weights = set(map(id, self._weights.values()))
            self._optimizer_state = {
                one.name: one for one in self._optimizer.get_parameters() if id(one) not in weights
            }

    def _loss(self, images: Any, labels: Any, valid: Any) -> tuple[Any, Any]:
        logits = self._net(images).float()
        wanted = ops.one_hot(labels, logits.shape[1]).float() if labels.ndim == 1 else labels
        losses = -(ops.log_softmax(logits) * wanted).sum(1) * valid
        right = (logits.argmax(1) == wanted.argmax(1)).float() * valid
        return losses.mean() * self._scale, ops.stack([losses.sum(), right.sum(), valid.sum()])

    def _averaged(self, tensors: list[Any]) -> list[Any]:
        if isinstance(self._group, MindSporeGroup):
            return [ops.AllReduce()(tensor) / self._group.size for tensor in tensors]
        return list(map(mindspore.Tensor, self._group.average([tensor.asnumpy() for tensor in tensors])))

    def train(self, images: Any, labels: Any, valid: Any, lr: float, seed: int) -> None:
        if not self._net.training:
            self._net.set_train(True)
        ops.assign(self._optimizer.learning_rate, mindspore.Tensor(lr, mindspore.float32))
        labels = labels.astype(np.int32) if labels.ndim == 1 else labels
        batch = map(self.place, (images, labels, valid.astype(np.float32)))
        (_, totals), gradients = self._gradients(*batch)
        self._totals += totals
        if self._group.size > 1:
            statistics = [one for one in self._weights.values() if not one.requires_grad]
            means = self._averaged([*gradients, *statistics])
            for statistic, mean in zip(statistics, means[len(gradients) :], strict=True):
                ops.assign(statistic, mean)
            gradients = tuple(means[: len(gradients)])
        if self._scale != 1:
            gradients = tuple(gradient / self._scale for gradient in gradients)
            if not mindspore.amp.all_finite(gradients):
                return
        self._optimizer(gradients)

    def take_totals(self) -> Any:
        totals, self._totals = self._totals.asnumpy().astype(np.float64), ops.zeros(3)
        return totals

    def place(self, images: Any) -> Any:
        return mindspore.Tensor.from_numpy(images)

    def logits(self, images: Any) -> Any:
        return self._net.set_train(False)(images).float().asnumpy()

    def state(self) -> dict[str, Any]:
        return {"model": self._weights, "optimizer": self._optimizer_state}

    def restore(self, state: dict[str, Any]) -> None:
        for part, parameters in self.state().items():
            for name, parameter in parameters.items():
                parameter.set_data(mindspore.Tensor(state[part][name]))
