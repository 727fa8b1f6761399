"""Spells the parts of a policy that every starter writes."""

import datetime as dt
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tirai.release._starter._draft import Treatment

KEY_VARIABLE = "TIRAI_KEY"


def table_names(given: Iterable[str]) -> list[str]:
    """They become the names of files, which some systems tell apart only beyond case."""
    names: list[str] = []
    for each in given:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", each)[:90] or "table"
        while name.lower() in map(str.lower, names):
            name += f"_{len(names) + 1}"
        names.append(name)
    return names


def column_lines(table: str, treatments: Mapping[str, Treatment]) -> Iterator[str]:
    yield f"\n[tables.{table}.columns]"
    width = min(max(map(len, map(_key, treatments)), default=0), 30)
    for name, each in treatments.items():
        terms = {"as": each.action, **each.options}
        value = inline(terms) if each.options else quoted(each.action)
        # A reason can name a column, whose name can hold any character.
        reason = " ".join("".join(c if c.isprintable() else " " for c in each.reason).split())
        yield f"{_key(name):<{width}} = {value:<11}  # {reason}"


def quoted(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    if isinstance(value, Mapping):
        return inline(value)
    if isinstance(value, dt.date):
        return value.isoformat()
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def inline(table: Mapping[str, Any]) -> str:
    return "{ " + ", ".join(f"{_key(key)} = {quoted(each)}" for key, each in table.items()) + " }"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)
