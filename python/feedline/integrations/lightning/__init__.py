"""Lightning: a data module, a throughput callback, and checkpoints on any store."""

from feedline import _extras

_extras.require("lightning")

from feedline.integrations.lightning._data import DataModule  # noqa: E402
from feedline.integrations.lightning._files import CheckpointIO  # noqa: E402
from feedline.integrations.lightning._throughput import Throughput  # noqa: E402

__all__ = ["CheckpointIO", "DataModule", "Throughput"]
