"""The `Loader`, which gives one rank its batches, epoch after epoch."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from feedline import _arguments, _buckets, _files, _image_cache, _native, _spellings, _storage, _warnings
from feedline._dataset import Dataset
from feedline._errors import ArgumentError, ArgumentTypeError, StateError
from feedline._frameworks import _install, _outputs, _ranks, _workers
from feedline._iterator import BatchIterator
from feedline._pool import PooledPass
from feedline._position import CountedPass, Cycle, Position, Progress
from feedline._stage import Functions, Stage, StagedPass
from feedline.transforms import Transform, _mixing

#: An item takes three steps to be requested, got by a worker and decoded.
_PREFETCH_FOR_ITEMS = 4
_MOST_WORKERS = 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class Skipped:
    """A bad sample that a substitute replaced, as listed in `Loader.skipped`.

    Attributes:
        url: The shard that holds the sample.
        key: The sample's key.
        error: What is wrong with it.
        epoch: The epoch in which it was first met.
        step: The step of that epoch.
    """

    url: str
    key: str
    error: str
    epoch: int
    step: int


class Sampler:
    """Offers `set_epoch` where Lightning and code written for `DistributedSampler` look for it."""

    def __init__(self, position: Position) -> None:
        self._position = position

    def set_epoch(self, epoch: int) -> None:
        """Does what `Loader.set_epoch` does."""
        self._position.set_epoch(_arguments.integer("epoch", epoch))


def _checked_functions(collate_fn: Any, workers: Any, timeout: Any) -> dict[str, Any]:
    if not (collate_fn is None or callable(collate_fn)):
        raise ArgumentTypeError(f"collate_fn must be a function of a list of samples, not {collate_fn!r}")
    workers, timeout = _arguments.optional_int("workers", workers), _arguments.number("timeout", timeout)
    if (workers or 0) > _MOST_WORKERS or timeout < 0:
        raise ArgumentError(f"workers must be at most {_MOST_WORKERS}, and timeout at least 0")
    return {"collate_fn": collate_fn, "workers": workers, "timeout": timeout}


class Loader(_workers.TorchIterable):
    """Batches of a dataset, in an order that depends only on the data, seed, epoch and global batch size.

    Each loop over the loader is one epoch. It takes the place of a `DataLoader`, and can also be given to one
    as `DataLoader(loader, batch_size=None)`.

    Args:
        data: The dataset to read.
        batch_size: Rows on each rank. Give this or `global_batch_size`.
        global_batch_size: Rows over all ranks, which the world size must divide. With it, a job can resume on
            another number of ranks.
        shuffle: Shuffle anew in each epoch. Without it, the ranks' batches side by side are the dataset in
            its own order.
        seed: Decides the shuffle and the random transforms. It must be the same on every rank.
        rank: This process's rank. By default it comes from the framework or the launcher.
        world_size: The number of ranks, with the same default.
        threads: Decode threads. By default this rank's share of the cores.
        last_batch: "short", "drop" or "pad", for the samples that do not fill a last global batch. With
            "short", a rank that would get nothing gets one padding row.
        on_error: "raise", or "skip" to replace a bad sample with a substitute and list it in `skipped`.
        output: "numpy", "torch", "jax" or "mindspore". NumPy arrays are writable, 64-byte aligned and not
            copied.
        device: For torch, a device. For JAX, a device, a list of them to shard over, or a sharding.
        block_size: How many neighbouring samples are shuffled as one block; 1 is a full shuffle.
        memory_limit: Bytes of memory for prefetched data, including requests in flight. Any more goes to
            disk. The default is 2 GiB. The entry points of JPEGs may take up to a quarter as much again.
        max_skipped: Bad samples that this rank may skip in an epoch. By default 1% of its share, and at least
            10.
        prefetch: Batches to decode ahead. The default is 2, or more if batches are small. With one or two
            threads it is 1 for batches of 32 MiB or more. The default never exceeds the batches whose stored
            bytes fit in `memory_limit`.
        image_cache: An `ImageCache`, to decode each picture only once. It shrinks the pictures first.
        batch_transforms: `MixUp`, `CutMix`, or a `RandomChoice` or `RandomApply` of them.
        buckets: `AspectBuckets` or `LengthBuckets`, to make each global batch of samples that are alike.
        workers: The processes that run `map`, `decode` and `collate_fn` functions and a sequence's
            `__getitem__`. With 0 they run in this one. With any number, the global generators of Python,
            NumPy and torch are seeded for each sample; by default they are left alone.
        collate_fn: Makes a batch from a list of samples, as in PyTorch.
        timeout: The seconds that a worker may take over one sample. 0 is no limit.
        trace: Record a timeline, for `save_trace`.

    Attributes:
        sampler: An object with `set_epoch`, for code that was written for `DistributedSampler`.
    """

    #: Lightning reads this attribute of anything that has a `sampler`.
    batch_sampler = None

    @_spellings.explained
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
        batch_transforms: Iterable[Transform] | Transform | None = None,
        buckets: _buckets.Buckets = None,
        workers: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        timeout: float = 300,
        trace: bool = False,
    ) -> None:
        if not isinstance(data, Dataset):
            raise ArgumentTypeError(f"data must be a feedline.Dataset, not a {type(data).__name__}")
        if isinstance(buckets, _buckets.LengthBuckets):
            if (
                data._schemas[0].maps
                and buckets.field == "input_ids"
                and buckets.field not in data._schemas[0].pads
            ):
                data = data.tokenized(workers=workers, on_error=on_error)
            if buckets.budget is not None and (batch_size, global_batch_size) != (None, None):
                raise ArgumentError(
                    "the buckets' budget takes the place of a batch size. Leave one of them out"
                )
            # The engine sets each bucket's own.
            batch_size = batch_size if buckets.budget is None else 1
        if (batch_size is None) == (global_batch_size is None):
            raise ArgumentError("give exactly one of batch_size (per rank) and global_batch_size")
        if batch_size is None:
            size = {"global": _arguments.integer("global_batch_size", global_batch_size, 1)}
        else:
            size = {"per_rank": _arguments.integer("batch_size", batch_size, 1)}
        # All keys but the last two are the fields of the engine's `LoaderOptions`.
        options = {
            "batch_size": size,
            "shuffle": bool(shuffle),
            "seed": _arguments.integer("seed", seed),
            "rank": _arguments.optional_int("rank", rank),
            "world_size": _arguments.optional_int("world_size", world_size, 1),
            "threads": _arguments.optional_int("threads", threads, 1),
            "last_batch": _arguments.engine_choice("last_batch", last_batch),
            "on_error": _arguments.engine_choice("on_error", on_error),
            "block_size": _arguments.optional_int("block_size", block_size, 1),
            "memory_limit": _arguments.optional_int("memory_limit", memory_limit),
            "max_skipped": _arguments.optional_int("max_skipped", max_skipped),
            "prefetch": _arguments.optional_int("prefetch", prefetch, 1),
            "image_cache": _image_cache.spec(image_cache),
            "trace": bool(trace),
            "buckets": _buckets.spec(buckets, data._schemas[0]),
            "batch_transforms": _mixing.described(batch_transforms or (), data._schemas[0].names),
            "functions": _checked_functions(collate_fn, workers, timeout),
        }
        self._build(data, options, output, device, _workers.SharedEpoch())

    def _build(
        self, data: Dataset, options: dict[str, Any], output: str, device: Any, epochs: _workers.SharedEpoch
    ) -> None:
        self._init_args, self._options = (data, options, output, device), options
        options, samples = dict(options), data._engine
        functions = Functions(**options.pop("functions", {}))
        self._stage = Stage(samples, data._schemas, functions, output)
        if functions.workers and self._stage.has_sequence:
            options["prefetch"] = options["prefetch"] or _PREFETCH_FOR_ITEMS
        if (mixings := options.pop("batch_transforms", [])) and self._stage.assembler.changes_rows:
            raise ArgumentError(
                "batch_transforms would run before the dataset's Python functions. "
                "Leave out its map, decode functions and untranslated transforms, or mix in your loop"
            )
        self._convert: _outputs.Convert
        if _outputs.is_cuda(output, device):
            from feedline._frameworks import _cuda

            # Normalising on the GPU sends a quarter of the bytes, but later stages need the floats.
            needs_floats = (
                self._stage.assembler.maps
                or functions.collate_fn
                or mixings
                or any(schema.has_untranslated for schema in data._schemas)
            )
            samples, normalizations = (samples, "[]") if needs_floats else samples.defer_normalization()
            self._convert = _cuda.Uploader(device, normalizations)
        else:
            self._convert = _outputs.converter(output, device)
        self._lists_are_rows = functions.collate_fn is not None and output != "numpy"
        self._detects_rank = options["rank"] is None or options["world_size"] is None
        self._detects_world = options["world_size"] is None
        framework_ranks = _ranks.from_frameworks() if self._detects_rank else []
        self._engine = _native.Loader(samples, json.dumps(options), json.dumps(mixings), framework_ranks)
        self._warned = {"padding"} if data._schemas[0].marks_padding else set()
        self._epochs, self._position = epochs, Position(self._engine, epochs, options["shuffle"])
        self.sampler = Sampler(self._position)
        _install.register(self)

    def _synced_engine(self) -> _native.Loader:
        """The engine, brought up to date with the epoch and with any process group joined since."""
        if self._detects_rank:
            inherited = self._epochs.framework_ranks if self._position.worker() else []
            self._engine.add_framework_ranks(_ranks.from_frameworks() + inherited)
        self._position.epoch()
        return self._engine

    def _check_ranks(self) -> None:
        """Raises or warns if the ranks' shares would not add up to the whole dataset."""
        # A loader that a worker makes with its own world_size shards between workers, not between ranks.
        shards_workers = not self._detects_world and _workers.worker() and not self._position.worker()
        if not shards_workers:
            _install.refuse_second_sharding(lambda: self.world_size)
        if self._detects_world and not _workers.worker():
            # A framework's answer is final, so the launcher's variables matter only without one.
            warning = self._spmd_warning() if _ranks.from_frameworks() else self._engine.rank_warning()
            if warning:
                self._warn_once("ranks", warning)

    def _spmd_warning(self) -> str | None:
        return _ranks.spmd_warning()

    def __len__(self) -> int:
        """The number of batches in a whole epoch, which is the same on every rank."""
        return self._synced_engine().steps()

    def __iter__(self) -> Iterator[Any]:
        """Iterates to the end of the current epoch. Nothing is read until the first batch is asked for.

        The epoch advances when its last batch is handed out. If a loop is left early, the next one starts
        where that one started; use `cycle` to continue instead.
        """
        if worker := self._position.worker():
            return self._worker_iter(*worker)
        return BatchIterator(self._new_pass(1), self._synced_engine, self._finish, self._begin)

    def cycle(self) -> Iterator[Any]:
        """Returns one endless iterator over epoch after epoch, for `zip`, `islice` and `next`.

        `state_dict` gives its position, and `set_epoch` and `load_state_dict` move it. A later call continues
        from where the last cycle stopped.
        """
        return Cycle(self._position, self)

    def _new_pass(self, stride: int) -> StagedPass:
        kind = PooledPass if self._stage.functions.workers and self._stage.runs_python else StagedPass
        return kind(self._stage, self._engine.new_pass(0, stride), self._engine.dataset())

    def _begin(self) -> Callable[[int], None]:
        self._synced_engine()
        self._check_ranks()
        return self._position.begin()

    def _dataloader_iter(self, dataloader: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        dropped, position = self._begin(), self._position
        progress = Progress(position.seeks, position.epoch(), position.first_step())
        # Persistent workers see a new epoch but not a loaded state, so a state restarts them.
        unchanged = position.loads, 0
        if progress.step or vars(dataloader).get("_feedline_start", unchanged) != unchanged:
            dataloader._iterator = None
        dataloader._feedline_start = position.loads, progress.step
        if dataloader.batch_size is not None or not getattr(dataloader, "in_order", True):
            return start()
        self._epochs.main_counts = True
        try:
            return CountedPass(position, progress, len(self), _warnings.CountingIterator(start(), dropped))
        finally:
            self._epochs.main_counts = False

    def _worker_iter(self, worker: int, workers: int) -> Iterator[Any]:
        """One worker's batches: every nth step, which the `DataLoader` puts back in the loader's order."""
        # All workers would fetch the same blocks, which pays only when they have Python code to run.
        workers = workers if self._stage.runs_python else 1
        if worker >= workers:
            return iter(())
        self._synced_engine()
        self._check_ranks()
        # `_dataloader_iter` restarts workers after a state is loaded, but never sees a wrapped loader.
        if not _workers.is_workers_dataset(self):
            self._position.follow_main_process()

        def read(epoch: int, step: int, finish: Callable[[], None]) -> Iterator[Any]:
            if step >= (steps := self._engine.steps()):
                return finish()
            source = self._new_pass(workers)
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

    def _finish(self, source: StagedPass, batch: _native.Batch) -> Any:
        assembled = source.assemble(batch)
        finished = self._converted(_outputs.with_rows(assembled) if self._lists_are_rows else assembled)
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
        # Checked here because a spawned worker cannot see whether Accelerate is the one reading it.
        _install.refuse_second_sharding(lambda: self.world_size)
        epoch = self.epoch
        return self._init_args, self._engine.loaded_state(), epoch, self._epochs

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """The copy starts where the original's next pass would, and detects its own rank."""
        init_args, loaded, epoch, epochs = state
        data, options, output, device = init_args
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
        """The dataset that this loader reads."""
        return self._init_args[0]

    @property
    def rank(self) -> int:
        """This process's rank, as given or as detected."""
        return self._synced_engine().ranks()[0]

    @property
    def world_size(self) -> int:
        """The number of ranks that share the data."""
        return self._synced_engine().ranks()[1]

    @property
    def global_batch_size(self) -> int:
        """Rows in a batch, summed over all ranks."""
        return self._synced_engine().global_batch_size()

    @property
    def batch_size(self) -> int:
        """Rows in a batch on each rank."""
        return self.global_batch_size // self.world_size

    @property
    def epoch(self) -> int:
        """The epoch that the next pass belongs to."""
        return self._position.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of `epoch`. Naming the current epoch keeps a position that was loaded."""
        self.sampler.set_epoch(epoch)

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """Returns the loader's position, as a small JSON-safe dict that is the same on every rank.

        It counts the batches of this epoch that were handed out, also through a `DataLoader`'s workers.
        Behind a wrapper that prefetches, give as `step` the number of batches used since the epoch began.
        """
        self._synced_engine()
        worker, is_wrapped = self._position.worker(), not _workers.is_workers_dataset(self)
        if step is None and worker and worker[1] > 1 and is_wrapped and self._stage.runs_python:
            self._warn_once(
                "state",
                "workers take this loader's steps in turn, so in one of them its state stays at the start of "
                "the pass. Give the StatefulDataLoader the loader itself, and not a dataset that wraps it",
            )
        return self._position.state(_arguments.optional_int("step", step))

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Makes the next pass continue from `state`, which `state_dict` returned.

        With `strict=False` the state may have another global batch size or other mix weights. The samples
        that it has yet to give then come first, as the last steps of its epoch.

        Raises:
            StateError: The state is for other data or another seed, or differs where `strict` forbids it.
        """
        try:
            # Checkpoint libraries may give numbers back as arrays or tensors.
            saved = json.dumps(dict(state), default=lambda value: value.tolist())
        except (TypeError, ValueError, AttributeError):
            raise StateError("this is not a loader's state. Pass what state_dict() returned") from None
        self._synced_engine()
        self._position.load(saved, strict)

    @property
    def skipped(self) -> list[Skipped]:
        """The bad samples that this rank has skipped, each listed once."""
        return [Skipped(**entry) for entry in json.loads(self._engine.skipped())]

    def stats(self) -> dict[str, Any]:
        """Returns counters and timings. "advice" names the bottleneck and the setting to change."""
        stats: dict[str, Any] = json.loads(self._engine.stats())
        return stats

    def save_trace(self, url: _arguments.PathLike, storage_options: _storage.Options = None) -> None:
        """Writes the timeline so far to `url`, as JSON that Perfetto opens. It needs `trace=True`."""
        if (trace := self._engine.trace()) is None:
            raise ArgumentError("this loader records no timeline. Make it with trace=True")
        with _files.open(url, "w", storage_options) as file:
            file.write(trace)
