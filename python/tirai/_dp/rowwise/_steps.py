"""The transformations of a private table. Each turns a row into at most one row, on its own."""

import datetime as dt
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai._base.validate import check_choice, listing, require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, require_flat
from tirai._columns.time_units import TICKS_PER_SECOND
from tirai._dp.rowwise._expressions import Checked, check, digest


@dataclass(frozen=True)
class Step:
    """It `reads` and `writes` columns by name. `text` spells it for a named release."""

    apply: Callable[[pl.LazyFrame], pl.LazyFrame]
    reads: Sequence[str]
    writes: Sequence[str]
    text: Callable[[], str]


def filtering(given: Iterable[object], equal: Mapping[str, object], schema: pl.Schema) -> Step:
    predicates = [*map(_expression, flat(given)), *(pl.col(n).eq(v) for n, v in equal.items())]
    if not predicates:
        raise InvalidValue("filter needs a condition.")
    checked = [check(predicate, schema) for predicate in predicates]
    if any(found.operand.dtype != pl.Boolean for found in checked):
        raise InvalidType("filter takes conditions, which are Boolean expressions.")
    return Step(
        lambda frame: _dates_checked(frame, checked, schema).filter(found.run for found in checked),
        _roots(predicates),
        _dated(checked),
        lambda: f"filter({', '.join(found.text for found in checked)})",
    )


def computing(given: Iterable[object], named: Mapping[str, object], schema: pl.Schema) -> Step:
    columns = [*map(_expression, flat(given)), *(_expression(v).alias(n) for n, v in named.items())]
    checked = [check(column, schema) for column in columns]
    names = [require_flat(pl.Series(column.meta.output_name())).name for column in columns]
    if len(set(names)) < len(names):
        raise InvalidValue(f"with_columns would make two columns of one name: {listing(names)}.")
    spelled = [f"{name!r}={found.text}" for name, found in zip(names, checked, strict=True)]
    runs = [found.run.alias(name) for name, found in zip(names, checked, strict=True)]
    return Step(
        lambda frame: _dates_checked(frame, checked, schema).with_columns(runs),
        _roots(columns),
        [*names, *_dated(checked)],
        lambda: f"with_columns({', '.join(spelled)})",
    )


def joining(
    public: pl.DataFrame, left: list[str], right: list[str], how: str, schema: pl.Schema
) -> Step:
    kind: Any = check_choice("how", how, ("inner", "left", "semi", "anti"))
    if not left or not len(set(left)) == len(set(right)) == len(left) == len(right):
        raise InvalidValue("join needs as many distinct names on the left as on the right.")
    keys = matching(
        public, {theirs: schema[ours] for ours, theirs in zip(left, right, strict=True)}
    )
    added = [require_flat(s) for s in public if s.name not in right and how in ("inner", "left")]
    if clashes := [series.name for series in added if series.name in schema]:
        raise InvalidValue(f"Both tables have {listing(clashes)}. Rename or drop the public one.")
    other = frame_from_series([*map(pl.Series.alias, keys, left), *added])
    return Step(
        lambda frame: frame.join(other.lazy(), left, kind, coalesce=True, maintain_order="left"),
        left,
        [series.name for series in added],
        lambda: f"join({digest_rows(other, left)}, {left}, {how})",
    )


def within(name: str, dtype: pl.DataType, days: tuple[dt.date, dt.date]) -> pl.Expr:
    """Whether a date or time is from the start of the first day up to that of the second."""
    if not isinstance(dtype, pl.Datetime):
        return pl.col(name).is_between(*days, closed="left")
    zone = ZoneInfo(dtype.time_zone) if dtype.time_zone else dt.UTC
    seconds = [int(dt.datetime.combine(day, dt.time(), zone).timestamp()) for day in days]
    ticks = [max(-(2**63), min(s * TICKS_PER_SECOND[dtype.time_unit], 2**63 - 1)) for s in seconds]
    start, end = (pl.lit(tick, pl.Int64).cast(dtype) for tick in ticks)
    return pl.col(name).is_between(start, end, closed="left")


def _dated(checked: list[Checked]) -> list[str]:
    return sorted({name for found in checked for name in found.dated})


def _dates_checked(frame: pl.LazyFrame, checked: list[Checked], schema: pl.Schema) -> pl.LazyFrame:
    """Makes null of dates that are too far away for Polars to find their calendar fields."""
    for name in _dated(checked):
        dtype = schema[name]
        years = (1680, 2260) if getattr(dtype, "time_unit", "") == "ns" else (1, 9999)
        days = dt.date(years[0], 1, 2), dt.date(years[1], 12, 31)
        frame = frame.with_columns(pl.when(within(name, dtype, days)).then(pl.col(name)))
    return frame


def _roots(expressions: list[pl.Expr]) -> list[str]:
    return [name for expression in expressions for name in expression.meta.root_names()]


def flat(given: Iterable[object]) -> list[Any]:
    """Arguments that, as in Polars, may come one by one or in lists."""
    several = (list, tuple, Generator)
    return [item for items in given for item in (items if isinstance(items, several) else [items])]


def _expression(value: object) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, str):
        return pl.col(value)
    if value is None or isinstance(value, int | float | dt.date | dt.time | dt.timedelta):
        return pl.lit(value)
    raise InvalidType(f"A private table takes Polars expressions, not {type(value).__name__}.")


def matching(public: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Those columns in the private columns' types. No two of their rows may be equal."""
    for name in dtypes:
        require_column(name, public.columns)
    columns = [_as(require_flat(public[name]), dtype) for name, dtype in dtypes.items()]
    if len(factorize(columns).first_rows) < public.height:
        raise InvalidValue(
            "Public keys must be unique, or one row would count twice. Use .unique() on them."
        )
    return frame_from_series(columns)


def _as(public: pl.Series, dtype: pl.DataType) -> pl.Series:
    """It is always the public side that is cast: a private value must never fail a cast."""
    try:
        cast = public.cast(dtype)
        if public.dtype in (dtype, pl.Null) or cast.cast(public.dtype).equals(public):
            return cast
    except POLARS_ERRORS:
        pass
    raise InvalidType(
        f"The public values of {public.name!r} do not all fit the private column's type, {dtype}."
    )


def digest_rows(public: pl.DataFrame, keys: Sequence[str]) -> str:
    """The same for a table in any order: `unique` and sets give another in each process."""
    return digest(public.sort(keys).get_columns())
