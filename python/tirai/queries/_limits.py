"""The contribution bounds of a query: those that were declared, or two of each that is "auto".

The values are measured within the lower one, which makes the whole error least. What it cuts is
measured up to the higher one, which hardly anybody passes.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tirai._dp.contributions import Tail
from tirai._dp.unit import MOST_CONTRIBUTIONS, BoundOrAuto

# The share of a measurement that is spent within the higher bounds.
FOR_THE_CUT = Fraction(1, 5)
# How many people may pass the lower bound and the higher one, in scales of the noise for one unit.
# What passes the first is then about as large as the noise, and what passes the second is smaller.
_PASSING_THE_LOWER, _PASSING_THE_HIGHER = 4, 0.28
# Those numbers grow with these powers of the number of groups, among which the cut rows spread
# unevenly.
_SPREAD_OF_THE_LOWER, _SPREAD_OF_THE_HIGHER = 0.875, 0.8
# Past so many groups, the heaviest people may well crowd into a few of them.
_MOST_SPREAD = 10
# With what it cuts and the share that it gives up, the lower bound errs as one this much higher.
_WORTH_ONE_PASS = 1.5
# The noise of a sum is sized for its bound, which a usual value is taken to be a third of.
SLACK_OF_A_SUM = 3


class Limits(NamedTuple):
    """A person counts in so many `groups`, with so many `rows` in each and a `total` in all."""

    groups: int
    rows: int
    total: int


def people_to_cut(groups: int, epsilon: float) -> float:
    """Raising a bound adds noise to every group, and pays only while so many people pass it."""
    return float(_PASSING_THE_LOWER * max(groups, 1) ** _SPREAD_OF_THE_LOWER / epsilon)


@dataclass(frozen=True)
class Contributions:
    """The bounds as declared, and the `tails` of "groups", "rows" and "total" that were estimated.

    `epsilon` is that of one measurement, whose noise is sized for `slack` times what a usual row
    adds. The groups are public, or else `selected`.
    """

    max_groups: BoundOrAuto
    max_rows: BoundOrAuto
    tails: Mapping[str, Tail]
    epsilon: float
    selected: bool
    slack: float

    def usual(self, groups: int) -> Limits:
        """About the bounds that will be used, before the groups are selected."""
        found = {need: tail.usual for need, tail in self.tails.items()}
        return self._limits(found, MOST_CONTRIBUTIONS if self.selected else groups)

    def for_rows(self, groups: int) -> tuple[Limits, Limits]:
        """The lower and higher bounds of a table of that many groups, in which each row counts."""
        pairs = {need: self._pair(need, groups) for need in self.tails if need != "groups"}
        low, high = ({need: pair[end] for need, pair in pairs.items()} for end in (0, 1))
        return self._limits(low, groups), self._limits(high, groups)

    def _limits(self, found: Mapping[str, int], groups: int) -> Limits:
        """With Laplace noise only the total matters, so an "auto" bound cuts no more than that."""
        total = found.get("total") or found.get("groups") or math.inf
        many = min(total, max(groups, 1)) if self.max_groups == "auto" else self.max_groups
        rows = min(total, found.get("rows", total)) if self.max_rows == "auto" else self.max_rows
        return Limits(int(many), int(rows), int(min(many * rows, total)))

    def for_people(self, groups: int) -> tuple[Limits, Limits]:
        """Those of a table in which each person counts once in a group."""
        if not self.tails:
            return self.for_rows(groups)
        if self.max_groups != "auto":
            low = high = self.max_groups
        else:
            low, high = self._pair("groups", groups)
            if self.selected:
                # A higher bound would raise the threshold of every group.
                low = self.tails["groups"].usual
                high = max(high, low)
        return Limits(low, 1, low), Limits(high, 1, high)

    def _pair(self, need: str, groups: int) -> tuple[int, int]:
        tail, epsilon = self.tails[need], self.epsilon / (1 if need == "groups" else self.slack)
        low = tail.bound(people_to_cut(groups, epsilon))
        passing = (
            _PASSING_THE_HIGHER
            * min(max(groups, 1), _MOST_SPREAD) ** _SPREAD_OF_THE_HIGHER
            / epsilon
        )
        # One measurement within a bound that cuts next to nothing may be the better one.
        if (only := tail.ceiling(passing)) <= _WORTH_ONE_PASS * low:
            return only, only
        return low, max(tail.ceiling(passing / FOR_THE_CUT), low + 1)
