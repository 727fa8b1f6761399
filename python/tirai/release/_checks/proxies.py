"""Finds proxy attributes: released columns that give away one which the policy protects."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, is_ordered
from tirai._columns.sanitize import compact
from tirai._columns.text import infer_dtype, to_text
from tirai._engine.table import PartitionedTable
from tirai._relational.links import join
from tirai._relational.table import KEPT, PERSON, ROW_ID, Columns, pick, scramble
from tirai.identity import KINDS
from tirai.release._policy.columns import COMPARABLE
from tirai.release._policy.wording import names
from tirai.release._steps.dates import instants
from tirai.release._steps.products import Microdata, without_dictionary
from tirai.release._steps.rows import Rows, as_spelled

# Larger tables are examined on a fixed sample. Free text is always read whole.
EXAMINED = 30_000

_DATES = ("date", "birth_date")

Mask = NDArray[np.bool_]
Numbers = NDArray[np.uint32]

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
class ExaminedColumn:
    """A column at the rows that are examined, in each form that a test reads."""

    table: str
    stored: str
    action: str
    kind: str
    cells: pl.Series

    def filled(self, cells: pl.Series) -> "ExaminedColumn":
        return replace(self, cells=cells.alias(self.cells.name))

    @cached_property
    def codes(self) -> Numbers:
        return factorize([self.cells]).group_ids

    @cached_property
    def present(self) -> Mask:
        return self.cells.is_not_null().to_numpy()

    @cached_property
    def days(self) -> pl.Series | None:
        dated = self.kind in _DATES and not self.cells.dtype.is_numeric()
        return instants(self.cells).dt.date() if dated else None

    @cached_property
    def words(self) -> pl.Series:
        """With a space on both sides of each word, so that only whole words are found in it."""
        plain = to_text(self.cells).str.to_lowercase().str.replace_all(r"[^\pL\pN]+", " ")
        return " " + plain.str.strip_chars() + " "

    @cached_property
    def revealing_words(self) -> pl.Series:
        """The words that would give a secret away. One word of a name is enough."""
        words = self.words.str.extract(r"( \S+ )$") if self.kind == "name" else self.words
        return words.set((words.str.len_chars() < 5).fill_null(False), None)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words.unique().str.extract_all(r"\S+").explode().drop_nulls())

    @cached_property
    def commonest(self) -> int:
        return int(np.bincount(self.codes[self.present]).max(initial=0))

    @cached_property
    def numbers(self) -> pl.Series | None:
        # The column may not even be released, so its spelling is no reason to stop.
        typed = infer_dtype(self.cells, strict=False)
        if not is_ordered(typed.dtype) or typed.n_unique() < 10:
            return None
        return typed.to_physical().cast(pl.Float64).fill_nan(None)


def find_proxies(products: list[Microdata], tables: dict[str, Rows]) -> list[ProxyAttribute]:
    found: dict[tuple[str, str, str], dict[tuple[str, str], pl.Series]] = defaultdict(dict)
    for product in products:
        for column, secret, how, who in _hits(product, tables):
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


def _hits(
    product: Microdata, tables: dict[str, Rows]
) -> Iterator[tuple[ExaminedColumn, ExaminedColumn, str, pl.Series]]:
    """Each column that gives a secret away, how, and for which people."""
    rows, released = product.rows, product.columns
    shown = _describe(rows, pick(released, filter(released.get, rows.table.named(*COMPARABLE))))
    # The raw, protected cells of each row, and of its person's row in other tables.
    others = [each for each in tables.values() if each is not rows and _is_looked_up(rows, each)]
    secrets = {tag: c for each in (rows, *others) for tag, c in _secrets(each).items()}
    if not (shown and secrets and product.height):
        return
    person = _person(rows)

    def read(columns: dict[str, ExaminedColumn], where: pl.Expr) -> PartitionedTable:
        own = _stored(columns | _secrets(rows)) | {ROW_ID: ROW_ID, WHO: person or ROW_ID}
        parts = rows.read(own | {PERSON: PERSON} if others else own, where)
        for other in others:
            theirs = other.read(_stored(_secrets(other)) | {PERSON: PERSON})
            theirs = join(theirs, parts.columns([PERSON]), [PERSON], "semi")
            parts = join(parts, theirs, [PERSON], "left")
        return parts.map(lambda part: frame_from_series(map(without_dictionary, part)))

    prose = {tag: column for tag, column in shown.items() if column.kind == "free_text"}
    short = {tag: column for tag, column in shown.items() if tag not in prose}
    examined = read(short, rows.sample(KEPT, EXAMINED, by_person=person is not None))
    sample = examined.map(compact).collect().sort(ROW_ID)
    # Mixed, since each row is also compared with the secret of the one half the sample away.
    sample = sample[np.random.default_rng(0).permutation(sample.height)]
    people = factorize([sample[WHO]]).group_ids

    def fill(tag: str, column: ExaminedColumn) -> ExaminedColumn:
        return column.filled(as_spelled(tables[column.table].table, sample[[tag]]).to_series())

    known = list(starmap(fill, secrets.items()))
    for column in starmap(fill, short.items()):
        for secret in known:
            if hit := _examine(column, secret, people):
                yield column, secret, hit[0], sample[WHO].filter(hit[1])
    if prose:
        for column, secret, who in repeated_in_prose(read(prose, KEPT), prose, secrets, sample):
            yield column, secret, "repeats", who


def _describe(rows: Rows, columns: Columns) -> dict[str, ExaminedColumn]:
    """Columns without their rows, under tags that are distinct across tables."""
    actions = {name: rows.table.columns[name].action for name in rows.listed}
    return {
        f"{rows.name} {stored}": ExaminedColumn(
            rows.name, stored, actions.get(name, "drop"), rows.kinds[name], pl.Series(name)
        )
        for name, stored in columns.items()
    }


def _stored(tagged: dict[str, ExaminedColumn]) -> dict[str, str]:
    return {tag: column.stored for tag, column in tagged.items()}


def _person(rows: Rows) -> str | None:
    """`None` where each row counts as a person."""
    if rows.is_linked and not rows.count(KEPT & pl.col(PERSON).is_null()):
        return PERSON
    return rows.repeated_person


def _is_looked_up(rows: Rows, other: Rows) -> bool:
    linked = rows.is_linked and other.is_linked and other.table.person and other.height
    return bool(linked and other.repeated_person is None and _secrets(other))


def _secrets(rows: Rows) -> dict[str, ExaminedColumn]:
    """The protected columns. One date of an event gives away another, so a dropped one is not."""

    def is_protected(name: str) -> bool:
        if name in rows.listed:
            return rows.table.columns[name].action not in ("keep", "sensitive")
        kind, dtype = rows.kinds[name], rows.schema[rows.source[name]]
        dull = kind == "other" or (kind == "date" and rows.repeated_person is not None)
        return not (dull or dtype.is_nested() or dtype == pl.Object)

    return _describe(rows, pick(rows.source, filter(is_protected, rows.source)))


def may_give_away(column: ExaminedColumn, secret: ExaminedColumn) -> bool:
    """A quasi-identifier is under k, so it can only give away what is not released at all."""
    itself = column.cells.name == secret.cells.name
    return column.table != secret.table or not (itself or column.action == secret.action == "quasi")


def _examine(
    column: ExaminedColumn, secret: ExaminedColumn, people: Numbers
) -> tuple[str, Mask] | None:
    """For any column but free text."""
    if not may_give_away(column, secret):
        return None
    tests = {"repeats": _repeats}
    if secret.action in ("quasi", "drop") and KINDS[secret.kind].role != "identifier":
        tests |= {"predicts": _predicts, "tracks": _tracks}
    hits = ((how, test(column, secret, people)) for how, test in tests.items())
    return next(((how, rows) for how, rows in hits if rows is not None and rows.any()), None)


def _repeats(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """The same day, or the same words, far more often than beside another person's secret."""
    if column.days is not None and secret.days is not None:
        ours, theirs, least = column.days, secret.days, 2
    elif column.vocabulary.isdisjoint(secret.vocabulary):
        return None
    else:
        ours, theirs, least = column.words, secret.revealing_words, fewest_repeats(len(people))
    hits = matches(ours, theirs)
    if hits.sum() < least:
        return None
    others = np.roll(np.arange(len(people)), len(people) // 2)
    by_chance = (matches(ours, theirs.gather(others)) & (people != people[others])).sum()
    return hits if beyond_chance(int(hits.sum()), int(by_chance), least) else None


def matches(ours: pl.Series, theirs: pl.Series) -> Mask:
    one, other = pl.col("ours"), pl.col("theirs")
    same = one == other if ours.dtype == pl.Date else one.str.contains(other, literal=True)
    both = pl.DataFrame({"ours": ours, "theirs": theirs})
    return both.select(same.fill_null(False)).to_series().to_numpy()


def fewest_repeats(rows: int) -> int:
    """Of words that could also meet by accident."""
    return max(4, rows // 2000)


def beyond_chance(hits: int, by_chance: int, least: int) -> bool:
    return hits >= least + 3 * by_chance


def _predicts(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """Values under which nearly everyone has one secret, for at least a twentieth of the people.

    By Chernoff's bound, chance alone flags a pair of columns less than once in 10,000.
    """
    rows = np.flatnonzero(column.present & secret.present)
    if not len(rows) or min(column.commonest, secret.commonest) < 5:
        return None
    rows = _one_of_each(rows, people, column.codes, secret.codes)
    ours, theirs = column.codes[rows], secret.codes[rows]
    pairs = factorize([pl.Series(ours), pl.Series(theirs)])
    size = np.bincount(ours)[ours[pairs.first_rows]]
    # Rows without a value count here: a column that is filled for one sex only shows it.
    holders = _one_of_each(np.flatnonzero(secret.present), people, secret.codes)
    everyone = len(_one_of_each(holders, people))
    holding = np.bincount(secret.codes[holders])[theirs[pairs.first_rows]]
    usual = np.minimum(holding / everyone, 0.999)
    share = pairs.sizes / size
    telling = (size >= 5) & (share >= 0.95) & (usual <= 0.8)
    telling &= surprise(share, usual, size) > math.log(1e4 * len(size))
    hits = np.zeros(len(people), bool)
    hits[rows[telling[pairs.group_ids]]] = True
    return hits if 20 * len(np.unique(people[hits])) >= everyone else None


def surprise(share: Any, chance: Any, trials: Any) -> Any:
    """By Chernoff's bound, so large a share of hits has a probability of at most exp(-surprise)."""
    chance = np.minimum(chance, 1 - 1e-9)
    share = np.clip(share, chance, 1 - 1e-9)
    divergence = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return trials * divergence


def _one_of_each(rows: NDArray[np.intp], *columns: Numbers) -> NDArray[np.intp]:
    return rows[factorize(pl.Series(column[rows]) for column in columns).first_rows]


def _tracks(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """Two orders that nearly agree, as those of an age and a birth date do."""
    if column.numbers is None or secret.numbers is None:
        return None
    both = pl.DataFrame({"a": column.numbers, "b": secret.numbers})
    rows = both.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    if len(np.unique(people[rows])) < 20:
        return None
    agreement = both.drop_nulls().select(pl.corr("a", "b", method="spearman")).item()
    return rows if abs(agreement or 0) >= 0.95 else None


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
