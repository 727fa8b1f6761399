"""The full names and usernames of a source's people, to look for in text that would be kept."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from tirai._columns.headings import PERSON, TERMS, THING, words
from tirai.release._staging.layout import in_batches
from tirai.release._starter._staging.sampled import Field, Sampled
from tirai.release._steps.source_values import Digests, among, as_one_text, each_once

# Accounts such as "Super Admin" and "test1" are named after roles, and not the other way round.
_OF_NOBODY = sorted(
    PERSON | THING | words("admin administrator super system root support editor demo default")
)
_USERNAME = r"^\pL{5,}[0-9]+$"


class Names:
    """A single word is anyone's name, so only two in a row count, or a word with a number."""

    def __init__(self, tables: Sequence[Sampled]) -> None:
        named = {t: [f.name for f in t.fields.values() if _names_people(f)] for t in tables}
        self._known = each_once(
            digests
            for table, names in named.items()
            if names
            for digests in in_batches(table.database, table.declared.name, names).each(_of_people)
        )

    def are_in(self, cells: pl.Series) -> bool:
        # A null after each cell keeps its last word from the next one's first.
        found = _words(cells).list.concat(pl.Series([[None]], dtype=pl.List(pl.String))).explode()
        sought = (_usernames(found), _pairs(found, found.shift(-1)))
        return any(among(digests, self._known).any() for digests in sought)


def _names_people(field: Field) -> bool:
    """An order's line has the `name` of its product."""
    is_said = field.heading.terms & TERMS["name"].sure or field.words & PERSON
    is_name = field.kind == "name" and field.declared.kind == "text"
    return is_name and field.table.personal and bool(field.table.rank or is_said)


def _of_people(part: pl.DataFrame) -> Digests:
    """A name may be spread over several columns, and have a middle name in between."""
    ends = [(each.list.first(), each.list.last()) for each in map(_words, part)]

    def digests() -> Iterator[Digests]:
        yield from (_usernames(last) for _, last in ends)
        for (first, _), (_, last) in combinations_with_replacement(ends, 2):
            yield _pairs(first, last)

    return np.concatenate(list(digests()))


def _words(cells: pl.Series) -> pl.Series:
    text = cells.bin.encode("hex") if cells.dtype == pl.Binary else as_one_text(cells)
    return text.cast(pl.String).str.to_lowercase().str.extract_all(r"[\pL\pM\pN]{2,}")


def _usernames(found: pl.Series) -> Digests:
    found = found.filter(found.str.contains(_USERNAME))
    return (
        found.filter(~found.str.strip_chars_end("0123456789").is_in(_OF_NOBODY)).hash().to_numpy()
    )


def _pairs(first: pl.Series, last: pl.Series) -> Digests:
    """The same in either order."""
    counts = (first != last) & ~first.is_in(_OF_NOBODY) & ~last.is_in(_OF_NOBODY)
    return (first.hash() ^ last.hash()).filter(counts).to_numpy()
