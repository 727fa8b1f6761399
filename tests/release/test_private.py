import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release import GateFailed

COLUMNS = {
    "ward": {"as": "private", "categories": ["a", "b", "empty"]},
    "cost": {"as": "private", "low": 0, "high": 100},
}
BY_WARD = {"epsilon": 50, "group_by": ["ward"], "count": True, "mean": ["cost"]}
TOP = {"output": "out", "ledger": "budget.db"}


@pytest.fixture
def visits():
    """As a CSV gives it: all text. 1,237 people have three rows each."""
    rows = 3 * 1237
    frame = pl.DataFrame(
        {
            "id": np.arange(rows) // 3,
            "ward": np.where(np.arange(rows) // 3 % 2, "a", "b"),
            "cost": np.random.default_rng(0).uniform(0, 60, rows).round(2),
            "day": ["2024-01-01", "2024-01-01", "2024-01-02"] * 1237,
        }
    )
    return frame.cast(pl.String)


def test_statistics_are_bounded_by_person_and_charged(release, visits):
    budget = tirai.Budget(100, ledger="budget.db")
    statistics = {"wards": BY_WARD | {"max_groups": 1}, "all": {"epsilon": 20, "people": True}}
    result = release(visits, COLUMNS, person="id", max_rows=2, statistics=statistics, top=TOP)
    wards = pl.read_parquet("out/wards.parquet")
    assert wards["ward"].to_list() == ["a", "b", "empty"]
    assert wards["count"].to_list() == pytest.approx([1236, 1238, 0], abs=10)
    assert wards["cost_mean"][:2].to_list() == pytest.approx([30, 30], abs=3)
    assert result.tables["all"]["people"].item() == pytest.approx(1237, abs=5)
    reach = (wards["cost_mean_high"] - wards["cost_mean_low"]) / wards["cost_mean"] / 2
    margin = result.recipient.data["tables"][0]["margins"]["cost_mean"]
    assert reach[:2].min() <= margin <= reach[:2].max() < 0.2
    assert (budget.spent, budget.unit) == (70, "person")
    assert (result.recipient.data["epsilon"], result.approver.data["budget"]["remaining"]) == (
        70,
        30,
    )


def test_a_synthetic_copy_has_declared_types_and_only_the_approver_sees_raw_figures(
    release, visits
):
    budget = tirai.Budget(5, 1e-6)
    columns = COLUMNS | {"id": {"as": "invent", "kind": "email"}}
    result = release(
        visits,
        columns,
        person="id",
        max_rows=3,
        synthesize={"epsilon": 5, "rows": 500},
        options={"budget": budget},
    )
    copy = result.tables["people"]
    assert copy.schema == {"ward": pl.String, "cost": pl.Float64, "id": pl.String}
    assert (copy.height, budget.spent, result.recipient.data["delta"]) == (500, 5, 1e-9)
    assert result.approver.data["sources"][0]["column_distance"]["ward"] < 0.3
    assert "3,711" in result.approver.html()
    shared = result.recipient.html() + json.dumps(result.recipient.data) + str(result)
    assert "3711" not in shared.replace(",", "")


def test_nothing_is_spent_on_a_dry_run_or_unless_all_can_be_paid(release, visits, files):
    tirai.Budget(60, ledger="budget.db")
    before = files()
    dry = release(visits, COLUMNS, statistics={"a": BY_WARD}, top=TOP, options={"dry_run": True})
    assert (dry.tables["a"].shape, dry.approver.data["epsilon"]) == ((0, 0), 50)
    assert "dry run" in dry.approver.html()
    for dry_run in (True, False):
        both = {"a": BY_WARD, "b": BY_WARD}
        with pytest.raises(tirai.BudgetExceeded, match="for 'b' after 'a'"):
            release(visits, COLUMNS, statistics=both, top=TOP, options={"dry_run": dry_run})
    unpayable = {"a": BY_WARD, "b": {"epsilon": 1, "group_by": ["day"], "count": True}}
    with pytest.raises(tirai.TiraiError, match="Which groups exist is private"):
        release(visits, COLUMNS | {"day": "private"}, statistics=unpayable, top=TOP)
    assert files() == before


def test_a_failed_gate_stays_charged(release, visits, files):
    budget = tirai.Budget(60, 1e-9, ledger="budget.db")
    selected = COLUMNS | {"ward": "private"}
    with pytest.raises(GateFailed, match="stays spent"):
        release(visits, selected, statistics={"a": BY_WARD}, gate={"min_rows": 3}, top=TOP)
    assert (budget.spent, [path.name for path in files()]) == (50, ["budget.db"])


ADDRESSES = {"ward": {"as": "private", "categories": ["a", "jo@example.org"]}}
FOREGONE = {
    "groups": ({}, {"statistics": {"a": BY_WARD}, "gate": {"min_rows": 4}}),
    "no groups": (
        {},
        {"statistics": {"a": {"epsilon": 1, "count": True}}, "gate": {"min_rows": 2}},
    ),
    "a group's name": (ADDRESSES, {"statistics": {"a": BY_WARD}}),
    "a category": (ADDRESSES, {"synthesize": {"epsilon": 1}}),
}


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("case", FOREGONE)
def test_a_gate_that_cannot_be_passed_costs_nothing(release, visits, case, dry_run):
    (columns, table), budget = FOREGONE[case], tirai.Budget(60, 1e-6)
    with pytest.raises(GateFailed, match="Nothing was spent"):
        release(visits, COLUMNS | columns, **table, options={"budget": budget, "dry_run": dry_run})
    assert budget.spent == 0


def test_a_gate_that_can_just_be_passed_is(release, visits):
    columns = COLUMNS | {"ward": ADDRESSES["ward"] | {"allow": ["email"]}}
    terms = {"statistics": {"a": BY_WARD}, "gate": {"min_rows": 2}}
    result = release(visits, columns, **terms, options={"budget": tirai.Budget(50)})
    assert result.tables["a"].height == 2


def test_whole_bounds_round_no_cell_and_whole_cells_stay_whole(release):
    random = np.random.default_rng(0)
    rate, age = random.uniform(0, 0.45, 2001).round(3), random.integers(30, 33, 2001)
    columns = {n: {"as": "private", "low": 0, "high": h} for n, h in (("rate", 1), ("age", 120))}
    measures = {key: ["rate"] for key in ("sum", "mean", "variance")} | {"median": ["rate", "age"]}
    statistics = {"all": measures, "ages": {"count": True, "group_by": ["age"]}}
    result = release(
        pl.DataFrame({"rate": rate, "age": age}).cast(pl.String),
        columns,
        statistics={name: each | {"epsilon": 1e6} for name, each in statistics.items()},
        options={"budget": tirai.Budget(2e6, 1e-9)},
    )
    *found, middle = result.tables["all"].row(0)[:5]
    assert found == pytest.approx([rate.sum(), rate.mean(), rate.var(), np.median(rate)], rel=1e-3)
    assert middle == np.median(age)
    assert result.tables["ages"]["age"].equals(pl.Series([30, 31, 32]), check_dtypes=True)


def test_a_missing_ledger_is_never_made(release, visits, files):
    for top in (TOP, {}):
        with pytest.raises(tirai.TiraiError, match="--create --epsilon"):
            release(visits, COLUMNS, statistics={"a": BY_WARD}, top=top)
    assert not files()


@pytest.mark.parametrize("rows", [0, 1])
def test_no_cell_and_no_empty_table_decides_whether_it_raises(release, visits, rows):
    odd = visits.head(rows).with_columns(
        day=pl.lit("soon"), cost=pl.lit("n/a"), ward=pl.lit("jo@example.org")
    )
    records = odd.select(person="id", purpose="ward", status="cost", time="day")
    result = release(
        odd,
        COLUMNS,
        person="id",
        max_rows=1,
        retention={"column": "day", "years": 1},
        statistics={"a": BY_WARD | {"max_groups": 1}},
        top={"consent": {}},
        options={"budget": tirai.Budget(50), "consent": records},
    )
    assert result.tables["a"].height == 3


def test_each_period_counts_its_own_rows_and_a_retry_is_free(release, visits):
    budget = tirai.Budget(50, period="day", ledger="budget.db")

    def count(day):
        statistics = {"n": {"epsilon": 50, "count": True}}
        options = {"as_of": dt.date(2024, 1, day)}
        result = release(
            visits, {}, statistics=statistics, period_column="day", top=TOP, options=options
        )
        assert "periods has lost at most" in result.approver.html()
        return result.tables["n"]["count"].item()

    assert [count(1), count(2), count(1)] == pytest.approx([2474, 1237, 2474], abs=3)
    assert budget.lifetime().epsilon == 100


def test_one_person_cannot_decide_on_the_rows_of_others(policy):
    """All visits name person 0's case, so they would all leave with that one person."""
    cases = pl.DataFrame({"id": [0, 1], "case": ["x", "y"]})
    visits = pl.DataFrame({"id": [1] * 2 + list(range(2, 50)), "case": ["y"] * 2 + ["x"] * 48})
    tables = {
        "cases": {"person": "id"},
        "visits": {
            "person": "id",
            "max_rows": 2,
            "foreign_keys": {"case": "cases.case"},
            "statistics": {"n": {"epsilon": 100, "count": True}},
        },
    }
    for parent in (cases, cases[1:]):
        frames = {"cases": parent, "visits": visits}
        result = tirai.release.run(policy(tables), frames, budget=tirai.Budget(100))
        assert result.tables["n"]["count"].item() == 2


def test_another_purpose_never_gets_the_stored_answer(release, visits):
    budget = tirai.Budget(100, period="year")

    def count(frame, purpose):
        terms = {"statistics": {"n": {"epsilon": 50, "count": True}}, "period_column": "day"}
        options = {"as_of": dt.date(2024, 1, 1), "budget": budget}
        result = release(frame, {}, **terms, top={"purpose": purpose}, options=options)
        assert "the period's first run" in " ".join(result.recipient.data["not_guaranteed"])
        return result.tables["n"]["count"].item()

    counts = [count(visits, "research"), count(visits[:9], "ads"), count(visits[:0], "ads")]
    assert counts == pytest.approx([3711, 9, 9], abs=1)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Asia/Jakarta")])
def test_a_date_beyond_the_calendar_stops_nothing(release, dtype, capfd):
    far = 2**31 - 1 if dtype == pl.Date else 2**63 - 1
    days = pl.Series([far] * 30 + [*range(400)]).cast(dtype)
    result = release(
        pl.DataFrame({"x": days, "day": days.reverse()}),
        {"x": "private"},
        retention={"column": "day", "since": dt.date(1970, 1, 1)},
        synthesize={"epsilon": 500, "rows": 5},
        options={"budget": tirai.Budget(500, 1e-6)},
    )
    assert (result.tables["people"].height, result.approver.data["sources"][0]["rows_used"]) == (
        5,
        400,
    )
    assert not capfd.readouterr().err


def test_groups_that_are_named_like_intervals_are_released(release):
    names = ["x", "x_low", "x_high"]
    result = release(
        pl.DataFrame({name: ["a"] * 9 for name in names}),
        {name: {"as": "private", "categories": ["a"]} for name in names},
        statistics={"n": {"epsilon": 50, "count": True, "group_by": names}},
        options={"budget": tirai.Budget(50)},
    )
    assert list(result.recipient.data["tables"][0]["margins"]) == ["count"]


def test_a_report_that_cannot_be_written_costs_nothing(release, visits, folder, monkeypatch):
    budget = tirai.Budget(60, ledger="budget.db")
    (folder / "locked").mkdir()
    monkeypatch.setattr("os.access", lambda path, _: path.name != "locked")
    with pytest.raises(tirai.TiraiError, match="read-only"):
        release(visits, COLUMNS, statistics={"a": BY_WARD}, top=TOP | {"approval": "locked/a.html"})
    assert budget.spent == 0


def test_a_policy_declares_what_a_column_follows(release):
    starts = pl.int_range(0, 600_000, 37, eager=True)
    calls = pl.DataFrame({"start": starts, "stop": starts + 40})
    columns = {name: {"as": "private", "low": 0, "high": 700_000} for name in calls.columns}
    options = {"budget": tirai.Budget(3, 1e-6)}
    circle = {"epsilon": 3, "follows": {"start": "stop", "stop": ["start"]}}
    with pytest.raises(tirai.TiraiError, match="in a circle"):
        release(calls, columns, synthesize=circle, options=options)
    terms = {"epsilon": 3, "follows": {"start": "stop"}}
    copy = release(calls, columns, synthesize=terms, options=options).tables["people"]
    assert (copy["stop"] - copy["start"]).median() == 40
