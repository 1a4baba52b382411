"""Opens a job's datasets, and validates a model on them."""

import argparse
from typing import Any

import numpy as np

import feedline as fl
from feedline import _commands
from feedline.recipes import _augment
from feedline.recipes._group import Group
from feedline.recipes._learners import Learner

_SHOWN = 36


def open_both(
    flags: argparse.Namespace, statistics: _augment.Statistics
) -> tuple[fl.Dataset, fl.Dataset, list[str]]:
    """Returns the training and validation datasets, of (image, label, valid), and the class names."""

    def opened(
        source: list[str], image: fl.Image, classes: list[str] | None, split: str | None
    ) -> fl.Dataset:
        return fl.Dataset(
            source,
            (image, fl.Int("cls"), fl.Valid()),
            storage_options=_commands.storage_options(flags),
            cache=flags.cache,
            format=flags.format,
            split=split,
            config=flags.config,
            root=flags.root,
            columns=flags.columns,
            classes="numbers" if classes == ["numbers"] else classes,
            label=flags.one_hot or flags.label,
            encoding=flags.encoding,
            saved_table=flags.saved_table,
        )

    training = opened(
        flags.data_url,
        _augment.for_training(flags.augment, flags.image_size, statistics),
        flags.classes,
        flags.data_split,
    )
    if len(classes := training.classes) < 2:
        raise fl.ArgumentError(
            f"--data_url has {len(classes)} classes. Give class folders, a label list, "
            "or shards with a cls member"
        )
    image = _augment.for_evaluation(flags.augment, flags.image_size, statistics)
    if flags.val_url or flags.val_split:
        return training, opened(flags.val_url or flags.data_url, image, classes, flags.val_split), classes
    # A split depends on the samples and the seed alone, so its parts are the same whatever the fields.
    held_out = len(training) - round(len(training) * flags.split)
    if not 0 < held_out < len(training):
        raise fl.ArgumentError(
            f"--split {flags.split} of {len(training)} samples leaves one part empty. Change it"
        )
    counts = [len(training) - held_out, held_out]
    validation = opened(flags.data_url, image, flags.classes, flags.data_split).split(counts, flags.seed)[1]
    return training.split(counts, flags.seed)[0], validation, classes


def identity(data: fl.Dataset) -> str:
    """The dataset's fingerprint, as a loader's state records it."""
    return str(fl.Loader(data, 1, world_size=1).state_dict()["dataset"])


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def score(learner: Learner, images: Any, labels: Any, valid: Any) -> Any:
    """Sums the loss, the correct predictions and the count over the valid rows, for each device."""
    scores = log_softmax(learner.logits(learner.place(images)))
    if (beyond := labels[(labels < 0) | (labels >= scores.shape[1])]).size:
        raise fl.DataError(
            f"a validation label is {beyond[0]}, but training has {scores.shape[1]} classes. Mend it"
        )
    rows = np.stack([-scores[np.arange(len(labels)), labels], scores.argmax(1) == labels, valid], 1)
    return np.where(valid[:, None], rows, 0).reshape(learner.devices, -1, 3).sum(1)


def summarise(totals: Any, group: Group) -> dict[str, Any]:
    """Computes the validation metrics from each rank's sum of what `score` returned."""
    each = group.gather(totals)
    loss, right, count = each.sum(0).tolist()
    return {
        "val_loss": loss / max(count, 1),
        "val_accuracy": right / max(count, 1),
        "val_samples": round(count),
        "val_accuracy_by_rank": [right / count if count else None for _, right, count in each.tolist()],
    }


def draw_predictions(learner: Learner, data: fl.Dataset, rows: int) -> bytes:
    """Draws a grid of evenly spaced samples. Every rank must call it, as the model may use collectives."""
    shown = data.select(np.unique(np.linspace(0, len(data) - 1, _SHOWN).astype(int)))
    loader = fl.Loader(shown, rows, world_size=1, last_batch="pad", on_error="skip", max_skipped=_SHOWN)
    guesses = np.concatenate([learner.logits(learner.place(images)).argmax(1) for images, _, _ in loader])
    return shown.preview(count=_SHOWN, size=128, predictions=guesses[: len(shown)])
