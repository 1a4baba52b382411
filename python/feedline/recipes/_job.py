"""The training loop, which is the same for every framework."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import feedline as fl
from feedline.recipes import _data, _schedule
from feedline.recipes._group import Group
from feedline.recipes._learners import Learner
from feedline.recipes._report import Report

_PROGRESS_SECONDS = 30


@contextlib.contextmanager
def _recording_signals() -> Iterator[list[int]]:
    """Records SIGTERM and SIGINT. A second SIGINT raises; SIGTERM does not, as launchers repeat it."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


class Job:
    """Trains and validates epoch by epoch, saving on a schedule and when a signal arrives."""

    def __init__(
        self,
        flags: argparse.Namespace,
        run: dict[str, Any],
        group: Group,
        learner: Learner,
        loaders: tuple[fl.Loader, fl.Loader],
        checkpoints: fl.Checkpoints,
        report: Report,
    ) -> None:
        self._flags, self._run, self._group, self._learner = flags, run, group, learner
        (self._training, self._validation), self._checkpoints, self._report = loaders, checkpoints, report
        #: Steps taken, and the figures of each epoch that has been validated.
        self.step = 0
        self.history: list[dict[str, Any]] = []
        #: This epoch's loss, correct predictions, samples, seconds and seconds waited, over all ranks.
        self._tally = np.zeros(5)
        self._seconds = self._waited = 0.0
        self._signals: list[int] = []
        self._saved_at = time.monotonic()

    def restore(self, state: dict[str, Any]) -> None:
        self._learner.restore(state)
        self._training.load_state_dict(state["loader"])
        self.step, self.history, self._tally = state["step"], state["history"], np.array(state["tally"])

    def _update_tally(self) -> None:
        """Adds every rank's work since the last call to the tally."""
        began, totals = time.perf_counter(), self._learner.take_totals()
        times = np.array([self._seconds + time.perf_counter() - began, self._waited]) / self._group.size
        self._tally += self._group.sum(np.concatenate([totals, times]))
        self._seconds = self._waited = 0.0
        self._check_finite(self._tally[0])

    def _check_finite(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise fl.StateError(
                f"the loss is {loss} by step {self.step}, so nothing more is saved. "
                "Start a run with a lower --lr"
            )

    def _save(self, metrics: dict[str, float] | None = None) -> None:
        ours = {"run": self._run, "step": self.step, "history": self.history, "tally": self._tally.tolist()}
        state = ours | {"loader": self._training.state_dict()} | self._learner.state()
        # Batch norm's statistics may differ between ranks, which `save` would warn of. Rank 0's will do.
        if self._group.rank == 0:
            self._checkpoints.save(self.step, state, metrics)
        self._saved_at = time.monotonic()

    def _poll_ranks(self) -> tuple[int, bool]:
        """Returns the signal that any rank has received, or 0, and whether a save is due on any rank."""
        is_due = time.monotonic() - self._saved_at > 60 * self._flags.save_minutes
        mine = [signal.SIGTERM in self._signals, signal.SIGINT in self._signals, is_due]
        terminated, interrupted, due = self._group.sum(np.array(mine, np.float32))
        return signal.SIGTERM if terminated else signal.SIGINT if interrupted else 0, bool(due)

    def _train_epoch(self) -> int:
        """Trains to the end of the epoch and returns 0, or stops early and returns the signal."""
        flags, steps = self._flags, len(self._training)
        step_start = shown_at = time.perf_counter()
        shown_step = self.step
        for batch in self._training:
            self._waited += time.perf_counter() - step_start
            lr = self._run["lr"] * _schedule.factor(flags.schedule, self.step, flags.epochs * steps)
            # Seeding each step makes dropout the same after a restart.
            seed = int(np.random.SeedSequence([flags.seed, self.step, self._group.rank]).generate_state(1)[0])
            images, labels, valid = batch
            self._learner.train(images, labels, valid, lr, seed)
            self.step += 1
            stop, due = self._poll_ranks()
            now = time.perf_counter()
            self._seconds += now - step_start
            if stop:
                return stop
            if self.step % steps and (due or (flags.save_steps and self.step % flags.save_steps == 0)):
                self._update_tally()
                self._save()
            if now - shown_at > _PROGRESS_SECONDS and self._group.rank == 0:
                rate = (self.step - shown_step) * self._training.global_batch_size / (now - shown_at)
                print(
                    f"step {self.step}/{flags.epochs * steps}: {rate:,.0f} images/s",
                    file=sys.stderr,
                    flush=True,
                )
                shown_at, shown_step = now, self.step
            step_start = time.perf_counter()
        return 0

    def _finish_epoch(self) -> int:
        """Validates, saves and reports, unless a signal comes first."""
        self._update_tally()
        totals = np.zeros((self._learner.devices, 3))
        for batch in self._validation:
            totals += _data.score(self._learner, *batch)
            if stop := self._poll_ranks()[0]:
                return stop
        loss, right, count, seconds, waited = self._tally.tolist()
        counts = {"epoch": len(self.history) + 1, "step": self.step, "samples": round(count)}
        trained = {"loss": loss / max(count, 1), "accuracy": right / max(count, 1)}
        speed = {"images_per_second": count / seconds, "data_wait_share": waited / seconds}
        validated = _data.summarise(totals, self._group)
        self._check_finite(validated["val_loss"])
        self.history.append(counts | trained | validated | speed)
        self._tally[:] = 0
        self._save(trained | {name: validated[name] for name in ("val_loss", "val_accuracy")})
        self._report.epoch(self.history[-1], self._flags.epochs)
        self._write_report()
        return 0

    def _write_report(self) -> None:
        grid = _data.draw_predictions(self._learner, self._validation.dataset, self._validation.batch_size)
        self._report.write(self.history, grid)

    def run(self) -> int:
        """Trains, and returns the signal that stopped it or 0. The last checkpoint is committed by then."""
        stop = 0
        with _recording_signals() as self._signals, self._checkpoints:
            if len(self.history) >= self._flags.epochs:
                # The job may have been killed between its last checkpoint and writing the report.
                self._write_report()
            while not stop and len(self.history) < self._flags.epochs:
                # A stop after an epoch's last step leaves only its validation to do.
                is_trained = self.step == (len(self.history) + 1) * len(self._training)
                stop = (0 if is_trained else self._train_epoch()) or self._finish_epoch()
            if stop:
                self._update_tally()
                self._save()
        return stop
