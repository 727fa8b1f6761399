"""Refuses the columns that would name someone, whatever k the quasi-identifiers reach."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from tirai._errors import InvalidValue
from tirai._parts import Source
from tirai.identity._in_text import find_identifiers
from tirai.identity._kinds import KINDS
from tirai.identity._person_key import person_keys
from tirai.identity._scan import scan

# One of these in any cell is one too many. Other shapes, such as a title or a dotted number, occur
# in harmless text, and count only where they fill a column.
_IN_ANY_CELL = ("email", "phone", "national_id", "card", "account")
_DIRECT = (*_IN_ANY_CELL, "name", "address", "ip", "device", "vehicle", "biometric", "secret")
# These lead to a person by way of another table, and a frame in memory may need them for a join.
_LINKS = ("key", "hash", "url", "coordinate")

# The most cells of a column by which its kind is judged, and the fewest that settle it.
_SAMPLE, _ENOUGH = 2**20, 100


@dataclass(frozen=True)
class Screen:
    """`names` are the columns that would leave as they are, and that the caller has not allowed."""

    names: list[str]
    # Those whose kind is still to be judged. The others are only searched.
    unjudged: list[str]
    sensitive: Collection[str]
    person: str | None
    writes: bool

    def first(self, table: Source) -> "Screen | None":
        """Checks the table's first part, and gives what is left to check in the others."""
        if not self.names:
            return None
        parts = table.read(self.names)
        part = self(next(iter(parts)))
        if parts.whole is not None:
            return None
        return replace(self, unjudged=[n for n in self.names if part[n].count() < _ENOUGH])

    def __call__(self, part: pl.DataFrame) -> pl.DataFrame:
        """Gives `part` back, or raises with every column of it that is at fault."""
        found = {name: what for name in self.names if (what := self._fault(part.get_column(name)))}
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
            shown = cells.drop_nulls()
            judged = scan(pl.DataFrame({name: shown.gather_every(len(shown) // _SAMPLE + 1)}))
            if (kind := judged["kind"][0]) in _DIRECT:
                return KINDS[kind].noun
            if self.writes and (name == self.person or person_keys({name: cells.dtype})):
                return "a person's key"
            # Sensitive amounts that all differ can pass for keys.
            is_amount = kind == "key" and name in self.sensitive
            if self.writes and kind in _LINKS and not is_amount:
                return KINDS[kind].noun
            if len(shown) < _SAMPLE and KINDS[kind].role != "identifier":
                return None  # The scan has searched every cell.
        strays = find_identifiers(pl.DataFrame({"cells": cells}), kinds=_IN_ANY_CELL)["kind"]
        return " and ".join(KINDS[kind].noun for kind in strays) + " in some cells" * bool(
            len(strays)
        )
