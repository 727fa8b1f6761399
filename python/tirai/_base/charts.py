"""Matplotlib figures, made without pyplot's global state."""

import math
from collections.abc import Sequence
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


def bars(axes: Any, title: str, labels: Sequence[str], shares: Sequence[Any]) -> None:
    """Draws the real and the synthetic `shares` of each label side by side."""
    places, every = range(len(labels)), math.ceil(len(labels) / 16)
    for shift, side, name in zip((-0.2, 0.2), shares, ("real", "synthetic"), strict=True):
        axes.bar([place + shift for place in places], side * 100, 0.4, label=name)
    ticks = [plain(label[:14]) for label in labels[::every]]
    axes.set_xticks(places[::every], ticks, rotation=60, ha="right", fontsize=7)
    axes.set_title(plain(title), fontsize=10)


def finish_bars(drawn: Any, heading: str, unit: str, path: FilePath | None) -> Any:
    for first in drawn.axes[:1]:
        first.legend()
    drawn.supylabel(unit)
    drawn.suptitle(heading, fontsize=10)
    return finish(drawn, path)


def plain(text: object) -> str:
    """Matplotlib would typeset what stands between two dollar signs."""
    return str(text).replace("$", r"\$")
