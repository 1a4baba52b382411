"""PyTorch/XLA: loaders that put batches of a fixed shape on a device, with no thread in between."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline import _arguments, _extras, _loader, _native
from feedline._dataset import Dataset
from feedline._errors import ArgumentError
from feedline._frameworks import _outputs, _ranks

__all__ = ["Loader", "per_device"]

_xla = _extras.require("torch_xla", "xla")


class Loader(_loader.Loader):
    """A `feedline.Loader` that puts its batches on an XLA device, and ends each step's graph.

    It takes the place of `MpDeviceLoader`. Errors are raised in the training loop, and `state_dict()` counts
    only the batches that the loop has received. `device` is by default this thread's. `last_batch` is "pad"
    or "drop", since XLA compiles for each shape.

    Under SPMD on several hosts, their batches become the parts of one global batch, sharded by rows.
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
        """The XLA device that the batches are put on."""
        return self._init_args[3]

    def __iter__(self) -> Iterator[Any]:
        for batch in super().__iter__():
            yield batch
            # The device then runs this step while the next batch is sent to it.
            _xla.sync()

    def _spmd_warning(self) -> None:
        """There is nothing to warn of, since `_converted` joins the hosts' shares."""

    def _converted(self, batch: Any) -> Any:
        if (hosts := _ranks.spmd_hosts()) == 1 or self.world_size == 1:
            return super()._converted(batch)
        devices = _extras.require("torch_xla.runtime", "xla").addressable_runtime_device_count()
        if self.world_size != hosts or self.batch_size % devices:
            raise ArgumentError(
                f"XLA's SPMD has {hosts} hosts of {devices} devices, but this loader has world_size="
                f"{self.world_size} and batch_size={self.batch_size}. Make each host a rank, with a batch "
                "that its devices divide, or pass world_size=1 for the whole global batch on every host"
            )
        return _outputs.map_arrays(self._as_part, batch)

    def _as_part(self, array: Any) -> Any:
        """Sends a host's rows to its devices, as its part of a tensor that spans all hosts."""
        torch, spmd = _extras.require("torch", "xla"), _extras.require("torch_xla.distributed.spmd", "xla")
        count = _extras.require("torch_xla.runtime", "xla").global_runtime_device_count()
        rows = (0, *[None] * (array.ndim - 1))
        spec = spmd.ShardingSpec(spmd.Mesh(list(range(count)), (count,)), rows, minibatch=True)
        send = _extras.require("torch_xla.core.xla_model", "xla").send_cpu_data_to_device
        return send(torch.from_numpy(array), self.device, spec)[0]


def per_device(
    data: Dataset, batch_size: int | None = None, *, devices: Sequence[Any] | None = None, **options: Any
) -> dict[Any, Loader]:
    """Returns a loader for each of this process's devices, to be read by a thread each.

    Each device is a rank. `rank` and `world_size`, if given, are those of the process. The other arguments
    are `Loader`'s.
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
