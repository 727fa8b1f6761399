"""The fakes of a policy's columns, none of which is a value of the source or, if asked, another's.

A fake that would be is drawn again, in the same way in every column that has the same terms.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._engine.table import PartitionedTable
from tirai.identity import Fakes
from tirai.release._policy.columns import Column
from tirai.release._policy.model import Fake
from tirai.release._steps.source_values import Digests, SourceValues, among

_MOST_DRAWS = 60
# A range that is reserved for fiction may be full of the source's numbers. Later draws leave it.
_RESERVED_DRAWS, _RESERVED = 8, ("phone", "card", "ip")


class ColumnFakes:
    def __init__(self, column: Column, terms: Fake, key: bytes, source: SourceValues) -> None:
        kind, domain = column.kind or "key", column.domain or terms.domain

        @cache
        def of_draw(draw: int) -> Fakes:
            leaves_range = draw >= _RESERVED_DRAWS and kind in _RESERVED
            return Fakes(
                kind,
                key=key,
                domain=f"{domain}, draw {draw}" if draw else domain,
                locale=column.locale or terms.locale,
                distinct=column.distinct or leaves_range,
                max_length=column.max_length,
            )

        # Terms that no fake can meet are refused now.
        of_draw(0)
        self._of_draw, self._column, self._source = of_draw, column, source
        # The few values whose first fake is another's, and the fakes that they get instead.
        self._moved: tuple[pl.Series, pl.Series] | None = None

    def __call__(self, cells: pl.Series) -> pl.Series:
        if self._column.action == "key":
            return self._drawn(cells, 0)
        fakes = self._first_free(cells)
        if self._moved is None:
            return fakes
        values, moved = self._moved
        others = cells.cast(pl.String).replace_strict(values, moved, default=None)
        return fakes.fill_null(others).zip_with(others.is_null(), others.cast(fakes.dtype))

    def keep_apart(self, columns: Sequence[PartitionedTable], name: str) -> None:
        """Reads the one column of each table, so that no two of their values share a fake.

        Fakes that differ only in case count as one, as they do in an index on `lower`.
        """

        def digests(part: pl.DataFrame) -> pl.DataFrame:
            values = _distinct(part)
            fakes = self._first_free(values)
            return pl.DataFrame({"value": _digests(values), "fake": _digests(fakes)})

        found = pl.concat(each for parts in columns for each in parts.each(digests))
        taken = np.sort(found["fake"].to_numpy())
        if not len(shared := taken[1:][taken[1:] == taken[:-1]]):
            return
        wanted = found.filter(pl.col("fake").is_in(pl.Series(shared).implode()))["value"].implode()

        def sharing(part: pl.DataFrame) -> pl.DataFrame:
            values = _distinct(part)
            values = values.filter(_digests(values).is_in(wanted))
            fakes = self._first_free(values)
            return pl.DataFrame({"value": values.cast(pl.String), "fake": _digests(fakes)})

        rivals = pl.concat(each for parts in columns for each in parts.each(sharing))
        rivals = rivals.unique().sort("value").filter(~pl.col("fake").is_first_distinct())
        if rivals.height:
            self._moved = self._placed(rivals["value"], taken, name)

    def _placed(self, waiting: pl.Series, taken: Digests, name: str) -> tuple[pl.Series, pl.Series]:
        """Those values, and a fake for each whose digest is not among the sorted `taken`."""
        values, moved = waiting.clear(), waiting.clear()
        for draw in range(1, _MOST_DRAWS):
            fakes = self._first_free(waiting, draw)
            found = _digests(fakes)
            is_free = found.is_first_distinct() & ~found.is_in(_digests(moved).implode())
            is_free &= ~pl.Series(among(found.to_numpy(), taken))
            values = pl.concat([values, waiting.filter(is_free)])
            moved = pl.concat([moved, fakes.filter(is_free)])
            if (waiting := waiting.filter(~is_free)).is_empty():
                return values, moved
        raise InvalidValue(
            f"{name} has more values than there are fakes of their length. Make it "
            '{ as = "key", domain = "NAME" }, which has no collisions.'
        )

    def _first_free(self, cells: pl.Series, first: int = 0) -> pl.Series:
        """The first fake from that draw on which is no value of the source."""
        fakes = self._drawn(cells, first)
        rows = self._source.rows_like(fakes)
        for draw in range(first + 1, first + 1 + _MOST_DRAWS):
            if not len(rows):
                break
            again = self._drawn(cells.gather(rows), draw)
            fakes = fakes.scatter(rows, again)
            rows = rows[self._source.rows_like(again)]
        return fakes

    def _drawn(self, cells: pl.Series, draw: int) -> pl.Series:
        if self._column.action == "fake" and (cells.dtype.is_float() or cells.dtype.is_decimal()):
            # The digits of a fraction are replaced as text.
            cells = cells.cast(pl.String)
        fakes = _after_prefix(self._of_draw(draw), cells, self._column.prefix)
        return fakes.cast(pl.Binary) if cells.dtype == pl.Binary else fakes


def _after_prefix(
    change: Callable[[pl.Series], pl.Series], cells: pl.Series, prefix: str | None
) -> pl.Series:
    """Changes what follows `prefix` in the cells that start with it, and all of the others."""
    if not prefix:
        return change(cells)
    text = cells.cast(pl.String)
    changed = change(text.str.strip_prefix(prefix))
    marked = text.str.starts_with(prefix).fill_null(False)
    return (prefix + changed).zip_with(marked, changed).alias(cells.name)


def _distinct(part: pl.DataFrame) -> pl.Series:
    """The values of its one column, or the elements of its lists."""
    cells = part.to_series()
    return (cells.explode() if isinstance(cells.dtype, pl.List) else cells).drop_nulls().unique()


def _digests(cells: pl.Series) -> pl.Series:
    return (cells if cells.dtype == pl.Binary else cells.cast(pl.String).str.to_lowercase()).hash()
