import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import tirai
from tirai.cli._synth import _read_schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def links(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_schema_in_the_docs_is_read(tmp_path):
    page = (ROOT / "docs/reference/formats.md").read_text("utf-8")
    (tmp_path / "s.toml").write_text(re.findall(r"(?s)```toml\n(.*?)```", page)[0])
    assert _read_schema(tmp_path / "s.toml")["schema"]["sex"] == ["F", "M"]


def test_the_reference_lists_the_public_names_and_no_others():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    sections = re.split(r"\n## `(.*)`\n", page)[1:]
    listed = {
        module: set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", text))))
        for module, text in zip(sections[::2], sections[1::2], strict=True)
    }
    inner = {name: each for name in tirai.__all__ if inspect.ismodule(each := getattr(tirai, name))}
    public = {f"tirai.{name}": set(module.__all__) for name, module in inner.items()}
    assert listed == public | {"tirai": set(tirai.__all__) - set(inner)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_links_of_a_page_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert set(PAGES[1:]) - {target for target, _ in links(contents)} == {contents}


def test_the_changelog_starts_with_this_version():
    assert (
        re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))[1]
        == tirai.__version__
    )


def test_the_demo_does_every_job(capsys):
    runpy.run_path(ROOT / "examples/demo.py")["main"](100_000)
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("uniques", "recounted", "noisy [", "spent 1.5"))


def test_importing_tirai_loads_no_heavy_package():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, tirai; print(*sys.modules)"], text=True
    )
    assert not {"click", "matplotlib", "pandas", "pyarrow", "scipy", "sklearn", "tqdm"} & set(
        loaded.split()
    )
