"""The answers that a ledger with periods keeps, so that a second run in a period gets them free."""

import datetime as dt
import itertools
from collections.abc import Iterator, Mapping, Sequence

from tirai.accounting import Budget, Stored, stored
from tirai.queries import Notes, notes_of, time_of
from tirai.release._private._unreadable import TextColumn
from tirai.release._products import Provenance


def context(now: Provenance | None, texts: Sequence[TextColumn]) -> Notes:
    """What is kept with an answer. All of it comes from the policy and the day."""
    run = {"as_of": now.as_of.isoformat(), "selection": list(now.selection)} if now else {}
    return run | {"readings": {text.label: text.reading for text in texts}}


def provenance(answer: Stored) -> Provenance:
    """Of an answer that does not say which run made it, only the day is known."""
    kept = notes_of(answer.answer).get("context") or {}
    if "as_of" not in kept:
        return Provenance(time_of(answer).astimezone().date(), [])
    return Provenance(dt.date.fromisoformat(kept["as_of"]), kept["selection"])


def answer_names(
    budget: Budget, statistics: Mapping[str, tuple[str, Sequence[TextColumn]]]
) -> dict[str, str]:
    """The name in the ledger of each statistic, given its plain name there and its text columns.

    An answer that failed the gate for unreadable cells is repeated like any other. But once the
    policy reads that column in another way, every answer that read it the old way is passed over,
    and its statistic is drawn and paid for again under the next name.
    """
    earlier = {name: list(_notes(budget, plain)) for name, (plain, _) in statistics.items()}
    failed = {
        (label, reading)
        for notes in itertools.chain(*earlier.values())
        for label, reading in _readings(notes)
        if notes["unreadable"][label] is not None
    }
    names = {}
    for name, (plain, texts) in statistics.items():
        abandoned = failed - {(text.label, text.reading) for text in texts}
        usable = [abandoned.isdisjoint(_readings(notes)) for notes in earlier[name]]
        names[name] = _numbered(plain, [*usable, True].index(True))
    return names


def _notes(budget: Budget, plain: str) -> Iterator[Notes]:
    for number in itertools.count():
        if not (answer := stored(budget, _numbered(plain, number))):
            return
        yield notes_of(answer.answer)


def _readings(notes: Notes) -> list[tuple[str, str]]:
    return list((notes.get("context") or {}).get("readings", {}).items())


def _numbered(plain: str, number: int) -> str:
    return f"{plain}, reading {number + 1}" if number else plain
