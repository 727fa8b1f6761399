"""Settles how the numbers and dates of a file of text are written, where a job uses them as such.

The cells decide, so none of it is for DP.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from tirai._base.errors import InvalidValue, OtherSpelling
from tirai._base.wording import option
from tirai._columns import dates
from tirai._columns.codes import by_value, factorize
from tirai._columns.declared_types import SMALL_SHARE
from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern, refuse
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import compact
from tirai._columns.text import parse
from tirai._io.options import Options
from tirai._io.source import Source

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?"
_NUMBER = "|".join(
    [number_pattern(point, mark) for point in ".," for mark in GROUP_MARKS if mark != point]
    + [r"[-+]?[0-9]+\.|NaN|[-+]?(inf|Infinity)"]
)
_MOST_LINES = 5

_Cells = Callable[[pl.Series], pl.Series]


def settle(table: Source, names: Iterable[str], unmixed: Collection[str] = ()) -> Source:
    """Rewrites as 2024-12-31 those of `names` whose dates have one reading. It takes one pass.

    It refuses a few cells that spoil the numbers or dates of a column in `unmixed`. A table with
    types, or under DP, is given back as it is, and so is a name that the table lacks.
    """
    origin, options = table.origin, table.origin.options
    names = [name for name in dict.fromkeys(names) if table.schema.get(name) == pl.String]
    if origin.private or not (origin.untyped and names):
        return table
    found = table.read(names).fold(_tally, _merge)
    formats = {name: _date_formats(options.plain(found[name][0]), options) for name in names}
    for name in filter(unmixed.__contains__, names):
        _refuse_strays(table, *found[name], formats[name])
    if not (formats := {name: each for name, each in formats.items() if each}):
        return table
    table = table.map_cells(partial(_rewritten, formats))
    return replace(table, origin=replace(origin, normalized=origin.normalized.union(formats)))


def with_plain_dates(table: pl.DataFrame, names: Collection[str], options: Options) -> pl.DataFrame:
    """For a whole table that `options` have normalized. What has two readings is left as it is."""
    found = {}
    for cells in table:
        if cells.name in names and cells.dtype == pl.String:
            with suppress(OtherSpelling):
                found[cells.name] = _date_formats(cells.unique().drop_nulls(), options)
    return _rewritten({name: each for name, each in found.items() if each}, table)


def _rewritten(formats: Mapping[str, Sequence[str]], part: pl.DataFrame) -> pl.DataFrame:
    def plain(cells: pl.Series) -> pl.Series:
        own = formats.get(cells.name)
        return by_value(cells, partial(dates.plain_dates, formats=own)) if own else cells

    return frame_from_series(map(plain, part)) if formats else part


# For each column, some values, and the rows that each stands for.
_Tally = dict[str, tuple[pl.Series, pl.Series]]


def _tally(part: pl.DataFrame) -> _Tally:
    """Fractions, and the times of dates, can be as many as the rows, so one stands for the rest."""

    def count(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        found = factorize([cells])
        values = cells.gather(found.first_rows).str.replace_all(r":[0-5]\d(\.\d+)?", ":00")
        values = values.str.replace(r"^([1-9]\d*\.\d)\d{3,}$", "${1}")
        return _summed(values, pl.Series(found.sizes, dtype=pl.Int64))

    return {cells.name: count(cells) for cells in part}


def _merge(ours: _Tally, theirs: _Tally) -> _Tally:
    return {n: _summed(*map(pl.concat, zip(ours[n], theirs[n], strict=True))) for n in ours}


def _summed(values: pl.Series, rows: pl.Series) -> tuple[pl.Series, pl.Series]:
    both = pl.DataFrame({"value": values, "rows": rows}).drop_nulls()
    both = both.group_by("value", maintain_order=True).sum()
    return compact(both["value"].alias(values.name)), both["rows"]


def _date_formats(values: pl.Series, options: Options) -> list[str]:
    """Those that the distinct `values` need, if they have one reading and no option gives any."""
    if values.is_empty() or set(options.date_format) - {dates.SERIAL}:
        return []
    if matches(values, dates.COMPACT_PATTERN).sum() > 0.75 * len(values):
        numbers = values.filter(matches(values, "[0-9]+"))
        read = parse(dates.plain_dates(numbers, [dates.COMPACT]), pl.Date())
        return [] if read.null_count() > SMALL_SHARE * len(numbers) else [dates.COMPACT]
    dated, serial = matches(values, dates.DATE_LIKE), matches(values, dates.SERIAL_PATTERN)
    days = values.filter(serial).cast(pl.Float64)
    # Smaller numbers may be years or ages, and larger ones lie after 2099.
    counts_days = days.is_between(10_000, 73_050).sum() > len(days) / 2
    if 2 * (dated.sum() + counts_days * len(days)) <= len(values):
        return []
    formats = []
    if counts_days and (dated.any() or dates.names_dates(values.name)):
        if dates.SERIAL not in options.date_format:
            fault = "seems to hold dates that a spreadsheet has saved as numbers, such as 45657"
            refuse(values, fault, {"date_format": dates.SERIAL})
        formats.append(dates.SERIAL)
    found = (
        dates.readings(others)
        if len(others := values.filter(dated & ~matches(values, _ISO)))
        else []
    )
    # What is left open is refused where the job needs the order of the column.
    is_settled = len(found) == 1 and not any(map(dates.has_short_year, found[0]))
    return formats + found[0] if is_settled else formats


def _refuse_strays(table: Source, values: pl.Series, rows: pl.Series, formats: list[str]) -> None:
    name, options = values.name, table.origin.options

    def plain(text: pl.Series) -> pl.Series:
        return dates.plain_dates(options.plain(text), formats)

    def are_numbers(text: pl.Series) -> pl.Series:
        return matches(text, _NUMBER)

    def are_dates(text: pl.Series) -> pl.Series:
        return matches(text, _ISO) & parse(text.str.head(10), pl.Date()).is_not_null()

    values = plain(values)
    if matches(values, r"0\d+").any():
        return  # Those are codes, which may well have letters.
    for kind, fit in (("numbers", are_numbers), ("dates", are_dates)):
        count, filled = int(rows.filter(~fit(values)).sum()), int(rows.sum())
        if 0 < count <= min(max(2, SMALL_SHARE * filled), filled / 4):
            where = _places(table, name, plain, fit)
            raise InvalidValue(
                f"Column {name!r} holds {kind}, but for {count:,} of its cells, "
                f"{'first ' if count > _MOST_LINES else ''}in {where}. Correct those, remove a row "
                f"of units or totals, or pass {option(null=...)} for the words that mean null. If "
                "it holds codes, give it a hierarchy."
            )


def _places(table: Source, name: str, plain: _Cells, fit: _Cells) -> str:
    def misfits(part: pl.DataFrame) -> tuple[int, list[int]]:
        fits = by_value(part.to_series(), lambda text: fit(plain(text)))
        return part.height, (~fits).arg_true()[:_MOST_LINES].to_list()

    rows, before = [], 0
    for height, own in table.read([name]).each(misfits):
        rows, before = rows + [before + row for row in own], before + height
    return table.origin.place(rows[:_MOST_LINES])
