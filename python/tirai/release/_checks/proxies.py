"""Finds proxy attributes: released columns that give away one which the policy protects.

A large table is examined on a fixed sample, but its free text is always read whole.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import frame_from_series
from tirai._columns.giveaways import (
    EXAMINED,
    ExaminedColumn,
    Numbers,
    beyond_chance,
    examine,
    fewest_repeats,
    matches,
    may_infer,
)
from tirai._columns.sanitize import compact
from tirai._columns.text import to_text
from tirai._engine.table import PartitionedTable
from tirai._relational.links import join
from tirai._relational.table import KEPT, PERSON, ROW_ID, Columns, pick, scramble
from tirai.identity import KINDS
from tirai.release._policy.columns import AS_WRITTEN, COMPARABLE, REDACTED
from tirai.release._policy.wording import names
from tirai.release._steps.dates import instants
from tirai.release._steps.products import Microdata, without_dictionary
from tirai.release._steps.rows import Rows, as_spelled

_DATES = ("date", "birth_date")
# The actions whose secrets can be inferred. That of a kept column is its amount before rounding.
_INFERRED = ("drop", *AS_WRITTEN)

# The person of a row or, where each row counts as one, its ID.
WHO = "who"


@dataclass(frozen=True)
class ProxyAttribute:
    """`how` is "repeats", "predicts" or "tracks". `by` has the people of each (table, column)."""

    table: str
    column: str
    kind: str
    how: str
    by: dict[tuple[str, str], int]
    people: int

    @property
    def finding(self) -> str:
        by = names(f"{table}.{column}" for table, column in self.by)
        verb = {"repeats": "repeat", "predicts": "predict", "tracks": "closely follow"}[self.how]
        people = f"{self.people:,} {'person' if self.people == 1 else 'people'}"
        ending = "s" * (len(self.by) == 1)
        return f"{by} {verb}{ending} {self.table}.{self.column} for {people}."


@dataclass(frozen=True)
class StoredColumn(ExaminedColumn):
    """An examined column, with its place in the release and what the policy does to it."""

    table: str
    stored: str
    action: str

    @cached_property
    def days(self) -> pl.Series | None:
        dated = self.kind in _DATES and not self.cells.dtype.is_numeric()
        return instants(self.cells).dt.date() if dated else None


def find_proxies(products: list[Microdata], tables: dict[str, Rows]) -> list[ProxyAttribute]:
    found: dict[tuple[str, str, str], dict[tuple[str, str], pl.Series]] = defaultdict(dict)
    secrets = {rows: _secrets(rows) for rows in tables.values()}
    # The tables in which a linked one finds more secrets of each row's person.
    of_people = [rows for rows in secrets if secrets[rows] and _has_a_row_a_person(rows)]
    samples = [(product, _sample(product, secrets[product.rows])) for product in products]
    sampled = [sample[PERSON] for product, sample in samples if product.rows.is_linked]
    looked_up = [
        _LookedUp(rows, secrets[rows], pl.concat(sampled)) for rows in of_people if sampled
    ]
    for product, sample in samples:
        others = [
            each for each in looked_up if product.rows.is_linked and each.rows is not product.rows
        ]
        for column, secret, how, who in _hits(product, sample, secrets[product.rows], others):
            people = to_text(who.unique())
            found[secret.table, secret.cells.name, how][product.name, column.cells.name] = people
    return [
        ProxyAttribute(
            *(table, column, tables[table].kinds[column], how),
            {place: len(people) for place, people in by.items()},
            pl.concat(by.values()).n_unique(),
        )
        for (table, column, how), by in found.items()
    ]


class _LookedUp:
    """The secrets that a table has of some people, which all tables that are linked to it share."""

    def __init__(self, rows: Rows, secrets: dict[str, StoredColumn], people: pl.Series) -> None:
        self.rows, self.secrets = rows, secrets
        wanted = pl.col(PERSON).is_in(people.drop_nulls().unique().implode())
        found = _collected(rows.read(_stored(secrets) | {PERSON: PERSON}, wanted))
        # The last row is that of whoever the table lacks.
        self._people, self.cells = (
            found[PERSON],
            found.drop(PERSON).vstack(found.drop(PERSON).clear(1)),
        )
        self.columns = _filled(rows, secrets, self.cells)

    def places(self, people: pl.Series) -> Numbers:
        return index_of([self._people], [people])


def _shown(product: Microdata) -> dict[str, StoredColumn]:
    rows, released = product.rows, product.columns
    redacted = (n for n in rows.table.named("redact") if not product.schema[n].is_nested())
    shown = [*filter(released.get, rows.table.named(*COMPARABLE)), *redacted]
    return _describe(rows, pick(released, shown))


def _read(rows: Rows, columns: dict[str, StoredColumn], where: pl.Expr) -> PartitionedTable:
    whose = {ROW_ID: ROW_ID, WHO: _person(rows) or ROW_ID}
    return rows.read(_stored(columns) | whose | ({PERSON: PERSON} if rows.is_linked else {}), where)


def _as_text(part: pl.DataFrame) -> pl.DataFrame:
    return frame_from_series(map(without_dictionary, part))


def _collected(parts: PartitionedTable) -> pl.DataFrame:
    return parts.map(_as_text).map(compact).collect()


def _filled(
    rows: Rows, columns: dict[str, StoredColumn], cells: pl.DataFrame
) -> list[StoredColumn]:
    return [
        c.filled(as_spelled(rows.table, cells[[tag]]).to_series()) for tag, c in columns.items()
    ]


def _sample(product: Microdata, secrets: dict[str, StoredColumn]) -> pl.DataFrame:
    """The table's own secrets, and the columns that it shows but for free text, in some rows."""
    rows, short = product.rows, {t: c for t, c in _shown(product).items() if c.kind != "free_text"}
    examined = rows.sample(KEPT, EXAMINED, by_person=_person(rows) is not None)
    sample = _collected(_read(rows, short | secrets, examined)).sort(ROW_ID)
    # Mixed, since each row is also compared with the secret of the one half the sample away.
    return sample[np.random.default_rng(0).permutation(sample.height)]


