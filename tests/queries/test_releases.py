"""Charges, refusals, named retries and periods."""

import copy
import datetime as dt
import pickle
import runpy
import shutil
import warnings
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai.queries import _answer, _execute

from . import stored_queries

COUNT, INCOME = tirai.count(), tirai.mean("income", bounds=(0, 20))
PLACES = pl.DataFrame({"city": ["Bandung", "Surabaya"], "port": [False, True]})


def test_each_release_of_the_eight_incomes_is_charged(worked_example):
    budget, widths = tirai.Budget(11.1), []
    table = tirai.private(worked_example, budget)
    for epsilon, spent in ((10, 10), (1, 11), (0.1, 11.1)):
        _, low, high = table.agg(INCOME, epsilon=epsilon, seed=2).row(0)
        assert low <= 7.5375 <= high
        assert budget.spent == spent
        widths.append(high - low)
    assert widths[0] < 2 < widths[1] <= widths[2] == 20
    with pytest.raises(tirai.BudgetExceeded):
        table.agg(INCOME, epsilon=0.1)


def by_person(frame, budget, **changes):
    return tirai.private(
        frame, budget, **{"person": "age", "max_groups": 1, "max_rows": 1} | changes
    )


INVALID = {
    "go together": lambda f, b: tirai.private(f, b, person="age", max_groups=2),
    "from 1 to": lambda f, b: by_person(f, b, max_rows=0),
    'or "auto"': lambda f, b: by_person(f, b, max_rows="all"),
    "Did you mean 'age'": lambda f, b: by_person(f, b, person="Age"),
    "needs a tirai.Budget": lambda f, b: tirai.private(f, None),
    "with periods": lambda f, b: tirai.private(f, b, time="age"),
    "cannot be overwritten": lambda f, b: by_person(f, b).with_columns(pl.col("age") + 1),
    "Both tables have 'age'": lambda f, b: by_person(f, b).join(PLACES.with_columns(age=1), "city"),
    "Public keys must be unique": lambda f, b: by_person(f, b).join(f.select("city"), "city"),
    "must be unique": lambda f, b: by_person(f, b).group_by("income", keys=[0.0, -0.0]),
    "do not all fit": lambda f, b: by_person(f, b).group_by("age", keys=[1.2, 1.4]),
    "how must be one of": lambda f, b: by_person(f, b).join(PLACES, "city", "full"),
    "join needs on=": lambda f, b: by_person(f, b).join(PLACES),
    "Only a public table": lambda f, b: by_person(f, b).join(by_person(f, b), "city"),
    "keys must list": lambda f, b: by_person(f, b).group_by("city", keys=[]),
    "must be a list": lambda f, b: by_person(f, b).group_by("city", keys="Bandung"),
    "`mean` is not": lambda f, b: by_person(f, b).group_by(pl.col("age").mean()),
    "Boolean expressions": lambda f, b: by_person(f, b).filter(pl.col("income")),
    "Which groups exist": lambda f, b: by_person(f, b).group_by("city").agg(COUNT, epsilon=1),
    "1 to 200": lambda f, b: by_person(f, b).agg(epsilon=1),
    "not Expr": lambda f, b: by_person(f, b).agg(pl.len(), epsilon=1),
    "would clash": lambda f, b: by_person(f, b).agg(COUNT, INCOME.alias("count_low"), epsilon=1),
    "valid Unicode": lambda f, b: by_person(f, b).agg(COUNT.alias("\udc80"), epsilon=1),
    "named like a person's key": lambda f, b: tirai.private(f.rename({"age": "userID"}), b),
    "contradict": lambda f, b: by_person(f, b, unit="row"),
    "needs numbers": lambda f, b: by_person(f, b).agg(tirai.sum("city", bounds=(0, 1)), epsilon=1),
    "count_people needs": lambda f, b: tirai.private(f, b).agg(tirai.count_people(), epsilon=1),
    "epsilon must be": lambda f, b: by_person(f, b).agg(COUNT, epsilon=float("nan")),
    "confidence must": lambda f, b: by_person(f, b).agg(COUNT, epsilon=1, confidence=95),
    "needs epsilon 2": lambda f, b: by_person(f, b).agg(COUNT, epsilon=2),
    "needs delta": lambda f, b: by_person(f, b).agg(COUNT, epsilon=1, delta=1e-9),
    "dwarf": lambda f, b: (
        by_person(f, b, max_groups=10**6, max_rows=10**6)
        .group_by("city")
        .agg(COUNT, epsilon=1e-6, delta=1e-9)
    ),
    "fewer groups": lambda f, b: (
        by_person(f, b)
        .group_by("age", keys=range(10_000))
        .agg([tirai.quantile("income", q / 201, bounds=(0, 1)) for q in range(1, 201)], epsilon=1)
    ),
    "bounds must ascend": lambda f, b: tirai.mean("age", bounds=(3, 3)),
    "A bound must be a finite": lambda f, b: tirai.mean("age", bounds=(0, float("inf"))),
    "must be a public": lambda f, b: tirai.mean("age", bounds=None),
    "q must be": lambda f, b: tirai.quantile("age", 1, bounds=(0, 1)),
    "edges must ascend": lambda f, b: tirai.histogram("age", [1, 1]),
    "Give rows=": lambda f, b: by_person(f, b).accuracy(INCOME, epsilon=1),
    "will choose": lambda f, b: by_person(f, b, max_rows="auto").accuracy(COUNT, epsilon=1),
    "could not read": lambda f, b: (
        tirai.private(f.lazy().with_columns(income=pl.col("city").cast(pl.Int8)), b)
        .filter(pl.col("age") > 200)
        .agg(INCOME, epsilon=1)
    ),
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_query_names_its_cause_and_costs_nothing(worked_example, message):
    budget = tirai.Budget(1)
    with pytest.raises(tirai.TiraiError, match=message) as refusal:
        INVALID[message](worked_example, budget)
    assert budget.spent == 0
    assert "Bandung" not in str(refusal.value)


def test_delta_is_spent_only_where_groups_are_selected(worked_example):
    budget = tirai.Budget(9, 1e-9)
    table = tirai.private(worked_example, budget)
    table.group_by("city", keys=PLACES).agg(COUNT, epsilon=1)
    table.with_columns(old=pl.col("age") > 40).group_by("old").agg(COUNT, epsilon=1)
    table.group_by("city").agg(COUNT, epsilon=1)
    assert budget.history()["delta"].to_list() == [0, 0, 1e-9]


def test_a_budget_keeps_to_one_unit(worked_example):
    budget = tirai.Budget(9)
    by_person(worked_example, budget).agg(COUNT, epsilon=1)
    with pytest.raises(tirai.TiraiError, match="person"):
        tirai.private(worked_example, budget).agg(COUNT, epsilon=1)


def named(frame, budget, *, limit=30, pattern="a", places=PLACES, keys=(True, False), **changes):
    table = by_person(frame, budget, max_rows=changes.pop("max_rows", "auto"))
    table = table.filter(pl.col("age") > limit, pl.col("city").str.contains(pattern))
    table = table.join(places, "city").with_columns(
        band=pl.col("age").bin_intervals(changes.pop("breaks", [40]), labels=False),
        income=pl.col("income").clip(0, float("inf")).cast(changes.pop("to", pl.Float32)),
    )
    asked = changes.pop("asked", [COUNT, INCOME])
    groups = table.group_by("port", keys=keys)
    return groups.agg(asked, **{"epsilon": 1, "name": "report"} | changes)


def test_a_retry_in_a_new_worker_gets_the_same_answer_free(worked_example, tmp_path):
    first = named(worked_example, tirai.Budget(1, ledger=tmp_path / "ledger"))
    budget = tirai.Budget.open(tmp_path / "ledger")
    again = named(worked_example[:3], budget)
    assert_frame_equal(first, again, check_exact=True)
    assert first.guarantee == again.guarantee
    assert budget.spent == 1
    with pytest.raises(tirai.TiraiError, match="seed="):
        named(worked_example, budget, seed=1)


@pytest.mark.parametrize(
    "change",
    [
        {"limit": 31},
        {"limit": pl.lit(30, pl.Int32)},
        {"pattern": "b"},
        {"places": PLACES[:1]},
        {"keys": [True]},
        {"max_rows": 2},
        {"breaks": [41]},
        {"to": pl.Float64},
        {"asked": [COUNT, tirai.mean("income", bounds=(0, 21))]},
        {"confidence": 0.9},
        {"epsilon": 2},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_name_with_another_query_is_refused(worked_example, change):
    budget = tirai.Budget(9)
    named(worked_example, budget)
    with pytest.raises(tirai.TiraiError, match="is taken"):
        named(worked_example, budget, **change)
    assert budget.spent == 1


def test_the_order_of_public_values_makes_no_other_query(worked_example):
    budget = tirai.Budget(2)
    first = named(worked_example, budget)
    assert first.equals(named(worked_example, budget, places=PLACES.reverse(), keys=[False, True]))
    for ages in ([34, 36], [36, 34]):
        table = by_person(worked_example, budget).filter(pl.col("age").is_in(ages))
        table.agg(COUNT, epsilon=1, name="some")
    assert budget.spent == 2


def test_the_example_shows_the_incomes_and_the_clinic(real, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "private_statistics.py")
    example["incomes"]()
    example["clinic"](real("clinic/encounters.csv"))
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("spent 11.1", "wellness", "max_rows=671"))


def test_an_answer_that_an_earlier_release_stored_is_found(worked_example, tmp_path):
    ledger = shutil.copy(Path(__file__).with_name("answer-1.sqlite"), tmp_path)
    budget = tirai.Budget.open(ledger)
    assert budget.remaining == 0
    found = named(worked_example, budget)
    assert found.select("port", "count").rows() == [(True, 0), (False, 7)]
    assert (found.repeated, found.computed) == (True, budget.history()["time"].item())


def test_every_operation_that_an_earlier_release_stored_is_spelled_as_it_was(tmp_path):
    ledger = shutil.copy(Path(__file__).with_name("answers-1.sqlite"), tmp_path)
    found = list(stored_queries.answers(tirai.Budget.open(ledger)))
    assert [(each.repeated, each.height) for each in found] == [(True, 1), (True, 2), (True, 0)]
    assert "not what bounding and clamping cut" in str(found[1])


def test_a_repeat_says_so_and_when_it_was_computed(worked_example):
    budget, start = tirai.Budget(2), dt.datetime.now(dt.UTC)
    first, again = named(worked_example, budget), named(worked_example[:2], budget)
    fresh = named(worked_example, budget, name=None)
    assert [found.repeated for found in (first, again, fresh)] == [False, True, False]
    assert start <= first.computed == again.computed < fresh.computed
    sentence = f"repeats the answer of {first.computed:%Y-%m-%d}"
    assert sentence in str(again)
    assert sentence in again._repr_html_()
    assert "repeats" not in str(first)


def test_the_loser_of_a_race_gets_a_repeat(worked_example, monkeypatch):
    budget, measure, winners = tirai.Budget(1), _execute.measure, []

    def overtaken(*arguments):
        monkeypatch.undo()
        winners.append(named(worked_example, budget))
        return measure(*arguments)

    monkeypatch.setattr(_execute, "measure", overtaken)
    loser = named(worked_example, budget)
    assert (loser.repeated, winners[0].repeated) == (True, False)
    assert loser.computed == winners[0].computed


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda answer: pickle.loads(pickle.dumps(answer))]
)
def test_a_copy_of_an_answer_is_whole_and_its_own(worked_example, copied):
    budget = tirai.Budget(1)
    _, answer = named(worked_example, budget), named(worked_example, budget)
    twin = copied(answer)
    assert (type(twin), str(twin)) == (type(answer), str(answer))
    assert (twin.guarantee, twin.computed, twin.repeated) == (
        answer.guarantee,
        answer.computed,
        True,
    )
    twin.drop_in_place("count")
    assert "count" in answer
    assert copied(answer.head(1)).guarantee == answer.guarantee


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Binary])
def test_a_pickled_answer_holds_no_group_that_was_left_out(dtype):
    cities = pl.Series("city", ["a town of one inhabitant", *["a town of many people"] * 500])
    table = tirai.private(cities.cast(dtype).to_frame(), tirai.Budget(1, 1e-9))
    pickled = pickle.dumps(table.group_by("city").agg(COUNT, epsilon=1))
    assert b"many people" in pickled
    assert b"inhabitant" not in pickled


