"""Reads a policy, and refuses one whose parts contradict each other before any table is opened."""

import math
import os
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tirai._base.errors import InvalidType, InvalidValue, front_end
from tirai._base.files import FilePath, read_text
from tirai._base.validate import listing
from tirai._io.databases.address import is_database
from tirai._io.formats.xlsx import MOST_ROWS
from tirai.release._policy.columns import FOR_DP, PSEUDONYMS, REDACTED
from tirai.release._policy.model import Policy, Statistic, Synthesize, Table
from tirai.release._policy.section import complaints
from tirai.release._policy.staging import faults_of_staging, faults_outside_staging

VERSION = 1
# What a starter policy has for `person` where a scan cannot tell.
UNDECIDED = "?"


@front_end("policy")
def load(policy: FilePath | Mapping[str, Any]) -> Policy:
    """Paths in a file start from its folder, and those in a dict from the working directory."""
    loaded, where = read_policy(policy, Policy)
    if fault := next(_faults(loaded), None):
        raise InvalidValue(f"In {where}: {fault}")
    return loaded


def read_policy(policy: FilePath | Mapping[str, Any], model: type[Policy]) -> tuple[Policy, str]:
    """A policy whose keys are valid, though they may not make a release, and what to call it."""
    if isinstance(policy, Mapping):
        document, where, folder = dict(policy), "the policy", None
    elif isinstance(policy, str | os.PathLike):
        where, folder = os.fspath(policy), Path(policy).parent
        try:
            document = tomllib.loads(read_text(policy))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidValue(f"{where} is not TOML: {error}.") from None
    else:
        raise InvalidType(f"policy must be a path or a dict, not {type(policy).__name__}.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InvalidValue(
            f"In {where}: the format version is {version}, and this tirai reads {VERSION}. "
            "Upgrade tirai."
        )
    if version != VERSION:
        raise InvalidValue(f"In {where}: start with version = {VERSION}.")
    try:
        return model.model_validate(document, context=folder), where
    except ValidationError as error:
        raise InvalidValue(f"In {where}: {complaints(error)}") from None


def _faults(policy: Policy) -> Iterator[str]:
    for name in (name for name, table in policy.tables.items() if table.person == UNDECIDED):
        yield (
            f'tables.{name}: person is undecided. Replace the "?" by the column that says whose a '
            'row is. If each row is another person, replace the line by unit = "row", and if the '
            "table is about nobody, by personal = false."
        )
    if policy.source and not is_database(policy.source):
        yield 'source must be a database, such as "sqlite:///prod.db". Give each table its file.'
    if policy.approval and policy.approval.suffix != ".html":
        yield "approval must end in .html. Its twin gets .json."
    if policy.target and policy.format:
        yield "format is for an output folder, and not for a database. Remove it."
    if policy.preset == "staging":
        yield from faults_of_staging(policy)
        return
    yield from faults_outside_staging(policy)
    files = Counter(
        output.lower()
        for name, table in policy.tables.items()
        for output in [*table.statistics, *[name] * bool(table.synthesize or not table.private)]
    )
    yield from (f"two outputs are named {name!r}. Rename one." for name in files if files[name] > 1)
    if not any(table.released() or table.statistics for table in policy.tables.values()):
        yield "no column is released. List some under [tables.NAME.columns]."
    if policy.uses("code") and not policy.vault:
        yield 'codes need a file for their mapping. Add vault = "codes.vault".'
    if policy.uses("shift") and not policy.shift:
        yield 'shifted dates need their terms. Add shift = { domain = "study", max_days = 365 }.'
    if policy.preset and policy.private:
        yield "the preset is for releases of rows. Remove it from this differentially private one."
    if policy.ledger and not policy.private:
        yield "only synthesize and statistics are charged to a ledger. Remove it."
    if policy.consent and not any(table.personal for table in policy.tables.values()):
        yield "consent would decide nothing, as every table has personal = false. Remove either."
    if policy.attacks and any(table.statistics for table in policy.tables.values()):
        yield (
            "attacks hold people out, whom the statistics would then lack. Remove attacks, or "
            "release the statistics by a policy of their own."
        )
    synthetic = [name for name, table in policy.tables.items() if table.synthesize]
    keyed = [n for n in synthetic if policy.tables[n].person in policy.tables[n].named("invent")]
    if len(keyed) > 1 and not set(keyed) <= set(policy.linked):
        yield (
            f"the synthetic rows of {listing(keyed)} cannot be linked: their made-up keys would "
            "join to strangers. Link the tables by foreign_keys, or leave those keys out."
        )
    for names in filter(None, [policy.linked, *([n] for n in synthetic if n not in policy.linked)]):
        if not any(each.epsilon for name in names if (each := policy.tables[name].synthesize)):
            yield f"tables.{names[0]}: synthesize needs an epsilon."
    for name, table in policy.tables.items():
        protection = _of_private(policy, name) if policy.private else _of_rows(policy, table)
        for fault in (*_of_links(policy, name, table), *_of_treatments(policy, name), *protection):
            yield f"tables.{name}: {fault}"


