"""The evidence, in its name and its values, that a column is a foreign key that nobody declared."""

from collections.abc import Collection, Iterable
from enum import IntEnum

import polars as pl

from tirai._columns.headings import read_heading
from tirai._columns.text import to_text
from tirai._relational.nouns import HOUSEHOLDS, abbreviates, can_play, is_named_as_key, noun, stem


class Evidence(IntEnum):
    """Why a column is taken to refer to a key that has its values, from the weakest reason up."""

    NONE = 0
    # These two can be enough to drop the column, and are never enough to join by it.
    CHANCE = 1
    SUSPECTED = 2
    ROLE = 3
    VALUES = 4
    PART_OF_NAME = 5
    NAME = 6
    CATALOGUE = 7


def by_name(column: str, names: Collection[str], row: str) -> Evidence:
    """That it refers to a table which goes by those `names`, and whose rows are each a `row`."""
    word = noun(column)
    # `orders` and `order_count` are numbers of orders.
    if not word or not (is_named_as_key(column) or read_heading(column).words[-1] == word):
        return Evidence.NONE
    if stem(column) in map(stem, names):
        return Evidence.NAME
    if abbreviates(word, row) or {word, row} <= HOUSEHOLDS:
        return Evidence.PART_OF_NAME
    return Evidence.ROLE if can_play(word, row) else Evidence.NONE


def among(values: pl.Series, key: Iterable[pl.Series]) -> pl.Series:
    """Those of some distinct texts that a key has, in any of its batches."""
    found = (cells.filter(cells.is_in(values.implode())) for cells in map(to_text, key))
    return pl.concat([values.clear(), *found]).unique()
