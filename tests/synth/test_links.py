"""Columns that go together stay so, and values look as real ones do."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.synth._column import Lookup

ROWS = 20_000


def copy_of(real, tmp_path=None, **options):
    """With a path, the copy is sampled from the model's file."""
    model = tirai.synth.fit(real, **{"epsilon": 5, "seed": 0, "method": "privbc"} | options)
    if tmp_path:
        model.save(tmp_path / "model.json")
        model = tirai.synth.load(tmp_path / "model.json")
    copy = model.sample(len(real))
    assert copy.schema == real.schema
    return copy


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def calls(random):
    minutes = random.integers(0, 3650, ROWS) * 1440 + random.integers(8 * 60, 18 * 60, ROWS)
    start = pl.Series(np.datetime64("2016-01-01", "us") + minutes.astype("m8[m]"))
    stop = start + pl.Series(random.integers(20, 60, ROWS) * 60_000_000).cast(pl.Duration("us"))
    return pl.DataFrame({"start": start, "stop": stop})


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_a_stop_stays_near_its_start(calls, delta, tmp_path):
    copy = copy_of(calls, tmp_path, delta=delta)
    minutes = (copy["stop"] - copy["start"]).dt.total_seconds() / 60
    assert minutes.median() == pytest.approx(39.5, abs=2)
    assert (minutes % 1 == 0).all()


def test_a_placeholder_is_exact_in_a_column_that_follows_another(calls, tmp_path):
    never = dt.datetime(9999, 12, 31)
    open_ended = pl.when(pl.row_index() % 5 == 0).then(never).otherwise("stop")
    copy = copy_of(calls.with_columns(stop=open_ended), tmp_path, follows={"stop": "start"})
    assert (copy["stop"] == never).mean() == pytest.approx(0.2, abs=0.02)
    ended = copy.filter(pl.col("stop") != never)
    assert (ended["stop"] - ended["start"]).dt.total_minutes().is_between(15, 65).mean() > 0.97


@pytest.mark.parametrize("zone", [None, "Europe/Lisbon"])
def test_the_parts_of_a_date_agree_with_it_and_keep_their_own_shares(calls, zone, tmp_path):
    start = pl.col("start").dt
    parts = {"month": start.month(), "hour": start.hour(), "weekday": start.weekday() % 7}
    real = calls.select(start.replace_time_zone(zone)).with_columns(**parts)
    copy = copy_of(real, tmp_path)
    assert copy.equals(copy.with_columns(**parts))
    assert copy["hour"].is_between(8, 17).mean() > 0.97


@pytest.mark.parametrize("form", ["dict", "equal", "listed"])
def test_an_exact_value_of_a_computed_column_is_sampled_with_its_difference(calls, form):
    real = calls.with_columns(paid=pl.col("stop") + dt.timedelta(hours=2))
    follows = {"stop": "start", "paid": "stop"}
    model = tirai.synth.fit(real, epsilon=5, seed=0, method="privbc", follows=follows)
    times = [dt.datetime(2019, 3, 4, 15, 7), dt.datetime(2023, 8, 1, 12, 0)][
        : 1 + (form != "equal")
    ]
    paid = pl.col("paid")
    where = {"dict": {"paid": times}, "equal": paid == times[0], "listed": paid.is_in(times)}[form]
    copy = model.sample(1000, where=where)
    shares = [(copy["paid"] == time).mean() for time in times]
    assert shares == pytest.approx([1 / len(times)] * len(times), abs=0.2)
    assert (copy["paid"] - copy["stop"] == dt.timedelta(hours=2)).mean() > 0.98
    assert (copy["stop"] - copy["start"]).dt.total_minutes().median() == pytest.approx(39.5, abs=3)


def test_an_exact_total_is_the_sum_of_its_parts_and_one_beyond_all_is_refused(random, monkeypatch):
    parts = pl.DataFrame(random.lognormal([3, 2], 0.6, (ROWS, 2)).round(2), list("ab"))
    real = parts.with_columns(total=pl.sum_horizontal("a", "b").round(2))
    model = tirai.synth.fit(real, epsilon=5, seed=0, method="privbc")
    copy = model.sample(500, where={"total": 41.37})
    assert ((copy["a"] + copy["b"]).round(2) == 41.37).mean() > 0.98
    near = real.filter(pl.col("total").is_between(40, 43))
    assert copy["b"].mean() == pytest.approx(near["b"].mean(), rel=0.2)
    monkeypatch.setattr("tirai.synth._sampling._RAREST", 5000)
    with pytest.raises(ValueError, match="Loosen where="):
        model.sample(5, where={"total": -3.0})


