"""A scanned table, and what the starter decides about it, which the other modules fill in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from tirai._base.files import FilePath
from tirai._columns.frames import select_columns
from tirai._columns.headings import TERMS
from tirai._columns.text import is_text
from tirai._dp.person_key import is_person_key
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.databases import catalogue
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._io.settling import dates_as_in
from tirai._relational.inference import Evidence
from tirai._relational.links import KEY, ForeignKey, spell_alike
from tirai._relational.nouns import (
    EVENTS,
    THINGS,
    Rank,
    abbreviates,
    is_named_as_key,
    noun,
    rank,
    stem,
)
from tirai._relational.table import Table
from tirai.identity import KINDS, Profile, scan
from tirai.release._steps import read

# The size of a class, and so the number of people who make a value common.
K = 5
# A table with a few doubled rows still has a key.
_NEARLY_ALL = 0.97


class Count(NamedTuple):
    """Of the cells that are not null."""

    present: int
    distinct: int
    repeats: int


class Column(Profile):
    """The profile of a sample, with the counts over all rows that a sample cannot give."""

    def __init__(self, table: "Draft", cells: pl.Series, kind: str) -> None:
        super().__init__(cells)
        self.table, self.name, self.dtype = table, cells.name, cells.dtype
        self.kind, self.role = kind, KINDS[kind].role
        self.words, self.noun = set(self.heading.words), noun(self.name)
        self.rank, self.is_named_as_key = rank(self.noun), is_named_as_key(self.name)
        # Whether it is named for its table's rows: `id` or `cust_no` in customers.
        self.is_own = not stem(self.name) or abbreviates(self.noun, noun(table.name))
        self.written = table.written.get_column(self.name)
        dtype = self.written.dtype
        is_fit = dtype.is_integer() or is_text(dtype) or dtype == pl.Binary
        self.can_join = is_fit and not self.has_decimals

    @property
    def has_decimals(self) -> bool:
        """An export turns a column of integers with gaps into floats, and 7.0 is not the key 7."""
        if not is_text(self.written.dtype):
            return self.written.dtype.is_float()
        first = self.written.drop_nulls().head(100).cast(pl.String)
        return len(first) > 0 and first.str.contains(r"^[0-9]+\.0$").all()

    @property
    def is_named_for_its_kind(self) -> bool:
        """Whether the heading says what the scan found, which it may have told by the values."""
        sure, likely = TERMS.get(self.kind, ((), ()))
        return not self.heading.terms.isdisjoint({*sure, *likely})

    @property
    def is_key(self) -> bool:
        """By the scan or by its name."""
        is_one = self.kind == "key" or self.is_named_as_key or is_person_key(self.name)
        return is_one and self.size > 0 and self.can_join

    @property
    def is_unique(self) -> bool:
        """Whether nearly every row has a value of its own."""
        if not self.size or self.distinct < _NEARLY_ALL * self.size:
            return False
        return self.count.distinct >= _NEARLY_ALL * self.table.height

    def keys(self) -> PartitionedTable:
        """The cells that are not null, as `KEY`."""
        rows = self.table.rows
        [key] = spell_alike([(rows, self.name)]) if self.can_join else [rows.source[self.name]]
        return rows.read({KEY: key}, pl.col(key).is_not_null())

    @cached_property
    def count(self) -> Count:
        sums = count_by(self.keys(), [KEY]).each(lambda part: (part[ROWS].sum(), len(part)))
        present, distinct = (int(sum(each)) for each in zip(*sums, strict=True))
        return Count(present, distinct, present - distinct)


@dataclass
class Reference:
    column: Column
    key: Column
    evidence: Evidence
    # The rows whose value the key lacks.
    orphans: int = 0

    def __post_init__(self) -> None:
        self.child, self.parent = self.column.table, self.key.table

    @property
    def foreign_key(self) -> ForeignKey:
        return ForeignKey(self.child.rows, self.column.name, self.parent.rows, self.key.name)


class Guess(NamedTuple):
    """Without a `column`, the unit is a row, unless there are `candidates` to choose from."""

    column: Column | None = None
    # What kind of people they are.
    noun: str = ""
    rank: Rank = Rank.NOBODY
    candidates: tuple[Column, ...] = ()
    # Whether the rows show that people repeat, though no column says who they are.
    has_people_twice: bool = False


class Quasi(NamedTuple):
    # The weight of each quasi-identifier, by name.
    weights: dict[str, int]
    max_suppression: float = 0.05


@dataclass(frozen=True)
class Treatment:
    action: str
    reason: str
    options: dict[str, Any] = field(default_factory=dict)
    # Whether it is dropped for want of evidence, where the scan found nothing against it.
    is_doubtful: bool = False


class Draft:
    """`frame` is the table or, of one too large to hold, a fixed sample of its `height` rows.

    Its numbers and dates are spelled as the options of reading say. `written` has the same rows
    as they are in the file, which is how keys are compared.
    """

    def __init__(
        self,
        name: str,
        path: FilePath,
        file: str,
        reader: Options,
        declared: tuple[catalogue.ForeignKey, ...] = (),
    ) -> None:
        """`file` is `path` as the policy gives it. A database has `declared` foreign keys."""
        self.name, self.path, self.file, self.reader = name, path, file, reader
        self.declared = declared
        self._given = given = open_table(path, reader, hold=True)
        whole = given.read().collect_if_small()
        written, self.height = given.sample(read.SCANNED) if whole is None else (whole, len(whole))
        # With points between thousands, the ID 123.456.789 would turn into a number.
        others = [c for c in written.columns if not (is_person_key(c) or is_named_as_key(c))]
        spelled = reader.normalized(written, others)
        self._plain_dates = dates_as_in(spelled, others if given.origin.untyped else (), reader)
        self.written, self.frame = written, self._plain_dates(spelled)
        self.scan = scan(self.frame)

        self.guess = Guess()
        self.person: Column | None = None
        # The columns that the person might be, where that is left to the user.
        self.candidates: tuple[Column, ...] = ()
        # Whether it lists things. It is personal all the same if it refers to their sellers, say.
        self.is_catalogue, self.personal = False, True
        # The references that the release keeps, and those that it cannot keep.
        self.links: list[Reference] = []
        self.strays: list[Reference] = []
        self.quasi = Quasi({})
        self.treatments: dict[str, Treatment] = {}

    @cached_property
    def columns(self) -> list[Column]:
        """Those that a policy can release: not nested, objects or named as a pattern."""

        def is_usable(cells: pl.Series) -> bool:
            is_pattern = cells.name == "*" or (cells.name[:1], cells.name[-1:]) == ("^", "$")
            return not (is_pattern or cells.dtype.is_nested() or cells.dtype == pl.Object)

        scanned = zip(self.frame, self.scan["kind"], strict=True)
        return [Column(self, cells, kind) for cells, kind in scanned if is_usable(cells)]

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.kind in kinds]

    @cached_property
    def rows(self) -> Table:
        """All rows, as they are written."""
        if self.frame.height < self.height:
            return Table(self.name, self._given.read([column.name for column in self.columns]))
        return Table(self.name, from_frame(self.written))

    def cells(self, **columns: Column) -> PartitionedTable:
        """All rows of some columns, each under the name of its keyword."""
        return self.rows.read({new: self.rows.source[each.name] for new, each in columns.items()})

    def normalized(self, part: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Some of its rows, with those columns as a release would read their numbers and dates."""
        return self._plain_dates(self.reader.normalized(part, names))

    def sample(self, columns: list[Column], rows: int) -> pl.DataFrame:
        """At most `rows` rows of those columns, the same each time."""
        found = select_columns(self.frame, (column.name for column in columns))
        return found.sample(rows, seed=0) if found.height > rows else found

    @cached_property
    def unique_keys(self) -> list[Column]:
        """Those that others may refer to, with the table's own first."""
        keys = [each for each in self.columns if each.is_key] + self.of_kind("email", "national_id")
        keys += [each for each in self.columns if each.noun in ("sku", "isbn", "username")]
        # A policy cannot name a key whose name is empty, as that of pandas' index is.
        unique = (key for key in dict.fromkeys(keys) if key.name and key.can_join and key.is_unique)
        return sorted(unique, key=lambda key: not key.is_own)

    @cached_property
    def noun(self) -> str:
        """What a row is. Where the file's name does not say, that of its own key may."""
        known = [word for word in stem(self.name) if word in EVENTS | THINGS or rank(word)]
        if (word := noun(self.name)) in known:
            return word
        own = self.unique_keys[0].noun if self.unique_keys else ""
        # `patient_allergies` is not a table of patients, and `patients_north` is.
        return own or next((each for each in known[::-1] if each + "s" in self.name.lower()), word)

    @property
    def outward(self) -> list[Reference]:
        """The links to other tables."""
        return [link for link in self.links if link.parent is not self]

    def is_link(self, column: Column | None) -> bool:
        return any(link.column is column for link in self.links)

    @property
    def is_tied(self) -> bool:
        """Whether it has a person, or foreign keys that lead to one."""
        return self.rows.person is not None

    @property
    def is_undecided(self) -> bool:
        """Whether the user must say who the person is, or that k is to count rows."""
        counts_rows = bool(self.quasi.weights) and not self.is_tied
        return bool(self.candidates) or (counts_rows and self.guess.has_people_twice)

    @property
    def has_tokens(self) -> bool:
        return any(each.action == "token" for each in self.treatments.values())

    @property
    def is_pinned(self) -> bool:
        """Tokens join one night's release to the next, so both must have the same levels."""
        return self.has_tokens and bool(self.quasi.weights)
