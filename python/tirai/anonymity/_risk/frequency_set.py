"""A table in parts, rolled up, and the measures of its classes.

Rows add up across parts, and people do not. So with a person, all their entries are first put in
one part, where they become counts and weights that do add up.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize, index_of, physical, within_class
from tirai._columns.frames import select_columns
from tirai._columns.sanitize import only_rows
from tirai._engine.ops import ROWS, distinct, repartition_counts
from tirai._engine.table import PartitionedTable
from tirai.anonymity._risk.rollup import NO_ROWS, Worst
from tirai.anonymity._risk.sensitive import NULL, code_sensitive

PERSON, SIZE = "person", "size"
_WITNESS = "witness"
Weights = NDArray[np.uint64]


@dataclass(frozen=True)
class Secret:
    """A sensitive column. Its cells are codes below `values`, or `NULL`."""

    name: str
    values: int
    ordered: bool

    def field(self, measure: str) -> str:
        return f"{measure} of {self.name}"


@dataclass(frozen=True)
class Tallied:
    """`entries` has the columns in `quasi`, those of `secrets`, perhaps `PERSON`, and `ROWS`.

    Entries of one person, or without people those of one class, share a part.
    """

    entries: PartitionedTable
    quasi: list[str]
    secrets: list[Secret]
    by_person: bool

    @classmethod
    def of(
        cls,
        parts: PartitionedTable,
        quasi: Sequence[str],
        sensitive: Sequence[tuple[str, str, bool | None]],
        person: str | None,
    ) -> "Tallied":
        """Takes each sensitive column's name in `parts` and to the user, and if it is ordered."""
        keys = quasi_keys(len(quasi))
        secrets = [Secret(f"secret {at}", 0, False) for at in range(len(sensitive))]
        own = [*keys, *(secret.name for secret in secrets), *[PERSON] * (person is not None)]
        theirs = [*quasi, *(each[0] for each in sensitive), *[person or ""] * (person is not None)]
        named = parts.map(
            lambda part: pl.DataFrame(dict(zip(own, map(part.get_column, theirs), strict=True)))
        )
        entries = repartition_counts(named, own, keys if person is None else [PERSON])

        known = {}
        for at, (_, name, declared) in enumerate(sensitive):
            column = secrets[at].name
            values = distinct(entries.columns([column, ROWS]), [column])[column]
            codes, ordered = code_sensitive(values.alias(name), declared)
            known[column] = values, codes
            secrets[at] = Secret(column, len(np.unique(codes[codes != NULL])), ordered)

        def coded(part: pl.DataFrame) -> pl.DataFrame:
            return part.with_columns(
                pl.Series(column, codes[index_of([values], [part[column]])])
                for column, (values, codes) in known.items()
            )

        return cls(
            entries.map(coded).persist() if known else entries, keys, secrets, person is not None
        )

    def keys(self) -> list[str]:
        return [*self.quasi, *(secret.name for secret in self.secrets), *[PERSON] * self.by_person]

    def coarsened(self, change: Callable[[pl.DataFrame], list[pl.Series]], count: int) -> "Tallied":
        """The table in which `change` of each part gives its `count` quasi-identifiers."""
        quasi, others = quasi_keys(count), [*self.keys()[len(self.quasi) :], ROWS]

        def changed(part: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame(dict(zip(quasi, change(part), strict=True))).hstack(
                select_columns(part, others)
            )

        table = replace(self, entries=self.entries.map(changed), quasi=quasi)
        if self.by_person:
            return table
        return replace(table, entries=repartition_counts(table.entries, table.keys(), quasi))

    def references(self) -> list[Weights]:
        """For each sensitive column, the weight of each value in the whole table, and of null."""

        def of_part(secret: Secret, part: pl.DataFrame) -> Weights:
            weights = _shares(part, [], secret)[0] if by_person else part[ROWS].to_numpy()
            sums = np.zeros(secret.values + 1, np.uint64)
            np.add.at(sums, np.minimum(part[secret.name].to_numpy(), secret.values), weights)
            return sums

        by_person = self.by_person
        return [self.entries.sum(partial(of_part, secret)) for secret in self.secrets]

    def census(self) -> Counter[int]:
        """How many classes have each number of rows. Takes a table without people."""
        quasi = self.quasi

        def of_part(part: pl.DataFrame) -> Counter[int]:
            keys, rows = select_columns(part, quasi), part[ROWS].to_numpy()
            if rows.max(initial=1) == 1:
                return Counter(dict(_core.census(physical(keys))))
            return count_sizes(pl.DataFrame({SIZE: factorize(keys).sum(rows)}))

        return self.entries.sum(of_part)

    def classes(self, c: float = 1, enough: int = 0, keyed: bool = True) -> PartitionedTable:
        """For each class: its `SIZE` and `ROWS`, if `keyed` its key, and each secret's fields.

        With people, an l of `enough` or more may be given as less than it is, but not under that.
        """
        entries, quasi, secrets = self.entries, self.quasi, self.secrets
        references = self.references()
        if self.by_person:
            weighed = entries.map_numbered(partial(_weighed, quasi, secrets, enough))
            entries = repartition_counts(
                weighed, [*quasi, *(s.name for s in secrets), _WITNESS], quasi
            )
        return entries.map(partial(_measured, quasi, secrets, references, c, enough, keyed))

    def measure(self, c: float, keyed: bool) -> tuple[PartitionedTable, list[Worst]]:
        """The classes, and the worst of them for each sensitive column, exactly."""
        enough, secrets = 8, self.secrets
        while True:
            found = self.classes(c, enough, keyed)
            if not secrets:
                return found, []
            found = found.persist()
            if not found.height():
                raise InvalidValue(NO_ROWS)
            least = found.fold(_extremes, lambda a, b: _extremes(pl.concat([a, b]))).row(
                0, named=True
            )
            fields = [
                [least[s.field(m)] for m in ("l", "entropy", "recursive", "t")] for s in secrets
            ]
            exact = (
                least[s.field("l")] < enough or least[s.field("l")] == least[s.field("values")]
                for s in secrets
            )
            if all(exact):
                return found, [Worst(*each) for each in fields]
            enough *= 8


def count_sizes(found: pl.DataFrame, amount: str | None = None) -> Counter[int]:
    """For each `SIZE`, the classes that have it, or the sum of their `amount`."""
    sizes = factorize([found[SIZE]])
    totals = sizes.sizes if amount is None else sizes.sum(found[amount].to_numpy())
    return Counter(dict(zip(found[SIZE].gather(sizes.first_rows), totals.tolist(), strict=True)))


def quasi_keys(count: int) -> list[str]:
    return [f"quasi {at}" for at in range(count)]


def _extremes(found: pl.DataFrame) -> pl.DataFrame:
    return found.select(
        pl.col("^t of .*$").max(), pl.col("^(l|values|entropy|recursive) of .*$").min()
    )


def _shares(
    part: pl.DataFrame, quasi: list[str], secret: Secret
) -> tuple[Weights, NDArray[np.uint32]]:
    """Spreads each person in a class over their values. Also gives the entries with a share."""
    rows, own = part[ROWS].to_numpy(), factorize(select_columns(part, [*quasi, PERSON]))
    links = factorize([pl.Series(own.group_ids), part[secret.name]])
    whole = own.sum(rows)[own.group_ids[links.first_rows]]
    weights = np.zeros(part.height, np.uint64)
    weights[links.first_rows] = (np.uint64(_core.PERSON) * links.sum(rows) + whole // 2) // whole
    return weights, links.first_rows


def _weighed(
    quasi: list[str], secrets: list[Secret], enough: int, number: int, part: pl.DataFrame
) -> pl.DataFrame:
    """Entries without their person, but for `enough` witnesses to each value in each class.

    A value that so many people have can be credited to one of them, whoever the others are credited
    to. So up to `enough`, a matching of the witnesses is as large as one of all people.
    """
    amounts = [
        part[ROWS],
        pl.Series(SIZE, factorize(select_columns(part, [*quasi, PERSON])).firsts(), pl.UInt64),
    ]
    witnesses = np.zeros(part.height, np.uint64)
    for secret in secrets:
        weights, links = _shares(part, quasi, secret)
        amounts.append(pl.Series(secret.field("weight"), weights))
        if enough:
            cells = factorize(select_columns(part, [*quasi, secret.name])).group_ids
            witnesses[links[within_class(cells[links]) < enough]] = 1
    if witnesses.any():
        witnesses *= factorize([part[PERSON]]).group_ids + np.uint64((number << 32) + 1)
    keys = select_columns(part, [*quasi, *(secret.name for secret in secrets)])
    return keys.hstack([pl.Series(_WITNESS, witnesses), *amounts])


def _measured(
    quasi: list[str],
    secrets: list[Secret],
    references: list[Weights],
    c: float,
    enough: int,
    keyed: bool,
    part: pl.DataFrame,
) -> pl.DataFrame:
    found, by_person = factorize(select_columns(part, quasi)), _WITNESS in part
    rows = found.sum(part[ROWS].to_numpy())
    sizes = found.sum(part[SIZE].to_numpy()) if by_person else rows
    fields: dict[str, object] = {SIZE: sizes, ROWS: rows}
    for secret, reference in zip(secrets, references, strict=True):
        codes = part[secret.name].to_numpy()
        weights = part[secret.field("weight") if by_person else ROWS].to_numpy()
        listed = np.append(np.arange(secret.values, dtype=np.uint32), np.uint32(NULL))
        values, entropy, recursive, t = _core.profiles(
            found.group_ids, len(rows), (codes, weights), (listed, reference), secret.ordered, c
        )
        l = values
        if by_person and enough and part.height:
            shown = (part[_WITNESS] > 0).to_numpy()
            people = factorize([part[_WITNESS].filter(shown)]).group_ids
            links = _core.Entries(np.ones(len(people), np.uint32), people, [(codes[shown], False)])
            l = links.matched(found.group_ids[shown], len(rows), NULL)
        measures = {"values": values, "l": l, "t": t}
        measures |= {"entropy": np.minimum(entropy, l), "recursive": np.minimum(recursive, l)}
        fields |= {secret.field(measure): each for measure, each in measures.items()}
    table = pl.DataFrame(fields)
    return only_rows(select_columns(part, quasi), found.firsts()).hstack(table) if keyed else table
