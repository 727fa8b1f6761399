"""The kinds of level that a hierarchy has. Each turns values into labels, and nulls into nulls."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from tirai._base.arrays import np
from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.text import infer_dtype, is_text, parse, to_text

_CALENDAR = {"hour": "%Y-%m-%d %Hh", "day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
_YEARS = {"5 years": 5, "decade": 10, "20 years": 20}
DATE_PARTS = ("hour", "day", "month", "quarter", "year", *_YEARS)
OTHER = "(other)"


class NotInHierarchy(InvalidValue):
    """Takes a column, how many of its values have no line, and perhaps the first such row.

    It names no value: one that a hierarchy lacks is most often the rarest.
    """

    def __str__(self) -> str:
        column, count, *row = self.args
        first = f" The first is in row {row[0] + 1:,}, counted from 1." if row else ""
        lacks = f"The hierarchy of {column!r} lacks {count:,} of its values."
        return f"{lacks}{first} Add a line for each."


def between(low: object, high: object) -> str:
    return f"{low}{' to ' if str(low).startswith('-') else '-'}{high}" if low != high else str(low)


def _numbers(values: pl.Series) -> pl.Series:
    numbers = infer_dtype(values)
    if is_text(numbers.dtype):
        numbers = parse(values, pl.Float64())
    if not numbers.dtype.is_numeric() or numbers.null_count() > values.null_count():
        raise InvalidType(f"Bands need numbers, and {values.name!r} holds something else. Cast it.")
    return numbers if numbers.dtype.is_integer() else to_floats(numbers)


def to_floats(numbers: pl.Series) -> pl.Series:
    """Short floats go by way of text. Widened directly, 0.7 would fall below the edge 0.7."""
    short = numbers.dtype in (pl.Float16, pl.Float32)
    return (to_text(numbers) if short else numbers).cast(pl.Float64)


def _show(number: Decimal) -> str:
    return f"{number.normalize():f}"


@dataclass(frozen=True)
class Width:
    """Bands of one width, which start at its multiples."""

    width: str

    def label(self, values: pl.Series) -> pl.Series:
        numbers, width = _numbers(values), Decimal(self.width)
        if numbers.dtype.is_integer() and width == int(width):
            bands = numbers.cast(pl.Int128) // int(width)
            found = factorize([bands])
            starts = [None if n is None else n * int(width) for n in bands.gather(found.first_rows)]
            labels = [s if s is None else between(s, s + int(width) - 1) for s in starts]
        else:
            bands = self._of_floats(numbers.cast(pl.Float64), width)
            found = factorize([bands])
            labels = [
                f"[{_show(int(n) * width)}, {_show((int(n) + 1) * width)})"
                if n is not None and np.isfinite(n)
                else n and str(n)
                for n in bands.gather(found.first_rows)
            ]
        return pl.Series(labels, dtype=pl.String).gather(found.group_ids)

    @staticmethod
    def _of_floats(numbers: pl.Series, width: Decimal) -> pl.Series:
        """0.3 / 0.1 is under 3, so the quotient is corrected against the edges as they print."""
        over, under = map(float, width.as_integer_ratio())
        points = numbers.to_numpy()
        with np.errstate(all="ignore"):
            bands = np.floor(points * under / over)
            bands += points >= (bands + 1) * over / under
            bands -= points < bands * over / under
        return pl.Series(bands).set(numbers.is_null(), None)

    def __str__(self) -> str:
        return f"bands of {self.width}"


@dataclass(frozen=True)
class Cuts:
    """Bands between ascending points. Each point starts a band."""

    points: list[str]

    def label(self, values: pl.Series) -> pl.Series:
        numbers, points = _numbers(values), [Decimal(point) for point in self.points]
        whole = numbers.dtype.is_integer() and all(point == int(point) for point in points)
        inner = [
            between(int(low), int(high) - 1) if whole else f"[{_show(low)}, {_show(high)})"
            for low, high in itertools.pairwise(points)
        ]
        labels = pl.Series([f"<{_show(points[0])}", *inner, f">={_show(points[-1])}", "NaN", None])
        floats = numbers.cast(pl.Float64).to_numpy()
        bands = np.searchsorted(np.array(points, float), floats, side="right") + np.isnan(floats)
        return labels.gather(bands + numbers.is_null().to_numpy())

    def __str__(self) -> str:
        return f"cut at {', '.join(self.points)}"


@dataclass(frozen=True)
class Prefix:
    """The first `keep` characters, padded with stars to `width`. Integers get leading zeros."""

    keep: int
    width: int

    def label(self, values: pl.Series) -> pl.Series:
        text = to_text(values).str.zfill(self.width * values.dtype.is_integer())
        return text.str.slice(0, self.keep).str.pad_end(max(self.width, self.keep + 1), "*")

    def __str__(self) -> str:
        return f"first {self.keep} of {self.width} characters"


@dataclass(frozen=True)
class DatePart:
    part: str

    def label(self, values: pl.Series) -> pl.Series:
        dates = infer_dtype(values)
        if dates.null_count() == len(dates):
            return to_text(dates)
        if dates.dtype not in ((pl.Datetime,) if self.part == "hour" else (pl.Date, pl.Datetime)):
            kind = values.dtype.base_type()  # An Enum would print its values.
            raise InvalidType(
                f"Column {values.name!r} has no {self.part}: it has the type {kind}. Cast "
                "it to Date or Datetime, or write its dates as 2024-12-31."
            )
        if self.part in _YEARS:
            return Width(str(_YEARS[self.part])).label(dates.dt.year())
        if self.part == "quarter":
            return dates.dt.strftime("%Y-Q") + dates.dt.quarter().cast(pl.String)
        return dates.dt.strftime(_CALENDAR[self.part])

    def __str__(self) -> str:
        return self.part


@dataclass(frozen=True)
class Lookup:
    """A label for each value, by its spelling. The key "" stands for null."""

    labels: dict[str, str]

    def label(self, values: pl.Series) -> pl.Series:
        labels = self._listed(values)
        if labels.null_count() > values.null_count():
            raise NotInHierarchy(values.name, values.filter(self.lacks(values)).n_unique())
        return labels.fill_null(self.labels[""]) if "" in self.labels else labels

    def lacks(self, values: pl.Series) -> pl.Series:
        """Whether each value has no line."""
        return self._listed(values).is_null() & values.is_not_null()

    def _listed(self, values: pl.Series) -> pl.Series:
        keys, wanted = pl.Series(list(self.labels), dtype=pl.String), values
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            keys = parse(keys, values.dtype)
        else:
            wanted = to_text(values)
        table = pl.DataFrame({"key": keys, "label": list(self.labels.values())}).drop_nulls()
        table = table.unique("key", keep="first")
        return wanted.replace_strict(
            table["key"], table["label"], default=None, return_dtype=pl.String
        )

    def __str__(self) -> str:
        groups = list(dict.fromkeys(self.labels.values()))
        shown = ", ".join(groups[:3]) + (", ..." if len(groups) > 3 else "")
        return shown if len(groups) == 1 else f"{len(groups)} groups ({shown})"


@dataclass(frozen=True)
class Common:
    """Some values as they are, and all others as one."""

    values: list[str]

    def label(self, values: pl.Series) -> pl.Series:
        text = to_text(values)
        return text.set(~text.is_in(self.values) & text.is_not_null(), OTHER)

    def __str__(self) -> str:
        return f"the {len(self.values)} commonest and {OTHER}"


@dataclass(frozen=True)
class Everything:
    """One label for every value, and for null too."""

    def label(self, values: pl.Series) -> pl.Series:
        return pl.repeat("*", len(values), dtype=pl.String, eager=True)

    def __str__(self) -> str:
        return "*"


@dataclass(frozen=True)
class Blank:
    """Null for every value. Only cell suppression has it."""

    def label(self, values: pl.Series) -> pl.Series:
        return values.clear(len(values))

    def __str__(self) -> str:
        return "null"


Level = Width | Cuts | Prefix | DatePart | Lookup | Common | Everything | Blank
# The kinds whose labels can be ranges, which a spreadsheet would take for dates.
Banded = Width | Cuts | DatePart | Lookup
# The names of the kinds in a saved generalization.
KINDS: dict[str, type[Level]] = {
    "width": Width,
    "cuts": Cuts,
    "prefix": Prefix,
    "date": DatePart,
    "lookup": Lookup,
    "common": Common,
    "everything": Everything,
}


def typed_for(levels: Sequence[Level], values: pl.Series) -> pl.Series:
    """`values` in the type that `levels` read them as, which a part of them might not spell."""
    if any(isinstance(level, Width | Cuts) for level in levels):
        return _numbers(values)
    return infer_dtype(values) if any(isinstance(level, DatePart) for level in levels) else values


def says_nothing(labels: pl.Series, values: int) -> bool:
    """Whether a column is wholly hidden. Takes its released labels, and how many values they cover.

    One label is then left, which is a wildcard or stands for several values.
    """
    left = labels.drop_nulls()
    if left.head(99).n_unique() != 1 or left.n_unique() != 1:
        return False
    return values > 1 or left[0] == OTHER or set(str(left[0])) == {"*"}


def pinned(level: Level | None) -> Level | None:
    """The level as it is kept for other rows. `*` needs no line for a new value."""
    merges_all = isinstance(level, Lookup) and set(level.labels.values()) == {"*"}
    return Everything() if merges_all else level


def check_level(level: Level) -> Level:
    """Raises whatever a level that was read from a damaged file would raise in use."""
    sample = "2000-01-01T00:00:00" if isinstance(level, DatePart) else "1"
    if isinstance(level, Prefix) and not 0 < level.keep <= level.width <= 64:
        raise ValueError("the prefix is out of range")
    level.label(pl.Series([None if isinstance(level, Lookup) else sample], dtype=pl.String))
    str(level)
    return level


def describe_level(level: Level | None) -> str:
    """A level in words that name no value of the table, as its own text may."""
    words = {
        Lookup: "grouped by a hierarchy",
        Common: "rare values pooled as (other)",
        Everything: "wholly hidden, as *",
        DatePart: f"by {level}",
        type(None): "not generalized",
    }
    return words.get(type(level), str(level))
