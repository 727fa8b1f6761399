"""Checks the recorded draws of a call against its charge, and against those on a neighbour.

A call is as private as it is charged for if its draws cost no more than the charge, no neighbour
moves a statistic by more than its stated sensitivity, and nothing else that it publishes depends on
the data. No arithmetic of `tirai._dp` is used here. See docs/assurance/mechanism-audits.md.
"""

import math
import pickle
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import groupby, pairwise

import numpy as np
import polars as pl
import pytest
import tirai
from scipy.optimize import brentq
from scipy.stats import norm
from tirai import _core, accounting
from tirai._core import CLIPPED
from tirai._dp.recording import Draw, recording
from tirai._engine.ops import ROWS

from .cases import EPSILON, Case

# A measurement is the draws that share one stated sensitivity, and are paid for once.
Measurement = list[Draw]


class Overspent(AssertionError):
    """The draws cost more than the call was charged."""


class Understated(AssertionError):
    """A neighbour moves a statistic by more than its stated sensitivity."""


class Leaked(AssertionError):
    """Something depends on the data other than through a recorded draw."""


@dataclass(frozen=True)
class Run:
    draws: list[Draw]
    charge: accounting.Charge
    # The pickled result or the text of the error, and the text of each warning.
    published: tuple[bytes, list[str]]

    @property
    def measurements(self) -> list[Measurement]:
        pieces = {}
        for draw in self.draws:
            pieces.setdefault(id(draw.measurement), []).append(draw)
        return list(pieces.values())

    @property
    def statistics(self) -> list[Measurement]:
        """The measurements whose sensitivity bounds a move between neighbours.

        That leaves out the noise after a tilt, which hides the solver's error, and the threshold of
        a sparse vector, which must be noisy enough for the values that are compared with it.
        """
        found = []
        for measurement in self.measurements:
            draw = measurement[0]
            if draw.mechanism == "above_threshold":
                threshold = found.pop()[0]
                _require(
                    threshold.sensitivity >= draw.sensitivity,
                    Understated,
                    "A threshold is too exact.",
                )
            found.append(measurement)
        solved = [b for a, b in pairwise(found) if "curvature" in a[0].details]
        return [each for each in found if not any(each is other for other in solved)]


def run(case: Case, data: object, replay: Run | None = None) -> Run:
    budget = tirai.Budget(1000, 0.5, composition=case.composition, period=case.period)
    delta = {} if case.delta is None else {"delta": case.delta}
    with (
        recording(replay and replay.draws) as draws,
        warnings.catch_warnings(record=True, action="always") as warned,
        pytest.raises(case.raises) if case.raises else nullcontext() as raised,
    ):
        try:
            result = case.run(data, epsilon=EPSILON, budget=budget, seed=0, **delta)
        finally:
            # A replayed outcome that does not fit its statistic can make the call itself fail.
            for pair in zip(replay.draws if replay else [], draws, strict=False):
                _require_same_shape(*pair)
    published = str(raised.value) if case.raises else result
    with budget._ledger.transaction(write=False) as ledger:
        (charge,) = set(ledger.totals().values())
    return Run(draws, charge, (pickle.dumps(published), [str(each.message) for each in warned]))


def _require_same_shape(a: Draw, b: Draw) -> None:
    if isinstance(a.exact, np.ndarray) and isinstance(b.exact, np.ndarray):
        _require(a.exact.shape == b.exact.shape, Leaked, "The runs measure different cells.")


# What the draws cost.


