"""Finds identifiers inside text, in every row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from tirai._base.validate import check_choice, require_column
from tirai._columns.codes import factorize, repeats_much
from tirai._columns.text import is_text
from tirai._io.frames import Frame, collect
from tirai.identity._checksums import (
    MAY_HOLD_ONE,
    Checksummed,
    checksummed,
    count_by_form,
    doubtful_forms,
    forms_of_codes,
)
from tirai.identity._folding import UNUSUAL, respellings
from tirai.identity._leaves import leaves
from tirai.identity._shapes import (
    ANNOUNCED,
    DATE,
    DISTINCTIVE,
    PART_OF_DATE,
    URL,
    UUID,
    PatternRecognizer,
    Sought,
    anywhere,
)

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, DATE, PART_OF_DATE)
CODE_SYSTEM_ROWS = 50
# A float has enough digits for a card and holds none, so it pays to set a column of them aside.
_FRACTION = r"^-?(?:[0-9]\.[0-9]+|[0-9]{2}\.[0-9]{1,15}|[0-9]{3}\.[0-9]{1,14})$"
KINDS_IN_TEXT = list(dict.fromkeys(shape.kind for shape in _SHAPES))
_KINDS = KINDS_IN_TEXT
_FOUND = pl.Schema(
    {"column": pl.String, "kind": pl.String, "rows": pl.Int64, "first_row": pl.Int64}
)


class Whole(NamedTuple):
    """What a part of a flat column cannot tell. `None` stands for what the cells given show."""

    # Whether its numbers are searched at all.
    long: bool | None = None
    # The forms of number that pass a checksum in it only by chance.
    codes: frozenset[int] | None = None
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
    shapes = shapes_of(wanted)
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), shapes).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def shapes_of(kinds: Iterable[str]) -> list[Sought]:
    return [shape for shape in _SHAPES if shape.kind in kinds]


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(
    column: pl.Series, shapes: Sequence[Sought], whole: Whole = _AS_GIVEN
) -> dict[str, pl.Series]:
    """The rows that hold each kind, for the kinds that occur."""
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        text = _as_text(cells.alias(""), whole.long)
        if text is None or not shapes:
            continue
        for shape, guilty in _guilty_cells(text, shapes, whole.codes, cells.dtype.is_numeric()):
            if len(guilty) and not (shape is URL and _is_a_code_system(text, whole.code_system)):
                holding = rows.filter(text.cast(pl.String).is_in(guilty.implode()))
                found.setdefault(shape.kind, []).append(holding)
    return {kind: pl.concat(parts).unique() for kind, parts in found.items()}


def _guilty_cells(
    text: pl.Series, shapes: Sequence[Sought], codes: frozenset[int] | None, are_numbers: bool
) -> Iterator[tuple[Sought, pl.Series]]:
    """Each shape that may occur, and the values that hold it as they are written or folded.

    Cells that `are_numbers` can have a checksum, and no other shape.
    """
    patterns = [shape.pattern for shape in shapes if isinstance(shape, PatternRecognizer)]
    shaped = f"{UNUSUAL}|{anywhere('|'.join(patterns))}" if patterns else UNUSUAL
    values = _values(text)
    suspects = values.clear()
    if not are_numbers:
        if values.head(9).str.contains(_FRACTION).any():
            values = values.filter(~values.str.contains(_FRACTION))
        # Most columns hold nothing, and are read only this once.
        values = _matching(values, f"{MAY_HOLD_ONE}|{shaped}")
        suspects = _matching(values, shaped).unique()
    if values.is_empty():
        return
    others = respellings(suspects)
    spellings = pl.concat([suspects, others["text"]])
    if len(spellings):
        # Parts of a UUID can be all digits, and then look like a phone.
        spellings = spellings.str.replace_all(UUID.pattern, "uuid")
    numbers = None
    for shape in shapes:
        if isinstance(shape, Checksummed):
            numbers = _valid_numbers(values, others, codes) if numbers is None else numbers
            if numbers.height:
                yield shape, numbers.filter(scheme=shape.scheme)["cell"]
        elif len(suspects):
            yield shape, pl.concat([suspects, others["cell"]]).filter(shape.occurs(spellings))


def _valid_numbers(
    values: pl.Series, others: pl.DataFrame, codes: frozenset[int] | None
) -> pl.DataFrame:
    """The `scheme` and `cell` of each number that passes its checksum, and not by chance."""
    spellings = pl.concat([values, others["text"]], rechunk=False)
    numbers = checksummed(spellings)
    if codes is None and (doubtful := doubtful_forms(numbers)):
        codes = forms_of_codes(count_by_form(_of_forms(spellings, doubtful).unique()))
    if codes:
        numbers = numbers.filter(~_has_one_of(codes))
    cells = pl.concat([values, others["cell"]], rechunk=False)
    return pl.DataFrame({"scheme": numbers["scheme"], "cell": cells.gather(numbers["at"])})


def numbers_of_forms(cells: pl.Series, forms: frozenset[int] | None) -> pl.DataFrame:
    """The numbers of a flat column that have one of `forms` or, with `None`, that are valid."""
    values = _matching(_values(as_text(cells)), f"{MAY_HOLD_ONE}|{UNUSUAL}")
    spellings = pl.concat([values, respellings(values)["text"]], rechunk=False)
    return checksummed(spellings) if forms is None else _of_forms(spellings, forms)


def _of_forms(text: pl.Series, forms: frozenset[int]) -> pl.DataFrame:
    return checksummed(text, forms).filter(_has_one_of(forms)).select("form", "value", "valid")


def _has_one_of(forms: frozenset[int]) -> pl.Expr:
    return pl.col("form").is_in(pl.Series(list(forms), dtype=pl.UInt64).implode())


def has_long_numbers(cells: pl.Series) -> bool:
    """The shortest card number has 12 digits."""
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    return bool(whole and (cells.max() or 0) >= 10**11)  # type: ignore[operator]


def as_text(cells: pl.Series) -> pl.Series:
    """A flat column as it is searched."""
    text = _as_text(cells.alias(""), True)
    return pl.Series(dtype=pl.String) if text is None else text


def _as_text(cells: pl.Series, long: bool | None) -> pl.Series | None:
    """`None` for a column that cannot spell an identifier."""
    if is_text(cells.dtype):
        return cells
    if cells.dtype == pl.Binary:
        # Only the ASCII bytes, since the rest need not be UTF-8.
        kept = cells.bin.encode("hex").str.replace_all("([0-7].)|..", "$1")
        return kept.str.decode("hex").cast(pl.String)
    if cells.dtype == pl.Float64 and (cells.max() or 0) >= 1e14:  # type: ignore[operator]
        # A column of cards with gaps comes from pandas as floats. Large amounts are round.
        exact = cells.is_between(1e14, 2.0**53) & (cells % 1 == 0) & (cells % 10_000 != 0)
        return cells.set(~exact.fill_null(False), None).cast(pl.Int64).cast(pl.String)
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    if whole and (long or has_long_numbers(cells)):
        text = cells.cast(pl.String)
        return text.str.replace(r"\.0+$", "") if cells.dtype.is_decimal() else text
    return None


def _values(text: pl.Series) -> pl.Series:
    """Every value at least once, as String."""
    distinct = text.gather(factorize([text]).first_rows) if repeats_much(text) else text
    return distinct.cast(pl.String).alias("text")


def _matching(values: pl.Series, pattern: str) -> pl.Series:
    if values.is_empty():
        return values
    plan = values.to_frame().lazy().filter(pl.first().str.contains(pattern))
    return plan.collect(engine="streaming").to_series()


def _is_a_code_system(text: pl.Series, known: bool | None) -> bool:
    return names_a_code_system(text) if known is None else known


def names_a_code_system(text: pl.Series) -> bool:
    """Whether every one of many rows holds one of three web addresses, such as a vocabulary's."""
    if len(text) < CODE_SYSTEM_ROWS or text.has_nulls() or text.n_unique() > 3:
        return False
    return URL.fills(text.unique().cast(pl.String)).all()
