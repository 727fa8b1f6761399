"""Makes float arithmetic on a row round alike, whichever rows stand beside it.

Polars has shortcuts for an operand that it holds as one value: it divides by multiplying with the
reciprocal, and skips adding zero. It so holds a `when` if all rows take one branch, and takes no
shortcut for a row that is alone in a chunk or branch. So one row could decide whether 49.0 / 49 is
1 in all the others, unless each operand is a full array.
"""

import io
from collections.abc import Sequence

import polars as pl

ARITHMETIC = ("Plus", "Minus", "TrueDivide", "FloorDivide", "Modulus", "SumHorizontal")


def spread(operand: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The same floats in a full array. `pl.repeat` would still hold a literal as one value."""
    ones = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).sign()
    return operand.cast(dtype) * ones.cast(dtype)


def with_inputs(expression: pl.Expr, old: Sequence[pl.Expr], new: Sequence[pl.Expr]) -> pl.Expr:
    """The same operation on other inputs. `old` are all of its own, in any order.

    Polars has no call for this, but its binary form holds that of each input as it is. Unlike
    JSON, that form keeps every float.
    """
    if all(before is after for before, after in zip(old, new, strict=True)):
        return expression
    swaps = [(a.meta.serialize(), b.meta.serialize()) for a, b in zip(old, new, strict=True)]
    done, rest = b"", expression.meta.serialize()
    while swaps:
        # An input may also occur within another, but never ahead of that one.
        places = [rest.index(before) for before, _ in swaps]
        before, after = swaps.pop(places.index(min(places)))
        ahead, _, rest = rest.partition(before)
        done += ahead + after
    return pl.Expr.deserialize(io.BytesIO(done + rest))
