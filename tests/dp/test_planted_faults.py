"""Faults that are planted in the package itself. The exact audit must catch each."""

from dataclasses import replace
from fractions import Fraction

import pytest
from tirai import _core
from tirai._dp import partition_selection
from tirai._dp.noise import Noise
from tirai._dp.share import BudgetShare
from tirai.learn import _linear
from tirai.queries._plan import Plan

from .cases import CASES
from .exact_audit import Leaked, Overspent, Understated, check_cost, check_neighbour, run

MORE, HALF = Fraction(11, 10), Fraction(1, 2)


@pytest.fixture
def plant(monkeypatch):
    """Passes what a function of the package returns through `fault`."""

    def planted(owner, name, fault):
        sound = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: fault(sound(*given, **named)))

    return planted


def a_tenth_more(share):
    return replace(share, amount=share.amount * MORE)


def halved(noise):
    """Half the sensitivity and half the noise, which cost what they did."""
    factor = HALF**2 if noise.gaussian else HALF
    return replace(noise, sensitivity=noise.sensitivity * factor, spread=noise.spread * factor)


def assert_overspends(name):
    case = CASES[name]
    with pytest.raises(Overspent):
        check_cost(case, run(case, case.data))


def assert_only_a_neighbour_shows(fault, name):
    case = CASES[name]
    check_cost(case, first := run(case, case.data))
    with pytest.raises(fault):
        [check_neighbour(case, first, each) for each in case.neighbours.values()]


SYNTHESIS = [
    "AIM, by row, delta 0",
    "AIM, by person, delta 1e-06",
    "PrivBC, by row, delta 1e-06",
    "PrivBayes, by person, delta 0",
]
QUERIES = [
    "count, by row",
    "every statistic, by person, delta 0",
    "every statistic, zCDP, by row, delta 1e-06",
    "selected groups, by person, delta 1e-06",
]
LEARNING = [
    "DP-SGD, by row, delta 1e-06",
    "DP-SGD, nothing declared, by person, delta 1e-06",
    "objective perturbation, by row, delta 0",
    "output perturbation, by person, delta 1e-06",
]


@pytest.mark.parametrize("name", SYNTHESIS)
def test_a_synthesis_that_spends_a_tenth_more_is_caught(plant, name):
    plant(BudgetShare, "of", a_tenth_more)
    assert_overspends(name)


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_that_spends_a_tenth_more_is_caught(plant, name):
    plant(Plan, "shares", lambda shares: {m: a_tenth_more(each) for m, each in shares.items()})
    assert_overspends(name)


@pytest.mark.parametrize("name", LEARNING)
def test_a_training_that_spends_a_tenth_more_is_caught(plant, name):
    plant(_linear, "per_row", lambda privacy: replace(privacy, epsilon=privacy.epsilon * MORE))
    assert_overspends(name)


@pytest.mark.parametrize("name", [*SYNTHESIS, *QUERIES, *LEARNING, "PATE, by row, delta 0"])
def test_totals_with_half_their_sensitivity_are_caught(plant, name):
    plant(BudgetShare, "for_rows", halved)
    assert_only_a_neighbour_shows(Understated, name)


@pytest.mark.parametrize("name", SYNTHESIS)
def test_scores_with_half_their_sensitivity_are_caught(plant, name):
    def bolder(choice):
        return replace(choice, sensitivity=choice.sensitivity / 2, rate=choice.rate * 2)

    plant(BudgetShare, "selection", bolder)
    assert_only_a_neighbour_shows(Understated, name)


@pytest.mark.parametrize("name", LEARNING[:2])
def test_gradients_with_half_their_sensitivity_are_caught(monkeypatch, name):
    """Python sizes the noise by this constant, and the core goes on clipping to its own."""
    monkeypatch.setattr(_core, "CLIPPED", _core.CLIPPED // 2)
    assert_only_a_neighbour_shows(Understated, name)


@pytest.mark.parametrize("name", [QUERIES[-1], "selected groups, zCDP, by row, delta 1e-06"])
def test_a_threshold_that_is_a_tenth_too_low_is_caught(plant, name):
    plant(partition_selection, "selection_threshold", lambda pair: (pair[0], pair[1] * 9 // 10))
    assert_overspends(name)


@pytest.mark.parametrize("name", [SYNTHESIS[-1], QUERIES[0], LEARNING[-1]])
def test_a_result_that_reads_more_than_the_noisy_outcomes_is_caught(monkeypatch, name):
    sound = Noise.add

    def leaky(noise, exact, *rest, **details):
        return sound(noise, exact, *rest, **details) + exact

    monkeypatch.setattr(Noise, "add", leaky)
    assert_only_a_neighbour_shows(Leaked, name)
