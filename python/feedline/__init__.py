"""Feeds training jobs from shards, folders, tables and token files: fast, and in one exact order."""

from feedline import _huggingface, audio, transforms
from feedline._annotations import Mask, Objects
from feedline._buckets import AspectBuckets, LengthBuckets
from feedline._checkpoints import Checkpoint, Checkpoints
from feedline._convert import Conversion, convert
from feedline._corpus import Packing
from feedline._dataset import Dataset, Shard, mix
from feedline._errors import (
    AccessError,
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DataError,
    DataWarning,
    Error,
    ExistsError,
    InternalError,
    MissingExtraError,
    MissingFieldError,
    NotFoundError,
    OutOfRangeError,
    StateError,
    StorageError,
    UnavailableError,
    WorkerError,
)
from feedline._fields import Array, Bytes, Field, Float, Image, Int, Json, Key, Pickle, Tags, Text, Valid
from feedline._files import Copied, copy, open
from feedline._frameworks import _install
from feedline._image_cache import ImageCache
from feedline._loader import Loader, Skipped
from feedline._media import Audio, Length, Video
from feedline._native import VERSION as _VERSION
from feedline._storage import Cache
from feedline._tokens import Tokens
from feedline._writer import ShardWriter

__version__ = _VERSION

__all__ = [
    "AccessError",
    "ArgumentError",
    "ArgumentTypeError",
    "Array",
    "AspectBuckets",
    "Audio",
    "Bytes",
    "Cache",
    "Checkpoint",
    "Checkpoints",
    "ClosedError",
    "Conversion",
    "Copied",
    "DataError",
    "DataWarning",
    "Dataset",
    "Error",
    "ExistsError",
    "Field",
    "Float",
    "Image",
    "ImageCache",
    "Int",
    "InternalError",
    "Json",
    "Key",
    "Length",
    "LengthBuckets",
    "Loader",
    "Mask",
    "MissingExtraError",
    "MissingFieldError",
    "NotFoundError",
    "Objects",
    "OutOfRangeError",
    "Packing",
    "Pickle",
    "Shard",
    "ShardWriter",
    "Skipped",
    "StateError",
    "StorageError",
    "Tags",
    "Text",
    "Tokens",
    "UnavailableError",
    "Valid",
    "Video",
    "WorkerError",
    "audio",
    "convert",
    "copy",
    "mix",
    "open",
    "transforms",
]

# These patches are built on `Loader`, so they are handed down to the code that its constructor calls.
_install.PATCHES.update(_huggingface.PATCHES)

# Pickles and tracebacks then use the public names, and the private modules stay free to move.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
