"""Judges whether the first line of a CSV or a sheet is a header, or somebody's row.

Column names are public, so a row that passed for them would be released. Each cell of the line may
speak for one or the other. Under DP the rows have no say. No error quotes a cell.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.wording import option
from tirai._io.formats.header import Line, is_usual_name, title_hint, width

# Gives many more of the rows below the first line.
Rows = Callable[[], pl.DataFrame]
# The first line is compared with this many, itself included.
SAMPLED_LINES = 100
# The first pattern that fits gives a cell's shape.
_SHAPES = {
    "email": r"\S+@\S+\.\w+",
    "date": r"(\d{4}[-/.]\d\d?([-/.]\d\d?)|\d{4}[-/](0\d|1[012])|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?[- ]?[^\W\d]{3,9}[- ]?\d{2,4}|[^\W\d]{3,9} \d\d?,? \d{4})([T ]\d.*)?",
    "year": r"(19|20)\d\d",
    "identifier": r"\+?(\(?\d\)?[-. ]{0,2}){9,}|(?=.*\d)[\da-fA-F]{8}(-?[\da-fA-F]{4}){2,}",
    "number": r"[-+]?[$£€]?[.,]?\d[\d .,:/-]*([eE][-+]?\d+)?%?",
    "code": r"[A-Z]{1,4}-?\d{4,}[A-Z]?|[A-Z]{2}\d\d[A-Z\d ]{11,}|[A-Z]{1,2}\d\w? \d[A-Z]{2}",
    "address": r"\d{1,5} .*\b(?i:st|street|rd|road|ave|avenue|lane|drive|way)\b.*",
}
MISSING = re.compile(r"(?i)[-?.]*|n/?a|nan|null|none|\\n|unknown|missing|refused|declined|not \w+")


@dataclass(frozen=True, eq=False)
class _Cell:
    """A cell of the first line, with the cells below it that hold something."""

    place: int
    text: str
    below: list[str]
    shape: str | None

    @property
    def recurs(self) -> bool:
        return self.text in self.below

    def share(self, fits: Callable[[str], object]) -> float:
        """Of the cells below that are not missing. Without any, everything fits."""
        known = [cell for cell in self.below if not MISSING.fullmatch(cell)]
        return sum(1 for cell in known if fits(cell)) / len(known) if known else 1.0

    def is_value(self) -> bool:
        """Whether it is a number, a date or an identifier, and its column holds the like."""
        # Surveys call their columns V0001 and the like.
        if self.shape is None or (self.shape == "code" and not self.below):
            return False
        digits = ("number", "year", "identifier")
        alike = digits if self.shape in ("number", "identifier") else (self.shape,)
        return self.share(lambda cell: shape_of(cell) in alike) >= 0.5

    def is_name(self) -> bool:
        """Whether it is what columns are called, or cannot be a value of its column."""
        if MISSING.fullmatch(self.text) or self.recurs:
            return False
        if self.shape:
            over_numbers = self.share(lambda cell: shape_of(cell) != "number") == 0
            return over_numbers and self.shape in ("date", "code")
        if is_usual_name(self.text) or self.share(lambda cell: not shape_of(cell)) == 0:
            return True
        over_capitals = self.share(lambda cell: not cell[0].isupper()) == 0
        return bool(re.fullmatch(r"[a-z]\w*" if over_capitals else r"[a-z]\d?", self.text))


def require_header(path: Path, lines: Sequence[Line], rows: Rows, private: bool) -> None:
    """Refuses a first line that is a row. Takes the top `lines`, and a way to more `rows`."""
    number, first = lines[0][0], lines[0][1][: width(lines[0][1])]
    others = [] if private else [cells for _, cells in lines[1:]]
    sample = [cells for cells in others if len(first) == 1 or cells[: len(first)] != first]
    cells = [
        _Cell(at, text, [row[at] for row in sample if at < len(row) and row[at]], shape_of(text))
        for at, text in enumerate(first)
        if text
    ]
    if _number_the_columns(cells) or not (cause := _sign_of_row(cells, rows, private)):
        return
    title = "" if private else title_hint(lines)
    raise InvalidValue(
        f"Line {number} of {path} seems to be a row, not a header: {cause}. Column names are "
        f"public, so its cells would be too. {title or 'Add a line of names above it.'} If it is "
        f"the header, pass {option(header=True)}."
    )


def _sign_of_row(cells: Sequence[_Cell], rows: Rows, private: bool) -> str | None:
    values = [cell for cell in cells if cell.is_value()]
    recurring = [cell for cell in cells if cell.recurs and not cell.is_value()]
    if _form_an_axis(values, evenly=True) and not all(cell.recurs for cell in values):
        return _outweighing([], recurring, 1)
    if names := sum(cell.is_name() for cell in cells):
        if _form_an_axis(values, evenly=False):
            values = []
        if personal := [cell for cell in values if cell.shape in ("email", "identifier")]:
            return _outweighing(personal, [], 0)
        # A column that is called smoker, or other, may well hold that word.
        recurring = [
            c for c in recurring if not (is_usual_name(c.text) or c.text.lower() == "other")
        ]
        return _outweighing(values, recurring, names)
    if len(cells) == 1 and is_usual_name(cells[0].text):
        return None
    values = values or [c for c in cells if _is_full_name(c.text) and c.share(_is_full_name) >= 0.5]
    if not (values or recurring or private):
        recurring = _recurring_later(cells, rows)
    return _outweighing(values, recurring, 0)


def _outweighing(values: Sequence[_Cell], recurring: Sequence[_Cell], names: int) -> str | None:
    """The cause to give, if more cells speak for a row than the `names` that speak against."""
    if len(values) + len(recurring) <= names:
        return None
    if values:
        return f"its cell {values[0].place + 1} looks like a value"
    return f"its cell {recurring[0].place + 1} recurs as a value of that column"


def _recurring_later(cells: Sequence[_Cell], rows: Rows) -> list[_Cell]:
    """It takes many rows, which only a line that says nothing either way is worth."""
    columns = rows().get_columns()
    return [cell for cell in cells if columns and cell.text in columns[cell.place]]


def refuse_repeated_header(path: Path, header: Sequence[str], repeats: int) -> None:
    """Refuses joined files, whose later headers would be people."""
    # A row may equal a header of one word, or of numbers.
    names = list(filter(None, header))
    if repeats and len(names) > 1 and not all(map(str.isdigit, names)):
        raise InvalidValue(
            f"The first line of {path} comes again among its rows ({repeats:,} in all), as a "
            "header does where files were joined. Remove the repeats, or add a header if it is a "
            f"row. To read them as rows, pass {option(header=True)}."
        )


def require_some_column(wanted: Collection[str], names: Collection[str]) -> None:
    """For a file that was read under DP, where a row of plain words can pass for a header.

    It probably has if none of the `wanted` columns is there, so this error lists no `names`.
    """
    found = {name.casefold() for name in names}
    is_header = any(map(is_usual_name, names)) or any(name.casefold() in found for name in wanted)
    if wanted and not is_header:
        raise InvalidValue(
            f"No column {next(iter(wanted))!r}, nor any other that is asked for. If the file has "
            "no header, add one."
        )


def _number_the_columns(cells: Sequence[_Cell]) -> bool:
    """Whether the line is 0, 1, 2 or 1, 2, 3, unless a short one recurs as a row's cells would."""
    if cells[-1].place < 3 and all(cell.recurs for cell in cells):
        return False
    texts = [cell.text for cell in cells]
    return any(texts == [str(start + at) for at in range(len(texts))] for start in (0, 1))


