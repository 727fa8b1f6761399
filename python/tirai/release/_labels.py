"""Reads off an anonymized table which rows stayed, and what became of their values."""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._columns.sanitize import only_rows
from tirai._engine.ops import ROWS, aggregate
from tirai._engine.table import PartitionedTable
from tirai.anonymity import says_nothing
from tirai.release._grid import Grid, Mask
from tirai.release._shuffle import laid_anew, plain

# The first and last position of a part's rows, and a bit for each between them.
_Span = tuple[int, int, NDArray[np.uint8]]
# For each column: each `value` by its number, its `label`, and their rows.
_Pairs = dict[str, pl.DataFrame]


class Relabelled:
    """`parts` have each row's position in `place`, and in `numbers` that of each column's value.

    Where labels go `by_value`, one pass reads all. Mondrian's go by row, and are in memory.
    """

    def __init__(
        self, parts: PartitionedTable, place: str, numbers: dict[str, str], by_value: bool
    ) -> None:
        self._by_row, self._place = None if by_value else parts.collect(), place
        self._spans, self._pairs = parts.fold(partial(_seen, place, numbers, by_value), _merge)

    def stays(self, height: int) -> Mask:
        found = np.zeros(height, bool)
        for first, last, bits in self._spans:
            found[first : last + 1] = np.unpackbits(bits, count=last + 1 - first)
        return found

    def labels(self, quasi: Grid) -> Grid:
        """Takes the columns as they were. No text of a row that did not stay is in the result."""
        if self._by_row is not None:
            return self._of_rows(quasi, self._by_row)
        labels = {}
        for name, pairs in self._pairs.items():
            at = np.full(len(quasi.values[name]), pairs.height, np.uint32)
            at[pairs["value"].to_numpy()] = np.arange(pairs.height)
            labels[name] = laid_anew(pairs["label"].extend_constant(None, 1).rechunk().gather(at))
        return quasi.standing_for(labels)

    def _of_rows(self, quasi: Grid, table: pl.DataFrame) -> Grid:
        labels, numbers, starts = {}, {}, quasi.starts
        for name in quasi.names:
            found, numbers[name] = factorize([table[name]]), np.zeros(quasi.height, np.uint32)
            numbers[name][table[self._place].to_numpy()] = found.group_ids
            labels[name] = laid_anew(table[name].gather(found.first_rows))
        whole = pl.DataFrame(numbers)
        parts = (
            quasi.numbers().read().map_numbered(lambda at, _: whole[starts[at] : starts[at + 1]])
        )
        return quasi.aligned(parts.persist(), whole.schema).standing_for(labels)

    def losses(self) -> dict[str, float]:
        return {name: _loss(pairs) for name, pairs in self._pairs.items()}

    def hidden(self) -> list[str]:
        labelled = {name: pairs.drop_nulls("label") for name, pairs in self._pairs.items()}
        return [
            name for name, pairs in labelled.items() if says_nothing(pairs["label"], len(pairs))
        ]


def _seen(
    place: str, numbers: dict[str, str], by_value: bool, part: pl.DataFrame
) -> tuple[list[_Span], _Pairs]:
    spans, pairs = [], {}
    if len(at := part[place].to_numpy()):
        present = np.zeros(int(at[-1] - at[0]) + 1, bool)
        present[at - at[0]] = True
        spans.append((int(at[0]), int(at[-1]), np.packbits(present)))
    for number, name in numbers.items():
        both = pl.DataFrame({"value": part[number], "label": part[name]})
        found = factorize([both["value"]] if by_value else both)
        firsts = only_rows(both, found.firsts())
        rows = pl.Series(ROWS, found.sizes, pl.UInt64)
        pairs[name] = firsts.with_columns(plain(firsts["label"]), rows)
    return spans, pairs


def _merge(
    ours: tuple[list[_Span], _Pairs], theirs: tuple[list[_Span], _Pairs]
) -> tuple[list[_Span], _Pairs]:
    both = {name: pl.concat([pairs, theirs[1][name]]) for name, pairs in ours[1].items()}
    return ours[0] + theirs[0], {n: aggregate(each, ["value", "label"]) for n, each in both.items()}


def _loss(pairs: pl.DataFrame) -> float:
    """The mean of (g - 1) / (m - 1), where a row's label stands for g of the m released values."""
    labels, rows = factorize([pairs["label"]]), pairs[ROWS].to_numpy()
    others = int((labels.sizes[labels.group_ids] - 1) @ rows)
    return others / (int(rows.sum()) * max(pairs["value"].n_unique() - 1, 1))
