"""Gives types to the columns of a table of text, such as a CSV: as declared, or by a noisy vote."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from tirai._base.validate import listing
from tirai._columns.declared_types import declared_type, points_may_group, read_as
from tirai._columns.frames import frame_from_series, spare_name
from tirai._columns.text import is_text
from tirai._dp.domain import Bounds
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai._io.folders import is_parquet, opened_privately
from tirai._io.formats.first_line import require_some_column
from tirai._io.formats.registry import has_types
from tirai._io.frames import Frame, Opened
from tirai._io.opening import as_source
from tirai._io.reader import Reader
from tirai._io.source import Source
from tirai.synth import _vote
from tirai.synth._schema import Schema
from tirai.synth._spellings import Spelling, says_missing, without_zero_decimals
from tirai.synth._unreadable import refuse_unreadable
from tirai.synth._vote import Ballot, Respell, Votes

_POINTS = (
    "Their points may stand between thousands: pass --decimal ',' --thousands '.' if 1.234 means "
    "1234, and --decimal '.' if it does not."
)


@dataclass(frozen=True, repr=False)
class Untyped(Opened):
    """A frame whose text may spell numbers, dates or Booleans, in the way that `reader` says.

    Without `vote`, text of which nothing is declared stays text. The columns `partition_by` get a
    type that can name a folder.
    """

    frame: Frame
    _: KW_ONLY
    reader: Reader = field(default_factory=Reader)
    vote: bool = True

    def collect(self) -> pl.DataFrame:
        return as_source(self.frame).collect()


def opened(frame: Frame, reader: Reader | None = None) -> Source | Untyped:
    """Any frame or file, in a form that can be opened again without reading anything."""
    if isinstance(frame, Untyped):
        return replace(frame, frame=as_source(opened_privately(frame.frame)))
    if not isinstance(frame, str | os.PathLike) or (reader is None and is_parquet(frame)):
        return as_source(opened_privately(frame))
    table = as_source((reader := reader or Reader()).open(frame, private=True))
    return table if has_types(frame) else Untyped(table, reader=reader)


class Read(NamedTuple):
    """A private table with its types."""

    table: PartitionedTable
    dtypes: pl.Schema
    # The exact, private count of unreadable cells in each column that was text.
    unreadable: dict[str, int]
    # So many may be due to a vote that noise misled, and are no fault of the table.
    doubts: dict[str, float]


@dataclass(frozen=True)
class Typing:
    """What is known of the types before the charge. `read` settles the rest after it."""

    # A column that is voted on has the type that it gets if the vote shows nothing.
    dtypes: pl.Schema
    # The columns that are text in the table, and are not, or may not be, in the copy.
    parsed: list[str] = field(default_factory=list)
    # Those that hold numbers: with their bounds, if those are declared.
    numbers: dict[str, Bounds | None] = field(default_factory=dict)
    # Those of which nothing is known, and groups that are ordered and so share a type.
    unknown: list[str] = field(default_factory=list)
    ordered: list[list[str]] = field(default_factory=list)
    reader: Reader = field(default_factory=Reader)
    partition_by: Collection[str] = ()
    is_text: bool = False

    @classmethod
    def planned(
        cls,
        dtypes: pl.Schema,
        reader: Reader,
        vote: bool,
        partition_by: Collection[str],
        schema: Schema,
        orderings: Sequence[Iterable[str]],
        impossible: Sequence[Mapping[str, Any]],
    ) -> "Typing":
        """Arguments that make no sense are passed over, and are refused by their own checks."""
        dtypes = pl.Schema(dtypes)
        require_some_column([*map(str, schema), *partition_by], dtypes)
        text = [name for name, dtype in dtypes.items() if is_text(dtype) and dtype != pl.Enum]
        numbers: dict[str, Bounds | None] = {}
        unknown = []
        for name in text:
            fact, ruled_out = schema.get(name), _ruled_out(name, impossible)
            if fact is None and not vote:
                continue
            if isinstance(fact, Bounds):
                dtype = declared_type([fact.low, fact.high, *ruled_out])
            else:
                dtype = declared_type(ruled_out if fact is None else _as_list(fact))
            if fact is None and dtype == pl.Null:
                unknown.append(name)
                dtypes[name] = pl.Int64()
            elif not is_text(dtype) and dtype != pl.Null:
                dtypes[name] = dtype
                if dtype.is_numeric() and isinstance(fact, Bounds | None):
                    numbers[name] = fact

        ordered = []
        for group in _joined(orderings, dtypes):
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
        return cls(dtypes, parsed, numbers, unknown, ordered, reader, partition_by, True)

    def read(self, table: PartitionedTable, columns: int, allowance: BudgetShare) -> Read:
        """Takes the share of the allowance that the votes need, in a table of so many columns."""
        if not self.parsed:
            return Read(table, self.dtypes, {}, {})
        dtypes, votes = self._vote(table, columns, allowance)
        voted = {name: each for name, each in votes.items() if self.numbers.get(name) is None}
        typed = {name: dtypes[name] for name in self.parsed if not is_text(dtypes[name])}
        respell = {name: self._respell(dtype) for name, dtype in typed.items()}
        rounded, prefix = {*self.numbers, *voted}, spare_name(dtypes)

        def read(part: pl.DataFrame) -> pl.DataFrame:
            found = {series.name: series for series in part}
            for name, dtype in typed.items():
                text = found[name]
                found[name], failed = read_as(respell[name](text), dtype, rounding=name in rounded)
                if name in voted and failed.any():
                    failed &= ~says_missing(text).fill_null(False)
                found[prefix + name] = failed.alias(prefix + name)
            return frame_from_series(found.values())

        table = table.map(read).persist()
        counts = {name: table.columns([prefix + name]).sum(_marked) for name in typed}
        if worded := [n for n, each in voted.items() if n in typed and each.has(Spelling.MISSING)]:
            warnings.warn(
                f"Cells of {listing(worded)} such as NA or unknown are null in the copy. Name them "
                'with --null to say so, or declare the column as "text" to keep them.',
                stacklevel=3,
            )
        return Read(table, dtypes, counts, {name: votes[name].doubt() for name in self.unknown})

    def _vote(
        self, table: PartitionedTable, columns: int, allowance: BudgetShare
    ) -> tuple[pl.Schema, dict[str, Votes]]:
        whole = allowance.amount

        def taking(share: float) -> Callable[[], BudgetShare]:
            return lambda: allowance.take(share / columns * float(whole / allowance.amount))

        first, second = taking(_vote.FIRST_COUNT), taking(_vote.SECOND_COUNT)
        dtypes, votes, respell = pl.Schema(self.dtypes), {}, self._respell(None)

        for name, bounds in self.numbers.items():
            votes_on_type = dtypes[name] == pl.Int64 and name not in self.partition_by
            if bounds is None or votes_on_type or self._may_have_thousands(bounds):
                ballot = Ballot(table, name, self._respell(dtypes[name], bounds is not None))
                votes[name] = ballot.poll(first(), second)
            if votes_on_type:
                # Between 0 and 1, rounding would leave nothing of a rate.
                narrow = bounds is not None and bounds.high - bounds.low <= 1
                dtypes[name] = votes[name].number_type(pl.Float64() if narrow else pl.Int64())
        for name in self.unknown:
            ballot = Ballot(table, name, respell)
            votes[name] = ballot.poll(first(), second)
            dtype = ballot.elect(votes[name], taking(_vote.SEARCH))
            if name in self.partition_by and dtype in (pl.Float64, pl.Datetime):
                dtype = pl.String()
            # Without a delta, nothing could be learned of text.
            dtypes[name] = dtype or (pl.Int64() if allowance.pure else pl.String())
        for group in self.ordered:
            votes |= {name: Ballot(table, name, respell).poll(first(), second) for name in group}
            dtypes.update(self._shared_type({name: votes[name] for name in group}))

        suspected = self.reader.separator == ";" or self.reader.decimal == ","
        grouped = {
            name: each.share_with_thousands_points(suspected)
            for name, each in votes.items()
            if dtypes[name].is_numeric() and self._may_have_thousands(self.numbers.get(name))
        }
        refuse_unreadable(grouped, dtypes, _POINTS)
        return dtypes, votes

    def _shared_type(self, votes: dict[str, Votes]) -> dict[str, pl.DataType]:
        together = Votes.together(list(votes.values()))
        if together.leader([_vote.NUMBERS, _vote.DATES]) == _vote.DATES:
            keyed = any(name in self.partition_by for name in votes)
            return dict.fromkeys(votes, pl.Date() if keyed else together.date_type())
        return {
            name: pl.Int64() if name in self.partition_by else each.number_type(pl.Int64())
            for name, each in votes.items()
        }

    def _may_have_thousands(self, bounds: Bounds | None) -> bool:
        large = bounds is None or bool(max(-bounds.low, bounds.high) >= 1000)
        return large and points_may_group(self.reader)

    def _respell(self, dtype: pl.DataType | None, by_value: bool = False) -> Respell:
        """How cells are rewritten for that type, or for any. `by_value` takes 3.0 for 3."""
        reader = self.reader
        if dtype is not None and dtype.is_numeric():
            reader = replace(reader, date_format=())

        def respell(text: pl.Series) -> pl.Series:
            cells = text.cast(pl.String)
            if reader.decimal == "," and not reader.thousands:
                # With a fourth decimal, 1,234 is not mistaken for a 1.234 that may mean 1234.
                cells = cells.str.replace(r"^[-+]?[0-9]+,[0-9]{3}$", "${0}0")
            plain = reader.respelled(cells.to_frame("text"), ["text"], private=True).to_series()
            return (without_zero_decimals(plain) if by_value else plain).alias(text.name)

        return respell


def _marked(part: pl.DataFrame) -> int:
    return int(part.to_series().sum())


def _as_list(values: object) -> list[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    listed = values if many and isinstance(values, Iterable) else [values]
    return [value.item() if hasattr(value, "item") else value for value in listed]


def _ruled_out(name: str, impossible: Sequence[Mapping[str, Any]]) -> list[Any]:
    """A value that is declared impossible for a column shows the column's type."""
    entries = (entry for entry in impossible if isinstance(entry, Mapping) and name in entry)
    return [value for entry in entries for value in _as_list(entry[name])]


def _joined(orderings: Sequence[Iterable[str]], names: Collection[str]) -> list[list[str]]:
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
