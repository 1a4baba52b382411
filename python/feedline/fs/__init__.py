"""fsspec file systems on feedline's storage client. They need `pip install fsspec`."""

try:
    import fsspec  # noqa: F401
except ImportError as _error:
    raise ImportError("feedline.fs needs fsspec. Run: pip install fsspec") from _error

from feedline.fs._filesystems import ObsFileSystem, S3FileSystem, TosFileSystem

__all__ = ["ObsFileSystem", "S3FileSystem", "TosFileSystem"]

for _public in (ObsFileSystem, S3FileSystem, TosFileSystem):
    _public.__module__ = __name__
