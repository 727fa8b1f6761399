"""What a release does and does not guarantee, in plain words.

All of it is fit for the recipient: it comes from the policy and the output, never from the source.
"""

import math
from collections.abc import Iterator
from pathlib import Path

from tirai.identity import DEFAULT_KINDS, measured_recall
from tirai.release._policy.columns import PSEUDONYMS, Column
from tirai.release._policy.model import Policy
from tirai.release._policy.wording import names, selection
from tirai.release._steps import safe_harbor
from tirai.release._steps.products import DpOutput, Microdata, OutputTable

_TREATMENTS = {
    "keep": "as it is",
    "sensitive": "as it is; sensitive",
    "quasi": "as it is; quasi-identifier",
    "year": "the year only",
    "month": "the year and month only",
    "shift": "moved by one secret number of days for each person, but for placeholder dates",
    "token": "a keyed token of the domain '{domain}'",
    "code": "a random code of the domain '{domain}'",
    "mask": "masked",
    "key": "a keyed replacement of its own type, of the domain '{domain}'",
    "redact": "redacted",
    "overwrite": "overwritten",
    "null": "set to null",
    "generated": "computed by the database from the other columns",
    "private": "synthetic",
    "invent": "made up",
}

_BY_METHOD = {
    "mondrian": "a range for each class",
    "local": "generalized in the rows that needed it",
    "cells": "left empty in the rows that needed it",
    "microaggregate": "the mean, or the typical value, of a group of similar rows",
}


def treatment(policy: Policy, product: OutputTable, name: str) -> str:
    if isinstance(product, DpOutput) and product.statistic:
        if name in product.statistic.group_by:
            return "a group"
        bound = name.endswith(("_low", "_high"))
        return "an end of the 95% interval of the noise" if bound else "computed with noise"
    column, kind = product.rows.table.columns[name], product.rows.kinds.get(name, "")
    under_rules = policy.preset and column.action in safe_harbor.ACTIONS
    ruled = safe_harbor.CHANGES.get(kind) if under_rules else None
    changes = [*_changes(column), *filter(None, [ruled])]
    if column.action == "quasi":
        return "; ".join(["quasi-identifier", *changes, _level(product, name)])
    return "; ".join(changes) if ruled else describe(column)


def describe(column: Column) -> str:
    """What the policy does to a column that is not anonymized."""
    if changes := list(_changes(column)):
        return "; ".join(changes + ["sensitive"] * (column.action == "sensitive"))
    if column.action == "fake":
        return f"a fake {str(column.kind).replace('_', ' ')}"
    if column.action == "blank":
        kept = [f"{names(column.keep)} kept"] if column.keep else []
        redacted = [f"{names(column.redact)} redacted"] if column.redact else []
        return "; ".join(["JSON with its texts and numbers blanked", *kept, *redacted])
    if column.by == "table":
        return "moved by one secret number of days for the table, but for placeholder dates"
    return _TREATMENTS[column.action].format(domain=column.domain)


def _changes(column: Column) -> Iterator[str]:
    if column.born:
        yield f"the age in whole years at {column.at}"
    if column.scramble_names:
        yield "as it is, but scrambled where a cell has someone's surname"
    if column.round:
        yield f"rounded to the nearest {column.round:,.15g}"
    if column.bottom is not None:
        yield f"{column.bottom:,.15g} also stands for all below it"
    if column.top is not None:
        yield f"{column.top:,.15g} also stands for all above it"


def _level(product: OutputTable, name: str) -> str:
    """A level's own text can name values of the table."""
    if not isinstance(product, Microdata) or not product.generalized:
        return "not generalized"
    generalization, terms = product.generalized.generalization, product.rows.table.anonymize
    assert terms is not None
    return generalization.describe(name) if generalization else _BY_METHOD[terms.method]


def guaranteed(policy: Policy, products: list[OutputTable]) -> Iterator[str]:
    for product in products:
        yield from _privacy(product) if isinstance(product, DpOutput) else _anonymity(product)
    # A stored answer carries the sentences of the run that drew it, and those must hold for all.
    firsts = (product.repeats if isinstance(product, DpOutput) else None for product in products)
    first, *others = (each.selection if each else selection(policy) for each in firsts)
    yield from (sentence for sentence in first if all(sentence in each for each in others))
    if policy.uses("token"):
        yield "Without the secret key, a token by itself does not show which ID it stands for."
    if policy.uses("code"):
        yield "Codes are random. Only the encrypted vault, which is not released, ties them to IDs."
    if not policy.private:
        yield "Only the columns listed here are included, and the rows are in random order."


def _anonymity(product: Microdata) -> Iterator[str]:
    table, k = product.rows.table, product.rows.table.required_k()
    if k > 1:
        yield (
            f"The table {product.name}, taken alone, is {k}-anonymous: every combination of "
            f"{names(table.named('quasi'))} in it is shared by at least {k} "
            f"{'people' if table.person else 'rows'}."
        )
    sections = table.thresholds()
    if l := max(section.l or 0 for section in sections):
        yield (
            f"Each such class of {product.name} has at least {l} different values of "
            f"{names(table.named('sensitive'))}."
        )
    if distances := [section.t for section in sections if section.t is not None]:
        yield (
            f"In each class of {product.name}, the distribution of "
            f"{names(table.named('sensitive'))} is within t = {min(distances):g} of the table's."
        )


