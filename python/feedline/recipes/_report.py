"""Prints a job's progress, and writes its log, metrics and pictures. Only rank 0 does either."""

import contextlib
import json
import sys
import time
from typing import Any

import feedline as fl
from feedline import _storage
from feedline._terminal import shown
from feedline.recipes import _curves


class Report:
    def __init__(self, folder: str, options: _storage.Options, is_first: bool, as_json: bool) -> None:
        self._folder, self._options, self._is_first = folder.rstrip("/"), options, is_first
        self._as_json, self._log = as_json, b""
        if is_first:
            with (
                contextlib.suppress(fl.NotFoundError),
                fl.open(f"{self._folder}/train.log", "rb", options) as file,
            ):
                self._log = file.read()

    def say(self, line: str) -> None:
        if self._is_first:
            line = shown(line)
            print(line, file=sys.stderr if self._as_json else sys.stdout, flush=True)
            self._log += f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n".encode(errors="replace")

    def epoch(self, stats: dict[str, Any], epochs: int) -> None:
        shares = ["-" if share is None else f"{share:.1%}" for share in stats["val_accuracy_by_rank"]]
        self.say(
            f"epoch {stats['epoch']}/{epochs}: loss {stats['loss']:.4f}, accuracy {stats['accuracy']:.1%}, "
            f"validation accuracy {stats['val_accuracy']:.1%} of {stats['val_samples']:,}"
            + (f" (by rank: {' '.join(shares)})" if len(shares) > 1 else "")
            + f", {stats['images_per_second']:,.0f} images/s, {stats['data_wait_share']:.0%} waiting for data"
        )

    def _put(self, name: str, content: bytes) -> None:
        if self._is_first:
            with fl.open(f"{self._folder}/{name}", "wb", self._options) as file:
                file.write(content)

    def write_log(self) -> None:
        self._put("train.log", self._log)

    def write(self, history: list[dict[str, Any]], predictions: bytes) -> None:
        self._put("metrics.json", json.dumps(history, indent=1).encode())
        self._put("curves.svg", _curves.draw(history).encode())
        self._put("predictions.png", predictions)
        self.write_log()

    def result(self, stats: dict[str, Any]) -> None:
        if self._is_first and self._as_json:
            print(json.dumps(stats), flush=True)
