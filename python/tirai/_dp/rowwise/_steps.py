"""The transformations of a private table. Each turns a row into at most one row, on its own."""

import datetime as dt
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai._base.validate import check_choice, listing, require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, require_flat
from tirai._dp.rowwise._from_polars import from_polars
from tirai._dp.rowwise._tree import Node, digest


@dataclass(frozen=True)
class Step:
    """It `reads` and `writes` columns by name. `text` spells it for a named release.

    `copies` has, for each column that is written as a plain copy, the name of its original.
    """

    apply: Callable[[pl.LazyFrame], pl.LazyFrame]
    reads: Sequence[str]
    writes: Sequence[str]
    text: Callable[[], str]
    drops_rows: bool
    copies: Mapping[str, str] = field(default_factory=dict)


def conditions(
    given: Iterable[object], equal: Mapping[str, object], schema: pl.Schema
) -> list[Node]:
    """The arguments of `filter`."""
    predicates = [*map(as_expression, flat(given)), *(pl.col(n).eq(v) for n, v in equal.items())]
    if not predicates:
        raise InvalidValue("filter needs a condition.")
    nodes = [from_polars(predicate, schema) for predicate in predicates]
    if any(node.dtype != pl.Boolean for node in nodes):
        raise InvalidType("filter takes conditions, which are Boolean expressions.")
    return nodes


def by_name(given: Iterable[object], named: Mapping[str, object]) -> dict[str, pl.Expr]:
    """Arguments such as those of `with_columns`, under the names of the columns that they make."""
    columns = [*map(as_expression, flat(given))]
    columns += [as_expression(value).alias(name) for name, value in named.items()]
    names = [column.meta.output_name(raise_if_undetermined=False) or "" for column in columns]
    if len(set(names)) < len(names):
        raise InvalidValue(f"That would make two columns of one name: {listing(names)}.")
    return dict(zip(names, columns, strict=True))


def filtering(nodes: Sequence[Node]) -> Step:
    runs, text = [node.run for node in nodes], f"filter({', '.join(node.text for node in nodes)})"
    return Step(lambda frame: frame.filter(runs), _reads(nodes), [], lambda: text, True)


def computing(nodes: Mapping[str, Node]) -> Step:
    runs = [node.run.alias(require_flat(pl.Series(name)).name) for name, node in nodes.items()]
    text = f"with_columns({', '.join(f'{name!r}={node.text}' for name, node in nodes.items())})"
    copies = {n: e.operand.column for n, e in nodes.items() if e.operand.column is not None}
    reads = _reads(nodes.values())
    return Step(lambda rows: rows.with_columns(runs), reads, [*nodes], lambda: text, False, copies)


def joining(
    public: pl.DataFrame, left: list[str], right: list[str], how: str, schema: pl.Schema
) -> Step:
    kind: Any = check_choice("how", how, ("inner", "left", "semi", "anti"))
    if not left or not len(set(left)) == len(set(right)) == len(left) == len(right):
        raise InvalidValue("join needs as many distinct names on the left as on the right.")
    keys = matching(
        public, {theirs: schema[ours] for ours, theirs in zip(left, right, strict=True)}
    )
    added = [require_flat(s) for s in public if s.name not in right and how in ("inner", "left")]
    if clashes := [series.name for series in added if series.name in schema]:
        raise InvalidValue(f"Both tables have {listing(clashes)}. Rename or drop the public one.")
    other = frame_from_series([*map(pl.Series.alias, keys, left), *added])
    return Step(
        lambda frame: frame.join(other.lazy(), left, kind, coalesce=True, maintain_order="left"),
        left,
        [series.name for series in added],
        lambda: f"join({digest_rows(other, left)}, {left}, {how})",
        how != "left",
    )


def _reads(nodes: Iterable[Node]) -> list[str]:
    return sorted({name for node in nodes for name in node.reads})


def flat(given: Iterable[object]) -> list[Any]:
    """Arguments that, as in Polars, may come one by one or in lists."""
    several = (list, tuple, Generator)
    return [item for items in given for item in (items if isinstance(items, several) else [items])]


def as_expression(value: object) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, str):
        return pl.col(value)
    if value is None or isinstance(value, int | float | dt.date | dt.time | dt.timedelta):
        return pl.lit(value)
    raise InvalidType(f"A private table takes Polars expressions, not {type(value).__name__}.")


def matching(public: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Those columns in the private columns' types. No two of their rows may be equal."""
    for name in dtypes:
        require_column(name, public.columns)
    columns = [_as(require_flat(public[name]), dtype) for name, dtype in dtypes.items()]
    if len(factorize(columns).first_rows) < public.height:
        raise InvalidValue(
            "Public keys must be unique, or one row would count twice. Use .unique() on them."
        )
    return frame_from_series(columns)


def _as(public: pl.Series, dtype: pl.DataType) -> pl.Series:
    """It is always the public side that is cast: a private value must never fail a cast."""
    try:
        cast = public.cast(dtype)
        if public.dtype in (dtype, pl.Null) or cast.cast(public.dtype).equals(public):
            return cast
    except POLARS_ERRORS:
        pass
    raise InvalidType(
        f"The public values of {public.name!r} do not all fit the private column's type, {dtype}."
    )


def digest_rows(public: pl.DataFrame, keys: Sequence[str]) -> str:
    """The same for a table in any order: `unique` and sets give another in each process."""
    return digest(public.sort(keys).get_columns())