def test_a_round_column_stays_round_and_keeps_its_difference_from_an_unround_one(random, tmp_path):
    owed = pl.Series(random.lognormal(8, 0.5, ROWS).round(2))
    copy = copy_of(
        pl.DataFrame({"owed": owed, "paid": (owed / 10).ceil() * 10}),
        tmp_path,
        follows={"paid": "owed"},
    )
    assert (copy["paid"] % 10 == 0).all()
    assert (copy["paid"] - copy["owed"]).is_between(0, 10).mean() > 0.98
    assert (copy["owed"] % 1 == 0).mean() < 0.05


def test_a_round_total_of_unround_parts_is_their_sum(random):
    total, part = random.integers(10, 500, ROWS) * 100, random.integers(0, 900, ROWS)
    real = pl.DataFrame({"net": total - part, "tax": part, "total": total})
    copy = copy_of(real, follows={"total": ["net", "tax"]})
    assert (copy["total"] % 100 == 0).all()
    assert (copy["net"] + copy["tax"] == copy["total"]).mean() > 0.98


@pytest.mark.parametrize(("epsilon", "is_sought"), [(1, False), (20, True)])
def test_a_small_budget_leaves_a_category_that_another_fixes_to_the_model(
    random, epsilon, is_sought
):
    town = random.integers(12, size=ROWS)
    real = pl.DataFrame({"town": town.astype(str), "region": (town // 3).astype(str)})
    model = tirai.synth.fit(real, epsilon=epsilon, seed=0)
    assert isinstance(model._columns[1].link, Lookup) == is_sought
    assert model.sample().join(real, on=real.columns, how="anti").height < 0.02 * ROWS


def test_a_total_is_the_sum_of_its_parts(random):
    parts = pl.DataFrame(random.lognormal([3, 2, 2], 0.6, (ROWS, 3)).round(2), list("abc"))
    total = pl.sum_horizontal("a", "b", "c").round(2)
    copy = copy_of(parts.with_columns(total=total))
    assert copy.select((total == pl.col("total")).mean()).item() > 0.99


@pytest.mark.parametrize("kind", ["difference", "ratio"])
def test_heavy_tails_keep_their_correlation(random, kind):
    x, noise = random.lognormal(3, 0.9, ROWS), random.normal(size=ROWS)
    y = x + 15 * noise if kind == "difference" else x * np.exp(0.3 * noise) / 7
    real = pl.DataFrame({"x": x, "y": y})
    assert copy_of(real).corr()[0, 1] == pytest.approx(real.corr()[0, 1], abs=0.04)


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_link_is_found_by_a_tail_that_holds_most_of_the_variance(random, is_linked):
    x, other = random.pareto(1.8, (2, 100_000)).clip(0, 200)
    y = (x if is_linked else other) + 0.44 * x.std() * random.normal(size=len(x))
    model = tirai.synth.fit(pl.DataFrame({"x": x, "y": y}), epsilon=5, seed=0, method="privbc")
    links = [column.link and column.link.sources for column in model._columns]
    assert links == [None, ["x"] if is_linked else None]


def test_independent_columns_are_not_linked(random):
    def rarely():
        return (random.random(ROWS) < 0.1) * random.lognormal(3, 1, ROWS).round(2)

    real = pl.DataFrame([rarely(), rarely(), random.normal(size=ROWS), random.pareto(2, ROWS)])
    model = tirai.synth.fit(real, epsilon=5, seed=0, method="privbc")
    assert [(column.link, column.gate) for column in model._columns] == [(None, None)] * 4


@pytest.mark.parametrize("follows", [None, {"miles": ["from", "to"]}])
def test_a_route_has_its_own_distance(random, follows, tmp_path):
    a, b, miles = (
        random.integers(3, size=ROWS),
        random.integers(20, size=ROWS),
        random.permutation(5000),
    )
    real = pl.DataFrame({"from": a.astype(str), "to": b.astype(str), "miles": miles[20 * a + b]})
    copy = copy_of(real, tmp_path, epsilon=10, follows=follows)
    assert copy.join(real, on=real.columns, how="semi").height > 0.98 * ROWS


def test_nulls_begin_where_they_really_do_and_keep_their_rate(random, tmp_path):
    age = random.integers(0, 100, ROWS)
    job = pl.Series(random.choice(list("abcdef"), ROWS)).set(pl.Series(age < 15), None)
    pay = pl.Series(random.random(ROWS)).set(
        job.is_null() | pl.Series(random.random(ROWS) < 0.1), None
    )
    real = pl.DataFrame({"age": age, "job": job, "pay": pay})
    copy = copy_of(real, tmp_path)
    assert (copy["job"].is_null() == (copy["age"] < 15)).all()
    assert copy.filter(pl.col("age") < 15)["pay"].is_null().all()
    assert copy.null_count().row(0) == pytest.approx(real.null_count().row(0), rel=0.06)


def test_a_bin_is_cut_where_another_column_changes(random):
    score = random.integers(0, 250, ROWS)
    copy = copy_of(pl.DataFrame({"score": score, "passed": score >= 101}), epsilon=100)
    assert ((copy["score"] >= 101) != copy["passed"]).sum() < 10


@pytest.mark.parametrize("sign", [1, -1])
def test_a_thin_tail_within_wide_bounds_does_not_move_the_mean(random, sign):
    real = pl.DataFrame({"cost": sign * random.lognormal(4.8, 0.7, ROWS).round(-1)})
    schema = {"cost": tirai.Bounds(*sorted([0, sign * 2000]))}
    copies = (copy_of(real, epsilon=0.2, schema=schema, seed=seed) for seed in range(5))
    mean = np.mean([copy["cost"].mean() for copy in copies])
    assert mean == pytest.approx(real["cost"].mean(), rel=0.05)


def test_most_amounts_stay_round_and_the_others_do_not(random):
    pay = random.lognormal(10.5, 0.8, ROWS)
    real = pl.DataFrame(
        {"pay": np.where(random.random(ROWS) < 0.9, pay.round(-2), pay).astype(int)}
    )
    for unit in (10, 100, 1000):
        share = (copy_of(real)["pay"] % unit == 0).mean()
        assert share == pytest.approx((real["pay"] % unit == 0).mean(), abs=0.03)


def test_a_rarely_filled_column_keeps_its_rate_or_is_named(random):
    rare = pl.Series(random.integers(0, 100, ROWS)).set(pl.Series(np.arange(ROWS) >= 1000), None)
    real = pl.DataFrame(random.random((ROWS, 8)) < 0.5).with_columns(rare=rare)
    terms = {"epsilon": 1, "schema": {"rare": tirai.Bounds(0, 99)}}
    assert copy_of(real, **terms)["rare"].count() == pytest.approx(1000, abs=200)
    with pytest.warns(UserWarning, match="Too sparse to learn: 'rare'"):
        copy_of(real.tail(ROWS - 990), **terms)


def test_unused_codes_get_next_to_no_bins_and_rows(random):
    real = pl.DataFrame({"code": random.integers(0, 20, ROWS) * 150})
    model = tirai.synth.fit(real, epsilon=1, schema={"code": range(3000)}, seed=0)
    assert 20 <= len(model._columns[0].bins) <= 24
    assert (model.sample()["code"] % 150 == 0).mean() > 0.98


@pytest.mark.parametrize(
    ("follows", "message"),
    [
        (["stop"], "follows takes a dict"),
        ({"stop": []}, "follows takes a dict"),
        ({"stop": "strat"}, "Did you mean 'start'"),
        ({"stop": "start", "start": "stop"}, "in a circle"),
    ],
)
def test_a_bad_declaration_is_refused_before_the_charge(calls, follows, message):
    budget = tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.synthesize(calls, epsilon=1, follows=follows, budget=budget)
    assert budget.spent == 0


def test_a_declaration_that_does_not_hold_is_named(people):
    with pytest.warns(UserWarning, match="'age' is declared to follow could not be kept"):
        copy_of(people.select("job", "age"), follows={"age": "job"})


@pytest.mark.parametrize(
    "rule", [{"orderings": [("start", "stop")]}, {"impossible": [{"start": -1}]}]
)
def test_a_declared_link_is_kept_beside_a_rule(random, rule):
    start = random.integers(0, 1_000_000, 4000)
    real = pl.DataFrame({"start": start, "stop": start + random.integers(20, 60, 4000)})
    copy = copy_of(real, follows={"start": "stop"}, **rule)
    assert (copy["stop"] - copy["start"]).median() == pytest.approx(40, abs=4)


def test_a_chain_of_links_holds_across_a_null(random, tmp_path):
    days = random.integers(0, 3000, 5000) + random.integers(1, 5, (3, 5000)).cumsum(axis=0)
    real = pl.DataFrame(dict(zip("abc", days, strict=True))).cast(pl.Date)
    real = real.with_columns(pl.when(pl.Series(random.random(5000) > 0.3)).then("b"))
    copy = copy_of(real, tmp_path, follows={"b": "a", "c": "b"})
    assert copy["b"].is_null().mean() == pytest.approx(0.3, abs=0.03)
    assert (copy["c"] - copy["a"]).dt.total_days().is_between(1, 12).mean() > 0.98
