"""An alias of `normalizer`, at the path and under the name that `tests/test_torch.py` imports."""

from feedline._frameworks._cuda import normalizer as toner

__all__ = ["toner"]
