import inspect
import math
import pickle
import warnings
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import _core
from tirai._dp import noise
from tirai._dp.contributions import rows_within_bound
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.partition_selection import select_partitions
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS
from tirai._io.opening import open_table
from tirai.accounting._renyi import rho_for
from tirai.synth._discretize.search import Search

METHODS = ["privbayes", "privbc", "aim"]
QUIET = pytest.mark.filterwarnings("ignore:The table is too small", "ignore:Too sparse")


def whole_share(delta, rows, seed=None):
    charge = PrivacyParameters(Fraction(1), Fraction(delta)).divisible_charge
    return BudgetShare.of(charge, rows, rng_seeds(seed))


@pytest.mark.parametrize("delta", [0, 1e-9])
@pytest.mark.parametrize("method", METHODS)
def test_the_noise_that_is_really_drawn_adds_up_to_the_budget(people, method, delta, monkeypatch):
    """Recomputes the cost from the samplers' scales, and what one row adds to the counts."""
    costs, spreads = [], []

    class Watched:
        def __init__(self, kind, spread, real=_core.Sampler):
            self.spread, self.sampler = spread, getattr(real, kind)(spread)

        def integers(self, counts, key):
            histograms = math.ceil(counts.sum() / len(people))
            costs.append(histograms / self.spread / (2 if delta else 1))
            return self.sampler.integers(counts, key)

    def choices(rate, sensitivity, count):
        epsilon = 2 * rate * sensitivity
        costs.append(count * (epsilon**2 / 8 if delta else epsilon))

    def select(scores, rate, key, real=_core.select):
        choices(rate, Fraction(spreads[-1], 2) if spreads else 2 * _core.UNIT, 1)
        return real(scores, rate, key)

    def search(*arguments, real=Search.choose, **terms):
        """The exact audits hold each search to the spread that it states."""
        spreads.append(terms["spread"])
        chosen = real(*arguments, **terms)
        spreads.pop()
        return chosen

    class Candidates:
        def __init__(self, real=_core.Candidates):
            self.real = real()
            self.extend = self.real.extend

        def gains(self, *arguments):
            self.gained = self.real.gains(*arguments)
            return self.gained

        def choose(self, field, scores, rate, count, *rest):
            weights = scores[self.gained != 0] // self.gained[self.gained != 0]
            choices(rate, _core.UNIT * int(weights.max()), count)
            return self.real.choose(field, scores, rate, count, *rest)

    Watched.laplace = lambda scale: Watched("laplace", scale)
    Watched.gaussian = lambda variance: Watched("gaussian", variance)
    for name, spy in {"Sampler": Watched, "select": select, "Candidates": Candidates}.items():
        monkeypatch.setattr(_core, name, spy)
    monkeypatch.setattr(Search, "choose", search)
    # A sampler that is kept from another test would not be watched.
    monkeypatch.setattr(noise, "_sampler", noise._sampler.__wrapped__)
    schema = {"job": ["cook", "nurse", "pilot", "vet"]} if delta == 0 else None
    target = "pay" if method == "aim" else None
    tirai.synth.fit(
        people, epsilon=1, delta=delta, method=method, schema=schema, target=target, seed=0
    )
    allowed = rho_for(Fraction(1), Fraction(9, 10**10)) if delta else 1
    assert 0.97 * allowed < sum(costs) <= allowed


def test_a_share_cannot_be_spent_twice():
    share = whole_share(0, 1)
    parts = share.split(0.1, 0.2, 0.7)
    assert sum(part.amount for part in parts) == 1
    parts[0].measure(np.zeros(3))
    for spent in (share, parts[0]):
        with pytest.raises(RuntimeError, match="twice"):
            spent.measure(np.zeros(3))


@pytest.mark.parametrize("rows", [1, 5])
def test_a_value_of_one_unit_passes_the_threshold_no_more_often_than_stated(rows):
    counts = from_frame(pl.DataFrame({"value": np.arange(1_000_000), ROWS: rows}))
    passed = select_partitions(counts, whole_share("1/10", rows, 0), of_units=False)
    assert 0 < len(passed.keys) / 1_000_000 * rows <= 0.01


@QUIET
@pytest.mark.parametrize("epsilon", [1, 1e6])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_one_persons_values_are_in_neither_the_copy_nor_the_model(dtype, epsilon, tmp_path):
    real = pl.DataFrame(
        {
            "who": [f"secret-{n}" for n in range(5000)] + ["secret-heavy"] * 3000,
            "town": ["Bandung", "Bogor"] * 2500 + ["secret town"] * 3000,
            "name": [f"secret name {n}" for n in range(8000)],
            "pay": [10.0] * 5000 + [987654.25] * 3000,
        }
    ).cast({pl.String: dtype})
    model = tirai.synth.fit(real, epsilon=epsilon, person="who", max_rows=3, seed=0)
    model.save(tmp_path / "model.json")
    copy = model.sample(50_000)
    copy.write_ipc(tmp_path / "copy.arrow", compression="uncompressed")
    for held in [*(path.read_bytes() for path in tmp_path.iterdir()), pickle.dumps(model)]:
        assert b"secret" not in held
        assert b"987654.25" not in held
    assert (set(copy["town"]), model.sparse, model.unit) == (
        {"Bandung", "Bogor"},
        ("name",),
        "person",
    )
    assert 987654.25 not in copy["pay"]
    assert model.rows == pytest.approx(5003, abs=400)


