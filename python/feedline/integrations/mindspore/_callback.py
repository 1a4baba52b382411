"""A callback for `Model.train` that keeps the best checkpoint and a periodic one."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import mindspore

from feedline import _arguments, _loader, _native, _storage, _warnings
from feedline._errors import ArgumentError, NotFoundError, StateError
from feedline._frameworks import _ranks
from feedline.integrations.mindspore._files import load_checkpoint, save_checkpoint

#: The entry of a `.ckpt` file that holds our JSON. `docs/formats.md` describes it.
_NOTE, _VERSION = "feedline", 1


class KeepCheckpoints(mindspore.train.Callback):  # type: ignore[misc]
    """A callback that keeps `best.ckpt`, the network at its best, and `auto-save.ckpt`, for `resume`.

    Args:
        url: A folder on any store. Each file is replaced whole or not at all, by rank 0.
        evaluate: Called after each epoch, to get a score or a dict of them. By default the scores are those
            of `Model.fit`.
        metric: Which score of several says what is best.
        mode: "max" if a higher score is better, or "min".
        every: Epochs between writes of `auto-save.ckpt`. The last epoch writes it too.
        every_steps: Also write it within an epoch, at this interval of steps.
        storage_options: The endpoint, credentials and other settings of a remote store.

    Attributes:
        best: The best score so far, including that of a `best.ckpt` from an earlier job.
    """

    def __init__(
        self,
        url: _arguments.PathLike,
        evaluate: Callable[[], Any] | None = None,
        *,
        metric: str | None = None,
        mode: str = "max",
        every: int = 10,
        every_steps: int | None = None,
        storage_options: _storage.Options = None,
    ) -> None:
        super().__init__()
        self._folder, self._options = _arguments.path("url", url).rstrip("/"), storage_options
        self._evaluate, self._metric = evaluate, metric
        self._sign = 1 if _arguments.engine_choice("mode", mode, "metric_mode") == "max" else -1
        self._every = _arguments.integer("every", every, 1)
        self._every_steps = _arguments.optional_int("every_steps", every_steps, 1)
        self.best: float | None = None
        #: The epoch of a `best.ckpt` from an earlier job, until this job matches its score.
        self._inherited: int | None = None

    def _read(self, name: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
        url = f"{self._folder}/{name}"
        try:
            parameters = load_checkpoint(url, storage_options=self._options)
        except NotFoundError:
            return None
        note = json.loads(parameters.pop(_NOTE, "{}"))
        if note.get("version") != _VERSION:
            raise StateError(
                f"{url}: another program or a newer feedline wrote it. Move it, or use another folder"
            )
        return parameters, note

    def _write(self, name: str, cell: Any, **note: Any) -> None:
        if _native.find_rank(None, None, _ranks.from_frameworks())[0] == 0:
            entry = {_NOTE: json.dumps({"version": _VERSION, **note})}
            save_checkpoint(cell, f"{self._folder}/{name}", self._options, append_dict=entry)

    def resume(self, model: Any, loader: _loader.Loader | None = None) -> int:
        """Restores `model`, its optimiser and `loader` from any auto-save, and returns `initial_epoch`."""
        if (found := self._read("auto-save.ckpt")) is None:
            if file := _storage.store(self._options).foreign_checkpoint(self._folder, "best.ckpt"):
                _warnings.warn(
                    f"{self._folder} has no auto-save.ckpt, so training starts afresh, but {file} looks like "
                    "another tool's checkpoint. To go on from that, load it yourself, as with "
                    "load_checkpoint. To start afresh, use another folder"
                )
            return 0
        parameters, note = found
        if loader is not None and note["loader"] is not None:
            loader.load_state_dict(note["loader"])
        if missing := mindspore.load_param_into_net(model.train_network, parameters)[0]:
            raise StateError(
                f"{self._folder}/auto-save.ckpt lacks {missing[:5]}. It is another model's, "
                "so use another folder"
            )
        return int(note["epoch"])

    def on_train_begin(self, run_context: Any) -> None:
        found = self._read("best.ckpt")
        self._inherited = found[1]["epoch"] if found and found[1]["score"] != self.best else None
        self.best = None if found is None else found[1]["score"]

    def _auto_save(self, run: Any, epochs_done: int) -> None:
        state = run.train_dataset.state_dict() if isinstance(run.train_dataset, _loader.Loader) else None
        self._write("auto-save.ckpt", run.train_network, epoch=epochs_done, loader=state)

    def on_train_step_end(self, run_context: Any) -> None:
        run = run_context.original_args()
        if self._every_steps and isinstance(run.train_dataset, _loader.Loader):
            # Step 0 means that the epoch has just ended, and is saved after its evaluation.
            step = run.train_dataset.state_dict()["step"]
            if step and step % self._every_steps == 0:
                self._auto_save(run, run.cur_epoch_num - 1)

    def _score(self, run: Any) -> float | None:
        scores = self._evaluate() if self._evaluate else run.get("eval_results")
        if isinstance(scores, Mapping):
            names = (
                [name for name in scores if name != "eval_loss"] if self._metric is None else [self._metric]
            )
            if len(names) != 1 or names[0] not in scores:
                raise ArgumentError(f"the scores are {list(scores)}. Name one of them as metric=")
            scores = scores[names[0]]
        return None if scores is None or math.isnan(scores) else float(scores)

    def _check_inherited(self, run: Any, score: float | None) -> None:
        """Warns if the epoch that wrote `best.ckpt` has been trained again, with a worse result."""
        if self._inherited is None or self.best is None or score is None:
            return
        if self._sign * score >= self._sign * self.best:
            self._inherited = None
        elif run.cur_epoch_num == min(self._inherited, run.epoch_num):
            _warnings.warn(
                f"{self._folder}/best.ckpt is from epoch {self._inherited} of work that this job did not "
                f"resume. It stays until an epoch beats its score of {self.best:g}. For the best of this job "
                "alone, move it away before the job starts"
            )

    def on_train_epoch_end(self, run_context: Any) -> None:
        run = run_context.original_args()
        score = self._score(run)
        if score is not None and (self.best is None or self._sign * score > self._sign * self.best):
            self.best = score
            self._write("best.ckpt", run.network, epoch=run.cur_epoch_num, score=score)
        if run.cur_epoch_num % self._every == 0 or run.cur_epoch_num == run.epoch_num:
            self._auto_save(run, run.cur_epoch_num)
        self._check_inherited(run, score)
