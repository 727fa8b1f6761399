"""Loads a table for a method that needs all of it, unless memory would not hold the work."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._engine.sizes import estimated_bytes
from tirai._engine.table import PartitionedTable
from tirai._io.opening import open_table
from tirai._io.source import Source

# The table, its labels and the search take at least this many times the size of the table.
_ROOM = 1.5
# The share of memory from which a table is worth counting before more of it is read.
_LARGE = 0.05
_CONTAINER = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def load_for(method: str, source: Source) -> Source:
    """A large table has its rows counted first, from one column, if it can be read again."""
    count = source.read(list(source.schema)[:1]).height if source.rereads else None
    return replace(open_table(collect_for(method, source.read(), count)), origin=source.origin)


def collect_for(
    method: str, table: PartitionedTable, count: Callable[[], int] | None = None
) -> pl.DataFrame:
    """A table whose height is known is refused by its first rows, and any other once too long."""
    whole = table.collect_if_small()
    height, limit, parts, rows, size = table.known_height(), memory_limit(), [], 0, 0
    for part in table if whole is None else [whole]:
        rows, size = rows + part.height, size + estimated_bytes(part)
        if count and height is None and size > limit * _LARGE:
            height = count()
        if (needed := _ROOM * size * (height or rows) / max(rows, 1)) > limit:
            raise InvalidValue(
                f'The method "{method}" holds the whole table in memory, and this one needs at '
                f"least {needed / 1e9:,.1f} GB of the {limit / 1e9:,.1f} GB that there are. Leave "
                'rows or columns out, or use "optimal" with an output, which works in parts.'
            )
        parts.append(part)
    return pl.concat(parts)


def memory_limit() -> float:
    """The bytes of the machine, or fewer where its container or this process is limited."""
    if sys.platform == "win32":
        return float("inf")  # It pages, and has no limit that the standard library can read.
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    stated = [file.read_text().strip() for file in map(Path, _CONTAINER) if file.exists()]
    limits += [int(text) for text in stated if text.isdigit()]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *(limit for limit in limits if limit > 0)])
