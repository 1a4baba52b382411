"""Makes Accelerate prepare a `Loader` without sharding it again, and leave its padding out of metrics."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from accelerate import data_loader, utils
from accelerate.state import GradientState
from torch.utils.data import DataLoader

from feedline import _warnings
from feedline._dataset import Dataset
from feedline._errors import ArgumentError
from feedline._fields import Valid
from feedline._frameworks import _hooks, _workers
from feedline._loader import Loader
from feedline._position import Cycle

_Call = Callable[..., Any]
_UNDIVIDED = {"dispatch_batches": False, "split_batches": False}


class PreparedLoader(DataLoader[Any], data_loader.DataLoaderStateMixin):  # type: ignore[misc]
    """What `prepare` returns for a loader, or for a `DataLoader` around one. It has the attributes of both.

    Accelerate's own classes prefetch a batch to find the last one. This class counts instead, so the loader's
    state always matches the batches handed out.
    """

    #: Makes `save_state` and `load_state` call `state_dict` and `load_state_dict`.
    use_stateful_dataloader = True
    dataset: Any

    def __init__(self, source: Any) -> None:
        self._source = source
        self._loader: Loader = source if isinstance(source, Loader) else source.dataset
        self._first_step: int | None = None
        self.device, self._non_blocking, self.gradient_state = None, False, GradientState()
        #: True for an unshuffled loader whose accelerator has a shuffled one too.
        self._is_validation = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source if hasattr(self._source, name) else self._loader, name)

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return self._loader.batch_size

    @property
    def total_batch_size(self) -> int:
        return self._loader.global_batch_size

    @property
    def total_dataset_length(self) -> int:
        return len(self._loader.dataset)

    def __len__(self) -> int:
        return max(0, len(self._loader) - (self._first_step or 0))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if len(self) == 0:
            return
        position, steps = self._loader._position, len(self._loader)
        first = position.first_step() if self._first_step is None else self._first_step
        source = self._source if self._source is self._loader else _PlainDataLoader(self._source)
        batches = iter(source) if self._first_step is None else position.pass_from(first, source)
        # With no remainder, Accelerate leaves the last batch to `_gather_for_metrics`.
        self.end_of_dataloader, self.remainder = False, 0
        self.gradient_state._add_dataloader(self)
        try:
            for step, batch in enumerate(batches, first + 1):
                self.end_of_dataloader = step == steps
                yield utils.send_to_device(batch, self.device, self._non_blocking) if self.device else batch
                if self.device and self.device.type == "xla":
                    sys.modules["torch_xla"].sync()
        finally:
            self.end()

    def cycle(self) -> Iterator[Any]:
        return Cycle(self._loader._position, self.starting_at(None))

    def starting_at(self, step: int | None) -> "PreparedLoader":
        other = copy.copy(self)
        other._first_step = step
        return other

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        # `save_state` saves validation loaders too, and one that was cut short must not resume where it was.
        readers = (
            one for one in self.gradient_state.dataloader_references if isinstance(one, PreparedLoader)
        )
        if step is None and self._is_validation and not any(one._loader is self._loader for one in readers):
            step = self._loader._position.first_step()
        return self._loader.state_dict(step)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Also accepts the state of a `StatefulDataLoader` without workers, which holds the loader's."""
        state = state.get("dataset_state", state)
        if self._is_validation and state.get("step") == 0:
            # There is nothing to resume, so the validation data and its batch size are free to change.
            return self._loader.set_epoch(state["epoch"])
        self._loader.load_state_dict(state)

    @functools.cached_property
    def last_batch_mask(self) -> Any:
        """For each row of this rank's last batch, whether it is a sample and not padding."""
        loader, options = self._loader, self._loader._options
        left = len(loader.dataset) % loader.global_batch_size
        if left == 0 or options["last_batch"] == "drop":
            return np.ones(loader.batch_size, bool)
        # The padding depends only on how many samples are left, so a loader of that many shows it.
        data = Dataset.from_arrays({"row": np.zeros(left)}, (Valid(),))
        alike = {name: options[name] for name in ("shuffle", "last_batch")}
        ((valid,),) = Loader(data, loader.batch_size, rank=loader.rank, world_size=loader.world_size, **alike)
        return valid


class _PlainDataLoader:
    """Iterates a subclass of `DataLoader` as a plain one, as Accelerate does, so that workers are counted."""

    def __init__(self, dataloader: DataLoader[Any]) -> None:
        self._dataloader = dataloader

    def __iter__(self) -> Iterator[Any]:
        return DataLoader.__iter__(self._dataloader)


def as_prepared(source: Any) -> PreparedLoader | None:
    """`source` as a `PreparedLoader`, if it gives a loader's batches one by one."""
    if isinstance(source, PreparedLoader):
        return source
    is_wrapper = isinstance(source, DataLoader) and not isinstance(source, data_loader.DataLoaderStateMixin)
    wraps_loader = is_wrapper and isinstance(source.dataset, Loader) and source.batch_size is None
    return PreparedLoader(source) if wraps_loader or isinstance(source, Loader) else None


def patch(accelerate: Any) -> None:
    _hooks.intercept(accelerate.Accelerator, "prepare", _prepare)
    _hooks.intercept(accelerate.Accelerator, "gather", _gather)
    _hooks.intercept(accelerate.Accelerator, "gather_for_metrics", _gather_for_metrics)
    _hooks.intercept(data_loader, "prepare_data_loader", _prepare_data_loader)
    _hooks.intercept(data_loader, "skip_first_batches", _skip_first_batches)


