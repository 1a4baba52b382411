"""Tracks a loader's position, also in the passes that the engine cannot count: workers' and cycles'."""

import contextlib
import dataclasses
import json
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from feedline import _native, _warnings
from feedline._errors import ArgumentError, ClosedError
from feedline._frameworks import _workers


@dataclasses.dataclass
class Progress:
    """How far a pass has come. It is stale once the loader seeks or leaves that epoch."""

    seeks: int
    epoch: int
    step: int


class Position:
    """Keeps the engine's cursor in step with the workers' shared epoch and with passes counted in Python."""

    def __init__(self, engine: _native.Loader, epochs: _workers.SharedEpoch, shuffle: bool) -> None:
        self._engine, self._epochs, self._shuffle = engine, epochs, shuffle
        self._synced_epoch, self._made_in_worker = epochs.current(), _workers.worker() is not None
        self._repeats = _warnings.Repeats(
            engine.epoch,
            "To go on from loop to loop, iterate over loader.cycle(); for a new order, call loader.set_epoch",
        )
        #: `seeks` counts the moves by `set_epoch` or by a loaded state, and `loads` only the latter.
        self.seeks = self.loads = 0
        #: The progress of the pass that gave the latest batch, if the engine did not count that pass.
        self.reached: Progress | None = None
        #: The progress of a cycle's latest pass.
        self.cycled: Progress | None = None
        #: The cycle that made that pass, unless it has been closed.
        self.cycle: weakref.ref[Cycle] | None = None
        #: A reference that dies when the latest pass ends or is dropped.
        self._loop: weakref.ref[Callable[[int], None]] | None = None
        self._loaded_in_worker = False

    def worker(self) -> tuple[int, int] | None:
        """The worker's id and the worker count, if a `DataLoader` copied the loader into this process."""
        return None if self._made_in_worker else _workers.worker()

    def epoch(self) -> int:
        """Synchronises the epoch between the engine and the workers, and returns it."""
        if (shared := self._epochs.current()) != self._synced_epoch or self.worker():
            self._engine.set_epoch(shared)
        elif self._engine.epoch() != shared:
            self._epochs.set(self._engine.epoch())
        self._synced_epoch = self._engine.epoch()
        return self._synced_epoch

    def first_step(self) -> int:
        """The step at which the next pass begins."""
        self.epoch()
        return self._engines_first_step()

    def _engines_first_step(self) -> int:
        return int(json.loads(loaded)["step"]) if (loaded := self._engine.loaded_state()) else 0

    @contextlib.contextmanager
    def at(self, epoch: int, step: int) -> Iterator[None]:
        """Makes a pass that starts inside this block begin at `step`. Later passes are not affected."""
        self._engine.set_epoch(epoch)
        if step == (first := self._engines_first_step()):
            yield
            return
        here = json.loads(self._engine.state(0))
        self._engine.load_state(json.dumps(here | {"step": step}))
        try:
            yield
        finally:
            self._engine.load_state(json.dumps(here | {"step": first}))

    def is_current(self, progress: Progress) -> bool:
        return (progress.seeks, progress.epoch) == (self.seeks, self.epoch())

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch():
            self.seeks += 1
            self._epochs.set(epoch)
        if self.reached and not self.is_current(self.reached):
            self.reached = None
        if self._epochs.uncounted() != epoch:
            self._epochs.mark_counted()
        self._engine.set_epoch(self.epoch())
        self._repeats.forget()
        self._epochs.publish(self._engine.loaded_state() or "")

    def load(self, state: str, strict: bool = True) -> None:
        (self._engine.load_state if strict else self._engine.adapt_state)(state)
        self._epochs.set(self._engine.epoch())
        self._synced_epoch, self.reached = self._engine.epoch(), None
        self.seeks, self.loads = self.seeks + 1, self.loads + 1
        self._repeats.forget()
        self._loaded_in_worker = self.worker() is not None
        self._epochs.publish(self._engine.loaded_state() or "")

    def follow_main_process(self) -> None:
        """In a persistent worker, loads the state that the main process has loaded since starting it."""
        if not self._loaded_in_worker and (state := self._epochs.published()):
            self._engine.load_state(state)

    def state(self, step: int | None) -> dict[str, Any]:
        """The engine's state, advanced by the passes that the engine did not count."""
        state: dict[str, Any] = json.loads(self._engine.state(step))
        uncounted = None if self.worker() else self._epochs.uncounted()
        if uncounted is not None and step is None:
            _warnings.warn(
                "this state may be wrong: worker processes read this loader, and it cannot tell how many of "
                "their batches you have had. Call state_dict(step=n) with the number used in this epoch, or "
                "use a plain DataLoader(loader, batch_size=None), or save a StatefulDataLoader's own state"
            )
        elif uncounted is not None and step:
            return self._moved(state, uncounted, step)
        elif self.reached and step != 0:
            state = self._moved(state, self.reached.epoch, step or self.reached.step)
        return self._following_cycle(state) if step is None else state

    def _following_cycle(self, state: dict[str, Any]) -> dict[str, Any]:
        """The state of the cycle if one is under way, and otherwise `state`, which is the latest pass's."""
        progress = self.cycled
        if self.cycle is None or progress is None or progress.seeks != self.seeks:
            return state
        cycled = self._moved(state, progress.epoch, progress.step)
        is_kept, is_in_loop = self.cycle() is not None, bool(self._loop and self._loop())
        if cycled["epoch"] != self.epoch() or (is_in_loop and not is_kept):
            return state
        # No warning for a peek at one batch, or for a loop left while the cycle is kept: an evaluation.
        if state["step"] > max(cycled["step"], 1) and (is_in_loop or not is_kept):
            _warnings.warn(
                f"this state follows loader.cycle(), at step {cycled['step']}, and not the loop over the "
                f"loader that has come to step {state['step']}. To save that loop's position, close() the "
                "cycle first. If the loop only evaluates, give it a loader of its own"
            )
        return cycled

    def _moved(self, state: dict[str, Any], epoch: int, step: int) -> dict[str, Any]:
        ended = step >= self._engine.steps()
        return state | {"epoch": epoch + ended, "step": 0 if ended else step}

    def begin(self) -> Callable[[int], None]:
        """Records a new pass. Returns the callback that takes its length if it is abandoned."""
        self.epoch()
        self._epochs.mark_counted()
        abandoned, before = self._repeats.begin(), self.reached

        def dropped(length: int) -> None:
            # Peeking at one batch in the middle of another pass must not disturb that pass's position.
            if length == 1 and before and self.is_current(before):
                self.reached = before
            if self._shuffle:
                abandoned(length)

        self._loop = weakref.ref(dropped)
        return dropped

    def advance(self, progress: Progress) -> None:
        """Counts a batch of a pass that the engine does not count."""
        progress.step += 1
        ended = progress.step >= self._engine.steps()
        if progress.seeks == self.seeks and self.epoch() - progress.epoch in (0, ended):
            self.reached = progress
            if ended:
                self._engine.set_epoch(progress.epoch + 1)
                self.epoch()

    def pass_from(self, step: int, batches: Iterable[Any]) -> "CountedPass":
        """Starts a pass at `step` of this epoch, over `batches`, which is the loader or wraps it."""
        # However short it turns out, this pass is neither a peek nor a loop that repeats itself.
        epoch, self.reached = self.epoch(), None
        self._repeats.forget()
        with self.at(epoch, step):
            # A pass takes the loader's position only when it is asked for a batch.
            source = iter(batches)
            head = [next(source)]
        self._repeats.forget()
        return CountedPass(self, Progress(self.seeks, epoch, step), self._engine.steps(), source, head)