@pytest.mark.parametrize("rows", [0, 1, 9])
def test_the_name_of_a_key_alone_stops_a_table_and_leaves_a_stream_unread(rows):
    frame, budget = (
        pl.DataFrame({"patient_id": range(rows)}, {"patient_id": int}),
        tirai.Budget(1e9),
    )
    stream = frame.to_arrow().to_reader()
    with pytest.raises(tirai.TiraiError, match="person='patient_id'"):
        tirai.private(stream, budget)
    found = tirai.private(stream, budget, unit="row").agg(COUNT, epsilon=1e9)
    assert (found["count"].item(), found.guarantee.unit) == (rows, "row")


def test_an_answer_from_a_newer_release_is_refused(worked_example, monkeypatch):
    budget = tirai.Budget(1)
    with monkeypatch.context() as newer:
        newer.setattr(_answer, "_VERSION", 2)
        named(worked_example, budget)
    with pytest.raises(tirai.TiraiError, match="newer tirai"):
        named(worked_example, budget)


def test_a_retry_of_an_answer_without_groups_warns_again(worked_example):
    groups = tirai.private(worked_example[:1], tirai.Budget(1, 0.1)).group_by("city")
    with warnings.catch_warnings(record=True, action="always") as warned:
        tries = [groups.agg(COUNT, epsilon=1, delta=0.06, name="n", seed=0) for _ in range(2)]
    assert [found.shape for found in tries] == [(0, 4)] * 2
    assert sum("1/n" in str(warning.message) for warning in warned) == 2


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "America/Sao_Paulo")], ids=str
)
def test_each_row_is_in_the_one_period_of_its_local_date(dtype):
    # There, midnight of 4 November 2018 did not exist.
    start = dt.datetime(2018, 11, 2, tzinfo=ZoneInfo("UTC"))
    times = pl.Series("at", [start + dt.timedelta(hours=h) for h in range(96)] + [None]).cast(dtype)
    budget = tirai.Budget(1e12, period="day")
    for day, rows in times.dt.date().drop_nulls().value_counts().rows():
        table = tirai.private(times.to_frame(), budget.on(day), time="at")
        found = table.with_columns(at=pl.lit(day)).agg(COUNT, epsilon=1e12)
        assert (found["count"].item(), found.guarantee.period) == (rows, day)
    with pytest.raises(tirai.TiraiError, match="Give time="):
        tirai.private(times.to_frame(), budget.on(day))
    with pytest.raises(tirai.TiraiError, match=r"budget\.on"):
        tirai.private(times.to_frame(), budget, time="at")


