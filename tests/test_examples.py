"""The examples that need only PyTorch and Lightning. Those of the other frameworks are in frameworks/."""

import re

import pytest

import feedline as fl
from annotated import coco_files
from media import sound_file, tune, video_file
from support import example, get, numbered, write_folder, write_shards


def test_lightning_on_tos(tmp_path, upload, prefix, clouds, s3):
    shards = upload(write_shards(tmp_path, numbered(12), [7, 5])).replace("s3://", "tos://")
    flags = ["--model", "resnet18", "--classes", 12, "--size", 32, "--batch-size", 6, "--epochs", 1]
    out = example("lightning_on_tos.py", f"{shards}/", prefix.replace("s3://", "tos://"), *flags, env=clouds)
    assert len(re.findall(r"part-0[01]\.tar: [\d,]+ bytes", out)) == out.count("images/s") == 2
    assert "All keys matched" in out
    assert fl.open(f"{prefix}/last.ckpt", "rb", s3.options).size > 10**8


def test_text_embeddings(prefix, clouds):
    out = example("text_embeddings.py", prefix, env=clouds)
    trained, validated, *read = map(int, re.findall(r"(\d+) (?:sentences|to validate)", out))
    assert "name-{000000..000003}.tar" in out
    assert (trained + validated, read) == (1000, [trained, trained])


@pytest.mark.slow
def test_detection(tmp_path, upload, prefix, clouds, s3):
    source = upload(write_folder(tmp_path, coco_files())) + "/annotations/instances_val2017.json"
    flags = [source, prefix, "--masks", "--backbone", "resnet18", "--size", 48, "--batch-size", 6]
    outs = [example("detection.py", *flags, "--epochs", epochs, env=clouds) for epochs in (1, 2)]
    assert [re.findall(r"epoch (\d): loss \d+\.\d+ on [1-9]\d* objects", out) for out in outs] == [
        ["1"],
        ["2"],
    ]
    assert get(f"{prefix}/preview.png", s3.options).startswith(b"\x89PNG")


@pytest.mark.slow
def test_dino_views(remote_shards, clouds):
    out = example(
        "dino_views.py",
        remote_shards,
        "--model",
        "resnet18",
        "--size",
        28,
        "--batch-size",
        40,
        "--epochs",
        1,
        env=clouds,
    )
    assert re.fullmatch(r"epoch 1: loss \d+\.\d+ over 18 pairs of views\n", out)


@pytest.mark.slow
def test_whisper_fine_tuning(tmp_path):
    from transformers import AutoConfig

    try:
        AutoConfig.from_pretrained("openai/whisper-tiny")
    except OSError:
        pytest.skip("the model hub cannot be reached")
    files = [(f"1/2/1-2-{n}.flac", sound_file(tune(n + 1))) for n in range(2)]
    source = write_folder(tmp_path / "data", [*files, ("1/2/1-2.trans.txt", b"1-2-0 UP\n1-2-1 SLOWLY UP\n")])
    out = example("whisper_fine_tuning.py", source, tmp_path / "out", "--batch-size", 2, "--steps", 3)
    first, _, last = map(float, re.findall(r"loss (\S+)", out))
    assert (last < first, (tmp_path / "out" / "model.safetensors").exists()) == (True, True)


@pytest.mark.slow
def test_video_classification(tmp_path, upload, clouds):
    source = upload(write_folder(tmp_path, [(f"class{n % 2}/{n}.mp4", video_file(20 + n)) for n in range(4)]))
    out = example("video_classification.py", source, "--size", 32, "--frames", 4, "--epochs", 1, env=clouds)
    assert re.fullmatch(r"epoch 1: loss \d+\.\d+ on 4 videos\n", out)