def _hits(
    product: Microdata, sample: pl.DataFrame, own: dict[str, StoredColumn], others: list[_LookedUp]
) -> Iterator[tuple[StoredColumn, StoredColumn, str, pl.Series]]:
    """Each column that gives a secret away, how, and for which people."""
    rows, shown = product.rows, _shown(product)
    if not (shown and (own or others) and product.height):
        return
    prose = {tag: column for tag, column in shown.items() if column.kind == "free_text"}
    short = _filled(rows, {tag: each for tag, each in shown.items() if tag not in prose}, sample)
    places = {other: other.places(sample[PERSON]) for other in others}
    known = _filled(rows, own, sample)
    known += (column.taken(at) for other, at in places.items() for column in other.columns)
    people = factorize([sample[WHO]]).group_ids
    # An identifier is given away only by its own words.
    is_fact = [each.action in _INFERRED and KINDS[each.kind].role != "identifier" for each in known]
    inferred = np.zeros((len(short), len(known)), bool)
    inferred[:, np.flatnonzero(is_fact)] = may_infer(short, list(compress(known, is_fact)), people)
    for column, row in zip(short, inferred, strict=True):
        for secret, by_inference in zip(known, row, strict=True):
            if may_give_away(column, secret) and (
                hit := examine(column, secret, people, by_inference)
            ):
                yield column, secret, hit[0], sample[WHO].filter(hit[1])
    if not prose:
        return
    parts, secrets = _read(rows, prose | own, KEPT), dict(own)
    for other, at in places.items():
        theirs = other.rows.read(_stored(other.secrets) | {PERSON: PERSON})
        theirs = join(theirs, parts.columns([PERSON]), [PERSON], "semi")
        parts, secrets = join(parts, theirs, [PERSON], "left"), secrets | other.secrets
        sample = sample.hstack(other.cells[at])
    for column, secret, who in repeated_in_prose(parts.map(_as_text), prose, secrets, sample):
        yield column, secret, "repeats", who


