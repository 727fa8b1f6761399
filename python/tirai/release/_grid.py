"""Stored columns that are cut into parts at the same rows, so that any can be read together."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InvalidValue
from tirai._columns.frames import frame_from_series, select_columns, spare_name
from tirai._columns.sanitize import compact_buffers
from tirai._engine._local import LocalTable
from tirai._engine.table import PartitionedTable
from tirai._io.source import Source

Mask = NDArray[np.bool_]
Numbers = NDArray[np.uint32]
Change = Callable[[pl.DataFrame], pl.DataFrame]


class _Stored(NamedTuple):
    """The column `name` of `parts`. With `values`, its cells are positions among those."""

    parts: PartitionedTable
    name: str
    dtype: pl.DataType
    values: pl.Series | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """A table in memory is the case of one part. `starts` ends with the number of rows."""

    starts: list[int]
    _columns: dict[str, _Stored]

    @classmethod
    def of(cls, parts: PartitionedTable, schema: Mapping[str, pl.DataType]) -> "Grid":
        """Reads the parts, once."""
        kept = parts.persist()
        heights = kept.columns(list(schema)[:1]).each(len)
        return cls(list(itertools.accumulate(heights, initial=0)), {}).aligned(kept, schema)

    def aligned(self, parts: PartitionedTable, schema: Mapping[str, pl.DataType]) -> "Grid":
        """Takes lasting parts that are cut as these are."""
        types = schema if parts.whole is None else parts.whole.schema
        return Grid(self.starts, {name: _Stored(parts, name, types[name]) for name in schema})

    @property
    def height(self) -> int:
        return self.starts[-1]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(
            {
                name: each.dtype if each.values is None else each.values.dtype
                for name, each in self._columns.items()
            }
        )

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @property
    def is_held(self) -> bool:
        return all(each.parts.whole is not None for each in self._columns.values())

    def spare(self, word: str) -> str:
        """A name that no column has."""
        return spare_name(self._columns, word)

    def __or__(self, other: "Grid") -> "Grid":
        return Grid(self.starts, self._columns | other._columns)

    def select(self, names: Iterable[str]) -> "Grid":
        return self.named({name: name for name in names})

    def named(self, columns: Mapping[str, str]) -> "Grid":
        """Takes the new name of each column, and its present one."""
        return Grid(self.starts, {new: self._columns[old] for new, old in columns.items()})

    def mapped(self, change: Change, keep: bool = False) -> "Grid":
        """`change` works on each row alone. Its result is stored, or made anew for each pass."""
        schema = change(pl.DataFrame(schema=self.schema)).schema
        parts = cellwise(self.read(), change)
        return self.aligned(parts.persist() if keep else parts, schema)

    def standing_for(self, values: Mapping[str, pl.Series | None]) -> "Grid":
        """The same numbers, as positions among other values or, with `None`, as themselves."""
        changed = {name: self._columns[name]._replace(values=values[name]) for name in values}
        return Grid(self.starts, self._columns | changed)

    @property
    def values(self) -> dict[str, pl.Series]:
        """Of the columns that are stored as positions."""
        return {name: c.values for name, c in self._columns.items() if c.values is not None}

    def numbers(self) -> "Grid":
        return self.standing_for(dict.fromkeys(self.values))

    def read(self, where: Mask | None = None, place: str | None = None) -> PartitionedTable:
        """The rows `where`, as that is now, with their positions in the column `place`."""
        stores: dict[PartitionedTable, dict[str, str]] = {}
        for name, each in self._columns.items():
            stores.setdefault(each.parts, {})[name] = each.name
        groups = (
            parts.columns(list(dict.fromkeys(names.values()))).map(partial(_renamed, names))
            for parts, names in stores.items()
        )
        joined = reduce(lambda a, b: a.zip(b, lambda x, y: frame_from_series([*x, *y])), groups)
        starts, names, values = self.starts, self.names, self.values
        spans = itertools.pairwise(starts)
        bits = None if where is None or where.all() else [np.packbits(where[a:b]) for a, b in spans]

        def chosen(number: int, part: pl.DataFrame) -> pl.DataFrame:
            part = select_columns(part, names)
            if place is not None:
                places = np.arange(starts[number], starts[number + 1], dtype=np.uint32)
                part = frame_from_series([*part, pl.Series(place, places)])
            if bits is not None:
                part = part.filter(np.unpackbits(bits[number], count=part.height).view(bool))
            return looked_up(values, part)

        return joined.map_numbered(chosen)

    def source(self, where: Mask | None = None, place: str | None = None) -> pl.DataFrame | Source:
        """What `read` gives, as tirai's functions take it."""
        parts, placed = self.read(where, place), {} if place is None else {place: pl.UInt32()}
        if parts.whole is not None:
            return parts.whole
        return Source.of(parts, pl.Schema({**self.schema, **placed}))

    def take(self, where: Mask, place: str | None = None) -> pl.DataFrame:
        """A few rows, in memory."""
        return self.read(where, place).map(detached).collect()

    def mask(self, test: Callable[[pl.DataFrame], pl.Series]) -> Mask:
        return mask_of(self.read(), test)


def mask_of(parts: PartitionedTable, test: Callable[[pl.DataFrame], pl.Series]) -> Mask:
    """A null fails the test."""
    return np.concatenate(parts.each(lambda part: test(part).fill_null(False).to_numpy()))


def looked_up(values: Mapping[str, pl.Series], part: pl.DataFrame) -> pl.DataFrame:
    if not values:
        return part
    return frame_from_series(
        values[cells.name].gather(cells).alias(cells.name) if cells.name in values else cells
        for cells in part
    )


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that no longer keep the text of their whole part in memory."""
    return compact_buffers(rows)


def is_here(parts: PartitionedTable) -> bool:
    return parts.whole is not None or isinstance(parts, LocalTable)


def here(parts: PartitionedTable) -> PartitionedTable:
    """Parts that this machine works through, whether or not they lie on a cluster."""
    return parts if is_here(parts) else LocalTable.of(lambda: parts)


def cellwise(parts: PartitionedTable, change: Change) -> PartitionedTable:
    """`parts.map`, for a `change` whose errors count the cells that it cannot use."""

    def changed(part: pl.DataFrame) -> pl.DataFrame:
        try:
            return change(part)
        except InvalidValue as error:
            raise InvalidValue(f"{error} Only one batch of the rows was counted.") from None

    return parts.map(change if parts.whole is not None else changed)


def _renamed(names: Mapping[str, str], part: pl.DataFrame) -> pl.DataFrame:
    return frame_from_series(part.get_column(old).alias(new) for new, old in names.items())
