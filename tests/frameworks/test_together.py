"""Ranks, batches and weights across the real XLA, JAX and MindSpore."""

import json
from pathlib import Path

import pytest

from s3_server import free_port
from support import CPU, finish, python
from training import msrun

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
        from feedline.integrations.jax import batch_sharding
        data = fl.Dataset(sys.argv[1], support.training_fields())
        joint = next(iter(fl.Loader(data, 25, output="jax", device=batch_sharding(jax.devices()))))["label"]
        assert (joint.shape, joint.addressable_data(0).tolist()) == ((50,), batches[0]["label"].tolist())
        print(support.labels(batches))
    """
    address = f"127.0.0.1:{free_port()}"
    processes = [
        python(code, shards, address, rank, env=CPU | {"JAX_NUM_CPU_DEVICES": "1"}) for rank in range(2)
    ]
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
    msrun("job.py", shards, cwd=tmp_path)
    assert [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)] == [
        [half] * 2 for half in HALVES
    ]


def test_a_resnet_from_pytorch_gives_the_same_logits_in_mindspore_and_converts_back(prefix, s3):
    code = """
        import mindspore, torch, torchvision
        from feedline.integrations.mindspore import load_checkpoint, save_checkpoint
        from feedline.recipes._learners.mindspore_nets import ResNet18
        folder, theirs, ours = sys.argv[1], torchvision.models.resnet18(), ResNet18(1000)
        images = torch.randn(4, 3, 64, 64)
        # So that no batch norm has the values that it would start with anyway.
        for norm in theirs.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.weight.data.uniform_(0.5, 1.5), norm.bias.data.normal_(0, 0.1)
        for _ in range(20):
            theirs(images)
        with fl.open(f"{folder}/a.pt", "wb") as file:
            torch.save(theirs.state_dict(), file)

        there = fl.convert(f"{folder}/a.pt", f"{folder}/b.ckpt")
        assert {name.rpartition(".")[2] for name in there.unmatched} == {"num_batches_tracked"}
        assert mindspore.load_param_into_net(ours, load_checkpoint(f"{folder}/b.ckpt")) == ([], [])
        logits = ours.set_train(False)(mindspore.Tensor(images.numpy())).asnumpy()
        expected = theirs.eval()(images)
        assert expected.std() > 0.1

        save_checkpoint(ours, f"{folder}/c.ckpt", crc_check=True, append_dict={"note": "text"})
        back = fl.convert(f"{folder}/c.ckpt", f"{folder}/d.pt")
        assert (back.unmatched, back.unsure) == (["note"], [])
        with fl.open(f"{folder}/d.pt") as file:
            (again := torchvision.models.resnet18()).load_state_dict(torch.load(file))
        assert torch.equal(again.eval()(images), expected)
        print(abs(logits - expected.detach().numpy()).max())
    """
    difference = float(finish(python(code, prefix, env=CPU | s3.environment))[0].split()[-1])
    print("largest difference in a logit:", difference)
    assert difference < 1e-4


def test_other_layers_and_types_convert_to_what_mindspore_has(tmp_path):
    code = """
        import mindspore, numpy as np, torch
        from mindspore import nn
        from torch import nn as tn
        conv = nn.Conv1d(4, 2, 3, pad_mode="valid", has_bias=True)
        ours = nn.SequentialCell([nn.Embedding(5, 4), conv, nn.LayerNorm([2], epsilon=1e-5)])
        theirs = tn.Sequential(tn.Embedding(5, 4), tn.Conv1d(4, 2, 3), tn.LayerNorm(2))
        done = fl.convert(theirs.state_dict(), sys.argv[1], like=ours.parameters_dict())
        assert (done.unmatched, done.missing) == ([], [])
        mindspore.load_checkpoint(sys.argv[1], ours)
        tokens = np.array([[1, 2, 3, 4]])
        expected = theirs(torch.tensor(tokens)).detach()
        np.testing.assert_allclose(ours(mindspore.Tensor(tokens)).asnumpy(), expected, atol=1e-3)

        odd = {"scalar": torch.tensor(3), "half": torch.randn(2).bfloat16(), "mask": torch.randn(3) > 0}
        fl.convert(odd, sys.argv[1], names="keep")
        mindspore.save_checkpoint(mindspore.load_checkpoint(sys.argv[1]), sys.argv[2])
        fl.convert(sys.argv[2], sys.argv[2] + ".pt")
        torch.testing.assert_close(torch.load(sys.argv[2] + ".pt"), odd)
        print("same")
    """
    assert finish(python(code, tmp_path / "a.ckpt", tmp_path / "b.ckpt", env=CPU))[0].endswith("same\n")


def test_each_frameworks_tensors_are_snapshotted_and_load_in_each_other(prefix, s3):
    code = """
        import jax, jax.numpy as jnp, mindspore, numpy as np, torch, torch_xla
        values = np.arange(6, dtype="f4").reshape(2, 3)
        on_xla = torch.from_numpy(values - 1).to(torch_xla.device()) + 1
        parameter = mindspore.Parameter(values.copy(), "p")
        full = {"xla": on_xla, "jax": jnp.array(values.T).T, "mindspore": parameter}
        half = {"xla": on_xla.bfloat16(), "jax": jnp.array(values, jnp.bfloat16)}
        half["mindspore"] = parameter.bfloat16()
        run = fl.Checkpoints(sys.argv[1])
        run.save(1, {"full": full, "half": half, "key": jax.random.key(7), "wide": np.array([2**40])})
        on_xla.zero_(), full["jax"].delete(), parameter.set_data(parameter * 0)
        kinds = {"numpy": np.ndarray, "torch": torch.Tensor, "jax": jax.Array, "mindspore": mindspore.Tensor}
        for output, kind in kinds.items():
            state = run.load(output=output)
            assert state["wide"].tolist() == [2**40]
            for part, dtype in [("full", "float32"), ("half", "bfloat16")]:
                for one in state[part].values():
                    assert isinstance(one, kind) and str(one.dtype).lower().endswith(dtype), (output, one)
                    wide = one.float() if hasattr(one, "float") else one.astype("f4")
                    assert wide.tolist() == values.tolist()
        saved = run.load(output="saved")
        assert isinstance(saved["half"]["mindspore"], mindspore.Tensor)
        print(jax.random.bits(saved["key"]) == jax.random.bits(jax.random.key(7)))
    """
    assert finish(python(code, prefix, env=CPU | s3.environment))[0].endswith("True\n")


def test_all_frameworks_get_the_same_bytes(remote_shards, s3):
    code = """
        import jax, numpy as np
        from feedline.integrations import mindspore, xla
        data = fl.Dataset(sys.argv[1], support.training_fields(16))
        options = dict(global_batch_size=24, shuffle=True, seed=5, last_batch="pad")

        def seen(*loaders, to_numpy=np.asarray):
            # All are held before any is read, so a buffer that was reused too soon would show.
            steps = list(zip(*loaders, strict=True))
            arrays = [{name: one if name == "key" else to_numpy(one) for name, one in batch.items()}
                      for step in steps for batch in step]
            return [row for batch in arrays for row in support.rows(batch)]

        expected = seen(fl.Loader(data, **options))
        on_cpu = lambda tensor: tensor.cpu().numpy()
        found = {
            "torch": seen(fl.Loader(data, output="torch", **options)),
            "xla": seen(xla.Loader(data, **options), to_numpy=on_cpu),
            "each xla device": seen(*xla.per_device(data, **options).values(), to_numpy=on_cpu),
            "jax": seen(fl.Loader(data, output="jax", device=jax.devices()[1], **options)),
            "sharded jax": seen(fl.Loader(data, output="jax", device=jax.devices(), **options)),
            "mindspore": seen(mindspore.Loader(data, **options), to_numpy=lambda tensor: tensor.asnumpy()),
        }
        print(len(expected), [name for name, rows in found.items() if rows != expected])
    """
    assert finish(python(code, remote_shards, env=CPU | s3.environment))[0].endswith("120 []\n")


@pytest.mark.usefixtures("docs_bucket")
@pytest.mark.parametrize("name", ["jax", "mindspore", "xla"])
def test_the_manuals_examples_run(name, s3):
    page = Path(__file__).parents[2] / "docs" / f"{name}.md"
    assert finish(python("support.run_code_in(sys.argv[1]); print('ran')", page, env=CPU | s3.environment))[
        0
    ].endswith("ran\n")
