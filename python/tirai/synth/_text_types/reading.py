"""Reads a private table of text as the types that are declared, or chosen by a paid vote.

What is said of cells that are not of their column's type rests on noisy counts alone.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from tirai._base.errors import UnreadableCells
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._base.wording import option, render
from tirai._columns.dates import COMPACT
from tirai._columns.declared_types import FALSE_ALARM, declared_type, read_as, unreadable_share
from tirai._columns.frames import frame_from_series, spare_name
from tirai._columns.text import is_text
from tirai._dp.domain import Bounds
from tirai._dp.share import BudgetShare
from tirai._engine.ops import ROWS, shrunk
from tirai._engine.table import PartitionedTable
from tirai._io.formats.first_line import require_some_column
from tirai._io.options import Options
from tirai.synth._constraints import one_or_many
from tirai.synth._discretize.cells import Values
from tirai.synth._discretize.table import CodedTable
from tirai.synth._schema import Declared
from tirai.synth._text_types.votes import (
    BOOLEANS,
    BY_CHANCE,
    DATES,
    NUMBERS,
    Spelling,
    Votes,
    count_spellings,
    normalize,
    says_missing,
)

# The shares of the budget if every column is counted, counted again, or searched for categories.
_FIRST_COUNT, _SECOND_COUNT, _SEARCH = 0.01, 0.08, 0.2
# So many cells outside the declared categories, for each that is among them.
_FAR_MORE = 4
_POINTS = (
    f"Their points may stand between thousands: pass {option(decimal=',', thousands='.')} if 1.234 "
    f"means 1234, and {option(decimal='.')} if it does not."
)


@dataclass(frozen=True)
class TextTypes:
    """What is known of the types before the charge. A vote settles the rest after it."""

    # A column that is voted on has the type that it gets if the vote shows nothing.
    dtypes: pl.Schema
    # The columns that are text in the table, and are not, or may not be, in the copy.
    parsed: list[str]
    # Those that hold numbers: with their bounds, if those are declared.
    numbers: dict[str, Bounds | None]
    # Those of which nothing is known, and groups that are ordered and so share a type.
    unknown: list[str]
    ordered: list[list[str]]
    options: Options
    partition_by: Collection[str]


def plan_types(
    dtypes: pl.Schema,
    declared: Declared,
    options: Options,
    vote: bool,
    partition_by: Collection[str],
) -> TextTypes:
    """Arguments that make no sense are passed over, and are refused by their own checks."""
    require_some_column([*map(str, declared.schema), *partition_by], dtypes)
    text = [name for name, dtype in dtypes.items() if is_text(dtype) and dtype != pl.Enum]
    dtypes, unknown = pl.Schema(dtypes), []
    numbers: dict[str, Bounds | None] = {}
    for name in text:
        given = declared.schema.get(name)
        # A value that is declared impossible for a column shows the column's type.
        entries = (e for e in declared.impossible if isinstance(e, Mapping) and name in e)
        ruled_out = [value for entry in entries for value in one_or_many(entry[name])]
        if given is None and not vote:
            continue
        if isinstance(given, Bounds):
            dtype = declared_type([given.low, given.high, *ruled_out])
        else:
            dtype = declared_type(ruled_out if given is None else one_or_many(given))
        if given is None and dtype == pl.Null:
            unknown.append(name)
            dtypes[name] = pl.Int64()
        elif not is_text(dtype) and dtype != pl.Null:
            dtypes[name] = dtype
            if dtype.is_numeric() and isinstance(given, Bounds | None):
                numbers[name] = given

    ordered = []
    for group in _connected(declared.orderings, dtypes):
        members = [name for name in group if name in unknown]
        unknown = [name for name in unknown if name not in group]
        known = next((dtypes[name] for name in group if name not in members), None)
        if known is None:
            ordered.append(members)
        elif known.is_numeric():
            numbers |= dict.fromkeys(members)
        elif known in (pl.Date, pl.Datetime, pl.Time):
            dtypes.update(dict.fromkeys(members, known))
    parsed = [name for name in text if not is_text(dtypes[name])]
    return TextTypes(dtypes, parsed, numbers, unknown, ordered, options, partition_by)


def _connected(orderings: Sequence[Iterable[str]], names: Collection[str]) -> list[list[str]]:
    """The groups of columns that orderings connect."""
    groups: list[list[str]] = []
    for chain in orderings:
        listed = chain if isinstance(chain, list | tuple) else ()
        group = [name for name in names if name in listed]
        linked = [other for other in groups if set(other) & set(group)]
        groups = [other for other in groups if other not in linked]
        if group:
            groups.append(list(dict.fromkeys(group + [n for other in linked for n in other])))
    return groups


class TypedTable(NamedTuple):
    """A private table with its types."""

    table: PartitionedTable
    dtypes: pl.Schema
    # The exact, private count of unreadable cells in each column that was text.
    unreadable: dict[str, int]
    # So many may be due to a vote that noise misled, and are no fault of the table.
    doubts: dict[str, float]
    # Reads any rows in the same way, and flags their unreadable cells in columns with `prefix`.
    read: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone
    prefix: str = ""


def read_types(
    types: TextTypes, table: PartitionedTable, columns: int, share: BudgetShare
) -> TypedTable:
    """Takes as much of the `share` as the votes need, in a table of so many columns."""
    dtypes, votes = _hold_election(types, table, columns, share)
    voted = {name: each for name, each in votes.items() if types.numbers.get(name) is None}
    typed = {name: dtypes[name] for name in types.parsed if not is_text(dtypes[name])}
    rounded, prefix, options = {*types.numbers, *voted}, spare_name(dtypes), types.options
    formats = {
        name: (COMPACT, *(votes[name].date_formats() if name in votes else ())) for name in typed
    }

    def read(part: pl.DataFrame) -> pl.DataFrame:
        found = {series.name: series for series in part}
        for name, dtype in typed.items():
            text = found[name]
            plain = normalize(text, options, numeric=dtype.is_numeric(), formats=formats[name])
            found[name], failed = read_as(plain, dtype, rounding=name in rounded)
            if name in voted and failed.any():
                failed &= ~says_missing(text).fill_null(False)
            found[prefix + name] = failed.alias(prefix + name)
        return frame_from_series(found.values())

    table = table.map(read).persist()
    counts = {n: table.columns([prefix + n]).sum(lambda part: part.sum().item()) for n in typed}
    if worded := [n for n, each in voted.items() if n in typed and each.has(Spelling.MISSING)]:
        warn(
            f"Cells of {listing(worded)} such as NA or unknown are null in the copy. Say so with "
            f'{render(option(null=...))}, or declare the column as "text" to keep them.'
        )
    doubts = {name: votes[name].doubt() for name in types.unknown}
    return TypedTable(table, dtypes, counts, doubts, read, prefix)


def _hold_election(
    types: TextTypes, table: PartitionedTable, columns: int, share: BudgetShare
) -> tuple[pl.Schema, dict[str, Votes]]:
    """The type of every column, and the votes of those that had one.

    Each of the table's `columns` may take an equal part of what `share` holds at the start.
    """
    options, keys, whole = types.options, types.partition_by, share.amount
    dtypes, votes = pl.Schema(types.dtypes), dict[str, Votes]()

    def take(part: float) -> BudgetShare:
        return share.take(part / columns * float(whole / share.amount))

    def poll(name: str, *, numeric: bool = False, by_value: bool = False) -> Votes:
        """Measures the spellings a second time only where the first leaves doubt."""

        def count(part: pl.DataFrame) -> np.ndarray:
            distinct = shrunk(part.to_series().to_frame("text"), ["text"])
            plain = normalize(
                distinct["text"].alias(name), options, numeric=numeric, by_value=by_value
            )
            return count_spellings(plain, distinct[ROWS])

        counts = table.columns([name]).sum(count)
        votes[name] = Votes(take(_FIRST_COUNT).measure(counts), share.rows)
        if not votes[name].are_conclusive():
            votes[name] = Votes(take(_SECOND_COUNT).measure(counts), share.rows)
        return votes[name]

    def may_have_thousands(bounds: Bounds | None) -> bool:
        large = bounds is None or bool(max(-bounds.low, bounds.high) >= 1000)
        return large and options.points_may_group

    for name, bounds in types.numbers.items():
        votes_on_type = dtypes[name] == pl.Int64 and name not in keys
        if bounds is None or votes_on_type or may_have_thousands(bounds):
            poll(name, numeric=True, by_value=bounds is not None)
        if votes_on_type:
            # Between 0 and 1, rounding would leave nothing of a rate.
            narrow = bounds is not None and bounds.high - bounds.low <= 1
            dtypes[name] = votes[name].number_type(pl.Float64() if narrow else pl.Int64())
    for name in types.unknown:
        dtype = _elect(poll(name), table.columns([name]), options, take)
        if name in keys and dtype in (pl.Float64, pl.Datetime):
            dtype = pl.String()
        # Without a delta, nothing could be learned of text.
        dtypes[name] = dtype or (pl.Int64() if share.pure else pl.String())
    for group in types.ordered:
        together = Votes.together(list(map(poll, group)))
        dated = together.leader([NUMBERS, DATES]) == DATES or together.are_compact_dates()
        keyed = any(name in keys for name in group)
        for name in group:
            if dated:
                dtypes[name] = pl.Date() if keyed else together.date_type()
            elif name not in keys:
                dtypes[name] = votes[name].number_type(pl.Int64())

    suspected = options.separator == ";" or options.decimal == ","
    grouped = {
        name: each.share_with_thousands_points(suspected)
        for name, each in votes.items()
        if dtypes[name].is_numeric() and may_have_thousands(types.numbers.get(name))
    }
    _refuse_unreadable(grouped, dtypes, _POINTS)
    return dtypes, votes


def _elect(
    votes: Votes, column: PartitionedTable, options: Options, take: Callable[[float], BudgetShare]
) -> pl.DataType | None:
    """The type of a column of which nothing is declared, or `None` if nothing is clear.

    Where numbers or dates are mixed with other text, the common values decide. 1, 2, 3 and 4+ are
    categories, and so are ticket numbers of which many have letters. Incomes among which some say
    "refused" are numbers: as text, they would be too rare to learn.
    """
    if votes.has(Spelling.CODE):
        return pl.String()
    if (leader := votes.leader()) is None:
        return pl.String() if votes.has(Spelling.WORD) else None
    others = [each for each in Spelling if each not in (*leader, Spelling.MISSING)]
    mixed = any(map(votes.has, others))
    if leader == BOOLEANS:
        return pl.String() if mixed else pl.Boolean()
    is_number = leader == NUMBERS and not votes.are_compact_dates()
    dtype = votes.number_type(pl.Int64()) if is_number else votes.date_type()
    if not mixed:
        return dtype
    if (share := take(_SEARCH)).pure:
        return pl.String() if votes.rows(others) > votes.rows(leader) else dtype
    # Up to about ten categories could lie just under the threshold for common values.
    unseen = 10 * 7 * share.sigma()
    keys, noisy = Values.of(column).common(pl.Series.is_not_null, share)
    values, rows = keys.to_series(), pl.Series(noisy, dtype=pl.Int64)
    common = count_spellings(normalize(values, options), rows)
    # Many rows are zero in most measurements.
    zeros = float(rows.filter(values.cast(pl.String).cast(pl.Float64, strict=False) == 0).sum())
    rare, rare_text = (votes.rows(each) - common[list(each)].sum() for each in (leader, others))
    few_rare = rare < max(0.25 * (votes.rows(leader) - zeros), unseen)
    return pl.String() if few_rare or rare_text > 0.1 * votes.rows(leader) else dtype


def check_readable(table: CodedTable, doubts: Mapping[str, float], max_rows: int) -> None:
    """Raises if a column clearly has many unreadable cells beyond its doubt, or if its declared
    categories miss most of its filled cells. Warns of fewer unreadable cells.
    """
    dtypes, shares, some = {column.name: column.dtype for column in table.columns}, {}, []
    for name, cells in table.unreadable.items():
        histogram = table.histograms[name]
        margin = max_rows + histogram.tail(FALSE_ALARM) + doubts.get(name, 0)
        shares[name] = unreadable_share(cells, float(histogram.counts[1:].sum()), margin)
        if cells > max_rows + histogram.tail(BY_CHANCE):
            some.append(name)
    _refuse_unreadable(shares, dtypes)
    if some:
        warn(
            f"A noisy count shows that some cells of {listing(some)} cannot be read as the "
            f"column's type. They are null in the copy. {render(_hint(some, dtypes))}"
        )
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


def _refuse_unreadable(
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
