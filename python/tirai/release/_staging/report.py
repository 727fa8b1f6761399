"""The two reports of a staging copy. They have the fields of any release's, and the risk left."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

from tirai import _core
from tirai._base.wording import how_many
from tirai._relational.table import REASONS
from tirai.anonymity import Risk, size_bands
from tirai.release._checks.gate import Check
from tirai.release._policy.columns import AS_WRITTEN
from tirai.release._policy.model import Policy
from tirai.release._policy.wording import names
from tirai.release._report.content import VERSION, Document
from tirai.release._report.wording import describe, limits_of_replacing
from tirai.release._staging.layout import Copied
from tirai.release._staging.selection import share_of


class Outcome(NamedTuple):
    table: Copied
    height: int
    dropped: dict[str, int]
    risk: Risk | None


@dataclass(frozen=True)
class CopyFacts:
    policy: Policy
    as_of: dt.date
    dry_run: bool
    outcomes: list[Outcome]
    checks: list[Check]
    # The table of people that consent decided on, and the people whose offset had to be limited.
    consenting: Copied | None
    limited: int
    left_out: list[str]


def quasi_identifiers(table: Copied) -> list[str]:
    """A birth date still gives its year, to within one, when it has been shifted."""
    births = [n for n in table.terms.named("shift") if table.columns[n].kind == "birth_date"]
    return [*table.terms.named("quasi"), *births]


def for_recipient(facts: CopyFacts) -> Document:
    return {
        "format": "tirai recipient report",
        "version": VERSION,
        "tirai": _core.VERSION,
        "purpose": facts.policy.purpose,
        "as_of": facts.as_of.isoformat(),
        "dry_run": facts.dry_run,
        "guaranteed": list(_guaranteed(facts)),
        "not_guaranteed": list(_not_guaranteed(facts)),
        "epsilon": None,
        "delta": None,
        "tables": [_table(facts, each) for each in facts.outcomes],
    }


def for_approver(facts: CopyFacts) -> Document:
    return for_recipient(facts) | {
        "format": "tirai approver report",
        "key_fingerprint": facts.policy.key.fingerprint,
        "vault": None,
        "sources": list(map(_source, facts.outcomes)),
        "risk_left": list(_risk_left(facts)),
        "giveaways": [],
        "giveaways_sampled": False,
        "gate": [asdict(check) for check in facts.checks],
        "budget": None,
        "attacks": [],
    }


def _table(facts: CopyFacts, outcome: Outcome) -> Document:
    table, risk = outcome.table, outcome.risk
    bands = size_bands(risk, table.terms.gate.k or risk.threshold) if risk else []
    return {
        "name": table.name,
        "as_of": facts.as_of.isoformat(),
        "repeated": False,
        "file": None,
        "sha256": None,
        "escaped": {},
        "rows": outcome.height,
        "unit": risk.unit if risk else "person" if table.lineage[-1].terms.person else "row",
        "k": risk and risk.k,
        "required_k": table.terms.gate.k,
        "class_sizes": [{"from": low, "to": high, "members": n} for low, high, n in bands],
        "epsilon": None,
        "delta": None,
        "margins": {},
        "columns": [{"name": n, "treatment": describe(c)} for n, c in table.terms.columns.items()],
    }


def _source(outcome: Outcome) -> Document:
    terms = outcome.table.terms
    return {
        "name": outcome.table.name,
        "rows": outcome.table.height,
        "rows_used": outcome.height,
        "rows_removed": [
            {"reason": reason, "why": REASONS[reason], "rows": count}
            for reason, count in outcome.dropped.items()
        ],
        "columns_removed": [],
        "columns_hidden": [],
        "quasi_outside_k": [],
        "declared_kinds": {
            n: kind for n in terms.named(*AS_WRITTEN) if (kind := terms.columns[n].kind)
        },
        "k": None,
        "class_sizes": [],
        "loss": None,
        "column_loss": {},
        "utility": None,
        "column_distance": {},
    }


def _guaranteed(facts: CopyFacts) -> Iterator[str]:
    tables = [each.table for each in facts.outcomes]
    columns = (column for table in tables for column in table.columns.values())
    but = ", but for the kinds that the policy allows" * any(column.allow for column in columns)
    yield "No row keeps its own value of a column that is faked, or of a key that is replaced."
    yield (
        "All text of the copy but its keys and dates was searched. It holds no value from the "
        "source's columns of e-mail addresses, phones, cards or national IDs, and what is kept or "
        f"redacted holds no identifier of a known shape{but}."
    )
    yield "All tables were read as of one moment, and every column has a treatment in the policy."
    if people := facts.consenting:
        tied = [table.name for table in tables if people in table.lineage]
        yield (
            f"In {names(tied)}, only people whose latest consent record grants the purpose "
            f"'{facts.policy.purpose}' are included. A withdrawal wins, and no record means no."
        )
    if dated := [table.name for table in tables if table.terms.retention]:
        yield f"Rows of {names(dated)} that are past their retention period are left out."


def _not_guaranteed(facts: CopyFacts) -> Iterator[str]:
    policy, tables = facts.policy, [each.table for each in facts.outcomes]
    yield (
        "These are real people's rows, and this is not anonymization. Whoever knows a few facts "
        "about a person, such as what they bought, may recognize their rows, and read the rest."
    )
    yield from limits_of_replacing(policy, policy.redact.model or None)
    if policy.uses("shift"):
        yield (
            "Times of day and the intervals between a person's dates are real. Whoever knows one "
            "true date of a person can undo the shift of all their dates."
        )
    yield (
        "Rows are shuffled within batches of about 32 MB, so a row's place in a larger table "
        "shows roughly when it was made. Which cells are null is real too."
    )
    if kept := [table.name for table in tables if not table.terms.personal]:
        yield f"These tables were taken to be about nobody, on the word of a scan: {names(kept)}."
    if people := facts.consenting:
        others = [t.name for t in tables if t.terms.personal and people not in t.about]
        if others:
            yield f"Consent was not applied to {names(others)}: no key leads to {people.name}."
    for table in (table for table in tables if table.terms.share is not None):
        yield (
            f"Of {table.name}, about {share_of(table):.4g} of all were taken, with their rows. "
            "Others are there too where those rows must refer to them."
        )
    if facts.left_out:
        yield f"The copy does not have the source's {names(facts.left_out)}."


def _risk_left(facts: CopyFacts) -> Iterator[str]:
    for table, _, _, risk in facts.outcomes:
        if risk:
            shown = [
                name if table.columns[name].action == "quasi" else f"the year of {name}"
                for name in quasi_identifiers(table)
            ]
            members = sum(size * classes for size, classes in risk.sizes.items())
            yield (
                f"In {table.name}, {risk.uniques:,} of {how_many(members, risk.unit)} "
                f"({risk.uniques / members:.1%}) are unique by {names(shown)}, and k is {risk.k:,}."
            )
    personal = [each.table for each in facts.outcomes if each.table.terms.personal]
    for what, actions in (("Sensitive, and kept", ["sensitive"]), ("Redacted", ["redact"])):
        if found := [f"{t.name}.{name}" for t in personal for name in t.terms.named(*actions)]:
            yield f"{what}: {names(found)}."
    if facts.limited:
        limited = how_many(facts.limited, "person")
        yield f"The limits on dates left less room than usual for the offsets of {limited}."
    kept = sum(len(table.terms.named(*AS_WRITTEN)) for table in personal)
    yield (
        f"The tables about people keep {how_many(kept, 'column')}, and the links between their "
        "rows. A person's history can single them out, so the copy is still personal data."
    )
