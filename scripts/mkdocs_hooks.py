"""MkDocs hooks that add the files outside docs/ that the manual links to, such as examples, to the site.

The pages keep plain relative links, which a repository host follows as they are.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parent.parent
#: The path in a Markdown link, unless the link is a URL or only an anchor.
LINK = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")
#: The folder of the site that holds the linked files.
OUTSIDE = "repository/"


def page_of(path: str) -> str:
    """The site's page for a path in the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return OUTSIDE + path + ("" if path.endswith(".md") else ".md")


def target_of(link: str, page: str) -> str:
    """The path in the repository that a link on a page leads to."""
    source = page.removeprefix(OUTSIDE) if page.startswith(OUTSIDE) else f"docs/{page}"
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link))


def as_markdown(path: Path) -> str:
    text = path.read_text()
    return text if path.suffix == ".md" else f"# `{path.name}`\n\n````{path.suffix[1:]}\n{text}````\n"


def on_files(files, config):
    """Adds a page for each linked file, and for the files that those link to in turn."""
    pending = list(files.documentation_pages())
    while pending:
        file = pending.pop()
        for link in LINK.findall(file.content_string):
            target = target_of(link, file.src_uri)
            if (ROOT / target).is_file() and not files.get_file_from_path(page_of(target)):
                content = as_markdown(ROOT / target)
                added = File.generated(
                    config, page_of(target), content=content, inclusion=InclusionLevel.NOT_IN_NAV
                )
                files.append(added)
                pending.append(added)
    return files


def on_page_markdown(markdown, page, config, files):
    """Points the links at those pages. A broken link stays as it is, for MkDocs to report."""
    here = page.file.src_uri

    def relink(link: re.Match[str]) -> str:
        there = page_of(target_of(link[0], here))
        return (
            posixpath.relpath(there, posixpath.dirname(here)) if files.get_file_from_path(there) else link[0]
        )

    return LINK.sub(relink, markdown)
