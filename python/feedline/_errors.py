"""The exceptions. Each derives from `Error` and from the built-in that fits it."""

#: Control characters are escaped, so that a file's name in a message cannot act on the terminal.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


class Error(Exception):
    """The base of feedline's errors. The message names the place and the remedy."""

    def __str__(self) -> str:
        # `KeyError.__str__` would put the message in quotes.
        return Exception.__str__(self).translate(_ESCAPES)


class ArgumentError(Error, ValueError):
    """An argument has a wrong value."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has a wrong type."""


class MissingExtraError(ArgumentError, ModuleNotFoundError):
    """A framework or another optional package is not installed."""


class OutOfRangeError(Error, IndexError):
    """An index lies outside the dataset."""


class StorageError(Error, OSError):
    """The store failed or refused, or a shard changed while open. `on_error="skip"` never hides this."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no such file, object or bucket."""


class ExistsError(StorageError, FileExistsError):
    """There is a file or a bucket of that name already."""


class AccessError(StorageError, PermissionError):
    """The credentials are missing, or do not allow the request."""


class UnavailableError(StorageError, ConnectionError):
    """The store does not answer."""


class DataError(Error, ValueError):
    """A shard or a sample is damaged, or a user's function failed on a sample."""


class MissingFieldError(DataError, KeyError):
    """A sample lacks the member that a field asks for."""


class StateError(Error, ValueError):
    """A saved state does not fit this loader, or a folder holds a distributed checkpoint."""


class ClosedError(Error, RuntimeError):
    """An iterator or a writer was used after it was closed, or in a forked process."""


class WorkerError(Error, RuntimeError):
    """A worker process died or hangs. `on_error="skip"` never hides this."""


class InternalError(Error, RuntimeError):
    """A fault in feedline itself."""


class DataWarning(UserWarning):
    """A warning that the data may differ from what was meant."""
