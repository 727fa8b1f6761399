"""Noise on the literal 0, which is there to be combined with a column.

Polars would broadcast its one draw, and leave the differences between the values exact. So what is
made of it and of constants stays a term of these classes, which draws anew for each row that it
meets. Python hands only operators to them, so as the operand of a method or function it is refused.
"""

import inspect
import operator
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.redaction import POLARS_ERRORS

AddNoise = Callable[[pl.Expr], pl.Expr]

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor"
_DUNDERS = [f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")]
_DUNDERS += [f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")]


class _Shaped(pl.Expr):
    """A function of such noise and of constants. `_beside(x)` has a draw for each value of x."""

    _alone: pl.Expr
    _beside: AddNoise

    @staticmethod
    def made(alone: pl.Expr, beside: AddNoise) -> pl.Expr:
        term = _Shaped.__new__(_Shaped)
        term._alone, term._beside = alone, beside
        return term

    @property
    def _pyexpr(self) -> Any:  # type: ignore[override]
        """Polars reads this alike for a column and for an operand. Only its callers differ."""
        stack = traceback.walk_stack(sys._getframe(1))
        modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
        if next(modules).startswith("polars._utils.parse"):
            taker = next(name for name in modules if not name.startswith("polars._utils"))
            if taker.startswith(("polars.expr", "polars.functions")):
                raise InvalidValue(
                    "Noise on the literal 0 is one draw here, which all rows would share. Add it "
                    "with + or -, or put the noise on the values: pl.col('x').tirai.laplace(...)."
                )
        return self._alone._pyexpr

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shaped.made, (self._alone, self._beside)


def _shaping(name: str) -> Any:
    """The method of that name. It gives a term until it meets a column."""

    def method(term: _Shaped, *arguments: Any, **options: Any) -> Any:
        step = partial(_call, name, term, arguments, options)
        given = (each for each in (*arguments, *options.values()) if not isinstance(each, _Shaped))
        columns = [e for e in given if isinstance(e, pl.Series) or _is_column(e)]
        if not _is_elementwise(name, arguments, options):
            return step(None)
        if columns:
            return step(pl.lit(columns[0]) if isinstance(columns[0], pl.Series) else columns[0])
        return _Shaped.made(step(None), step)

    return method


def _call(name: str, term: _Shaped, arguments: Any, options: Any, beside: pl.Expr | None) -> Any:
    def drawn(each: Any) -> Any:
        if not isinstance(each, _Shaped):
            return each
        return each._alone if beside is None else each._beside(beside)

    named = {option: drawn(value) for option, value in options.items()}
    return getattr(drawn(term), name)(*map(drawn, arguments), **named)


def _is_column(value: object) -> bool:
    return isinstance(value, pl.Expr) and not value.meta.is_literal(allow_aliasing=True)


def _is_elementwise(name: str, arguments: Any, options: Any) -> bool:
    if name in _DUNDERS:
        return True
    with suppress(*POLARS_ERRORS):
        tried = getattr(pl.col("noise"), name)(*arguments, **options)
        schema = dict.fromkeys(tried.meta.root_names(), pl.Float64)
        return bool(tried.meta.is_row_separable(schema=schema))
    return False


def _gives_an_expression(name: str) -> bool:
    method = inspect.getattr_static(pl.Expr, name)
    return inspect.isfunction(method) and method.__annotations__.get("return") == "Expr"


for _name in [*_DUNDERS, *(n for n in vars(pl.Expr) if n[0] != "_" and _gives_an_expression(n))]:
    setattr(_Shaped, _name, _shaping(_name))


def _joining(join: Callable[[Any, Any], pl.Expr], *, first: bool) -> Any:
    """The method of `NoiseTerm` for a sum or a difference that has the noise `first` or last."""
    shaped = _shaping(f"__{'' if first else 'r'}{join.__name__}__")

    def method(term: "NoiseTerm", other: Any) -> Any:
        if isinstance(other, NoiseTerm):
            left, right = (term, other) if first else (other, term)
            return term.of(join(left._zero, right._zero), lambda x: left._add(right._add(x)))
        if isinstance(other, _Shaped):
            return shaped(term, other)
        noisy = term._add(other + term._zero)
        noisy = join(term._zero, noisy) if first else noisy
        is_constant = not (isinstance(other, pl.Series) or _is_column(other))
        return _Shaped.made(noisy, shaped(term, other)._beside) if is_constant else noisy

    return method


def _symmetric(name: str) -> Any:
    """A method of `NoiseTerm` that treats both signs alike, so that its result can be added."""

    def method(term: "NoiseTerm", *args: Any, **options: Any) -> pl.Expr:
        step = operator.methodcaller(name, *args, **options)
        return term.of(step(term._zero), partial(_add_after, step, term._zero, term._add))

    return method


class NoiseTerm(_Shaped):
    """The noise itself. A sum or a difference with it is built as noise on the other side."""

    _zero: pl.Expr
    _add: AddNoise

    @classmethod
    def of(cls, zero: pl.Expr, add: AddNoise) -> pl.Expr:
        term = cls.__new__(cls)
        term._alone, term._zero, term._add = add(zero), zero, add
        term._beside = partial(_draws, zero, add)
        return term

    __add__, __radd__ = _joining(operator.add, first=True), _joining(operator.add, first=False)
    __sub__, __rsub__ = _joining(operator.sub, first=True), _joining(operator.sub, first=False)
    __mul__, __rmul__ = _symmetric("__mul__"), _symmetric("__rmul__")
    __truediv__, __neg__ = _symmetric("__truediv__"), _symmetric("__neg__")
    alias, round, _cast = _symmetric("alias"), _symmetric("round"), _symmetric("cast")

    def cast(self, dtype: Any, **options: Any) -> Any:
        numeric = dtype in (int, float) or (hasattr(dtype, "is_numeric") and dtype.is_numeric())
        return self._cast(dtype, **options) if numeric else super().cast(dtype, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoiseTerm.of, (self._zero, self._add)


def _draws(zero: pl.Expr, add: AddNoise, values: pl.Expr) -> pl.Expr:
    return add(pl.when(values.is_null()).then(zero).otherwise(zero))


def _add_after(step: AddNoise, zero: pl.Expr, add: AddNoise, values: pl.Expr) -> pl.Expr:
    return values + step(_draws(zero, add, values))
