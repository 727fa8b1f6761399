"""Finds identifiers inside text, in every row."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from tirai._base.validate import check_choice, require_column
from tirai._columns.sanitize import compact
from tirai._engine.create import from_frame
from tirai._engine.ops import cached, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.source import Source
from tirai.identity._recognizers.candidates import Candidates, has_long_numbers
from tirai.identity._recognizers.checksums import count_by_form, forms_of_codes
from tirai.identity._recognizers.leaves import leaves
from tirai.identity._recognizers.patterns import (
    ANNOUNCED,
    DATE,
    DISTINCTIVE,
    PART_OF_DATE,
    URL,
    Sought,
)

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, DATE, PART_OF_DATE)
_CODE_SYSTEM_ROWS = 50
KINDS_IN_TEXT = list(dict.fromkeys(shape.kind for shape in _SHAPES))
_FOUND = pl.Schema(
    {"column": pl.String, "kind": pl.String, "rows": pl.Int64, "first_row": pl.Int64}
)


def find_identifiers(
    frame: Frame,
    columns: str | Iterable[str] | None = None,
    *,
    kinds: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Looks in every cell for e-mail addresses, phones, cards and the like, also inside sentences.

    Gives `column`, `kind`, how many `rows` hold one, and the `first_row` of them, counted from 0.
    No cell is in the result. The default is every column, and every kind but "date". An empty
    result proves little: most names, and whatever is written in an unusual way, are not found.
    """
    wanted = set(KINDS_IN_TEXT) - {"date"}
    if kinds is not None:
        wanted = {check_choice("kinds", kind, KINDS_IN_TEXT) for kind in _several(kinds)}
    named = None if columns is None else _several(columns)

    def names_in(table: pl.DataFrame) -> list[str]:
        for name in named or ():
            require_column(name, table.columns)
        return table.columns if named is None else named

    table = collect(frame, names_in)
    names = names_in(table)
    shapes = _shapes_of(wanted)
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), shapes).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def find_in_parts(
    table: Source, names: Sequence[str], kinds: Sequence[str]
) -> list[tuple[str, str, int]]:
    """Each of the flat columns `names`, a kind that it holds, and in how many rows."""
    shapes = _shapes_of(kinds)

    def is_suspect(cells: pl.Series) -> bool:
        return has_long_numbers(cells) or bool(Candidates(cells, shapes, False).rows())

    def count(name: str) -> Counter[str]:
        column = table.read([name]).persist()
        find = _finder(column, shapes)
        return column.fold_numbered(
            lambda *part: Counter({kind: int(rows.sum()) for kind, rows in find(*part).items()}),
            operator.add,
        )

    # Most columns hold nothing, even with no benefit of the doubt, and are read only once.
    suspects = table.read(names).sum(lambda part: [c.name for c in part if is_suspect(c)])
    found = {name: count(name) for name in names if name in suspects}
    return [
        (name, kind, found[name][kind]) for name in found for kind in kinds if found[name][kind]
    ]


def _shapes_of(kinds: Iterable[str]) -> list[Sought]:
    return [shape for shape in _SHAPES if shape.kind in kinds]


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(column: pl.Series, shapes: Sequence[Sought]) -> dict[str, pl.Series]:
    """The rows that hold each kind, for the kinds that occur."""
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        leaf = cells.to_frame("cell")
        for kind, holds in _finder(from_frame(leaf), shapes)(0, leaf).items():
            found.setdefault(kind, []).append(rows.filter(holds))
    return {kind: pl.concat(each).unique() for kind, each in found.items()}


def _finder(
    column: PartitionedTable, shapes: Sequence[Sought]
) -> Callable[[int, pl.DataFrame], dict[str, pl.Series]]:
    """Gives the function that marks the rows of each kind in a partition of a stored column.

    Only the whole column tells whether its numbers are long enough to be searched, which of them
    pass a checksum by chance, and whether its web addresses name a code system.
    """
    long = any(column.each(lambda part: has_long_numbers(part.to_series())))
    candidates = cached(column, lambda _, part: Candidates(part.to_series(), shapes, long))
    forms, has_addresses = column.fold_numbered(
        lambda *part: candidates(*part).doubts(), lambda a, b: (a[0] | b[0], a[1] or b[1])
    )
    codes: frozenset[int] = frozenset()
    if forms:
        numbers = column.map_numbered(lambda *part: candidates(*part).numbers_of(forms))
        distinct = count_by(numbers, ["form", "value", "valid"])
        codes = forms_of_codes(pl.concat(distinct.each(count_by_form)))
    code_system = has_addresses and names_a_code_system(
        column.fold_numbered(
            lambda *part: _telling(candidates(*part).text), lambda *both: _telling(pl.concat(both))
        )
    )
    return lambda *part: candidates(*part).rows(codes, code_system)


def _telling(text: pl.Series) -> pl.Series:
    """As many cells as it takes to tell a code system, with any that differ among them."""
    enough = _CODE_SYSTEM_ROWS
    some = pl.concat([text.head(enough), text.slice(enough).unique().head(enough)])
    return compact(some.cast(pl.String))


def names_a_code_system(text: pl.Series) -> bool:
    """Whether every one of many rows holds one of three web addresses, such as a vocabulary's."""
    if len(text) < _CODE_SYSTEM_ROWS or text.has_nulls() or text.n_unique() > 3:
        return False
    return URL.fills(text.unique().cast(pl.String)).all()
