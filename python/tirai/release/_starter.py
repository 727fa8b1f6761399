"""Writes a first policy from a scan, with the reason for each choice beside it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tirai._parts import Held
from tirai._text import is_text
from tirai.identity import scan
from tirai.identity._kinds import KINDS
from tirai.release._grid import Grid
from tirai.release._inputs import Input
from tirai.release._loading import VERSION
from tirai.release._numbering import KEY, as_keys, numbered

_HEAD = f"""\
# A starter policy. A scan only guesses: review every line, then try it with --dry-run.
version = {VERSION}
purpose = "research"
output = "release"
"""
_KEY = """
[key]
env = "TIRAI_KEY"  # make one with: openssl rand -hex 32
# fingerprint = ""  # the first run prints it
"""
_ANONYMIZE = "anonymize = { k = 5, max_suppression = 0.05 }"
# More of them would leave little detail in any, so the starter drops the rest.
_MOST_QUASI = 5
_FIRST = ("birth_date", "birth_year", "age", "sex", "postcode", "demographic", "region", "place")


@dataclass(frozen=True)
class Scanned:
    """`frame` is the table or, of one too large to hold, a fixed sample of its `height` rows."""

    file: str
    read: Mapping[str, Any]
    given: Input
    frame: pl.DataFrame
    height: int
    scan: pl.DataFrame

    @classmethod
    def of(cls, file: str, read: Mapping[str, Any], given: Input) -> "Scanned":
        parts = given.read(given.schema)
        frame, height = (
            given.sample(parts) if parts.whole is None else (parts.whole, parts.height())
        )
        return cls(file, read, given, frame, height, scan(frame))

    def key_columns(self) -> list[str]:
        found = self.scan.filter(kind="key")["column"]
        return [name for name in found if _can_join(self.frame[name].dtype)]

    @cached_property
    def keys(self) -> Grid:
        """Whole, since a sample shows neither that a key is unique nor what it refers to."""
        if self.frame.height < self.height:
            return self.given.stored(self.key_columns())
        return Grid.of(Held(self.frame), self.frame.schema)

    @cached_property
    def unique_keys(self) -> list[str]:
        def is_unique(name: str) -> bool:
            [found] = numbered([self.keys.named({KEY: name})])
            return found.count == self.height + 1

        return list(filter(is_unique, self.key_columns()))

    def own_key(self) -> str | None:
        return next(iter(self.unique_keys), None)

    def rank(self) -> tuple[bool, bool, int]:
        describes_people = self.scan["kind"].is_in(["name", *_FIRST[:4]]).any()
        return self.own_key() is None, not describes_people, self.height


def _can_join(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or is_text(dtype)


def starter(tables: Mapping[str, Scanned]) -> str:
    """The table of people comes first, and its key is the person. Others refer to those above."""
    tables = dict(sorted(tables.items(), key=lambda item: item[1].rank()))
    text: list[str] = []
    above: dict[str, Scanned] = {}
    links = {}
    for name, table in tables.items():
        links[name] = dict(_references(table, above))
        above[name] = table
    referred = {parent for found in links.values() for parent in found.values()}
    first = next(iter(tables))
    for name, table in tables.items():
        own = table.own_key()
        domains = ({own: name} if own and name in referred else {}) | links[name]
        people = [column for column, parent in links[name].items() if parent == first]
        person = own if name == first else next(iter(people), None)
        if name == first and not own:
            person = next(iter(table.key_columns()), None)
        lines = [f"\n[tables.{name}]", f"file = {_quoted(table.file)}"]
        if table.read:
            lines.append(f"read = {_inline(table.read)}")
        if person:
            lines.append(f"person = {_quoted(person)}{_doubt(table, person)}")
        elif not links[name] and len(tables) > 1:
            lines.append('# person = "COLUMN", or personal = false if this table is about nobody')
        if links[name]:
            keys = {c: f"{parent}.{tables[parent].own_key()}" for c, parent in links[name].items()}
            lines.append(f"foreign_keys = {_inline(keys)}")
        text += [*lines, *_columns(name, table, domains, events=bool(links[name]))]
    return _HEAD + _KEY * bool(referred) + "\n".join(text) + "\n"


def _doubt(table: Scanned, person: str) -> str:
    """In a table of visits the unique key is the visit's, and k would count visits as people."""
    repeated = [name for name in table.key_columns() if name not in table.unique_keys]
    if person in repeated or not repeated:
        return ""
    return f"  # if a person can have several rows, it is {' or '.join(map(_quoted, repeated))}"


def _references(table: Scanned, above: Mapping[str, Scanned]) -> Iterator[tuple[str, str]]:
    """Keys whose values nearly all occur in another table's. Row numbers do by accident."""
    for column in table.key_columns():
        cells = table.frame[column]
        for name, parent in above.items():
            key = parent.own_key()
            counter = (
                column == table.own_key() and cells.cast(pl.String).str.contains(r"^\d+$").all()
            )
            if key and not (counter and (column != key or column.lower() == "id")):
                child = table.keys.select([column])
                ours, theirs = numbered(as_keys(child, parent.keys.select([key])))
                present = child.read().sum(lambda part: part.to_series().count())
                if np.count_nonzero(ours.rows(theirs.known())) >= 0.9 * max(present, 1):
                    yield column, name
                    break


def _columns(name: str, table: Scanned, domains: dict[str, str], events: bool) -> Iterator[str]:
    """Linked events are rarely k-anonymous at any useful level, so their dates become years."""
    found = table.scan.rows(named=True)
    quasi = [each for each in found if each["kind"] in _FIRST and not events]
    quasi.sort(key=lambda each: _FIRST.index(each["kind"]))
    chosen = {each["column"] for each in quasi[:_MOST_QUASI]}
    if chosen:
        yield _ANONYMIZE
    yield f"\n[tables.{name}.columns]"
    lines = []
    for each in found:
        column, kind = each["column"], each["kind"]
        words = {"identifier": "drop", "quasi": "drop", "sensitive": "sensitive", "other": "keep"}
        word = "quasi" if column in chosen else words[KINDS[kind].role]
        if kind == "date" and events:
            word = "year"
        dtype = table.frame[column].dtype
        value = _quoted("drop" if dtype.is_nested() or dtype == pl.Object else word)
        if column in domains:
            value = _inline({"as": "token", "domain": domains[column]})
        spare = ' To keep it, make it "quasi".' * (word == "drop" and each["role"] == "quasi")
        lines.append((_key(column), value, " ".join(each["reason"].split()) + spare))
    width = min(max((len(key) for key, _, _ in lines), default=0), 30)
    yield from (f"{key:<{width}} = {value:<11}  # {reason}" for key, value, reason in lines)


def _quoted(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _inline(table: Mapping[str, Any]) -> str:
    return "{ " + ", ".join(f"{_key(key)} = {_quoted(each)}" for key, each in table.items()) + " }"
