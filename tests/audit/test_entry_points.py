"""The statistical audits, briefly. They are in benches/audits, and the exact ones in tests/dp."""

from pathlib import Path

import pytest
from audits import AUDITS
from audits.audit import EPSILON

PAIRS = [
    pytest.param(audit, pair, id=f"{audit.name}: {pair}")
    for audit in AUDITS
    for pair in audit.neighbours
]


@pytest.mark.parametrize(("audit", "pair"), PAIRS)
def test_no_event_refutes_the_stated_epsilon(audit, pair):
    found = audit.run(pair, audit.trials[0])
    assert found.epsilon <= EPSILON, found


@pytest.mark.parametrize("audit", AUDITS, ids=lambda a: a.name)
def test_the_audit_would_catch_overspending(audit):
    assert audit.control().epsilon > EPSILON


def test_every_audit_is_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/assurance/mechanism-audits.md").read_text("utf-8")
    assert [audit.name for audit in AUDITS if f"| {audit.name} |" not in page] == []
