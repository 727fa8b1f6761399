"""Private multiplicative weights, with the exponential mechanism to pick the queries (MWEM)."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import tracked
from tirai._base.redaction import POLARS_ERRORS, plain_cause
from tirai._base.validate import Number, check_int
from tirai._dp.inputs import as_list, categories_of, positions
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai._dp.rowwise import column_type
from tirai._dp.share import BudgetShare
from tirai._io.frames import Frame
from tirai.accounting import Budget
from tirai.mechanisms._private_frame import Answer, PrivateFrame

Masks = NDArray[np.bool_]

_MOST_CELLS, _MOST_MASKED_CELLS, _MOST_ROUNDS = 2**22, 2**28, 1000
# How often each round goes over all measurements so far.
_PASSES = 3


@dataclass(frozen=True)
class Histogram(Answer[Floats]):
    """`value` has a count for each query. They all come from `weights`, one for each of `cells`."""

    cells: pl.DataFrame = field(repr=False)
    weights: Floats = field(repr=False)

    def count(self, query: pl.Expr) -> float:
        """Answers another query, for free. Only those like the workload's will be accurate."""
        return float(_counts(_masks(self.cells, [query]), self.weights)[0])


def multiplicative_weights(
    frame: Frame,
    queries: Iterable[pl.Expr],
    *,
    schema: Mapping[str, Iterable[Any]],
    epsilon: Number,
    delta: Number | None = None,
    rounds: int | None = None,
    person: str | None = None,
    max_rows: int | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Histogram:
    """(epsilon, delta)-DP counts of the rows that meet each of many conditions.

    `schema` lists the public categories of each column that the queries use. Rows with any other
    value are left out. Queries are evaluated on the combinations of those, never on `frame`.
    Each round measures a query that is answered badly. By default, larger tables get more rounds.

    Args:
        frame: A table, or the path of one.
        queries: Boolean expressions, each of which picks the rows to count.
        schema: A dict from columns to their public categories.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        delta: Roughly, the chance that the guarantee fails. By default 1e-9, or 0 on a budget that
            has none.
        rounds: How many queries to measure.
        person: The column that says whose a row is, to protect people and not rows.
        max_rows: With `person`, how many rows of each person are kept, at random.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        A histogram, whose `value` has the count of each query.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> people, young = pl.DataFrame({"age": range(10_000)}) % 10, pl.col("age") < 3
        >>> terms = {"schema": {"age": range(10)}, "epsilon": 5}
        >>> found = tirai.mechanisms.multiplicative_weights(people, [young], **terms)
        >>> round(found.count(young), -3)
        3000.0
    """
    charge = PrivacyParameters.checked(epsilon, delta, budget).divisible_charge
    rounds = None if rounds is None else check_int("rounds", rounds, 1, _MOST_ROUNDS)
    table, seeds = PrivateFrame(frame, person, max_rows), rng_seeds(seed, budget)
    axes, unit = _axes(schema, table.schema), table.unit
    cells = _cells(axes)
    masks = _masks(cells, as_list("queries", queries))

    histogram = _histogram(table.pay_for_rows(cells.columns, charge, budget, seeds), axes)

    weights = _fit(histogram, masks, rounds, BudgetShare.of(charge, unit.max_rows, seeds))
    guarantee = float(charge.epsilon), float(charge.delta), unit.name
    return Histogram(_counts(masks, weights), *guarantee, cells, weights)


def _fit(histogram: Floats, masks: Masks, rounds: int | None, budget: BudgetShare) -> Floats:
    truth = _counts(masks, histogram).astype(np.int64)
    noisy_total = budget.take(0.05).measure(histogram.sum(keepdims=True))
    total = float(np.clip(noisy_total.counts[0], 1, 2**40))
    rounds = rounds or _rounds(total / budget.sigma(), masks, budget.pure)

    shares: Floats = np.full(len(histogram), 1 / len(histogram))
    measured: list[tuple[NDArray[np.intp], float]] = []
    for part in tracked("Measuring queries", budget.split(*[1] * rounds)):
        # The model is public, so a row changes each error by at most 1.
        errors = np.abs(truth - np.rint(total * _counts(masks, shares)).astype(np.int64))
        worst = part.take(0.4).selection(1, 1).choose(errors)
        noisy = part.measure(truth[[worst]])
        # No measurement can show that a share is 0 or 1, where the weights could not recover.
        edge = min(max(noisy.sigma / 4, 0.25) / total, 0.5)
        target = float(np.clip(noisy.counts[0] / total, edge, 1 - edge))
        measured.append((np.flatnonzero(masks[worst]), target))
        for _ in range(_PASSES):
            _reweigh(shares, measured)
    return total * shares


def _rounds(signal: float, masks: Masks, pure: bool) -> int:
    """A rule of thumb: more for more to learn, and under zCDP, where rounds add less noise."""
    queries, cells = masks.shape
    wanted = (0.2 if pure else 0.5) * math.sqrt(signal * math.log2(cells))
    return max(1, min(round(wanted), max(2 * queries, 10), 100))


def _reweigh(shares: Floats, measured: list[tuple[NDArray[np.intp], float]]) -> None:
    """Multiplies the shares of each query's cells, to move their sum part way to its target."""
    total = 1.0
    for inside, target in measured:
        before = shares[inside]
        held = float(before.sum())
        now = min(held / total, 1)
        step = (target - now) / max(target * (1 - target), now * (1 - now)) / 2
        factor = math.exp(max(-1, min(step, 1)))
        shares[inside] = before * factor
        total += held * (factor - 1)
        if not 1e-3 < total < 1e3:
            shares /= shares.sum()
            total = 1.0
    shares /= shares.sum()


def _counts(masks: Masks, weights: Floats) -> Floats:
    """Exact where the weights are counts, as floats add integers under 2^53 exactly."""
    counts: Floats = np.einsum("qc,c->q", masks, weights)
    return counts


def _histogram(data: pl.DataFrame, axes: list[pl.Series]) -> Floats:
    """The rows in each of the `_cells`. A row with an unlisted value is in none."""
    cell = pl.lit(0, pl.UInt32)
    for axis in axes:
        codes = pl.lit(pl.Series(positions(data.get_column(axis.name), axis)))
        cell = pl.when(codes < len(axis)).then(cell * len(axis) + codes)
    listed = pl.select(cell).to_series().drop_nulls().to_numpy()
    return np.bincount(listed, minlength=math.prod(map(len, axes))).astype(np.float64)


def _axes(schema: object, dtypes: pl.Schema) -> list[pl.Series]:
    if not isinstance(schema, Mapping) or not schema:
        raise InvalidType('schema must list categories by column, such as {"sex": ["F", "M"]}.')
    return [
        categories_of(name, as_list(f"schema[{name!r}]", values), column_type(name, dtypes))
        for name, values in schema.items()
    ]


def _cells(axes: list[pl.Series]) -> pl.DataFrame:
    """Every combination of categories. The last column changes fastest."""
    if not 1 <= (size := math.prod(map(len, axes))) <= _MOST_CELLS:
        raise InvalidValue(
            f"The categories must make 1 to {_MOST_CELLS:,} combinations, not {size:,}. For wide "
            "tables use tirai.synthesize with workload=."
        )
    cross = partial(pl.DataFrame.join, how="cross", maintain_order="left_right")
    return reduce(cross, (axis.to_frame() for axis in axes))


def _masks(cells: pl.DataFrame, queries: list[Any]) -> Masks:
    """For each query, the cells that it counts."""
    most = _MOST_MASKED_CELLS // cells.height
    if not 1 <= len(queries) <= most:
        raise InvalidValue(
            f"Give 1 to {most:,} queries on {cells.height:,} combinations of categories, not "
            f"{len(queries):,}."
        )
    masks = np.empty((len(queries), cells.height), bool)
    for at, query in enumerate(tracked("Reading the queries", queries)):
        if not isinstance(query, pl.Expr):
            raise InvalidType(f"Query {at} is {type(query).__name__}, not a Polars expression.")
        try:
            met = cells.select(query)
        except POLARS_ERRORS as error:
            cause = plain_cause(error)
            raise InvalidValue(f"Query {at} fails on the columns in schema=: {cause}.") from error
        if met.dtypes != [pl.Boolean] or met.height not in (1, cells.height):
            raise InvalidType(
                f"Query {at} must give one Boolean a row, as pl.col('age') > 40 does."
            )
        masks[at] = met.to_series().fill_null(False).to_numpy()
    return masks
