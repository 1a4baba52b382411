"""Handing NumPy batches to a framework, without a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _arguments
from feedline._errors import ArgumentError


def converter(output: str, device: Any) -> Callable[[Any], Any]:
    if _arguments.choice("output", output, "numpy", "torch") == "numpy":
        if device is not None:
            raise ArgumentError('NumPy arrays have no device. Pass output="torch" too')
        return lambda batch: batch
    try:
        import torch
    except ImportError as error:
        raise ArgumentError('output="torch" needs PyTorch. Run: pip install torch') from error
    try:
        target = torch.device("cpu" if device is None else device)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(
            f"device={device!r} cannot be used ({error}). Leave it out to stay on the CPU"
        ) from error

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: convert(column) for name, column in value.items()}
        if isinstance(value, tuple):
            return tuple(map(convert, value))
        return torch.from_numpy(value).to(target) if isinstance(value, np.ndarray) else value

    return convert