def _prepare(original: _Call, accelerator: Any, *objects: Any, **options: Any) -> Any:
    """Wraps each `Loader` first, since Accelerate prepares only instances of `DataLoader`."""
    wrapped = (PreparedLoader(one) if isinstance(one, Loader) else one for one in objects)
    results = original(accelerator, *wrapped, **options)
    ours = [one for one in accelerator._dataloaders if isinstance(one, PreparedLoader)]
    shuffled = [one for one in ours if one._loader._options["shuffle"]]
    for one in ours:
        one._is_validation = bool(shuffled) and one not in shuffled
    return results


def _prepare_data_loader(original: _Call, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
    prepared = as_prepared(dataloader)
    dataset: Any = getattr(dataloader, "dataset", None)
    if prepared is None and not isinstance(dataset, _workers.TorchIterable):
        return original(dataloader, *arguments, **keywords)
    options = inspect.signature(original).bind(dataloader, *arguments, **keywords).arguments
    # Accelerate tells its data-parallel ranks only to a sampler, so a dummy `DataLoader` is prepared.
    sample: Any = [0]
    sampler = original(
        **options | _UNDIVIDED | {"dataloader": DataLoader(sample), "rng_types": None}
    ).batch_sampler
    ranks = getattr(sampler, "process_index", 0), getattr(sampler, "num_processes", 1)

    if prepared is None and not isinstance(dataset, Loader):
        return _prepare_stream(original, options, dataset, ranks)
    loader: Any = dataset if prepared is None else prepared._loader
    if prepared is None or (loader.world_size == 1 < ranks[1] and prepared is not dataloader):
        advice = "Wrap it as DataLoader(loader, batch_size=None), with no rank= or world_size="
        if loader.world_size > 1:
            raise ArgumentError(f"a loader's items are whole batches, and one rank's share already. {advice}")
        _warnings.warn(f"Accelerate cannot resume this loader, and may repeat its last samples. {advice}")
        return original(**options)
    _check_ranks((loader.rank, loader.world_size), loader._detects_world, ranks)
    device = options.get("device")
    # On XLA, Accelerate leaves the transfer to a wrapper that reads ahead.
    if device and (options.get("put_on_device") or device.type == "xla"):
        prepared.device, prepared._non_blocking = device, options.get("non_blocking", False)
    return prepared


def _prepare_stream(original: _Call, options: dict[str, Any], stream: Any, ranks: tuple[int, int]) -> Any:
    """Prepares a `feedline.compat` stream as if in one process, since it gives one rank's samples."""
    if stream._ranks()[1] == 1:
        return original(**options)
    _check_ranks(stream._ranks(), None in stream._given_rank, ranks)
    alone = {"num_processes": 1, "process_index": 0, "torch_device_mesh": None}
    prepared = original(**options | _UNDIVIDED | alone)
    # The remainder would be one rank's, and `gather_for_metrics` would cut all ranks' rows to it.
    prepared._drop_last = True
    return prepared


def _check_ranks(ours: tuple[int, int], detected: bool, theirs: tuple[int, int]) -> None:
    if ours[1] != theirs[1]:
        message = (
            f"this data is read with a world size of {ours[1]}, but Accelerate has {theirs[1]} data-parallel "
            f"ranks. Make a Loader with rank={theirs[0]} and world_size={theirs[1]} in this process"
        )
        if detected:
            raise ArgumentError(message)
        _warnings.warn(message)


def _skip_first_batches(original: _Call, dataloader: Any, num_batches: int = 0) -> Any:
    """Counts from the start of the epoch, so as not to add to a position that `load_state` restored."""
    prepared = as_prepared(dataloader)
    return (
        original(dataloader, num_batches) if prepared is None else prepared.starting_at(num_batches or None)
    )


def _at_last_batch(accelerator: Any) -> tuple[PreparedLoader, Any] | None:
    """The active loader and its mask of real samples, if it is ours and the loop is at its last batch."""
    active = accelerator.gradient_state.active_dataloader
    return (
        (active, active.last_batch_mask)
        if isinstance(active, PreparedLoader) and active.end_of_dataloader
        else None
    )


def _gather(original: _Call, accelerator: Any, tensor: Any) -> Any:
    """Pads the ranks' parts of a last batch to one length for the collective, and trims them after it."""
    if _at_last_batch(accelerator) is None:
        return original(accelerator, tensor)

    def gather(part: torch.Tensor) -> torch.Tensor:
        part = part if part.ndim else part[None]
        lengths = original(accelerator, torch.tensor([len(part)], device=part.device)).tolist()
        padded = torch.cat([part, part.new_zeros(max(lengths) - len(part), *part.shape[1:])])
        parts = original(accelerator, padded).tensor_split(len(lengths))
        return torch.cat([one[:length] for one, length in zip(parts, lengths, strict=True)])

    return utils.recursively_apply(gather, tensor, error_on_other_type=True)


def _gather_for_metrics(
    original: _Call, accelerator: Any, input_data: Any, *arguments: Any, **options: Any
) -> Any:
    """Removes each rank's padding rows before gathering, since they may be anywhere in the global batch."""
    if last := _at_last_batch(accelerator):
        prepared, valid = last

        def samples(rows: Any) -> Any:
            length = len(rows) if getattr(rows, "ndim", 1) else None
            if length == len(valid):
                kept = np.flatnonzero(valid).tolist()
                return rows[kept] if hasattr(rows, "ndim") else [rows[at] for at in kept]
            # A full-length value is a mean repeated for each row, as the Trainer does with the loss.
            return rows[: valid.sum()] if length == prepared.batch_size else rows

        try:
            input_data = utils.recursively_apply(samples, input_data, error_on_other_type=True)
        except TypeError:
            input_data = (
                samples(input_data) if isinstance(input_data, list | tuple | np.ndarray) else input_data
            )
            # A rank that is left with an empty list must still take the same collective as the others.
            return original(accelerator, input_data, use_gather_object=True)
    return original(accelerator, input_data, *arguments, **options)
