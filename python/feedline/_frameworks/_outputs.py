"""Converts NumPy batches to a framework's tensors, without a copy where possible."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _arguments, _extras
from feedline._arrays import Rows, is_bfloat16
from feedline._errors import ArgumentError
from feedline._frameworks._tensors import FRAMEWORKS

Convert = Callable[[Any], Any]


def map_arrays(convert: Convert, value: Any) -> Any:
    """A batch with each of its arrays converted. Lists stay as they are, unless they are `Rows`."""
    if isinstance(value, dict):
        return {name: map_arrays(convert, column) for name, column in value.items()}
    if isinstance(value, tuple):
        return _like(value, [map_arrays(convert, column) for column in value])
    if isinstance(value, Rows):
        return [map_arrays(convert, row) for row in value]
    return convert(value) if isinstance(value, np.ndarray) else value


def _like(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    made: tuple[Any, ...] = getattr(original, "_make", tuple)(items)
    return made


def with_rows(value: Any) -> Any:
    """What a `collate_fn` returned, in the form whose every array and tensor `map_arrays` converts."""
    if type(value) is dict:
        return {name: with_rows(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        parts = list(map(with_rows, value))
        return _like(value, parts) if isinstance(value, tuple) else Rows(parts)
    if type(value) is getattr(_extras.imported("torch"), "Tensor", None):
        # A tensor that NumPy cannot view stays where it is.
        with contextlib.suppress(RuntimeError, TypeError):
            return value.numpy()
    return value


def to_torch(array: Any) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.kind == "V" and is_bfloat16(array):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _to_mindspore(array: Any) -> Any:
    mindspore = sys.modules["mindspore"]
    if array.dtype.kind == "V" and is_bfloat16(array):
        widened = array.view(np.uint16).astype(np.uint32) << 16
        return mindspore.Tensor(widened.view(np.float32), mindspore.bfloat16)
    return mindspore.Tensor.from_numpy(array)


def torch_device(device: Any) -> Any:
    torch = _extras.require("torch")
    try:
        target = torch.device("cpu" if device is None else device)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(
            f"device={device!r} cannot be used ({error}). Leave it out to stay on the CPU"
        ) from error
    if target.type == "cuda" and (target.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentError(
            f"device={device!r} cannot be used: PyTorch finds {count} GPUs. Leave it out to stay on the CPU"
        )
    return target


def is_cuda(output: str, device: Any) -> bool:
    return output == "torch" and torch_device(device).type == "cuda"


def _for_arrays(output: str, device: Any) -> Convert:
    if output == "torch":
        target = torch_device(device)
        return lambda array: to_torch(array).to(target)
    if output == "jax":
        from feedline._frameworks import _jax

        return _jax.converter(device)
    if device is not None:
        raise ArgumentError(f'output="{output}" takes no device. Pass output="torch" or "jax", or no device')
    _extras.require("mindspore")
    return _to_mindspore


def converter(output: str, device: Any) -> Convert:
    """Returns the function that converts a NumPy batch for `output` and `device`."""
    if _arguments.choice("output", output, *FRAMEWORKS) == "numpy" and device is None:
        return lambda batch: batch
    convert = _for_arrays(output, device)
    return lambda batch: map_arrays(convert, batch)
