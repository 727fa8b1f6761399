"""Notices a row of units or totals, which would count as a person. It is not for DP."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from tirai._base.errors import InvalidValue
from tirai._base.wording import in_words, option
from tirai._io.formats.first_line import MISSING, shape_of
from tirai._io.formats.header import Line

_TOTAL = re.compile(r"(?i)((grand |sub-?)?total[se]?|totaal|summe|gesamt|jumlah|合计):?")
# What a number or a date may have been generalized to.
_LABEL = re.compile(r"\*|[-+<>(\[]*=? ?\d.*")
_QUANTITIES = ("number", "year", "date", "identifier")


def refuse_stray_rows(
    path: Path,
    names: Sequence[str],
    sample: Sequence[Line],
    suspects: Sequence[Line],
    null: Collection[str],
) -> None:
    """Compares the `suspects`, which are the first or the last rows, with a `sample` of rows."""
    numbers = {number for number, _ in suspects}
    others = [cells for number, cells in sample if number not in numbers]
    if len(others) < 3:
        return
    causes = {number: _cause(names, cells, others, null) for number, cells in suspects}
    if strays := [number for number, cause in causes.items() if cause]:
        raise InvalidValue(
            f"{in_words('Line', strays)} of {path} {'seem' if strays[1:] else 'seems'} to hold "
            f"units, totals or a note, and no record: {causes[strays[0]]}. Remove that from the "
            f"file. If it is a record, pass {option(null=...)} for the words that mean null, or "
            f"{option(header=True)} to read every line below the first as a row."
        )


def _cause(
    names: Sequence[str], row: Sequence[str], others: Sequence[Sequence[str]], null: Collection[str]
) -> str | None:
    def column(at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for cells in others]

    def spoils(at: int, cell: str) -> bool:
        if cell in null or shape_of(cell) or _LABEL.fullmatch(cell) or cell in column(at):
            return False
        known = [each for each in column(at) if not MISSING.fullmatch(each)]
        return len(known) > 2 and all(shape_of(each) in _QUANTITIES for each in known)

    filled = {at: cell for at, cell in enumerate(row[: len(names)]) if cell}
    for at, label in list(filled.items())[:1]:
        if _TOTAL.fullmatch(label) and label not in column(at):
            return f"{names[at]!r} calls it a total"
    spoiled = [at for at, cell in filled.items() if spoils(at, cell)]
    lacking = (at for at in range(len(names)) if at not in filled and all(column(at)))
    if spoiled and len(spoiled) + len(list(lacking)) >= max(2, len(names) / 2):
        return f"it has text in {names[spoiled[0]]!r}, where other rows have numbers or dates"
    return None