def _of_links(policy: Policy, name: str, table: Table) -> Iterator[str]:
    above = list(policy.tables)[: list(policy.tables).index(name)]
    tied = table.person is not None
    for column, parent, key in table.references():
        if parent not in (*above, name) or not key or (parent, key) == (name, column):
            yield f'foreign_keys.{column} must be "TABLE.COLUMN", of a table above, or of this one.'
            continue
        tied |= parent != name and policy.tables[parent].personal
        ours, theirs = table.columns.get(column), policy.tables[parent].columns.get(key)
        if not ours or not theirs or "drop" in (ours.action, theirs.action) or policy.private:
            continue
        joins = ours.action in ("keep", "key", *PSEUDONYMS) or ours.distinct
        if ours.replacement != theirs.replacement or not joins:
            yield f"{column!r} and {parent}.{key} would not join. Give both one token or code."
    if table.unit and table.person:
        yield 'person and unit = "row" contradict each other. Remove one.'
    if not table.personal and tied:
        yield "personal = false contradicts its person or foreign keys. Remove it."
    is_linked = policy.consent or (len(policy.tables) > 1 and not table.unit)
    if table.personal and is_linked and not tied:
        others = ' If it is about other people, such as staff, say unit = "row".'
        yield (
            'say whose its rows are, with person = "COLUMN" or foreign_keys, so that whoever is '
            "dropped leaves it too. If it is about nobody, say personal = false."
        ) + ("" if policy.consent else others)


def _of_treatments(policy: Policy, name: str) -> Iterator[str]:
    table, above = policy.tables[name], list(policy.tables)[: list(policy.tables).index(name)]
    for column in table.ages():
        owner, _, born = str(table.columns[column].born).partition(".")
        if not born or owner not in (*above, name):
            yield f'born of {column!r} must be "TABLE.COLUMN", of a table above, or of this one.'
        elif owner != name and not table.link_to(owner, policy.tables[owner]):
            yield f"whose birth in {owner} does {column!r} count from? Give both tables a person."
    referred = [k for t in policy.tables.values() for _, to, k in t.references() if to == name]
    for key in (*table.key_columns(), *referred):
        if key in table.columns and (table.columns[key].coarsens or table.columns[key].born):
            yield f"{key!r} is a key, so it cannot be rounded, capped or made from dates."
    for column in table.gate.must_keep:
        if column not in table.released():
            yield f"gate.must_keep names {column!r}, which is not released. List it as a column."


def _of_rows(policy: Policy, table: Table) -> Iterator[str]:
    quasi, terms = table.named("quasi"), table.anonymize
    if table.named(*FOR_DP) or table.given("max_rows", "period_column"):
        yield '"private", "invent", max_rows and period_column need synthesize or statistics.'
    if quasi and not (terms or table.gate.k):
        yield "nothing protects its quasi-identifiers. Add anonymize = { k = 5 }."
    if not quasi and (terms or table.gate.given("k", "l", "t")):
        yield 'k, l and t need quasi-identifiers. Mark those columns "quasi".'
    if not table.named("sensitive") and any(each.given("l", "t") for each in table.thresholds()):
        yield 'l and t need sensitive columns. Mark those "sensitive".'
    if table.gate.max_loss is not None and not terms:
        yield "gate.max_loss needs anonymize."
    if terms and terms.pin and terms.method != "optimal":
        yield f'the labels of "{terms.method}" fit one table only, and cannot be pinned.'
    if terms and terms.sample_weight not in (None, *table.named("keep", "sensitive")):
        yield f'sample_weight names {terms.sample_weight!r}. List that column as "keep".'
    if table.person in table.named("quasi", "sensitive"):
        yield f"the person column {table.person!r} is an identifier. Make it a token or a code."
    if table.named("shift") and not table.person:
        yield 'dates are shifted for each person. Add person = "COLUMN".'
    if policy.preset:
        if table.read_options().leaves_century_open:
            yield (
                "under Safe Harbor a year of two digits could hide an age over 89. Say which "
                "hundred years are meant, as by first_year = 1925 under read."
            )
        for name in (name for name in quasi if table.columns[name].dates is not None):
            yield f"Safe Harbor cuts {name!r} to a year first. Give it bands = [5, 10], not dates."
        for name in table.named("token", "mask", "shift", "month", "key", "fake", *REDACTED):
            action = table.columns[name].action
            hint = "year" if action in ("shift", "month") else "code"
            yield f'Safe Harbor does not allow "{action}" for {name!r}. Use "{hint}", or drop it.'


