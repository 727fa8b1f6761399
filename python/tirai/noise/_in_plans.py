"""Puts noise into a Polars plan, so that no engine shares a draw or splits a charge."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import polars as pl
from polars.plugins import register_plugin_function

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai.accounting import Budget, check_budget, period_ends
from tirai.noise._mechanisms import Calibrate, add_to_series, noisy_dtype

AddNoise = Callable[[pl.Expr], pl.Expr]


def add_to_expression(values: pl.Expr, calibrate: Calibrate, budget: Budget | None) -> pl.Expr:
    """Bad arguments are refused now, not when the query runs."""
    calibrate(1, False)
    add: AddNoise = partial(_add_to_each, calibrate)
    if (payer := check_budget(budget)) is not None:
        period_ends(payer)
        add = partial(pl.Expr.pipe_with_dtype, function=_ChargedNoise(calibrate, payer).add)
    return _NoiseTerm.of(values, add) if _is_zero(values) else add(values)


def _add_to_each(calibrate: Calibrate, values: pl.Expr) -> pl.Expr:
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


class _NoiseTerm(pl.Expr):
    """Noise on the literal 0, which is there to be added to something else.

    Polars would broadcast its one draw, and leave the differences between the values exact. So a
    sum or a difference with it is built as noise on the other side's values.
    """

    _zero: pl.Expr
    _add: AddNoise

    @classmethod
    def of(cls, zero: pl.Expr, add: AddNoise) -> pl.Expr:
        term = cls.__new__(cls)
        term._pyexpr, term._zero, term._add = add(zero)._pyexpr, zero, add
        return term

    def _joined(self, join: Callable[[Any, Any], pl.Expr], other: Any, *, first: bool) -> pl.Expr:
        if isinstance(other, _NoiseTerm):
            left, right = (self, other) if first else (other, self)
            return _NoiseTerm.of(
                join(left._zero, right._zero), lambda values: left._add(right._add(values))
            )
        noisy = self._add(other + self._zero)
        return join(self._zero, noisy) if first else noisy

    def __add__(self, other: Any) -> pl.Expr:
        return self._joined(operator.add, other, first=True)

    def __radd__(self, other: Any) -> pl.Expr:
        return self._joined(operator.add, other, first=False)

    def __sub__(self, other: Any) -> pl.Expr:
        return self._joined(operator.sub, other, first=True)

    def __rsub__(self, other: Any) -> pl.Expr:
        return self._joined(operator.sub, other, first=False)

    def _then(self, step: AddNoise) -> pl.Expr:
        """This noise after a `step` that treats both signs alike, and so can still be added."""
        add = partial(_add_after, step, self._zero, self._add)
        return _NoiseTerm.of(step(self._zero), add)

    def __mul__(self, other: Any) -> pl.Expr:
        return self._then(operator.methodcaller("__mul__", other))

    def __rmul__(self, other: Any) -> pl.Expr:
        return self._then(operator.methodcaller("__rmul__", other))

    def __truediv__(self, other: Any) -> pl.Expr:
        return self._then(operator.methodcaller("__truediv__", other))

    def __neg__(self) -> pl.Expr:
        return self._then(operator.neg)

    def alias(self, *args: Any, **options: Any) -> pl.Expr:
        return self._then(operator.methodcaller("alias", *args, **options))

    def cast(self, dtype: Any, **options: Any) -> pl.Expr:
        if dtype in (int, float) or (hasattr(dtype, "is_numeric") and dtype.is_numeric()):
            return self._then(operator.methodcaller("cast", dtype, **options))
        return super().cast(dtype, **options)

    def round(self, *args: Any, **options: Any) -> pl.Expr:
        return self._then(operator.methodcaller("round", *args, **options))

    def __reduce__(self) -> tuple[Any, ...]:
        return _NoiseTerm.of, (self._zero, self._add)


def _add_after(step: AddNoise, zero: pl.Expr, add: AddNoise, values: pl.Expr) -> pl.Expr:
    zeros = pl.when(values.is_null()).then(zero).otherwise(zero)
    return values + step(add(zeros))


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
