"""Converts NumPy batches to a framework's tensors, without a copy where possible."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _arguments, _extras
from feedline._errors import ArgumentError
from feedline._frameworks._tensors import FRAMEWORKS

Convert = Callable[[Any], Any]


def map_arrays(convert: Convert, value: Any) -> Any:
    """A batch with each of its arrays converted. Lists stay as they are."""
    if isinstance(value, dict):
        return {name: map_arrays(convert, column) for name, column in value.items()}
    if isinstance(value, tuple):
        return tuple(map_arrays(convert, column) for column in value)
    return convert(value) if isinstance(value, np.ndarray) else value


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
        target, from_numpy = torch_device(device), _extras.require("torch").from_numpy
        return lambda array: from_numpy(array).to(target)
    if output == "jax":
        from feedline._frameworks import _jax

        return _jax.converter(device)
    if device is not None:
        raise ArgumentError(f'output="{output}" takes no device. Pass output="torch" or "jax", or no device')
    convert: Convert = _extras.require("mindspore").Tensor.from_numpy
    return convert


def converter(output: str, device: Any) -> Convert:
    """Returns the function that converts a NumPy batch for `output` and `device`."""
    if _arguments.choice("output", output, *FRAMEWORKS) == "numpy" and device is None:
        return lambda batch: batch
    convert = _for_arrays(output, device)
    return lambda batch: map_arrays(convert, batch)
