"""An output for tirai's own callers, which want a result in parts and no file."""

from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from tirai._engine.table import PartitionedTable
from tirai._io.sink import Target
from tirai._io.source import Source


class _Unwritten(Target):
    def require_fit(
        self, schema: pl.Schema, relabelled: Collection[str] = (), rows: int = 0
    ) -> None:
        pass

    def write_checked(
        self,
        parts: PartitionedTable,
        schema: pl.Schema,
        check: Callable[[Source], Any] | None,
        **_: Any,
    ) -> tuple[Any, None]:
        return parts, None


# As an `output`, it makes a function give partitions in the place of a LazyFrame. They can be
# read once, and nothing has checked, shuffled or sanitized them: whoever writes them must.
UNWRITTEN: Any = _Unwritten("", False, [], None)
