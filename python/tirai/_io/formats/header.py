"""The header of a CSV or a sheet: where it is, and its names. No error quotes a line."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from tirai._base.errors import InvalidValue
from tirai._base.wording import option, option_name
from tirai._columns.headings import NAME, TERMS
from tirai._io.formats.opened import require_few_columns
from tirai._io.options import Options

_MOST_LINES_ABOVE = 50
# A name of a column often ends in one of these words, and a value seldom does.
_NOUNS = (
    "account age amount answer area category class code comment cost count date department "
    "description diagnosis disease duration group height id identifier index item key kind label "
    "length level medication method month name no note notes number occupation outcome pressure "
    "product quantity question race rate reason region religion result score sex size smoker "
    "source status time title total treatment type value weight width year author customer "
    "doctor employee manager member owner patient person player team"
)
# The kinds of column whose usual names, unlike "female" or "diabetes", are nobody's value.
_KINDS_NAMED_APART = (
    *("email", "phone", "national_id", "postcode", "region", "place", "address"),
    *("birth_year", "birth_date", "age", "finance", "name", "date"),
)
_USUAL_NAMES = NAME.union({"gender"}, *(TERMS[kind].sure for kind in _KINDS_NAMED_APART))

Dialect = TypeVar("Dialect")
Line = tuple[int, Sequence[str]]
"""The number of a line, from 1, and its cells without the spaces around them."""


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def header_names(path: Path, lines: Sequence[Line]) -> list[str]:
    """The names in the first of `lines`. The others only serve to say where the header is."""
    if not lines:
        raise InvalidValue(f"{path} is empty, or {option_name('skip_lines')} skips all of it.")
    number, cells = lines[0]
    require_few_columns(path, width(cells))
    if not _is_full(cells, width(cells)):
        hint = f"Name the columns or, for a title, pass {option(skip_lines=...)}."
        raise InvalidValue(
            f"Most cells of line {number} of {path} are empty, so it is not a header. "
            + (title_hint(lines) or hint)
        )
    places: dict[str, int] = {}
    for at, cell in enumerate(cells[: width(cells)], 1):
        if (first := places.setdefault(cell or f"column_{at}", at)) != at:
            raise InvalidValue(
                f"Columns {first} and {at} have the same name in line {number} of {path}. "
                + (title_hint(lines) or "Rename one, or add a header.")
            )
    return list(places)


def title_hint(lines: Sequence[Line]) -> str:
    """The option that skips the lines which are narrower than the table, if it starts with any."""
    usual = _usual_width(lines)
    start = next((number for number, cells in lines if _is_full(cells, usual)), lines[0][0])
    if start == lines[0][0]:
        return ""
    return f"If the header is line {start}, pass {option(skip_lines=start - 1)}."


def _is_full(cells: Sequence[str], columns: int) -> bool:
    return width(cells) >= columns and sum(map(bool, cells)) >= columns / 2


def find_header(
    path: Path,
    readings: Iterable[tuple[Dialect, Sequence[Line], int]],
    options: Options,
    private: bool,
) -> tuple[Dialect, Sequence[Line]] | None:
    """Passes over titles and comments, and gives the lines from the header on, if there is one.

    There is a reading for each line that is not empty, in order: the dialect that it has by itself,
    all lines in that dialect, and its place among them. If `private`, the lines below have no say.
    """
    first, seen = None, []
    for dialect, lines, at in islice(readings, _MOST_LINES_ABOVE + 1):
        cells, found = lines[at][1], (dialect, lines[at:])
        if options.header or options.skip_lines:
            return found
        seen.append(lines[at])
        if _is_comment(cells) or (private and len(cells) > 2 and _is_title(cells, 2)):
            continue
        if private and width(cells) == 1 and len(cells[0].split()) > 2:
            raise InvalidValue(
                f"Line {lines[at][0]} of {path} may be a title, or the name of its only column. "
                f"Pass {option(skip_lines=...)} with the number of lines above the header, or "
                f"{option(header=True)} if the header is the first line."
            )
        titles = (_is_comment(each) or _is_title(each, width(cells)) for _, each in lines[:at])
        if private or (_starts_table(lines[at:]) and all(titles)):
            first = found
            break
        first = first or found
    if first:
        _refuse_rival(path, first[1][0], seen)
    return first


def _refuse_rival(path: Path, header: Line, others: Sequence[Line]) -> None:
    """If a line above it that is as wide were the header, a row would become the public names."""
    number, cells = header
    rivals = [at for at, each in others if at < number and width(each) == width(cells)]
    if rivals and 2 * sum(map(is_usual_name, cells)) <= width(cells):
        raise InvalidValue(
            f"Line {rivals[-1]} of {path} may be its header, or a note above that. Pass "
            f"{option(header=True)} if the header is the first line, or else "
            f"{option(skip_lines=...)} with the number of lines above it."
        )


def _is_comment(cells: Sequence[str]) -> bool:
    """A header may start with a # too, as in `#,name`, `#id:int,name` and `# of visits,age`."""
    is_name = re.fullmatch(r"#(\w\S*[^:\s])?", cells[0])
    return cells[0].startswith("#") and not is_name and (":" in cells[0] or width(cells) == 1)


def _is_title(cells: Sequence[str], columns: int) -> bool:
    """Whether it is too narrow for a table of so many columns, and is not the header of another."""
    filled = [cell for cell in cells if cell]
    are_names = all(len(cell.split()) < 3 and is_usual_name(cell) for cell in filled)
    is_narrow = 2 * len(filled) <= columns or (cells[0].startswith("# ") and len(cells) < columns)
    return is_narrow and not are_names


def _starts_table(lines: Sequence[Line]) -> bool:
    header, rows = lines[0][1], [cells for _, cells in lines[1:]]
    is_split = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
    return is_split and _is_full(header, max(_usual_width(lines), 2))


def _usual_width(lines: Sequence[Line]) -> int:
    return sorted(width(cells) for _, cells in lines)[len(lines) * 3 // 4]


def is_usual_name(text: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\(.*\)", "", text[:99]))
    words = re.findall(r"[^\W\d_]+", spaced.casefold())
    if words == ["no"]:
        return text.endswith(".")
    return bool(words) and (words[-1] in _NOUNS.split() or "".join(words) in _USUAL_NAMES)
