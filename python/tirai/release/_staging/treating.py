"""What becomes of one batch of a table's rows, column by column."""

from collections.abc import Mapping

import polars as pl

from tirai._columns.frames import frame_from_series
from tirai._io.databases.draft import as_json
from tirai.identity import JSON
from tirai.release._policy.columns import AS_WRITTEN, Column
from tirai.release._staging.dates import Offsets
from tirai.release._staging.names import Names
from tirai.release._steps.redaction import FILLER, Known, blanked
from tirai.release._steps.replace import Replacements
from tirai.release._steps.source_values import SourceValues
from tirai.release._steps.treatments import coarse_amounts

_SCRAMBLED = Column.model_validate({"as": "key", "domain": "labels"})


class Treatments:
    def __init__(
        self, replacements: Replacements, offsets: Offsets, source: SourceValues, names: Names
    ) -> None:
        self._replace, self._offsets = replacements, offsets
        self._source, self._names = source, names

    def of_column(
        self,
        name: str,
        column: Column,
        part: pl.DataFrame,
        who: pl.Series | None,
        known: Known = (),
    ) -> pl.Series:
        """`who` is needed for dates only."""
        cells = part.get_column(name)
        if column.action in AS_WRITTEN:
            coarse = coarse_amounts(column, cells) if column.coarsens else cells
            kept = coarse.cast(cells.dtype).alias(name)
            return self._scrambled(kept) if scrambles(column, kept) else kept
        if column.action == "shift":
            assert who is not None
            return self._offsets.shifted(column, cells, who)
        replaced = self._replace(column, cells, known).alias(name)
        if column.unless:
            return cells.zip_with(stays(column, part), replaced)
        if column.is_redacted and replaced.dtype == pl.String:
            replaced = self._without_leftovers(column, replaced)
        return _as_json(column, cells, replaced) if column.as_json else replaced

    def _scrambled(self, cells: pl.Series) -> pl.Series:
        """A key that is not ASCII can grow, and a label must still fit its column."""
        rows = cells.is_in(self._names.with_surnames(cells.unique()).implode()).arg_true()
        named = cells.gather(rows)
        made = self._replace(_SCRAMBLED, named).str.head(named.str.len_chars())
        return cells.clone().scatter(rows, made)

    def _without_leftovers(self, column: Column, cells: pl.Series) -> pl.Series:
        """A text in which redaction missed an identifier of the source is replaced whole."""
        if not len(rows := self._source.rows_in(cells, column.allow)):
            return cells
        if column.action == "blank":
            return cells.scatter(rows, blanked(cells.gather(rows), []))
        return cells.scatter(rows, FILLER[: column.max_length])


def _as_json(column: Column, cells: pl.Series, replaced: pl.Series) -> pl.Series:
    """What is not JSON becomes a string: within an object or an array, if its cell was one."""
    if column.action == "blank" or replaced.dtype != pl.String:
        return replaced
    is_plain = replaced.is_not_null() if column.action == "fake" else ~replaced.str.contains(JSON)
    rows = is_plain.arg_true()
    opening = cells.gather(rows).cast(pl.String).str.strip_chars_start().str.head(1)
    before = opening.replace_strict({"{": '{"value": ', "[": "["}, default="")
    after = opening.replace_strict({"{": "}", "[": "]"}, default="")
    return replaced.clone().scatter(rows, before + as_json(replaced.gather(rows)) + after)


def scrambles(column: Column, cells: pl.Series) -> bool:
    """Only plain text can be scrambled."""
    return column.scramble_names and cells.dtype == pl.String and not column.as_json


def stays(column: Column, part: pl.DataFrame) -> pl.Series:
    """The rows in which a key refers to a table whose keys are kept."""
    [(other, values)] = column.unless.items()
    return part.get_column(other).cast(pl.String).is_in(values).fill_null(False)


def in_order(columns: Mapping[str, Column], part: pl.DataFrame) -> pl.DataFrame:
    """Swaps each pair of keys that must have the lesser one first."""
    cells = {each.name: each for each in part}
    for name, other in ((n, column.below) for n, column in columns.items() if column.below):
        lesser, greater = cells[name], cells[other]
        is_right = (lesser <= greater).fill_null(True)
        cells[name] = lesser.zip_with(is_right, greater.cast(lesser.dtype))
        cells[other] = greater.zip_with(is_right, lesser.cast(greater.dtype))
    return frame_from_series(cells.values())
