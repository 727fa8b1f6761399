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
from tirai._columns.giveaways import surprise
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, to_text
from tirai._engine.table import PartitionedTable
from tirai._relational.table import ROW_ID
from tirai.identity import KINDS
from tirai.release._checks.column_names import names_a_quantity, points_to_someone
from tirai.release._policy.columns import AS_WRITTEN, PSEUDONYMS
from tirai.release._steps.products import Microdata
from tirai.release._steps.rows import Rows, referred_keys

# About this many cells of a column are examined, spread over all that are not null.
_EXAMINED = 10_000
# Multiples of the step between keys. The numbers that far from a cell show what chance would give.
_OFFSETS = (-7, -5, -3, -2, 2, 3, 5, 7)
# Chance passes this less than once in a million columns, by Chernoff's bound.
_SURPRISE = math.log(1e6)
# Ordinary words are names, streets and free text too, so those are not taken for keys.
_WORDS = ("name", "address", "free_text", "coordinate", "url")

# A released table and column.
Place = tuple[str, str]


class KeyCopy(NamedTuple):
    table: str
    column: str
    key_table: str
    key: str


def find_key_copies(products: list[Microdata], tables: dict[str, Rows]) -> list[KeyCopy]:
    replaced = [(rows, key) for rows in tables.values() for key in _replaced(rows, tables)]
    if not replaced:
        return []
    numbers, texts = {}, {}
    for product in products:
        for name, cells in _shown(product, tables):
            numbers[product.name, name], texts[product.name, name] = _split(_terms(cells))
    found: dict[Place, KeyCopy] = {}
    for rows, name in replaced:
        keys = rows.read({name: rows.source[name]})
        whole, spelled = _split(_sample(keys, 1000))
        places = *_holding_numbers(keys, whole, numbers), *_holding_texts(keys, spelled, texts)
        for place in places:
            found.setdefault(place, KeyCopy(*place, rows.name, name))
    return list(found.values())


def _replaced(rows: Rows, tables: dict[str, Rows]) -> Iterator[str]:
    """Also the person's key if it is dropped. A foreign key has no values but its parent's."""
    table = rows.table
    for name in dict.fromkeys(
        [*table.named(*PSEUDONYMS, "mask", "key", "fake"), *filter(None, [table.person])]
    ):
        kind = rows.kinds[name]
        kept = name in table.named(*AS_WRITTEN) and name in rows.listed
        is_key = kind == "other" or (KINDS[kind].role == "identifier" and kind not in _WORDS)
        parent, _, key = table.foreign_keys.get(name, ".").partition(".")
        inherited = parent and key in tables[parent].table.named(*PSEUDONYMS, "key")
        if is_key and not (kept or inherited):
            yield name


def _shown(product: Microdata, tables: dict[str, Rows]) -> Iterator[tuple[str, pl.Series]]:
    """Some distinct cells of each column that is released as it is, but for keys that are kept."""
    rows, table, schema = product.rows, product.rows.table, product.schema
    own_keys = referred_keys(product.name, (other.table for other in tables.values()))
    kept = {name: other.table.named(*AS_WRITTEN) for name, other in tables.items()}
    own_keys += [column for column, parent, key in table.references() if key in kept[parent]]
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
    def some(part: pl.DataFrame) -> pl.Series:
        cells = part.to_series().drop_nulls()
        places = np.random.default_rng(0).choice(len(cells), min(len(cells), most), replace=False)
        return compact(to_text(cells.gather(np.sort(places))).unique())

    return pl.concat(column.each(some))


def _terms(cells: pl.Series) -> pl.Series:
    """The cells, and the words in them."""
    cells = cells.str.strip_chars()
    # The digits of a fraction are no number of their own.
    prose = cells.filter(cells.cast(pl.Float64, strict=False).is_null())
    inside = (prose.str.extract_all(each).explode() for each in (r"[\pL\pN]+", r"[\w-]+"))
    return pl.concat([cells, *inside]).drop_nulls()


def _split(terms: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct whole numbers, and the distinct other terms."""
    numbers = _numbers(terms)
    return numbers.drop_nulls().unique(), terms.filter(numbers.is_null()).unique()


def _numbers(cells: pl.Series) -> pl.Series:
    """Null for what is no whole number. A null among integers makes pandas write 7 as 7.0."""
    if not cells.dtype.is_integer():
        cells = to_text(cells).str.strip_suffix(".0")
    numbers = cells.cast(pl.Int64, strict=False)
    return numbers.set(~numbers.is_between(-(2**62), 2**62).fill_null(True), None)


def _holding_texts(
    keys: PartitionedTable, sample: pl.Series, shown: dict[Place, pl.Series]
) -> Iterator[Place]:
    """One long key with a digit is no accident. Of words or short codes, half must be keys."""
    if sample.is_empty():
        return
    shortest, longest = _ends(sample.str.len_chars())
    fits = pl.first().str.len_chars().is_between(max(shortest - 1, 1), longest + 1)
    candidates = {place: each.to_frame().filter(fits).to_series() for place, each in shown.items()}
    spellings = pl.concat([sample.clear(), *candidates.values()])
    spellings = pl.concat([spellings, spellings.str.to_lowercase(), spellings.str.to_uppercase()])
    known = _among(keys, spellings.unique(), to_text).str.to_lowercase().implode()
    for place, texts in candidates.items():
        hits = texts.filter(texts.str.to_lowercase().is_in(known))
        telling = hits.str.contains(r"[0-9@]") & (hits.str.len_chars() >= 6)
        if telling.any() or len(hits) >= max(5, len(texts) / 2):
            yield place


def _holding_numbers(
    keys: PartitionedTable, sample: pl.Series, shown: dict[Place, pl.Series]
) -> Iterator[Place]:
    if sample.is_empty():
        return
    ends = pl.concat(keys.each(lambda part: _ends(_numbers(part.to_series())))).drop_nulls()
    low, high = _ends(ends)
    step = max(int(np.gcd.reduce(sample.to_numpy() - low)), 1)
    inside = {place: each.filter(each.is_between(low, high)) for place, each in shown.items()}
    wanted = pl.concat([sample.clear(), *inside.values()]).unique()
    wanted = pl.concat(wanted + step * offset for offset in (0, *_OFFSETS)).unique()
    known = _among(keys, wanted, _numbers).implode()
    for place, numbers in inside.items():
        hits = numbers.filter(numbers.is_in(known))
        if len(hits) < 3:
            continue
        near = pl.concat(numbers + step * offset for offset in _OFFSETS)
        near = near.filter(near.is_between(low, high))
        chance = (int(near.is_in(known).sum()) + 1) / (len(near) + 1)
        is_surprising = surprise(len(hits) / len(numbers), chance, len(numbers)) > _SURPRISE
        if is_surprising or _fill_the_range(hits, len(shown[place]), low, high, place[1]):
            yield place


def _fill_the_range(hits: pl.Series, distinct: int, low: int, high: int, name: str) -> bool:
    """For keys that are counted up without gaps, so that every number among them is one.

    Nearly all values must be keys. Ages and scores lie among the keys from 1 as well, so there the
    name must point to someone, or the values must start and stop just where the keys do.
    """
    if len(hits) < max(5, 0.9 * (distinct - 2)):
        return False
    first, last = _ends(hits)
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
