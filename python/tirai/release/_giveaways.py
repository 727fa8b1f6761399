"""Finds released columns that give away a column which the policy protects."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import polars as pl

from tirai._engine.ops import left_join
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai.release._columns import COMPARABLE
from tirai.release._dependence import Cells, examine
from tirai.release._grid import Grid, Mask, Numbers, detached
from tirai.release._numbering import Numbered
from tirai.release._products import Microdata
from tirai.release._prose import PERSON, ROW, repeated_in_prose
from tirai.release._samples import some_rows
from tirai.release._selection import Rows, as_spelled

# Larger tables are examined on a fixed sample. Free text is always read whole.
EXAMINED = 30_000


@dataclass(frozen=True)
class Giveaway:
    """`how` is "repeats", "predicts" or "tracks". `by` has the people of each (table, column)."""

    table: str
    column: str
    kind: str
    how: str
    by: dict[tuple[str, str], int]
    people: int


def find_giveaways(products: list[Microdata], tables: dict[str, Rows]) -> list[Giveaway]:
    found: dict[tuple[str, str, str], dict[tuple[str, str], Numbers]] = defaultdict(dict)
    for product in products:
        for column, secret, how, people in _hits(product, tables):
            found[secret.table, secret.cells.name, how][product.name, column.cells.name] = people
    return [
        Giveaway(
            *(table, column, tables[table].kinds[column], how),
            {place: len(people) for place, people in by.items()},
            len(np.unique(np.concatenate(list(by.values())))),
        )
        for (table, column, how), by in found.items()
    ]


def _hits(
    product: Microdata, tables: dict[str, Rows]
) -> Iterator[tuple[Cells, Cells, str, Numbers]]:
    """Each column that gives a secret away, how, and for which people."""
    rows, cells = product.rows, product.unshuffled
    shown = _tagged(
        rows,
        cells,
        [name for name in rows.table.named(*COMPARABLE) if name in cells.names],
        "shown",
    )
    # The raw, protected cells of each row, and of its person's row in other tables.
    others = [each for each in tables.values() if each is not rows and _is_looked_up(rows, each)]
    hidden = [_tagged(each, each.source, _protected(each), "of") for each in (rows, *others)]
    secrets = {tag: secret for each in hidden for tag, secret in each.items()}
    if not (shown and secrets and product.height):
        return
    people = _people(rows)

    def read(columns: dict[str, Cells], where: Mask) -> PartitionedTable:
        grid = _columns(cells, columns) | _columns(rows.source, hidden[0])
        # Rows are read by their columns, so there must be one.
        whose = people or (None if grid.names else rows.people)
        parts = (grid | whose.named(PERSON) if whose else grid).read(where, ROW)
        if not people:
            parts = parts.map(lambda part: part.with_columns(part[ROW].alias(PERSON)))
        return _with_their_rows(parts, rows, where, list(zip(others, hidden[1:], strict=True)))

    prose = {tag: column for tag, column in shown.items() if column.kind == "free_text"}
    plain = {tag: column for tag, column in shown.items() if tag not in prose}
    sample = read(plain, some_rows(rows.kept, EXAMINED, people)).map(detached).collect()
    # Mixed, since each row is also compared with the secret of the one half the sample away.
    sample = sample[np.random.default_rng(0).permutation(sample.height)]
    numbers, whose = np.unique(sample[PERSON].to_numpy(), return_inverse=True)

    def filled(tag: str, column: Cells) -> Cells:
        return column.filled(as_spelled(tables[column.table].table, sample[[tag]]).to_series())

    known = list(starmap(filled, secrets.items()))
    for column in starmap(filled, plain.items()):
        for secret in known:
            if hit := examine(column, secret, whose.astype(np.uint32)):
                yield column, secret, hit[0], np.unique(numbers[whose[hit[1]]])
    if prose:
        for column, secret, who in repeated_in_prose(
            read(prose, rows.kept), prose, secrets, sample
        ):
            yield column, secret, "repeats", who


def _tagged(rows: Rows, grid: Grid, names: list[str], role: str) -> dict[str, Cells]:
    """Columns without their rows, under names that are distinct across tables."""
    words, schema = {name: rows.table.columns[name].word for name in rows.listed.names}, grid.schema
    return {
        f"{at} {role} {rows.name}": Cells(
            rows.name,
            words.get(name, "drop"),
            rows.kinds[name],
            pl.Series(name, dtype=schema[name]),
        )
        for at, name in enumerate(names)
    }


def _columns(grid: Grid, tagged: dict[str, Cells]) -> Grid:
    return grid.named({tag: each.cells.name for tag, each in tagged.items()})


def _people(rows: Rows) -> Numbered | None:
    """`None` where each row counts as a person."""
    linked = rows.people and not (rows.people.nulls() & rows.kept).any()
    return rows.people if linked else rows.repeated_person


def _is_looked_up(rows: Rows, other: Rows) -> bool:
    linked = rows.people and other.people and other.table.person and other.source.height
    return bool(linked and other.repeated_person is None and _protected(other))


def _with_their_rows(
    parts: PartitionedTable, rows: Rows, where: Mask, others: list[tuple[Rows, dict[str, Cells]]]
) -> PartitionedTable:
    if not (others and rows.people):
        return parts
    parts = parts.zip(rows.people.named("link").read(where), pl.DataFrame.hstack)
    wanted = rows.people.known(where)
    for other, secrets in others:
        assert other.people, "only linked tables are looked up"
        grid = _columns(other.source, secrets) | other.people.named("link")
        theirs = grid.read(other.people.rows(wanted)).map(detached)
        if (whole := theirs.shrink_whole(lambda part: part)) is not None:
            theirs = InMemoryTable(whole)
        parts = left_join(parts.map(_widened), theirs.map(_widened), ["link"])
    return parts


def _widened(part: pl.DataFrame) -> pl.DataFrame:
    return part.cast({"link": pl.UInt32})


def _protected(rows: Rows) -> list[str]:
    """One date of an event always gives away another, so a dropped one is no secret."""

    def is_protected(name: str, dtype: pl.DataType) -> bool:
        if name in rows.listed.names:
            return rows.table.columns[name].word not in ("keep", "sensitive")
        kind = rows.kinds[name]
        dull = kind == "other" or (kind == "date" and rows.repeated_person is not None)
        return not (dull or dtype.is_nested() or dtype == pl.Object)

    return [name for name, dtype in rows.source.schema.items() if is_protected(name, dtype)]
