"""The released tables, each of which is loaded only if it is asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from tirai._engine.table import PartitionedTable


def on_demand(tables: Mapping[str, PartitionedTable]) -> dict[str, pl.DataFrame]:
    held = {name: parts.whole for name, parts in tables.items() if parts.whole is not None}
    return held if len(held) == len(tables) else _Tables(tables)


class _Tables(dict[str, Any]):
    """No method gives out the partitions that stand in for a table until it is looked up."""

    def __getitem__(self, name: str) -> Any:
        if isinstance(table := super().__getitem__(name), PartitionedTable):
            self[name] = table = table.collect()
        return table

    def __iter__(self) -> Iterator[str]:
        """With this defined, Python copies and merges by `__getitem__`."""
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def setdefault(self, name: str, default: Any = None) -> Any:
        super().setdefault(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        self.get(next(reversed(self), ""))
        return super().popitem()

    def values(self) -> Any:
        return dict(self).values()

    def items(self) -> Any:
        return dict(self).items()

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
