"""MindSpore: a loader that `Model` takes, and checkpoints on any store."""

from feedline import _extras

_extras.require("mindspore")

from feedline.integrations.mindspore._callback import KeepCheckpoints  # noqa: E402
from feedline.integrations.mindspore._files import load_checkpoint, save_checkpoint  # noqa: E402
from feedline.integrations.mindspore._loader import Loader  # noqa: E402

__all__ = ["KeepCheckpoints", "Loader", "load_checkpoint", "save_checkpoint"]
