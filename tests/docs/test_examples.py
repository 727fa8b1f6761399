"""Runs the examples of each page, and compares what they print with what the page shows.

docs/contributing/docs.md says how to write one.
"""

import doctest
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(
    r'^(?P<example>```(?P<language>python|sh|\w+(?= title="(?!Output)))'
    r'(?: title="(?P<file>[^"]*)")?\n(?P<code>.*?)^```\n)'
    r'(?:\n```text title="(?P<title>Output[^"]*)"\n(?P<shown>.*?)^```\n)?',
    re.MULTILINE | re.DOTALL,
)
NUMBER = r"\b[0-9a-f]{16,}\b|-?\d(?:[\d.,]*\d)?(?:e[-+]?\d+)?"
# Under each title, what may differ between runs.
VARYING = {
    "Output": None,
    "Output (the numbers vary)": NUMBER,
    "Output (the list varies)": rf"(?:\n  .*)+|{NUMBER}",
    "Output (the rows vary)": r"[^\n,│┆]+",
}
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if EXAMPLE.search(page.read_text("utf-8"))
]


def comparable(output, title):
    if varying := VARYING[title]:
        # Columns are as wide as their numbers.
        output = re.sub(r"([ ─═])\1*", r"\1", re.sub(varying, "#", output))
    return [line.rstrip() for line in output.strip("\n").splitlines()]


class Reader:
    """Follows a page from the top, in one folder, one Python session and one shell."""

    def __init__(self, scratch):
        self.names, self.saved = {"__name__": "__main__"}, scratch / "environment.json"

    def follow(self, example):
        if example["file"]:
            Path(example["file"]).write_text(example["code"], "utf-8")
            return ""
        printed = getattr(self, example["language"])(example["code"])
        return printed.replace(f"{Path.cwd()}{os.sep}", "")

    def python(self, code):
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, self.names)
        return printed.getvalue()

    def sh(self, code):
        save = "import json, os, sys; json.dump(dict(os.environ), sys.stdout)"
        script = f"exec 2>&1\n{code}\npython -S -c '{save}' > '{self.saved}'"
        done = subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, encoding="utf-8")
        assert done.returncode == 0, done.stdout
        os.environ.update(json.loads(self.saved.read_text()))
        return done.stdout


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """In a folder that has only a clone's examples."""
    scripts = shutil.ignore_patterns("export", "release-approval.*", "__pycache__")
    shutil.copytree(ROOT / "examples", tmp_path / "clone/examples", ignore=scripts)
    monkeypatch.chdir(tmp_path / "clone")
    before = dict(os.environ)
    os.environ.pop("TIRAI_KEY", None)
    os.environ.update(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{before['PATH']}", COLUMNS="80"
    )
    yield Reader(tmp_path)
    os.environ.clear()
    os.environ.update(before)


def followed(text, reader):
    """The page, with the output that its examples give in the place of any that differs."""

    def with_output(example):
        printed, title = reader.follow(example), example["title"] or "Output"
        if comparable(printed, title) == comparable(example["shown"] or "", title):
            return example[0]
        lines = "".join(f"{line}\n" for line in comparable(printed, "Output"))
        return example["example"] + (f'\n```text title="{title}"\n{lines}```\n' if lines else "")

    return EXAMPLE.sub(with_output, text)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_of_a_page_print_what_it_shows(page, reader, request):
    text = page.read_text("utf-8")
    fresh = followed(text, reader)
    if not request.config.getoption("--refresh"):
        assert fresh == text, "Run `python3 dev.py examples`, and read the difference."
        return
    page.write_text(fresh, "utf-8")
    for picture in Path().glob("*.png"):
        if f"images/{picture}" in text:
            shutil.copy(picture, ROOT / "docs/images")


@pytest.mark.parametrize(
    ("title", "shown", "is_right"),
    [
        ("Output", "k 5 rows", True),
        ("Output", "k 6 rows", False),
        ("Output (the numbers vary)", "k  -61.5 rows", True),
        ("Output (the numbers vary)", "k 5 people", False),
        ("Output (the list varies)", "k 5 people", False),
        ("Output (the rows vary)", "any words", True),
        ("Output (the rows vary)", "two,cells", False),
    ],
)
def test_a_wrong_output_is_noticed(title, shown, is_right, reader):
    text = f'```python\nprint("k", 5, "rows")\n```\n\n```text title="{title}"\n{shown}\n```\n'
    assert (followed(text, reader) == text) == is_right


def public_objects(module):
    for name in module.__all__:
        each = getattr(module, name)
        yield from public_objects(each) if inspect.ismodule(each) else [each]


@pytest.mark.slow
def test_the_examples_of_the_docstrings_print_what_they_show(tmp_path_factory, monkeypatch):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    names = {"tirai": tirai, "pl": pl, "np": np}
    for each in public_objects(tirai):
        for test in doctest.DocTestFinder().find(each, each.__name__, globs=names):
            monkeypatch.chdir(tmp_path_factory.mktemp("example"))
            runner.run(test)
    assert runner.tries
    assert not runner.failures
