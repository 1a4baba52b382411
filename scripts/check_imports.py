"""Fails if the files of a Rust crate, or the modules of the Python package, import each other in a cycle.

A path imports the deepest module file that it names, and a re-export is an import too. Folders must be
layered as well: when a/x imports b/y, nothing in b may import from a.
"""

import argparse
import ast
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
#: The parts of the Python package that may import from `integrations`.
ABOVE_THE_CORE = {"integrations", "compat", "recipes", "fs"}

#: A module's path below the root of its crate or package, such as ("loader", "stats").
Module = tuple[str, ...]


class Import(NamedTuple):
    source: Module
    target: Module
    place: str


RUST_TOKEN = re.compile(
    r"""
      (?P<skipped>
          //[^\n]*
        | /\*.*?\*/
        | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
        | "(?:\\.|[^"\\])*"
        | '(?:\\.[^']*|[^'\\])'
        | pub\s*\(in\s[^)]*\)
      )
    | \w+ | :: | \S
    """,
    re.VERBOSE | re.DOTALL,
)


def rust_tokens(text: str) -> deque[tuple[str, int]]:
    """The words and punctuation outside comments and literals, each with its line number."""
    tokens, line, offset = deque(), 1, 0
    for match in RUST_TOKEN.finditer(text):
        line, offset = line + text.count("\n", offset, match.start()), match.start()
        if not match["skipped"]:
            tokens.append((match[0], line))
    return tokens


def take_tree(tokens: deque[tuple[str, int]], path: Module = ()) -> Iterator[tuple[Module, str]]:
    """Consumes a path or a `use` tree. Yields each full path in it, with the name that `use` binds."""
    if tokens[0][0] == "{":
        while tokens.popleft()[0] != "}":
            if tokens[0][0] != "}":
                yield from take_tree(tokens, path)
        return
    word, _ = tokens.popleft()
    if word != "self" or not path:
        path = (*path, word)
    if word == "::" or tokens[0][0] == "::":
        if word != "::":
            tokens.popleft()
        yield from take_tree(tokens, path)
    elif tokens[0][0] == "as":
        tokens.popleft()
        yield path, tokens.popleft()[0]
    else:
        yield path, path[-1]


def rust_paths(text: str, module: Module, modules: Iterable[Module]) -> Iterator[tuple[Module, int]]:
    """Each path into the crate that a file names, made absolute, with its line number."""
    tokens = rust_tokens(text)
    # The names that a path may start with: child modules, and whatever `use` has bound.
    names = {child[-1]: child for child in modules if child and child[:-1] == module}
    # The enclosing module at each open brace. An inline `mod` changes what `super` means.
    scopes = [module]
    while len(tokens) > 2:
        (word, line), (following, _), (third, _) = tokens[0], tokens[1], tokens[2]
        if word == "use" or (word.isidentifier() and following == "::" and third.isidentifier()):
            if word == "use":
                tokens.popleft()
            starts = names | {"crate": (), "self": scopes[-1], "super": scopes[-1][:-1]}
            for (first, *rest), name in take_tree(tokens):
                if first in starts:
                    path = starts[first]
                    for part in rest:
                        path = path[:-1] if part == "super" else (*path, part)
                    if word == "use":
                        names[name] = path
                    yield path, line
            continue
        tokens.popleft()
        if word == "mod" and third == "{":
            scopes.append((*scopes[-1], tokens.popleft()[0]))
            tokens.popleft()
        elif word == "{":
            scopes.append(scopes[-1])
        elif word == "}":
            scopes.pop()


def python_paths(file: Path, root: Path) -> Iterator[tuple[Module, int]]:
    """Each path into the package that a file imports, wherever the statement stands, with its line number."""
    package = file.parent.relative_to(root.parent).parts
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            base = ()
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
        else:
            continue
        for alias in node.names:
            first, *rest = *base, *alias.name.split(".")
            if first == root.name:
                yield tuple(rest), node.lineno


def find_imports(root: Path) -> list[Import]:
    """The imports between the files under `root`, which is a crate's src folder or a Python package."""
    files = {}
    # A crate's main.rs gives way to its lib.rs, which sorts first.
    for file in sorted(file for pattern in ("*.rs", "*.py", "*.pyi") for file in root.rglob(pattern)):
        relative = file.relative_to(root)
        names_its_folder = file.name in ("mod.rs", "__init__.py") or str(relative) in ("lib.rs", "main.rs")
        files.setdefault(relative.parent.parts if names_its_folder else relative.with_suffix("").parts, file)
    imports = []
    for module, file in files.items():
        is_rust = file.suffix == ".rs"
        paths = rust_paths(file.read_text("utf-8"), module, files) if is_rust else python_paths(file, root)
        for target, line in paths:
            while target and target not in files:
                target = target[:-1]
            if target != module:
                imports.append(Import(module, target, f"{file.relative_to(root)}:{line}"))
    return imports


def between_siblings(imports: Iterable[Import]) -> Iterator[Import]:
    """The imports as seen from the folder that holds both ends: a/x -> b/y becomes a -> b."""
    for source, target, place in imports:
        for depth in range(1, min(len(source), len(target)) + 1):
            if source[:depth] != target[:depth]:
                yield Import(source[:depth], target[:depth], place)
                break


def find_cycles(imports: Iterable[Import]) -> Iterator[list[Import]]:
    """The shortest cycle through each module that lies on one."""
    outgoing: dict[Module, list[Import]] = {}
    for step in imports:
        outgoing.setdefault(step.source, []).append(step)
    for start in outgoing:
        routes, queue = {}, deque([step] for step in outgoing[start])
        while queue and start not in routes:
            route = queue.popleft()
            end = route[-1].target
            if end not in routes:
                routes[end] = route
                queue.extend([*route, step] for step in outgoing.get(end, []))
        if start in routes:
            yield routes[start]


def find_problems(root: Path) -> Iterator[str]:
    imports, reported = find_imports(root), set()
    for cycle in (*find_cycles(imports), *find_cycles(between_siblings(imports))):
        names = ["/".join(step.source) or "(root)" for step in cycle]
        if frozenset(names) not in reported:
            reported.add(frozenset(names))
            yield f"cycle {' -> '.join([*names, names[0]])} ({', '.join(step.place for step in cycle)})"
    for source, target, place in imports:
        if target[:1] == ("integrations",) and not ABOVE_THE_CORE.intersection(source[:1]):
            yield f"the core imports from integrations ({place})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="crates or packages to check (default: all)")
    everything = [*ROOT.glob("crates/*/src"), *ROOT.glob("examples/*/src"), ROOT / "python" / "feedline"]
    problems = []
    for folder in parser.parse_args().folders or sorted(everything):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder. Name one such as crates/feedline or python/feedline.")
        root = (folder / "src" if (folder / "src").is_dir() else folder).resolve()
        label = root.relative_to(ROOT) if root.is_relative_to(ROOT) else root
        problems += [f"{label}: {problem}" for problem in find_problems(root)]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
