"""Runs a user's functions in worker processes, for `Loader(workers=N)`."""

from feedline._pool._pass import PooledPass

__all__ = ["PooledPass"]
