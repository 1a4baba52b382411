"""The path and the name under which release 0.1 pickled a loader's `SharedEpoch`."""

from feedline._frameworks._workers import SharedEpoch as Epochs

__all__ = ["Epochs"]
