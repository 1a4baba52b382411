"""The sources of a stream's samples: the engine, or tars that can only be read from start to end."""

import contextlib
import itertools
import subprocess
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import feedline as fl
from feedline import _native, _storage
from feedline.compat._handlers import Handler
from feedline.compat._stream import Share

#: Samples that the engine hands over at a time. A worker's share is a multiple of it, except for the last.
_STEP = 64


def split_by_node(urls: Iterable[str]) -> Iterable[str]:
    """Pass it as `nodesplitter=` to shard the samples between ranks, which is the default."""
    return urls


def split_by_worker(urls: Iterable[str]) -> Iterable[str]:
    """Pass it as `workersplitter=` to shard the samples between workers, which is the default."""
    return urls


class _Unpadded(fl.Loader):
    """A loader that does not warn of padding, which here is the documented way to keep ranks equal."""

    def _warn_once(self, topic: str, message: str) -> None:
        if topic != "padding":
            super()._warn_once(topic, message)


class Indexed:
    """Raw samples in the engine's order. Workers with the same id get equally many on every rank."""

    def __init__(self, data: fl.Dataset) -> None:
        if any(schema.fields or schema.maps for schema in data._schemas):
            raise fl.ArgumentError("this dataset has fields or a map. Pass one that was opened without them")
        self.data = data

    def per_rank(self, world_size: int) -> int:
        return -(-len(self.data) // world_size)

    def __call__(self, share: Share) -> Iterator[dict[str, Any]]:
        count, step_rows = self.per_rank(share.world_size), _STEP
        # Smaller steps for little data, so that every worker gets some.
        while step_rows > max(1, count // share.workers):
            step_rows //= 2
        steps = -(-count // step_rows)
        # Each worker takes a contiguous run of steps, so that no two fetch the same block.
        first, last = (-(-steps * worker // share.workers) for worker in (share.worker, share.worker + 1))
        if first == last:
            return
        loader = _Unpadded(
            self.data,
            step_rows,
            shuffle=share.shuffle,
            seed=share.seed,
            rank=share.rank,
            world_size=share.world_size,
            threads=1,
        )
        loader.set_epoch(share.epoch)
        loader.load_state_dict(loader.state_dict(step=first))
        for step, batch in zip(range(first, last), loader, strict=False):
            rows = list(zip(*batch.values(), strict=True))
            # A rank that is one short of the others repeats a sample.
            for row in itertools.islice(itertools.cycle(rows), min(step_rows, count - step * step_rows)):
                yield {name: value for name, value in zip(batch, row, strict=True) if value is not None}


def expanded(patterns: list[str]) -> list[str]:
    return [url for pattern in patterns for url in _native.expand_braces(pattern)]


def _handle(handler: Handler, error: fl.Error) -> object:
    # An outage might end before another rank asks, and the ranks would then disagree on the data.
    if isinstance(error, fl.UnavailableError | fl.ArgumentError):
        raise error
    return handler(error)


def open_readable(urls: list[str], handler: Handler, **options: Any) -> fl.Dataset:
    """Opens `urls`, leaving out the shards that cannot be opened if `handler` allows that."""
    try:
        return fl.Dataset(urls, **options)
    except (fl.DataError, fl.NotFoundError) as first:
        readable = []
        for url in expanded(urls):
            try:
                fl.Dataset(url, **options)
                readable.append(url)
            except fl.Error as error:
                if not _handle(handler, error):
                    break
        if not readable:
            raise first from None
        return fl.Dataset(readable, **options)


def files_in(url: str, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each regular file in a tar stream."""
    try:
        with tarfile.open(fileobj=stream, mode="r|*", tarinfo=_Header) as tar:
            while (member := tar.next()) is not None:
                if member.isreg() and (file := tar.extractfile(member)):
                    yield member.name, file.read()
                vars(tar)["members"].clear()
    except (tarfile.TarError, EOFError) as error:
        raise fl.DataError(f"{url}: the tar is damaged or cut ({error}). Make or copy it again") from error


class _Header(tarfile.TarInfo):
    """Raises on a damaged or cut header, which `tarfile` would silently take for the end."""

    @classmethod
    def fromtarfile(cls, tarfile_: Any) -> Any:
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(error) from error


def _split_key(name: str) -> tuple[str, str] | None:
    """The key and the member name, if any. `tarfile` gives lone surrogates for bytes that are not UTF-8."""
    parts = _native.split_key(name.encode(errors="surrogatepass"))
    return parts and (parts[0].decode(errors="surrogatepass"), parts[1].decode(errors="surrogatepass"))


def grouped(files: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Groups neighbouring files by key. Yields each key with a dict of its files by member name."""
    named = ((*parts, value) for name, value in files if (parts := _split_key(name)))
    for key, members in itertools.groupby(named, lambda one: one[0]):
        pairs = [(member, value) for _, member, value in members]
        if len(sample := dict(pairs)) < len(pairs):
            raise fl.DataError(f"{key}: the sample has two members of one name. Rename or remove one")
        yield key, sample


@contextlib.contextmanager
def _output_of(command: str) -> Iterator[Any]:
    with subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        pipe: Any = process.stdout
        failure = None
        try:
            yield pipe
        except fl.DataError as error:
            failure = error
        except BaseException:
            process.kill()
            raise
        while pipe.read(1 << 20):
            pass
    # Only the command's first word is shown, since its arguments may hold a token.
    if process.returncode:
        raise fl.StorageError(
            f"pipe:{command.split()[0]} ended with status {process.returncode}. Try the command alone"
        )
    if failure:
        raise failure


class Piped:
    """Samples from `pipe:` commands. Whole shards go to each rank, so the ranks' counts may differ."""

    def __init__(self, urls: list[str], handler: Handler, options: _storage.Options) -> None:
        self._urls, self._handler, self._options = urls, handler, options

    def _samples(self, url: str) -> Iterator[dict[str, Any]]:
        is_pipe = url.startswith("pipe:")
        with (
            _output_of(url.removeprefix("pipe:")) if is_pipe else fl.open(url, "rb", self._options) as stream
        ):
            for key, members in grouped(files_in(url.split()[0] if is_pipe else url, stream)):
                yield {"__key__": key, "__url__": url} | {
                    name.lower(): value for name, value in members.items()
                }

    def __call__(self, share: Share) -> Iterator[dict[str, Any]]:
        if len(self._urls) < share.world_size:
            raise fl.ArgumentError(
                f"{len(self._urls)} piped shards cannot feed {share.world_size} ranks. Name them by URL"
            )
        for url in share.of(
            share.random().sample(self._urls, len(self._urls)) if share.shuffle else self._urls
        ):
            try:
                yield from self._samples(url)
            except fl.Error as error:
                if not _handle(self._handler, error):
                    return
