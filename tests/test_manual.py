"""The manual's examples work when pasted, and its API reference names everything that is public."""

import builtins
import dis
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

import feedline as fl
from support import code_in

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def instructions(code):
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions(constant)


@pytest.mark.parametrize(
    "page", [page for page in sorted(DOCS.glob("*.md")) if code_in(page)], ids=lambda page: page.name
)
def test_a_page_imports_or_defines_every_name_that_it_uses(page):
    """test_docs.py supplies names such as `fl` to the examples, which a reader does not have."""
    steps = list(instructions(compile(code_in(page), page.name, "exec")))
    used = {step.argval for step in steps if step.opname in ("LOAD_NAME", "LOAD_GLOBAL")}
    defined = {step.argval for step in steps if step.opname == "STORE_NAME"}
    assert used - defined - set(dir(builtins)) == set()


def test_the_start_page_resumes_when_it_is_run_again(tmp_path):
    (tmp_path / "train.py").write_text(code_in(DOCS / "index.md"))
    for position in ("step 20, epoch 1", "step 40, epoch 3"):
        assert position in subprocess.check_output([sys.executable, "train.py"], cwd=tmp_path, text=True)


def test_the_reference_names_every_public_object_and_module():
    pages = "".join(page.read_text() for page in (DOCS / "reference").glob("*.md"))
    integrations = (ROOT / "python" / "feedline" / "integrations").glob("[a-z]*")
    public = [*fl.__all__, "compat", "fs", *(f"integrations.{path.stem}" for path in integrations)]
    assert sorted(re.findall(r"^::: feedline\.(\S+)$", pages, re.MULTILINE)) == sorted(public)
