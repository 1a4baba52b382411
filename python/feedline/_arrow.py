"""Finds or writes the Arrow files of a `pyarrow.Table` or a `datasets.Dataset`, to open it as any table."""

import contextlib
import hashlib
import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

from feedline import _native
from feedline._errors import ArgumentTypeError

#: About how much goes into one record batch, which is read whole.
_BATCH_BYTES = 1 << 20


def files_of(source: Any) -> list[str] | None:
    """The files that hold the rows of `source`, or None if it is neither kind of table."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    if kinds & {("datasets", "DatasetDict"), ("datasets", "IterableDataset")}:
        raise ArgumentTypeError('give one split that is not streamed, such as load_dataset(name)["train"]')
    if kinds & {("pandas", "DataFrame"), ("polars", "DataFrame")}:
        raise ArgumentTypeError("a data frame is no source. Give it to Dataset.from_arrays")
    if ("datasets", "Dataset") in kinds:
        if files := _own_files(source):
            return files
        # The metadata holds the features, such as the names of the classes.
        source = source.with_format("arrow")[:].replace_schema_metadata(source.features.arrow_schema.metadata)
        return [_written(source)]
    return [_written(source)] if ("pyarrow", "Table") in kinds else None


def _own_files(dataset: Any) -> list[str] | None:
    """The files that `dataset` maps, if it has not been changed since they were written."""
    blocks = getattr(dataset.data, "blocks", [[dataset.data]])
    tables = [row[0] for row in blocks if len(row) == 1 and getattr(row[0], "replays", True) == []]
    if len(tables) < len(blocks) or getattr(dataset, "_indices", True) is not None:
        return None
    return [table.path for table in tables]


def _written(table: Any) -> str:
    """Writes `table` into the cache folder, under the hash of its content."""
    pyarrow, folder = importlib.import_module("pyarrow"), Path(_native.cache_folder()) / "held-v1"
    folder.mkdir(parents=True, exist_ok=True)
    rows = max(1, _BATCH_BYTES * len(table) // max(1, table.nbytes))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path, digest = Path(scratch) / "rows.arrow", hashlib.sha256()
        with pyarrow.ipc.new_stream(str(path), table.schema) as writer:
            for start in range(0, len(table), rows):
                writer.write_table(table.slice(start, rows).combine_chunks())
        with path.open("rb") as file:
            while part := file.read(_BATCH_BYTES):
                digest.update(part)
        target = folder / f"rows.{digest.hexdigest()[:32]}.arrow"
        # A file that is there may be open in another rank, which must not see it change.
        with contextlib.suppress(FileExistsError):
            os.link(path, target)
    return str(target)
