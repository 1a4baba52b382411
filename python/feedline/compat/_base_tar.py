"""A base class for datasets of tar shards with a function for each member."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import feedline as fl
from feedline import _arguments, _storage, _warnings
from feedline.compat import _sources, _steps, _stream
from feedline.compat._handlers import reraise_exception

_Functions = Sequence[_steps.Function | None] | Mapping[str, _steps.Function | None] | None


def _by_key(name: str, functions: _Functions, keys: Sequence[str]) -> list[_steps.Function | None]:
    if functions is None or (isinstance(functions, Mapping) and set(functions) <= set(keys)):
        return [(functions or {}).get(key) for key in keys]
    if isinstance(functions, Mapping) or len(functions) != len(keys):
        raise fl.ArgumentError(
            f"{name} must have one function for each of the keys {list(keys)}, or None in its place"
        )
    return list(functions)


class _Samples(_stream.Stream):
    _source: _sources.Indexed

    def __len__(self) -> int:
        return self._source.per_rank(self._ranks()[1])


class BaseTarDataset:
    """A base class for tar datasets. Override `pipe_fn`, and put `dataset` into a `DataLoader`.

    Args:
        tar_pattern: A pattern, a list of them, or a `feedline.Dataset` without fields, such as a part of a
            split.
        length: Not needed, since the samples are counted. A wrong one gives a warning.
        local_rank: This process's rank among all that share the data. By default it is detected.
        world_size: The number of those processes. By default it is detected.
        keys: The members that `pipe_fn` gets, as a tuple in this order.
        decode_key_funcs: For each key, in a list or by name, a function that decodes its bytes.
        process_key_funcs: In the same form, a function to apply to each decoded value.
        shuffle_buffer: Above 1, the whole dataset is shuffled, anew in each epoch.
        seed: Decides the shuffle.
        storage_options: The endpoint, credentials and other settings of a remote store.

    Attributes:
        dataset: This rank's samples. Its `len` counts them before `pipe_fn`.
    """

    def __init__(
        self,
        tar_pattern: _arguments.PathLike | Iterable[_arguments.PathLike] | fl.Dataset,
        length: int | None = None,
        local_rank: int | None = None,
        world_size: int | None = None,
        keys: Sequence[str] = (),
        decode_key_funcs: _Functions = None,
        process_key_funcs: _Functions = None,
        shuffle_buffer: int | None = 0,
        *,
        seed: int = 0,
        storage_options: _storage.Options = None,
    ) -> None:
        if not keys or isinstance(keys, str):
            raise fl.ArgumentError('keys must list the members to read, such as ["text", "embedding"]')
        self.keys = list(keys)
        self._decoders = _by_key("decode_key_funcs", decode_key_funcs, keys)
        self._processors = _by_key("process_key_funcs", process_key_funcs, keys)
        data = (
            tar_pattern
            if isinstance(tar_pattern, fl.Dataset)
            else fl.Dataset(tar_pattern, storage_options=storage_options)
        )
        samples = _Samples(_sources.Indexed(data), by_rank=True, seed=seed)
        # Scripts use -1 for a job that is not distributed.
        rank = _arguments.optional_int("local_rank", None if local_rank == -1 else local_rank)
        samples._given_rank = rank, _arguments.optional_int("world_size", world_size, 1)
        samples._shuffle = (shuffle_buffer or 0) > 1
        self.length = len(data)
        if length is not None and length not in (len(data), len(samples), len(samples) - 1):
            _warnings.warn(f"length is {length}, but there are {len(data)} samples. Leave it out")
        self.dataset = samples._then(_stream.each, self._values, reraise_exception)._then(
            _stream.piped, self.pipe_fn
        )

    def _values(self, sample: dict[str, Any]) -> list[Any]:
        values = _steps.as_tuple(self.keys, True, sample)[0]
        try:
            return _steps.mapped_by_place(self._processors, _steps.mapped_by_place(self._decoders, values)[0])
        except Exception as error:
            raise fl.DataError(
                f"{sample['__url__']}: {sample['__key__']}: a decode or process function failed on it "
                f"({type(error).__name__}: {error})"
            ) from error

    def pipe_fn(self, data: Iterator[tuple[Any, ...]]) -> Iterator[Any]:
        """Turns tuples of decoded members into the items of `dataset`, by default dicts by key."""
        return (dict(zip(self.keys, values, strict=True)) for values in data)

    def __len__(self) -> int:
        return len(self.dataset)
