"""A Lightning data module that makes loaders from datasets."""

import os
from typing import Any

from lightning.pytorch import LightningDataModule

from feedline import _native
from feedline._dataset import Dataset
from feedline._loader import Loader


class DataModule(LightningDataModule):
    """Makes a `Loader` for each dataset that is given, with the trainer's rank and torch's tensors.

    The other keywords are `Loader`'s. Only the training loader is shuffled, and only it may drop its last
    batch.
    """

    def __init__(
        self,
        train: Dataset | None = None,
        val: Dataset | None = None,
        test: Dataset | None = None,
        predict: Dataset | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._datasets = {"train": train, "val": val, "test": test, "predict": predict}
        self._options = {"shuffle": True, "output": "torch", **options}
        # Lightning treats a hook that is None as not implemented.
        for stage, data in self._datasets.items():
            if data is None:
                setattr(self, f"{stage}_dataloader", None)

    def _loader(self, stage: str) -> Loader:
        data: Any = self._datasets[stage]
        options = dict(self._options)
        if stage != "train":
            options["shuffle"] = False
            if options.get("last_batch") == "drop":
                del options["last_batch"]
        if self.trainer is not None and "world_size" not in options:
            options |= {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}
        # Lightning's own launcher does not tell its processes how many share the machine.
        if (
            self.trainer is not None
            and "LOCAL_WORLD_SIZE" not in os.environ
            and "SLURM_STEP_ID" not in os.environ
        ):
            options.setdefault("threads", max(1, _native.share_of_cores() // self.trainer.num_devices))
        return Loader(data, **options)

    def train_dataloader(self) -> Loader:
        """Returns a new loader of the training data."""
        return self._loader("train")

    def val_dataloader(self) -> Loader:
        """Returns a new loader of the validation data."""
        return self._loader("val")

    def test_dataloader(self) -> Loader:
        """Returns a new loader of the test data."""
        return self._loader("test")

    def predict_dataloader(self) -> Loader:
        """Returns a new loader of the prediction data."""
        return self._loader("predict")
