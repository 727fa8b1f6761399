"""What a staging policy must and must not say, as far as that shows without its database."""

from collections.abc import Iterator

from tirai.release._policy.columns import AS_WRITTEN, REPLACED
from tirai.release._policy.model import Policy, Table

# The actions that leave a column its type, which a copy with the same structure needs.
_ACTIONS = (*AS_WRITTEN, *REPLACED, "shift", "generated")
_TOP = ("vault", "ledger", "attacks")
_OF_TABLES = ("file", "anonymize", "synthesize", "statistics", "max_rows", "period_column")
_ONLY_IN_COPIES = {"by", "earliest", "latest", "epoch", "unless", "below"}
_ONLY_IN_COPIES |= {"as_json", "scramble_names"}


def faults_of_staging(policy: Policy) -> Iterator[str]:
    if not policy.source or policy.folder:
        yield "a staging copy needs the URLs of two databases, as source and output."
    for key in policy.given(*_TOP):
        yield f"{key} does not go with the staging preset. Remove it."
    if policy.consent and not any(table.person for table in policy.tables.values()):
        yield 'consent needs a table of people. Give one person = "COLUMN".'
    for name, table in policy.tables.items():
        yield from (f"tables.{name}: {fault}" for fault in _of_table(policy, table))


def _of_table(policy: Policy, table: Table) -> Iterator[str]:
    stray = [key for key in _OF_TABLES if key in table.model_fields_set]
    stray += [f"read.{key}" for key in table.read.model_fields_set - {"table"}]
    stray += [f"gate.{key}" for key in table.gate.model_fields_set - {"k", "min_rows"}]
    yield from (f"{key} does not go with the staging preset. Remove it." for key in stray)
    if table.person and table.belongs_to:
        yield "person and belongs_to contradict each other. Remove one."
    if table.gate.k and not table.named("quasi"):
        yield 'gate.k needs quasi-identifiers. Mark those columns "quasi".'
    for ours, parent, key, *typed in (*table.references(), *table.typed_references()):
        if parent not in policy.tables or key not in policy.tables[parent].columns:
            keys = "polymorphic_keys" if typed else "foreign_keys"
            yield f'{keys}.{ours} must be "TABLE.COLUMN", of a table of this policy.'
    dated = [table.retention.column] if table.retention else []
    named = [*table.given("person").values(), *table.foreign_keys, *dated]
    named += (name for ours, types in table.polymorphic_keys.items() for name in (ours, *types))
    for name, column in table.columns.items():
        if column.action not in _ACTIONS:
            yield (
                f'a copy keeps every column in its type, so {name!r} cannot be "{column.action}". '
                'Use "null", "overwrite", "fake", "key" or "shift".'
            )
        elif column.given("born", "bands", "prefixes", "dates", "hierarchy"):
            yield f"a copy makes no ages and generalizes nothing. Remove that from {name!r}."
        named += [*column.unless, *column.given("below").values()]
    yield from (f"it lists no column {name!r}." for name in named if name not in table.columns)


def faults_outside_staging(policy: Policy) -> Iterator[str]:
    for name, table in policy.tables.items():
        stray = [*table.model_fields_set & {"belongs_to", "share", "polymorphic_keys"}]
        for column in table.columns.values():
            stray += column.model_fields_set & _ONLY_IN_COPIES
        for key in stray + ['"generated"'] * len(table.named("generated")):
            yield f'tables.{name}: {key} needs preset = "staging". Remove it.'
