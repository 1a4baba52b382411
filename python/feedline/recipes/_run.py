"""Describes a run, and checks that a folder belongs to it and is writable. See `docs/formats.md`."""

import argparse
import uuid
from typing import Any

import feedline as fl
from feedline import _storage

VERSION = 1
#: The flags that define a run. The others may change when it is restarted.
_DEFINING = ["framework", "model", "image_size", "augment", "split", "seed"]
_DEFINING += ["optimizer", "lr", "scale_lr", "schedule", "momentum", "weight_decay", "pretrained"]
METRIC = "val_accuracy"


def describe(flags: argparse.Namespace, classes: list[str], data: list[str], timm: Any) -> dict[str, Any]:
    """The description that is saved in each checkpoint.

    `data` has the two datasets' fingerprints, and `timm` is None unless the model is timm's.
    """
    return {
        "version": VERSION,
        "flags": {name: getattr(flags, name) for name in _DEFINING},
        "classes": classes,
        "data": data,
        "timm": timm,
    }


def load(checkpoints: fl.Checkpoints, which: str | int, output: str, remedy: str) -> dict[str, Any] | None:
    """A checkpoint that `feedline train` wrote, or None if there is no checkpoint at all."""
    state = checkpoints.load(which, output)
    if checkpoints.loaded is None:
        return None
    run = state.get("run") if isinstance(state, dict) else None
    if not (isinstance(run, dict) and {"version", "flags"} <= set(run)):
        raise fl.ArgumentError(
            f"{checkpoints.loaded.url}: it is another run's, not one of `feedline train`. {remedy}"
        )
    if run["version"] != VERSION:
        raise fl.StateError(
            f"{checkpoints.loaded.url}: the run has version {run['version']}. Upgrade feedline"
        )
    return dict(state)


def check_same(url: str, saved: dict[str, Any], ours: dict[str, Any]) -> None:
    theirs = {"pretrained": False} | saved["flags"]
    differences = [
        f"--{name} {theirs[name]}, not {value}"
        for name, value in ours["flags"].items()
        if theirs[name] != value
    ]
    if not differences and (saved["data"], saved["classes"]) != (ours["data"], ours["classes"]):
        differences = ["other data or classes"]
    if differences:
        raise fl.ArgumentError(
            f"{url}: it holds the checkpoints of another run, with {'; '.join(differences)}. "
            "Repeat that run's flags to go on with it, or choose another --train_url"
        )


def check_writable(flag: str, folder: str, options: _storage.Options) -> None:
    """Writes a file in `folder` and removes it, since pruning checkpoints needs both permissions."""
    probe = f"{folder.rstrip('/')}/.feedline-probe-{uuid.uuid4().hex}"
    try:
        with fl.open(probe, "wb", options):
            pass
        _storage.store(options).remove([probe])
    except fl.Error as error:
        raise type(error)(f"{flag} cannot be written: {error}") from error