@pytest.mark.slow
def test_a_thousand_nights_with_late_rows_and_retries():
    first, nights = dt.date(2024, 1, 1), np.repeat(np.arange(1000), 20)
    frame = pl.DataFrame({"id": np.arange(len(nights)) % 20, "night": nights}).with_columns(
        day=pl.lit(first) + pl.duration(days="night"),
        arrives=pl.col("night") + (pl.col("id") >= 17) * 2,
    )
    budget = tirai.Budget(1e6, period="day")

    def report(night, now, name="visits"):
        today = budget.on(first + dt.timedelta(night))
        table = by_person(frame.filter(pl.col("arrives") <= now), today, person="id", time="day")
        return table.agg(COUNT, epsilon=1e6, name=name)["count"].item()

    for night in range(1000):
        assert report(night, night) == 17
        if night % 7 == 2:
            assert report(night - 2, night) == 17
            with pytest.raises(tirai.BudgetExceeded):
                report(night - 2, night, "with the late rows")
    assert budget.history().height == 1000
    assert budget.lifetime().epsilon == 1e9


def test_a_query_can_spend_the_whole_of_a_zcdp_budget():
    budget = tirai.Budget(1, 1e-3, composition="zcdp")
    tirai.private(pl.DataFrame({"x": [1]}), budget).agg(tirai.count(), epsilon=1, delta=1e-3)
    assert budget.spent == pytest.approx(1, abs=0.1)


