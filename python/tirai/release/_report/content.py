"""The content of the two reports, version 1. `docs/reference/policy.md` lists the fields.

`for_recipient` reads the policy and the output. All that comes from a source is added in
`for_approver`, and nowhere else.
"""

import datetime as dt
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from tirai import _core
from tirai._columns.frames import spare_name
from tirai._columns.giveaways import EXAMINED
from tirai._relational.table import KEPT, REASONS, pick
from tirai.accounting import Budget
from tirai.anonymity import Risk, Utility, risk, size_bands
from tirai.identity import KINDS
from tirai.release._checks.attacks import Finding
from tirai.release._checks.gate import Verdict
from tirai.release._checks.proxies import ProxyAttribute
from tirai.release._policy.model import Policy, Statistic
from tirai.release._report import wording
from tirai.release._report.render import BY_SAFE_HARBOR
from tirai.release._steps.products import DpOutput, Microdata, OutputTable
from tirai.release._steps.pseudonymize import Stamps
from tirai.release._steps.read import apply_changes
from tirai.release._steps.rows import Rows
from tirai.release._steps.write import File

VERSION = 1
_COMPARED = 200_000

Document = dict[str, Any]


@dataclass(frozen=True)
class ReportFacts:
    policy: Policy
    as_of: dt.date
    dry_run: bool
    products: list[OutputTable]
    verdict: Verdict
    # Of the products that were written.
    files: dict[str, File]


def for_recipient(facts: ReportFacts) -> Document:
    tables = [_table(facts, product) for product in facts.products]
    return {
        "format": "tirai recipient report",
        "version": VERSION,
        "tirai": _core.VERSION,
        "purpose": facts.policy.purpose,
        "as_of": min(table["as_of"] for table in tables),
        "dry_run": facts.dry_run,
        "guaranteed": list(wording.guaranteed(facts.policy, facts.products)),
        "not_guaranteed": list(wording.not_guaranteed(facts.policy, facts.products)),
        "epsilon": _total(tables, "epsilon"),
        "delta": _total(tables, "delta"),
        "tables": tables,
    }


def _total(tables: list[Document], cost: str) -> float | None:
    paid = (table for table in tables if table["name"] not in table.get("together", ())[1:])
    amounts = [Fraction(str(table[cost])) for table in paid if table[cost] is not None]
    return float(sum(amounts)) if amounts else None


def _table(facts: ReportFacts, product: OutputTable) -> Document:
    file, found = facts.files.get(product.name), facts.verdict.risks.get(product.name)
    noised = product if isinstance(product, DpOutput) else None
    # A stored answer is as of the run that drew it.
    first, together = noised and noised.repeats, list(noised.together if noised else ())
    return {
        "name": product.name,
        "as_of": (first or facts).as_of.isoformat(),
        "repeated": first is not None,
        "file": file and file.name,
        "sha256": file and file.sha256,
        "escaped": file.escaped if file else {},
        "rows": None if noised and facts.dry_run else product.height,
        "unit": "person" if product.rows.table.person or together else "row",
        "k": found and found.k,
        "required_k": product.rows.table.required_k() if found else None,
        "class_sizes": _bands(found, product.rows),
        "epsilon": noised and noised.epsilon,
        "delta": noised and noised.delta,
        **({"together": together} if together else {}),
        "margins": _margins(noised, noised.statistic) if noised and noised.statistic else {},
        "columns": [
            {"name": name, "treatment": wording.treatment(facts.policy, product, name)}
            for name in product.schema
        ],
    }


def _margins(product: DpOutput, statistic: Statistic) -> Document:
    """Half of each statistic's interval as a share of its value, in the median group."""
    answers = product.parts.collect().drop(statistic.group_by, strict=False)
    margins = {}
    for name in (n for n in answers.columns if f"{n}_low" in answers and f"{n}_high" in answers):
        shares = (answers[f"{name}_high"] - answers[f"{name}_low"]) / answers[name].abs() / 2
        margins[name] = shares.filter(shares.is_finite()).median()
    return {name: margin for name, margin in margins.items() if margin is not None}


def _bands(found: Risk | None, rows: Rows) -> list[Document]:
    """How many people, or rows, are in classes of each size. One band starts at k."""
    bands = size_bands(found, rows.table.required_k()) if found else []
    return [{"from": low, "to": high, "members": members} for low, high, members in bands]


