"""Checkpoints that all ranks write together, on real processes."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support import command, finish, python, start

HERE = Path(__file__).parent
JOIN = """
import warnings, pytest, torch
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
meeting, rank, world, url = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=world)
warnings.simplefilter("error", fl.DataWarning)
WHOLE = {"cube": torch.arange(7 * 5 * 3.0).reshape(7, 5, 3), "wide": torch.arange(1 << 21).reshape(-1, 512),
         "thin": torch.tensor([1.5], dtype=torch.bfloat16)}

def sharded(shape, *placements, plus=0):
    mesh = init_device_mesh("cpu", shape)
    def of(whole):
        fitting = [Replicate() if one.is_shard() and one.dim >= whole.ndim else one for one in placements]
        return distribute_tensor(whole + plus, mesh, fitting, src_data_rank=None)
    return {name: of(whole) for name, whole in WHOLE.items()}

def is_whole(state, plus=0):
    return all([torch.equal(state[name].full_tensor(), whole + plus) for name, whole in WHOLE.items()])
"""
LEAVE = "\ntorch.distributed.barrier(); torch.distributed.destroy_process_group()"


def launch(code, world, url, folder, env=None):
    meeting = folder / uuid.uuid4().hex
    return [
        python(JOIN + textwrap.dedent(code) + LEAVE, meeting, rank, world, url, env=env)
        for rank in range(world)
    ]


def on_ranks(*arguments, **options):
    return [finish(process)[0] for process in launch(*arguments, **options)]


def test_fsdp_is_preempted_on_four_ranks_and_ends_on_two(tmp_path, prefix, clouds, s3):
    from transformers import GPT2LMHeadModel

    from jobs.train_sharded import CONFIG, train

    for world, numbers, status in [(4, (9, 4), 143), (2, (9,), 0)]:
        job = sys.executable, HERE / "jobs" / "train_sharded.py", tmp_path / f"meeting{world}"
        for process in [start(*job, rank, world, prefix, *numbers, env=clouds) for rank in range(world)]:
            finish(process, status)
        assert fl.Checkpoints(prefix, storage_options=s3.options).steps() == [numbers[-1]]
    train(tmp_path / "alone", 9, is_sharded=False)

    CONFIG.save_pretrained(tmp_path / "model")
    command("convert", prefix, tmp_path / "model" / "model.safetensors", env=clouds)
    model, report = GPT2LMHeadModel.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert not report["missing_keys"]
    for name, expected in fl.Checkpoints(tmp_path / "alone").load()["model"].items():
        assert np.abs(model.state_dict()[name].numpy() - expected).max() < 1e-5, name


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Steps 1 to 3 from a mesh of 2 by 2. The first is the best, and each adds its number to every tensor."""
    folder = tmp_path_factory.mktemp("sharded")
    code = """
        with fl.Checkpoints(url, keep_last=2, keep_best=1, metric="score") as run:
            rows, columns = Shard(0), Shard(1)
            meshes = [(rows, rows), (rows, columns), (columns, rows), (Replicate(), rows)]
            for step, placements in enumerate(meshes):
                own = {"rng": torch.full((3,), rank), "seed": rank % 2, "same": torch.ones(1 << 18)}
                run.save(step, sharded((2, 2), *placements, plus=step) | own, {"score": -abs(step - 1)})
        assert run.steps() == [1, 2, 3]
    """
    on_ranks(code, 4, folder / "run", folder)
    return folder / "run"


def test_what_is_replicated_is_written_once_and_one_process_loads_it_whole(saved):
    run = fl.Checkpoints(saved)
    assert all(0 < one.bytes - (17 << 20) < 30_000 for one in run.list())
    for which, step in [("latest", 3), ("best", 1), (2, 2)]:
        state = run.load(which, "torch")
        assert np.array_equal(state["wide"].reshape(-1), np.arange(1 << 21) + step)
        assert np.array_equal(state["cube"].reshape(-1), np.arange(105) + step)
        assert (state["thin"].item(), state["rng"].tolist()) == (1.5 + step, [0, 0, 0])
    third = fl.Checkpoints(saved, rank=3).load(output="torch")
    assert (third["rng"].tolist(), third["seed"], third["same"].sum()) == ([3, 3, 3], 1, 1 << 18)
    assert "3 checkpoints" in command("inspect", saved)[0]


