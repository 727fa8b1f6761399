"""Codes each column alike in the real tables and in the release, and lays its codes on a line."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing, require_column
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered, require_flat
from tirai._columns.text import infer_dtype, is_text, parse, to_text
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._io.settling import dates_as_in
from tirai.anonymity import BLANKING, OTHER, Hierarchy, Lookup, levels_of
from tirai.audit._attacks.labels import as_before_csv, covered, read_value

Codes = NDArray[np.uint32]


@dataclass(frozen=True)
class EncodedColumn:
    axis: _core.Axis
    # The real rows and then the control group's.
    known: Codes
    released: Codes
    # Lower codes are values, in their order. The others are labels.
    first_label: int
    # Of the released cells that are not null, the share that is no value and no known label.
    unread: float


def encode(
    known: list[pl.Series],
    released: pl.Series,
    hierarchy: Hierarchy | None,
    unit: int,
    *,
    strict: bool = True,
) -> EncodedColumn:
    """Two categories are `unit` apart, as are the least and the greatest number or date.

    If `strict`, real numbers and dates in another spelling are refused, unless a `hierarchy` says
    that they are codes.
    """
    of_known, values = _distinct(stack(known))
    of_released, cells = _distinct(released)
    levels = () if hierarchy is None else levels_of(hierarchy)
    lookups = [level for level in levels if isinstance(level, Lookup)]
    named = [pl.Series(each.labels.values(), dtype=pl.String) for each in lookups]
    cells = as_before_csv(cells, [values, *named])
    values, cells = _comparable(values.alias(released.name), cells, strict and hierarchy is None)
    # A null may be a suppressed cell, which fits every value. It must be if no real cell is null.
    is_blank = cells.is_null().to_numpy() & (hierarchy == BLANKING or not values.has_nulls())
    typed = cells.dtype == values.dtype != pl.String
    plain = cells if typed else read_value(to_text(cells), values)
    level = _level(lookups, cells)
    if level is not None:
        plain = plain.clear(len(plain))
    is_label = (plain.is_null() & cells.is_not_null()).to_numpy() | is_blank

    places, line = ranks(pl.concat([values, plain, values.clear(1)]))
    codes, labels = places[len(values) : -1], to_text(cells.filter(is_label)).fill_null("*")
    given = [_labelled(each, line) for each in ([level] if level else lookups)]
    runs = covered(labels, line, given)
    unread = ~np.isin(np.arange(len(labels)), runs["number"].to_numpy())
    # What is left of the values goes to one last code, which all unread labels share.
    left = np.setdiff1d(np.arange(len(line) - 1), codes)
    others = pl.select(number=pl.lit(len(labels), pl.UInt32), first=left, last=left)
    codes[is_label] = len(line) + np.where(unread, len(labels), np.arange(len(labels)))
    strange = np.zeros(len(cells), bool)
    strange[is_label] = unread & (labels != OTHER).to_numpy()
    runs = pl.concat([runs, others] if unread.any() else [runs])
    axis = _axis(line, runs, len(labels) + 1, unit)
    share = strange[of_released].sum() / max(released.count(), 1)
    return EncodedColumn(axis, places[of_known], codes[of_released], len(line), float(share))


def stack(parts: list[pl.Series]) -> pl.Series:
    """One Series after the other, as text unless they have one type or all hold numbers."""
    typed = [part for part in parts if part.dtype != pl.Null] or parts
    if all(part.dtype == typed[0].dtype for part in typed):
        return pl.concat([part.cast(typed[0].dtype) for part in parts])
    return infer_dtype(pl.concat([to_text(part) for part in parts]), strict=False)


def _distinct(series: pl.Series) -> tuple[Codes, pl.Series]:
    found = factorize([series])
    return found.group_ids, series.gather(found.first_rows).alias("")


def _comparable(values: pl.Series, cells: pl.Series, strict: bool) -> tuple[pl.Series, pl.Series]:
    """Gives the real values the type that they spell, as one table may have come from a CSV."""
    if is_text(values.dtype) or values.dtype == pl.Null:
        typed = infer_dtype(values.cast(pl.String), strict=strict and values.dtype != pl.Enum)
        values = values if typed.dtype == pl.String and values.dtype == pl.Enum else typed
    if (starred := _as_prefixes(values, cells)) is not None:
        return values, starred
    if cells.dtype == values.dtype:
        return values, cells
    text = to_text(cells)
    floats = parse(text, pl.Float64())
    whole = values.dtype.is_integer() and parse(text, values.dtype).count() == floats.count()
    as_numbers = values.dtype == pl.String and cells.dtype.is_numeric()
    if as_numbers or (values.dtype.is_numeric() and not whole):
        numbers = parse(to_text(values), pl.Float64())
        values = numbers if numbers.count() == values.count() else values
    return values, text


def _as_prefixes(values: pl.Series, cells: pl.Series) -> pl.Series | None:
    """Adds the stars to codes of one width that were all cut short, as three-digit ZIPs are."""
    if not all(is_text(each.dtype) or each.dtype.is_integer() for each in (values, cells)):
        return None
    kept, widths = (to_text(each).drop_nulls().str.len_chars().unique() for each in (cells, values))
    if not (len(widths) == len(kept) == 1 and 0 < kept[0] < widths[0]):
        return None
    text, starts = to_text(cells), to_text(values).str.head(kept[0])
    # A rare area may have been given a code that no real one starts with, such as 000.
    known = text.drop_nulls().is_in(starts.implode())
    return text.str.pad_end(widths[0], "*") if 2 * known.sum() > len(known) else None


def _level(lookups: list[Lookup], cells: pl.Series) -> Lookup | None:
    """The look-up level that has every cell as a label.

    Without one, the cells may be values and labels of any level, as after local recoding.
    """
    held = set(cells.drop_nulls()) if lookups and is_text(cells.dtype) else set()
    fitting = [level for level in lookups if held and held <= set(level.labels.values())]
    return min(fitting, key=lambda level: len(set(level.labels.values())), default=None)


def _labelled(level: Lookup, line: pl.Series) -> pl.Series:
    """The control group may hold values that the hierarchy lacks. Those get no label of its."""
    missing = dict.fromkeys(set(to_text(line).drop_nulls()) - set(level.labels), OTHER)
    return Lookup(level.labels | missing).label(line)


def _axis(line: pl.Series, runs: pl.DataFrame, labels: int, unit: int) -> _core.Axis:
    """A label that covers nothing lies on a point of its own, past null."""
    nowhere = len(line)
    if is_ordered(line.dtype):
        points, step, reach = _points(line, unit), 1, unit
    else:
        points, step, reach = np.arange(nowhere + 1, dtype=np.int32), unit, 1
    number, first, last = pl.col("number"), pl.col("first"), pl.col("last")
    numbers = pl.select(number=pl.int_range(labels, dtype=pl.UInt32))
    runs = numbers.join(runs.drop_nulls().unique(), "number", "left").fill_null(nowhere)
    starts_anew = ((number != number.shift()) | (first > last.shift() + 1)).fill_null(True)
    spans = (
        runs.sort("number", "first")
        .group_by(starts_anew.cum_sum().alias("span"), maintain_order=True)
        .agg(number.first(), first.min(), last.max())
    )
    starts = nowhere + np.searchsorted(spans["number"].to_numpy(), np.arange(labels + 1))
    ends = (np.append(np.arange(nowhere), spans[end]) for end in ("first", "last"))
    lows, highs = (points[places] for places in ends)
    all_starts = np.concatenate([np.arange(nowhere), starts]).astype(np.uint32)
    return _core.Axis(all_starts, lows, highs, step, reach)


def _points(line: pl.Series, unit: int) -> NDArray[np.int32]:
    """Distinct values lie at least 1 apart. Null, NaN and infinities are `unit` from all others."""
    # Halves, so that no difference overflows.
    numbers = np.append(line.to_physical().cast(pl.Float64).to_numpy(), np.nan) / 2
    finite = np.isfinite(numbers)
    spots, gaps = numbers[finite], np.full(len(numbers), unit)
    if len(spots) > 1:
        shares = (spots - spots[0]) / (spots[-1] - spots[0] or 1)
        gaps[np.flatnonzero(finite)[1:]] = np.maximum(np.diff(np.rint(shares * unit)), 1)
    return np.cumsum(gaps).astype(np.int32)


Names = str | Iterable[str]
_MOST_COLUMNS = 4096


class Tables:
    """The real table, its release and any control group, in memory.

    `names` are the columns to compare: those `wanted`, by default the flat ones that the release
    has too, without the `hidden`. Their numbers and dates are read by each file's own options.
    """

    def __init__(
        self,
        real: Frame,
        released: Frame,
        control: Frame | None,
        wanted: Names | None,
        hidden: list[str | None],
    ) -> None:
        (written, options), (shown, own) = _read("real", real), _read("released", released)
        headings = as_before_csv(pl.Series(shown.columns), [pl.Series(written.columns)])
        if headings.is_unique().all():
            shown = shown.rename(dict(zip(shown.columns, headings, strict=True)))
        self.names = _compared(written, shown, wanted, hidden)
        self.real = options.normalized(written, self.names)
        self.released = own.normalized(shown, self.names)
        if options != own and options.may_normalize(private=False):
            shared = (name for name in self.names if name in shown)
            kept = [n for n in shared if _kept_spelling(self.released[n], written[n], self.real[n])]
            self.released = options.normalized(self.released, kept)
        # The real dates show how all are written, since fewer of them could have two readings.
        plain = dates_as_in(self.real, self.names, options)
        self.real, self.released = plain(self.real), plain(self.released)
        self._known = {"real": self.real}
        if control is not None:
            others, theirs = _read("control", control)
            self._known["control"] = plain(theirs.normalized(others, self.names))

    def encode(
        self, hierarchies: Mapping[str, Hierarchy | None], unit: int, strict: bool
    ) -> dict[str, EncodedColumn]:
        if not isinstance(hierarchies, Mapping) or not all(
            isinstance(each, Hierarchy | None) for each in hierarchies.values()
        ):
            raise InvalidType("hierarchies must be a dict from column names to a tirai.Hierarchy.")
        for name in hierarchies:
            require_column(name, self.released.columns)
        return {
            n: encode(*self._cells(n), hierarchies.get(n), unit, strict=strict) for n in self.names
        }

    def encode_key(self, key: str, unit: int) -> EncodedColumn:
        """A key is never a label: it is equal or not."""
        known, released = self._cells(key)
        if any(part.has_nulls() for part in known):
            raise InvalidValue(f"The key {key!r} has nulls. Fill them in, or drop those rows.")
        numbers = pl.Series(factorize([stack([*known, as_before_csv(released, known)])]).group_ids)
        return encode([numbers.head(-len(released))], numbers.tail(len(released)), None, unit)

    def number_people(self, person: str | None) -> Codes:
        """A number for the person of each real row, and then of each row of the control group."""
        if person is None:
            return np.arange(sum(map(len, self._known.values())), dtype=np.uint32)
        cells = stack(self._known_cells(person))
        if cells.has_nulls():
            raise InvalidValue(f"Column {person!r} has nulls. Fill them in, or drop those rows.")
        people, members = factorize([cells]).group_ids, self.real.height
        if (people[members:] <= people[:members].max()).any():
            raise InvalidValue(
                "Someone is in both the real table and the control group. Split by person, not by "
                "row."
            )
        return people

    def _cells(self, name: str) -> tuple[list[pl.Series], pl.Series]:
        return self._known_cells(name), _column("released", self.released, name)

    def _known_cells(self, name: str) -> list[pl.Series]:
        return [_column(role, table, name) for role, table in self._known.items()]


def check_names(role: str, names: Names, among: Collection[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in chosen:
        if not isinstance(name, str):
            raise InvalidType(f"{role} takes column names, not {type(name).__name__}.")
        require_column(name, among)
    if not chosen:
        raise InvalidValue(f"{role} selects no column. Name at least one.")
    return list(dict.fromkeys(chosen))


def _read(role: str, frame: Frame) -> tuple[pl.DataFrame, Options]:
    source = open_table(frame)
    if (table := source.collect()).is_empty():
        raise InvalidValue(f"The {role} table is empty. An attack needs at least one row.")
    return table, source.origin.options


def _compared(
    real: pl.DataFrame, released: pl.DataFrame, wanted: Names | None, hidden: list[str | None]
) -> list[str]:
    flat = (s.name for s in real if not (s.dtype.is_nested() or s.dtype == pl.Object))
    shared = [name for name in flat if name in released]
    chosen = shared if wanted is None else check_names("columns", wanted, real.columns)
    names = [name for name in chosen if name not in hidden]
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise InvalidValue(
            f"The tables must share from 1 to {_MOST_COLUMNS:,} columns, not {len(names):,}. "
            f"The release has {listing(released.columns)}."
        )
    return names


def _kept_spelling(released: pl.Series, written: pl.Series, plain: pl.Series) -> bool:
    """Whether a released column is spelled as the real one is `written`, and not `plain`."""
    if not (is_text(released.dtype) and is_text(written.dtype)) or written.equals(plain):
        return False
    cells = to_text(released)
    as_written, as_plain = (cells.is_in(to_text(each).implode()).sum() for each in (written, plain))
    return as_written > as_plain


def _column(role: str, table: pl.DataFrame, name: str) -> pl.Series:
    try:
        require_column(name, table.columns)
    except InvalidValue as error:
        raise InvalidValue(f"In the {role} table: {error}") from None
    return require_flat(table.get_column(name))
