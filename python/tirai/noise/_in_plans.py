"""Puts noise into a Polars plan, so that no engine shares a draw or splits a charge."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import polars as pl
from polars.plugins import register_plugin_function

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai.accounting import Budget, check_budget, period_ends
from tirai.noise._mechanisms import Calibrate, add_to_series, noisy_dtype
from tirai.noise._terms import AddNoise, NoiseTerm


def add_to_expression(values: pl.Expr, calibrate: Calibrate, budget: Budget | None) -> pl.Expr:
    """Bad arguments are refused now, not when the query runs."""
    calibrate(1, False)
    add_typed: Callable[[pl.Expr, pl.DataType], pl.Expr] = partial(_add_to_each, calibrate)
    if (payer := check_budget(budget)) is not None:
        period_ends(payer)
        add_typed = _ChargedNoise(calibrate, payer).add
    add: AddNoise = partial(pl.Expr.pipe_with_dtype, function=add_typed)
    return NoiseTerm.of(values, add) if _is_zero(values) else add(values)


def _add_to_each(calibrate: Calibrate, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    noisy_dtype(dtype)  # It refuses text before the fence does, whose error names the library.
    draw = partial(_draw_for_each, calibrate)
    return _fenced(_fenced(_for_each_group(values)).map_batches(draw, is_elementwise=True))


def _draw_for_each(calibrate: Calibrate, values: pl.Series) -> pl.Series:
    return add_to_series(values, lambda _, floats: calibrate(1, floats), None, None)


@dataclass(frozen=True)
class _ChargedNoise:
    """One release of a whole column. Whatever calls `_draw` pays for what it gets."""

    calibrate: Calibrate
    budget: Budget

    def add(self, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        # A function that is not elementwise gets the whole column at once, and no filter or slice
        # is moved below it. Its type is stated, or Polars would call it to find the type out.
        noisy = pl.map_batches(
            [_fenced(values), pl.len()],
            self._draw,
            noisy_dtype(dtype),
            returns_scalar=_is_scalar(values),
        )
        return _fenced(noisy)

    def _draw(self, inputs: Sequence[pl.Series]) -> pl.Series:
        values, height = inputs
        # Polars hands over each group, window or list without its name.
        if not height.name:
            raise InvalidValue(
                "Noise with budget= is charged once for a whole column, so it cannot be drawn "
                "for each group, window or list. Aggregate first, and add the noise in a select "
                "or with_columns after that. Nothing was spent on it."
            )
        return add_to_series(values, self.calibrate, self.budget, None)

    def __reduce__(self) -> NoReturn:
        raise InvalidValue(
            "Noise with budget= cannot be serialized: a copy could run on parts of the column, or "
            "away from the budget. Collect the frame first."
        )


def _is_zero(values: pl.Expr) -> bool:
    if not values.meta.is_literal(allow_aliasing=True):
        return False
    literal = pl.select(values).to_series()
    return literal.dtype.is_numeric() and len(literal) == 1 and literal.item() == 0


def _is_scalar(values: pl.Expr) -> bool:
    """Whether `values` is an aggregate or a literal, which Polars may show on every row."""
    # Polars asks for the columns' types only to pass them to a Python function within `values`.
    for schema in (None, dict.fromkeys(values.meta.root_names(), pl.Float64)):
        with suppress(*POLARS_ERRORS):
            return values.meta.is_scalar(schema=schema)
    return False


def _for_each_group(values: pl.Expr) -> pl.Expr:
    """The streaming engine evaluates what reads nothing of the frame once for all groups."""
    if values.meta.root_names() or values.meta.has_multiple_outputs():
        return values
    return pl.when(pl.len() >= 0).then(values)


def _fenced(expression: pl.Expr) -> pl.Expr:
    """The same values, behind a step that Polars neither merges nor moves.

    Without a fence on both sides of the noise, Polars would draw once for two equal expressions,
    draw once for a whole column that holds one value, and draw anew for each row that a single
    aggregate is broadcast to, so that the rows' mean would show it.
    """
    return register_plugin_function(
        plugin_path=_core.__file__,
        function_name="fresh",
        args=expression,
        use_abs_path=True,
        is_deterministic=False,
    )
