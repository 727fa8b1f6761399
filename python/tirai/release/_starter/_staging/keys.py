"""Chooses the replacement of keys, which is the same in every column that holds one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from tirai.identity import MOST, fake_kind
from tirai.release._checks.column_names import points_to_someone
from tirai.release._starter._draft import Treatment
from tirai.release._starter._staging.references import is_uuid, type_column
from tirai.release._starter._staging.sampled import Field, Sampled
from tirai.release._steps.source_values import KINDS_SOUGHT

# Under one domain equal keys stay equal, so tables join even where no reference was found.
_SHARED = "keys"
# The kinds of fake that would make no better key than a permutation does.
_PERMUTED = (None, "key", "token", "postcode")


class Keys:
    def __init__(self, tables: Sequence[Sampled]) -> None:
        self._tables = tables
        fields = [field for table in tables for field in table.fields.values()]
        references = [each for table in tables for each in table.references]
        # For each column, those that must keep joining it.
        self._alike: dict[Field, list[Field]] = defaultdict(list)
        for field in fields:
            if field.name in field.table.declared.primary_key or field is field.table.key:
                self._alike[field].append(field)
        for reference in references:
            for ours, theirs in zip(reference.columns, reference.keys, strict=True):
                merged = list(
                    dict.fromkeys([theirs, *self._alike[theirs], ours, *self._alike[ours]])
                )
                self._alike |= dict.fromkeys(merged, merged)
        guessed = [field for each in references if not each.is_declared for field in each.columns]
        loose = (field for field in fields if field not in self._alike and _is_named_key(field))
        # Only where the catalogue has every reference can each table's numbers have their own.
        self._is_complete = not any(map(_is_number, [*guessed, *loose]))

    def origin(self, field: Field) -> Field | None:
        """The key that a column's values come from, which may be itself. `None` for no key."""
        alike = self._alike.get(field, [])
        origins = (each for each in alike if not each.table.is_reference(each))
        return next(origins, next(iter(alike), None))

    def replacement(self, field: Field) -> Treatment:
        origin, alike = self.origin(field), self._alike[field]
        assert origin
        reason = "It is a key of the table." if field is origin else f"It refers to {origin.place}."
        kind = fake_kind(origin.column.alias(origin.name), origin.kind)
        kind = "ip" if origin.declared.base_type == "inet" else kind
        # Of binary keys, only a UUID's bytes can be permuted.
        if origin.cells.dtype == pl.Binary and not (origin.cells.bin.size() == 16).all():
            return Treatment("fake", reason, {"kind": "token"})
        if kind == "ip" or (origin.declared.kind == "text" and kind not in _PERMUTED):
            terms = injective_terms(alike, str(kind)) | {"distinct": True}
            return Treatment("fake", reason, {"kind": kind, **terms})
        # Unlike a permuted key, a fake is never another person's number.
        if origin.kind in KINDS_SOUGHT and origin.declared.kind == "integer":
            return Treatment("fake", reason, {"kind": "key", "distinct": True})
        domain = origin.table.name if self._is_complete and _is_number(origin) else _SHARED
        terms = {"domain": domain} | injective_terms(alike, "key") | _prefix(origin) | _below(field)
        terms.pop("distinct", None)
        return Treatment("key", reason, terms)

    def of_loose(self, field: Field) -> Treatment | None:
        """For a key whose table is not known: a polymorphic one, or one of another system."""
        is_coded = field.kind == "key" and field.declared.kind == "text" and field.serials >= MOST
        if not (_is_named_key(field) or is_uuid(field) or is_coded):
            return None
        has_fakes = field.role == "identifier" or field.kind in ("postcode", "place")
        if has_fakes and field.kind != "key" and not is_uuid(field):
            return None
        terms = {"domain": _SHARED} | _prefix(field)
        kept = [name for name, key in field.keys_by_type.items() if not key.table.personal]
        if kept and (types := type_column(field)):
            terms["unless"] = {types.name: kept}
        return Treatment("key", "It looks like a key.", terms)


def injective_terms(alike: Sequence[Field], kind: str) -> dict[str, Any]:
    """What a fake needs to fit those columns, and their unique keys."""
    lengths = [length for field in alike if (length := field.max_length)]
    terms: dict[str, Any] = {"distinct": True} if any(field.is_unique for field in alike) else {}
    # No fake is longer than this. A key keeps its length, unless it has letters of other scripts.
    most = 16 if kind == "key" else 200
    return terms | ({"max_length": min(lengths)} if min(lengths, default=most) < most else {})


def _is_number(field: Field) -> bool:
    return field.declared.kind == "integer" or field.column.dtype.is_integer() or field.is_numeric


def _is_named_key(field: Field) -> bool:
    dtype = field.cells.dtype
    inner = dtype.inner if isinstance(dtype, pl.List) else dtype
    is_fit = field.declared.kind in ("integer", "text", "uuid", "array")
    is_named = field.is_named_as_key or field.name.lower().endswith("_ids")
    points = inner.is_integer() and points_to_someone(field.name)
    return is_fit and (inner.is_integer() or inner == pl.String) and (is_named or points)


def _prefix(field: Field) -> dict[str, Any]:
    """The letters that all keys start with, as in ORD-1001 and cus_8fK2, and that programs test."""
    if field.declared.kind != "text" or is_uuid(field) or field.distinct < 2:
        return {}
    shared = field.shared_start
    found = re.match(r"[A-Za-z]{1,8}[-_]|[A-Z]{1,4}", shared)
    is_asked = found and any(found[0] in check.sql for check in field.checks)
    return {"prefix": found[0]} if found and (is_asked or field.distinct >= 5) else {}


def _below(field: Field) -> dict[str, Any]:
    """A check such as `a < b` keeps a pair of people from being stored twice."""
    for check in (each for each in field.checks if len(each.columns) == 2):
        [other] = set(check.columns) - {field.name}
        pair = field, field.table.fields[other]
        if not all(map(field.table.is_reference, pair)):
            continue
        plain = re.sub(r'::\w+|[\s()"`=]', "", check.sql).lower()
        if plain in (f"{field.name}<{other}".lower(), f"{other}>{field.name}".lower()):
            return {"below": other}
    return {}
