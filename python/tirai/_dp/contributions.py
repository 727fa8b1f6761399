"""Bounds what one person adds to a release, and estimates a bound that suits a table."""

import math
import secrets
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import physical
from tirai._dp.noise import Selection, cautious_count
from tirai._dp.randomness import RngSeeds
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit
from tirai._engine.ops import by_person, portable_column
from tirai._engine.table import PartitionedTable, partition_seed

_CANDIDATES = np.unique(np.round(2 ** np.arange(0, 20.1, 0.125)).astype(np.int64))
# Scores count people in this many parts.
_PARTS = 2**14
# A bound's prior falls as this power of it: steeply where many people can outweigh that.
_LEAST_POWER, _MOST_POWER, _POWER_A_PERSON = 2.5, 8, 0.04
# The two bounds of a tail are at least so many people apart, in scales of its noise.
_APART = 400
# A slope of 1 is that of Zipf's law. The usual one is assumed where too few people show another.
_LEAST_SLOPE, _USUAL_SLOPE, _STEEPEST, _ENOUGH = 0.05, 0.5, 1.0, 20
# A bound that is too high costs more than one that is too low, so it follows the slope less
# steeply, and to at most so many times the highest that was seen.
_CAUTION, _FARTHEST = 0.8, 4
_MOST_CUT, _NOBODY = 0.25, 0.5
# The chance that people are seen beyond the end of a tail where there are none.
_FALSE_ALARM = Fraction(1, 30)


def bound_contributions(
    table: PartitionedTable, unit: PrivacyUnit[int], seeds: RngSeeds
) -> PartitionedTable:
    """Applies `rows_within_bound`, with the same choice whenever a partition is made again."""
    if (person := unit.person) is None:
        return table
    seed, table = next(seeds) or secrets.token_bytes(32), by_person(table, person)
    people = portable_column(table, person)
    return table.map_numbered(
        lambda number, part: part.filter(
            rows_within_bound(people(part), unit.max_rows, partition_seed(seed, number))
        )
    )


def rows_within_bound(people: pl.Series, max_rows: int, seed: bytes | None) -> pl.Series:
    """Marks up to `max_rows` of each person's rows, at random, and no row that is of no person.

    Each person's choice is independent of everyone else's rows, so removing a person removes at
    most `max_rows` rows and changes no other.
    """
    rows = _core.GroupedRows.together(len(people))
    group_by_person(rows, people).bound(rows, 1, max_rows, seed)
    return pl.Series(rows.kept())


def group_by_person(
    rows: _core.GroupedRows, people: pl.Series, only_for: tuple[int, int, int] | None = None
) -> _core.People:
    """Brings each person's `rows` together, to be bounded. Those of no person are dropped.

    People who are `only_for` bounds on their groups, rows and total cannot be counted, since long
    names are then compared only where those bounds may cut.
    """
    nobody = people.is_null().arg_max() if people.has_nulls() else None
    return _core.People(rows, physical([people])[0], nobody, only_for)


class Tail(NamedTuple):
    """What is privately known of the largest contributions, which are taken to follow a power law.

    About `beyond` people pass the bound `top`, and halving the people who pass a bound multiplies
    it by `2 ** slope`. `usual` is a lower bound that was estimated too, and `most` is the greatest
    that can be needed. `unseen` people could pass `top` by one without showing it.
    """

    usual: int
    top: int
    beyond: float
    slope: float
    unseen: float
    people: int
    most: int

    @property
    def end(self) -> int:
        """A bound that hardly anybody passes, if the law holds."""
        return self.ceiling(self.beyond / _ENOUGH)

    def bound(self, passing: float) -> int:
        """The bound that so many people pass, or else a quarter of all people."""
        passing = min(passing, max(self.people * _MOST_CUT, self.beyond))
        return min(round(self._at(passing, self.slope * _CAUTION)), _FARTHEST * self.top)

    def ceiling(self, passing: float) -> int:
        """A bound that no more than so many people pass, unless the tail grows longer unseen."""
        slope = self.slope if self.people > _ENOUGH * self.beyond else max(self.slope, _USUAL_SLOPE)
        least = self.top + (self.unseen > max(passing, _NOBODY))
        return min(max(math.ceil(self._at(passing, slope)), least), self.most)

    def _at(self, passing: float, slope: float) -> float:
        fewer = max(self.beyond, _NOBODY) / max(passing, _NOBODY)
        # The law holds of the odds, so that a bound slows down as it nears the greatest.
        odds = self.top / (self.most + 1 - self.top) * fewer**slope
        return float(np.clip(round((self.most + 1) * odds / (1 + odds), 6), 1, self.most))


