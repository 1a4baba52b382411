"""What Checkpoints cannot do, it says: ranks that differ, other tools' checkpoints, and too little memory."""

import json
import struct
import sys

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import feedline as fl
import test_checkpoints
from feedline import _native
from feedline.integrations.torch import StorageWriter
from support import finish, put, python
from test_checkpoints import save_all

place = test_checkpoints.place

TWO_RANKS = """
    import json, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
    folder, rank = sys.argv[1], int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    model, optimiser = torch.nn.parallel.DistributedDataParallel(net), torch.optim.Adam(net.parameters())
    model(torch.randn(4, 2) + rank).square().sum().backward()
    optimiser.step()
    state = {"model": net.state_dict(), "optimiser": optimiser.state_dict()}
    # The same values, with other strides on each rank.
    state["table"] = torch.ones(1000, 1000, dtype=torch.bfloat16).transpose(0, rank)

    with fl.Checkpoints(f"{folder}/replicated", keep_last=1) as run:
        for step in range(3):
            run.save(step, state, {"loss": rank})
            dist.barrier()
    if rank == 0:
        with fl.Checkpoints(f"{folder}/alone") as run:
            run.save(1, state)
    dist.barrier()
    print("so far, so good", file=sys.stderr)
    with fl.Checkpoints(f"{folder}/differing") as run:
        run.save(1, state)
        state["table"][777, 777] += rank
        run.save(2, state)
        run.save(3, state)
    dcp.save({"table": state["table"]}, checkpoint_id=f"{folder}/distributed/step-3")
    dist.destroy_process_group()
"""


def test_a_rank_whose_state_differs_says_so_and_no_other_does(tmp_path):
    first, second = [finish(job)[1] for job in [python(TWO_RANKS, tmp_path, rank) for rank in range(2)]]
    before, after = second.split("so far, so good")
    assert "DataWarning" not in first + before
    assert after.count("DataWarning") == 1
    assert "is lost where it differs from rank 0's: table. " in after
    assert "pass per_rank=True" in after
    assert [fl.Checkpoints(tmp_path / name).steps() for name in ("replicated", "alone")] == [[2], [1]]
    with pytest.raises(fl.StateError, match=r"step-3/__0_0\.distcp.*StorageReader"):
        fl.Checkpoints(tmp_path / "distributed").load()


def test_ranks_that_share_only_the_store_are_compared_at_exit(place):
    """Rank 1 is first, and finds an earlier job's checkpoint of the step."""
    with place.run(rank=0) as run:
        run.save(1, {"seed": "old"})
    code = """
        import json
        fl.Checkpoints(sys.argv[1], storage_options=json.loads(sys.argv[2])).save(1, {"seed": sys.argv[3]})
        print(flush=True)
    """
    jobs = []
    for rank, seed in [(1, "other"), (2, "new"), (0, "new")]:
        launcher = {"RANK": str(rank), "WORLD_SIZE": "3"}
        jobs.append(python(code, place.url, json.dumps(place.options), seed, env=launcher))
        jobs[-1].stdout.readline()
    differing, *others = [finish(job)[1] for job in jobs]
    assert ("differs from rank 0's: its keys or plain values" in differing, others) == (True, ["", ""])


def test_a_rank_that_lags_behind_rank_0_is_compared_too(proxy, s3, prefix):
    first = save_all(fl.Checkpoints(prefix, rank=0, storage_options=s3.options), {1: None})
    # Rank 0 goes on to its next step just after rank 1's first look.
    proxy.rule = lambda request: ("plan.json" in request.path and save_all(first, {2: None}), None)[1]
    second = fl.Checkpoints(prefix, rank=1, storage_options=proxy.options)
    with pytest.warns(fl.DataWarning, match="step 1 is lost .*: weight"), second:
        second.save(1, {"weight": np.zeros(1000, int), "step": 1})


