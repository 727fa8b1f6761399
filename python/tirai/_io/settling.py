"""Settles how the numbers and dates of a file of text are written, where a job uses them as such.

The cells decide, so none of it is for DP.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidValue, OtherSpelling
from tirai._base.wording import option
from tirai._columns import dates
from tirai._columns.codes import by_value, physical
from tirai._columns.declared_types import SMALL_SHARE
from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern, refuse
from tirai._columns.frames import frame_from_series
from tirai._columns.headings import is_code
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, parse
from tirai._engine.narrow import categories
from tirai._engine.table import Change
from tirai._io.options import Options
from tirai._io.source import Source

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?"
_NUMBER = "|".join(
    [number_pattern(point, mark) for point in ".," for mark in GROUP_MARKS if mark != point]
    + [r"[-+]?[0-9]+\.|NaN|[-+]?(inf|Infinity)"]
)
_MOST_LINES = 5


def settle_dates(table: Source, names: Iterable[str]) -> Source:
    """Rewrites as 2024-12-31 those of `names` whose dates have one reading.

    It takes a pass only if the first rows show such dates. A table with types, or under DP, is
    given back as it is.
    """
    origin = table.origin
    if names := _of_text(table, names):
        first = next((batch for batch in table.batches(names) if batch.height), pl.DataFrame())
        names = [cells.name for cells in first if _may_need_formats(cells.unique().drop_nulls())]
    if not names:
        return table
    found = table.read(names).fold(_tally, _merge)
    formats = {n: _date_formats(origin.options.plain(found[n][0]), origin.options) for n in names}
    if not (formats := {name: each for name, each in formats.items() if each}):
        return table
    table = table.map_cells(partial(_rewritten, formats))
    return replace(table, origin=replace(origin, normalized=origin.normalized.union(formats)))


def refuse_strays(table: Source, names: Iterable[str]) -> None:
    """Refuses a few cells that spoil the numbers or dates of a column. It takes a pass.

    `table` must have the rows of its file in their order, and be normalized.
    """
    if not (names := [name for name in _of_text(table, names) if _may_be_mixed(table, name)]):
        return
    for name, (values, rows) in table.read(names).fold(_tally, _merge).items():
        # Codes may well have letters.
        if matches(values, r"0\d+").any():
            continue
        for kind, fit in (("numbers", _are_numbers), ("dates", _are_dates)):
            count, filled = int(rows.filter(~fit(values)).sum()), int(rows.sum())
            if 0 < count <= min(max(2, SMALL_SHARE * filled), filled / 4):
                raise InvalidValue(
                    f"Column {name!r} holds {kind}, but for {count:,} of its cells, "
                    f"{'first ' if count > _MOST_LINES else ''}in {_places(table, name, fit)}. "
                    f"Correct those, remove a row of units or totals, or pass {option(null=...)} "
                    "for the words that mean null. If it holds codes, give it a hierarchy."
                )


def dates_as_in(table: pl.DataFrame, names: Collection[str], options: Options) -> Change:
    """Gives the function that rewrites the dates of any rows as those of `table` read.

    `table` is normalized already. A column with two readings is left as it is.
    """
    formats = {}
    for cells in table:
        if cells.name in names and cells.dtype == pl.String and not is_code(cells.name):
            with suppress(OtherSpelling):
                formats[cells.name] = _date_formats(cells.unique().drop_nulls(), options)
    return partial(_rewritten, formats)


def _rewritten(formats: Mapping[str, Sequence[str]], part: pl.DataFrame) -> pl.DataFrame:
    def plain(cells: pl.Series) -> pl.Series:
        own = formats.get(cells.name) if cells.dtype == pl.String else None
        return by_value(cells, partial(dates.plain_dates, formats=own)) if own else cells

    return frame_from_series(map(plain, part)) if formats else part


# For each column, some values, and the rows that each stands for.
_Tally = dict[str, tuple[pl.Series, pl.Series]]


def _tally(part: pl.DataFrame) -> _Tally:
    """Fractions, and the times of dates, can be as many as the rows, so one stands for the rest."""

    def count(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        first_rows, sizes = _core.tally(physical([cells]))
        values = (
            cells.gather(first_rows).cast(pl.String).str.replace_all(r":[0-5]\d(\.\d+)?", ":00")
        )
        values = values.str.replace(r"^(-?\d+\.\d)\d{3,}$", "${1}")
        return _summed(values, pl.Series(sizes, dtype=pl.Int64))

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


def _of_text(table: Source, names: Iterable[str]) -> list[str]:
    if table.origin.private or not table.origin.untyped:
        return []
    found = (name for name in dict.fromkeys(names) if name in table.schema)
    return [name for name in found if is_text(table.schema[name]) and not is_code(name)]


def _may_be_mixed(table: Source, name: str) -> bool:
    """The values of a narrow column show without a pass that all or none of them fit."""
    if (listed := categories(pl.Series(name, dtype=table.schema[name]))) is None:
        return True
    values, _ = _tally(listed.to_frame())[name]
    return any(fit(values).n_unique() > 1 for fit in (_are_numbers, _are_dates))


def _may_need_formats(values: pl.Series) -> bool:
    plain, serial = matches(values, _ISO), matches(values, dates.SERIAL_PATTERN).any()
    others = matches(values, f"{dates.DATE_LIKE}|{dates.COMPACT_PATTERN}") & ~plain
    return (
        others.any()
        or not len(values)
        or (serial and (plain.any() or dates.names_dates(values.name)))
    )


def _are_numbers(text: pl.Series) -> pl.Series:
    return matches(text, _NUMBER)


def _are_dates(text: pl.Series) -> pl.Series:
    """In any spelling, since one that is left open gets an error of its own."""
    is_day = parse(text.str.head(10), pl.Date()).is_not_null()
    return is_day.zip_with(matches(text, _ISO).fill_null(False), matches(text, dates.DATE_LIKE))


def _places(table: Source, name: str, fit: Callable[[pl.Series], pl.Series]) -> str:
    def misfits(part: pl.DataFrame) -> tuple[int, list[int]]:
        fits = by_value(part.to_series(), lambda text: fit(text.cast(pl.String)))
        return part.height, (~fits).arg_true()[:_MOST_LINES].to_list()

    rows, before = list[int](), 0
    for height, own in table.read([name]).each(misfits):
        rows, before = rows + [before + row for row in own], before + height
    return table.origin.place(rows[:_MOST_LINES])
