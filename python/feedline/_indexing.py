"""Chooses the seed for `data[i]`: a fixed one for inspection, and a fresh one for training.

A wrapper such as `ConcatDataset` passes on only the index, so only the call stack tells the two apart.
"""

import random
import sys
from types import FrameType

from feedline import _warnings
from feedline._frameworks import _workers

#: Reading more samples than this by index, and the whole dataset twice over, is taken for training.
_MANY_READS = 1000


def fresh_seed() -> int:
    """A seed from torch's generator, which a `DataLoader` reseeds for each worker and epoch, or Python's."""
    torch = sys.modules.get("torch")
    return int(torch.randint(2**62, (), device="cpu")) if torch else random.getrandbits(62)


def seed_for_caller() -> int | None:
    """A fresh seed if `Dataset.__getitem__` was called for a framework's loader or for another dataset."""
    frame: FrameType | None = sys._getframe(2)
    # In a `DataLoader`'s worker, any thread's read is for training.
    is_wrapped = _workers.worker() is not None
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "feedline._iterator":
            # A fresh seed would make that loader's batches differ after a resume.
            _warnings.warn(
                "a dataset with random transforms is read by index from within a feedline Loader, so it is "
                "augmented alike in every epoch. Give the transforms to the outer dataset's fields, or join "
                "datasets with a list of sources or with fl.mix"
            )
            return 0
        if module.startswith("mindspore.dataset"):
            # MindSpore's forked workers would all repeat torch's draws, but a fork reseeds Python's.
            return random.getrandbits(62)
        is_wrapped |= module.startswith(("torch.utils.data", "torchdata"))
        is_wrapped |= frame.f_code.co_name in ("__getitem__", "__getitems__")
        frame = frame.f_back
    return fresh_seed() if is_wrapped else None


def warn_of_repeats(reads: int, samples: int) -> None:
    if reads == max(2 * samples, _MANY_READS) + 1:
        _warnings.warn(
            "data[i] and `for sample in data` give a sample the same augmentation every time. To train, use "
            "fl.Loader(data, ...) or a DataLoader, which augment each epoch anew"
        )
