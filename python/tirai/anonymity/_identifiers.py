"""Checks the columns outside k: refuses those that name someone, and finds those that undo it."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.progress import progress
from tirai._columns.codes import distinct_values, factorize
from tirai._columns.giveaways import EXAMINED, ExaminedColumn, examine, may_infer
from tirai._columns.headings import NAME, read_heading
from tirai._columns.text import is_text
from tirai._dp.person_key import person_keys
from tirai._engine.narrow import categories, widen
from tirai._engine.sizes import in_order
from tirai._io.source import Source
from tirai.identity import KINDS, Profile, find_identifiers, is_suspect, scan

# One of these in any cell is one too many. Other shapes, such as a title or a dotted number, occur
# in harmless text, and count only where they fill a column.
_IN_ANY_CELL = ("email", "phone", "national_id", "card", "account")
# None is shorter than the address a@b.io, so a column of short codes need not be searched.
_SHORTEST = 6
_DIRECT = (*_IN_ANY_CELL, "name", "address", "ip", "device", "vehicle", "biometric", "secret")
# These lead to a person by way of another table, and a frame in memory may need them for a join.
_LINKS = ("key", "hash", "url", "coordinate")

# The most cells of a column by which its kind is judged, and the fewest that settle it.
_SAMPLE, _ENOUGH = 2**20, 100


@dataclass(frozen=True)
class Screen:
    """`names` are the columns that would leave as they are, and that the caller has not allowed."""

    # The types that the columns leave in. Their cells may come in narrow ones.
    schema: pl.Schema
    names: list[str]
    # Those whose kind is still to be judged. The others are only searched.
    unjudged: list[str]
    sensitive: Collection[str]
    person: str | None
    writes: bool

    @progress("Looking for identifiers")
    def first(self, table: Source) -> "Screen | None":
        """Checks the table's first partition, and gives what is left to check in the others."""
        if not self.names:
            return None
        parts = table.read(self.names)
        part = self(next(parts.in_turn()))
        if part.height == parts.known_height():
            return None
        return replace(self, unjudged=[n for n in self.names if part[n].count() < _ENOUGH])

    def __call__(self, part: pl.DataFrame) -> pl.DataFrame:
        """Gives `part` back, or raises with every column of it that is at fault."""
        each = in_order(partial(self._fault, part.get_column(name)) for name in self.names)
        found = {name: what for name, what in zip(self.names, each, strict=True) if what}
        if found:
            faults = ", ".join(f"{name!r} ({what})" for name, what in found.items())
            raise InvalidValue(
                f"These columns would be released as they are, and can identify someone: {faults}. "
                f"To leave them out, add drop={list(found)} (--drop {shlex.quote(','.join(found))})"
                ". Name any that may be shared in keep= (--keep) instead."
            )
        return part

    def _fault(self, cells: pl.Series) -> str | None:
        name = cells.name
        if cells.null_count() == len(cells):
            return None
        if name in self.unjudged:
            shown, most = cells.drop_nulls(), _sample_size(cells)
            judged = scan(widen(_sample(shown, most).to_frame(name), self.schema))
            if (kind := judged["kind"][0]) in _IN_ANY_CELL and _are_a_few_words(shown):
                kind = "other"
            if kind in _DIRECT:
                return KINDS[kind].noun
            is_key = person_keys({name: cells.dtype}) and not are_answers(shown).all()
            if self.writes and (name == self.person or is_key):
                return "a person's key"
            # Sensitive amounts that all differ can pass for keys.
            is_amount = kind == "key" and name in self.sensitive
            if self.writes and kind in _LINKS and not is_amount:
                return KINDS[kind].noun
            if len(shown) < most and KINDS[kind].role != "identifier":
                return None  # The scan has searched every cell.
        if cells.dtype in (pl.Int8, pl.Int16, pl.Int32):
            return None  # The shortest card number has 12 digits.
        if isinstance(cells.dtype, pl.Categorical):
            if not is_suspect(cells, _IN_ANY_CELL):
                return None
            cells = distinct_values(cells).cast(pl.String)
        if cells.dtype == pl.String and not (cells.str.len_bytes() >= _SHORTEST).any():
            return None
        strays = find_identifiers(pl.DataFrame({"cells": cells}), kinds=_IN_ANY_CELL)["kind"]
        nouns = " and ".join(KINDS[kind].noun for kind in strays)
        return nouns and f"{nouns} in some cells"


