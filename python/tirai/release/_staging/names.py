"""The names of a source's people, and what looks like a secret, to look for in kept text."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from tirai._columns.headings import PERSON, TERMS, THING, words
from tirai._columns.lexicon import NAMES
from tirai._io.databases.database import Database
from tirai.identity import Profile, are_everyday, are_places, fake_kind, plain_text
from tirai.release._staging.layout import in_batches
from tirai.release._steps.source_values import Digests, among, as_one_text, each_once

# Accounts such as "Super Admin" and "test1" are named after roles, and not the other way round.
_OF_NOBODY = sorted(
    PERSON | THING | words("admin administrator super system root support editor demo default")
)
_USERNAME = r"^\pL{5,}[0-9]+$"


class Names:
    """Full names, numbered usernames and surnames, as digests."""

    def __init__(
        self, database: Database | None = None, columns: Mapping[str, list[str]] = {}
    ) -> None:
        """Reads the `columns` of each table."""
        found = [
            each
            for table, names in columns.items()
            if database and names
            for each in in_batches(database, table, names).each(
                lambda part: (each_once([_of_people(part)]), each_once(map(_surnames, part)))
            )
        ]
        self._full = each_once(full for full, _ in found)
        self._surnames = each_once(surnames for _, surnames in found)
        # The copy gets these with its structure, and its checks and enums need them as they are.
        declared = (
            f"{table.name} {table.schema} {[check.sql for check in table.checks]}"
            for table in (database.declared.values() if database else ())
        )
        self._declared = _plain_words(pl.Series(list(declared), dtype=pl.String)).explode()

    def are_in(self, cells: pl.Series) -> bool:
        """Whether a cell has both ends of someone's name in a row, or a numbered username."""
        # A null after each cell keeps its last word from the next one's first.
        found = _words(cells).list.concat(pl.Series([[None]], dtype=pl.List(pl.String))).explode()
        sought = (_usernames(found), _pairs(found, found.shift(-1)))
        return any(among(digests, self._full).any() for digests in sought)

    def with_surnames(self, cells: pl.Series) -> pl.Series:
        """The cells with someone's surname, but for everyday words, short codes and places."""
        each = _plain_words(cells)
        found = each.explode().drop_nulls().unique()
        found = found.filter(pl.Series(among(found.hash().to_numpy(), self._surnames)))
        # A part of a UUID can spell Cade.
        found = found.filter(~found.is_in(self._declared.implode()) & found.str.contains("[^a-f]"))
        if found.is_empty():
            return cells.clear()
        is_rare = ~are_everyday(found) & ~found.str.contains(f"^(?:{'|'.join(_OF_NOBODY)})s?$")
        length = found.str.len_chars()
        names = found.filter((found.is_in(list(NAMES)) & (length >= 3)) | (is_rare & (length >= 4)))
        has_one = each.list.eval(pl.element().is_in(names.to_list())).list.any()
        return cells.filter(has_one & ~are_places(_text(cells)))


def names_people(column: str, lists_people: bool) -> bool:
    """Of a column that the scan takes for names. An order's line has the `name` of its product."""
    heading = Profile(pl.Series(column, dtype=pl.String)).heading
    return lists_people or bool(heading.terms & TERMS["name"].sure or PERSON & {*heading.words})


def has_secrets(cells: pl.Series) -> bool:
    """A long run in which letters and digits alternate, or a password in a URL."""
    if cells.dtype != pl.String:
        return False
    runs = cells.str.extract_all(r"[A-Za-z0-9]{20,}").explode()
    is_random = runs.str.contains(r"[0-9][A-Za-z]|(?:[a-z][A-Z]{2}.*){2}")
    return is_random.any() or cells.str.contains(r"://[^/\s:]*:[^/\s@]+@").any()


def _surnames(cells: pl.Series) -> Digests:
    """Every word of a last name, and of a full name the last one before any comma."""
    kind = fake_kind(cells.clear(), "name")
    if kind not in ("name", "last_name"):
        return np.empty(0, np.uint64)
    text = _text(cells.drop_nulls().unique())
    if kind == "name":
        text = text.str.replace(r"(?is),.*|\s(?:jr|sr|ii|iii)\.?$", "").str.strip_chars()
        text = text.str.split(" ").list.last().unique()
    return _plain_words(text).explode().drop_nulls().hash().to_numpy()


def _of_people(part: pl.DataFrame) -> Digests:
    """A name may be spread over several columns, and have a middle name in between."""
    ends = [(each.list.first(), each.list.last()) for each in map(_words, part)]

    def digests() -> Iterator[Digests]:
        yield from (_usernames(last) for _, last in ends)
        for (first, _), (_, last) in combinations_with_replacement(ends, 2):
            yield _pairs(first, last)

    return np.concatenate(list(digests()))


def _text(cells: pl.Series) -> pl.Series:
    text = cells.bin.encode("hex") if cells.dtype == pl.Binary else as_one_text(cells)
    return text.cast(pl.String).alias("")


def _words(cells: pl.Series) -> pl.Series:
    return _text(cells).str.to_lowercase().str.extract_all(r"[\pL\pM\pN]{2,}")


def _plain_words(cells: pl.Series) -> pl.Series:
    """Without case, accents or a number at the end. Letters among digits are no word."""
    text = plain_text(_text(cells)).str.replace_all("_", " ").str.replace_all(r"[0-9]+\b", "")
    return text.str.extract_all(r"\b[\pL\pM]+\b")


def _usernames(found: pl.Series) -> Digests:
    found = found.filter(found.str.contains(_USERNAME))
    return (
        found.filter(~found.str.strip_chars_end("0123456789").is_in(_OF_NOBODY)).hash().to_numpy()
    )


def _pairs(first: pl.Series, last: pl.Series) -> Digests:
    """The same in either order."""
    counts = (first != last) & ~first.is_in(_OF_NOBODY) & ~last.is_in(_OF_NOBODY)
    return (first.hash() ^ last.hash()).filter(counts).to_numpy()
