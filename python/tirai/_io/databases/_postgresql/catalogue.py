"""The tables of PostgreSQL's catalogue, with their keys and checks."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tirai._io.databases._postgresql.columns import Types
from tirai._io.databases.catalogue import (
    Check,
    Column,
    ForeignKey,
    Key,
    Table,
    mentioned,
    quoted,
    table_name,
)

Ask = Callable[[str], list[Any]]

# Tables, views and foreign tables, apart from those of the system and of extensions.
RELATIONS = """
    SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispartition, c.reltype
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND NOT EXISTS (
            SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    ORDER BY c.oid"""
TYPES = """
    SELECT t.oid, CASE WHEN t.oid < 16384 OR typcategory = 'A' THEN typname ELSE '' END,
        format_type(t.oid, -1), typcategory, typbasetype, typtypmod, typnotnull, typelem,
        CASE WHEN typtype = 'e' THEN ARRAY(
            SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END
    FROM pg_type t"""
_COLUMNS = """
    SELECT attrelid, attname, atttypid, atttypmod, format_type(atttypid, atttypmod), attnotnull,
        pg_get_expr(adbin, adrelid), attgenerated <> '', attidentity <> ''
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY AS key(number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
# What a partition declares counts for its whole table.
_ROOT = "coalesce(pg_partition_root({0})::oid, {0})"
_CONSTRAINTS = f"""
    SELECT contype, CASE WHEN contypid <> 0 THEN contypid ELSE {_ROOT.format("conrelid")} END,
        conname, pg_get_expr(conbin, conrelid), {_NAMES.format("conkey", "conrelid")},
        {_ROOT.format("confrelid")}, {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint WHERE contype IN ('c', 'f') AND conparentid = 0 ORDER BY oid"""
_INDEXES = f"""
    SELECT {_ROOT.format("indrelid")}, indisprimary,
        indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            AND indrelid = {_ROOT.format("indrelid")},
        {_NAMES.format("indkey[:indnkeyatts - 1]", "indrelid")}, pg_get_expr(indexprs, indrelid)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE (indisunique OR indisexclusion) AND indrelid >= 16384 AND NOT relispartition
    ORDER BY indexrelid"""
_BOUNDS = """
    SELECT partrelid, string_agg(coalesce(pg_get_partition_constraintdef(relid), 'true'), ' OR ')
    FROM pg_partitioned_table, pg_partition_tree(partrelid) WHERE isleaf GROUP BY partrelid"""


def read_tables(ask: Ask, types: Types) -> dict[str, Table]:
    """A partitioned table is one table. Any other has only its own rows, and no heir's."""
    found = [row for row in ask(RELATIONS) if row[3] in "rp" and not row[4]]
    names = {oid: table_name(schema, name, "public") for oid, schema, name, *_ in found}
    checks: dict[int, dict[Check, None]] = defaultdict(dict)
    foreign: dict[int, dict[ForeignKey, None]] = defaultdict(dict)
    for kind, owner, name, sql, own, parent, referred in ask(_CONSTRAINTS):
        if kind == "c":
            checks[owner][Check(name, sql, tuple(own))] = None
        elif parent in names:
            foreign[owner][ForeignKey(tuple(own), names[parent], tuple(referred))] = None
    columns: dict[int, dict[str, Column]] = defaultdict(dict)
    for owner, name, oid, modifier, sql, required, default, computed, identity in ask(_COLUMNS):
        if owner in names:
            columns[owner][name] = types.column(
                *(name, oid, modifier),
                sql_type=sql,
                nullable=not required,
                default=None if computed else default,
                generated=computed,
                serial=identity or (default or "").startswith("nextval("),
            )
            for check in [check for domain in types.domains(oid) for check in checks[domain]]:
                checks[owner][Check(check.name, _on_column(check.sql, name), (name,))] = None
    for owner, sql in ask(_BOUNDS):
        checks[owner][Check("partition bounds", sql, mentioned(sql, columns[owner]))] = None
    primary: dict[int, Key] = {}
    unique: dict[int, list[Key]] = defaultdict(list)
    distinct: dict[int, list[Key]] = defaultdict(list)
    for owner, is_primary, is_key, key, expressions in ask(_INDEXES):
        if is_primary and is_key:
            primary[owner] = tuple(key)
        else:
            key = dict.fromkeys([*key, *mentioned(expressions or "", columns[owner])])
            (unique if is_key else distinct)[owner].append(tuple(key))
    return {
        names[oid]: Table(
            *(names[oid], quoted(schema, name), "ONLY " * (kind == "r") + quoted(schema, name)),
            columns[oid],
            primary.get(oid, ()),
            tuple(foreign[oid]),
            tuple(dict.fromkeys(unique[oid])),
            tuple(dict.fromkeys(distinct[oid])),
            tuple(checks[oid]),
        )
        for oid, schema, name, kind, *_ in found
    }


def _on_column(sql: str, name: str) -> str:
    """A domain's check calls its column VALUE."""
    return re.sub(
        r"""'[^']*'|"[^"]*"|\bVALUE\b""", lambda m: quoted(name) if m[0] == "VALUE" else m[0], sql
    )