def check_cost(case: Case, made: Run) -> float:
    """Gives the share of the charged epsilon that the draws use.

    A charge makes two claims, and budgets rely on both: (epsilon, delta)-DP, and rho-zCDP except
    with a chance of `delta_selection`.
    """
    charge, asked = made.charge, Fraction(str(case.delta or 0))
    assert charge.epsilon == EPSILON
    assert charge.delta <= asked
    assert made.draws, "Nothing was recorded."
    paid = [measurement[0] for measurement in made.measurements]
    assert all(_stated(draw) == _stated(m[0]) for m in made.measurements for draw in m)

    # Group privacy: if a row gets (epsilon, delta), k get (k epsilon, k e^(k epsilon) delta).
    factor = 1 if case.group == 1 else case.group * Fraction(math.exp(EPSILON))
    for_thresholds = sum(_threshold_delta(draw, charge) for draw in paid)
    left = charge.delta / factor - for_thresholds
    _require(left >= 0, Overspent, f"Thresholds fail with a chance of {float(for_thresholds):g}.")
    epsilon = case.group * _epsilon(paid, float(left), case.fixed_plan)
    _require(epsilon <= charge.epsilon, Overspent, f"They cost epsilon {float(epsilon):.9g}.")

    follows = charge.rho >= charge.epsilon**2 / 2 and charge.delta_selection >= charge.delta
    if not follows:
        rho = sum(map(_rho, paid))
        _require(
            rho <= charge.rho, Overspent, f"They cost {float(rho / charge.rho):.9g} times rho."
        )
        _require(for_thresholds <= charge.delta_selection, Overspent, "The thresholds are too low.")
    return float(epsilon / charge.epsilon)


def _require(holds: bool, fault: type[AssertionError], message: str) -> None:
    if not holds:
        raise fault(message)


def _is_gaussian(draw: Draw) -> bool:
    return draw.mechanism in ("gaussian", "sgd")


def _pure_epsilon(draw: Draw) -> Fraction:
    """Of a draw that is not Gaussian."""
    ratio, details = draw.sensitivity / draw.scale, draw.details
    match draw.mechanism:
        case "laplace":
            return ratio
        case "exponential":
            return ratio * details["times"]
        case "above_threshold":
            return ratio * details["times"] * (1 if details["monotonic"] else 2)
        case "smooth_laplace":
            # The change of the scale costs as much again as the shift.
            return 2 * ratio
        case "randomized_response":
            return _log((1 - (details["categories"] - 1) * draw.scale) / draw.scale)
        case "unary_encoding":
            own = details["own"]
            return _log(own * (1 - draw.scale) / ((1 - own) * draw.scale))
    raise AssertionError(f"Say here what a draw of {draw.mechanism} costs.")


def _log(ratio: Fraction) -> Fraction:
    """To 60 digits: a coin's chance is within 2^-64 of the one that costs all of epsilon."""
    with localcontext(prec=60):
        return Fraction((Decimal(ratio.numerator) / ratio.denominator).ln())


def _rho(draw: Draw) -> Fraction:
    if _is_gaussian(draw):
        return draw.sensitivity / (2 * draw.scale) * _sampling(draw)[1]
    if draw.mechanism == "exponential":
        return _pure_epsilon(draw) ** 2 / (8 * draw.details["times"])
    return _pure_epsilon(draw) ** 2 / 2


def _threshold_delta(draw: Draw, charge: accounting.Charge) -> Fraction:
    """The chance that a key which one unit alone holds passes, from the noise's exact tail."""
    if draw.mechanism == "smooth_laplace":
        # `_smooth_movement` holds the scale to the change that this delta allows.
        return charge.delta
    if "threshold" not in draw.details:
        return Fraction(0)
    needed, scale = draw.details["threshold"] - draw.details["most_count"], float(draw.scale)
    noise = np.arange(-(reach := math.ceil(abs(needed) + 100 * max(scale, 1))), reach + 1.0)
    masses = np.exp(-(noise**2) / (2 * scale) if _is_gaussian(draw) else -np.abs(noise) / scale)
    return draw.details["most_keys"] * Fraction(masses[noise >= needed].sum() / masses.sum())


def _epsilon(paid: list[Draw], delta: float, fixed_plan: bool) -> Fraction | float:
    """The least of the bounds that hold for these draws."""
    gaussian = [draw for draw in paid if _is_gaussian(draw)]
    # Objective perturbation also pays for how far a row bends the objective.
    tilts = [draw.details for draw in paid if "curvature" in draw.details]
    bending = sum(math.log1p(tilt["curvature"] / tilt["ridge"]) for tilt in tilts)
    pure = bending + sum(_pure_epsilon(draw) for draw in paid if not _is_gaussian(draw))
    if delta == 0 or (tilts and not gaussian):
        return math.inf if gaussian else pure
    if fixed_plan and gaussian:
        return pure + _by_stages(paid, delta)

    def in_zcdp(*mechanisms: str) -> Fraction | float:
        """The draws of those mechanisms add their rho, and the others their epsilon."""
        rho = sum(_rho(draw) for draw in paid if draw.mechanism in mechanisms)
        rest = sum(_pure_epsilon(draw) for draw in paid if draw.mechanism not in mechanisms)
        return rest + (accounting.zcdp_epsilon(rho=float(rho), delta=delta) if rho else 0)

    kinds = "gaussian", "exponential", "laplace"
    return min(in_zcdp(*kinds[:count]) for count in (1, 2, 3))