def for_approver(
    facts: ReportFacts,
    tables: dict[str, Rows],
    proxies: list[ProxyAttribute],
    attacks: list[Finding],
    budget: Budget | None,
    vault: Stamps | None,
) -> Document:
    products = {product.name: product for product in facts.products}
    # Only then was it checked to be a fingerprint, and not the key in the wrong place.
    keyed = facts.policy.needs_key
    return for_recipient(facts) | {
        "format": "tirai approver report",
        "key_fingerprint": facts.policy.key.fingerprint if keyed else None,
        "vault": vault,
        "sources": [_source(facts, rows, products.get(name)) for name, rows in tables.items()],
        "giveaways": [_proxy(proxy) for proxy in proxies],
        "giveaways_sampled": any(product.height > EXAMINED for product in facts.products),
        "gate": [asdict(check) for check in facts.verdict.checks],
        "budget": budget and _budget(budget),
        "attacks": [asdict(finding) for finding in attacks],
    }


def _source(facts: ReportFacts, rows: Rows, product: OutputTable | None) -> Document:
    before, quasi = None, rows.table.named("quasi")
    if rows.name in facts.verdict.risks:
        columns, person = rows.with_person(pick(rows.source, quasi))
        before = risk(rows.as_source(columns), quasi, person=person)
    listed = rows.table.columns.items()
    generalized = product.generalized if isinstance(product, Microdata) else None
    return {
        "name": rows.name,
        "rows": rows.height,
        "rows_used": rows.kept_count,
        "rows_removed": [
            {"reason": reason, "why": REASONS[reason], "rows": count}
            for reason, count in rows.dropped.items()
        ],
        "columns_removed": [_removed(rows, n) for n in rows.columns if n not in rows.listed],
        "columns_hidden": generalized.hidden if generalized else [],
        "quasi_outside_k": [
            name
            for name in rows.table.named("keep", "sensitive")
            if name in rows.listed and rows.kinds and KINDS[rows.kinds[name]].role == "quasi"
        ],
        "declared_kinds": {
            n: c.kind for n, c in listed if c.kind and c.action not in ("invent", "fake")
        },
        "k": before and before.k,
        "class_sizes": _bands(before, rows),
        "loss": generalized and generalized.loss,
        "column_loss": generalized.column_losses if generalized else {},
        "utility": generalized and _utility(generalized.utility),
        "column_distance": _distances(product) if isinstance(product, DpOutput) else {},
    }


def _utility(utility: Utility) -> Document:
    return {
        name: each.to_dicts() if isinstance(each, pl.DataFrame) else each
        for name, each in vars(utility).items()
    }


def _removed(rows: Rows, name: str) -> Document:
    why = "not listed in the policy"
    if name in rows.table.columns:
        why = "dropped by the policy" if name in rows.table.named("drop") else BY_SAFE_HARBOR
    holds = KINDS[rows.kinds[name]].noun if rows.kinds else "(not scanned)"
    return {"name": name, "why": why, "holds": holds}


def _distances(product: DpOutput) -> dict[str, float]:
    """The total variation distance of each synthetic column from the real one."""
    from tirai.release._private import declared_types
    from tirai.synth import evaluate

    rows, learned = product.rows, product.rows.table.named("private")
    if product.statistic or not (learned and rows.kept_count and product.height):
        return {}
    real = rows.take(pick(rows.listed, learned), rows.sample(KEPT, _COMPARED), spare_name(learned))
    real = apply_changes(declared_types(rows.table), real)
    copy = product.head(learned, _COMPARED)
    return {name: evaluate(real[[name]], copy[[name]]).one_way for name in learned}


def _proxy(proxy: ProxyAttribute) -> Document:
    by = [{"table": table, "column": name, "people": n} for (table, name), n in proxy.by.items()]
    return asdict(proxy) | {"by": by, "finding": proxy.finding}


def _budget(budget: Budget) -> Document:
    terms = ("epsilon", "delta", "composition", "period", "spent", "remaining")
    lifetime = asdict(budget.lifetime()) if budget.period else None
    return {term: getattr(budget, term) for term in terms} | {"lifetime": lifetime}
