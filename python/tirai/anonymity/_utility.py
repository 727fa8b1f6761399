"""What an anonymization lost, measured from the distinct rows of the table."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple, get_type_hints

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Amounts
from tirai._base.display import ShownAsText
from tirai._columns.giveaways import surprise
from tirai._columns.text import to_text
from tirai._engine.ops import ROWS
from tirai.anonymity._recoding import KEPT, RecodedColumn, Recoding
from tirai.anonymity._risk.frequency_set import PERSON

# With more distinct rows than this, the two-way error is taken from a sample of so many.
_SAMPLE = 2**18
# The most bins of a column in a two-way table. A sample fills fewer.
_BINS, _SAMPLED_BINS = 255, 100
# The most groups that are named for each column.
_NAMED = 10


@dataclass(frozen=True, eq=False)
class Utility(ShownAsText):
    """What is left of the quasi-identifiers. It comes from the raw data, and is not itself private.

    A label stands for a set of the input's values, and a cell of a dropped row for all of them.

    Attributes:
        exact_cells: The share of the cells that still show their value.
        entropy_lost: The share of the cells' information that is gone. A rare value holds more.
        two_way: The share of the rows that a table of two columns now puts in the wrong cell, as
            the mean over all pairs. It is `None` for one column, and estimated in a large table.
        columns: Those three for each `column`.
        hardest_hit: The groups with the highest `share` of their `rows` `suppressed`, by `column`
            and `value`. A value is named only if that share is beyond chance, and at least k
            released people hold it.
    """

    exact_cells: float
    entropy_lost: float
    two_way: float | None
    columns: pl.DataFrame = field(repr=False)
    hardest_hit: pl.DataFrame = field(repr=False)

    def __str__(self) -> str:
        worst = {
            name: f"{share:.1%} of the {rows:,} rows with {value!r}"
            for name, value, rows, _, share in self.hardest_hit.reverse().iter_rows()
        }
        table = ("all columns", self.exact_cells, self.entropy_lost, self.two_way)
        last = "most suppressed" if worst else ""
        lines = [["", "exact cells", "entropy lost", "two-way error", last]]
        for name, *shares in (*self.columns.iter_rows(), table):
            figures = ("-" if share is None else f"{share:.1%}" for share in shares)
            lines.append([name, *figures, worst.get(name, "")])
        width = max(len(line[0]) for line in lines)
        layout = f"{{:<{width}}}  {{:>11}}  {{:>12}}  {{:>13}}  {{}}"
        return "\n".join(layout.format(*line).rstrip() for line in lines)


class _Tally(NamedTuple):
    """The rows of each value: all, dropped, and kept as a blank. Then those of each label."""

    rows: Amounts
    dropped: Amounts
    blanked: Amounts
    # Without the rows whose true value the label does not stand for.
    covered: Amounts


class _Group(NamedTuple):
    column: str
    value: str
    rows: int
    suppressed: int
    share: float


def measure_utility(recoding: Recoding, k: int) -> Utility:
    """Passes over the entries, and never over the rows."""
    columns, entries = recoding

    def count(part: pl.DataFrame) -> list[Amounts]:
        return [np.array(part.height, np.uint64), *_core.tally_recoding(_for_core(columns, part))]

    height, *counts = entries.fold(count, lambda *both: list(map(np.add, *both)))
    tallies = [_Tally(*counts[at : at + 4]) for at in range(0, len(counts), 4)]
    rows = int(tallies[0].rows.sum())
    is_sampled = height > _SAMPLE
    sample = entries.map(partial(_thinned, -(-rows // _SAMPLE))) if is_sampled else entries
    bins = _SAMPLED_BINS if is_sampled else _BINS
    errors = _core.two_way_errors(_for_core(columns, sample.collect()), bins)
    pairs = dict(zip(combinations(range(len(columns)), 2), errors, strict=True))

    exact, lost, held = np.array(list(map(_one_way, columns, tallies))).T
    by_column = {
        "column": [each.values.name for each in columns],
        "exact_cells": exact / rows,
        "entropy_lost": list(map(_share, lost, held)),
        "two_way": [_mean([e for p, e in pairs.items() if at in p]) for at in range(len(columns))],
    }
    groups = chain(*map(partial(_hardest_hit, recoding, k), columns, tallies))
    ranked = sorted(groups, key=lambda group: -group.share)
    return Utility(
        exact_cells=float(exact.mean() / rows),
        entropy_lost=_share(lost.sum(), held.sum()),
        two_way=_mean(errors),
        columns=pl.DataFrame(by_column, schema_overrides={"two_way": pl.Float64}),
        hardest_hit=pl.DataFrame(ranked, get_type_hints(_Group), orient="row"),
    )


def _for_core(columns: list[RecodedColumn], part: pl.DataFrame) -> _core.Recoding:
    def arrays(column: RecodedColumn) -> list[np.ndarray]:
        _, value, label, *runs = column
        return [part[value].to_numpy(), part[label].to_numpy(), *runs]

    kept = part[KEPT].to_numpy() if KEPT in part else None
    return part[ROWS].to_numpy(), kept, list(map(arrays, columns))


def _thinned(step: int, part: pl.DataFrame) -> pl.DataFrame:
    """Every `step`th row, so that an entry is drawn in proportion to its rows."""
    total = pl.col(ROWS).cum_sum()
    drawn = part.select(total // step - (total - pl.col(ROWS)) // step).to_series()
    return part.with_columns(drawn).filter(drawn > 0)


def _one_way(column: RecodedColumn, tally: _Tally) -> tuple[float, float, float]:
    """The exact cells, the entropy that is lost, and the entropy that there was."""
    rows, total = tally.rows.astype(np.float64), float(tally.rows.sum())
    if len(rows) == 1:
        return total, 0, 0
    before = np.zeros(len(rows) + 1)
    before[column.places + 1] = rows
    before = before.cumsum()
    # A label tells as much as it is rare among the input's rows, and a dropped row tells nothing.
    stood_for = (before[column.last + 1] - before[column.first]).clip(1)
    told = (tally.covered * np.log(total / stood_for)).sum()
    held = (rows * np.log(total / rows.clip(1))).sum()
    return float(tally.covered[column.first == column.last].sum()), held - told, held


def _hardest_hit(recoding: Recoding, k: int, column: RecodedColumn, tally: _Tally) -> list[_Group]:
    """The values that lost more rows than chance would take from the unluckiest of the column's.

    A blank cell counts as suppressed too, unless its whole column is hidden.
    """
    is_hidden = (tally.rows == tally.dropped + tally.blanked).all()
    suppressed = tally.dropped if is_hidden else tally.dropped + tally.blanked
    codes = np.flatnonzero((suppressed > 0) & (tally.rows - tally.dropped >= k))
    shares, usual = suppressed[codes] / tally.rows[codes], suppressed.sum() / tally.rows.sum()
    is_named = surprise(shares, usual, tally.rows[codes]) > np.log(len(tally.rows))
    if not is_named.any():
        return []
    is_named &= _released_people(recoding, column, tally)[codes] >= k
    codes = codes[is_named][np.argsort(-shares[is_named], kind="stable")[:_NAMED]]
    values = to_text(column.values.gather(codes))
    named = zip(values, tally.rows[codes].tolist(), suppressed[codes].tolist(), strict=True)
    return [_Group(column.values.name, value, n, gone, gone / n) for value, n, gone in named]


def _released_people(recoding: Recoding, column: RecodedColumn, tally: _Tally) -> Amounts:
    """For each value. A person's entries share a partition, so the partitions' counts add up."""
    entries, schema = recoding.entries.with_schema()
    if PERSON not in schema:
        return tally.rows - tally.dropped

    def count(part: pl.DataFrame) -> Amounts:
        released = part.filter(KEPT) if KEPT in part else part
        values = released.select(column.value_key, PERSON).unique().to_series()
        return np.bincount(values, minlength=len(tally.rows)).astype(np.uint64)

    return entries.sum(count)


def _share(part: float, whole: float) -> float:
    """Rounding may leave a trace of loss where there is none."""
    return round(float(part / whole), 12) + 0.0 if whole else 0.0


def _mean(errors: list[float]) -> float | None:
    return round(sum(errors) / len(errors), 12) if errors else None
