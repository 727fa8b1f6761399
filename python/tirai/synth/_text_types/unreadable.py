"""What is said of cells that are not of their column's type. It rests on noisy counts alone."""

from collections.abc import Mapping
from typing import NoReturn

import polars as pl

from tirai._base.errors import UnreadableCells
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._base.wording import option, render
from tirai._columns.declared_types import FALSE_ALARM, unreadable_share
from tirai.synth._discretize.table import CodedTable

# Noise alone brings a warning, or makes a spelling count in a vote, with about this chance.
# That costs the user less than an error, so it needs less evidence.
BY_CHANCE = 1e-6
# So many cells outside the declared categories, for each that is among them.
_FAR_MORE = 4


def check_readable(table: CodedTable, doubts: Mapping[str, float], max_rows: int) -> None:
    """Raises if a column clearly has many unreadable cells beyond its doubt. Warns of fewer."""
    dtypes, shares, some = {column.name: column.dtype for column in table.columns}, {}, []
    for name, cells in table.unreadable.items():
        histogram = table.histograms[name]
        margin = max_rows + histogram.tail(FALSE_ALARM) + doubts.get(name, 0)
        shares[name] = unreadable_share(cells, float(histogram.counts[1:].sum()), margin)
        if cells > max_rows + histogram.tail(BY_CHANCE):
            some.append(name)
    refuse_unreadable(shares, dtypes)
    if some:
        warn(
            f"A noisy count shows that some cells of {listing(some)} cannot be read as the "
            f"column's type. They are null in the copy. {render(_hint(some, dtypes))}"
        )


def refuse_unlisted(table: CodedTable, max_rows: int) -> None:
    """Raises if a column's declared categories clearly miss most of its filled cells."""
    missed = []
    for name in table.listed:
        noisy = table.histograms[name]
        listed, others = noisy.counts[1:-1], noisy.counts[-1]
        most_listed = max(listed.sum(), 0) + noisy.tail(BY_CHANCE, max(len(listed), 1))
        if others - max_rows - noisy.tail(FALSE_ALARM) > _FAR_MORE * most_listed:
            missed.append(name)
    if missed:
        fault = f"most filled cells of {listing(missed)} are none of the declared categories"
        _refuse(fault, "make those values up", "List the categories as the file spells them.", {})


def refuse_unreadable(
    shares: Mapping[str, float | None], dtypes: Mapping[str, pl.DataType], hint: str | None = None
) -> None:
    """Raises if any column has a share. The error's `columns` has those."""
    if many := {name: share for name, share in shares.items() if share is not None}:
        faults = "; ".join(
            f"about {share:.0%} of the filled cells of {name!r} are not {_plain(dtypes[name])}"
            for name, share in many.items()
        )
        _refuse(faults, "lack those values", hint or _hint(list(many), dtypes), many)


def _refuse(fault: str, harm: str, hint: str, columns: dict[str, float]) -> NoReturn:
    error = UnreadableCells(
        f"By a noisy count, {fault}. A copy would {harm}, so none was made. {hint} The budget of "
        "this run is spent."
    )
    vars(error)["columns"] = columns
    raise error


def _plain(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers written like 1234.5"
    if dtype == pl.Time:
        return "times written like 23:59:00"
    return "dates written like 2024-12-31" if dtype.is_temporal() else "true or false"


def _hint(names: list[str], dtypes: Mapping[str, pl.DataType]) -> str:
    hints = []
    if any(dtypes[name].is_numeric() for name in names):
        marks = f"{option(thousands=...)} or {option(decimal=...)}"
        hints.append(f"how numbers are written with {marks}")
    if any(dtypes[name] in (pl.Date, pl.Datetime) for name in names):
        hints.append(f"how dates are written with {option(date_format=...)}")
    said = ", and ".join([*hints, f"which cells mean null with {option(null=...)}"])
    return f'Say {said}. Declare a column of codes as "text" in the schema.'