def _by_stages(paid: list[Draw], delta: float) -> float:
    """A stage is an unbroken run of like Gaussian draws. Stages add their epsilons and deltas."""

    def kind(draw: Draw) -> tuple[bool, ...]:
        return _is_gaussian(draw), "grid" in draw.details, "curvature" in draw.details

    stages = [list(draws) for (gaussian, *_), draws in groupby(paid, kind) if gaussian]
    weights = [_stage_epsilon(stage, delta) for stage in stages]
    parts = (delta * weight / sum(weights) for weight in weights)
    return sum(map(_stage_epsilon, stages, parts))


def _stage_epsilon(draws: list[Draw], delta: float) -> float:
    # Discrete noise of variance v + s is continuous noise of variance v and then a rounding, to
    # within a factor of 1 + 4 exp(-2 pi^2 s) on each value.
    smoothing = 16 if min(draw.scale for draw in draws) > 10**6 else Fraction(4, 5)
    values = sum(len(d.exact) if "threshold" in d.details else np.size(d.outcome) for d in draws)
    error = 8 * values * math.exp(-2 * math.pi**2 * smoothing)
    # The gradient of a row lies along the row, with a sign that the tilt can choose.
    delta *= (1 - error) / (2 if "curvature" in draws[0].details else 1)

    square, sampled = 0.0, []
    for draw in draws:
        ratio = float(draw.sensitivity / (draw.scale - smoothing))
        rate, times = _sampling(draw)
        if rate == 1:
            square += ratio * times
        else:
            sampled.append(accounting.Gaussian(ratio**-0.5, sample_rate=rate, times=times))
    if sampled:
        whole = [accounting.Gaussian(square**-0.5)] if square else []
        return accounting.epsilon(whole + sampled, delta=delta) + error

    def excess(epsilon: float, mu: float = math.sqrt(square)) -> float:
        """The Gaussian mechanism's exact delta (Balle and Wang 2018), less the one allowed."""
        cut = epsilon / mu
        return norm.sf(cut - mu / 2) - math.exp(epsilon) * norm.sf(cut + mu / 2) - delta

    return brentq(excess, 0, 100) + error


def _sampling(draw: Draw) -> tuple[float, int]:
    """The chance that a step takes a unit, and the steps. For DP-SGD, as the core was told them."""
    if draw.mechanism != "sgd":
        return draw.details.get("sample_rate", 1), 1
    _, plan = draw.exact
    return (1 if plan.gap is None else -math.expm1(-1 / plan.gap)), plan.steps


# How far a neighbour moves what is measured.


def check_neighbour(case: Case, first: Run, neighbour: object) -> list[float]:
    """Replays `first` on it. Gives the share of each stated sensitivity that it moves by."""
    second = run(case, neighbour, replay=first)
    same = list(map(_stated, first.draws)) == list(map(_stated, second.draws))
    _require(same and first.charge == second.charge, Leaked, "The runs make different draws.")
    shares = []
    for at, (a, b) in enumerate(zip(first.statistics, second.statistics, strict=True)):
        moved, where = _movement(a, b, case), f"Statistic {at} ({a[0].mechanism})"
        _require(moved <= 1, Understated, f"{where} moves {float(moved):.9g} times its bound.")
        shares.append(math.sqrt(moved) if _is_gaussian(a[0]) else float(moved))
    _require(first.published == second.published, Leaked, "Equal outcomes give unequal results.")
    return shares