def _privacy(product: DpOutput) -> Iterator[str]:
    table = product.rows.table
    if not product.epsilon:
        yield f"The table {product.name} is declared to be about nobody, and is as it was."
    if not product.epsilon or product.name in product.together[1:]:
        return
    unit = "all the rows of any one person" if table.person else "any one row"
    subject = f"table {product.name} is"
    if len(product.together) > 1:
        subject = f"tables {names(product.together)} are together"
    within = " in one period" if table.period_column else ""
    # Rounded up. Beyond this it promises nothing that is worth a number.
    epsilon = product.epsilon
    factor = f" = {math.ceil(math.exp(epsilon) * 100) / 100:,}" if epsilon < 20 else ""
    yield (
        f"The {subject} differentially private, with ε = {epsilon:g} and "
        f"δ = {product.delta:g}. Adding or removing {unit}{within} changes the chance of any "
        f"result by a factor of at most exp(ε){factor}, plus δ."
    )


def not_guaranteed(policy: Policy, products: list[OutputTable]) -> Iterator[str]:
    real = [product for product in products if isinstance(product, Microdata)]
    if not real:
        yield from _limits_of_privacy(products)
        return
    personal = [product for product in real if product.rows.table.personal]
    anonymous = [product.name for product in personal if product.rows.table.required_k() > 1]
    for product in personal:
        yield from _limits_of_anonymity(product, anonymous)
    if len(anonymous) > 1:
        yield f"k holds for each of {names(anonymous)} alone, and not once they are joined."
    if policy.uses(*PSEUDONYMS):
        yield (
            "Pseudonymized data is still personal data. Whoever holds the key can tell who is "
            "who, and every release with the same key and domain joins to this one."
        )
    if policy.uses("shift"):
        yield "Whoever knows one true date of a person can undo the shift of all their dates."
    if policy.uses("mask"):
        yield "What a mask leaves, and the length of the value, can still single a person out."
    yield from limits_of_replacing(policy, policy.redact.model or None)
    if policy.preset:
        yield (
            "HIPAA Safe Harbor's rules were applied to what a scan took each column for. That "
            "certifies nothing: the scan can be wrong, and the rule also requires that the holder "
            "knows of no way to identify anyone from what is left."
        )
    yield (
        "These are real rows, and this is not differential privacy. The search for identifiers "
        "knows shapes such as e-mail addresses and phone numbers, and misses most names in text."
    )


def limits_of_replacing(policy: Policy, model: str | None) -> Iterator[str]:
    """`model` is the one that redacted text, or `None` for the patterns alone."""
    if policy.uses("fake", "key"):
        yield (
            "Faked data is still personal data. Equal values have equal fakes, a replaced key "
            "keeps its length, and whoever holds the secret key can tell which value had which."
        )
    columns = (column for table in policy.tables.values() for column in table.columns.values())
    if any(column.is_redacted for column in columns):
        unmeasured = f"The recall of the model {Path(model or '').name} has not been measured."
        recall, kinds = measured_recall(model) or unmeasured, policy.redact.kinds
        if kinds is not None and (left := [k for k in DEFAULT_KINDS if k not in kinds]):
            recall = f"The policy leaves these kinds in the text: {', '.join(left)}."
        yield (
            "Redaction is no guarantee: it misses some identifiers, and what a text tells of a "
            f"person can identify them without any. {recall}"
        )


def _limits_of_anonymity(product: Microdata, anonymous: list[str]) -> Iterator[str]:
    table, name = product.rows.table, product.name
    if name not in anonymous:
        exposed = (
            f"table {name} is not k-anonymous. Whoever knows a few of its facts about a person "
            "may recognize their rows"
        )
        if anonymous:
            yield f"The linked {exposed} and, by a shared key, their row in {names(anonymous)} too."
        else:
            yield f"The {exposed}."
        return
    if outside := [n for n in product.schema if n not in table.named("quasi", *PSEUDONYMS)]:
        yield (
            f"In {name}, k does not cover {names(outside)}: whoever knows such a value of a "
            "person may single them out, and a class whose members all share one reveals it."
        )
    if not table.person:
        yield f"The unit of {name} is a row. One person's rows can fill a class by themselves."
    elif table.person in product.schema and product.repeats_people:
        yield f"In {name}, k holds for one row at a time. A person's rows together can be unique."
    if (terms := table.anonymize) and terms.method != "optimal" and terms.given("l", "t"):
        yield (
            f"In {name}, classes that passed were mostly left as they were. That a large one was "
            "changed can show that its members had much the same sensitive values."
        )
    if terms and terms.pin:
        yield (
            f"The levels of {name} are pinned, so its releases do not intersect into finer ones. "
            "Comparing two still shows who joined, left or changed class."
        )
    else:
        yield (
            f"The levels of {name} are not pinned. Another release of the same people may use "
            "other levels, and the two can intersect below k."
        )


def _limits_of_privacy(products: list[OutputTable]) -> Iterator[str]:
    yield (
        "Every figure has noise in it, and small groups and rare values are distorted or absent. "
        "Values are clipped to bounds, and only so many of a person's rows count: intervals cover "
        "the noise, and not that."
    )
    yield (
        "Losses add up: over the tables of this release, and over all releases about the same "
        "people. What holds for people in general can still be learned, and applied to anyone."
    )
    yield "Column names and types, and the declared categories and bounds, count as public."
    if any(product.rows.table.period_column for product in products):
        yield (
            "The figures are those of the period's first run. Rows, withdrawals and corrections "
            "that came later do not change them."
        )
    for product in products:
        if isinstance(product, DpOutput) and product.repeats:
            yield (
                f"The table {product.name} repeats the figures that were made as of "
                f"{product.repeats.as_of}. What is said of who is included holds for that day."
            )
    paid = (each for each in products if isinstance(each, DpOutput) and each.epsilon)
    if not all(product.rows.table.person or product.together for product in paid):
        yield "The unit is a row. A person with n rows is protected by n times ε only."