@pytest.mark.slow
def test_a_rank_with_a_folder_of_its_own_hears_that_nothing_was_saved(tmp_path):
    run = fl.Checkpoints(tmp_path / "rank-1", rank=1)
    run.save(1, {})
    with pytest.warns(fl.DataWarning, match="rank 0 did not save that step there.*rank=0"):
        run.wait()
    # It is said once, and nothing waits for rank 0 again.
    assert save_all(run, {2: None}).steps() == []


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("below", ["", "/iter_0000100"])
def test_a_distributed_checkpoint_is_never_no_checkpoint(place, below):
    dcp.save({"weight": torch.ones(2)}, storage_writer=StorageWriter(place.url + below, place.options))
    for which in ("latest", "best", 100):
        with pytest.raises(fl.StateError, match=r"\.distcp.*torch\.distributed\.checkpoint\.load"):
            place.run().load(which)
    assert save_all(place.run(), {1: None}).load()["step"] == 1


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("lightning_logs/version_0/checkpoints/last.ckpt", "ckpt_path"),
        ("checkpoint-500/model.safetensors", "safetensors"),
        ("global_step9/mp_rank_00_model_states.pt", "torch.load"),
        ("12/_CHECKPOINT_METADATA", "the tool that wrote it"),
    ],
)
def test_other_tools_checkpoints_are_pointed_out(place, name, reader):
    for harmless in (
        "log.txt",
        "events/0",
        "data/train.tar",
        "step-00000001-0-00000000/tensors-000.safetensors",
    ):
        put(f"{place.url}/{harmless}", b"", place.options)
    assert place.run().load() is None
    put(f"{place.url}/{name}", b"", place.options)
    with pytest.warns(fl.DataWarning, match=f"{name}.*{reader}"):
        assert place.run().load() is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.slow
def test_too_little_memory_is_an_error_and_costs_no_checkpoint(tmp_path):
    states = {
        "large": np.zeros(96 << 20, np.uint8),
        "small": list(np.zeros((1600, 60_000), np.uint8)),
        "text": "x" * (40 << 20),
    }
    for name, state in states.items():
        with fl.Checkpoints(tmp_path / name) as run:
            run.save(1, "old"), run.save(2, state)
    header = b'{"a":{"dtype":"U8","data_offsets":[0,1],"shape":[' + b"1," * (10 << 20) + b"1]}}"
    (tmp_path / "axes.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"\0")
    (tmp_path / "entries.ckpt").write_bytes(b"\x0a\x02\x0a\x00" * (2 << 20))
    code = """
        import os, resource, numpy as np
        os.chdir(sys.argv[1])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (80 << 20),) * 2)
        def save(state):
            with fl.Checkpoints("large", keep_last=1) as run:
                run.save(3, state)
        for work in [
            *[fl.Checkpoints(name).load for name in ("large", "small", "text")],
            lambda: save(np.broadcast_to(0, 1 << 40)),
            lambda: save([np.broadcast_to(0, 7000) for _ in range(3000)]),
            lambda: save("x" * (20 << 20)),
            lambda: fl.convert("axes.safetensors", "out.ckpt"),
            lambda: fl.convert("entries.ckpt", "out.ckpt"),
        ]:
            try:
                print("no error", type(work()))
            except (fl.ArgumentError, MemoryError) as error:
                print(isinstance(error, MemoryError) or "memory cannot be allocated" in str(error) or error)
    """
    # Each thread's own arena would take most of the allowance.
    assert finish(python(code, tmp_path, env={"MALLOC_ARENA_MAX": "1"}))[0].splitlines() == ["True"] * 8
    assert fl.Checkpoints(tmp_path / "large").steps() == [1, 2]


def test_the_engine_takes_an_arrays_size_from_numpy_alone(tmp_path):
    class Resized(np.ndarray):
        nbytes = 3

    writer = _native.Store(("{}", None)).writer(str(tmp_path / "file"), "w")
    writer.write(np.frombuffer(b"whole", np.uint8).view(Resized))
    for wrong, error in [
        (np.array([None]), BufferError),
        (np.eye(2).T, BufferError),
        (np.int8(1), TypeError),
    ]:
        with pytest.raises(error):
            writer.write(wrong)
    writer.commit()
    assert (tmp_path / "file").read_bytes() == b"whole"
