"""Matplotlib figures, made without pyplot's global state."""

from pathlib import Path
from typing import Any

from tirai._base.files import FilePath, replacing
from tirai._base.optional import optional
from tirai._base.validate import check_choice


def figure(width: float, height: float) -> Any:
    return optional("matplotlib.figure", "charts").Figure((width, height), layout="constrained")


def check(path: FilePath) -> None:
    """Refuses, before any long work, a chart that could not be written."""
    check_choice("A chart's file ending", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    optional("matplotlib", "charts")


def finish(drawn: Any, path: FilePath | None) -> Any:
    if path is not None:
        check(path)
        with replacing(path) as draft:
            drawn.savefig(draft, dpi=120)
    return drawn


def plain(text: object) -> str:
    """Matplotlib would typeset what stands between two dollar signs."""
    return str(text).replace("$", r"\$")
