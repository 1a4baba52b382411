"""The manual's examples run, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from media import sound_file, tune, video_file
from s3_server import free_port
from support import code_in, files_of, finish, numbered, run_code_in, start, tar_bytes, write_folder
from texts import sentences, trained, write_jsonl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Those whose examples run in frameworks/, or in a test of their own.
ELSEWHERE = ("hub.md", "jax.md", "media.md", "mindspore.md", "sharded-checkpoints.md", "tokens.md", "xla.md")


@pytest.mark.usefixtures("docs_bucket")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_in(page) and page.name not in ELSEWHERE],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, s3, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    run_code_in(page)


def test_the_examples_of_the_hub_run(hub):
    shard = tar_bytes(files_of(numbered(5)))
    hub.push("datasets/owner/pets", {"train/0000.tar": shard, "test/0000.tar": shard})
    hub.push("datasets/owner/stories", {f"{name}/train.jsonl": '{"text": "a"}' for name in ("en", "fr")})
    run_code_in(ROOT / "docs" / "hub.md")


@pytest.mark.usefixtures("docs_bucket")
def test_the_examples_of_tokens_run(hub, s3, monkeypatch, tmp_path):
    hub.push("models/openai-community/gpt2", {"tokenizer.json": trained().to_str()})
    pq.write_table(pa.table({"text": sentences(100)}), tmp_path / "stories.parquet")
    write_jsonl(tmp_path / "sums.jsonl", [{"question": f"{n} + 1", "answer": f"{n + 1}"} for n in range(30)])
    write_folder(tmp_path, [("nanogpt/train.bin", bytes(range(256)) * 9)])
    fl.copy(tmp_path, "s3://bucket/", storage_options=s3.options)
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    run_code_in(ROOT / "docs" / "tokens.md")


@pytest.mark.usefixtures("docs_bucket")
def test_the_examples_of_sound_and_video_run(s3, monkeypatch, tmp_path):
    speech = [(f"1-2-{n}.flac", sound_file(tune(n + 1))) for n in range(2)]
    write_folder(tmp_path / "LibriSpeech/dev-clean/1/2", [*speech, ("1-2.trans.txt", b"1-2-0 A\n1-2-1 B\n")])
    write_folder(tmp_path / "kinetics/train", [(f"{name}/0.mp4", video_file()) for name in ("row", "ski")])
    fl.copy(tmp_path, "s3://bucket/", storage_options=s3.options)
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    run_code_in(ROOT / "docs" / "media.md")


def test_the_example_of_a_sharded_model_runs_and_resumes(tmp_path):
    (tmp_path / "train.py").write_text(code_in(ROOT / "docs" / "sharded-checkpoints.md"))
    for ranks in (2, 1):
        launcher = "-m", "torch.distributed.run", "--nproc-per-node", ranks, "--master-addr", "127.0.0.1"
        finish(start(sys.executable, *launcher, f"--master-port={free_port()}", "train.py", cwd=tmp_path))
        assert fl.Checkpoints(tmp_path / "run").steps() == [10, 20]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert anchor in ["", *headings]
