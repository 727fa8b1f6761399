"""A stored table whose rows have an ID and a person, and are dropped by giving them a reason."""

from collections.abc import Iterable, Mapping
from functools import reduce

import polars as pl

from tirai._base.arrays import Indices
from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, select_columns, spare_name
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text
from tirai._engine.narrow import widen
from tirai._engine.ops import count_by, map_cells
from tirai._engine.shuffle import shuffled
from tirai._engine.table import Change, PartitionedTable
from tirai._io.source import Partitioned, Source

# A row's position in the table as it was given, which it keeps wherever it is moved.
ROW_ID = "row_id"
DROP_REASON = "drop_reason"
# In linked tables, each row's person or a number for them. A join on it never leaves a partition.
PERSON = "person"
KEPT = pl.col(DROP_REASON).is_null()

# Why a row can be dropped, in the order in which they are reported.
REASONS = {
    "nobody": "without a person",
    "consent": "without consent",
    "orphan": "referring to a row that does not exist",
    "undated": "without a date for retention",
    "retention": "past the retention period",
    "linked": "following a person or row dropped from another table",
    "share": "outside the share of people that was taken",
    "control": "held out as a control group for the attacks",
    "suppressed": "too rare to hide in a class",
}
_REASON = pl.Enum(list(REASONS))
_MOST_ROWS = 2**32 - 2

# The name that each of some columns is to have when it is read, and the name that it is stored by.
Columns = Mapping[str, str]


