"""Times the pause of a sharded save of 1 GiB by two ranks, against `dcp.async_save`. Both write to MinIO."""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import feedline as fl
from checkpoints import state
from common import Bench, report

RANKS = 2


def pauses(rank: int, meeting: str, rounds: int, options: dict[str, Any]) -> dict[str, list[float]]:
    """The seconds for which each save holds this rank up. The first round warms up, and is left out."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    import torch
    import torch.distributed.checkpoint as dcp
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    from feedline.integrations.torch import StorageWriter

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    tensors = {name: distribute_tensor(one, mesh, [Shard(0)]) for name, one in state().items()}
    run, found = fl.Checkpoints("s3://data/sharded", keep_last=1, storage_options=options), {}
    for step in range(rounds + 1):
        for name in ("feedline", "dcp.async_save")[:: -1 if step % 2 else 1]:
            torch.distributed.barrier()
            began = time.perf_counter()
            if name == "feedline":
                run.save(step, tensors)
                wait = run.wait
            else:
                wait = dcp.async_save(tensors, storage_writer=StorageWriter("s3://data/dcp", options)).result
            found.setdefault(name, []).append(time.perf_counter() - began)
            wait()
    torch.distributed.destroy_process_group()
    return {name: seconds[1:] for name, seconds in found.items()}


def run(bench: Bench) -> None:
    given = str(bench.folder / "meeting"), bench.options.rounds, bench.server.options
    with ProcessPoolExecutor(RANKS, multiprocessing.get_context("spawn")) as pool:
        ranks = [future.result() for future in [pool.submit(pauses, rank, *given) for rank in range(RANKS)]]
    ours, theirs = (list(map(max, *(one[name] for one in ranks))) for name in ("feedline", "dcp.async_save"))
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    ratio = statistics.median(ratios)
    value = (
        f"{statistics.median(ours):.2f} s, {ratio:.2f}x (rounds from {min(ratios):.2f} to {max(ratios):.2f})"
    )
    report("the slower rank's pause against dcp.async_save", value, "1x at most", ratio <= 1)
