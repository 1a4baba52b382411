"""Takes torch's DTensors and JAX's sharded arrays apart for a checkpoint, and puts them together again."""

import sys
from typing import Any

from feedline import _native
from feedline._errors import ArgumentTypeError
from feedline._frameworks import _tensors

#: A box within a tensor, as its "start" and its "shape".
Region = dict[str, list[int]]


def _is_dtensor(value: Any) -> bool:
    return _tensors.is_a(value, "torch.distributed.tensor", "DTensor")


def is_sharded(value: Any) -> bool:
    """Whether saving `value` may take other processes."""
    if _tensors.is_a(value, "jax", "Array"):
        return not (value.is_fully_addressable or value.is_fully_replicated)
    return _is_dtensor(value)


def has_layout(value: Any) -> bool:
    """Whether `value` says on which devices the parts of a tensor lie."""
    return _is_dtensor(value) or _tensors.is_a(getattr(value, "sharding", None), "jax.sharding", "Sharding")


def _region(index: tuple[slice, ...], shape: tuple[int, ...]) -> Region:
    edges = [part.indices(size)[:2] for part, size in zip(index, shape, strict=True)]
    return {"start": [start for start, _ in edges], "shape": [stop - start for start, stop in edges]}


def regions(value: Any) -> list[Region]:
    """The region on each of this process's devices."""
    if not _is_dtensor(value):
        indices = value.sharding.addressable_devices_indices_map(value.shape).values()
        return [_region(index, value.shape) for index in indices]
    if any(placement.is_partial() for placement in value.placements):
        raise ArgumentTypeError("a DTensor that awaits a reduction has no values yet. Redistribute it first")
    # This is what torch.distributed.checkpoint's planners ask a tensor.
    chunks = value.__create_chunk_list__() if value.device_mesh.get_coordinate() is not None else []
    return [{"start": list(chunk.offsets), "shape": list(chunk.sizes)} for chunk in chunks]


def to_write(value: Any) -> list[tuple[list[int], Any]]:
    """The start and the values of each shard of which this process has the first replica."""
    if not _is_dtensor(value):
        firsts = (shard for shard in value.addressable_shards if shard.replica_id == 0)
        return [(_region(shard.index, value.shape)["start"], shard.data) for shard in firsts]
    places = zip(value.placements, value.device_mesh.get_coordinate() or (), strict=False)
    own = [] if any(at and placement.is_replicate() for placement, at in places) else regions(value)
    if any(region["shape"] != list(value.to_local().shape) and 0 not in region["shape"] for region in own):
        raise ArgumentTypeError("this rank's shard is not one box of the tensor. Save its full_tensor()")
    return [(region["start"], value.detach().to_local().reshape(region["shape"])) for region in own]


def assembled(like: Any, parts: list[_native.Tensor]) -> Any:
    """A tensor that is laid out as `like` is, from the `parts` that were loaded for its `regions`."""
    if not _is_dtensor(like):
        jax, devices = sys.modules["jax"], like.sharding.addressable_devices_indices_map(like.shape)
        arrays = map(jax.device_put, map(_tensors.converter("numpy"), parts), devices)
        return jax.make_array_from_single_device_arrays(like.shape, like.sharding, list(arrays))
    local = like.to_local()
    own = (
        _tensors.converter("torch")(parts[0]).reshape(local.shape).to(like.device_mesh.device_type)
        if parts
        else local
    )
    return sys.modules["torch.distributed.tensor"].DTensor.from_local(
        own, like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
    )