def estimate_tail(
    needs: Counter[int], most: int, aim: float, share: Fraction, epsilon: Fraction, seeds: RngSeeds
) -> Tail:
    """Estimates the highest bound that some people need, and one that more of them pass.

    `needs` has, for each size, the people who need a bound of that size. Those who pass the lower
    bound are about `aim`, and at most that `share` of all people. It is epsilon-DP.
    """
    for_usual, for_top = epsilon * 3 / 10, epsilon * 6 / 10
    people = cautious_count(needs.total(), epsilon - for_usual - for_top, next(seeds))
    power = min(_LEAST_POWER + _POWER_A_PERSON * float(epsilon) * people, _MOST_POWER)
    aim = max(aim, _APART / float(epsilon))
    cut = min(Fraction(aim), share * needs.total())
    usual = choose_bound(needs, most, cut, power, for_usual, seeds)
    top = choose_bound(needs, most, Fraction(0), power, for_top, seeds)

    # The prior holds a bound down until `power * slope / epsilon` people more than `cut` pass it.
    slope, held = _USUAL_SLOPE, power * _USUAL_SLOPE / float(for_top)
    for _ in range(3):
        apart = (min(aim, float(share) * people) + 2 * held) / max(held, _NOBODY)
        slope = min(math.log(max(top / usual, 1)) / math.log(max(apart, 2)), _STEEPEST)
        held = power * max(slope, _LEAST_SLOPE) / float(for_top)
    top = max(top, usual)
    unseen = power * math.log1p(1 / top) / float(for_top)
    return Tail(usual, top, held, slope, unseen, people, most)


def passes_its_end(tail: Tail, needs: Counter[int], share: BudgetShare) -> bool:
    """Whether a noisy count shows people beyond the end of the tail.

    The prior that steadies a tail hides even hundreds of people if they are far from the rest.
    """
    noise, end = share.for_units(), tail.end
    exact = np.array([sum(people for size, people in needs.items() if size > end)])
    return bool(share.spend(noise)(exact)[0] >= noise.threshold(_FALSE_ALARM))


def extend_tail(tail: Tail, needs: Counter[int], share: BudgetShare) -> Tail:
    """Chooses the top again, under the weakest prior, and takes it if it lies beyond the end."""
    epsilon = share.spend_on_choices(1) / (2 if share.replaces else 1)
    top = choose_bound(needs, tail.most, Fraction(0), _LEAST_POWER, epsilon, share.seeds)
    held = _LEAST_POWER * _USUAL_SLOPE / float(epsilon)
    found = tail._replace(top=top, beyond=held, slope=_USUAL_SLOPE, unseen=0)
    return found if top > tail.end else tail


def choose_bound(
    needs: Counter[int], most: int, cut: Fraction, power: float, epsilon: Fraction, seeds: RngSeeds
) -> int:
    """A small bound, up to `most`, that not many more than `cut` people pass.

    A bound's prior falls as that `power` of it, and each person more makes it e^epsilon times less
    likely. If a new person raises `cut` by c, from 0 to 1, every excess changes by -c to 1 - c.
    That is a range of one, so this is epsilon-DP.
    """
    bounds = np.append(_CANDIDATES[most > _CANDIDATES], most)
    sizes, people = (np.array(list(each), np.int64) for each in (needs, needs.values()))
    passing = (sizes > bounds[:, None]) @ people
    excess = np.maximum(_PARTS * passing - math.floor(_PARTS * cut), 0)
    # Rounded up, so that the least of the bounds that cut nobody wins at any epsilon.
    steps = np.ceil(power * np.diff(np.log(bounds), prepend=0) * _PARTS / float(epsilon))
    prior = steps.astype(np.int64).cumsum()
    return int(bounds[Selection(Fraction(_PARTS), epsilon / _PARTS, seeds).choose(-excess - prior)])
