"""`tirai.private`, by row and by person."""

from fractions import Fraction
from functools import partial

import polars as pl
import tirai
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai.accounting import Charge
from tirai.release._private._typed import Check, TextColumn, count_unreadable

from audits.audit import DELTA, Audit
from audits.neighbours import (
    BOUNDS,
    CITIES,
    COMMON,
    HEAVY,
    HEAVY_AND_NEW,
    LARGE,
    NEW_CITY,
    SMALL,
    SPREAD,
)


def _private(frame, unit, epsilon, delta, composition):
    limits = unit | {"max_groups": len(CITIES)} if unit else {}
    return tirai.private(
        frame, tirai.Budget(2 * epsilon, 2 * delta, composition=composition), **limits
    )


def _copies(statistics, table, n, *, epsilon, seed, delta=0, selected=False, composition="sum"):
    """n runs in one query: each copy of the table has its own people and its own groups."""
    runs = pl.select(run=pl.int_range(n))
    frame = runs.join(table.frame, how="cross", maintain_order="left_right")
    frame = frame.with_columns(who=pl.col("who") * n + pl.col("run"))
    keys = None if selected else {"run": runs["run"], "city": table.cities}
    groups = _private(frame, table.unit, epsilon, delta, composition).group_by(
        "run", "city", keys=keys
    )
    answer = groups.agg(statistics(), epsilon=epsilon, delta=delta, seed=seed)

    cities = pl.DataFrame({"city": table.cities + [NEW_CITY, None] * selected})
    slots = runs.join(cities, how="cross", maintain_order="left_right")
    found = slots.join(answer, ["run", "city"], "left", nulls_equal=True, maintain_order="left")
    values = found.drop("run", "city", pl.selectors.ends_with("_low", "_high"))
    return values.cast(pl.Float64).to_numpy().reshape(n, -1)


def _unreadable(table, *, epsilon, seed):
    """The counts behind a release's gate, of two columns, with all of epsilon."""
    cells = from_frame(table.frame.select("who", pl.col("pay").is_null()))
    columns = [TextColumn("table", None, name, pl.Float64()) for name in "ab"]
    checks = [Check(column, cells, "pay", table.unit.get("person")) for column in columns]
    share = BudgetShare.of(Charge.pure(Fraction(epsilon)), 1, rng_seeds(seed))
    return tuple(count_unreadable(checks, share).values())


def _with_unreadable(pair):
    """Half of the usual people get a null, so that the shares are shown."""
    some = pl.when((pl.col("who") < 0) | (pl.col("who") % 2 == 0)).then("pay")
    return tuple(table._replace(frame=table.frame.with_columns(some)) for table in pair)


def _grouped(name, statistics, overspent, neighbours=SMALL, trials=(1000, 10_000), **how):
    release, delta = partial(_copies, statistics, **how), how.get("delta", 0)
    return Audit(name, release, neighbours, trials, overspent, delta, vectorized=True)


def _people(pairs):
    return {name: pairs[name] for name in (HEAVY, HEAVY_AND_NEW)}


def _count():
    return [tirai.count()]


def _mean():
    return [tirai.mean("pay", bounds=BOUNDS), tirai.count()]


def _quantiles():
    return [tirai.median("pay", bounds=BOUNDS), tirai.quantile("pay", 0.9, bounds=BOUNDS)]


_GAUSSIAN = {"delta": DELTA, "composition": "zcdp"}
_SELECTED = {"delta": DELTA, "selected": True}
_FOR_KEYS = SMALL | SPREAD | COMMON
_MORE = (4000, 30_000)
_UNREADABLE = {name: _with_unreadable(LARGE[name]) for name in ("a null", HEAVY_AND_NEW)}

AUDITS = [
    _grouped("Count", _count, 3, SMALL | SPREAD, _MORE),
    _grouped("Count of people", lambda: [tirai.count_people()], 3, _people(SMALL) | SPREAD, _MORE),
    _grouped("Histogram", lambda: [tirai.histogram("pay", [0, 5, float("inf")])], 3),
    _grouped("Sum", lambda: [tirai.sum("pay", bounds=BOUNDS)], 3),
    _grouped("Mean", _mean, 3),
    _grouped("Mean, Gaussian", _mean, 10, **_GAUSSIAN),
    _grouped("Variance", lambda: [tirai.variance("pay", bounds=BOUNDS), tirai.count()], 3),
    _grouped("Quantiles", _quantiles, 30, trials=(1000, 2000)),
    _grouped("Selected groups", _count, 10, _FOR_KEYS, **_SELECTED),
    _grouped("Selected groups, Gaussian", _count, 10, _FOR_KEYS, **_SELECTED | _GAUSSIAN),
    Audit("Unreadable cells", _unreadable, _UNREADABLE, (200, 5000), 30),
]
