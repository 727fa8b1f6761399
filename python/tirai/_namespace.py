"""Noise and tokens as Polars expressions: `pl.col("n").tirai.laplace(epsilon=1, ...)`."""

from functools import partial

import polars as pl

from tirai._base.validate import Number
from tirai._dp.calibrate import for_gaussian, for_laplace
from tirai.accounting import Budget
from tirai.identity import Tokens
from tirai.noise import add_to_expression, require_numbers


@pl.api.register_expr_namespace("tirai")
class Expressions:
    """Every evaluation of noise is a new release, and no two values share a draw.

    With `budget=`, `sensitivity` bounds the change of the whole column, which is charged once each
    time that it is collected. That is refused within groups, windows and lists, and in a plan that
    is serialized. Without `budget=`, `sensitivity` bounds the change of each value on its own, and
    the caller keeps the account.
    """

    def __init__(self, expression: pl.Expr) -> None:
        self._expression = expression

    def laplace(
        self, *, epsilon: Number, sensitivity: Number, budget: Budget | None = None
    ) -> pl.Expr:
        """Adds epsilon-DP Laplace noise. With a `budget`, `sensitivity` is an L1 distance."""
        require_numbers(epsilon=epsilon, sensitivity=sensitivity)
        calibrate = partial(for_laplace, epsilon, sensitivity)
        return add_to_expression(self._expression, calibrate, budget)

    def gaussian(
        self, *, epsilon: Number, delta: Number, sensitivity: Number, budget: Budget | None = None
    ) -> pl.Expr:
        """Adds (epsilon, delta)-DP Gaussian noise. With a `budget`, `sensitivity` is in L2."""
        require_numbers(epsilon=epsilon, delta=delta, sensitivity=sensitivity)
        calibrate = partial(for_gaussian, epsilon, delta, sensitivity)
        return add_to_expression(self._expression, calibrate, budget)

    def pseudonymize(self, *, key: bytes, domain: str) -> pl.Expr:
        """The tokens of `tirai.pseudonymize`. They are not noise: every evaluation gives the same.

        The key shows in no query plan, and a plan that holds this cannot be serialized.
        """
        tokens = Tokens(key, "token", domain)
        return self._expression.map_batches(tokens, return_dtype=pl.String, is_elementwise=True)
