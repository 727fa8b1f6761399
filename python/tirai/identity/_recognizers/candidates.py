"""What may be an identifier in one partition of a flat column."""

from collections.abc import Sequence

import polars as pl

from tirai._columns.codes import factorize, repeats_much
from tirai._columns.text import is_text
from tirai.identity._recognizers.checksums import (
    MAY_HOLD_ONE,
    Checksummed,
    checksummed,
    doubtful_forms,
)
from tirai.identity._recognizers.folding import UNUSUAL, respellings
from tirai.identity._recognizers.patterns import URL, UUID, PatternRecognizer, Sought, anywhere

# A float has enough digits for a card and holds none, so it pays to set a column of them aside.
_FRACTION = r"^-?(?:[0-9]\.[0-9]+|[0-9]{2}\.[0-9]{1,15}|[0-9]{3}\.[0-9]{1,14})$"


class Candidates:
    """The values that hold one of `shapes`, as they are written or folded.

    Whole numbers are searched only if their column has `long` ones. Numbers can have a checksum,
    and no other shape.
    """

    def __init__(self, cells: pl.Series, shapes: Sequence[Sought], long: bool) -> None:
        self.text, self._shapes = _as_text(cells.alias(""), long), shapes
        patterns = [shape for shape in shapes if isinstance(shape, PatternRecognizer)]
        values = _values(self.text)
        suspects = values.clear()
        if len(values) and not cells.dtype.is_numeric():
            values, suspects = _prefilter(values, patterns)
        others = respellings(suspects)
        self._matches = _matches(suspects, others, patterns)
        self._cells = pl.concat([values, others["cell"]], rechunk=False)
        self._spellings = pl.concat([values, others["text"]], rechunk=False)
        has_checksums = len(patterns) < len(shapes)
        self._numbers = checksummed(self._spellings) if has_checksums and len(values) else None

    def doubts(self) -> tuple[frozenset[int], bool]:
        """The forms of number that may be valid by chance, and whether there is a web address."""
        forms = frozenset() if self._numbers is None else doubtful_forms(self._numbers)
        return forms, len(self._matches.get(URL, ())) > 0

    def numbers_of(self, forms: frozenset[int]) -> pl.DataFrame:
        """The numbers that have one of `forms`, whether or not they are valid."""
        numbers = checksummed(self._spellings, forms).filter(_has_one_of(forms))
        return numbers.select("form", "value", "valid")

    def rows(
        self, codes: frozenset[int] = frozenset(), code_system: bool = False
    ) -> dict[str, pl.Series]:
        """Whether each row holds a kind, for the kinds that occur.

        Numbers of the forms `codes` do not count, nor do the web addresses of a `code_system`.
        """
        numbers = self._numbers
        if numbers is not None and codes:
            numbers = numbers.filter(~_has_one_of(codes))
        guilty: dict[str, list[pl.Series]] = {}
        for shape in self._shapes:
            values = self._matches.get(shape)
            if isinstance(shape, Checksummed) and numbers is not None and numbers.height:
                values = self._cells.gather(numbers.filter(scheme=shape.scheme)["at"])
            if values is not None and len(values) and not (shape is URL and code_system):
                guilty.setdefault(shape.kind, []).append(values)
        return {
            kind: self.text.cast(pl.String).is_in(pl.concat(values).implode())
            for kind, values in guilty.items()
        }


def has_long_numbers(cells: pl.Series) -> bool:
    """The shortest card number has 12 digits."""
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    return bool(whole and (cells.max() or 0) >= 10**11)  # type: ignore[operator]


def _prefilter(
    values: pl.Series, shapes: Sequence[PatternRecognizer]
) -> tuple[pl.Series, pl.Series]:
    """The values that may hold anything, and the distinct ones that may hold one of `shapes`."""
    patterns = "|".join(shape.pattern for shape in shapes)
    shaped = f"{UNUSUAL}|{anywhere(patterns)}" if shapes else UNUSUAL
    if values.head(9).str.contains(_FRACTION).any():
        values = values.filter(~values.str.contains(_FRACTION))
    # Most columns hold nothing, and are read only this once.
    values = _matching(values, f"{MAY_HOLD_ONE}|{shaped}")
    return values, _matching(values, shaped).unique()


def _matches(
    suspects: pl.Series, others: pl.DataFrame, shapes: Sequence[PatternRecognizer]
) -> dict[Sought, pl.Series]:
    if suspects.is_empty():
        return {}
    cells, spellings = (pl.concat([suspects, others[name]]) for name in ("cell", "text"))
    # Parts of a UUID can be all digits, and then look like a phone.
    spellings = spellings.str.replace_all(UUID.pattern, "uuid")
    return {shape: cells.filter(shape.occurs(spellings)) for shape in shapes}


def _has_one_of(forms: frozenset[int]) -> pl.Expr:
    return pl.col("form").is_in(pl.Series(list(forms), dtype=pl.UInt64).implode())


def _as_text(cells: pl.Series, long: bool) -> pl.Series:
    """Gives no rows for a column that cannot spell an identifier."""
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
    if long:
        text = cells.cast(pl.String)
        return text.str.replace(r"\.0+$", "") if cells.dtype.is_decimal() else text
    return pl.Series(dtype=pl.String)


def _values(text: pl.Series) -> pl.Series:
    """Every value at least once, as String."""
    repeats = len(text) and repeats_much(text)
    distinct = text.gather(factorize([text]).first_rows) if repeats else text
    return distinct.cast(pl.String).alias("text")


def _matching(values: pl.Series, pattern: str) -> pl.Series:
    if values.is_empty():
        return values
    plan = values.to_frame().lazy().filter(pl.first().str.contains(pattern))
    return plan.collect(engine="streaming").to_series()
