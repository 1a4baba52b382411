"""The loader: one rank's batches, epoch after epoch."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline import _arguments, _files, _image_cache, _native, _storage, _warnings
from feedline._dataset import Dataset
from feedline._errors import ArgumentError, ArgumentTypeError, StateError
from feedline._iterator import BatchIterator
from feedline._position import CountedPass, Cycle, Mark, Position
from feedline._stage import Stage
from feedline.integrations import _install, _outputs, _ranks, _workers


@dataclasses.dataclass(frozen=True, kw_only=True)
class Skipped:
    """A bad sample that a stand-in replaced, and where it was first met."""

    url: str
    key: str
    error: str
    epoch: int
    step: int


class Sampler:
    """`set_epoch`, where Lightning and code written for `DistributedSampler` look for it."""

    def __init__(self, position: Position) -> None:
        self._position = position

    def set_epoch(self, epoch: int) -> None:
        self._position.set_epoch(_arguments.whole("epoch", epoch))


class Loader(_workers.Streamed):
    """Batches of `data`, in an order that the data, seed, epoch and global batch size alone decide.

    Args:
        batch_size: Rows on each rank. Give this or `global_batch_size`.
        global_batch_size: Rows over all ranks. With it, a job resumes on any number of ranks that divides it.
        rank, world_size: By default from the framework or the launcher.
        threads: Decode threads. By default this rank's share of the cores.
        last_batch: "short", "drop" or "pad". With "short", a rank that would get nothing gets one
            padding row.
        on_error: "raise", or "skip" to put a stand-in in a bad sample's place and list it in `skipped`.
        output: "numpy", "torch", "jax" or "mindspore".
        device: For torch, a device. For JAX, a device, a list of them to shard over, or a sharding.
        block_size: Neighbouring samples that are shuffled as one block; 1 is a full shuffle.
        memory_limit: Memory for bytes that are fetched ahead, those on their way included; more go to
            disk. The default is 2 GiB.
        max_skipped: Bad samples that this rank may skip in an epoch. By default 1% of its share, and
            at least 10.
        prefetch: Batches to decode ahead. By default 2, or more if they are small, or with one or two
            threads only one of 32 MiB or more.
        image_cache: An `fl.ImageCache`, to decode each picture only once. It shrinks them first.
        trace: Record a timeline, for `save_trace`.
    """

    #: Lightning reads this of anything that has a `sampler`.
    batch_sampler = None

    def __init__(
        self,
        data: Dataset,
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        last_batch: str = "short",
        on_error: str = "raise",
        output: str = "numpy",
        device: Any = None,
        block_size: int | None = None,
        memory_limit: int | None = None,
        max_skipped: int | None = None,
        prefetch: int | None = None,
        image_cache: _image_cache.ImageCache | None = None,
        trace: bool = False,
    ) -> None:
        if not isinstance(data, Dataset):
            raise ArgumentTypeError(f"data must be a feedline.Dataset, not a {type(data).__name__}")
        if (batch_size is None) == (global_batch_size is None):
            raise ArgumentError("give exactly one of batch_size (per rank) and global_batch_size")
        if batch_size is None:
            size = {"global": _arguments.whole("global_batch_size", global_batch_size, 1)}
        else:
            size = {"per_rank": _arguments.whole("batch_size", batch_size, 1)}
        # The keys are the fields of the engine's `LoaderOptions`.
        options = {
            "batch_size": size,
            "shuffle": bool(shuffle),
            "seed": _arguments.whole("seed", seed),
            "rank": _arguments.optional_whole("rank", rank),
            "world_size": _arguments.optional_whole("world_size", world_size, 1),
            "threads": _arguments.optional_whole("threads", threads, 1),
            "last_batch": _arguments.choice("last_batch", last_batch, "short", "drop", "pad"),
            "on_error": _arguments.choice("on_error", on_error, "raise", "skip"),
            "block_size": _arguments.optional_whole("block_size", block_size, 1),
            "memory_limit": _arguments.optional_whole("memory_limit", memory_limit),
            "max_skipped": _arguments.optional_whole("max_skipped", max_skipped),
            "prefetch": _arguments.optional_whole("prefetch", prefetch, 1),
            "image_cache": _image_cache.spec(image_cache),
            "trace": bool(trace),
        }
        self._build(data, options, output, device, _workers.Epochs())

    def _build(
        self, data: Dataset, options: dict[str, Any], output: str, device: Any, epochs: _workers.Epochs
    ) -> None:
        self._made_from, samples = (data, options, output, device), data._engine
        self._stage = Stage(data._engine, data._schemas)
        self._convert: _outputs.Convert
        if _outputs.is_cuda(output, device):
            from feedline.integrations import _cuda

            # A quarter of the bytes then cross to the GPU, unless a function of the user's needs the floats.
            samples, tonings = (samples, "[]") if self._stage.maps else samples.untoned()
            self._convert = _cuda.Uploader(device, tonings)
        else:
            self._convert = _outputs.converter(output, device)
        self._detects_rank = options["rank"] is None or options["world_size"] is None
        self._detects_world = options["world_size"] is None
        reports = _ranks.reports() if self._detects_rank else []
        self._engine = _native.Loader(samples, json.dumps(options), reports)
        self._warned = {"padding"} if data._schemas[0].marks_padding else set()
        self._epochs, self._position = epochs, Position(self._engine, epochs, options["shuffle"])
        self.sampler = Sampler(self._position)
        _install.register(self)

    def _placed(self) -> _native.Loader:
        """The engine, told of any process group that has been joined since this loader was made."""
        if self._detects_rank:
            reports = _ranks.reports() + (self._epochs.reports if self._position.worker() else [])
            self._engine.observe(reports)
        self._position.epoch()
        return self._engine

    def _check_ranks(self) -> None:
        """Objects if the ranks' shares are not going to add up to the data."""
        has_workers_rank = not self._detects_world and _workers.worker() and not self._position.worker()
        if not has_workers_rank:
            _install.refuse_second_sharding(lambda: self.world_size)
        if self._detects_world and not _workers.worker():
            # What a framework says is final, so the launcher's variables matter only without one.
            warning = self._spmd_warning() if _ranks.reports() else self._engine.rank_warning()
            if warning:
                self._warn_once("ranks", warning)

    def _spmd_warning(self) -> str | None:
        return _ranks.spmd_warning()

    def __len__(self) -> int:
        """Batches in a whole epoch, the same on every rank."""
        return self._placed().steps()

    def __iter__(self) -> Iterator[Any]:
        """A pass to the end of the current epoch. It has no effect until a batch is asked for.

        The epoch advances when its last batch is handed out. After an abandoned pass, the next one
        begins where that one did; `cycle` goes on instead.
        """
        if worker := self._position.worker():
            return self._share(*worker)
        return BatchIterator(self._engine.new_pass(0, 1), self._placed, self._finish, self._begin)

    def cycle(self) -> Iterator[Any]:
        """One endless iterator over epoch after epoch, for `zip`, `islice` and `next`.

        `state_dict` follows it, and it follows `set_epoch` and `load_state_dict`. A later call goes on from
        where the last cycle stopped.
        """
        return Cycle(self._position, self)

    def _begin(self) -> Callable[[int], None]:
        self._placed()
        self._check_ranks()
        return self._position.begin()

    def _through_workers(self, dataloader: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        dropped, position = self._begin(), self._position
        mark = Mark(position.jumps, position.epoch(), position.first_step())
        # Persistent workers learn of a new epoch, but not of a loaded state.
        if mark.step or vars(dataloader).get("_feedline_start", (position.loads, 0)) != (position.loads, 0):
            dataloader._iterator = None
        dataloader._feedline_start = position.loads, mark.step
        if dataloader.batch_size is not None or not getattr(dataloader, "in_order", True):
            return start()
        self._epochs.host_counts = True
        try:
            return CountedPass(position, mark, len(self), _warnings.Watched(start(), dropped))
        finally:
            self._epochs.host_counts = False

    def _share(self, worker: int, workers: int) -> Iterator[Any]:
        """Workers take steps in turn, as their `DataLoader` asks them, so the order stays what it is."""
        # Each would fetch the same blocks, which only pays when they have Python to run.
        workers = workers if self._stage.runs_python else 1
        if worker >= workers:
            return iter(())
        self._placed()
        self._check_ranks()
        # `_through_workers` restarts the workers instead, but it sees only a DataLoader of the loader itself.
        if not _workers.is_workers_dataset(self):
            self._position.follow_host()

        def read(epoch: int, step: int, finish: Callable[[], None]) -> Iterator[Any]:
            if step >= (steps := self._engine.steps()):
                return finish()
            source = self._engine.new_pass(0, workers)
            with self._position.at(epoch, step):
                source.start()
            batches = BatchIterator(source, tuple, self._finish)
            for number, batch in zip(range(step, steps, workers), batches, strict=False):
                if number + workers >= steps:
                    finish()
                yield batch

        return _workers.WorkerPass(self, read, worker, workers, self._position.first_step() + worker, workers)

    def _converted(self, batch: Any) -> Any:
        return self._convert(batch)

    def _finish(self, source: _native.Pass, batch: _native.Batch) -> Any:
        finished = self._converted(self._stage.run(source, batch))
        if batch.padding():
            self._warn_once(
                "padding",
                "the last batch is padded with repeated samples, and no field marks them. "
                'Add fl.Valid() to the fields, or pass last_batch="drop"',
            )
        if error := batch.first_skipped():
            self._warn_once("skip", f"{error}. It was skipped; loader.skipped lists it and any others")
        for warning in self.dataset._engine.take_warnings():
            self._warn_once(warning, warning)
        self._position.reached = None
        return finished

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _warnings.warn(message)

    def __getstate__(self) -> tuple[Any, ...]:
        # A spawned worker cannot see who asks for its batches, but the process that starts it can.
        _install.refuse_second_sharding(lambda: self.world_size)
        epoch = self.epoch
        return self._made_from, self._engine.loaded_state(), epoch, self._epochs

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """A copy begins where the original's next pass would, and finds its own rank."""
        made_from, loaded, epoch, epochs = state
        data, options, output, device = made_from
        if "is_global" in options:
            # Release 0.1 pickled these two options in another form.
            size = {"global" if options.pop("is_global") else "per_rank": options["batch_size"]}
            options |= {"batch_size": size, "image_cache": json.loads(options["image_cache"])}
        self._build(data, options, output, device, epochs)
        if loaded is not None:
            self._engine.load_state(loaded)
        self._engine.set_epoch(epoch)

    @property
    def dataset(self) -> Dataset:
        return self._made_from[0]

    @property
    def rank(self) -> int:
        return self._placed().ranks()[0]

    @property
    def world_size(self) -> int:
        return self._placed().ranks()[1]

    @property
    def global_batch_size(self) -> int:
        return self._placed().global_batch_size()

    @property
    def batch_size(self) -> int:
        """Rows on each rank."""
        return self.global_batch_size // self.world_size

    @property
    def epoch(self) -> int:
        """The epoch that the next pass belongs to."""
        return self._position.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Naming the current one keeps a loaded position."""
        self.sampler.set_epoch(epoch)

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """The position: small, JSON-safe and the same on every rank.

        It counts the batches of this epoch that were handed out, also through a `DataLoader`'s workers.
        Behind a wrapper that reads ahead, give as `step` the number that were used since the epoch began.
        """
        self._placed()
        worker, is_wrapped = self._position.worker(), not _workers.is_workers_dataset(self)
        if step is None and worker and worker[1] > 1 and is_wrapped and self._stage.runs_python:
            self._warn_once(
                "state",
                "workers take this loader's steps in turn, so in one of them its state stays at the start of "
                "the pass. Give the StatefulDataLoader the loader itself, and not a dataset that wraps it",
            )
        return self._position.state(_arguments.optional_whole("step", step))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, unless it is for other data, seed or global batch size."""
        try:
            # Checkpoint libraries may give numbers back as arrays or tensors.
            saved = json.dumps(dict(state), default=lambda value: value.tolist())
        except (TypeError, ValueError, AttributeError):
            raise StateError("this is not a loader's state. Pass what state_dict() returned") from None
        self._placed()
        self._position.load(saved)

    @property
    def skipped(self) -> list[Skipped]:
        """Each bad sample that this rank has skipped, once."""
        return [Skipped(**entry) for entry in json.loads(self._engine.skipped())]

    def stats(self) -> dict[str, Any]:
        """Totals that tell where the time goes. "advice" names the bottleneck, and the setting to change."""
        stats: dict[str, Any] = json.loads(self._engine.stats())
        return stats

    def save_trace(self, url: _arguments.PathLike, storage_options: _storage.Options = None) -> None:
        """Writes the timeline so far, as JSON that Perfetto opens."""
        if (trace := self._engine.trace()) is None:
            raise ArgumentError("this loader records no timeline. Make it with trace=True")
        with _files.open(url, "w", storage_options) as file:
            file.write(trace)
