"""Sending batches to a GPU while it still computes the step before."""

import json
from collections.abc import Callable
from typing import Any

import torch

from feedline.integrations import _outputs


def toner(toning: dict[str, Any], device: torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
    """The function from uint8 images to the very floats that the engine would have made of them."""
    shape = (-1, 1, 1) if toning["layout"] == "CHW" else (-1,)
    gain, bias, divisor = (
        torch.tensor(toning[name], dtype=torch.float32, device=device).view(shape)
        for name in ("gain", "bias", "divisor")
    )

    def tone(levels: torch.Tensor) -> torch.Tensor:
        # Separate operations, since a fused multiply and add would round differently.
        values = levels.float().mul_(gain).add_(bias)
        return (values if toning["divisor"] == 1 else values.div_(divisor)).to(
            getattr(torch, toning["dtype"])
        )

    return tone


class Uploader:
    """Copies through pinned memory on a stream of its own. CUDA is not touched before the first batch.

    `tonings` says, for each field, what is left to do to images that the engine has left as uint8.
    """

    def __init__(self, device: Any, tonings: str) -> None:
        self._device, self._tonings = torch.device(device), json.loads(tonings)
        self._stream: Any = None
        self._toners: dict[int, Callable[[torch.Tensor], torch.Tensor]] = {}

    def _start(self) -> None:
        cuda: Any = torch.cuda
        self._stream = cuda.Stream(self._device)
        with torch.cuda.stream(self._stream):
            self._toners = {
                at: toner(one, self._stream.device) for at, one in enumerate(self._tonings) if one
            }

    def __call__(self, batch: Any) -> Any:
        if self._stream is None:
            self._start()
        consumer = torch.cuda.current_stream(self._stream.device)

        def send(value: Any, at: int | None = None) -> Any:
            def one(array: Any) -> torch.Tensor:
                # torch reuses a pinned buffer only once the copy from it has ended.
                tensor = torch.from_numpy(array).pin_memory().to(self._stream.device, non_blocking=True)
                tensor = self._toners[at](tensor) if at in self._toners else tensor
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
