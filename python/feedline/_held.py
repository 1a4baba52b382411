"""The path under which release 0.1 pickled a dataset's `Items`."""

from feedline._in_memory import Items

__all__ = ["Items"]
