"""Uploads batches to a GPU while it is still computing the previous step."""

import json
from collections.abc import Callable
from typing import Any

import torch

from feedline._frameworks import _outputs


def normalizer(normalization: dict[str, Any], device: torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns a function that normalises uint8 images to exactly the floats that the engine would give."""
    shape = (-1, 1, 1) if normalization["layout"] == "CHW" else (-1,)
    gain, bias, divisor = (
        torch.tensor(normalization[name], dtype=torch.float32, device=device).view(shape)
        for name in ("gain", "bias", "divisor")
    )

    def normalize(levels: torch.Tensor) -> torch.Tensor:
        # Separate operations, since a fused multiply and add would round differently.
        values = levels.float().mul_(gain).add_(bias)
        values = values if normalization["divisor"] == 1 else values.div_(divisor)
        return values.to(getattr(torch, normalization["dtype"]))

    return normalize


class Uploader:
    """Copies through pinned memory on a stream of its own. CUDA is not touched before the first batch.

    `normalizations` is JSON with an entry for each field: the arithmetic that the engine left undone, or
    null.
    """

    def __init__(self, device: Any, normalizations: str) -> None:
        self._device, self._normalizations = torch.device(device), json.loads(normalizations)
        self._stream: Any = None
        self._normalizers: dict[int, Callable[[torch.Tensor], torch.Tensor]] = {}

    def _start(self) -> None:
        cuda: Any = torch.cuda
        self._stream = cuda.Stream(self._device)
        with torch.cuda.stream(self._stream):
            self._normalizers = {
                at: normalizer(one, self._stream.device) for at, one in enumerate(self._normalizations) if one
            }

    def __call__(self, batch: Any) -> Any:
        if self._stream is None:
            self._start()
        consumer = torch.cuda.current_stream(self._stream.device)

        def send(value: Any, at: int | None = None) -> Any:
            def one(array: Any) -> torch.Tensor:
                # torch reuses a pinned buffer only once the copy from it has ended.
                tensor: torch.Tensor = (
                    _outputs.to_torch(array).pin_memory().to(self._stream.device, non_blocking=True)
                )
                tensor = self._normalizers[at](tensor) if at in self._normalizers else tensor
                tensor.record_stream(consumer)
                return tensor

            return _outputs.map_arrays(one, value)

        with torch.cuda.stream(self._stream):
            if isinstance(batch, dict):
                batch = {name: send(column, at) for at, (name, column) in enumerate(batch.items())}
            elif isinstance(batch, tuple):
                batch = tuple(send(column, at) for at, column in enumerate(batch))
            else:
                batch = send(batch)
        consumer.wait_stream(self._stream)
        return batch
