"""The frameworks' own formats, and converting weights. MindSpore itself is in test_frameworks.py."""

import io
import json
import os
from pathlib import Path

import lightning
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import feedline as fl
from feedline.fs import S3FileSystem
from feedline.integrations.lightning import CheckpointIO
from feedline.integrations.torch import StorageReader, StorageWriter
from support import command, finish, get, put, python, training_fields

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::UserWarning:lightning")


@pytest.fixture(params=["disk", "s3"])
def url(request, tmp_path, prefix, s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    return f"{tmp_path if request.param == 'disk' else prefix}/out"


def names(url):
    return [file["url"].rpartition("/")[2] for file in json.loads(command("ls", url, "--json")[0])]


def test_a_distributed_checkpoint_of_two_ranks_loads_on_one(url, tmp_path):
    code = """
        import torch, torch.distributed.checkpoint as dcp
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        from feedline.integrations.torch import StorageWriter
        url, meeting, rank = sys.argv[1:]
        torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
        mesh = init_device_mesh("cpu", (2,))
        sharded = distribute_tensor(torch.arange(30.0).reshape(10, 3), mesh, [Shard(0)])
        dcp.save({"sharded": sharded, "step": 6}, storage_writer=StorageWriter(url))
        dcp.async_save({"sharded": sharded * 2, "step": 7}, storage_writer=StorageWriter(url)).result()
        torch.distributed.destroy_process_group()
    """
    for process in [python(code, url, tmp_path / "meeting", rank) for rank in range(2)]:
        finish(process)
    assert [name[:4] for name in names(url)] == [".met", "__0_", "__1_"]
    fl.copy(url, tmp_path / "copy")
    for reader in (StorageReader(url), dcp.FileSystemReader(tmp_path / "copy")):
        dcp.load(state := {"sharded": torch.zeros(10, 3), "step": 0}, storage_reader=reader)
        assert (state["sharded"].flatten().tolist(), state["step"]) == (list(range(0, 60, 2)), 7)


def test_changed_bytes_in_a_distributed_checkpoint_are_noticed(tmp_path):
    dcp.save({"a": torch.ones(1 << 19)}, storage_writer=StorageWriter(tmp_path))
    for file in tmp_path.iterdir():
        good = file.read_bytes()
        file.write_bytes(good[: len(good) // 2] + b"\1\2\3\4" + good[len(good) // 2 + 4 :])
        with pytest.raises(dcp.CheckpointException, match="checksum does not fit"):
            dcp.load({"a": torch.empty(1 << 19)}, storage_reader=StorageReader(tmp_path))
        file.write_bytes(good)


def test_checksums_of_version_1_are_verified_and_torchs_own_files_load(tmp_path):
    from feedline._checked_files import verified

    good = (Path(__file__).parent / "frozen" / "checked-v1").read_bytes()
    assert verified(io.BytesIO(good)).read() == b"some content"
    dcp.save({"a": torch.ones(3)}, checkpoint_id=tmp_path)
    dcp.load(state := {"a": torch.empty(3)}, storage_reader=StorageReader(tmp_path))
    assert state["a"].tolist() == [1, 1, 1]


def test_one_that_fails_leaves_the_one_before_it_whole(proxy, prefix):
    dcp.save({"a": torch.ones(3)}, storage_writer=StorageWriter(prefix, proxy.options))
    proxy.rule = lambda request: 403 if request.method == "PUT" and "metadata" in request.path else None
    with pytest.raises(dcp.CheckpointException):
        dcp.save({"a": torch.zeros(3)}, storage_writer=StorageWriter(prefix, proxy.options))
    dcp.load(state := {"a": torch.empty(3)}, storage_reader=StorageReader(prefix, proxy.options))
    assert state["a"].tolist() == [1, 1, 1]


class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(192, 100)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layer(batch["image"].flatten(1)), batch["label"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightning_saves_prunes_and_resumes(url, shards):
    def fit(epochs, **options):
        keep = lightning.pytorch.callbacks.ModelCheckpoint(url, "{epoch}")
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, plugins=CheckpointIO(), callbacks=keep, **quiet
        )
        trainer.fit(Net(), fl.Loader(fl.Dataset(shards, training_fields()), 50, output="torch"), **options)
        return trainer

    first = fit(2)
    assert names(url) == ["epoch=1.ckpt"]
    stored = CheckpointIO().load_checkpoint(f"{url}/epoch=1.ckpt")["state_dict"]
    assert torch.equal(stored["layer.weight"], first.model.layer.weight)
    assert fit(3, ckpt_path=f"{url}/epoch=1.ckpt").global_step == 6
    before = get(f"{url}/epoch=2.ckpt")
    with pytest.raises(Exception, match=r"pickle|local object"):
        CheckpointIO().save_checkpoint({"a": lambda: 0}, f"{url}/epoch=2.ckpt")
    assert get(f"{url}/epoch=2.ckpt") == before


def model():
    layers = {
        "embed": nn.Embedding(5, 4),
        "conv": nn.Conv1d(4, 2, 3),
        "bn": nn.BatchNorm1d(2),
        "norm": nn.LayerNorm(2),
    }
    return nn.ModuleDict(layers | {"head": nn.Linear(2, 2, bias=False).bfloat16()})


def test_weights_go_round_all_three_formats(url):
    state = model().state_dict()
    with fl.open(f"{url}/a.ckpt", "wb") as file:
        torch.save({"state_dict": state, "epoch": 3}, file)
    there = fl.convert(f"{url}/a.ckpt", f"{url}/b.ckpt")
    assert (there.unmatched, there.unsure) == (["epoch", "bn.num_batches_tracked"], ["embed.weight"])
    assert [name.partition(".")[2] for name in there.renamed.values()] == [
        "embedding_table",
        "gamma",
        "beta",
        "moving_mean",
        "moving_variance",
        "gamma",
        "beta",
    ]
    # Without the model, a one-dimensional convolution cannot be told from a flat two-dimensional one.
    assert fl.convert(f"{url}/b.ckpt", f"{url}/c.pt").unsure == ["conv.weight"]
    back = fl.convert(f"{url}/b.ckpt", f"{url}/c.safetensors", like=model().state_dict())
    assert (back.written, back.unmatched, back.missing, back.unsure) == (len(state), [], [], [])
    torch.testing.assert_close(
        safetensors.torch.load(get(f"{url}/c.safetensors")), dict(state), rtol=0, atol=0
    )
    assert fl.convert(f"{url}/c.safetensors", f"{url}/d.pt").renamed == {}
    with fl.open(f"{url}/d.pt") as file:
        torch.testing.assert_close(torch.load(file), dict(state), rtol=0, atol=0)


def test_the_command_takes_a_run_and_lists_what_it_could_not_match(tmp_path):
    with fl.Checkpoints(tmp_path / "run") as run:
        run.save(
            1, {"ema": {"module.a.weight": torch.ones(2, 3), "module.b.weight": torch.ones(9)}, "step": 1}
        )
    safetensors.torch.save_file(
        {"a.weight": torch.zeros(2, 3), "b.gamma": torch.zeros(2)}, tmp_path / "like.safetensors"
    )
    flags = ["--key=ema", "--like", tmp_path / "like.safetensors", "--replace", "module.", ""]
    assert command("convert", tmp_path / "run", tmp_path / "a.safetensors", *flags)[0].splitlines() == [
        "left out: 'step'",
        "left out: 'module.b.weight'",
        "missing: 'b.gamma'",
        "1 tensors written, 1 of them renamed",
    ]
    assert "Name one of those" in command("convert", tmp_path / "run", tmp_path / "b.pt", status=2)[1]
    assert "no such file" in command("convert", tmp_path / "none", tmp_path / "b.pt", status=1)[1]


class Hostile:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize("ending", ["pt", "safetensors", "ckpt"])
def test_a_cut_file_or_a_pickled_object_is_refused_and_nothing_is_written(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    fl.convert(model().state_dict(), path)
    content = path.read_bytes()
    for damage in (
        lambda: put(path, content[:-9]),
        lambda: put(path, b""),
        lambda: torch.save({"a": Hostile()}, path),
    ):
        damage()
        with pytest.raises(fl.DataError, match=rf"a\.{ending}: "):
            fl.convert(path, tmp_path / "b.safetensors")
    assert os.listdir(tmp_path) == [path.name]
