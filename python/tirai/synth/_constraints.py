"""Declared facts that every synthetic row obeys: orderings, and impossible combinations."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import frame_from_series, is_ordered
from tirai._dp.domain import typed_values
from tirai.synth import _points
from tirai.synth._column import Column
from tirai.synth._methods.fitted import Zeros
from tirai.synth._schema import Categories, Range

# A rule over more cells than this is only mended.
_MOST_CELLS = 100_000
_TRIES, _TRIALS = 10, 256


@dataclass(frozen=True)
class Constraints:
    # Pairs of columns of which the first is at most the second, where neither is null. A chain has
    # all its pairs here, so that it holds across a null.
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
            pairs += itertools.combinations(names, 2)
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
        """One test for each rule. In an ordering, NaN is as missing as null is."""
        ordered = [
            ((pl.col(a) <= pl.col(b)) | pl.col(a).to_physical().is_nan()).fill_null(True)
            for a, b in self.orderings
        ]
        return ordered + [~matches(entry) for entry in self.impossible]

    def zeros(self, columns: Sequence[Column]) -> Zeros:
        """The cells of bins in which no row can obey. Those of a linked column do not tell."""
        place = {each.name: at for at, each in enumerate(columns) if each.link is None}
        zeros: Zeros = []
        for names in (*self.impossible, *self.orderings):
            if not place.keys() >= set(names) or len(set(names)) < len(names):
                continue
            marginal = tuple(place[name] for name in names)
            if math.prod(len(columns[at].bins) for at in marginal) > _MOST_CELLS:
                continue
            if isinstance(names, dict):
                chances = (np.asarray(columns[place[n]].chances(names[n])) for n in names)
                broken = reduce(np.logical_and.outer, (each > 1 - 1e-9 for each in chances))
            else:
                first, second = (_points_by_bin(columns[at]) for at in marginal)
                broken = np.greater.outer(first.min(axis=1), second.max(axis=1))
            if broken.any():
                zeros.append((marginal, (1.0 - broken).ravel().tolist()))
        return zeros

    def mend(
        self,
        table: pl.DataFrame,
        redraw: Callable[[Integers], pl.DataFrame],
        random: np.random.Generator,
        tied: Sequence[set[str]] = (),
    ) -> pl.DataFrame:
        """Changes cells until the rows obey. `redraw` gives rows new values from their own bins.

        That comes first, and changes the rate of no bin. Then a row trades a cell with another,
        which changes the rate of no value, and last it copies one. Only a row that none of that
        mends is left out. Cells that are `tied` are traded together before any is traded alone.
        """
        if not (rules := self.obeyed()):
            return table
        obeys = pl.all_horizontal(rules)
        broken = table.select(~obeys).to_series().arg_true()
        # New versions of rows are appended, and `latest` has the place of each row's own.
        latest, versions = pl.int_range(table.height, eager=True), table.clone()
        for _ in range(_TRIES):
            if len(broken):
                tried = pl.concat([broken] * max(1000 // len(broken), 1))
                mended = (rows := redraw(tried.to_numpy())).select(obeys).to_series()
                latest.scatter(tried.filter(mended), versions.height + mended.arg_true())
                versions.vstack(rows, in_place=True)
                broken = broken.filter(~broken.is_in(tried.filter(mended).implode()))
        table = table if versions.height == table.height else versions[latest]
        # Two integers beyond 2^53 may be one point, so the rules are tested again.
        return self._trade(table, tied, random).filter(obeys) if len(broken) else table

    def _trade(
        self, table: pl.DataFrame, tied: Sequence[set[str]], random: np.random.Generator
    ) -> pl.DataFrame:
        def marks(name: str, cells: pl.Series) -> tuple[int, Floats]:
            return table.get_column_index(name), _comparable(cells)

        def listed(name: str, values: pl.Series) -> pl.Series:
            return table.select(matches({name: values})).to_series()

        orderings = [[marks(name, table[name]) for name in pair] for pair in self.orderings]
        impossible = [[marks(n, listed(n, v)) for n, v in each.items()] for each in self.impossible]
        group = {name: table.width + at for at, names in enumerate(tied) for name in names}
        ties = [group.get(name, at) for at, name in enumerate(table.columns)]
        sources = _core.mend(orderings, impossible, ties, random.bytes(32))
        return frame_from_series(map(pl.Series.gather, table, sources))


def _comparable(cells: pl.Series) -> Floats:
    """Floats in the order of the cells. Null is NaN, which is neither less nor greater."""
    # The physical values of a decimal count its last digit, which another column need not share.
    numbers = cells if cells.dtype.is_decimal() else cells.to_physical()
    return numbers.cast(pl.Float64).to_numpy()


def _points_by_bin(column: Column) -> Floats:
    """Some values of each bin, as a row."""
    codes = np.arange(len(column.bins), dtype=np.uint16).repeat(_TRIALS)
    return _comparable(column.draw(codes, np.random.default_rng(0))).reshape(-1, _TRIALS)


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
