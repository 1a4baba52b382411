"""`feedline train` and `predict` on the torch family."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

import feedline as fl
from feedline.__main__ import main
from s3_server import free_port
from support import command, encode, finish, get, patterns, picture, python, start_command, write_folder
from training import QUICK, assert_a_killed_job_goes_on, assert_same_weights, on_ranks, signalled

FROZEN = Path(__file__).parent / "frozen" / "run-v1"
FROZEN_FLAGS = ["--model", "mnist", "--image_size", 8, "--batch_size", 16, "--optimizer", "sgd"]


@pytest.fixture
def run(monkeypatch, capsys, clouds):
    """The command line, in this process."""
    for name, value in clouds.items():
        monkeypatch.setenv(name, value)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["feedline", *map(str, arguments)])
        try:
            found = main()
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return call


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("framework", ["torch", "lightning"])
def test_a_killed_job_goes_on_with_the_next_batch(framework, bands, prefix, s3, clouds):
    assert_a_killed_job_goes_on(framework, 16, bands, prefix, s3, clouds)


def test_what_a_job_reports_and_keeps(run, bands, prefix, s3):
    urls = ["--data-url", bands, "--train-url", f"{prefix}/output", "--log-url", f"{prefix}/log/"]
    out, _ = run("train", *urls, "--model", "lenet", "--epochs=6", "--keep-every", 2, "--batch-size", 16)
    assert all(
        words in out for words in ["epoch 6/6: loss", "of 38", "images/s", "waiting for data", "best: 100.0%"]
    )
    kept = fl.Checkpoints(f"{prefix}/output", metric="val_accuracy", storage_options=s3.options)
    history = json.loads(get(f"{prefix}/log/metrics.json", s3.options))
    kept.load("best")
    assert kept.loaded.metrics["val_accuracy"] == max(epoch["val_accuracy"] for epoch in history)
    assert set(kept.steps()) == {kept.loaded.step, 14, 28, 35, 42}
    assert all(0 <= epoch["data_wait_share"] < 1 < epoch["images_per_second"] for epoch in history)
    assert (
        len(ElementTree.fromstring(get(f"{prefix}/log/curves.svg", s3.options)).findall("{*}polyline")) == 4
    )
    grid = Image.open(io.BytesIO(get(f"{prefix}/log/predictions.png", s3.options)))
    assert (96, 224, 96) in {colour for _, colour in grid.getcolors(1 << 24)}

    out, _ = run("train", *urls, "--model", "lenet", "--epochs=7", "--keep-every", 2, "--batch-size", 16)
    assert ("epoch 7/7" in out, "epoch 6/7" in out) == (True, False)
    assert all(words in get(f"{prefix}/log/train.log", s3.options) for words in [b"epoch 1/6", b"epoch 7/7"])


@pytest.mark.parametrize("step", [9, 13], ids=["in an epoch", "at its last step"])
def test_sigterm_saves_the_step_that_it_comes_in(run, bands, tmp_path, monkeypatch, step):
    from feedline.recipes import _schedule

    flags, factor = ["train", "--data_url", bands, "--batch_size", 16, *QUICK], _schedule.factor

    def signalling(schedule, at, steps):
        if at == step:
            os.kill(os.getpid(), signal.SIGTERM)
        return factor(schedule, at, steps)

    whole = json.loads(run(*flags, "--train_url", tmp_path / "whole")[0])
    monkeypatch.setattr(_schedule, "factor", signalling)
    stopped = json.loads(run(*flags, "--train_url", tmp_path / "cut", status=143)[0])
    assert (stopped["finished"], fl.Checkpoints(tmp_path / "cut").steps()) == (False, [7, step + 1])
    assert "band" in run("predict", bands, "--run", tmp_path / "cut")[0]
    resumed = json.loads(run(*flags, "--train_url", tmp_path / "cut")[0])
    assert [(one["samples"], one["accuracy"]) for one in resumed["epochs"]] == [
        (one["samples"], one["accuracy"]) for one in whole["epochs"]
    ]
    assert_same_weights(tmp_path / "cut", tmp_path / "whole", None)


def test_ranks_stop_together_and_go_on_as_fewer(run, bands, tmp_path, clouds):
    flags = ["--data_url", bands, "--train_url", tmp_path / "run", "--batch_size", 5, "--scale_lr", *QUICK]
    flags += ["--framework", "lightning", "--init_method", f"file://{tmp_path}/meeting"]

    def start(env):
        return signalled(signal.SIGTERM, 10 if env["RANK_ID"] == "2" else -1, *flags, env=clouds | env)

    outputs = [finish(one, 143)[0] for one in on_ranks(3, start, ("RANK_ID", "RANK_SIZE"))]
    assert outputs[1:] == ["", ""]
    (first,) = json.loads(outputs[0])["epochs"]
    assert (first["samples"], first["val_samples"], len(first["val_accuracy_by_rank"])) == (112, 38, 3)
    out, log = run("train", *flags)
    assert all(words in log for words in ["8 steps of 1 x 15", "learning rate 0.03", "resuming at step 11"])
    assert [(one["samples"], one["val_samples"]) for one in json.loads(out)["epochs"]] == [(112, 38)] * 3


def test_under_torchrun(bands, tmp_path, clouds):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    flags = ["--data_url", bands, "--train_url", tmp_path, "--batch_size", "8", *QUICK]
    done = subprocess.run(
        [sys.executable, *launch, "-m", "feedline", "train", *flags],
        env=os.environ | clouds,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    best = json.loads(done.stdout)["best"]
    assert (best["val_samples"], len(best["val_accuracy_by_rank"]), best["val_accuracy"] > 0.9) == (
        38,
        2,
        True,
    )
    assert "by rank" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--model resnet18 --image_size 32 --optimizer sgd --schedule step --augment imagenet",
        "--model resnet18-cifar --image_size 8 --optimiser adadelta --schedule constant --augment rotate",
        "--model squeezenet1_1 --image_size 32 --optimizer adam --augment flip --framework lightning",
        "--model mnist --precision bf16 --augment cifar --framework lightning",
        "--model mnist --precision fp16",
    ],
)
def test_each_choice_trains(run, tmp_path, flags):
    data = write_folder(tmp_path / "data", patterns(12))
    urls = ["--data_url", data, "--val_url", data, "--train_url", tmp_path / "run"]
    (epoch,) = json.loads(run("train", *urls, "--epochs", 1, "--batch_size", 8, "--json", *flags.split())[0])[
        "epochs"
    ]
    assert (epoch["samples"], epoch["val_samples"], epoch["loss"] > 0) == (12, 12, True)


def test_a_wrong_call_fails_before_training_and_overwrites_nothing(run, bands, tmp_path):
    flags = ["train", "--data_url", bands, "--train_url", tmp_path / "run", "--model", "mnist", "--epochs", 1]
    run(*flags)
    with fl.Checkpoints(tmp_path / "other") as other:
        other.save(1, {"step": 1})
    (tmp_path / "file").write_text("mine")
    smaller = write_folder(tmp_path / "smaller", patterns(40))
    before = files_in(tmp_path)
    for wrong, status, words in [
        (["--epoch", 3], 2, "unrecognized arguments: --epoch"),
        (["--batch_size", 0], 2, "at least 1"),
        (["--framework", "keras"], 2, "invalid choice"),
        (["--split", 0.001], 2, "leaves one part empty"),
        (["--model", "lenet"], 2, "another run, with --model mnist, not lenet"),
        (["--batch_size", 32], 2, "another run, with --batch_size 64"),
        (["--data_url", smaller], 2, "other data"),
        (["--train_url", tmp_path / "other"], 2, "another run's"),
        (["--train_url", tmp_path / "file" / "run"], 1, "--train_url cannot be written"),
        (["--log_url", "s3://absent/log"], 1, "--log_url cannot be written"),
        (["--train_url", tmp_path / "new", "--model", "resnet19"], 2, "no model 'resnet19'"),
        (
            ["--train_url", tmp_path / "new", "--model", "alexnet", "--image_size", 8],
            2,
            "Change --image_size",
        ),
        (["--train_url", tmp_path / "new", "--device", "cuda:99"], 2, "GPUs"),
        (["--data_url", tmp_path / "absent"], 1, "absent"),
    ]:
        out, err = run(*flags, *wrong, status=status)
        assert (words in err, out) == (True, ""), err
    assert files_in(tmp_path) == before


def test_a_job_that_diverges_saves_nothing_of_it(run, bands, tmp_path):
    flags = ["--model", "lenet", "--optimizer", "sgd", "--lr", "1e12", "--batch_size", 16]
    assert "lower --lr" in run("train", "--data_url", bands, "--train_url", tmp_path, *flags, status=1)[1]
    assert fl.Checkpoints(tmp_path).steps() == []


@pytest.mark.parametrize(
    ("framework", "package"), [("xla", "torch_xla"), ("mindspore", "mindspore"), ("lightning", "lightning")]
)
def test_a_missing_framework_names_its_extra(tmp_path, framework, package):
    code = f"""
        sys.modules["{package}"] = None
        try:
            import feedline.integrations.{framework}
        except ImportError as error:
            print(error)
        from feedline.__main__ import main
        sys.exit(main())
    """
    flags = ["--data_url", tmp_path, "--train_url", tmp_path / "run", "--framework", framework]
    assert all(
        f"pip install 'feedline[{framework}]'" in said for said in finish(python(code, "train", *flags), 2)
    )
    assert not (tmp_path / "run").exists()


def test_predict_takes_photos_and_refuses_what_is_no_run(run, tmp_path):
    photos = write_folder(
        tmp_path, [(name, content) for name, content in patterns(3)[:3]] + [("bad.png", b"?")]
    )
    paths = [photos / "images" / f"000{at}.png" for at in (2, 0)]
    lines = run("predict", *paths, "--run", FROZEN, "--top", 2)[0].splitlines()
    assert [(line.split()[1], line.count("%")) for line in lines] == [("band2", 2), ("band0", 2)]
    assert "--on_error skip" in run("predict", photos / "bad.png", "--run", FROZEN, status=1)[1]
    assert "no checkpoint" in run("predict", paths[0], "--run", tmp_path / "none", status=1)[1]
    assert "exactly one" in run("predict", paths[0], status=2)[1]
    assert "no model 'resnet19'" in run("predict", paths[0], "--model", "resnet19", status=2)[1]


def test_a_run_of_version_1_goes_on(run, tmp_path):
    fl.copy(FROZEN, tmp_path / "run")
    flags = ["--data_url", FROZEN.with_name("run-v1-data.zip"), "--train_url", tmp_path / "run"]
    out, log = run("train", *flags, *FROZEN_FLAGS, "--epochs", 4, "--json")
    assert "resuming at step 21" in log
    assert json.loads(out)["epochs"][-1]["val_accuracy"] > 0.9


def test_a_run_that_was_rolled_back_goes_on_from_there(run, tmp_path):
    fl.copy(FROZEN, tmp_path / "run")
    with fl.Checkpoints(tmp_path / "run") as checkpoints:
        checkpoints.save(7, checkpoints.load(7, "saved"), checkpoints.loaded.metrics)
    flags = ["--data_url", FROZEN.with_name("run-v1-data.zip"), "--train_url", tmp_path / "run"]
    assert "resuming at step 7" in run("train", *flags, *FROZEN_FLAGS, "--epochs", 2, "--json")[1]
    assert [(one.step, one.abandoned) for one in checkpoints.list()] == [(7, False), (14, False), (21, True)]


def test_a_pretrained_timm_model_names_imagenets_classes(public_data, tmp_path):
    (tmp_path / "noise.jpg").write_bytes(encode(picture(64, 48)))
    sources = [public_data / "photos" / "n01440764.JPEG", tmp_path / "noise.jpg"]
    process = start_command("predict", *sources, "--model", "resnet18.a1_in1k", "--latency", "--repeats", 2)
    out, err = process.communicate(timeout=300)
    if "could not be had" in err:
        pytest.skip("the model hub cannot be reached")
    assert (": tench " in out.splitlines()[0], "latency at batch 2: p50" in out) == (True, True), err


def test_shards_with_numbers_for_labels_train_and_the_run_opens_in_the_other_commands(run, shards, tmp_path):
    urls = ["--data_url", shards, "--val_url", shards / "part-01.tar", "--train_url", tmp_path / "run"]
    assert "100 classes" in run("train", *urls, "--model", "mnist", "--epochs", 1)[0]
    assert "val_accuracy" in command("inspect", tmp_path / "run")[0]
    assert "tensors written" in run("convert", tmp_path / "run", tmp_path / "weights.ckpt")[0]
    assert "--scale_lr" in run("train", "--help")[0]


def test_a_source_s_own_splits_and_columns(run, tmp_path):
    files = patterns(12)[:-1]
    rows = "".join(
        f"{name},{at},{at % 4},{'val' if at < 4 else 'train'}\n" for at, (name, _) in enumerate(files)
    )
    write_folder(tmp_path, [*((f"store/{name}", png) for name, png in files), ("all.csv", rows.encode())])
    flags = "--columns path,id,kind,split --label kind --root store --saved_table"
    flags += " --data_split train --val_split val"
    urls = ["--data_url", tmp_path / "all.csv", "--train_url", tmp_path / "run"]
    (epoch,) = json.loads(run("train", *urls, "--model=mnist", "--epochs=1", "--json", *flags.split())[0])[
        "epochs"
    ]
    assert (epoch["samples"], epoch["val_samples"]) == (8, 4)


@pytest.mark.slow
def test_fine_tuning_with_deits_recipe_exports_what_timm_loads(run, tmp_path):
    import timm
    import torch

    # A ViT of one size and with statistics of its own, saved as timm saves a pretrained model.
    original = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(original, tmp_path / "original", safe_serialization=True)
    source, out = write_folder(tmp_path / "data", patterns(40, 48)), tmp_path / "out"
    flags = [
        "--data_url",
        source,
        "--train_url",
        out,
        "--image_size",
        48,
        "--augment",
        "deit",
        "--batch_size",
        10,
    ]
    name = f"local-dir:{tmp_path / 'original'}"
    assert "learning rate 0.0001" in run("train", *flags, "--pretrained", name, "--epochs", 1)[0]
    assert "epoch 2/2" in run("train", *flags, "--model", name, "--pretrained", "--epochs", 2)[0]
    assert "--pretrained True, not False" in run("train", *flags, "--model", name, status=2)[1]

    exported = timm.create_model(f"local-dir:{out / 'timm'}", pretrained=True).eval()
    moved = (exported.patch_embed.proj.weight - original.patch_embed.proj.weight).abs().max()
    assert 0 < moved < 1e-3
    photo = source / "images/0003.png"
    recipe = timm.data.create_transform(**timm.data.resolve_model_data_config(exported))
    with torch.no_grad():
        scores = exported(recipe(Image.open(photo).convert("RGB"))[None]).softmax(1)[0]
    (predicted,) = json.loads(run("predict", photo, "--run", out, "--json")[0])["predictions"]
    theirs = dict(zip(exported.pretrained_cfg["label_names"], scores.tolist(), strict=True))
    assert {one["class"]: one["probability"] for one in predicted["top"]} == pytest.approx(theirs, abs=1e-3)