class Table:
    """Columns are added and rows are marked as dropped, but no cell is ever removed.

    A column is stored under a name with a prefix, so that it clashes with no other, and no
    expression takes it for a pattern. `source` has those of the columns that were given.
    """

    def __init__(self, name: str, parts: PartitionedTable, person: str | None = None) -> None:
        """Reads `parts` once. `person` is the column that says whose each row is."""
        self.name = name
        self.schema: dict[str, pl.DataType] = {}
        self._stores: dict[str, PartitionedTable] = {}
        # The types of the columns that are stored in narrow ones, which only `read` gives.
        self.wide: dict[str, pl.DataType] = {}
        self._is_unique: dict[str, bool] = {}
        self.source = self.add("source", parts)
        [(first, stored), *_] = self._stores.items()
        self.height = stored.height()
        if self.height > _MOST_ROWS:
            raise InvalidValue(f"A table may have {_MOST_ROWS:,} rows. Use fewer at a time.")
        numbered = stored.columns([first]).with_row_index(ROW_ID)
        no_reason = pl.lit(None, _REASON).alias(DROP_REASON)
        self.store(numbered.map(lambda part: part.select(ROW_ID, no_reason)))
        # The rows that were dropped for each reason.
        self.dropped: dict[str, int] = {}
        self.person_column = person
        # The stored name of each row's person, whom a foreign key may also lead to.
        self.person = None if person is None else self.source[person]
        # Whether it is partitioned by person, in the same way as the tables that it is linked to.
        self.is_linked = False

    @property
    def kept_count(self) -> int:
        return self.height - sum(self.dropped.values())

    def store(self, parts: PartitionedTable) -> list[str]:
        """Adds or replaces columns that have this table's rows and partitions, and names them."""
        stored = parts.persist()
        _, schema = stored.with_schema()
        self.schema |= schema
        self._stores |= dict.fromkeys(schema, stored)
        return list(schema)

    def add(self, prefix: str, parts: PartitionedTable) -> dict[str, str]:
        """As `store`, under names with that prefix."""
        prefixed = parts.prefixed(f"{prefix}:")
        return {name.removeprefix(f"{prefix}:"): name for name in self.store(prefixed)}

    def derive(self, prefix: str, columns: Columns, change: Change) -> dict[str, str]:
        """Adds what `change`, which works on each row alone, makes of some columns."""
        return self.add(prefix, map_cells(self._read_wide(columns), change))

    def read(self, columns: Columns, where: pl.Expr | None = None) -> PartitionedTable:
        """Some columns of the rows `where`, as they are now. Only what it takes is loaded."""
        wanted, tested = dict(columns), [] if where is None else where.meta.root_names()
        by_store: dict[PartitionedTable, list[str]] = {}
        for name in dict.fromkeys([*wanted.values(), *tested]):
            by_store.setdefault(self._stores[name], []).append(name)
        pieces = (stored.columns(names) for stored, names in by_store.items())

        def select(part: pl.DataFrame) -> pl.DataFrame:
            found = frame_from_series(part[stored].alias(name) for name, stored in wanted.items())
            if where is None:
                return found
            # Given all the columns, `select` would copy those that are in several chunks.
            return found.filter(select_columns(part, tested).select(where).to_series())

        return reduce(lambda a, b: a.zip(b, pl.DataFrame.hstack), pieces).map(select)

    def kept_in_random_order(self, columns: Columns) -> PartitionedTable:
        """Some columns of the rows that are not dropped, as `shuffled` gives them."""
        kept = spare_name(columns)
        rows = self.read({**columns, kept: DROP_REASON})
        if rows.known_height() is None:
            return shuffled(self.read(columns, KEPT).to_local())
        return shuffled(rows.map(lambda p: p.with_columns(p.get_column(kept).is_null())), kept)

    def _read_wide(self, columns: Columns, where: pl.Expr | None = None) -> PartitionedTable:
        return self._widened(columns, self.read(columns, where))

    def _widened(self, columns: Columns, parts: PartitionedTable) -> PartitionedTable:
        types = {name: self.wide[stored] for name, stored in columns.items() if stored in self.wide}
        return parts.map(lambda part: widen(part, types))

    def as_source(self, columns: Columns, where: pl.Expr | None = None) -> Source:
        """What `read` gives, as tirai's functions take it."""
        return Partitioned(
            self.schema_of(columns), False, lambda names: self.read(pick(columns, names), where)
        )

    def schema_of(self, columns: Columns) -> pl.Schema:
        return pl.Schema({name: self.schema[stored] for name, stored in columns.items()})

    def take(self, columns: Columns, where: pl.Expr, row_id: str) -> pl.DataFrame:
        """A few rows, in memory and in their first order, with their IDs in the column `row_id`."""
        few = self._read_wide({**columns, row_id: ROW_ID}, where).map(compact).collect()
        return few[few[row_id].arg_sort()]

    def take_at(self, columns: Columns, row_ids: Indices) -> pl.DataFrame:
        """A few rows of a table that is not yet linked, in memory. Their IDs must ascend."""
        assert not self.is_linked, "until then, the IDs of a partition are consecutive"
        row_id = spare_name(columns)

        def picked(part: pl.DataFrame) -> pl.DataFrame:
            places = row_ids - (part[row_id][0] if part.height else 0)
            return select_columns(part, columns)[places[(places >= 0) & (places < part.height)]]

        few = self.read({**columns, row_id: ROW_ID}).map(picked)
        return self._widened(columns, few).map(compact).collect()

    def count(self, where: pl.Expr) -> int:
        tested = {name: name for name in where.meta.root_names()}
        return self.read(tested).sum(lambda part: int(part.select(where.sum()).item()))

    def count_distinct(self, column: str, where: pl.Expr | None = None) -> int:
        """The values of a stored column. Null counts as one."""
        column = PERSON if self.is_linked and column == self.person else column
        cells = self.read({column: column}, where)
        if not (self.is_linked and column == PERSON):
            return count_by(cells, [column]).height()
        counts = cells.each(
            lambda part: (len(factorize(part.drop_nulls()).sizes), part[PERSON].has_nulls())
        )
        return sum(people for people, _ in counts) + any(nobody for _, nobody in counts)

    def is_unique(self, column: str) -> bool:
        """Whether no two rows, kept or dropped, have the same value in a stored column."""
        if column not in self._is_unique:
            self._is_unique[column] = self.count_distinct(column) == self.height
        return self._is_unique[column]

    def sample(self, among: pl.Expr, most: int, by_person: bool = False) -> pl.Expr:
        """Picks about `most` of the rows `among`: whole people or, of a few, some rows of each.

        The same rows are picked each time, however the table is partitioned.
        """
        share = most / max(self.count(among), 1)
        if share >= 1:
            return among
        people = self.count_distinct(self.person, among) if by_person and self.person else 0
        if self.person and share * people >= most / 30:
            person = pl.col(self.person)
            # The hash of a Categorical depends on the order in which its values were met.
            person = person.cast(pl.String) if is_text(self.schema[self.person]) else person
            whole = among & (person.hash(1) < int(share * 2**64))
            # One of them may have most of the table's rows.
            if most / 3 <= self.count(whole) <= 3 * most:
                return whole
        return among & (scramble(pl.col(ROW_ID)) < int(share * 2**32))

    def spread(self, of_kept: PartitionedTable) -> PartitionedTable:
        """Columns with a row for each kept row, as columns of all rows. Dropped ones get null."""

        def fill_in(reasons: pl.DataFrame, part: pl.DataFrame) -> pl.DataFrame:
            if part.height == reasons.height:
                return part
            positions = reasons.select(pl.when(KEPT).then(KEPT.cum_sum() - 1)).to_series()
            return frame_from_series(cells.gather(positions) for cells in part)

        return self.read({DROP_REASON: DROP_REASON}).zip(of_kept, fill_in)

    def overwrite(self, column: str, rows: PartitionedTable, value: pl.Expr) -> PartitionedTable:
        """The stored `column`, with `value` in `rows`. Those were read from here, with `ROW_ID`."""

        def overwritten(part: pl.DataFrame, chosen: pl.DataFrame) -> pl.DataFrame:
            is_chosen = pl.col(ROW_ID).is_in(chosen[ROW_ID].implode())
            return part.select(pl.when(is_chosen).then(value).otherwise(column).alias(column))

        return self.read({ROW_ID: ROW_ID, column: column}).zip(rows, overwritten)

    def drop(self, reason: str, rows: PartitionedTable) -> None:
        """Drops `rows`, as `overwrite` takes them. A row keeps the first reason that it got."""
        if (rows := rows.columns([ROW_ID]).persist()).height():
            self._give_reasons(self.overwrite(DROP_REASON, rows, _first_reason(reason)), reason)

    def restore(self, reason: str, rows: PartitionedTable) -> None:
        """Keeps `rows` after all. They were dropped for that reason."""
        if (rows := rows.columns([ROW_ID]).persist()).height():
            self._give_reasons(self.overwrite(DROP_REASON, rows, pl.lit(None, _REASON)), reason)

    def _give_reasons(self, reasons: PartitionedTable, recounted: str) -> None:
        self.store(reasons)
        counts = self.dropped | {recounted: self.count(pl.col(DROP_REASON) == recounted)}
        self.dropped = {each: counts[each] for each in REASONS if counts.get(each)}

    def drop_where(self, reason: str, condition: pl.Expr) -> None:
        if self.count(condition):
            tested = self.read({name: name for name in [DROP_REASON, *condition.meta.root_names()]})
            given = pl.when(condition & KEPT).then(pl.lit(reason, _REASON)).otherwise(DROP_REASON)
            self._give_reasons(tested.map(lambda p: p.select(given.alias(DROP_REASON))), reason)


def _first_reason(reason: str) -> pl.Expr:
    return pl.col(DROP_REASON).fill_null(pl.lit(reason, _REASON))


def pick(columns: Columns, names: Iterable[str]) -> dict[str, str]:
    return {name: columns[name] for name in names}


def scramble(row_ids: pl.Expr) -> pl.Expr:
    """Spreads IDs evenly below 2^32, since every nth row could fall in step with a pattern."""
    # The factor comes from the root of 2. The cores hash by the golden ratio, so the IDs that it
    # picked would collide there.
    return row_ids.cast(pl.UInt32) * pl.lit(1779033703, pl.UInt32)
