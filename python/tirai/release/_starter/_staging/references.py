"""Finds how the tables of a source refer to each other: by its catalogue, or by inference."""

import re
from collections.abc import Sequence

import polars as pl

from tirai._columns.headings import RELATIONS, words
from tirai._columns.text import to_text
from tirai._relational.inference import Evidence, among, by_name
from tirai._relational.nouns import rank, stem
from tirai.release._checks.column_names import points_to_someone
from tirai.release._starter._staging.sampled import Field, Reference, Sampled

_UUID = r"^(?i)[0-9a-f]{8}-(?:[0-9a-f]{4}-){3}[0-9a-f]{12}$"
_TYPES = words("type kind table")
_MOST_TYPES = 200


def find_references(tables: Sequence[Sampled]) -> None:
    known = {table.declared.name: table for table in tables}
    for table in tables:
        for key in table.declared.foreign_keys:
            if parent := known.get(key.parent):
                ours = tuple(table.fields[name] for name in key.columns)
                theirs = tuple(parent.fields[name] for name in key.parent_columns)
                table.references.append(Reference(ours, theirs))
    keys = [table.key for table in tables if table.key]
    for field in (field for table in tables for field in table.fields.values()):
        table = field.table
        is_own = field is table.key and field.noun in ("", table.noun)
        is_fit = field.declared.kind in ("integer", "uuid", "text")
        if is_own or not is_fit or table.is_reference(field):
            continue
        named, typed = _named_key(field, keys), _keys_by_type(field, keys)
        # `item_id` may refer to the items in some rows, and to other tables in the rest.
        if named and not {named} < {*typed.values()}:
            table.references.append(Reference((field,), (named,), is_declared=False))
        else:
            field.keys_by_type = typed


def is_uuid(field: Field) -> bool:
    return field.declared.kind == "uuid" or field.matching(_UUID) >= 0.9


def type_column(field: Field) -> Field | None:
    """Of a polymorphic key, such as `owner_id`, the column that names its table: `owner_type`."""
    ours = set(stem(field.name))
    typing = (each for each in field.table.fields.values() if each.words & _TYPES)
    found = (each for each in typing if each is not field and {*stem(each.name)} - _TYPES == ours)
    return next(found, None) if field.is_named_as_key and ours else None


def _named_key(field: Field, keys: Sequence[Field]) -> Field | None:
    """The key that the column's name points to, if that has most of its values."""
    named = {key: _by_name(field, key.table) for key in keys if key is not field}
    for key in sorted(named, key=lambda key: (-named[key], -rank(key.table.noun))):
        is_sure, is_role = named[key] > Evidence.ROLE, named[key] and not type_column(field)
        is_likely = field.size and (is_role or (is_uuid(field) and is_uuid(key)))
        if (is_sure or is_likely) and _are_among(field.text, key, 0.5 if is_sure else 0.9):
            return key
    return None


def _by_name(field: Field, parent: Sampled) -> Evidence:
    found = by_name(field.name, [parent.bare_name], parent.noun)
    if found > Evidence.ROLE or (found and points_to_someone(field.name)):
        return found
    is_inward = parent is field.table and field.is_named_as_key and field.words & RELATIONS
    return Evidence.ROLE if is_inward else Evidence.NONE


def _keys_by_type(field: Field, keys: Sequence[Field]) -> dict[str, Field]:
    """For each value of its type column that names a table, as `Shop::Order` does, the key."""
    if (types := type_column(field)) is None or types.distinct > _MOST_TYPES:
        return {}
    found = {}
    names = pl.concat(to_text(cells).unique() for cells in types.batches())
    for name in names.drop_nulls().unique().sort():
        last = stem(re.split(r"[:.\\]", name)[-1])
        ids = to_text(field.cells.filter(to_text(types.cells) == name)).drop_nulls()
        # A table's name may start with that of its application.
        named = [key for key in keys if last and stem(key.table.bare_name)[-len(last) :] == last]
        named.sort(key=lambda key: len({*stem(key.table.bare_name)} - {*stem(name)}))
        if key := next((key for key in named if _are_among(ids, key, 0.5)), None):
            found[name] = key
    return found


def _are_among(values: pl.Series, key: Field, least: float) -> bool:
    distinct = values.unique()
    return distinct.is_empty() or len(among(distinct, key.batches())) >= least * len(distinct)
