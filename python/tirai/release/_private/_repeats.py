"""The answers that a ledger with periods keeps, so that a second run in a period gets them free."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from tirai.accounting import Budget
from tirai.queries import AnswerMetadata, stored_metadata
from tirai.release._private._unreadable import Check
from tirai.release._steps.products import Provenance


def context(now: Provenance, checks: Sequence[Check]) -> dict[str, Any]:
    """What is kept with an answer. All of it comes from the policy and the day."""
    readings = {check.column.label: check.column.reading for check in checks}
    return {"as_of": now.as_of.isoformat(), "selection": list(now.selection), "readings": readings}


def answer_names(budget: Budget, contexts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The name in the ledger of each statistic, given its plain name there and its `context`.

    An answer that failed the gate for unreadable cells is repeated like any other. But once the
    policy reads that column in another way, every answer that read it the old way is passed over,
    and its statistic is drawn and paid for again under the next name.
    """
    earlier = {plain: _stored(budget, plain) for plain in contexts}
    failed = {
        (label, reading)
        for answer in itertools.chain(*earlier.values())
        for label, reading in _readings(answer.context)
        if answer.checked[label] is not None
    }
    names = []
    for plain, now in contexts.items():
        abandoned = failed - _readings(now)
        usable = [abandoned.isdisjoint(_readings(answer.context)) for answer in earlier[plain]]
        names.append(_numbered(plain, [*usable, True].index(True)))
    return names


def _stored(budget: Budget, plain: str) -> list[AnswerMetadata]:
    found: list[AnswerMetadata] = []
    while answer := stored_metadata(budget, _numbered(plain, len(found))):
        found.append(answer)
    return found


def _readings(context: Mapping[str, Any]) -> set[tuple[str, str]]:
    return set(context.get("readings", {}).items())


def _numbered(plain: str, number: int) -> str:
    return f"{plain}, reading {number + 1}" if number else plain