class CountedPass:
    """Yields the rest of an epoch, from `head` and then `source`, and advances the position with it."""

    def __init__(
        self,
        position: Position,
        progress: Progress,
        steps: int,
        source: Iterator[Any],
        head: Iterable[Any] = (),
    ) -> None:
        self._source, self._head, self._position, self._steps = source, list(head), position, steps
        self.progress = progress

    def __iter__(self) -> "CountedPass":
        return self

    def __next__(self) -> Any:
        if self.progress.step >= self._steps:
            # Exhausting the source lets it clean up.
            next(self._source, None)
            raise StopIteration
        batch = self._head.pop() if self._head else next(self._source)
        self._position.advance(self.progress)
        return batch

    def __len__(self) -> int:
        return self._steps

    def __getattr__(self, name: str) -> Any:
        """Forwards to the `DataLoader`'s iterator, whose attributes some programs use."""
        return getattr(self._source, name)


class Cycle:
    """The endless iterator of `Loader.cycle`, which starts where the last cycle stopped."""

    def __init__(self, position: Position, batches: Iterable[Any]) -> None:
        self._position, self._batches = position, batches
        self._pass: CountedPass | None = None
        self._is_closed, self._lock = False, threading.Lock()

    def __iter__(self) -> "Cycle":
        return self

    def __next__(self) -> Any:
        if self._is_closed:
            raise ClosedError("this iterator was closed. Call loader.cycle() for a new one")
        with self._lock:
            position, progress = self._position, self._position.cycled
            continues = progress is not None and position.is_current(progress)
            if self._pass is None or self._pass.progress is not progress or not continues:
                step = progress.step if progress and continues else position.first_step()
                self._pass = self._next_pass(step)
            return next(self._pass)

    def _next_pass(self, step: int) -> CountedPass:
        if self._position.worker():
            raise ArgumentError(
                "a DataLoader's workers cannot share loader.cycle(). Give the DataLoader the loader itself, "
                "and loop over that again for each epoch"
            )
        if self._pass is not None and self._pass.progress.step == len(self._pass):
            next(self._pass, None)
        self._pass = None
        opened = self._position.pass_from(step, self._batches)
        self._position.cycled, self._position.cycle = opened.progress, weakref.ref(self)
        return opened

    def close(self) -> None:
        """Stops reading. A new `loader.cycle()` goes on from here."""
        self._is_closed, self._pass = True, None
        if self._position.cycle and self._position.cycle() is self:
            self._position.cycle = None
