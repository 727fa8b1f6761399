"""Finds free text that repeats a secret of its own person, in every row."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from tirai._columns.sanitize import compact
from tirai._engine.table import PartitionedTable
from tirai._relational.table import ROW_ID, scramble
from tirai.release._checks.dependence import (
    ExaminedColumn,
    beyond_chance,
    fewest_repeats,
    matches,
    may_give_away,
)

# The person of a row or, where each row counts as one, its ID.
WHO = "who"


class _Repeats(NamedTuple):
    rows: int
    hits: int
    by_chance: int
    # Whether every secret is so long that one hit is no accident.
    long: bool
    people: list[pl.Series]

    def plus(self, other: "_Repeats") -> "_Repeats":
        rows, hits, by_chance = (a + b for a, b in zip(self[:3], other[:3], strict=True))
        return _Repeats(rows, hits, by_chance, self.long and other.long, self.people + other.people)


def repeated_in_prose(
    parts: PartitionedTable,
    prose: dict[str, ExaminedColumn],
    secrets: dict[str, ExaminedColumn],
    sample: pl.DataFrame,
) -> Iterator[tuple[ExaminedColumn, ExaminedColumn, pl.Series]]:
    """Each text and secret that meet far more often than that text and one from the `sample`.

    The keys of `prose` and `secrets` name columns of `parts`, which also have `ROW_ID` and `WHO`.
    """
    pairs = [(a, b) for a in prose for b in secrets if may_give_away(prose[a], secrets[b])]
    elsewhere = {tag: secret.filled(sample[tag]).revealing_words for tag, secret in secrets.items()}
    strangers = sample[WHO]
    # The row of the sample that each row is compared with.
    stranger = scramble(pl.col(ROW_ID)).cast(pl.UInt64) * len(strangers) // 2**32

    def counted(part: pl.DataFrame) -> list[_Repeats]:
        filled = {tag: each.filled(part[tag]) for tag, each in (prose | secrets).items()}
        others, found = part.select(stranger).to_series(), []
        apart = part[WHO].ne_missing(strangers.gather(others)).to_numpy()
        for text, secret in pairs:
            ours, theirs = filled[text].words, filled[secret].revealing_words
            hits = matches(ours, theirs)
            by_chance = matches(ours, elsewhere[secret].gather(others)) & apart
            counts = part.height, int(hits.sum()), int(by_chance.sum())
            long = (theirs.str.len_chars() >= 10).all()
            found.append(_Repeats(*counts, long, [compact(part[WHO].filter(hits).unique())]))
        return found

    totals = parts.fold(counted, lambda a, b: list(map(_Repeats.plus, a, b))) if pairs else []
    for (text, secret), each in zip(pairs, totals, strict=True):
        least = 1 if secrets[secret].kind == "name" or each.long else fewest_repeats(each.rows)
        if beyond_chance(each.hits, each.by_chance, least):
            yield prose[text], secrets[secret], pl.concat(each.people)
