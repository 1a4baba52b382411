"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import feedline as fl
from s3_server import KEY, SECRET
from support import files_of, numbered, write_tar

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def bucket(s3, tmp_path_factory):
    client, folder = s3.client(), tmp_path_factory.mktemp("bucket")
    client.create_bucket(Bucket="bucket")
    for number in range(10):
        samples = [sample | {"cls": b"%d" % number} for sample in numbered(20, 20 * number)]
        shard = write_tar(folder / f"train-{number:04d}.tar", files_of(samples))
        client.upload_file(str(shard), "bucket", shard.name)


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, s3, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)

    def train_step(images, labels):
        assert images.shape == (len(labels), 3, 224, 224)

    names = {"fl": fl, "T": fl.transforms, "MEAN": 0.5, "STD": 0.25, "train_step": train_step}
    exec("\n".join(examples(page)), names)
    if "data" in names:
        assert len(list(names["data"])) == len(names["data"]) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert anchor in ["", *headings]