def _of_linked(policy: Policy, name: str, terms: Synthesize) -> Iterator[str]:
    table, first = policy.tables[name], policy.linked[0]
    for key in terms.given("method", "target", "impossible", "follows"):
        yield f"linked tables and histories take no synthesize.{key}. Remove it."
    if terms.rows is not None and name != first:
        yield f"its rows follow from the people's. Give synthesize.rows to {first} only."
    if terms.order not in (None, *table.named("private")):
        yield f'list {terms.order!r}, which gives the order, as "private" among the columns.'
    if not table.person and (name == first or table.retention or table.statistics):
        yield 'say whose its rows are, with person = "COLUMN".'
    below = (key for each in policy.linked for key in policy.tables[each].references())
    if (
        terms.order
        and name == first
        and any((to, key) == (name, table.person) for _, to, key in below)
    ):
        yield "other tables refer to its person, so it has one row for each. Remove its order."
    for column in (c for c, to, _ in table.references() if to in policy.linked):
        if column in table.named("private"):
            yield f'the key {column!r} is made up. Give it {{ as = "invent", kind = "key" }}.'
    if policy.format == "xlsx":
        yield "the rows of linked tables may not fit a sheet. Choose another format."


def _of_private(policy: Policy, name: str) -> Iterator[str]:
    table, is_linked = policy.tables[name], name in policy.linked
    if name in policy.public:
        if table.private or table.retention or set(table.released()) - set(table.named("keep")):
            yield 'a look-up table is passed through as it is. Mark its columns "keep".'
        return
    if is_linked and table.synthesize:
        yield from _of_linked(policy, name, table.synthesize)
    if table.anonymize or set(table.released()) - set(table.named(*FOR_DP)):
        yield (
            "real rows would void the differential privacy of the rest of this release. Mark its "
            'columns "private", or release the rows by a policy of their own.'
        )
    if table.released() and not table.private:
        yield "add synthesize or statistics, or list no column."
    if table.gate.model_fields_set - {"min_rows"}:
        yield "the gate of a differentially private release reads the output only. Use min_rows."
    if not (table.person or is_linked) and (policy.consent or len(policy.tables) > 1):
        yield 'consent and linked tables make the unit a person. Add person = "COLUMN".'
    is_bounded = table.statistics or (table.synthesize and not is_linked)
    if is_bounded and (table.person is None) != (table.max_rows is None):
        yield "person and max_rows go together: whose a row is, and how many of theirs count."
    if table.person in table.named("private"):
        yield f"the person column {table.person!r} cannot be released. Drop or invent it."
    if table.period_column and (len(policy.tables) > 1 or table.synthesize):
        yield "period_column is for the statistics of one table: links would cross periods."
    rows = table.synthesize.rows if table.synthesize else None
    if rows is not None and not is_linked and rows < (table.gate.min_rows or 0):
        yield "synthesize.rows is below gate.min_rows, so the gate would fail. Change one."
    if policy.format == "xlsx":
        keys = {name: len(column.categories or [0]) for name, column in table.columns.items()}
        groups = [math.prod(keys.get(n, 1) for n in s.group_by) for s in table.statistics.values()]
        if table.synthesize and rows is None:
            yield "a sheet has a limit, so say how many rows to make: synthesize.rows."
        if max([rows or 0, *groups]) > MOST_ROWS:
            yield (
                f"a sheet holds at most {MOST_ROWS:,} rows. Ask for fewer rows or groups, or "
                "choose another format."
            )
    if table.synthesize and table.max_rows == "auto" and not is_linked:
        yield "synthesize needs a number for max_rows."
    for title, statistic in table.statistics.items():
        yield from (f"statistics.{title}: {fault}" for fault in _of_statistic(table, statistic))


def _of_statistic(table: Table, statistic: Statistic) -> Iterator[str]:
    measured = [column for _, column in statistic.measured()]
    if not (measured or statistic.count or statistic.people):
        yield "it measures nothing. Add count = true, say."
    if statistic.group_by and bool(table.person) != bool(statistic.max_groups):
        yield "max_groups, the most groups that one person counts in, goes with person."
    for name in (*statistic.group_by, *measured):
        if name not in table.named("private"):
            yield f'list {name!r} as "private" among the columns.'
        elif name in measured and table.columns[name].low is None:
            yield f"declare the low and high of {name!r}."
