"""Text that spells numbers, dates or Booleans, as a CSV's cells do."""

import datetime as dt
import json
from importlib import import_module
from importlib.util import find_spec

import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.diagnose import matches, refuse_grouping_points, refuse_other_spelling
from tirai._columns.frames import canonical

_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# The first pattern that every value matches gives the type. A leading zero marks a code, and an
# integer of more than 18 digits an identifier: both stay text.
_PATTERNS: list[tuple[str, pl.DataType]] = [
    (r"[-+]?(0|[1-9]\d{0,17})", pl.Int64()),
    (
        r"[-+]?((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)([eE][-+]?\d+)?|NaN|[-+]?(inf|Infinity)",
        pl.Float64(),
    ),
    (_DATE, pl.Date()),
    (f"{_DATE}({_CLOCK})?", pl.Datetime("us")),
    (_DATE + _CLOCK + r"(Z|[-+]\d\d:?\d\d)", pl.Datetime("us", "UTC")),
    (r"(?i:true|false)", pl.Boolean()),
]


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def parse(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Each cell on its own. One that does not spell a value of `dtype` becomes null."""
    text = text.cast(pl.String)
    if dtype == pl.Date:
        return _with_whole_years(text.str.to_date("%Y-%m-%d", strict=False), text)
    if dtype == pl.Time:
        return text.str.to_time("%H:%M:%S%.f", strict=False)
    if isinstance(dtype, pl.Datetime):
        shape = "%Y-%m-%dT%H:%M:%S%.f" + ("%#z" if dtype.time_zone else "")
        text = text.str.replace(" ", "T")
        found = text.str.to_datetime(shape, strict=False)
        if found.null_count() > text.null_count():
            # Spreadsheets leave out the seconds, and at midnight the whole time.
            text = text.str.replace(f"^{_DATE}$", "${0}T00:00")
            text = text.str.replace(r"(T\d\d:\d\d)($|[-+Z])", "${1}:00${2}")
            found = found.fill_null(text.str.to_datetime(shape, strict=False))
        return _with_whole_years(found, text).cast(dtype)
    if dtype == pl.Boolean:
        spellings = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(spellings, default=None, return_dtype=dtype)
    return text.cast(dtype, strict=False)


def _with_whole_years(dates: pl.Series, text: pl.Series) -> pl.Series:
    """Polars takes the 31 of 31-01-20 for a year of the first century. That is no date here."""
    if not (dates.cast(pl.Date) < dt.date(1000, 1, 1)).any():
        return dates
    return dates.zip_with(~text.str.contains(r"^\s*\d{1,3}-").fill_null(False), dates.clear(1))


def infer_dtype(series: pl.Series, *, strict: bool = True) -> pl.Series:
    """Text as the type that all its cells spell. Any other Series is returned as it is.

    If `strict`, it raises `OtherSpelling` for numbers or dates that an option of reading would
    cure. The type and the error depend on the cells, so no DP call may use this on private ones.
    """
    if not isinstance(series.dtype, pl.String | pl.Categorical):
        return series
    distinct = series.gather(factorize([series]).first_rows).drop_nulls().cast(pl.String)
    for pattern, dtype in _PATTERNS:
        spelled = len(distinct) and all(matches(s, pattern).all() for s in (distinct[:9], distinct))
        if spelled and not parse(distinct, dtype).has_nulls():
            if strict and dtype == pl.Float64:
                refuse_grouping_points(distinct)
            return parse(series, dtype)
    if strict and len(distinct):
        refuse_other_spelling(distinct)
    return series


def to_text(series: pl.Series) -> pl.Series:
    """Any flat Series as text, with one spelling for each value."""
    series = unwrapped(series)
    if series.dtype == pl.Binary:
        return series.bin.encode("hex")
    if series.dtype == pl.Duration:
        return series.dt.to_string("polars")
    return canonical(series).cast(pl.String)


def unwrapped(series: pl.Series) -> pl.Series:
    """A column of an extension type as plain values. pandas' periods and intervals are text."""
    if not isinstance(dtype := series.dtype, pl.BaseExtension):
        return series
    stored, kind = series.ext.storage(), dtype.ext_name()
    if kind == "pandas.interval":
        closed = json.loads(dtype.ext_metadata() or "{}").get("closed")
        left, right = (to_text(end) for end in stored.struct.unnest())
        opening, closing = (
            "[" if closed in ("left", "both") else "(",
            "]" if closed in ("right", "both") else ")",
        )
        return (opening + left + ", " + right + closing).alias(series.name)
    if kind == "pandas.period" and find_spec("pandas"):
        ordinals, frequency = (
            stored.drop_nulls().unique(),
            json.loads(dtype.ext_metadata() or "{}")["freq"],
        )
        periods = import_module("pandas").PeriodIndex.from_ordinals(
            ordinals.to_numpy(), freq=frequency
        )
        spelled = pl.Series(list(map(str, periods)), dtype=pl.String)
        return stored.replace_strict(ordinals, spelled, default=None, return_dtype=pl.String).cast(
            pl.String
        )
    return stored