def test_max_groups_is_needed_only_for_groups():
    visits, budget = pl.DataFrame({"who": [1, 1, 1, 2], "sick": [True] * 4}), tirai.Budget(1e6)
    table = tirai.private(visits, budget, person="who", max_rows=2)
    with pytest.raises(tirai.InvalidValue, match="max_groups="):
        table.filter(pl.col("sick")).group_by("sick")
    assert table.agg(tirai.count(), epsilon=1e5, name="all")["count"].item() == 3
    bounded = tirai.private(visits, budget, person="who", max_groups=1, max_rows=2)
    assert bounded.agg(tirai.count(), epsilon=1e5, name="all").repeated


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (pl.col("text").str.replace("a", "b"), "`str.replace` is not allowed"),
        (pl.col("i64").cum_sum(), "`cum_sum` is not allowed"),
        (pl.col("text") * 2, "`*` of 'text' (String), Int32 is refused"),
        (pl.col("text") + pl.col("i64"), "arithmetic on String and Int64"),
        (pl.col("text").str.to_date("%Y"), "It takes a format, strict=False"),
        (pl.col("text").str.contains("("), "not a valid regular expression"),
        (pl.col("i64") ** pl.col("i64"), "`**` of 'i64' (Int64)"),
    ],
)
def test_a_refused_expression_is_described_as_it_was_written(expression, message):
    table = tirai.private(pl.DataFrame({"text": ["a"], "i64": [1]}), tirai.Budget(1))
    with pytest.raises(tirai.InvalidValue) as raised:
        table.with_columns(expression)
    assert message in str(raised.value)
    assert not any(word in str(raised.value) for word in ("Expr", "operand ", "dyn ", "lhs"))
