"""scripts/check_imports.py, on small crates and packages."""

import subprocess
import sys

import pytest

import check_imports

USES_A = "use crate::a::A;"


@pytest.fixture
def problems(tmp_path):
    def check(files):
        for name, text in files.items():
            file = tmp_path / "feedline" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return list(check_imports.find_problems(tmp_path / "feedline"))

    return check


@pytest.mark.parametrize(
    "text",
    [
        "use crate::b::B;",
        "pub use super::b::*;",
        "use crate::{c::C, b::{self as other, B},};",
        "fn f() { crate::b::make::<u8>(); }",
        "fn f() -> u8 { self::super::b::LIMIT as u8 }",
        "macro_rules! m { () => { $crate::b::f() }; }",
        "mod tests { use super::super::b::B; }",
        "mod inner { const C: char = '{'; } use super::b::B;",
        "fn f<'a>(x: &'a str) { crate::b::f('\"', x) }",
    ],
)
def test_every_way_to_name_a_rust_module_is_an_import(problems, text):
    files = {"lib.rs": "mod a; mod b; mod c;", "a.rs": f"\n{text}", "b.rs": USES_A, "c.rs": ""}
    assert problems(files) == ["cycle a -> b -> a (a.rs:2, b.rs:1)"]


@pytest.mark.parametrize(
    "text",
    [
        "/// See [`crate::b::B`].\nstruct A;",
        "/* use crate::b::B; */ struct A;",
        'const TEXT: &str = "\\" crate::b::B";',
        'const TEXT: &str = r#"" crate::b::B "#;',
        "use other::b::B; use ::b::C;",
        "pub(in crate::b) struct A; pub(super) struct B;",
        "mod tests { use super::*; use super::b::B; }",
    ],
)
def test_what_only_looks_like_a_rust_import_is_none(problems, text):
    assert problems({"lib.rs": "mod a; mod b; pub use a::A;", "a.rs": text, "b.rs": USES_A}) == []


def test_a_child_may_not_import_through_its_parents_re_export(problems):
    files = {"lib.rs": "mod a; mod b; pub use a::A; pub use b::B;", "a.rs": "", "b.rs": "use crate::A;"}
    assert problems(files) == ["cycle b -> (root) -> b (b.rs:1, lib.rs:1)"]


def test_a_path_goes_on_from_a_module_that_use_has_named(problems):
    files = {"a.rs": "use crate::b;\nfn f() { b::x::f() }", "b/mod.rs": "pub mod x;", "b/x.rs": USES_A}
    assert "cycle a -> b/x -> a (a.rs:2, b/x.rs:1)" in problems(files)


def test_folders_are_layered_even_where_their_files_are_in_no_cycle(problems):
    files = {"a/x.rs": "use crate::b::y::Y;", "a/y.rs": "", "b/x.rs": "use crate::a::y::Y;", "b/y.rs": ""}
    assert problems(files) == ["cycle a -> b -> a (a/x.rs:1, b/x.rs:1)"]


@pytest.mark.parametrize(
    "text",
    [
        "import feedline._b",
        "from feedline import _b",
        "from . import _b",
        "from ._b import B",
        "if TYPE_CHECKING: from feedline._b import B",
        "def f(): from feedline._b import B",
    ],
)
def test_every_python_import_counts(problems, text):
    files = {"__init__.py": "from feedline._a import A", "_a.py": text, "_b.py": "from feedline import _a"}
    assert problems(files) == ["cycle _a -> _b -> _a (_a.py:1, _b.py:1)"]


def test_only_the_layers_above_the_core_import_from_integrations(problems):
    text = "from feedline.integrations.torch import DataLoader"
    files = {"_a.py": text, "recipes/_b.py": text, "integrations/torch.py": "import torch, feedline"}
    assert problems(files) == ["the core imports from integrations (_a.py:1)"]


@pytest.mark.parametrize(("text", "status"), [("", 0), ("use crate::b::B;", 1)])
def test_the_command_fails_on_a_cycle_and_prints_it(tmp_path, text, status):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "a.rs").write_text(text)
    (tmp_path / "src" / "b.rs").write_text(USES_A)
    done = subprocess.run([sys.executable, check_imports.__file__, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("a -> b -> a")) == (status, status)
