"""The examples that need only PyTorch and Lightning. Those of the other frameworks are in frameworks/."""

import re

import feedline as fl
from support import example, numbered, write_shards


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
