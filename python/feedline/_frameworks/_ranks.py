"""Asks the frameworks for the rank and the world size.

A framework is asked only if the program has already imported and started it, because starting one can take
over devices or call a cloud's metadata address.
"""

import sys
from collections.abc import Callable
from typing import Any

from feedline import _native
from feedline._errors import ArgumentError
from feedline._extras import imported

_Ranks = tuple[int, int] | None


def _torch(distributed: Any) -> _Ranks:
    if not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def _xla(runtime: Any) -> _Ranks:
    native = sys.modules["torch_xla"]._XLAC
    if not native._xla_runtime_is_initialized():
        return None
    # Under SPMD one process feeds all its devices. Otherwise each device has a loader of its own.
    if runtime.is_spmd():
        return _if_several(runtime.process_index(), runtime.process_count())
    # Asked before the devices are set up, world_size() would answer 1 for ever after.
    if native._xla_get_replication_devices_count() == 0:
        return None
    return _if_several(runtime.global_ordinal(), runtime.world_size())


def _jax(jax: Any) -> _Ranks:
    # On a TPU pod the backend alone knows the processes, with no call to jax.distributed.initialize.
    joined = getattr(jax.distributed, "is_initialized", bool)
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", bool)
    return _if_several(jax.process_index(), jax.process_count()) if joined() or started() else None


def _mindspore(communication: Any) -> _Ranks:
    return (
        (communication.get_rank(), communication.get_group_size())
        if communication.GlobalComm.INITED
        else None
    )


def spmd_hosts() -> int:
    """The number of hosts that XLA's SPMD runs on, or 1 without SPMD."""
    runtime = imported("torch_xla.runtime")
    return ranks[1] if runtime and runtime.is_spmd() and (ranks := _xla(runtime)) else 1


def spmd_warning() -> str | None:
    """The warning for a program that reads a share on each SPMD host and sends it to the devices itself."""
    if (hosts := spmd_hosts()) == 1:
        return None
    return (
        f"each of the {hosts} hosts reads its own share, but XLA's SPMD takes a host's batch for the global "
        "one, and drops the rows that belong on other hosts. Use feedline.integrations.xla.Loader. If you "
        "send batches with ShardingSpec(minibatch=True), say so by passing rank= and world_size="
    )


def _if_several(rank: int, world_size: int) -> _Ranks:
    """None for a world of one, which XLA and JAX also report when something else distributes the job."""
    return (rank, world_size) if world_size > 1 else None


_FRAMEWORKS: dict[str, Callable[[Any], _Ranks]] = {
    "torch.distributed": _torch,
    "torch_xla.runtime": _xla,
    "jax": _jax,
    "mindspore.communication": _mindspore,
}


def from_frameworks() -> list[tuple[str, int, int]]:
    """The name, rank and world size of each running framework that knows them."""
    asked = ((name, ask(module)) for name, ask in _FRAMEWORKS.items() if (module := imported(name)))
    return [(name, *ranks) for name, ranks in asked if ranks is not None]


def known() -> tuple[int, int]:
    """The rank and the world size, or those of a lone process if the launcher's variables leave them open."""
    try:
        return _native.find_rank(None, None, from_frameworks())
    except ArgumentError:
        return 0, 1
