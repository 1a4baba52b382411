"""A callback that measures how fast training goes, and how long it waits for data."""

import time
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.data import extract_batch_size


class Throughput(Callback):
    """Logs `images_per_second`, over all ranks, and `data_wait_share`, from 0 to 1, after each epoch.

    It prints them too, unless `verbose` is false. Validation and checkpoints do not count, and it works with
    any loader.
    """

    def __init__(self, verbose: bool = True) -> None:
        self._verbose = verbose
        self._samples, self._waited, self._trained = 0, 0.0, 0.0
        #: When the current wait or step began, or None after a validation or a checkpoint.
        self._lap_start: float | None = None

    def _lap(self) -> float:
        began, self._lap_start = self._lap_start, time.perf_counter()
        return 0.0 if began is None else self._lap_start - began

    def on_train_start(self, *arguments: Any, **keywords: Any) -> None:
        self._samples, self._waited, self._trained, self._lap_start = 0, 0.0, 0.0, None

    def on_train_epoch_start(self, *arguments: Any, **keywords: Any) -> None:
        self._lap()

    def on_validation_start(self, *arguments: Any, **keywords: Any) -> None:
        self._lap_start = None

    def on_save_checkpoint(self, *arguments: Any, **keywords: Any) -> None:
        self._lap_start = None

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._waited += self._lap()
        self._samples += extract_batch_size(batch)

    def on_train_batch_end(self, *arguments: Any, **keywords: Any) -> None:
        self._trained += self._lap()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (seconds := self._waited + self._trained):
            return
        rate, share = self._samples * trainer.world_size / seconds, self._waited / seconds
        pl_module.log_dict({"images_per_second": rate, "data_wait_share": share}, sync_dist=True)
        if self._verbose:
            pl_module.print(
                f"epoch {trainer.current_epoch}: {rate:,.0f} images/s, "
                f"{share:.0%} of the time waiting for data"
            )
        self._samples, self._waited, self._trained = 0, 0.0, 0.0
