"""What a query measures, and how it shares its (epsilon, delta) out. Reads no private data."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from tirai.accounting import THRESHOLD_SHARE, Charge, rho_for
from tirai.queries._noise import Share
from tirai.queries._statistics import Range, Statistic

Limit = int | Literal["auto"]

# Shares of epsilon that are spent first, as pure DP: on each "auto" limit, and on the count that
# says whether a delta is small enough.
_FOR_A_LIMIT, _FOR_THE_SIZE = Fraction(1, 10), Fraction(1, 100)
# The share of the rest that counts unreadable cells, where there is text to check.
_FOR_CHECKS = Fraction(1, 10)


class Measurement(NamedTuple):
    """One noisy table, from which one or more statistics are read.

    `kind` is "people", "rows", "sum", "moments", "tree", "histogram", "magnitudes" or
    "unreadable".
    """

    kind: str
    column: str = ""
    bounds: Range | None = None
    edges: tuple[float, ...] = ()

    @property
    def weight(self) -> Fraction:
        return Fraction(1, 2) if self.kind == "magnitudes" else Fraction(1)


PEOPLE, ROWS, UNREADABLE = Measurement("people"), Measurement("rows"), Measurement("unreadable")


@dataclass(frozen=True)
class Plan:
    """`selecting` says whether the groups are private, and `zcdp` whether the budget adds rho.

    `checking` says whether unreadable cells are counted too. That does not change the charge.
    """

    statistics: Sequence[Statistic]
    epsilon: Fraction
    delta: Fraction
    miss: float
    by_person: bool
    max_groups: Limit
    max_rows: Limit
    selecting: bool
    zcdp: bool
    checking: bool = False

    @property
    def selection(self) -> Measurement | None:
        """The count of units that decides which groups are published."""
        return (PEOPLE if self.by_person else ROWS) if self.selecting else None

    def source(self, statistic: Statistic) -> Measurement | None:
        """Where a statistic is read from. A count with `None` comes free with the moments."""
        kind, place = statistic._kind, (statistic._column, statistic._bounds)
        match kind:
            case "people":
                return PEOPLE
            case "count":
                free = any(s._kind in ("sum", "mean", "variance") for s in self.statistics)
                return None if free and self.selection != ROWS else ROWS
            case "quantile":
                return Measurement("tree", *place)
            case "histogram":
                return Measurement("histogram", statistic._column, edges=statistic._edges)
        alone = kind == "sum" and not any(
            self.source(other) in (None, Measurement("moments", *place))
            for other in self.statistics
            if other._kind != "sum"
        )
        return Measurement("sum" if alone else "moments", *place)

    def readers(self, measurement: Measurement | None) -> list[Statistic]:
        return [s for s in self.statistics if self.source(s) == measurement]

    def columns(self) -> list[tuple[str, str, int]]:
        """The answer's columns: each one's name, its statistic's, and its place in an estimate."""
        outputs = [output for statistic in self.statistics for output in statistic._outputs()]
        ends = [(f"{o}_{end}", o, at) for o in outputs for at, end in ((1, "low"), (2, "high"))]
        return [*((output, output, 0) for output in outputs), *ends]

    def measurements(self) -> list[Measurement]:
        """In the order in which they are taken."""
        read = [source for source in map(self.source, self.statistics) if source]
        unbounded = [m for m in read if m.kind in ("sum", "moments", "tree") and not m.bounds]
        first = [self.selection] if self.selection else []
        magnitudes = [Measurement("magnitudes", m.column) for m in unbounded]
        return list(dict.fromkeys([*first, *magnitudes, *read]))

    def _weights(self) -> dict[Measurement, Fraction]:
        weights = {m: m.weight for m in self.measurements()}
        if self.checking:
            weights[UNREADABLE] = sum(weights.values()) * _FOR_CHECKS / (1 - _FOR_CHECKS)
        return weights

    @property
    def for_a_limit(self) -> Fraction:
        return self.epsilon * _FOR_A_LIMIT

    @property
    def for_the_size(self) -> Fraction:
        return self.epsilon * _FOR_THE_SIZE if self.delta else Fraction(0)

    @property
    def for_a_measurement(self) -> Fraction:
        return self._rest / sum(self._weights().values())

    @property
    def _purchases(self) -> list[Fraction]:
        limits = [self.max_groups, self.max_rows].count("auto")
        return [self.for_the_size, *[self.for_a_limit] * limits]

    @property
    def _rest(self) -> Fraction:
        return self.epsilon - sum(self._purchases)

    def failure(self, gaussian: bool) -> Fraction:
        """The most chance that a group which one unit alone is in gets published."""
        return self.delta * (THRESHOLD_SHARE if gaussian else 1) * self.selecting

    @property
    def _rho(self) -> Fraction:
        if not self.delta:
            return Fraction(0)
        # A zCDP budget keeps the thresholds' share of its delta, whether or not they use it.
        kept = self.delta * THRESHOLD_SHARE if self.zcdp else self.failure(True)
        return min(rho_for(self._rest, self.delta - kept), self._rest**2 / 2)

    def charge(self) -> Charge:
        """It covers either kind of noise, where bought limits decide between them."""
        if self.zcdp and self._rho:
            rho = self._rho + sum(epsilon**2 / 2 for epsilon in self._purchases)
            return Charge(self.epsilon, self.delta, rho, self.failure(True))
        return Charge(self.epsilon, self.delta, self.epsilon**2 / 2, self.failure(False))

    def shares(self, groups: int, rows: int) -> dict[Measurement, Share]:
        """What each measurement may spend under those limits, in the kind of noise that is less."""
        weights = self._weights()
        total = sum(weights.values())
        amount, gaussian = self._rest / total, False
        if rho := self._rho / total:
            sigmas = [Share(x, x is rho, groups, rows).for_rows().sigma for x in (rho, amount)]
            if self.zcdp or sigmas[0] < sigmas[1]:
                amount, gaussian = rho, True
        return {m: Share(amount * each, gaussian, groups, rows) for m, each in weights.items()}

    def threshold(self, share: Share) -> int:
        """The least noisy count of units at which a group is published.

        The groups that both of two neighbours hold are a noisy histogram. The unit that they
        differ by is alone in at most `share.groups` others, where the count is one.
        """
        return 1 + share.for_people().rare(self.failure(share.gaussian) / share.groups)