def _describe(rows: Rows, columns: Columns) -> dict[str, StoredColumn]:
    """Columns without their rows, under tags that are distinct across tables."""
    actions = {name: rows.table.columns[name].action for name in rows.listed}
    return {
        f"{rows.name} {stored}": StoredColumn(
            pl.Series(name), rows.kinds[name], rows.name, stored, actions.get(name, "drop")
        )
        for name, stored in columns.items()
    }


def _stored(tagged: dict[str, StoredColumn]) -> dict[str, str]:
    return {tag: column.stored for tag, column in tagged.items()}


def _person(rows: Rows) -> str | None:
    """`None` where each row counts as a person."""
    if rows.is_linked and not rows.count(KEPT & pl.col(PERSON).is_null()):
        return PERSON
    return rows.repeated_person


def _has_a_row_a_person(rows: Rows) -> bool:
    is_personal = rows.is_linked and rows.table.person and rows.height
    return bool(is_personal and rows.repeated_person is None)


def _secrets(rows: Rows) -> dict[str, StoredColumn]:
    """The protected columns. One date of an event gives away another, so a dropped one is not."""

    def is_protected(name: str) -> bool:
        if name in rows.listed:
            column = rows.table.columns[name]
            return column.coarsens or column.action not in ("keep", "sensitive", *REDACTED)
        kind, dtype = rows.kinds[name], rows.schema[rows.source[name]]
        dull = kind == "other" or (kind == "date" and rows.repeated_person is not None)
        return not (dull or dtype.is_nested() or dtype == pl.Object)

    return _describe(rows, pick(rows.source, filter(is_protected, rows.source)))


def may_give_away(column: StoredColumn, secret: StoredColumn) -> bool:
    """A quasi-identifier is under k, so it can only give away what is not released at all."""
    itself = column.cells.name == secret.cells.name
    return column.table != secret.table or not (itself or column.action == secret.action == "quasi")


def repeated_in_prose(
    parts: PartitionedTable,
    prose: dict[str, StoredColumn],
    secrets: dict[str, StoredColumn],
    sample: pl.DataFrame,
) -> Iterator[tuple[StoredColumn, StoredColumn, pl.Series]]:
    """Each text and secret that meet far more often than that text and one from the `sample`.

    The keys of `prose` and `secrets` name columns of `parts`, which also have `ROW_ID` and `WHO`.
    """
    pairs = [(a, b) for a in prose for b in secrets if may_give_away(prose[a], secrets[b])]
    elsewhere = {tag: secret.filled(sample[tag]).revealing_words for tag, secret in secrets.items()}
    strangers = sample[WHO]
    # The row of the sample that each row is compared with.
    stranger = scramble(pl.col(ROW_ID)).cast(pl.UInt64) * len(strangers) // 2**32

    def counted(part: pl.DataFrame) -> list[tuple[NDArray[np.int64], pl.Series]]:
        filled = {tag: each.filled(part[tag]) for tag, each in (prose | secrets).items()}
        others, found = part.select(stranger).to_series(), []
        apart = part[WHO].ne_missing(strangers.gather(others)).to_numpy()
        for text, secret in pairs:
            ours, theirs = filled[text].words, filled[secret].revealing_words
            hits = matches(ours, theirs)
            by_chance = matches(ours, elsewhere[secret].gather(others)) & apart
            # Only a short secret is met by accident.
            short = (theirs.str.len_chars() < 10).sum()
            counts = np.array([part.height, hits.sum(), by_chance.sum(), short])
            found.append((counts, compact(part[WHO].filter(hits).unique())))
        return found

    by_pair = zip(*parts.each(counted), strict=True) if pairs else []
    for (text, secret), found in zip(pairs, by_pair, strict=True):
        rows, hits, by_chance, short = np.sum([counts for counts, _ in found], 0)
        least = fewest_repeats(rows) if short and secrets[secret].kind != "name" else 1
        if beyond_chance(hits, by_chance, least):
            yield prose[text], secrets[secret], pl.concat(people for _, people in found)
