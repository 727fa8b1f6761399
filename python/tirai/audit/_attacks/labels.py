"""Reads a release's labels, such as "30-39", "4011*" and "a or b", as the values that they cover.

Each reader takes labels, with their numbers, and the sorted values, of which the last is null. It
gives the `first` and `last` place of each run of values that a label covers. A label that it
understands and that covers nothing gets null for both.
"""

from collections.abc import Callable
from typing import Literal

import polars as pl

from tirai._columns.frames import is_ordered
from tirai._columns.text import is_text, parse, to_text
from tirai._io.formats.csv_writing import spell_bands, unescaped
from tirai.anonymity import DATE_PARTS, DatePart, Prefix

# Each shape of a range, and the sides on which its ends are sought.
_Side = Literal["left", "right"]
_RANGES: list[tuple[str, _Side, _Side]] = [
    (r"(?<low>.+?) to (?<high>.+)", "left", "right"),
    (r"\[(?<low>.+), ?(?<high>.+)[)\[]", "left", "left"),
    (r"\[(?<low>.+), ?(?<high>.+)\]", "left", "right"),
    (r"\((?<low>.+), ?(?<high>.+)\]", "right", "right"),
    (r"(?<low>-?[^-]+)-(?<high>.+)", "left", "right"),
    (r"<=(?<high>.+)", "left", "right"),
    (r"<(?<high>.+)", "left", "left"),
    (r">=(?<low>.+)", "left", "right"),
    (r">(?<low>.+)", "right", "right"),
    (r"(?<low>.+)\+", "left", "right"),
    (r"(?<low>(?<high>.+))", "left", "right"),
]
_NANOSECONDS = {"ns": 1, "µs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"h": 3600 * 10**9, "d": 86_400 * 10**9}
_MOST_LISTED = 100_000
_MOST_PREFIX_SHAPES = 16
_RUN = {"number": pl.UInt32, "first": pl.Int64, "last": pl.Int64}


def as_before_csv(cells: pl.Series, known: list[pl.Series]) -> pl.Series:
    """Released cells without their escapes, and with `8 to 15` as `8-15` where that is `known`.

    tirai writes both into a CSV for the sake of spreadsheets. A cell that is one of the `known`
    values or labels as it stands is left alone.
    """
    if not is_text(cells.dtype):
        return cells
    text = cells.cast(pl.String)
    if not (text.str.starts_with("'") | text.str.contains(" to ", literal=True)).any():
        return cells
    own = pl.concat([to_text(part) for part in known]).drop_nulls()
    bands = own.filter(own.str.contains(r"^[0-9][^-]*-")).unique()
    plain = unescaped(text).replace(spell_bands(bands), bands)
    return text.zip_with(text.is_in(own.implode()).fill_null(False), plain)


def read_value(text: pl.Series, values: pl.Series) -> pl.Series:
    """Text as numbers or dates like `values`, or else as one of `values`. The rest is null."""
    if values.dtype == pl.Datetime:
        text = text.set(text.str.len_chars() <= len("2000-01-01"), None)  # A day is a label.
    if isinstance(values.dtype, pl.Duration):
        return _durations(text, values.dtype)
    if values.dtype == pl.Boolean or is_ordered(values.dtype):
        return parse(text, values.dtype)
    known = values.drop_nulls().unique()
    return text.replace_strict(to_text(known), known, default=None, return_dtype=known.dtype)


def _durations(text: pl.Series, dtype: pl.Duration) -> pl.Series:
    """Reads Polars' own spelling, such as `1d 2h` or `-1s -500ms`."""
    cells, term = pl.col("text"), rf"-?\d{{1,19}}({'|'.join(_NANOSECONDS)})"
    nanoseconds = pl.sum_horizontal(
        cells.str.extract(rf"(-?\d+){unit}\b").cast(pl.Int128, strict=False) * size
        for unit, size in _NANOSECONDS.items()
    )
    ticks = nanoseconds // _NANOSECONDS[dtype.time_unit.replace("u", "µ")]
    read = pl.when(cells.str.contains(f"^{term}( {term})*$")).then(ticks)
    typed = read.cast(pl.Int64, strict=False).cast(dtype).alias(text.name)
    return text.to_frame("text").select(typed).to_series()


def covered(labels: pl.Series, values: pl.Series, given: list[pl.Series]) -> pl.DataFrame:
    """The runs of the labels that are understood. `given` has the values' labels at some levels."""
    unread = labels.alias("label").to_frame().with_row_index("number")
    readers: list[Callable[[pl.DataFrame, pl.Series], list[pl.DataFrame]]]
    readers = [_everything, _prefixes, _date_parts, _lists, _ranges, _text_ranges]
    readers.insert(0, lambda labels, _: [_matching(labels, each).drop_nulls() for each in given])
    runs = pl.DataFrame(schema=_RUN)
    for reader in readers:
        if unread.height:
            found = [each.select(*_RUN).cast(pl.Schema(_RUN)) for each in reader(unread, values)]
            runs = pl.concat([runs, *found])
            unread = unread.join(runs, "number", "anti")
    return runs


def _matching(labels: pl.DataFrame, of_values: pl.Series) -> pl.DataFrame:
    places = of_values.alias("label").to_frame().with_row_index("first")
    return labels.join(places, "label", "left").with_columns(last="first")


def _everything(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    stars = labels.filter(pl.col("label").str.contains(r"^\*+$"))
    return [stars.with_columns(first=0, last=len(values) - 1)]


def _prefixes(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    label = pl.col("label")
    starred = labels.filter(label.str.contains(r"^[^*]+\*{1,64}$")).with_columns(
        keep=label.str.strip_chars_end("*").str.len_chars(), width=label.str.len_chars()
    )
    shapes = starred.partition_by("keep", "width", as_dict=True)
    if len(shapes) > _MOST_PREFIX_SHAPES:
        return []
    return [_matching(part, Prefix(*shape).label(values)) for shape, part in shapes.items()]


def _date_parts(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    if values.dtype not in (pl.Date, pl.Datetime):
        return []
    years = pl.col("label").str.replace(r"^(\d{4}) to (\d{4})$", "${1}-${2}")
    dated = labels.with_columns(years).filter(pl.col("label").str.contains(r"^\d{4}(-[-\dQh ]+)?$"))
    parts = DATE_PARTS[values.dtype == pl.Date :] if dated.height else ()
    return [_matching(dated, DatePart(part).label(values)) for part in parts]


def _lists(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    """Values are searched for, not split out, as one may itself hold an "or"."""
    label = pl.col("label")
    lists = labels.filter(label.str.contains(" or "))
    if is_ordered(values.dtype) or lists.is_empty() or len(values) > _MOST_LISTED:
        return []
    members = " or " + to_text(values).fill_null("null") + " or "
    within = (" or " + label + " or ").str.extract_many(members.to_list(), overlapping=True)
    lists = lists.with_columns(label=within).filter(label.list.len() > 1)
    return [_matching(lists.explode("label"), members)]


def _ranges(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    null = len(values) - 1
    line = values.head(null).cast(pl.Float64) if values.dtype.is_numeric() else values.head(null)

    def place(ends: pl.DataFrame, name: str, side: _Side, if_open: int) -> pl.Series:
        """Null where the end is not a value."""
        if name not in ends:
            return pl.repeat(if_open, ends.height, dtype=pl.Int64, eager=True)
        end = read_value(ends[name], line)
        places = line.to_physical().search_sorted(end.to_physical(), side)
        return places.cast(pl.Int64).set(end.is_null(), None)

    runs, endings = [], {" or null$": null}
    if line.dtype.is_float() and line.is_nan().any():
        endings[" or NaN"] = null - 1
    for shape, left, right in _RANGES if is_ordered(values.dtype) else _RANGES[:1]:
        text = labels["label"].str.replace("( or NaN)?( or null)?$", "")
        ends = text.str.extract_groups(f"^(?:{shape})$").struct.unnest()
        found = labels.with_columns(
            first=place(ends, "low", left, 0), last=place(ends, "high", right, null) - 1
        ).drop_nulls()
        labels = labels.join(found, "number", "anti")
        for ending, at in endings.items():
            ended = found.filter(pl.col("label").str.contains(ending))
            runs.append(ended.with_columns(first=at, last=at))
        covers = pl.when(pl.col("first") <= pl.col("last"))
        runs.append(found.with_columns(covers.then(pl.col("first", "last"))))
    return runs


def _text_ranges(labels: pl.DataFrame, values: pl.Series) -> list[pl.DataFrame]:
    """Alphabetical ranges whose ends are cut short, such as `lig to mid…`."""
    shape = r"(?s)^(?<low>.*?) to (?<high>.+?)(?<null> or null)?$"
    ends = labels.with_columns(pl.col("label").str.extract_groups(shape).struct.unnest())
    ends, null = ends.drop_nulls("high"), len(values) - 1
    if is_ordered(values.dtype) or ends.is_empty() or not null:
        return []
    text = to_text(values.head(null))
    order, line = text.arg_sort(), text.sort()
    first = line.search_sorted(ends["low"], "left").cast(pl.Int64)
    last = line.search_sorted(ends["high"], "right").cast(pl.Int64) - 1
    least, greatest = (pl.lit(line.gather(at.clip(0, null - 1))) for at in (first, last))
    # A sentence can hold a "to" as well, but its halves do not start values.
    low, high = pl.col("low"), pl.col("high")
    cut = least.str.starts_with(low) & greatest.str.starts_with(high.str.head(-1))
    plausible = (cut | high.str.ends_with("…")) & (pl.col("first") <= pl.col("last"))
    found = ends.with_columns(first=first, last=last).filter(plausible)
    with_null = found.drop_nulls("null").with_columns(first=null, last=null)
    if order.is_sorted():
        return [found, with_null]
    # An Enum's levels have an order of their own.
    each = found.select("number", at=pl.int_ranges("first", pl.col("last") + 1)).explode("at")
    places = order.gather(each["at"])
    return [each.with_columns(first=places, last=places), with_null]
