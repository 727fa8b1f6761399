"""Finds identifiers inside text, in every row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from tirai._arguments import one_of, require_column
from tirai._frames import Frame, classes, collect, repeats_much
from tirai._text import is_text
from tirai.identity._leaves import leaves
from tirai.identity._shapes import ANNOUNCED, CARD, DATE, DISTINCTIVE, URL, UUID, Shape, anywhere

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, DATE)
CODE_SYSTEM_ROWS = 50
_BARE = "^[0-9]+$"
_KINDS = list(dict.fromkeys(shape.kind for shape in _SHAPES))
_FOUND = pl.Schema(
    {"column": pl.String, "kind": pl.String, "rows": pl.Int64, "first_row": pl.Int64}
)


class Whole(NamedTuple):
    """What a part of a flat column cannot tell. `None` stands for what the cells given show."""

    # Whether its numbers are searched at all, are codes and no cards, and if it is a code system.
    long: bool | None = None
    codes: bool | None = None
    code_system: bool | None = None


_AS_GIVEN = Whole()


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
    wanted = set(_KINDS) - {"date"}
    if kinds is not None:
        wanted = {one_of("kinds", kind, _KINDS) for kind in _several(kinds)}
    table = collect(frame)
    names = table.columns if columns is None else _several(columns)
    for name in names:
        require_column(name, table.columns)
    shapes = shapes_of(wanted)
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), shapes).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def shapes_of(kinds: Iterable[str]) -> list[Shape]:
    return [shape for shape in _SHAPES if shape.kind in kinds]


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(
    column: pl.Series, shapes: Sequence[Shape], whole: Whole = _AS_GIVEN
) -> dict[str, pl.Series]:
    """The rows that hold each kind, for the kinds that occur."""
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        text = _as_text(cells.alias(""), whole.long)
        if text is None or not shapes:
            continue
        suspects = _suspects(text, shapes)
        without_uuids = _without_uuids(suspects)
        for shape in shapes if len(suspects) else ():
            guilty = suspects.filter(_holds(without_uuids, shape, whole.codes))
            if len(guilty) and not (shape is URL and _is_a_code_system(text, whole.code_system)):
                holding = rows.filter(text.cast(pl.String).is_in(guilty.implode()))
                found.setdefault(shape.kind, []).append(holding)
    return {kind: pl.concat(parts).unique() for kind, parts in found.items()}


def has_long_numbers(cells: pl.Series) -> bool:
    """The shortest card number has 13 digits."""
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    return bool(whole and (cells.max() or 0) >= 10**12)  # type: ignore[operator]


def as_text(cells: pl.Series) -> pl.Series:
    """A flat column as it is searched."""
    text = _as_text(cells.alias(""), True)
    return pl.Series(dtype=pl.String) if text is None else text


def bare_numbers(cells: pl.Series, shapes: Sequence[Shape]) -> pl.Series:
    """The distinct cells of a flat column by which `are_codes` judges it."""
    suspects = _suspects(as_text(cells), shapes)
    return suspects.filter(suspects.str.contains(_BARE))


def are_codes(bare: int, cards: int) -> bool:
    """One long number in ten passes by chance, so a column of other codes has some that do."""
    return bare - cards >= max(5, 2 * cards)


def _without_uuids(suspects: pl.Series) -> pl.Series:
    """Parts of a UUID can be all digits, and then look like a phone or a card."""
    return suspects.str.replace_all(UUID.pattern, "uuid")


def _as_text(cells: pl.Series, long: bool | None) -> pl.Series | None:
    """`None` for a column that cannot spell an identifier."""
    if is_text(cells.dtype):
        return cells
    if cells.dtype == pl.Binary:
        # Only the ASCII bytes, since the rest need not be UTF-8.
        kept = cells.bin.encode("hex").str.replace_all("([0-7].)|..", "$1")
        return kept.str.decode("hex").cast(pl.String)
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    if whole and (long or has_long_numbers(cells)):
        return cells.cast(pl.String).str.replace(r"\.0+$", "")
    return None


def _suspects(text: pl.Series, shapes: Sequence[Shape]) -> pl.Series:
    """The distinct values that match any of `shapes`, from one pass over them."""
    if repeats_much(text):
        text = text.gather(classes([text]).leaders)
    cell = pl.first().cast(pl.String)
    matches = cell.str.contains(anywhere("|".join(shape.pattern for shape in shapes)))
    plan = text.to_frame("text").lazy().select(cell).filter(matches).unique()
    return plan.collect(engine="streaming").to_series()


def _holds(suspects: pl.Series, shape: Shape, codes: bool | None) -> pl.Series:
    holds = shape.occurs(suspects)
    if shape is CARD:
        bare = suspects.str.contains(_BARE)
        if are_codes(int(bare.sum()), int((bare & holds).sum())) if codes is None else codes:
            return holds & ~bare
    return holds


def _is_a_code_system(text: pl.Series, known: bool | None) -> bool:
    return names_a_code_system(text) if known is None else known


def names_a_code_system(text: pl.Series) -> bool:
    """Whether every one of many rows holds one of three web addresses, such as a vocabulary's."""
    if len(text) < CODE_SYSTEM_ROWS or text.has_nulls() or text.n_unique() > 3:
        return False
    return URL.fills(text.unique().cast(pl.String)).all()
