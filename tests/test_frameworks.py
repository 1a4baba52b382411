"""Ranks from the real XLA, JAX and MindSpore runtimes, which share an environment of older pins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from s3_server import free_port
from support import finish, python

pytest.importorskip("mindspore", reason="scripts/dev.py test runs these in an environment of their own")

CPU = {"PJRT_DEVICE": "CPU", "CPU_NUM_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
HALVES = [[*range(25), *range(50, 75)], [*range(25, 50), *range(75, 100)]]


def test_a_framework_that_is_only_imported_is_not_started(shards):
    code = """
        import jax, mindspore, torch_xla, torch_xla.runtime
        loader = fl.Loader(fl.Dataset(sys.argv[1]), 1)
        print(loader.world_size, torch_xla._XLAC._xla_runtime_is_initialized(), end=" ")
        print(jax._src.xla_bridge.backends_are_initialized())
    """
    assert finish(python(code, shards, env=CPU))[0] == "1 False False\n"


def test_each_xla_device_is_a_rank(shards):
    code = """
        import json, torch_xla, torch_xla.runtime
        from torch_xla._internal import pjrt
        from torch_xla.distributed.parallel_loader import MpDeviceLoader

        def on_a_device():
            loader = fl.Loader(fl.Dataset(sys.argv[1], support.training_fields()), 25, output="torch")
            batches = MpDeviceLoader(loader, torch_xla.device())
            return [label for batch in batches for label in batch["label"].tolist()]

        # What torch_xla.launch runs in each process: one thread for each of its devices.
        seen = pjrt._run_thread_per_device(0, 1, on_a_device, pjrt.initialize_multiprocess)
        print(json.dumps([seen[0], seen[1]]))
    """
    assert json.loads(finish(python(code, shards, env=CPU))[0]) == HALVES


def test_under_xla_spmd_one_process_is_one_rank(shards):
    code = """
        import torch_xla, torch_xla.runtime
        torch_xla.runtime.use_spmd()
        devices = torch_xla.runtime.global_runtime_device_count()
        print(devices, fl.Loader(fl.Dataset(sys.argv[1]), 1).world_size)
    """
    assert finish(python(code, shards, env=CPU))[0] == "2 1\n"


def test_each_jax_process_is_a_rank_and_takes_batches_without_a_copy(shards):
    code = """
        import jax
        # No collective is needed, and Gloo's would listen beyond loopback.
        jax.config.update("jax_cpu_collectives_implementation", None)
        address = sys.argv[2]
        on_loopback = dict(cluster_detection_method="deactivate", coordinator_bind_address=address)
        jax.distributed.initialize(address, 2, int(sys.argv[3]), **on_loopback)
        batches = list(fl.Loader(fl.Dataset(sys.argv[1], support.training_fields()), 25))
        assert jax.device_put(batches[0]["image"]).unsafe_buffer_pointer() == batches[0]["image"].ctypes.data
        print(support.labels(batches))
    """
    address = f"127.0.0.1:{free_port()}"
    processes = [python(code, shards, address, rank, env=CPU) for rank in range(2)]
    assert [json.loads(finish(process)[0].splitlines()[-1]) for process in processes] == HALVES


def test_each_msrun_worker_is_a_rank(shards, tmp_path):
    (tmp_path / "job.py").write_text(
        """
import json, os, sys
import mindspore, feedline as fl, support

def labels():
    return support.labels(fl.Loader(fl.Dataset(sys.argv[1], support.training_fields()), 25))

by_variables = labels()
mindspore.set_device("CPU")
mindspore.communication.init()
rank = mindspore.communication.get_rank()
for name in ("RANK_ID", "RANK_SIZE", "MS_WORKER_NUM"):
    del os.environ[name]
with open(f"{rank}.json", "w") as out:
    json.dump([by_variables, labels()], out)
"""
    )
    programs = Path(sys.executable).parent
    cluster = [
        "--worker_num=2",
        "--local_worker_num=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    variables = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(__file__).parent),
    }
    command = [programs / "msrun", *cluster, "--join=True", "job.py", shards]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)] == [
        [half] * 2 for half in HALVES
    ]
