"""Patches for Accelerate and Transformers' `Trainer`, which work without any import by the user.

Both libraries assume that an iterable dataset gives every process the same samples, and shard it. A loader's
batches are one rank's share already, so the patches make them pass its batches on unchanged.
"""

from typing import Any

from feedline import _extras


def _patch_accelerate(module: Any) -> None:
    from feedline._huggingface import _accelerate

    _accelerate.patch(module)


def _patch_trainer(module: Any) -> None:
    # The module can be imported where Accelerate is not installed, though no Trainer can be made there.
    if _extras.imported("accelerate"):
        from feedline._huggingface import _trainer

        _trainer.patch(module.Trainer)


PATCHES = {"accelerate": _patch_accelerate, "transformers.trainer": _patch_trainer}
