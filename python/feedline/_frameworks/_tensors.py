"""Converts between each framework's tensors and the engine's, for checkpoints."""

import importlib
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from feedline import _arguments, _extras, _native
from feedline._errors import ArgumentError, ArgumentTypeError

FRAMEWORKS = ("numpy", "torch", "jax", "mindspore")


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance` without importing `module`: if the program has not, it has no values of that type."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def framework_of(value: Any) -> str | None:
    kinds = zip(FRAMEWORKS, ("ndarray", "Tensor", "Array", "Tensor"), strict=True)
    return next((module for module, name in kinds if is_a(value, module, name)), None)


def storage_key(value: Any) -> Hashable:
    """A key that is equal for tied tensors, although a state dict holds a separate object for each name."""
    if not is_a(value, "torch", "Tensor"):
        return id(value)
    if value.layout != sys.modules["torch"].strided or value.is_meta or value.is_quantized or value.is_nested:
        raise ArgumentTypeError("only dense tensors that hold values are stored. Convert it first")
    if is_a(value, "torch.distributed.tensor", "DTensor"):
        # An empty shard has no address, yet its rank must tie the same tensors as the others do.
        local = value.detach().to_local()
        storage = sys.modules["torch.multiprocessing.reductions"].StorageWeakRef(local.untyped_storage())
        return storage, local.storage_offset(), local.stride(), value.dtype, value.shape, value.placements
    if value.device.type not in ("cpu", "cuda") or not value.numel():
        return id(value)
    return (
        value.device,
        value.data_ptr(),
        value.dtype,
        value.shape,
        value.stride(),
        value.is_conj(),
        value.is_neg(),
    )


def sync_xla(values: list[Any]) -> None:
    """Makes XLA compute its pending tensors in one graph, and not in one for each tensor."""
    if any(is_a(value, "torch", "Tensor") and value.device.type == "xla" for value in values):
        sys.modules["torch_xla"].sync()


def snapshot(value: Any) -> _native.Tensor:
    """Copies a tensor straight into the engine's memory, whatever its device and strides."""
    if is_a(value, "torch", "Tensor"):
        tensor = _native.Tensor(str(value.dtype).removeprefix("torch."), value.shape)
        _to_torch(tensor).copy_(value.detach())
        return tensor
    if is_a(value, "mindspore", "Tensor") and str(value.dtype) == "BFloat16":
        # NumPy has no bfloat16, but it is the upper half of a float32.
        tensor = _native.Tensor("bfloat16", value.shape)
        np.asarray(tensor).view(np.uint16)[:] = value.float().asnumpy().reshape(-1).view(np.uint32) >> 16
        return tensor
    if is_a(value, "numpy.ma", "MaskedArray"):
        raise ArgumentTypeError("a masked array would lose its mask. Save its data and its mask")
    array = value.asnumpy() if is_a(value, "mindspore", "Tensor") else np.asarray(value)
    tensor = _native.Tensor(array.dtype.name, array.shape)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    np.copyto(np.asarray(tensor).view(native).reshape(array.shape), array)
    return tensor


def stored_bytes(value: Any) -> Any:
    """An array of the bytes that `snapshot` would hold. It shares the tensor's memory where it can."""
    if is_a(value, "torch", "Tensor"):
        is_plain = value.device.type == "cpu" and not (value.is_conj() or value.is_neg())
        if is_plain and value.is_contiguous() and value.numel() > 1:
            return value.detach().view(-1).view(sys.modules["torch"].uint8).numpy()
    elif type(value) is np.ndarray and value.flags.c_contiguous and value.dtype.isbuiltin == 1:
        return value
    return np.asarray(snapshot(value))


def _widened(tensor: _native.Tensor) -> Any:
    """A bfloat16 tensor as float32, which holds each of its values exactly."""
    return (
        (np.asarray(tensor).view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape())
    )


def _to_numpy(tensor: _native.Tensor) -> Any:
    dtype: Any = tensor.dtype()
    if dtype.startswith(("bfloat", "float8")):
        try:
            dtype = getattr(importlib.import_module("ml_dtypes"), dtype)
        except ImportError:
            if dtype == "bfloat16":
                return _widened(tensor)
            raise ArgumentError(f'NumPy has no {dtype}. Install ml_dtypes, or pass output="torch"') from None
    return np.asarray(tensor).view(dtype).reshape(tensor.shape())


def _to_torch(tensor: _native.Tensor) -> Any:
    torch, content = sys.modules["torch"], np.asarray(tensor)
    dtype = getattr(torch, tensor.dtype())
    flat = (
        torch.from_numpy(content).view(dtype) if content.size else torch.empty(0, dtype=dtype, device="cpu")
    )
    return flat.reshape(tensor.shape())


def _to_jax(tensor: _native.Tensor) -> Any:
    jax, array = sys.modules["jax"], _to_numpy(tensor)
    # JAX would silently narrow 64-bit values, so those stay NumPy arrays.
    return jax.device_put(array) if jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype else array


def _to_mindspore(tensor: _native.Tensor) -> Any:
    mindspore = sys.modules["mindspore"]
    if tensor.dtype() == "bfloat16":
        return mindspore.Tensor(_widened(tensor), mindspore.bfloat16)
    return mindspore.Tensor(_to_numpy(tensor))


def converter(framework: str) -> Callable[[_native.Tensor], Any]:
    _extras.require(_arguments.choice("output", framework, *FRAMEWORKS))
    return {"numpy": _to_numpy, "torch": _to_torch, "jax": _to_jax, "mindspore": _to_mindspore}[framework]
