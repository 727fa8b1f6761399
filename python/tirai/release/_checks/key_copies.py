"""Finds released columns that hold the values of a key which the policy replaces.

The values may be other people's, as in `invited_by`, so they are compared as sets and not row by
row. Whole numbers meet by chance, and are judged against the numbers around them.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, to_text
from tirai._engine.table import PartitionedTable
from tirai._relational.table import ROW_ID
from tirai.identity import KINDS
from tirai.release._checks.column_names import names_a_quantity, points_to_someone
from tirai.release._policy.columns import AS_WRITTEN, PSEUDONYMS
from tirai.release._steps.products import Microdata
from tirai.release._steps.rows import Rows

# About this many cells of a column are examined, spread over all that are not null.
_EXAMINED = 10_000
# Multiples of the step between keys. The numbers that far from a cell show what chance would give.
_OFFSETS = (-7, -5, -3, -2, 2, 3, 5, 7)
# Chance passes this less than once in a million columns, by Chernoff's bound.
_SURPRISE = math.log(1e6)
# Ordinary words are names, streets and free text too, so those are not taken for keys.
_WORDS = ("name", "address", "free_text", "coordinate", "url")


class KeyCopy(NamedTuple):
    table: str
    column: str
    key_table: str
    key: str


def find_key_copies(products: list[Microdata], tables: dict[str, Rows]) -> list[KeyCopy]:
    keys = [(rows, name) for rows in tables.values() for name in _replaced_keys(rows, tables)]
    if not keys:
        return []
    shown = {
        (product.name, name): _terms(cells)
        for product in products
        for name, cells in _shown(product, tables)
    }
    found: dict[tuple[str, str], KeyCopy] = {}
    for rows, name in keys:
        for place in _holding(rows.read({name: rows.source[name]}), shown):
            found.setdefault(place, KeyCopy(*place, rows.name, name))
    return list(found.values())


def _replaced_keys(rows: Rows, tables: dict[str, Rows]) -> Iterator[str]:
    """Also the person's key if it is dropped. A foreign key has no values but its parent's."""
    table = rows.table
    for name in dict.fromkeys([*table.named(*PSEUDONYMS, "mask"), *filter(None, [table.person])]):
        kind = rows.kinds[name]
        kept = name in table.named(*AS_WRITTEN) and name in rows.listed
        is_key = kind == "other" or (KINDS[kind].role == "identifier" and kind not in _WORDS)
        parent, _, key = table.foreign_keys.get(name, ".").partition(".")
        inherited = parent and key in tables[parent].table.named(*PSEUDONYMS)
        if is_key and not (kept or inherited):
            yield name


def _shown(product: Microdata, tables: dict[str, Rows]) -> Iterator[tuple[str, pl.Series]]:
    """Some distinct cells of each column that is released as it is, but for keys that are kept."""
    rows, table, schema = product.rows, product.rows.table, product.schema
    references = [each for other in tables.values() for each in other.table.references()]
    own_keys = {key for _, parent, key in references if parent == product.name} | {
        column
        for column, parent, key in table.references()
        if key in tables[parent].table.named(*AS_WRITTEN)
    }
    partitions = len(rows.read({ROW_ID: ROW_ID}).heights())
    for name in table.named(*AS_WRITTEN):
        dtype = schema.get(name)
        if dtype is None or name in own_keys or not (dtype.is_numeric() or is_text(dtype)):
            continue
        cells = rows.read({"cells": product.columns[name]})
        if product.generalized and name in product.generalized.labels:
            cells = cells.map(lambda part: part.filter(factorize(part).firsts()))
        yield name, _sample(cells, _EXAMINED // partitions + 100)


def _sample(column: PartitionedTable, most: int) -> pl.Series:
    return pl.concat(column.each(lambda part: _some(part.to_series(), most)))


def _some(cells: pl.Series, most: int) -> pl.Series:
    cells = cells.drop_nulls()
    places = np.random.default_rng(0).choice(len(cells), min(len(cells), most), replace=False)
    return compact(to_text(cells.gather(np.sort(places))).unique())


class _Terms(NamedTuple):
    """The distinct cells of a column and the words in them, as numbers or else as text."""

    numbers: pl.Series
    texts: pl.Series


def _terms(cells: pl.Series) -> _Terms:
    cells = cells.str.strip_chars()
    # The digits of a fraction are no number of their own.
    prose = cells.filter(cells.cast(pl.Float64, strict=False).is_null())
    inside = (prose.str.extract_all(each).explode() for each in (r"[\pL\pN]+", r"[\w-]+"))
    terms = pl.concat([cells, *inside]).drop_nulls()
    numbers = _numbers(terms)
    return _Terms(numbers.drop_nulls().unique(), terms.filter(numbers.is_null()).unique())


def _numbers(cells: pl.Series) -> pl.Series:
    """Null for what is no whole number. A null among integers makes pandas write 7 as 7.0."""
    if not cells.dtype.is_integer():
        cells = to_text(cells).str.strip_suffix(".0")
    numbers = cells.cast(pl.Int64, strict=False)
    return numbers.set(~numbers.is_between(-(2**62), 2**62).fill_null(True), None)


def _holding(
    keys: PartitionedTable, shown: dict[tuple[str, str], _Terms]
) -> Iterator[tuple[str, str]]:
    sample = _sample(keys, 1000)
    numbers = _numbers(sample)
    if numbers.count():
        yield from _holding_numbers(keys, numbers.drop_nulls(), shown)
    if len(texts := sample.filter(numbers.is_null())):
        yield from _holding_texts(keys, texts, shown)


def _holding_texts(
    keys: PartitionedTable, sample: pl.Series, shown: dict[tuple[str, str], _Terms]
) -> Iterator[tuple[str, str]]:
    """One long key with a digit is no accident. Of words or short codes, half must be keys."""
    lengths = sample.str.len_chars()
    shortest, longest = _ends(lengths)
    least, most = max(shortest - 1, 1), longest + 1
    candidates = {
        place: terms.texts.filter(terms.texts.str.len_chars().is_between(least, most))
        for place, terms in shown.items()
    }
    spellings = pl.concat([sample.clear(), *candidates.values()])
    spellings = pl.concat([spellings, spellings.str.to_lowercase(), spellings.str.to_uppercase()])
    known = _among(keys, spellings.unique(), to_text).str.to_lowercase().implode()
    for place, texts in candidates.items():
        hits = texts.filter(texts.str.to_lowercase().is_in(known))
        telling = hits.str.contains(r"[0-9@]") & (hits.str.len_chars() >= 6)
        if telling.any() or len(hits) >= max(5, len(texts) / 2):
            yield place


def _holding_numbers(
    keys: PartitionedTable, sample: pl.Series, shown: dict[tuple[str, str], _Terms]
) -> Iterator[tuple[str, str]]:
    ends = pl.concat(keys.each(lambda part: _ends(_numbers(part.to_series())))).drop_nulls()
    low, high = (int(end) for end in _ends(ends))
    step = max(int(np.gcd.reduce(sample.to_numpy() - low)), 1)
    inside = {
        place: terms.numbers.filter(terms.numbers.is_between(low, high))
        for place, terms in shown.items()
    }
    around = {
        place: pl.concat([numbers + step * offset for offset in _OFFSETS])
        for place, numbers in inside.items()
    }
    wanted = pl.concat([sample.clear(), *inside.values(), *around.values()]).unique()
    known = _among(keys, wanted, _numbers).implode()
    for place, numbers in inside.items():
        hits = numbers.filter(numbers.is_in(known))
        if len(hits) < 3:
            continue
        near = around[place].filter(around[place].is_between(low, high))
        chance = (int(near.is_in(known).sum()) + 1) / (len(near) + 1)
        if _surprise(len(hits), len(numbers), chance) > _SURPRISE or _fill_the_range(
            hits, len(shown[place].numbers), low, high, place[1]
        ):
            yield place


def _surprise(hits: int, trials: int, chance: float) -> float:
    """At least so many hits have a probability of at most exp(-surprise)."""
    share = min(hits / trials, 1 - 1e-9)
    if share <= chance:
        return 0
    return trials * (
        share * math.log(share / chance) + (1 - share) * math.log((1 - share) / (1 - chance))
    )


def _fill_the_range(hits: pl.Series, distinct: int, low: int, high: int, name: str) -> bool:
    """For keys that are counted up without gaps, so that every number among them is one.

    Nearly all values must be keys. Ages and scores lie among the keys from 1 as well, so there the
    name must point to someone, or the values must start and stop just where the keys do.
    """
    if len(hits) < max(5, 0.9 * (distinct - 2)):
        return False
    first, last = (int(end) for end in _ends(hits))
    span = (last - first) / (high - low)
    if low > 200:
        # The further from zero the keys start, the less likely an amount is to lie among them.
        spans = span >= (0.5 if 2 * low > high - low else 0.95)
    else:
        # Many scales end at a hundred.
        is_exact = span >= 0.95 and len(hits) >= max(20, distinct - 2)
        spans = is_exact and high > 101 and not names_a_quantity(name)
    return spans or points_to_someone(name)


def _ends(numbers: pl.Series) -> pl.Series:
    return pl.Series([numbers.min(), numbers.max()], dtype=pl.Int64)


def _among(
    keys: PartitionedTable, wanted: pl.Series, read: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Those of `wanted` that are keys. Mostly none could be, and then no key is read."""

    def found(part: pl.DataFrame) -> pl.Series:
        cells = read(part.to_series()).to_frame("key").lazy()
        return cells.filter(pl.col("key").is_in(wanted.implode())).unique().collect().to_series()

    return pl.concat(keys.each(found)) if len(wanted) else wanted
