"""Puts NumPy arrays on JAX devices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import _extras
from feedline._errors import ArgumentError, ArgumentTypeError, DataError

_jax = _extras.require("jax")


def batch_sharding(devices: Sequence[Any] | None = None) -> Any:
    """Returns a sharding of a batch's rows over `devices`, by default this process's, on the axis "batch"."""
    mesh = _jax.sharding.Mesh(np.array(_jax.local_devices() if devices is None else devices), ("batch",))
    return _jax.sharding.NamedSharding(mesh, _jax.sharding.PartitionSpec("batch"))


def _narrowed(array: Any) -> Any:
    """Casts to the dtype that JAX will use, and raises where it would silently wrap large integers."""
    narrow = array.astype(_jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    if array.dtype.kind in "iu" and narrow is not array and (lost := array[narrow != array]).size:
        raise DataError(f"{lost[0]} does not fit in JAX's {narrow.dtype}. Set JAX_ENABLE_X64=1")
    return narrow


def converter(device: Any) -> Callable[[Any], Any]:
    if isinstance(device, list | tuple) and device and all(isinstance(one, _jax.Device) for one in device):
        device = batch_sharding(device)
    if device is None or isinstance(device, _jax.Device):
        return lambda array: _jax.device_put(_narrowed(array), device)
    if not isinstance(device, _jax.sharding.Sharding):
        raise ArgumentTypeError(f"device must be a JAX device, a list of them or a sharding, not {device!r}")

    def shard(array: Any) -> Any:
        narrow = _narrowed(array)
        try:
            # If the sharding spans other processes, the ranks' batches become the parts of one array.
            return _jax.make_array_from_process_local_data(device, narrow)
        except ValueError as error:
            raise ArgumentError(
                f"a batch of {len(array)} rows cannot be shared between {len(device.addressable_devices)} "
                'devices. Use a batch size that they divide, and last_batch="pad" or "drop"'
            ) from error

    return shard
