"""Finds identifiers inside text, in every row."""

from collections.abc import Iterable, Sequence

import polars as pl

from tirai._arguments import one_of, require_column
from tirai._frames import Frame, classes, collect, repeats_much
from tirai._text import is_text
from tirai.identity._leaves import leaves
from tirai.identity._shapes import ANNOUNCED, CARD, DATE, DISTINCTIVE, URL, UUID, Shape, anywhere

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, DATE)
_KINDS = list(dict.fromkeys(shape.kind for shape in _SHAPES))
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
    wanted = set(_KINDS) - {"date"}
    if kinds is not None:
        wanted = {one_of("kinds", kind, _KINDS) for kind in _several(kinds)}
    table = collect(frame)
    names = table.columns if columns is None else _several(columns)
    for name in names:
        require_column(name, table.columns)
    shapes = [shape for shape in _SHAPES if shape.kind in wanted]
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), shapes).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(column: pl.Series, shapes: Sequence[Shape]) -> dict[str, pl.Series]:
    """The rows that hold each kind, for the kinds that occur."""
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        text = _as_text(cells.alias(""))
        if text is None or not shapes:
            continue
        suspects = _suspects(text, shapes)
        # Parts of a UUID can be all digits, and then look like a phone or a card.
        without_uuids = suspects.str.replace_all(UUID.pattern, "uuid")
        for shape in shapes if len(suspects) else ():
            guilty = suspects.filter(_holds(without_uuids, shape))
            if len(guilty) and not (shape is URL and names_a_code_system(text)):
                holding = rows.filter(text.cast(pl.String).is_in(guilty.implode()))
                found.setdefault(shape.kind, []).append(holding)
    return {kind: pl.concat(parts).unique() for kind, parts in found.items()}


def _as_text(cells: pl.Series) -> pl.Series | None:
    """`None` for a column that cannot spell an identifier."""
    if is_text(cells.dtype):
        return cells
    if cells.dtype == pl.Binary:
        # Only the ASCII bytes, since the rest need not be UTF-8.
        kept = cells.bin.encode("hex").str.replace_all("([0-7].)|..", "$1")
        return kept.str.decode("hex").cast(pl.String)
    if cells.dtype.is_integer() or cells.dtype.is_decimal():
        # The shortest card number has 13 digits.
        longest = cells.max()
        if longest is not None and longest >= 10**12:  # type: ignore[operator]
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


def _holds(suspects: pl.Series, shape: Shape) -> pl.Series:
    holds = shape.occurs(suspects)
    if shape is CARD:
        # One long number in ten passes by chance, so a column of other codes has some that do.
        bare = suspects.str.contains("^[0-9]+$")
        if (bare & ~holds).sum() >= max(5, 2 * (bare & holds).sum()):
            return holds & ~bare
    return holds


def names_a_code_system(text: pl.Series) -> bool:
    """Whether every one of many rows holds one of three web addresses, such as a vocabulary's."""
    if len(text) < 50 or text.has_nulls() or text.n_unique() > 3:
        return False
    return URL.fills(text.unique().cast(pl.String)).all()
