"""Every DP entry point is as private as it is charged for, by the record of its draws."""

import pickle
from dataclasses import replace
from fractions import Fraction

import pytest
from tirai.synth._discretize.refine import cut_bins

from .cases import CASES, EPSILON
from .exact_audit import _rho, check_cost, check_neighbour, run

IN_PARTITIONS = [
    "every statistic, by person, delta 0",
    "selected groups, by person, delta 1e-06",
    "estimated bounds and limits, by person, delta 0",
    "PrivBayes, by person, delta 1e-06",
]


def audit(case):
    first = run(case, case.data)
    used = check_cost(case, first)
    moves = [check_neighbour(case, first, each) for each in case.neighbours.values()]
    if not case.tight:
        return
    # Any less, and this case would miss an overspend of a tenth, or a halved sensitivity.
    assert used > case.uses
    # One rule gives the sensitivity of all of a method's choices, so one of them can show it.
    reached = {}
    for at, shares in enumerate(zip(*moves, strict=True)):
        is_choice = first.statistics[at][0].mechanism == "exponential"
        key = "choices" if is_choice else at
        reached[key] = max(reached.get(key, 0), *shares)
    assert {key: share for key, share in reached.items() if share <= 0.5} == {}


@pytest.mark.parametrize("name", CASES)
def test_the_draws_are_paid_for_and_no_neighbour_passes_their_sensitivity(name):
    audit(CASES[name])


@pytest.mark.parametrize("name", IN_PARTITIONS)
def test_a_table_too_large_for_memory_is_as_private(name, little_memory):
    case = CASES[name]
    lazy = {title: table.lazy() for title, table in list(case.neighbours.items())[-2:]}
    audit(replace(case, data=case.data.lazy(), neighbours=lazy, tight=False))


def test_the_search_for_huge_people_is_paid_for_by_the_rho_of_the_measurements():
    case = CASES["estimated limits, huge people, zcdp"]
    first = run(case, case.data)
    # Two tails of three draws each come first. They and the Laplace count of people are pure DP.
    draws = [each[0] for each in first.measurements[6:] if each[0].mechanism != "laplace"]
    left = first.charge.rho - EPSILON**2 * (2 * Fraction(1, 10) ** 2 + Fraction(1, 100) ** 2) / 2
    assert [draw.mechanism for draw in draws[:3]] == ["gaussian", "exponential", "exponential"]
    assert 0.999 * left < sum(map(_rho, draws)) <= left


def test_the_audit_of_columns_that_go_together_reaches_each_search(monkeypatch):
    added = []

    def watched(columns, *rest):
        before = sum(len(column.groups) for column in columns.values())
        cut_bins(columns, *rest)
        added.append(sum(len(column.groups) for column in columns.values()) - before)

    monkeypatch.setattr("tirai.synth._discretize.table.cut_bins", watched)
    case = CASES["columns that go together"]
    first = run(case, case.data)
    columns = pickle.loads(first.published[0])._columns
    kinds = {type(column.link).__name__ for column in columns}
    assert kinds >= {"Formula", "DatePart", "Lookup"}
    assert any(column.gate for column in columns)
    assert added[0] > 0, "No bin was cut."
