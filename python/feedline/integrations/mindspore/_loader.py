"""A loader with the methods that MindSpore's `Model` calls on a dataset."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mindspore
import numpy as np

from feedline import _loader
from feedline._dataset import Dataset
from feedline._errors import ArgumentError


class _Passes:
    """An iterator that restarts after it ends, because MindSpore keeps one for all epochs."""

    def __init__(self, loader: "Loader", pack: Callable[[list[Any]], Any], as_numpy: bool) -> None:
        self._loader, self._pack, self._as_numpy = loader, pack, as_numpy
        self._batches: Iterator[Any] | None = None

    def __iter__(self) -> "_Passes":
        return self

    def __next__(self) -> Any:
        self._batches = self._batches or iter(self._loader)
        try:
            columns = self._loader._chosen(next(self._batches))
        except StopIteration:
            self._batches = None
            raise
        tensors = [mindspore.Tensor(np.array(one)) if isinstance(one, list) else one for one in columns]
        return self._pack([tensor.asnumpy() for tensor in tensors] if self._as_numpy else tensors)


class Loader(_loader.Loader):
    """A `feedline.Loader` for `Model.train`, `Model.fit` and `Model.eval`, with MindSpore's tensors.

    `columns` picks and orders the fields of a dict that the model gets, or names those of a tuple. The other
    keywords are `feedline.Loader`'s.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        if options.setdefault("output", "mindspore") != "mindspore":
            raise ArgumentError("this loader gives MindSpore's tensors. Leave output out, or use fl.Loader")
        super().__init__(data, batch_size, **options)
        schema = data._schemas[0]
        if columns is None and (schema.maps or not schema.fields):
            raise ArgumentError(
                'the names of this dataset\'s columns are not known. Pass columns=["image", ...]'
            )
        numbered = [f"column_{at}" for at in range(len(schema.fields))]
        self._columns = [columns] if isinstance(columns, str) else list(columns or schema.names or numbered)
        if schema.fields and not schema.maps:
            self._chosen(schema.pack(numbered))

    def __getstate__(self) -> tuple[Any, ...]:
        return super().__getstate__(), self._columns

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state[0])
        self._columns = state[1]

    def _chosen(self, batch: Any) -> list[Any]:
        if isinstance(batch, dict):
            if missing := [name for name in self._columns if name not in batch]:
                raise ArgumentError(
                    f"columns has {missing}, but the fields are {list(batch)}. Name some of those"
                )
            return [batch[name] for name in self._columns]
        values = list(batch) if isinstance(batch, tuple) else [batch]
        if len(values) != len(self._columns):
            raise ArgumentError(f"columns has {len(self._columns)} names for {len(values)} fields. Name each")
        return values

    def get_col_names(self) -> list[str]:
        """Returns the names of the columns."""
        return list(self._columns)

    def get_dataset_size(self) -> int:
        """Returns the number of batches in an epoch."""
        return len(self)

    def get_batch_size(self) -> int:
        """Returns the rows in a batch on this rank."""
        return self.batch_size

    def create_tuple_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Iterator[list[Any]]:
        """Iterates batches as lists of columns. After an epoch ends, the iterator begins the next."""
        return _Passes(self, list, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Like `create_tuple_iterator`, with each batch as a dict by column name."""
        return _Passes(self, lambda values: dict(zip(self._columns, values, strict=True)), output_numpy)

    def reset(self) -> None:
        """Does nothing. `Model` calls it after each epoch, but the loader advances by itself."""

    def to_dataset(self) -> Any:
        """Returns a `GeneratorDataset`, for sink mode. It prefetches, so give `state_dict` its `step`."""
        return mindspore.dataset.GeneratorDataset(
            _Rows(self), self._columns, shuffle=False, python_multiprocessing=False
        )


class _Rows:
    """The source of a `GeneratorDataset`. MindSpore copies it, and the copies must share one loader."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __deepcopy__(self, memo: object) -> "_Rows":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        # MindSpore abandons passes to learn shapes and types. This keeps those from causing a warning.
        self._loader.set_epoch(self._loader.epoch)
        return _Passes(self._loader, tuple, True)
