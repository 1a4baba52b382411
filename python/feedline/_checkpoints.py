"""Saves and loads the checkpoints of a training run."""

import builtins
import dataclasses
import json
import math
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from feedline import _arguments, _at_exit, _native, _preemption, _sharded, _storage, _tree, _warnings
from feedline._errors import ArgumentError, ArgumentTypeError, Error
from feedline._frameworks import _collectives, _ranks, _shards, _tensors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What is known of a checkpoint without reading its tensors.

    Attributes:
        step: The step at which it was saved.
        metrics: The metrics that were saved with it.
        url: Its folder.
        bytes: Its size.
        abandoned: Whether the run was rolled back to an earlier step, and went on without this checkpoint.
    """

    step: int
    metrics: dict[str, float]
    url: str
    bytes: int
    abandoned: bool = False

    @staticmethod
    def _of(summary: dict[str, Any]) -> "Checkpoint":
        metrics = {name: math.nan if value is None else value for name, value in summary["metrics"].items()}
        return Checkpoint(
            metrics=metrics, **{name: summary[name] for name in ("step", "url", "bytes", "abandoned")}
        )


class Checkpoints:
    """A run's checkpoints, in a folder on any store. Each is there whole or not at all.

    A checkpoint stays if any of the three `keep_` rules keeps it, and with no rule all stay. The last one
    saved always stays. Leaving a `with` block waits for the last save, and lets another job save there.

    Saving a step below the latest rolls the run back, and the later checkpoints become abandoned: "latest",
    "best" and the rules ignore them, and they stay until `delete` or a save of their step. A rollback warns
    unless one loaded step shows where the job went back to. Saving a step's own state again with new metrics
    is not a rollback.

    Args:
        url: The run's folder.
        keep_last: Keep this many of the highest steps.
        keep_best: Keep this many of the best, by `metric`.
        keep_every: Keep the steps that are multiples of this.
        metric: The name in `metrics` that says which checkpoint is best.
        mode: "max" if a higher `metric` is better, or "min".
        storage_options: The endpoint, credentials and other settings of a remote store.
        rank: By default it comes from the framework or the launcher. Give 0 to a process that has a folder of
            its own.
        per_rank: Keep what differs between the ranks' states, such as random generators. Every rank must then
            call `save`. A state with sharded tensors is always saved so.
        timeout: The seconds for which such a save waits for the other ranks' parts.

    Attributes:
        loaded: The `Checkpoint` that `load` last read, or None.
    """

    def __init__(
        self,
        url: _arguments.PathLike,
        *,
        keep_last: int | None = None,
        keep_best: int | None = None,
        keep_every: int | None = None,
        metric: str | None = None,
        mode: str = "max",
        storage_options: _storage.Options = None,
        rank: int | None = None,
        per_rank: bool = False,
        timeout: float = 600,
    ) -> None:
        counts = {"keep_last": keep_last, "keep_best": keep_best, "keep_every": keep_every}
        retention = {
            **{name: _arguments.optional_int(name, count, 1) for name, count in counts.items()},
            "metric": None if metric is None else _arguments.text("metric", metric),
            "mode": _arguments.engine_choice("mode", mode, "metric_mode"),
        }
        self._metric, self._rank = metric, _arguments.optional_int("rank", rank)
        self._per_rank, self._timeout = bool(per_rank), _arguments.number("timeout", timeout)
        if not 0 < self._timeout < math.inf:
            raise ArgumentError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self._open(_arguments.path("url", url), json.dumps(retention), _storage.storage(storage_options))

    def _open(self, url: str, *settings: Any) -> None:
        self._engine = _native.Checkpoints(url, *settings)
        self._init_args, self._lock = (self._engine.url(), *settings), threading.RLock()
        self.loaded: Checkpoint | None = None
        self._listens = False

    def __getstate__(self) -> tuple[Any, ...]:
        return self._metric, self._rank, self._init_args, self._per_rank, self._timeout

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._metric, self._rank, init_args, *sharding = state
        self._per_rank, self._timeout = sharding or (False, 600)
        self._open(*init_args)

    def __repr__(self) -> str:
        return f"<feedline.Checkpoints at {self._engine.url()!r}>"

    def save(self, step: int, state: Any, metrics: Mapping[str, Any] | None = None) -> None:
        """Copies `state`, and returns while the copy is written in the background.

        `state` is nested dicts, lists and tuples of tensors and plain values, and `metrics` is a dict of
        numbers. The call first waits for the previous save. If that failed, its error is raised and this save
        is not made.

        With sharded tensors or `per_rank`, every rank must call it, and each writes its own part. Otherwise
        only rank 0 writes, and another warns, at a later `save` or `wait`, if its state was not the same.
        """
        step = _arguments.integer("step", step, bits=63)
        scores, flat = _scores(metrics), _tree.Flattened(state)
        (rank, has_peers), tensors = self._rank_and_peers(), flat.tensors().values()
        is_sharded = (self._per_rank and has_peers) or any(map(_shards.is_sharded, tensors))
        if rank != 0 and not is_sharded:
            _at_exit.wait_for(self._engine)
            for warning in self._engine.compare(step, flat.json, flat.each(_tensors.stored_bytes)):
                _warnings.warn(warning)
            return
        if scores and rank == 0 and self._metric is not None and self._metric not in scores:
            _warnings.warn(
                f"metrics has {list(scores)} but not {self._metric!r}, so this checkpoint cannot be the best"
            )
        with self._lock:
            _at_exit.claimed[self] = self._engine
            if is_sharded:
                _sharded.save(
                    self._engine,
                    self._group("saving on every rank"),
                    self.wait,
                    flat,
                    step,
                    scores,
                    self._timeout,
                )
                _at_exit.wait_for(self._engine)
            else:
                self.wait()
                _at_exit.wait_for(self._engine)
                copies = list(flat.each(_tensors.snapshot))
                self._engine.save(step, json.dumps(scores), flat.json, copies, has_peers)

    def exit_if_preempted(
        self, step: int, state: Callable[[], Any], metrics: Mapping[str, Any] | None = None
    ) -> None:
        """If any rank has had SIGTERM, saves `state()` as `step`, waits for that, and exits with 143.

        Every rank must call it at the same steps, on the main thread. From the first call until the end of a
        `with` block, the signal no longer ends the process by itself.
        """
        if not callable(state):
            raise ArgumentTypeError("state must be a function that returns the state, such as lambda: {...}")
        group, self._listens = _collectives.group("exit_if_preempted"), True
        if group.largest(int(_preemption.is_requested()))[0]:
            self.save(step, state(), metrics)
            self.wait()
            # A launcher kills the other ranks as soon as one has exited.
            group.largest(0)
            _preemption.settle()
            sys.exit(128 + signal.SIGTERM)

    def _group(self, purpose: str) -> _collectives.Group:
        group = _collectives.group(purpose)
        if self._rank is not None and (self._rank, group.size) != (0, 1):
            raise ArgumentError(f"{purpose} takes all ranks and one folder. Leave rank= out")
        return group

    def _rank_and_peers(self) -> tuple[int, bool]:
        """This process's rank, and whether there may be others."""
        if self._rank is not None:
            return self._rank, True
        rank, world_size = _native.find_rank(None, None, _ranks.from_frameworks())
        return rank, world_size > 1

    def delete(self, step: int) -> None:
        """Removes the checkpoint of `step`, even if abandoned or damaged. Only rank 0 acts."""
        step = _arguments.integer("step", step, bits=63)
        if self._rank_and_peers()[0] == 0:
            with self._lock:
                self.wait()
                self._engine.delete(step)

    def wait(self) -> None:
        """Returns once the last save is committed, or raises the error that it failed with."""
        with self._lock:
            try:
                found = self._engine.wait()
            except Error:
                # The caller learns of the failure here. After an interrupt, though, the save stays pending.
                _at_exit.pending.discard(self._engine)
                raise
            _at_exit.pending.discard(self._engine)
        for warning in found:
            _warnings.warn(warning)

    def list(self) -> builtins.list[Checkpoint]:
        """Returns the checkpoints in the order of their steps, including abandoned ones."""
        summaries = json.loads(self._engine.summaries())
        return [Checkpoint._of(summary) for summary in summaries if summary["problem"] is None]

    def steps(self) -> builtins.list[int]:
        """Returns the step of each checkpoint in `list()`."""
        return [checkpoint.step for checkpoint in self.list()]

    def load(self, which: str | int = "latest", output: str | None = None, *, like: Any = None) -> Any:
        """Reads and verifies a checkpoint. Returns its state, or None if the run has no checkpoint.

        `loaded` then tells its step and metrics. A folder that holds only another tool's checkpoints gives a
        warning, or an error if they are distributed ones.

        Args:
            which: "latest", "best" (by `metric`) or a step.
            output: The kind of tensors to return: "numpy", "torch", "jax", "mindspore", or "saved" for the
                framework that each came from. By default "numpy", or with `like` "saved".
            like: A state with DTensors or JAX arrays. The tensors under the same keys are sharded as those
                are, and only this rank's shards are read. Every rank must then call `load`.
        """
        step = 0 if isinstance(which, str) else _arguments.integer("which", which)
        kind = _arguments.choice("which", which, "latest", "best") if isinstance(which, str) else "step"
        output = ("numpy" if like is None else "saved") if output is None else output
        if _arguments.choice("output", output, *_tensors.FRAMEWORKS, "saved") != "saved":
            _tensors.converter(output)
        self.loaded = None
        layouts, warnings = dict(_tree.laid_out(like)), []
        regions = {name: (list(one.shape), _shards.regions(one)) for name, one in layouts.items()}
        rank, ranks = (self._rank, 1) if self._rank is not None else _ranks.known()
        wanted = json.dumps({"rank": rank, "ranks": ranks, "regions": regions, "is_compared": bool(layouts)})

        def read(kind: str, step: int) -> Any:
            found, more = self._engine.load(kind, step, wanted)
            warnings.extend(more)
            return found

        found = (
            _sharded.load_together(self._group("load(like=...)"), read, kind, step)
            if layouts
            else read(kind, step)
        )
        for warning in warnings:
            _warnings.warn(warning)
        if found is None:
            return None
        summary, state, tensors = found
        self.loaded = Checkpoint._of(json.loads(summary))
        return _tree.restore(state, tensors, layouts, output, self.loaded.url)

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self.wait()
        finally:
            self._engine.release()
            if self._listens:
                _preemption.stop_listening()


def _scores(metrics: Mapping[str, Any] | None) -> dict[str, float | None]:
    try:
        numbers = {
            name: float(getattr(value, "item", lambda value=value: value)())
            for name, value in (metrics or {}).items()
        }
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise ArgumentTypeError(
            'metrics must be a dict of single numbers, such as {"accuracy": 0.9}'
        ) from None
    return {
        _arguments.text("a metric's name", name): value if math.isfinite(value) else None
        for name, value in numbers.items()
    }
