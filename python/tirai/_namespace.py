"""Noise, tokens and fakes as Polars expressions: `pl.col("n").tirai.laplace(epsilon=1, ...)`.

`import tirai` runs this module, so each method imports what it needs only when it is called.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

if TYPE_CHECKING:
    from tirai._base.validate import Number
    from tirai.accounting import Budget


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
        from tirai.noise import add_to_expression, laplace_for

        return add_to_expression(self._expression, laplace_for(epsilon, sensitivity), budget)

    def gaussian(
        self, *, epsilon: Number, delta: Number, sensitivity: Number, budget: Budget | None = None
    ) -> pl.Expr:
        """Adds (epsilon, delta)-DP Gaussian noise. With a `budget`, `sensitivity` is in L2."""
        from tirai.noise import add_to_expression, gaussian_for

        calibrate = gaussian_for(epsilon, delta, sensitivity)
        return add_to_expression(self._expression, calibrate, budget)

    def fake(
        self,
        kind: str,
        *,
        key: bytes,
        domain: str,
        locale: str = "en_US",
        distinct: bool = False,
        max_length: int | None = None,
    ) -> pl.Expr:
        """The fakes of `tirai.fake`, of one `kind`. A key keeps its type, and the rest are text.

        Fakes that must be distinct are checked against each other, so their whole column is held
        in memory. A plan that holds this cannot be serialized.
        """
        from tirai.identity import Fakes

        fakes = Fakes(
            kind, key=key, domain=domain, locale=locale, distinct=distinct, max_length=max_length
        )
        if kind != "key":
            return self._expression.map_batches(
                fakes.checked, return_dtype=pl.String, is_elementwise=not fakes.distinct
            )
        return self._expression.map_batches(fakes.in_own_type, return_dtype=pl.self_dtype())

    def redact(
        self,
        *,
        using: Literal["tag", "fake"] = "tag",
        key: bytes | None = None,
        domain: str | None = None,
        locale: str = "en_US",
        known: Mapping[str, str] | None = None,
        **search: Any,
    ) -> pl.Expr:
        """The text of `tirai.redact`, which describes `model`, `kinds` and the rest of `search`.

        An expression cannot see the table, so a row's own values are looked for only in the
        columns of `known`, which gives the kind of each.
        """
        from tirai.identity import Analyzer, Redactor

        redactor = Redactor(Analyzer(**search), using=using, key=key, domain=domain, locale=locale)
        return redactor.expression(self._expression, {} if known is None else known)

    def pseudonymize(self, *, key: bytes, domain: str) -> pl.Expr:
        """The tokens of `tirai.pseudonymize`. They are not noise: every evaluation gives the same.

        The key shows in no query plan, and a plan that holds this cannot be serialized.
        """
        from tirai.identity import Tokens

        tokens = Tokens(key, "token", domain)
        return self._expression.map_batches(tokens, return_dtype=pl.String, is_elementwise=True)
