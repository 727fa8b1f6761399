"""Builds the manual as a site, in target/manual/site. A broken link or a bad docstring fails.

The pages are copied as they lie in the repository, so that their links hold in both. docs/README.md
gives the menu, and each public name gets a page that is made from its docstring.
"""

import inspect
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tirai

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "target/manual"
PAGES = BUILD / "pages"
NAMES = "docs/reference/python.md"

PYTHON = {
    "paths": [str(ROOT / "python")],
    "options": {
        "filters": ["!^_"],
        "heading_level": 1,
        "inherited_members": True,
        "members_order": "source",
        "merge_init_into_class": True,
        "separate_signature": True,
        "show_bases": False,
        "show_root_heading": True,
        "show_signature_annotations": True,
        "show_source": False,
        "docstring_section_style": "list",
        "docstring_options": {"returns_multiple_items": False, "returns_named_value": False},
    },
}
SITE = {
    "site_name": "tirai",
    "docs_dir": "pages",
    # Links then work from a folder too, without a server. No font is loaded from elsewhere.
    "use_directory_urls": False,
    "theme": {
        "font": False,
        "features": [
            "content.code.copy",
            "navigation.footer",
            "navigation.tabs",
            "search.highlight",
        ],
    },
    "markdown_extensions": [
        "tables",
        "pymdownx.highlight",
        "pymdownx.superfences",
        {"toc": {"permalink": True}},
    ],
    "plugins": ["search", {"mkdocstrings": {"handlers": {"python": PYTHON}}}],
}


def menu() -> dict[str, list[Any]]:
    """Each heading of the contents, with the first link of each row of its table."""
    _, *parts = re.split(r"(?m)^## (.*)$", (ROOT / "docs/README.md").read_text("utf-8"))
    return {
        heading: [
            {title: (ROOT / "docs" / path).resolve().relative_to(ROOT).as_posix()}
            for title, path in re.findall(r"(?m)^\| \[(.*?)\]\((.*?)\)", text)
        ]
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }


def public_names(module: Any) -> Iterator[tuple[str, list[str]]]:
    inner = {
        name: each for name in module.__all__ if inspect.ismodule(each := getattr(module, name))
    }
    yield module.__name__, sorted(set(module.__all__) - set(inner), key=str.lower)
    for each in inner.values():
        yield from public_names(each)


def write_signatures() -> Iterator[dict[str, Any]]:
    """Gives the menu of the new pages, and links the table of names to them."""
    (PAGES / "api").mkdir()
    head, *parts = re.split(r"(?m)^(?=## `)", (PAGES / NAMES).read_text("utf-8"))
    tables = {part.split("`")[1]: part for part in parts}
    for module, names in public_names(tirai):
        # `Risk` and `risk` need files whose names differ beyond case.
        files = {name: f"api/{module}.{name}{'-class' * name[0].isupper()}.md" for name in names}
        for name, file in files.items():
            (PAGES / file).write_text(f"::: {module}.{name}\n")
            link = f"[`{name}`](../../{file})"
            tables[module] = re.sub(rf"(?m)^(\|[^|]*)`{name}`", rf"\1{link}", tables[module])
        yield {module: [{name: file} for name, file in files.items()]}
    (PAGES / NAMES).write_text(head + "".join(tables.values()), "utf-8")


def main() -> int:
    shutil.rmtree(BUILD, ignore_errors=True)
    made = shutil.ignore_patterns("export", "release-approval.*", "__pycache__")
    for folder in ("docs", "examples"):
        shutil.copytree(ROOT / folder, PAGES / folder, ignore=made)
    for file in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / file, PAGES)
    sections = {"Home": [{"tirai": "README.md"}, {"Contents": "docs/README.md"}], **menu()}
    sections["Reference"] += write_signatures()
    site = SITE | {"nav": [{heading: pages} for heading, pages in sections.items()]}
    # JSON is YAML too.
    (BUILD / "mkdocs.yml").write_text(json.dumps(site))
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--strict"], cwd=BUILD)


if __name__ == "__main__":
    sys.exit(main())
