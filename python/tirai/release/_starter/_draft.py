"""A table with its scan, and the counts over all its rows that a sample cannot give."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tirai._base.files import FilePath
from tirai._columns.frames import select_columns
from tirai._columns.headings import TERMS
from tirai._columns.text import is_text
from tirai._dp.person_key import is_person_key
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.folders import is_uri
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._io.source import Source
from tirai._relational.links import KEY, spell_alike
from tirai._relational.table import Table
from tirai.identity import Profile, scan
from tirai.release._starter._nouns import (
    EVENTS,
    THINGS,
    abbreviates,
    is_named_as_key,
    noun,
    rank,
    stem,
)
from tirai.release._steps import read

# A table with a few doubled rows still has a key.
_NEARLY_ALL = 0.97


class Count(NamedTuple):
    """Of the cells that are not null."""

    present: int
    distinct: int

    @property
    def repeats(self) -> int:
        return self.present - self.distinct


@dataclass(frozen=True, eq=False, repr=False)
class ScannedTable:
    """`frame` is the table or, of one too large to hold, a fixed sample of its `height` rows.

    Its numbers and dates are spelled as the options of reading say. `written` has the same rows
    as they are in the file, which is how keys are compared.
    """

    name: str
    file: str
    reader: Options
    given: Source
    written: pl.DataFrame
    frame: pl.DataFrame
    height: int
    scan: pl.DataFrame
    _counts: dict[str, Count] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, path: FilePath, file: str, reader: Options) -> "ScannedTable":
        """`file` is `path` as the policy gives it."""
        given = open_table(path, reader, hold=True)
        whole = given.read().collect_if_small()
        written, height = given.sample(read.SCANNED) if whole is None else (whole, whole.height)
        # With points between thousands, the ID 123.456.789 would turn into a number.
        keys = {c for c in written.columns if is_person_key(c) or is_named_as_key(c)}
        frame = reader.normalized(written, [c for c in written.columns if c not in keys])
        return cls(name, file, reader, given, written, frame, height, scan(frame))

    @cached_property
    def kinds(self) -> dict[str, str]:
        return dict(self.scan.select("column", "kind").iter_rows())

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """Of the columns that a policy can release: not nested, binary or named as a pattern."""

        def is_usable(cells: pl.Series) -> bool:
            is_pattern = cells.name == "*" or (cells.name[:1], cells.name[-1:]) == ("^", "$")
            return not (is_pattern or cells.dtype.is_nested() or cells.dtype == pl.Object)

        return {cells.name: Profile(cells) for cells in self.frame if is_usable(cells)}

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.profiles if self.kinds[name] in kinds]

    def is_named_for_its_kind(self, name: str) -> bool:
        """Whether the heading says what the scan found, which it may have told by the values."""
        sure, likely = TERMS.get(self.kinds[name], ((), ()))
        return not self.profiles[name].heading.terms.isdisjoint({*sure, *likely})

    @cached_property
    def all_rows(self) -> Table:
        """All rows, as they are written."""
        is_sample = self.frame.height < self.height
        return Table(
            self.name, self.given.read(self.profiles) if is_sample else from_frame(self.written)
        )

    def cells(self, **columns: str) -> PartitionedTable:
        """All rows of some columns, each under the name of its keyword."""
        return self.all_rows.read(
            {new: self.all_rows.source[name] for new, name in columns.items()}
        )

    def can_join(self, name: str) -> bool:
        dtype = self.written.schema[name]
        is_fit = dtype.is_integer() or is_text(dtype) or dtype == pl.Binary
        return is_fit and not self._has_decimals(name)

    def _has_decimals(self, name: str) -> bool:
        """An export turns a column of integers with gaps into floats, and 7.0 is not the key 7."""
        cells = self.written.get_column(name)
        if not is_text(cells.dtype):
            return cells.dtype.is_float()
        first = cells.drop_nulls().head(100).cast(pl.String)
        return len(first) > 0 and first.str.contains(r"^[0-9]+\.0$").all()

    def decimal_keys(self) -> list[str]:
        return [n for n in self.profiles if is_named_as_key(n) and self._has_decimals(n)]

    def keys(self, name: str) -> PartitionedTable:
        """The cells of a column that are not null, as `KEY`."""
        [key] = (
            spell_alike([(self.all_rows, name)])
            if self.can_join(name)
            else [self.all_rows.source[name]]
        )
        return self.all_rows.read({KEY: key}, pl.col(key).is_not_null())

    def count(self, name: str) -> Count:
        if name not in self._counts:
            sums = count_by(self.keys(name), [KEY]).each(lambda part: (part[ROWS].sum(), len(part)))
            self._counts[name] = Count(*(int(sum(each)) for each in zip(*sums, strict=True)))
        return self._counts[name]

    def is_unique(self, name: str) -> bool:
        """Whether nearly every row has a value of its own."""
        seen = self.profiles[name]
        if not seen.size or seen.distinct < _NEARLY_ALL * seen.size:
            return False
        return self.count(name).distinct >= _NEARLY_ALL * self.height

    @cached_property
    def key_columns(self) -> list[str]:
        """The columns that are keys by the scan or by their name."""
        return [
            name
            for name, seen in self.profiles.items()
            if seen.size
            and self.can_join(name)
            and (self.kinds[name] == "key" or is_named_as_key(name) or is_person_key(name))
        ]

    @cached_property
    def unique_keys(self) -> list[str]:
        """Those that others may refer to, with the table's own first."""
        natural = self.of_kind("email", "national_id") + [
            name for name in self.profiles if noun(name) in ("sku", "isbn", "username")
        ]
        named = dict.fromkeys([*self.key_columns, *filter(self.can_join, natural)])
        return sorted(filter(self.is_unique, named), key=lambda name: not self.owns(name))

    def owns(self, key: str) -> bool:
        """Whether a key is named for this table's rows: `id` or `cust_no` in customers."""
        return not stem(key) or abbreviates(noun(key), noun(self.name))

    @cached_property
    def noun(self) -> str:
        """What a row is. Where the file's name does not say, that of its own key may."""
        known = (
            word for word in reversed(stem(self.name)) if word in EVENTS | THINGS or rank(word)
        )
        if rank(word := noun(self.name)) or word in EVENTS | THINGS:
            return word
        own = noun(self.unique_keys[0]) if self.unique_keys else ""
        # `patient_allergies` is not a table of patients, and `patients_north` is.
        return own or next((each for each in known if each + "s" in self.name.lower()), word)

    def sample(self, names: list[str], rows: int) -> pl.DataFrame:
        """At most `rows` rows of those columns, the same each time."""
        columns = select_columns(self.frame, names)
        return columns.sample(rows, seed=0) if columns.height > rows else columns


def scan_tables(paths: Sequence[FilePath], options: Options, folder: Path) -> list[ScannedTable]:
    """Each under a name of its own, for a policy that is to lie in `folder`."""
    tables: list[ScannedTable] = []
    for path in paths:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", _stem(path))[:90] or "table"
        # The names become those of files, which some systems tell apart only beyond case.
        while any(name.lower() == each.name.lower() for each in tables):
            name += f"_{len(tables) + 1}"
        tables.append(ScannedTable.of(name, path, _place(path, folder), options))
    return tables


def _stem(path: FilePath) -> str:
    """Of a URI with a pattern, that of the folder above it."""
    return Path(re.sub(r"[^/]*[*?[].*", "", str(path)) if is_uri(path) else path).stem


def _place(path: FilePath, start: Path) -> str:
    """As a policy in the folder `start` names it."""
    if is_uri(path):
        return str(path)
    whole = Path(path).parent.resolve() / Path(path).name
    return Path(os.path.relpath(whole, start.resolve())).as_posix()
