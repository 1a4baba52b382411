"""The few collectives that sharded checkpoints and preemption need, from torch.distributed or JAX."""

import json
from typing import Any

import numpy as np

from feedline import _native
from feedline._errors import ArgumentError
from feedline._extras import imported, require
from feedline._frameworks import _ranks


class Group:
    """All the ranks of a job. Every one must make the same calls. This base class is a job of one."""

    rank, size = 0, 1

    def largest(self, *numbers: int) -> list[int]:
        """For each of `numbers`, the largest that any rank gives."""
        return list(numbers)

    def broadcast(self, message: Any) -> Any:
        """Rank 0's `message`, after a trip through JSON."""
        text = json.dumps(message).encode()
        (size,) = self.largest(0 if self.rank else len(text))
        return json.loads(self._from_first(bytes(size) if self.rank else text))

    def _from_first(self, content: bytes) -> bytes:
        return content


class _Torch(Group):
    def __init__(self, torch: Any) -> None:
        self._torch, self._distributed = torch, torch.distributed
        self.rank, self.size = torch.distributed.get_rank(), torch.distributed.get_world_size()
        # A backend such as NCCL takes only tensors on its accelerator.
        has_cpu = "cpu:" in torch.distributed.get_backend_config()
        self._device = "cpu" if has_cpu else torch.accelerator.current_accelerator()

    def largest(self, *numbers: int) -> list[int]:
        tensor = self._torch.tensor(numbers, dtype=self._torch.int64, device=self._device)
        self._distributed.all_reduce(tensor, self._distributed.ReduceOp.MAX)
        return list(tensor.tolist())

    def _from_first(self, content: bytes) -> bytes:
        tensor = self._torch.frombuffer(bytearray(content), dtype=self._torch.uint8).to(self._device)
        self._distributed.broadcast(tensor, 0)
        return bytes(tensor.cpu().numpy())


class _Jax(Group):
    def __init__(self, jax: Any) -> None:
        self._hosts = require("jax.experimental.multihost_utils")
        self.rank, self.size = jax.process_index(), jax.process_count()

    def largest(self, *numbers: int) -> list[int]:
        # JAX would narrow 64-bit numbers, so they travel as halves.
        gathered = self._hosts.process_allgather(np.array(numbers, np.int64).view(np.uint32))
        return list(np.asarray(gathered).view(np.int64).max(0).tolist())

    def _from_first(self, content: bytes) -> bytes:
        return bytes(np.asarray(self._hosts.broadcast_one_to_all(np.frombuffer(content, np.uint8)), np.uint8))


def group(purpose: str) -> Group:
    reports = _ranks.from_frameworks()
    running = {name for name, *_ in reports}
    if "torch.distributed" in running:
        return _Torch(imported("torch"))
    if "jax" in running:
        return _Jax(imported("jax"))
    if _native.find_rank(None, None, reports)[1] > 1:
        raise ArgumentError(
            f"{purpose} needs the ranks to agree. Call torch.distributed.init_process_group() or "
            "jax.distributed.initialize() first"
        )
    return Group()