def _form_an_axis(values: Sequence[_Cell], evenly: bool) -> bool:
    """Whether they are years, days or numbers in order, as the names of a wide table are.

    If `evenly`, they need no other sign: they are years in a row, or four numbers in equal steps.
    """
    shapes = {cell.shape for cell in values}
    if shapes not in ({"date"}, {"year"}, {"number"}):
        return False
    if shapes == {"date"}:
        return len(values) > 1 and not evenly
    # Of a band, such as 18-64, its start.
    starts = [re.search(r"-?\d+(\.\d+)?", cell.text) for cell in values]
    steps = [b - a for a, b in pairwise(float(start[0]) for start in starts if start)]
    if evenly:
        in_a_row = shapes == {"year"} and set(steps) in ({1}, {-1})
        return in_a_row or (len(steps) > 2 and len(set(steps)) == 1 and steps[0] > 0)
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def shape_of(text: str) -> str | None:
    fitting = (shape for shape, pattern in _SHAPES.items() if re.fullmatch(pattern, text))
    return next(fitting, None) if len(text) < 100 else None


def _is_full_name(text: str) -> bool:
    parts = text.replace(",", " ").split()
    return 2 <= len(parts) <= 4 and all(p.istitle() and not re.search(r"[\d(]", p) for p in parts)
