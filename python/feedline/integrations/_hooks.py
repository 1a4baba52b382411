"""An alias of `intercept`, at the path where `tests/test_hooks.py` imports it."""

from feedline._frameworks._hooks import intercept

__all__ = ["intercept"]
