"""Writes the starter's choices as TOML, with the reason for each beside it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tirai._io.options import Options
from tirai.release._policy.loading import VERSION
from tirai.release._starter._harmless import K
from tirai.release._starter._treatments import Treated

KEY_VARIABLE = "TIRAI_KEY"
_HEAD = f"""\
# A starter policy. A scan only guesses: review every line, then try it with --dry-run.
version = {VERSION}
purpose = "research"
output = "release"\
"""


def as_toml(tables: Sequence[Treated], fingerprint: str | None) -> str:
    lines, has_tokens = [_HEAD], any(each.has_tokens for each in tables)
    if has_tokens:
        lines += ["\n[key]", f'env = "{KEY_VARIABLE}"  # make one with: openssl rand -hex 32']
        unknown = '# fingerprint = ""  # the first run prints it'
        lines.append(f'fingerprint = "{fingerprint}"' if fingerprint else unknown)
    for each in tables:
        lines += [*_table(each), *_columns(each)]
    return "\n".join(lines) + "\n"


def _table(treated: Treated) -> Iterator[str]:
    placed, table = treated.placed, treated.placed.table
    yield f"\n[tables.{table.name}]"
    yield f"file = {_quoted(table.file)}"
    usual = asdict(Options())
    if read := {key: value for key, value in asdict(table.reader).items() if value != usual[key]}:
        yield f"read = {_inline(read)}"
    yield from _unit(treated)
    if keys := placed.foreign_keys():
        yield f"foreign_keys = {_inline(keys)}"
    if treated.quasi.columns:
        terms: dict[str, Any] = {"k": K, "max_suppression": treated.quasi.max_suppression}
        if treated.is_pinned:
            terms["pin"] = f"{table.name}.levels.json"
        yield f"anonymize = {_inline(terms)}"


def _unit(treated: Treated) -> Iterator[str]:
    placed = treated.placed
    if placed.candidates:
        choices = " or ".join(map(_quoted, placed.candidates))
        yield f'person = "?"  # {choices}, if it says whose a row is; or write unit = "row" here'
    elif treated.is_undecided:
        yield 'person = "?"  # people repeat: export their key too, or write unit = "row" here'
    elif placed.person:
        yield f"person = {_quoted(placed.person)}"
    elif not placed.personal:
        yield "personal = false  # a list of things, in which nothing seems to be about a person"
    elif not placed.is_tied:
        yield 'unit = "row"  # no column was found to say which of the people a row is about'


def _columns(treated: Treated) -> Iterator[str]:
    yield f"\n[tables.{treated.placed.table.name}.columns]"
    width = min(max(map(len, map(_key, treated.columns)), default=0), 30)
    for name, each in treated.columns.items():
        value = (
            _inline({"as": each.action, **each.options}) if each.options else _quoted(each.action)
        )
        yield f"{_key(name):<{width}} = {value:<11}  # {_comment(each.reason)}"


def _comment(text: str) -> str:
    """A reason can name a column, whose name can hold any character."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _quoted(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def _inline(table: Mapping[str, Any]) -> str:
    return "{ " + ", ".join(f"{_key(key)} = {_quoted(each)}" for key, each in table.items()) + " }"
