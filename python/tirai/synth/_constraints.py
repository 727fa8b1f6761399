"""Declared facts that every synthetic row obeys: orderings, and impossible combinations."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import is_ordered
from tirai._dp.domain import typed_values
from tirai.synth import _points
from tirai.synth._schema import Categories, Range


@dataclass(frozen=True)
class Constraints:
    # Pairs of columns of which the first is at most the second, where neither is null.
    orderings: list[tuple[str, str]]
    # No row has one of the listed values in every column of an entry.
    impossible: list[dict[str, pl.Series]]

    @classmethod
    def checked(
        cls,
        dtypes: Mapping[str, pl.DataType],
        orderings: Iterable[Iterable[str]],
        impossible: Iterable[Mapping[str, Any]],
    ) -> "Constraints":
        pairs: list[tuple[str, str]] = []
        for chain in orderings:
            names = list(chain) if isinstance(chain, list | tuple) else []
            if len(names) < 2:
                raise InvalidType('orderings takes tuples of columns, such as [("start", "stop")].')
            for name in names:
                require_column(name, dtypes)
            kinds = {"number" if dtypes[name].is_numeric() else str(dtypes[name]) for name in names}
            if len(kinds) > 1 or not is_ordered(dtypes[names[0]]):
                raise InvalidValue(
                    f"The ordering {names} needs numbers, or dates or times of one type."
                )
            pairs += itertools.pairwise(names)
        combinations = []
        for entry in impossible:
            if not isinstance(entry, Mapping) or not entry:
                raise InvalidType(
                    'impossible takes dicts, such as [{"sex": "M", "pregnant": True}].'
                )
            combinations.append(typed_entry(entry, dtypes))
        return cls(pairs, combinations)

    def require_satisfiable(
        self, dtypes: Mapping[str, pl.DataType], domains: Mapping[str, Categories | Range]
    ) -> None:
        """Refuses constraints that no declared values obey, as no row could then be sampled."""
        categories, ends = {}, {}
        for name, domain in domains.items():
            if isinstance(domain, Categories):
                if domain.values is not None and domain.values.count():
                    ends[name] = categories[name] = domain.values.drop_nulls()
            elif domain.declared and any(name in pair for pair in self.orderings):
                points = pl.Series(map(float, domain.limits))
                ends[name] = _points.from_points(points, dtypes[name], domain.limits)
        for first, second in self.orderings:
            if first in ends and second in ends and ends[first].sort()[0] > ends[second].sort()[-1]:
                raise InvalidValue(
                    f"An ordering puts {first!r} before {second!r}, and every value that is "
                    "declared for it comes later. Swap them, or change what is declared."
                )
        for name, values in categories.items():
            alone = [~matches(entry) for entry in self.impossible if set(entry) == {name}]
            if alone and values.to_frame(name).filter(alone).is_empty():
                raise InvalidValue(f"impossible rules out every category of {name!r}. Allow one.")

    def obeyed(self) -> list[pl.Expr]:
        ordered = [(pl.col(a) <= pl.col(b)).fill_null(True) for a, b in self.orderings]
        return ordered + [~matches(entry) for entry in self.impossible]


def one_or_many(values: Any) -> list[Any]:
    """One value, or a list of them, as Python's own."""
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [v.item() if hasattr(v, "item") else v for v in (values if many else [values])]


def typed_entry(
    entry: Mapping[str, Any], dtypes: Mapping[str, pl.DataType]
) -> dict[str, pl.Series]:
    """A dict from columns to one value or a list of them, with each list in its column's type."""
    for name in entry:
        require_column(name, dtypes)
    lists = {n: v if isinstance(v, pl.Series) else one_or_many(v) for n, v in entry.items()}
    return {name: typed_values(name, values, dtypes[name]) for name, values in lists.items()}


def matches(entry: Mapping[str, pl.Series]) -> pl.Expr:
    return pl.all_horizontal(
        pl.col(name).cast(values.dtype).is_in(values.implode(), nulls_equal=True)
        for name, values in entry.items()
    )