def test_another_mesh_loads_it_and_all_ranks_fall_back_and_roll_back_together(saved, tmp_path):
    url = Path(shutil.copytree(saved, tmp_path / "run"))
    (file,) = url.glob("step-00000003-*/rank-00001-000.safetensors")
    with file.open("r+b") as damaged:
        damaged.seek(-1 << 20, 2)
        damaged.write(b"\xff" * 4)
    code = """
        run = fl.Checkpoints(url)
        for placement in (Shard(0), Shard(1), Shard(2), Replicate()):
            state = run.load(2, like=sharded((3,), placement))
            assert is_whole(state, 2) and state["cube"].placements == (placement,)
            assert (state["rng"].tolist(), state["seed"]) == ([rank] * 3, rank % 2)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert is_whole(run.load(like=sharded((3,), Shard(0))), 2)
        assert ["checksum" in str(one.message) for one in caught] == [True] * (rank == 2)
        with pytest.raises(fl.StorageError, match="delete that step"):
            run.load()
        with pytest.raises(fl.StateError, match="cube: it was saved with the shape"):
            run.load(like={"cube": sharded((3,), Shard(0))["thin"]})
        run.save(2, run.load(2, like=sharded((3,), Shard(0))))
        run.wait()
        assert [(one.step, one.abandoned) for one in run.list()] == [(1, False), (2, False), (3, True)]

        plain = fl.Checkpoints(url + "-plain")
        if rank == 0:
            plain.save(0, WHOLE), plain.wait()
        torch.distributed.barrier()
        assert is_whole(plain.load(like=sharded((3,), Shard(1))))
    """
    on_ranks(code, 3, url, tmp_path)
    with pytest.raises(fl.DataError, match=r"rank-00001-000\.safetensors: it is damaged"):
        fl.Checkpoints(url).load(3)


def test_ranks_read_only_their_shards_and_fail_together(saved, tmp_path, upload, proxy):
    code = f"""
        run = fl.Checkpoints(url, storage_options={proxy.options}, per_rank=True, timeout=1)
        assert is_whole(run.load(like=sharded((2,), Shard(0))), 3)
        with pytest.raises(fl.Error, match="rank 1 could not|this rank saves step 5"):
            run.save(4 + rank, dict(n=rank))
        for step, message in [(6, "rank-00001-000"), (7, "rank 1, did not write|rank-00001.json")]:
            run.save(step, dict(n=torch.tensor(rank)))
            with pytest.raises(fl.Error, match=message):
                run.wait()
        run.save(8, dict(n=rank, **{{f"stage{{rank}}": torch.ones(2)}}))
        run.wait()
        assert (run.steps(), list(run.load())) == ([1, 2, 3, 8], ["n", f"stage{{rank}}"])
    """

    def refuse(request):
        is_sixth = "00000006" in request.path and "rank-00001-000" in request.path
        is_seventh = "00000007" in request.path and "rank-00001.json" in request.path
        return 403 if request.method == "PUT" and (is_sixth or is_seventh) else None

    proxy.rule, url = refuse, upload(saved)
    on_ranks(code, 2, url, tmp_path)
    assert sum(one.size for one in proxy.requests if one.path.endswith(".safetensors")) < 19 << 20
    with pytest.warns(fl.DataWarning, match="its 2 ranks had keys that differ"):
        fl.Checkpoints(url, storage_options=proxy.options).load()
    folders = json.loads(command("ls", url, "--json", env=proxy.upstream.environment)[0])
    assert len(folders) == 4


def test_kills_while_ranks_save(tmp_path, request):
    """Each round forks its ranks from one process, which spares them importing torch."""
    code = JOIN.replace(
        "torch.distributed.init_process_group",
        "join = lambda meeting, rank: torch.distributed.init_process_group",
    ) + textwrap.dedent("""
        import os
        torch.set_num_threads(1)
        for number, _ in enumerate(sys.stdin):
            for rank in range(world):
                if os.fork() == 0:
                    try:
                        join(f"{meeting}{number}", rank)
                        run, state = fl.Checkpoints(url, keep_last=2), sharded((world,), Shard(0))
                        run.load(like=state)
                        for step in range(first := run.loaded.step + 1 if run.loaded else 0, 10**6):
                            run.save(step, {"wide": state["wide"] + step, "own": torch.tensor([rank, step])})
                            if step == first + 1:
                                os.write(1, b"%d\\n" % os.getpid())
                    finally:
                        os._exit(1)
            for rank in range(world):
                os.wait()
            os.write(1, b"ended\\n")
    """)
    job = python(code, tmp_path / "meeting", 0, 3, url := tmp_path / "run", stdin=subprocess.PIPE)
    rng, step = random.Random(0), -1
    for _ in range(request.config.getoption("--kills")):
        print(file=job.stdin, flush=True)
        pids = [int(job.stdout.readline()) for _ in range(3)]
        rng.shuffle(pids)
        for pid in pids:
            # One rank dies, and a launcher stops the others a little later.
            time.sleep(rng.uniform(0, 0.1))
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert job.stdout.readline() == "ended\n"
        run = fl.Checkpoints(url, rank=2)
        state, before, step = run.load(), step, run.loaded.step
        assert np.array_equal(state["wide"].reshape(-1), np.arange(1 << 21) + step)
        assert (state["own"].tolist(), step > before) == ([2, step], True)
    finish(job)
    with fl.Checkpoints(url, keep_last=1) as run:
        run.save(step + 5, run.load(output="torch"))
    assert len(list(url.iterdir())) == 1


def test_one_of_version_2_opens():
    state = fl.Checkpoints(HERE / "frozen" / "checkpoint-v2", rank=1).load()
    assert (state["weight"].tolist(), state["rng"].tolist(), state["seed"]) == (
        [[0, 1, 2], [3, 4, 5]],
        [1],
        1,
    )