def _stated(draw: Draw) -> tuple:
    """All that must be public of a draw. The scale of a smooth median is not."""
    if draw.mechanism == "smooth_laplace":
        return (draw.mechanism,)
    details = {name: value for name, value in draw.details.items() if not callable(value)}
    plan = draw.exact[1] if draw.mechanism == "sgd" else None
    return draw.mechanism, draw.sensitivity, draw.scale, details, plan


def _movement(a: Measurement, b: Measurement, case: Case) -> Fraction | float:
    """As a share of the sensitivity, which for Gaussian noise is a square."""
    draw = a[0]
    if draw.mechanism == "smooth_laplace":
        return _smooth_movement(draw, b[0], case.delta)
    changes = [c for pair in zip(a, b, strict=True) for c in _changes(*pair, case.group)]
    if draw.mechanism == "exponential":
        distance = max(changes) - min(changes)
    elif draw.mechanism == "above_threshold":
        if draw.details["monotonic"]:
            _require(min(changes) * max(changes) >= 0, Understated, "The values move both ways.")
        _require(sum(d.outcome for d in a) <= draw.details["times"], Overspent, "Too many pass.")
        distance = max(map(abs, changes))
    else:
        distance = sum(change**2 if _is_gaussian(draw) else abs(change) for change in changes)
    return distance / (draw.sensitivity * case.group ** (2 if _is_gaussian(draw) else 1))


def _changes(a: Draw, b: Draw, group: int) -> list:
    """How each exact value differs, in the steps that the sensitivity counts."""
    if "threshold" in a.details:
        return _changes_by_key(a, b, group)
    x, y = _values(a), _values(b)
    _require(x.shape == y.shape, Leaked, "A statistic has a different shape on the neighbour.")
    differ = x != y
    pairs = zip(x[differ].tolist(), y[differ].tolist(), strict=True)
    unchanged = [] if differ.all() else [0]
    if "grid" not in a.details:
        return unchanged + [Fraction(after) - Fraction(before) for before, after in pairs]
    step = Fraction(2) ** a.details["grid"]
    return unchanged + [round(Fraction(q) / step) - round(Fraction(p) / step) for p, q in pairs]


def _values(draw: Draw) -> np.ndarray:
    if "curvature" in draw.details:
        # A tilt hides a move of the gradient anywhere. A row's is longest where it is far wrong.
        return draw.details["gradient"](np.full(len(draw.exact), 100.0))
    if draw.mechanism != "sgd":
        return np.ravel(draw.exact)
    # The core keeps its sums to itself. One plain step on all rows gives the first, plus noise that
    # the same seed makes the same on both neighbours.
    examples, plan = draw.exact
    plain = {"steps": 1, "averaged": 1, "batch": 1, "rate": 1, "momentum": 0, "decay": 0}
    weights = _core.descend(examples, plan._replace(gap=None, **plain), bytes(32))
    return np.rint(weights / plan.clip * CLIPPED).astype(np.int64)


def _changes_by_key(a: Draw, b: Draw, group: int) -> list[int]:
    """Of the keys that both tables hold. Those of the added unit alone are paid for by delta."""
    keys = [name for name in a.exact.columns if name != ROWS]
    before, after = (
        draw.exact.select(*keys, pl.col(ROWS).cast(pl.Int64).alias(name))
        for draw, name in ((a, "#before"), (b, "#after"))
    )
    both = before.join(after, keys, "full", nulls_equal=True)
    _require(not both["#after"].has_nulls(), Understated, "An added unit removes a key.")
    alone = both.filter(pl.col("#before").is_null())["#after"]
    few = len(alone) <= group * a.details["most_keys"]
    small = (alone <= group * a.details["most_count"]).all()
    _require(few and small, Understated, "A unit is alone in more keys, or rows, than stated.")
    return (both["#after"] - both["#before"]).drop_nulls().to_list()


def _smooth_movement(a: Draw, b: Draw, delta: float) -> Fraction | float:
    """The median may move by either smooth bound, and the scale by a factor that delta allows."""
    growth = max(a.scale / b.scale, b.scale / a.scale) - 1
    shift = abs(a.exact - b.exact) / min(a.sensitivity, b.sensitivity)
    return max(shift, growth / (EPSILON / (2 * math.log(2 / delta))))