def test_each_person_keeps_a_uniform_sample_of_their_rows():
    frame = pl.DataFrame(
        {"who": [n // 10 for n in range(30_000)] + [None, 7777], "n": [*range(10)] * 3000 + [0, 0]}
    )
    kept = frame.filter(rows_within_bound(frame["who"], 2, bytes(32)))
    assert Counter(kept["who"].value_counts()["count"]) == {2: 3000, 1: 1}
    assert all(500 < count < 700 for count in kept["n"].value_counts()["count"])


def test_noise_grows_with_the_rows_of_a_person():
    sigmas = [
        whole_share(d, rows).sigma() for d in (Fraction(0), Fraction(1, 10**9)) for rows in (1, 7)
    ]
    assert (sigmas[1] / sigmas[0], sigmas[3] / sigmas[2]) == pytest.approx((7, 7))


@pytest.mark.parametrize("rows", [0, 1, 5])
@pytest.mark.parametrize("method", METHODS)
def test_a_tiny_table_gives_a_result_and_a_warning(four_values, method, rows):
    real = pl.DataFrame({"x": four_values.extend_constant(None, 1), "y": 1}).head(rows)
    with pytest.warns(UserWarning, match="too small for epsilon=1"):
        copy = tirai.synthesize(real, epsilon=1, method=method, seed=rows)
    assert copy.schema == real.schema
    assert 1 <= len(copy.to_dicts()) <= 1000


@pytest.mark.parametrize("odd", [None, math.nan, math.inf, -1.7e308, 5e-324])
def test_no_private_value_decides_whether_it_warns(people, odd):
    row = people.head(1).with_columns(
        pay=pl.lit(odd, pl.Float64), job=pl.lit("spy"), age=pl.lit(2**63 - 1)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        copy = tirai.synthesize(pl.concat([people, row]), epsilon=1)
    assert copy["pay"].is_finite().all()
    assert copy["age"].max() < 10**9


def test_the_budget_is_charged_once_and_for_one_unit(people):
    budget = tirai.Budget(3, 1e-6)
    tirai.synth.fit(people, epsilon=1, budget=budget).sample(10)
    with pytest.raises(ValueError, match="protects each row"):
        tirai.synth.fit(people, epsilon=1, budget=budget, person="age", max_rows=2)
    with pytest.raises(tirai.BudgetExceeded):
        tirai.synth.fit(people, epsilon=2.5, budget=budget)
    assert budget.spent == 1
    assert tirai.synth.fit(people.drop("job"), epsilon=1, budget=tirai.Budget(1)).delta == 0
    exact = tirai.Budget(1, 1e-9, composition="zcdp")
    tirai.synth.fit(people, epsilon=1, budget=exact)
    assert exact.remaining == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "epsilon must be greater than 0"),
        ({"epsilon": math.nan}, "epsilon must be a finite"),
        ({"delta": 0}, "With delta=0, the categories of 'job' must be declared"),
        ({"method": "gan"}, "method must be one of"),
        ({"rows": -1}, "rows must be from 0"),
        ({"person": "age"}, "go together"),
        ({"schema": {"jobs": ["a"]}}, "Did you mean 'job'"),
        ({"schema": {"job": []}}, "needs from 1 to"),
        ({"schema": {"job": tirai.Bounds(0, 1)}}, "Declare its categories"),
        ({"schema": {"age": ["old"]}}, "cannot hold what is declared"),
        ({"schema": {"age": [1.5]}}, "cannot hold what is declared"),
        ({"schema": {"pay": tirai.Bounds(0, math.inf)}}, "must be finite"),
        ({"schema": {"pay": "name"}}, "Cast it to String"),
        ({"target": "age", "method": "privbc"}, "cannot favour"),
        ({"orderings": [("job", "age")]}, "needs numbers"),
        ({"impossible": [{"job": 3}]}, "cannot hold"),
    ],
)
def test_bad_arguments_are_named_and_cost_nothing(people, options, message):
    budget = tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.synthesize(people, **{"epsilon": 1, "budget": budget} | options)
    assert budget.spent == 0


def test_a_plan_knows_the_charge_that_executing_it_makes(people):
    budget = tirai.Budget(3, 1e-6)
    planned = tirai.synth.plan(people.schema, epsilon=2, method="privbc", budget=budget)
    assert (planned.charge.epsilon, budget.spent) == (2, 0)
    model = tirai.synth.execute(planned, open_table(people), budget)
    assert budget.history()["epsilon"].to_list() == [2]
    copy = tirai.synth.sample_partitioned(model, 50).collect()
    assert (copy.schema, copy.height) == (people.schema, 50)


def test_synthesize_shows_every_argument_of_fit_with_its_default():
    shown, of_fit = (inspect.signature(f).parameters for f in (tirai.synthesize, tirai.synth.fit))
    assert {n: each for n, each in shown.items() if n not in ("rows", "output")} == dict(of_fit)


@pytest.mark.parametrize("call", [tirai.synthesize, tirai.synth.fit])
def test_a_warning_points_to_the_callers_line(people, call):
    with pytest.warns(UserWarning, match="too small") as caught:
        call(people.head(3), epsilon=1)
    assert [each.filename for each in caught] == [__file__]
