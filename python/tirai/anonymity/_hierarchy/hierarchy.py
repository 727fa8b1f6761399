"""Generalization hierarchies: for one column, ever coarser ways to label its values."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath, read_text
from tirai._base.validate import Number, check_choice, check_int, check_number, check_positive
from tirai._columns.text import to_text
from tirai.anonymity._hierarchy.levels import (
    DATE_PARTS,
    Blank,
    Cuts,
    DatePart,
    Everything,
    Level,
    Lookup,
    Prefix,
    Width,
)

_MOST_LEVELS = 64


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """Level 0 is a column as it is, and each level after it merges groups of the one before.

    Make one with a method below. All but `read_csv` end in a level "*" that merges everything.
    """

    _levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        levels = self._levels
        if not isinstance(levels, tuple) or not all(isinstance(x, Level) for x in levels):
            raise InvalidType("Make a Hierarchy with bands, prefixes, dates, mapping or read_csv.")
        if len(levels) > _MOST_LEVELS:
            raise InvalidValue(f"A hierarchy can have at most {_MOST_LEVELS} levels.")

    @classmethod
    def bands(cls, *levels: Number | Iterable[Number]) -> "Hierarchy":
        """Each level is a width or a list of cuts: `bands(10, [40])` gives 30-39, then <40."""
        made = [
            Cuts([_decimal(cut) for cut in sorted({check_number("A cut", cut) for cut in level})])
            if isinstance(level, Iterable) and not isinstance(level, str)
            else Width(_decimal(check_positive("A band's width", level)))
            for level in levels
        ]
        if not made or Cuts([]) in made:
            raise InvalidValue("bands needs widths or lists of cuts, such as bands(5, 10, [40]).")
        for fine, coarse in pairwise(made):
            edges = coarse.points if isinstance(coarse, Cuts) else [coarse.width]
            if isinstance(fine, Width):
                nested = all(Fraction(edge) % Fraction(fine.width) == 0 for edge in edges)
            else:
                nested = isinstance(coarse, Cuts) and set(edges) <= set(fine.points)
            if not nested:
                raise InvalidValue(
                    f"The level '{coarse}' splits a band of the level below, '{fine}'. "
                    "Every edge must be an edge of the level below."
                )
        return cls((*made, Everything()))

    @classmethod
    def prefixes(cls, width: int, keep: Iterable[int] | None = None) -> "Hierarchy":
        """For codes of `width` characters: 40115, then 4011*, 401** and so on, or only `keep`."""
        width = check_int("width", width, 1, _MOST_LEVELS)
        kept = range(1, width) if keep is None else {check_int("keep", n, 1, width) for n in keep}
        return cls((*(Prefix(n, width) for n in sorted(kept, reverse=True)), Everything()))

    @classmethod
    def dates(cls, *parts: str) -> "Hierarchy":
        """From "hour", "day", "month", "quarter", "year", "5 years", "decade" and "20 years"."""
        chosen = {check_choice("A date part", part, DATE_PARTS) for part in parts} or DATE_PARTS[2:]
        return cls((*(DatePart(part) for part in DATE_PARTS if part in chosen), Everything()))

    @classmethod
    def mapping(cls, labels: Mapping[Any, str | Sequence[str]]) -> "Hierarchy":
        """From each value to its label, or to its labels from fine to coarse."""
        if not isinstance(labels, Mapping):
            raise InvalidType('mapping takes a dict, such as {"Bandung": ["West Java", "Java"]}.')
        keys = [to_text(pl.Series([value]))[0] or "" for value in labels]
        above = [up if isinstance(up, list | tuple) else [up] for up in labels.values()]
        lines = [[key, *map(str, up)] for key, up in zip(keys, above, strict=True)]
        levels = _from_lines(dict(enumerate(lines, 1)), "The mapping", "entry")
        return cls(levels if {line[-1] for line in lines} == {"*"} else (*levels, Everything()))

    @classmethod
    def read_csv(cls, path: FilePath, *, separator: str | None = None) -> "Hierarchy":
        """Reads ARX's format: no header, and a line for each value, followed by its labels.

        The separator is a semicolon, or in a file without one a tab, or else a comma.
        """
        text = read_text(path)
        separator = separator or next((mark for mark in ";\t," if mark in text), ";")
        try:
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
            )
            numbered = [(reader.line_num, [cell.strip() for cell in line]) for line in reader]
        except (csv.Error, TypeError) as error:
            raise InvalidValue(f"Cannot read {path} as CSV: {error}.") from error
        lines = {number: line for number, line in numbered if any(line)}
        while lines and not any(line[-1] for line in lines.values()):
            lines = {number: line[:-1] for number, line in lines.items()}
        if lines and all(len(line) == 1 for line in lines.values()):
            raise InvalidValue(f"No line of {path} has a {separator!r}. Give its separator.")
        if bare := [number for number, line in lines.items() if not any(line[1:])]:
            raise InvalidValue(
                f"Line {bare[0]} of {path} has no label. If it is a title, remove it."
            )
        return cls(_from_lines(lines, str(path), "line"))

    def __len__(self) -> int:
        """The number of levels, with level 0."""
        return len(self._levels) + 1

    def __repr__(self) -> str:
        return f"Hierarchy({' -> '.join(['as it is', *map(str, self._levels)])})"


# That of every column in cell suppression.
BLANKING = Hierarchy((Blank(),))


def levels_of(hierarchy: Hierarchy) -> tuple[Level, ...]:
    return hierarchy._levels


def reads_numbers_or_dates(hierarchy: Hierarchy) -> bool:
    return any(isinstance(level, Width | Cuts | DatePart) for level in hierarchy._levels)


def _decimal(number: Any) -> str:
    return f"{(Decimal(number.numerator) / number.denominator).normalize():f}"


def _from_lines(numbered: dict[int, list[str]], source: str, unit: str) -> tuple[Level, ...]:
    """An error gives the number of a line, as the values in it are those of a private table."""
    if not (lines := list(numbered.values())):
        raise InvalidValue(f"{source} is empty. It needs a line for each value.")
    for number, line in numbered.items():
        if len(line) != len(lines[0]):
            raise InvalidValue(
                f"{source} has {len(line) - 1} labels in {unit} {number} and {len(lines[0]) - 1} "
                f"in {unit} {min(numbered)}. Give every value as many, and no title or header."
            )
    levels: list[Level] = []
    for level in range(1, len(lines[0])):
        firsts: dict[str, int] = {}
        for number, line in numbered.items():
            first = firsts.setdefault(line[level - 1], number)
            if numbered[first][level] != line[level]:
                raise InvalidValue(
                    f"{source}: level {level} splits {unit} {first} from {unit} {number}, which "
                    f"are alike at level {level - 1}. A level may only merge."
                )
        levels.append(Lookup({line[0]: line[level] for line in lines}))
    if levels and {line[-1] for line in lines} == {"*"}:
        # Any other label would be untrue of a null.
        levels[-1] = Lookup({line[0]: line[-1] for line in [*lines, ["", lines[0][-1]]]})
    return tuple(levels)
