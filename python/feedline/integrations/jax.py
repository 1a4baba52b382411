"""JAX. `fl.Loader(..., output="jax")` takes as its `device` a device, a list of them, or a sharding."""

from feedline._frameworks._jax import batch_sharding

__all__ = ["batch_sharding"]
