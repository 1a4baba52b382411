"""PyTorch/XLA: a loader for each device, with fixed shapes, that leaves no thread between it and the loop."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline import _arguments, _extras, _loader, _native
from feedline._dataset import Dataset
from feedline._errors import ArgumentError

__all__ = ["Loader", "per_device"]

_xla = _extras.require("torch_xla", "xla")


class Loader(_loader.Loader):
    """`fl.Loader` with its batches on an XLA device, by default this thread's. It ends each step's graph.

    It takes the place of `MpDeviceLoader`. An error is raised in the loop, and `state_dict()` counts only the
    batches that the loop has had. `last_batch` is "pad" or "drop", since each shape is compiled.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int | None = None,
        *,
        device: Any = None,
        last_batch: str = "pad",
        **options: Any,
    ) -> None:
        options["last_batch"] = _arguments.choice("last_batch", last_batch, "pad", "drop")
        options["device"] = _xla.device() if device is None else device
        if options.setdefault("output", "torch") != "torch":
            raise ArgumentError("an XLA device takes torch's tensors. Leave output out")
        super().__init__(data, batch_size, **options)

    @property
    def device(self) -> Any:
        return self._made_from[3]

    def __iter__(self) -> Iterator[Any]:
        for batch in super().__iter__():
            yield batch
            # The device then runs this step while the next batch is sent to it.
            _xla.sync()


def per_device(
    data: Dataset, batch_size: int | None = None, *, devices: Sequence[Any] | None = None, **options: Any
) -> dict[Any, Loader]:
    """A loader for each of this process's devices, for a thread of its own. Each device is a rank.

    `rank` and `world_size`, if they are given, are the process's. The other arguments are `Loader`'s.
    """
    runtime, torch = _extras.require("torch_xla.runtime", "xla"), _extras.require("torch", "xla")
    devices = [torch.device(device) for device in (_xla.devices() if devices is None else devices)]
    if not devices or len(set(devices)) < len(devices):
        raise ArgumentError(f"devices must name at least one device, and none twice, unlike {devices}")
    first = options.pop("rank", runtime.process_index()) * len(devices)
    options["world_size"] = options.get("world_size", runtime.process_count()) * len(devices)
    options.setdefault("threads", max(1, _native.share_of_cores() // len(devices)))
    return {
        device: Loader(data, batch_size, device=device, rank=rank, **options)
        for rank, device in enumerate(devices, first)
    }
