"""Checks what is about to be handed over, from its own cells, against the policy's thresholds."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from tirai._base.progress import progress
from tirai._base.wording import how_many
from tirai._columns.frames import spare_name
from tirai._columns.text import is_text
from tirai._engine.joins import left_join
from tirai._engine.table import PartitionedTable
from tirai._io.narrow import stored_narrow
from tirai._io.source import Source
from tirai._relational.table import KEPT
from tirai.anonymity import Risk, risk
from tirai.identity import KINDS, KINDS_IN_TEXT, find_in_parts
from tirai.release._checks.key_copies import KeyCopy
from tirai.release._checks.proxies import ProxyAttribute
from tirai.release._errors import GateFailed
from tirai.release._policy.columns import AS_WRITTEN, REDACTED
from tirai.release._policy.model import Policy
from tirai.release._policy.wording import names
from tirai.release._steps.anonymize import ordinal_columns
from tirai.release._steps.products import Microdata, OutputTable
from tirai.release._steps.redaction import survivors


@dataclass(frozen=True)
class Check:
    table: str
    finding: str
    passed: bool


@dataclass(frozen=True)
class Disclosures:
    """What the released columns show of the protected ones, as compared with the source."""

    proxies: list[ProxyAttribute]
    key_copies: list[KeyCopy]


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    risks: dict[str, Risk]


@progress("Checking the release")
def gate(
    policy: Policy,
    products: list[OutputTable],
    written: Mapping[str, Source],
    found: Disclosures,
) -> Verdict:
    """Raises `GateFailed`, with every failure. Of a DP product it reads the output and no more.

    A product that is not among the `written` files is read as it would be written.
    """
    checks, risks = [], {}
    for product in products:
        height, cells = _read_back(product, written.get(product.name))
        findings = [_height(product, height), *_identifiers(policy, product, cells)]
        if isinstance(product, Microdata):
            findings += [*_kinds(product), *_proxies(policy, product, found.proxies)]
            findings += _redactions(product)
            findings += [*_key_copies(product, found.key_copies), *_must_keep(product)]
            if product.rows.table.named("quasi") and 0 < height == product.height:
                risks[product.name] = _risk(product, cells)
                findings += _thresholds(product, risks[product.name])
        else:
            findings += product.findings
        checks += [Check(product.name, *finding) for finding in findings]
    if failed := [f"\n  {check.table}: {check.finding}" for check in checks if not check.passed]:
        paid = " The budget that it cost stays spent." if policy.private else ""
        raise GateFailed(f"The release failed its gate, so there is none.{paid}{''.join(failed)}")
    return Verdict(checks, risks)


Finding = tuple[str, bool]


def _read_back(product: OutputTable, file: Source | None) -> tuple[int, Source]:
    """The height, and the columns that could spell an identifier or that have a threshold."""
    table = product.rows.table
    counted = table.named("quasi", "sensitive")
    shown = [name for name in table.named(*AS_WRITTEN, "private") if name in product.schema]
    shown += [name for name in table.named(*REDACTED) if table.columns[name].using == "tag"]
    wanted = [name for name in shown if name in counted or _can_spell(product, name)]
    if file is None:
        cells = product.parts.columns(wanted or list(product.schema)[:1]).persist()
        held = cells.with_schema()[1]
        return cells.height(), Source.of(cells, pl.Schema({name: held[name] for name in wanted}))
    read = wanted or list(file.schema)[:1]
    stored = stored_narrow(file, read, read)
    schema = pl.Schema({name: stored.schema[name] for name in wanted})
    return stored.read(read).height(), replace(stored, schema=schema)


def _can_spell(product: OutputTable, name: str) -> bool:
    """Real numbers of 13 digits can be cards. Noisy ones pass a checksum only by chance."""
    dtype = product.schema[name]
    whole = dtype.is_integer() or dtype.is_decimal()
    return is_text(dtype) or (isinstance(product, Microdata) and (whole or dtype == pl.Binary))


def _height(product: OutputTable, height: int) -> Finding:
    least = product.rows.table.gate.min_rows
    least = int(isinstance(product, Microdata)) if least is None else least
    if height != product.height:
        return f"Of {how_many(product.height, 'row')} written, {height:,} read back.", False
    is_short = height < least and isinstance(product, Microdata)
    why = f" ({product.rows.describe_losses()})" if is_short else ""
    return f"It has {how_many(height, 'row')}, and needs at least {least:,}{why}.", height >= least


def _identifiers(policy: Policy, product: OutputTable, cells: Source) -> Iterator[Finding]:
    shown = [name for name in cells.schema if _can_spell(product, name)]
    if not shown:
        return
    kinds = [kind for kind in KINDS_IN_TEXT if kind != "date" or policy.preset]
    found = find_in_parts(cells, shown, kinds)
    for name, kind, rows in found:
        finding = f"{name!r} holds {KINDS[kind].noun} in {how_many(rows, 'row')}"
        yield _allowed(finding, name, kind, product)
    if not found:
        yield f"No cell of {names(shown)} holds an identifier of a known shape.", True


def _redactions(product: Microdata) -> Iterator[Finding]:
    """The redacted columns that cannot be searched as plain text: nested ones, and fakes."""
    rows = product.rows
    for name in rows.table.named("redact"):
        column = rows.table.columns[name]
        if column.using == "fake" or product.schema[name].is_nested():
            both = rows.read({"before": rows.source[name], "after": rows.listed[name]}, KEPT)
            found = both.sum(partial(_survivors, column.using))
            for kind, count in found.items():
                finding = f"{name!r} still holds {KINDS[kind].noun} in {how_many(count, 'row')}"
                yield _allowed(finding, name, kind, product)
            if not found:
                yield f"No identifier of a known shape is left in {name}.", True


def _survivors(using: str, both: pl.DataFrame) -> Counter[str]:
    return survivors(both["before"], both["after"], using)


def _kinds(product: Microdata) -> Iterator[Finding]:
    """Names have no shape to search for, so a column is also judged as a whole."""
    rows = product.rows
    for name in rows.table.named("keep", "sensitive") if rows.table.personal else ():
        kind = rows.kinds[name]
        if name in product.schema and KINDS[kind].role == "identifier" and kind != "free_text":
            yield _allowed(f"{name!r} looks like {KINDS[kind].noun}", name, kind, product)


def _allowed(finding: str, name: str, kind: str, product: OutputTable) -> Finding:
    if kind in product.rows.table.columns[name].allow:
        return f"{finding}, which the policy allows.", True
    cure = f'Drop or replace it or, if that is harmless, give it allow = ["{kind}"].'
    return f"{finding}. {cure}", False


def _proxies(policy: Policy, product: Microdata, found: list[ProxyAttribute]) -> Iterator[Finding]:
    for proxy in found:
        for name in (name for table, name in proxy.by if table == product.name):
            if KINDS[proxy.kind].role == "identifier":
                finding = f"{name!r} repeats the identifier {proxy.table}.{proxy.column}"
                yield _allowed(finding, name, proxy.kind, product)
            elif product.rows.table.gate.giveaways == "fail":
                yield f"{proxy.finding} Drop or coarsen {name!r}.", False


def _key_copies(product: Microdata, found: list[KeyCopy]) -> Iterator[Finding]:
    for _, name, parent, key in (copy for copy in found if copy.table == product.name):
        finding = f"{name!r} holds values of the key {parent}.{key}, which is not released as it is"
        yield _allowed(finding, name, "key", product)


def _must_keep(product: Microdata) -> Iterator[Finding]:
    hidden = product.generalized.hidden if product.generalized else []
    for name in product.rows.table.gate.must_keep:
        if name in hidden:
            cure = 'Give it more weight or, with the method "optimal" or "local", a max_level.'
            yield f"{name!r} would be wholly hidden, and gate.must_keep names it. {cure}", False
        else:
            yield f"{name!r} must be kept, and is not wholly hidden.", True


def _risk(product: Microdata, cells: Source) -> Risk:
    table, terms = product.rows.table, product.rows.table.anonymize
    measured = any(section.given("l", "t") for section in table.thresholds())
    quasi, sensitive = table.named("quasi"), table.named("sensitive") if measured else []
    person = None
    if product.people is not None:
        cells, person = _with_people(cells, [*quasi, *sensitive], product.people)
    ordered, c = ordinal_columns(product.rows, sensitive), terms.c if terms else 3
    return risk(cells, quasi, sensitive=sensitive or None, ordered=ordered, person=person, c=c)


def _with_people(cells: Source, names: list[str], people: PartitionedTable) -> tuple[Source, str]:
    """Joins by position, as the written rows are cut into other partitions than their people."""
    row, person = spare_name(names, "r"), spare_name(names, "p")
    whose = people.map(lambda part: part.to_series().to_frame(person)).with_row_index(row)
    both = left_join(cells.read(names).with_row_index(row), whose, [row]).persist()
    return Source.of(both, both.with_schema()[1]), person


def _thresholds(product: Microdata, found: Risk) -> Iterator[Finding]:
    table, k = product.rows.table, product.rows.table.required_k()
    smallest = how_many(found.k, "person" if table.person else "row")
    yield f"Its smallest class has {smallest}, and needs {k:,}.", found.k >= k
    for section in table.thresholds():
        diversity = getattr(section, "diversity", "distinct")
        l = getattr(found, "l" if diversity == "distinct" else f"{diversity}_l")
        if section.l is not None:
            yield f"Its {diversity} l is {l:.3g}, and must be {section.l}.", l >= section.l
        if section.t is not None and found.t is not None:
            yield f"Its t is {found.t:.3f}, and may be {section.t:g}.", found.t <= section.t
    if table.gate.max_loss is not None and product.generalized:
        loss, most = product.generalized.loss, table.gate.max_loss
        yield f"It lost {loss:.1%} of its detail, and may lose {most:.1%}.", loss <= most
