"""A lower bound on a mechanism's epsilon, by running it on two neighbouring inputs.

If it is (epsilon, delta)-DP, every event has `P(event | a) <= e^epsilon P(event | b) + delta`. One
event and its direction are fixed by early runs. Fresh runs then bound its two chances, each with
half the risk, so the bound holds however many events were tried.

An event is a score of a run, a threshold and a direction. Some scores are learned from runs. None
has to be right, as the fresh runs had no part in choosing it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_int, check_probability
from tirai.audit._interval import clopper_pearson
from tirai.audit._runs import Runs, all_at_once, one_by_one

# Takes one number of each run.
_Measure = Callable[[NDArray[Any]], NDArray[Any]]

_MOST_NUMBERS, _MOST_CELLS, _MOST_COMBINED = 4096, 2**23, 64
_MANTISSA = 52
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Score(NamedTuple):
    name: str
    of: Callable[[Runs], Floats]


def learn_scores(a: Runs, b: Runs) -> Iterator[Score]:
    """Simple scores come first, so that they win ties."""
    varying: list[tuple[float, str, _Measure]] = []
    for name in _worth_reading(a, b):
        x, y = a[name], b[name]
        distinct = np.unique(_bits(np.concatenate([x, y])))
        yield _score("{}", name, lambda values: values)
        if np.isnan(x).any() or np.isnan(y).any():
            yield _score("({} is missing)", name, lambda values: np.isnan(values).astype(float))
        if len(distinct) > 2:
            yield _score("exponent of the lowest set bit of {}", name, _lowest_bit)
            yield _score("odds by the last bits of {}", name, _odds(_last_bits, x, y))
        if 1 < len(distinct) < len(x):
            yield _score("odds by the value of {}", name, _odds(_bits, x, y))
        if len(distinct) > 1:
            by_range = _odds(_ranges(np.concatenate([x, y])), x, y)
            yield _score("odds by the range of {}", name, by_range)
            varying.append((by_range(x).mean() - by_range(y).mean(), name, by_range))

    if len(varying) > 1:
        varying.sort(key=lambda each: -each[0])
        odds = {name: by_range for _, name, by_range in varying[:_MOST_COMBINED]}
        yield Score(
            "sum of the odds by each number's range",
            lambda runs: np.add.reduce([measure(runs[name]) for name, measure in odds.items()]),
        )
        yield _pattern(list(odds), a, b)
        yield _weighted_sum(list(odds), a, b)


def _worth_reading(a: Runs, b: Runs) -> list[str]:
    """The numbers that most runs have, then those that one input's runs have more often."""

    def worth(name: str) -> float:
        on_a, on_b = a.having(name), b.having(name)
        return math.inf if on_a + on_b > a.size else abs(on_a - on_b) / math.sqrt(on_a + on_b)

    ranked = sorted(a.columns | b.columns, key=worth, reverse=True)
    return ranked[: min(_MOST_CELLS // a.size, _MOST_NUMBERS)]


def _score(words: str, name: str, measure: _Measure) -> Score:
    return Score(words.format(name), lambda runs: measure(runs[name]))


def _odds(cell: _Measure, x: NDArray[Any], y: NDArray[Any]) -> _Measure:
    """The logarithm of how much more often a value's cell came up in `x` than in `y`."""
    cells, numbers = np.unique(np.concatenate([cell(x), cell(y)]), return_inverse=True)
    on_x, on_y = (np.bincount(part, minlength=len(cells)) for part in np.split(numbers, [len(x)]))
    odds = np.log((on_x + 1) / (on_y + 1))

    def measure(values: NDArray[Any]) -> Floats:
        found = cell(values)
        at = np.minimum(np.searchsorted(cells, found), len(cells) - 1)
        return np.where(cells[at] == found, odds[at], 0.0)

    return measure


def _ranges(values: Floats) -> _Measure:
    """Cells that hold about as many values each. A common value gets its own, as does NaN."""
    ordered = np.sort(values)
    places = np.linspace(0, len(ordered) - 1, round(len(ordered) ** (1 / 3)) + 2)[1:-1]
    common, times = np.unique(ordered[places.astype(int)], return_counts=True)
    edges = np.union1d([*common, np.nan], np.nextafter(common[times > 1], np.inf))
    return lambda x: np.searchsorted(edges, x, "right")


def _bits(values: Floats) -> NDArray[np.uint64]:
    return values.view(np.uint64)


def _lowest_bit(values: Floats) -> Floats:
    """The greatest k such that a value is a multiple of 2^k.

    A sum of floats is a multiple of whatever both terms are. So near zero, `1 + noise` lacks the
    fine bits that `0 + noise` has.
    """
    significand = _bits(values) | np.uint64(1 << _MANTISSA)
    zeros = np.bitwise_count(~significand & (significand - np.uint64(1)))
    exponent = (_bits(np.abs(values)) >> np.uint64(_MANTISSA)).astype(np.float64) - 1023
    return np.where(np.isfinite(values) & (values != 0), exponent - _MANTISSA + zeros, np.nan)


def _last_bits(values: Floats) -> NDArray[np.uint64]:
    """The sign, the exponent and the last four bits: which floats of each size can come up."""
    return _bits(values) & np.uint64(0xFFF << _MANTISSA | 0xF)


def _pattern(names: list[str], a: Runs, b: Runs) -> Score:
    """All the numbers as one value, for outputs such as a list of yes and no."""

    def mixed(runs: Runs) -> NDArray[np.uint64]:
        key = np.zeros(runs.size, np.uint64)
        for name in names:
            key = (key ^ _bits(runs[name])) * _ODD
            key ^= key >> np.uint64(32)
        return key

    odds = _odds(lambda keys: keys, mixed(a), mixed(b))
    return Score("odds by the whole output", lambda runs: odds(mixed(runs)))


def _weighted_sum(names: list[str], a: Runs, b: Runs) -> Score:
    """Fisher's discriminant. It finds noise that cancels between numbers."""

    def matrix(runs: Runs) -> Floats:
        numbers: Floats = np.nan_to_num([runs[name] for name in names])
        return numbers.clip(-1e100, 1e100)

    x, y = matrix(a), matrix(b)
    spread = np.hstack([x, y]).std(axis=1) + 1e-100
    within = (np.cov(x, bias=True) + np.cov(y, bias=True)) / np.outer(spread, spread)
    gap = (x.mean(axis=1) - y.mean(axis=1)) / spread
    weights = np.linalg.solve(within + 1e-9 * np.eye(len(names)), gap) / spread
    # Term by term: a matrix product may round a run by where it stands in its batch.
    return Score(
        "weighted sum of the output's numbers",
        lambda runs: sum(weights[:, None] * matrix(runs), np.zeros(runs.size)),
    )


# Thresholds are tried at this many even ranks, and as many again towards each end.
_RANKS = 100


class Event(NamedTuple):
    """`sign * score >= threshold`, which seemed likelier on the first input unless `on_second`."""

    score: Score
    sign: int
    threshold: float
    on_second: bool

    def hits(self, runs: Runs) -> int:
        return int(np.count_nonzero(self.sign * self.score.of(runs) >= self.threshold))

    def __str__(self) -> str:
        return f"{self.score.name} {'>=' if self.sign > 0 else '<='} {self.sign * self.threshold!r}"


def choose_event(scores: Iterable[Score], a: Runs, b: Runs, delta: float, alpha: float) -> Event:
    """The best by a bound on these runs, which is stricter than `alpha` as many events compete."""
    strictness = -NormalDist().inv_cdf(alpha / 2) + 1
    best = -math.inf, Event(Score("0", lambda runs: np.zeros(runs.size)), 1, 0.0, False)
    for score in scores:
        x, y = (np.sort(values[~np.isnan(values)]) for values in (score.of(a), score.of(b)))
        cuts = np.union1d(_spaced(x), _spaced(y))
        if not len(cuts):
            continue
        # By input, then by whether the event is above or below the cut.
        sides = [(len(s) - s.searchsorted(cuts), s.searchsorted(cuts, "right")) for s in (x, y)]
        promise = _promise(np.array(sides), a.size, delta, strictness)
        second, below, at = np.unravel_index(promise.argmax(), promise.shape)
        if promise.max() > best[0]:
            sign = -1 if below else 1
            threshold = _midway(sign * np.concatenate([x, y]), sign * float(cuts[at]))
            best = promise.max(), Event(score, sign, threshold, bool(second))
    return best[1]


def _midway(seen: Floats, cut: float) -> float:
    """The same event on these runs, with room on both sides for fresh ones."""
    below = float(seen.max(initial=-math.inf, where=seen < cut))
    middle = below / 2 + cut / 2
    return middle if below < middle < cut else cut


def _spaced(ordered: Floats) -> Floats:
    if len(ordered) <= 3 * _RANKS:
        return ordered
    ends = (len(ordered) ** np.linspace(0, 1, _RANKS, endpoint=False)).astype(int)
    even = np.arange(_RANKS) * len(ordered) // _RANKS
    return ordered[np.concatenate([ends - 1, -ends, even]).astype(np.intp)]


def _promise(hits: NDArray[Any], trials: int, delta: float, z: float) -> Floats:
    """A bound on the ratio of an event's chances or, under 1, how nearly its intervals part.

    They are Wilson's, which are near enough to Clopper-Pearson's to rank events.
    """
    middle, half = hits + z * z / 2, z * np.sqrt(hits * (1 - hits / trials) + z * z / 4)
    excess = middle - delta * (trials + z * z)
    ratio = (excess - half) / (middle + half)[::-1]
    promise: Floats = np.where(ratio > 1, ratio, (excess - middle[::-1]) / (half + half[::-1]))
    return promise


# The most runs, and the most numbers of theirs, that are held at once for each input.
_BATCH_RUNS, _BATCH_NUMBERS = 2**19, 2**21


@dataclass(frozen=True)
class Evidence:
    """The `event` came up `hits_a` and `hits_b` times in `trials` fresh runs on each input.

    So with that `confidence`, the mechanism is not DP at this `delta` for less than `epsilon`.
    """

    epsilon: float
    delta: float
    confidence: float
    event: str
    hits_a: int
    hits_b: int
    trials: int


def lower_bound(
    mechanism: Callable[..., object],
    a: object,
    b: object,
    *,
    trials: int,
    delta: Number = 0.0,
    confidence: Number = 0.95,
    vectorized: bool = False,
) -> float:
    """A number that a mechanism's true epsilon is at least, found by running it many times.

    A bound above the claimed epsilon refutes it. One below it proves nothing.

    Args:
        mechanism: A function from an input to one output, with fresh randomness.
        a: One input.
        b: A neighbour of it.
        trials: How often to run the mechanism on each.
        delta: The delta at which to bound epsilon.
        confidence: The chance that the bound holds.
        vectorized: Whether `mechanism(input, n)` gives n independent outputs, as rows.

    Returns:
        The lower bound, or 0 if the inputs could not be told apart.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> tirai.audit.lower_bound(lambda x: x, 0, 1, trials=1000) > 4  # no noise at all
        True
    """
    return distinguish(
        mechanism, a, b, trials=trials, delta=delta, confidence=confidence, vectorized=vectorized
    ).epsilon


def distinguish(
    mechanism: Callable[..., object],
    a: object,
    b: object,
    *,
    trials: int,
    delta: Number = 0.0,
    confidence: Number = 0.95,
    vectorized: bool = False,
) -> Evidence:
    """As `lower_bound`, with the event that told the inputs apart and how often it came up.

    Args:
        mechanism: A function from an input to one output, with fresh randomness.
        a: One input.
        b: A neighbour of it.
        trials: How often to run the mechanism on each.
        delta: The delta at which to bound epsilon.
        confidence: The chance that the bound holds.
        vectorized: Whether `mechanism(input, n)` gives n independent outputs, as rows.

    Returns:
        The bound, the event in words, and its counts.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> found = tirai.audit.distinguish(lambda x: x, 0, 1, trials=1000)
        >>> abs(found.hits_a - found.hits_b) == found.trials
        True
    """
    if not callable(mechanism):
        raise InvalidType(f"mechanism must be a function, not {type(mechanism).__name__}.")
    trials = check_int("trials", trials, 10, 10**10)
    delta = float(check_probability("delta", delta))
    if not 0 < (level := float(check_probability("confidence", confidence))) < 1:
        raise InvalidValue(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
    done = 0

    def run(given: Any, size: int) -> Runs:
        if vectorized:
            return all_at_once(mechanism(given, size), size)
        return one_by_one(mechanism(given) for _ in range(size))

    with progress("Auditing", trials) as report:

        def run_both(size: int) -> tuple[Runs, Runs]:
            nonlocal done
            both = run(a, size), run(b, size)
            report(done := done + size)
            return both

        width = max(1, *(runs.width for runs in run_both(1)))
        batch = min(math.ceil(_BATCH_NUMBERS / width), _BATCH_RUNS)
        to_learn, to_choose = (run_both(min(trials // parts, batch)) for parts in (7, 5))
        with np.errstate(all="ignore"):
            event = choose_event(learn_scores(*to_learn), *to_choose, delta, 1 - level)

        counted, hits_a, hits_b = trials - done, 0, 0
        while done < trials:
            on_a, on_b = run_both(min(trials - done, batch))
            with np.errstate(all="ignore"):
                hits_a, hits_b = hits_a + event.hits(on_a), hits_b + event.hits(on_b)

    often, seldom = (hits_b, hits_a) if event.on_second else (hits_a, hits_b)
    least, _ = clopper_pearson(often, counted, level)
    _, most = clopper_pearson(seldom, counted, level)
    epsilon = math.log(max((least - delta) / most, 1))
    return Evidence(epsilon, delta, level, str(event), hits_a, hits_b, counted)
