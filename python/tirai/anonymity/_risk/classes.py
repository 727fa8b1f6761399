"""The classes of a table, as `risk` asks about them: one kind in memory, and one in parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.frames import select_columns
from tirai._columns.sanitize import only_rows
from tirai._engine.ops import ROWS, left_join
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai._io.select import Roles
from tirai.anonymity._risk.frequency_set import SIZE, Tallied, quasi_keys
from tirai.anonymity._risk.rollup import roll_up


class HeldClasses:
    """`sizes` has a row for each class, and `keyed` has its key too."""

    def __init__(
        self, roles: Roles, table: pl.DataFrame, ordered: Mapping[str, bool], c: float
    ) -> None:
        quasi, secrets, people = roles.split(table)
        self._rollup = roll_up(quasi, secrets, people, ordered)
        self.ordered = self._rollup.ordered
        self._found = factorize(self._rollup.quasi)
        self._sizes, self.worst = self._rollup.measure(self._found.group_ids, c)
        rows = self._found.sum(self._rollup.rows)
        self.sizes: PartitionedTable = InMemoryTable(pl.DataFrame({SIZE: self._sizes, ROWS: rows}))

    @cached_property
    def keyed(self) -> PartitionedTable:
        quasi = self._rollup.quasi
        keys = pl.DataFrame(dict(zip(quasi_keys(len(quasi)), quasi, strict=True)))
        return self.sizes.map(only_rows(keys, self._found.firsts()).hstack)

    def of_rows(self) -> PartitionedTable:
        """For each row, the size of its class."""
        sizes = self._sizes[self._found.group_ids][self._rollup.entry_of_row]
        return InMemoryTable(pl.DataFrame({SIZE: sizes}))

    def alone(self, subset: Sequence[int]) -> int:
        """The classes of size one, by only those quasi-identifiers."""
        found = factorize(self._rollup.quasi[at] for at in subset)
        return int((self._rollup.entries.sizes(found.group_ids) == 1).sum())


class PartedClasses:
    """Keys are kept only if `keyed`. `parts` must last for `of_rows`."""

    def __init__(
        self,
        roles: Roles,
        parts: PartitionedTable,
        ordered: Mapping[str, bool],
        c: float,
        keyed: bool,
    ):
        quasi, secrets, people = roles.tags
        names = roles.names[1]
        sensitive = [
            (tag, name, ordered.get(name)) for tag, name in zip(secrets, names, strict=True)
        ]
        self._table = Tallied.of(parts, quasi, sensitive, people[0] if people else None)
        self.ordered = [secret.ordered for secret in self._table.secrets]
        self._rows = parts.columns(quasi)
        found, self.worst = self._table.measure(c, keyed)
        self.keyed = self.sizes = found.columns([*self._table.quasi * keyed, SIZE, ROWS])

    def of_rows(self) -> PartitionedTable:
        keys = self._table.quasi
        rows = self._rows.map(lambda part: pl.DataFrame(dict(zip(keys, part, strict=True))))
        return left_join(rows, self.keyed.columns([*keys, SIZE]), keys).columns([SIZE])

    def alone(self, subset: Sequence[int]) -> int:
        keys = [self._table.quasi[at] for at in subset]
        table = replace(self._table, secrets=[])
        found = table.coarsened(lambda part: select_columns(part, keys).get_columns(), len(keys))
        return found.classes(keyed=False).sum(lambda part: int(np.sum(part[SIZE].to_numpy() == 1)))
