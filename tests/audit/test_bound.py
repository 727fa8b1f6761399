import datetime as dt
import math
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from scipy.stats import beta
from tirai.audit import distinguish, exact_epsilon, lower_bound
from tirai.audit._lower_bound import _lowest_bit


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_bound_is_clopper_pearsons_on_the_runs_that_chose_nothing(random):
    outputs = {0: [], 1: []}

    def respond(bit):
        outputs[bit].append(bit ^ (random.random() < 0.25))
        return outputs[bit][-1]

    found = distinguish(respond, 0, 1, trials=3000, delta=0.05, confidence=0.9)
    assert [len(runs) for runs in outputs.values()] == [3000, 3000]
    assert 1500 < found.trials < 2500
    answer = {"output <= 0.5": 0, "output >= 0.5": 1}[found.event]
    hits = [runs[-found.trials :].count(answer) for runs in outputs.values()]
    assert hits == [found.hits_a, found.hits_b]
    least = beta.ppf(0.05, max(hits), found.trials - max(hits) + 1)
    most = beta.isf(0.05, min(hits) + 1, found.trials - min(hits))
    assert found.epsilon == pytest.approx(math.log((least - 0.05) / most))


def test_a_mechanism_that_ignores_its_input_is_accused_no_more_often_than_stated(random):
    def noise(_, n):
        return random.normal(size=(n, 3))

    bounds = [
        lower_bound(noise, 0, 1, trials=200, confidence=0.8, vectorized=True) for _ in range(100)
    ]
    assert min(bounds) == 0
    assert np.count_nonzero(bounds) <= 20


@pytest.mark.parametrize("seed", range(4))
def test_it_nears_the_exact_epsilon_of_a_finite_mechanism_from_below(seed):
    random = np.random.default_rng(seed)
    weights = random.integers(2, 12, (2, 8))
    table = {
        x: {y: Fraction(w, row.sum()) for y, w in enumerate(row)} for x, row in enumerate(weights)
    }

    def release(x, n):
        return random.choice(list("abcdefgh"), n, p=weights[x] / weights[x].sum())

    found = lower_bound(release, 0, 1, trials=40_000, confidence=0.999, vectorized=True)
    assert 0 < exact_epsilon(table).epsilon - found < 0.3


def test_delta_excuses_a_leak_that_is_no_more_common(random):
    def leak(x, n):
        return x * (random.random(n) < 0.01)

    def bound(a, b, delta):
        return lower_bound(leak, a, b, trials=50_000, delta=delta, vectorized=True)

    assert min(bound(0, 1, 0.001), bound(1, 0, 0.001)) > 4
    assert bound(0, 1, 0.01) == 0


@dataclass
class Boxed:
    value: int


SHAPES = {
    "bool": bool,
    "NumPy bool": np.bool_,
    "None": lambda bit: None if bit else 0,
    "NaN": lambda bit: math.nan if bit else 0.0,
    "infinity": lambda bit: [-math.inf, math.inf][bit],
    "sign of zero": lambda bit: [0.0, -0.0][bit],
    "past floats": lambda bit: bit * 10**400,
    "decimal": Decimal,
    "text": str,
    "date": lambda bit: dt.date(2020, 1, 1 + bit),
    "length": lambda bit: [0] * bit,
    "set": lambda bit: {"a", bit},
    "keys": lambda bit: {bit: 5},
    "nested": lambda bit: ("a", {"b": np.array([[0, bit]])}),
    "dataclass": Boxed,
    "late cell": lambda bit: pl.Series([0, 9] * 20 + [[3, 5], [4, 4]][bit]),
    "late null": lambda bit: pl.DataFrame({"x": [0.0] * 40 + [None if bit else 0.0]}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bit_is_found_in_any_shape_of_output(random, shape):
    def respond(bit):
        return SHAPES[shape](bit ^ (random.random() < 0.1))

    assert 1 < lower_bound(respond, 0, 1, trials=300, confidence=0.99) < math.log(9)


BATCHES = {
    "list": lambda bits: [(str(bit), 0) for bit in bits],
    "objects": lambda bits: np.array([None, 1.5], object)[bits],
    "matrices": lambda bits: bits[:, None, None] * np.eye(2),
    "masked": lambda bits: np.ma.MaskedArray(np.zeros(len(bits)), bits),
    "dates": lambda bits: bits.astype("datetime64[D]"),
    "nulls": lambda bits: pl.Series([None, 0]).gather(bits),
    "frame": lambda bits: pl.DataFrame({"x": 1, "y": pl.Series(["no", None]).gather(bits)}),
    "lists": lambda bits: pl.Series([[1], [1, 1]]).gather(bits),
}


@pytest.mark.parametrize("batch", BATCHES)
def test_a_bit_is_found_in_any_shape_of_batch(random, batch):
    def respond(bit, n):
        return BATCHES[batch](bit ^ (random.random(n) < 0.1))

    found = lower_bound(respond, 0, 1, trials=3000, confidence=0.99, vectorized=True)
    assert 1.8 < found < math.log(9)


def test_one_rare_label_is_found_among_more_than_are_read(random, monkeypatch):
    monkeypatch.setattr("tirai.audit._lower_bound._MOST_NUMBERS", 10)

    def release(x, n):
        return np.where(random.random(n) < 0.01 * x, "spy", random.integers(30, size=n).astype(str))

    assert lower_bound(release, 0, 1, trials=20_000, vectorized=True) > 3


def test_a_constant_output_gives_zero_whatever_its_type(four_values):
    assert lower_bound(lambda _: four_values.to_frame(), 0, 1, trials=10) == 0


@pytest.mark.parametrize("output", [(), {}, math.nan])
def test_an_output_without_numbers_gives_zero(output):
    assert lower_bound(lambda _: output, 0, 1, trials=100) == 0


def test_a_buffer_that_the_mechanism_reuses_is_read_before_the_next_run():
    buffer = np.zeros(100)

    def release(x, n):
        buffer[:n] = x
        return buffer[:n]

    assert lower_bound(release, 0, 1, trials=100, vectorized=True) > 2


def test_wide_outputs_are_asked_for_in_batches_that_add_up():
    asked = Counter()

    def release(x, n):
        assert n <= 2**21 / 256
        asked[x] += n
        return np.zeros((n, 256), bool)

    lower_bound(release, 0, 1, trials=20_000, vectorized=True)
    assert asked == {0: 20_000, 1: 20_000}


def test_the_lowest_bit_is_that_of_the_exact_fraction(random):
    values = np.ldexp(random.integers(1, 999, 500) * (-1.0) ** np.arange(500), np.arange(-250, 250))
    for value, exponent in zip(values, _lowest_bit(values), strict=True):
        assert Fraction(value) / Fraction(2) ** int(exponent) % 2 == 1


@pytest.mark.parametrize(
    ("mechanism", "options", "message"),
    [
        (3, {}, "must be a function"),
        (float, {"trials": 3}, "trials must be from 10"),
        (float, {"trials": 1e6}, "trials must be an integer"),
        (float, {"delta": 1}, "delta must be"),
        (float, {"confidence": 0}, "confidence must be"),
        (float, {"confidence": 95}, "confidence must be"),
        (lambda x: [object()], {}, "holds a object"),
        (lambda x, n: 0.5, {"vectorized": True}, "a row for each"),
        (lambda x, n: np.zeros(n + 1), {"vectorized": True}, "must return 1 row, not 2"),
    ],
)
def test_bad_input_is_refused_with_its_cause(mechanism, options, message):
    with pytest.raises(tirai.TiraiError, match=message):
        lower_bound(mechanism, 0, 1, **{"trials": 100} | options)