def screen_labels(labels: pl.Series) -> None:
    """Refuses the labels of a quasi-identifier if they are still names, addresses or the like.

    Such a value survives where it is in k rows, and those are most likely one person's.
    """
    name, text = labels.name, labels.head(_ENOUGH).cast(pl.String)
    # Places look like names too, so the column must be called one. A scan takes milliseconds.
    named = not NAME.isdisjoint(read_heading(name).words)
    signs = r"@|(?:\d\D{0,2}){9}" + r"|\pL,? \pL" * named
    if not text.str.contains(f"^[^*…]*(?:{signs})[^*…]*$").any():
        return
    values = pl.Series(name, [part for label in text.drop_nulls() for part in label.split(" or ")])
    kind = scan(values.to_frame())["kind"][0]
    if kind in _IN_ANY_CELL or (named and kind == "name" and Profile(values).known_names):
        raise InvalidValue(
            f"The quasi-identifier {name!r} would still show {KINDS[kind].noun}, as some "
            "fill a class of their own. If it says whose a row is, take it out of quasi, and name "
            "it in person= and drop= (--person, --drop). To share it, name it in keep= (--keep)."
        )


def find_giveaways(
    table: Source, kept: list[str], hidden: list[str], person: str | None
) -> dict[str, list[str]]:
    """The `hidden` columns that each `kept` one gives away, in a sample of a stored table."""
    flat = (n for n in kept if not (table.schema[n].is_nested() or table.schema[n] == pl.Object))
    if not (hidden and (shown := [name for name in flat if name != person])):
        return {}
    names = [*shown, *hidden, *([] if person is None else [person])]
    schema = pl.Schema({name: table.schema[name] for name in names})
    sample = Source.of(table.read(names), schema).sample(EXAMINED)[0]
    sample = sample[np.random.default_rng(0).permutation(sample.height)]
    who = pl.int_range(sample.height, eager=True) if person is None else sample[person]
    people = factorize([who]).group_ids
    columns, secrets = (
        [ExaminedColumn(sample[n], "other") for n in each] for each in (shown, hidden)
    )
    found = {
        name: [
            s.cells.name
            for s, may in zip(secrets, row, strict=True)
            if examine(column, s, people, may)
        ]
        for name, column, row in zip(
            shown, columns, may_infer(columns, secrets, people), strict=True
        )
    }
    return {name: given_away for name, given_away in found.items() if given_away}


def are_answers(cells: pl.Series) -> pl.Series:
    """Which cells say yes or no, as those of a column called `employee` may."""
    if not is_text(cells.dtype):
        return pl.repeat(False, len(cells), eager=True)
    return cells.cast(pl.String).str.contains("(?i)^(yes|no|true|false)$")


def _sample(cells: pl.Series, most: int) -> pl.Series:
    """One from each run of cells. The same place in each could fall in step with a pattern."""
    if (run := len(cells) // most + 1) == 1:
        return cells
    starts = np.arange(0, len(cells) - run + 1, run)
    return cells.gather(starts + np.random.default_rng(0).integers(run, size=len(starts)))


def _sample_size(cells: pl.Series) -> int:
    """A column of few values needs only enough cells to show that they repeat."""
    values = categories(cells)
    possible = len(values) if values is not None else 256 if cells.dtype == pl.Int8 else _SAMPLE
    return min(_SAMPLE, 2**16 + 64 * possible)


def _are_a_few_words(cells: pl.Series) -> bool:
    """As the makes in a column called `phone` are, which are no numbers and no addresses."""
    if not is_text(cells.dtype):
        return False
    values = cells.unique().cast(pl.String)
    return len(values) * 10 <= len(cells) and not values.str.contains(r"[\d@]").any()
