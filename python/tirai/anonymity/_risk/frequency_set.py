"""A table rolled up to its distinct rows, from which every equivalence class is counted.

Measures and searches read these entries, never the rows. The cores count one partition at a time,
and what a row or a person weighs is defined there alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import Amounts, Codes, np
from tirai._base.progress import progress
from tirai._columns.codes import Factorized, factorize
from tirai._columns.frames import select_columns
from tirai._columns.sanitize import only_rows
from tirai._engine.ops import (
    ROWS,
    colocate,
    colocate_combined,
    count_entries,
    dictionary_encode,
    persist_merged,
)
from tirai._engine.table import Change, PartitionedTable
from tirai.anonymity._risk.sensitive import NULL, code_sensitive

NO_ROWS = "The table has no rows, so it has no k. Check the file or the filter that made it."
SIZE, VIOLATION = "size", "violation"
PERSON, _PEOPLE = "person", "people"


class SensitiveAttribute(NamedTuple):
    """A column of the entries, whose cells are codes below `values`, or `NULL`."""

    key: str
    # What the user calls it.
    name: str
    values: int
    # Whether its t uses ordered distance.
    ordered: bool


class Worst(NamedTuple):
    """The least l of each kind, and the greatest t, of one sensitive attribute."""

    l: int
    entropy_l: float
    recursive_l: int
    t: float
    # The most that `l` could be if every person were a witness.
    possible_l: int

    def merge(self, other: Worst) -> Worst:
        return Worst._make(map(min, self, other))._replace(t=max(self.t, other.t))


class Measures(NamedTuple):
    """For each size, the classes that have it and the rows in them. Also the worst classes."""

    classes: Counter[int]
    rows: Counter[int]
    worst: list[Worst]

    @classmethod
    def of(cls, sizes: pl.Series, rows: Amounts, worst: Sequence[Worst] = ()) -> Measures:
        """Takes the size and the rows of each class."""
        found = factorize([sizes])
        classes, totals = (
            Counter(dict(zip(sizes.gather(found.first_rows), amounts.tolist(), strict=True)))
            for amounts in (found.sizes, found.sum(rows))
        )
        return cls(classes, totals, list(worst))

    def merge(self, other: Measures) -> Measures:
        worst = list(map(Worst.merge, self.worst, other.worst))
        return Measures(self.classes + other.classes, self.rows + other.rows, worst)


@dataclass(frozen=True)
class FrequencySet:
    """An entry is a combination of quasi-identifiers, sensitive values and person, with its `ROWS`.

    The entries of one person share a partition or, without people, those of one class.
    """

    entries: PartitionedTable
    quasi: list[str]
    sensitive: list[SensitiveAttribute]
    by_person: bool

    @classmethod
    @progress("Counting classes")
    def count(
        cls,
        table: PartitionedTable,
        quasi: Sequence[str],
        sensitive: Sequence[tuple[str, str, bool | None]],
        person: str | None,
    ) -> tuple[FrequencySet, Codes | None]:
        """Reads `table` once. Also gives the entry of each row, as `count_entries` does.

        A sensitive column has a name in `table`, one for the user, and perhaps a declared order.
        """
        # The entries have names of their own, since a user's could clash.
        keys = [f"quasi {at}" for at in range(len(quasi))]
        columns = dict(zip(keys, quasi, strict=True))
        attribute_keys = [f"sensitive {at}" for at in range(len(sensitive))]
        columns |= {key: each[0] for key, each in zip(attribute_keys, sensitive, strict=True)}
        columns |= {} if person is None else {PERSON: person}
        named = table.map(lambda part: pl.DataFrame({k: part[n] for k, n in columns.items()}))
        by = keys if person is None else [PERSON]
        entries, entry_of_row = count_entries(named, list(columns), by)

        entries, known = dictionary_encode(entries, attribute_keys)
        attributes = []
        for key, (_, name, declared) in zip(attribute_keys, sensitive, strict=True):
            codes, ordered = code_sensitive(known[key][key].alias(name), declared)
            entries = entries.map(partial(recode, {key: codes}))
            values = int(codes.max(initial=0, where=codes != NULL)) + 1
            attributes.append(SensitiveAttribute(key, name, values, ordered))
        if person is not None:
            entries = entries.map_numbered(_number_people)
        stored = entries.persist() if sensitive else entries
        return cls(stored, keys, attributes, person is not None), entry_of_row

    def regroup(self, quasi: list[str], change: Change = lambda part: part) -> FrequencySet:
        """The same rows in coarser classes, by the columns `quasi` of the changed partitions."""
        table = replace(self, quasi=quasi)
        entries = self.entries.map(change).columns([*table._keys, ROWS])
        return replace(
            table, entries=entries if self.by_person else colocate(entries, table._keys, quasi)
        )

    def persist(self) -> FrequencySet:
        return replace(self, entries=persist_merged(self.entries, self._keys))

    def distributions(self) -> list[Amounts]:
        """For each sensitive attribute, the weight of each value in the table, and then of null."""
        sensitive = self.sensitive

        def weigh(part: pl.DataFrame) -> list[Amounts]:
            values = [each.values for each in sensitive]
            return _core.distributions(core_entries(sensitive, part), values)

        return self.entries.fold(weigh, lambda *both: list(map(np.add, *both))) if sensitive else []

    @progress("Measuring classes")
    def measure(self, c: float) -> Measures:
        """The exact sizes of the classes, and the worst l and t among them."""
        quasi, sensitive, distributions = self.quasi, self.sensitive, self.distributions()

        def measure(part: pl.DataFrame) -> Measures:
            ids, entries = _classes(quasi, part).group_ids, core_entries(sensitive, part)
            rows, people, worst = _core.measure_classes(ids, entries, distributions, c)
            sizes = pl.Series(rows if people is None else people)
            return Measures.of(sizes, rows, list(map(Worst._make, worst)))

        witnesses = 8
        while True:
            found = self._by_class(witnesses).fold(measure, Measures.merge)
            if all(each.l < witnesses or each.l == each.possible_l for each in found.worst):
                return found
            witnesses *= 8

    def class_sizes(self, keyed: bool = True) -> PartitionedTable:
        """A row for each class, with its `SIZE`, its `ROWS` and, if `keyed`, its key."""
        quasi = self.quasi

        def count(part: pl.DataFrame) -> pl.DataFrame:
            found = _classes(quasi, part)
            sizes, rows = count_classes(found.group_ids, core_entries([], part))
            amounts = pl.DataFrame({SIZE: sizes, ROWS: rows})
            return _keys_of(found, quasi, part).hstack(amounts) if keyed else amounts

        return replace(self, sensitive=[])._by_class(0).map(count)

    def judge(self, criteria: _core.Criteria) -> PartitionedTable:
        """A row for each class, with its key, its `ROWS` and its gravest `VIOLATION`."""
        quasi, sensitive, (_, l, _, _, t) = self.quasi, self.sensitive, criteria
        distributions = [] if t is None else self.distributions()

        def judge(part: pl.DataFrame) -> pl.DataFrame:
            found, entries = _classes(quasi, part), core_entries(sensitive, part)
            rows, violations = _core.judge_classes(
                found.group_ids, entries, distributions, criteria
            )
            verdicts = pl.DataFrame({ROWS: rows, VIOLATION: violations})
            return _keys_of(found, quasi, part).hstack(verdicts)

        return self._by_class(l or 0).map(judge)

    @property
    def _keys(self) -> list[str]:
        person = [PERSON] if self.by_person else []
        return [*self.quasi, *(each.key for each in self.sensitive), *person]

    def _by_class(self, witnesses: int) -> PartitionedTable:
        """The entries, with those of each class in one partition.

        People who have to move are pooled first, so that no class is too large for its partition.
        Distinct l is then exact up to `witnesses`, and is never counted as less if it is more.
        """
        if not self.by_person:
            return self.entries
        pool = partial(_pool_people, self.quasi, self.sensitive, witnesses)
        return colocate_combined(self.entries, pool, self._keys, self.quasi)


def recode(new_codes: dict[str, Codes], part: pl.DataFrame) -> pl.DataFrame:
    """Replaces each code in the named columns by the one at that position."""
    return part.with_columns(pl.Series(key, new)[part[key]] for key, new in new_codes.items())


def core_entries(sensitive: list[SensitiveAttribute], part: pl.DataFrame) -> _core.Entries:
    """A partition of entries, pooled or not, as the cores take it."""
    person, pooled = None, None
    if PERSON in part:
        if (ids := part[PERSON]).ge(NULL).any():
            ids = pl.Series(factorize([ids]).group_ids).set(ids.is_null(), None)
        person = ids.cast(pl.UInt32).fill_null(NULL).to_numpy()
    if _PEOPLE in part:
        weights = [part[f"weight of {each.key}"].to_numpy() for each in sensitive]
        pooled = part[_PEOPLE].to_numpy(), weights
    codes = [(part[each.key].to_numpy(), each.ordered) for each in sensitive]
    return part[ROWS].to_numpy(), person, codes, pooled


def count_classes(class_of_entry: Codes, entries: _core.Entries) -> tuple[Amounts, Amounts]:
    """The size of each class, which is its people if there are any, and its rows."""
    rows, person, _, pooled = entries
    without_sensitive: _core.Entries = rows, person, [], pooled and (pooled[0], [])
    rows, people, _ = _core.measure_classes(class_of_entry, without_sensitive, [], 1)
    return rows if people is None else people, rows


def _classes(quasi: list[str], part: pl.DataFrame) -> Factorized:
    return factorize(select_columns(part, quasi))


def _keys_of(classes: Factorized, quasi: list[str], part: pl.DataFrame) -> pl.DataFrame:
    return only_rows(select_columns(part, quasi), classes.firsts())


def _number_people(number: int, part: pl.DataFrame) -> pl.DataFrame:
    """Gives each person a number that no other partition uses. All nulls are one person."""
    local = pl.Series(PERSON, factorize([part[PERSON]]).group_ids, pl.UInt64)
    return part.with_columns(local + (number << 32))


def _pool_people(
    quasi: list[str], sensitive: list[SensitiveAttribute], witnesses: int, part: pl.DataFrame
) -> pl.DataFrame:
    """Turns people into amounts that add up. Only the witnesses to each value keep their number."""
    ids, entries = _classes(quasi, part).group_ids, core_entries(sensitive, part)
    people, weights, is_witness = _core.pool_people(ids, entries, witnesses)
    return select_columns(part, [*quasi, *(each.key for each in sensitive), ROWS]).with_columns(
        part[PERSON].set(pl.Series(~is_witness), None),
        pl.Series(_PEOPLE, people),
        *(pl.Series(f"weight of {s.key}", w) for s, w in zip(sensitive, weights, strict=True)),
    )
