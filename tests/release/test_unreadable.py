"""Under DP, text that is not of its declared type is counted with noise, and fails the gate."""

import datetime as dt
import re
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from tirai._dp.recording import recording
from tirai._engine import sizes
from tirai.release import GateFailed

ROWS, DAY = 4000, dt.date(2026, 3, 20)
PAY = {"pay": {"as": "private", "low": 0, "high": 9000}}
MEAN, COUNT = {"s": {"epsilon": 1, "mean": ["pay"]}}, {"s": {"epsilon": 1, "count": True}}
RECENT = {"retention": {"column": "day", "years": 1}}


def spoiled(good, bad, share=0.5, rows=ROWS):
    return [bad] * round(rows * share) + [good] * (rows - round(rows * share))


def by(*categories):
    columns = {"x": {"as": "private", "categories": list(categories)}}
    return columns, {"statistics": {"s": COUNT["s"] | {"group_by": ["x"]}}}


CASES = {
    "a mean": ("pay", "569", "4,569", PAY, {"statistics": MEAN}, "thousands"),
    "a copy": ("pay", "569", "4,569", PAY, {"synthesize": {"epsilon": 1}}, "thousands"),
    "whole groups": ("x", "1", "first", *by(1, 2), "null"),
    "Boolean groups": ("x", "true", "Y", *by(True, False), "categories as text"),
    "dated groups": ("x", str(DAY), "20/03/2026", *by(DAY), "date_format"),
    "retention": ("day", str(DAY), "20/03/2026", {}, {"statistics": COUNT} | RECENT, "date_format"),
    "retention of a copy": (
        *("day", str(DAY), "20/03/2026", PAY),
        {"synthesize": {"epsilon": 1, "rows": 5}} | RECENT,
        "date_format",
    ),
    "a period": (
        *("day", str(DAY), "20/03/2026", {}),
        {"statistics": COUNT, "period_column": "day"},
        "date_format",
    ),
    "a period with retention": (
        *("day", str(DAY), "20/03/2026", {}),
        {"statistics": COUNT, "period_column": "day"} | RECENT,
        "date_format",
    ),
}


@pytest.mark.parametrize("person", [{}, {"person": "id", "max_rows": 2}], ids=["row", "person"])
@pytest.mark.parametrize("case", CASES)
def test_many_unreadable_cells_fail_and_a_few_pass(release, case, person, files):
    name, good, bad, columns, table, hint = CASES[case]
    if person and "group_by" in (statistic := table.get("statistics", {}).get("s", {})):
        table = table | {"statistics": {"s": statistic | {"max_groups": 1}}}
    budget = tirai.Budget(2, 1e-6, period="month" if "period_column" in table else None)

    def run(cells, purpose):
        frame = pl.DataFrame({"id": np.arange(len(cells)) // 2, "pay": 5.0} | {name: cells})
        top, options = {"purpose": purpose, "output": "out"}, {"budget": budget, "as_of": DAY}
        return release(frame, columns, **table, **person, top=top, options=options)

    with pytest.raises(GateFailed, match=f"cells of '{name}'.*{hint}") as failure:
        run(spoiled(good, bad, rows=20_000), "first")
    assert 40 <= int(re.search(r"about (\d+)%", str(failure.value))[1]) <= 60
    # A copy's dates are counted first, and then there is no need to fit it.
    paid = 0.05 if case == "retention of a copy" else 1
    assert (budget.spent, files()) == (paid, {})
    assert bad not in str(failure.value)
    passed = run([*spoiled(good, bad, 0.002), *[None, "", " "] * 500], "second")
    assert (budget.spent, passed.recipient.data["epsilon"]) == (paid + 1, 1)


@pytest.mark.slow
def test_cells_are_counted_over_all_parts_of_a_large_table(release, monkeypatch):
    monkeypatch.setattr(sizes, "HELD", 10_000)
    monkeypatch.setattr(sizes, "PART", 10_000)
    frame = pl.DataFrame({"id": np.arange(ROWS) % 1000, "pay": spoiled("5", "?", 0.25)})
    terms = {"person": "id", "max_rows": 4, "statistics": {"s": MEAN["s"] | {"epsilon": 50}}}
    with pytest.raises(GateFailed, match=r"about (1[6-9]|2\d|3[0-3])%"):
        release(frame.lazy(), PAY, **terms, options={"budget": tirai.Budget(50)})


def test_a_column_that_is_mostly_empty_is_judged_by_its_filled_cells(release):
    frame = pl.DataFrame({"pay": spoiled(None, "4,569", 0.01, 100_000)})
    with pytest.raises(GateFailed, match=r"about (9\d|100)%"):
        release(frame, PAY, statistics=MEAN, options={"budget": tirai.Budget(1)})


@pytest.mark.parametrize("rows", [0, 1, 300])
@pytest.mark.parametrize("epsilon", [1e-4, 1, 1e6])
def test_a_clean_table_passes_at_any_size_and_epsilon(release, rows, epsilon):
    frame, statistics = pl.Series("pay", ["12"] * rows, pl.String).to_frame(), {}
    for number in range(10):
        statistics[f"s{number}"] = MEAN["s"] | {"epsilon": epsilon}
    result = release(frame, PAY, statistics=statistics, options={"budget": tirai.Budget(1e7)})
    counted = [check for check in result.approver.data["gate"] if "noisy count" in check["finding"]]
    assert [check["passed"] for check in counted] == [True] * 10


def test_one_person_cannot_fail_the_gate_however_many_rows_are_theirs(release):
    frame = pl.DataFrame({"id": spoiled(1, 0, 0.99), "pay": spoiled("5", "?", 0.99)})
    terms = {"person": "id", "max_rows": ROWS, "statistics": {"s": MEAN["s"] | {"epsilon": 20}}}
    assert release(frame, PAY, **terms, options={"budget": tirai.Budget(20)}).tables["s"].height


def test_the_counts_take_a_tenth_of_epsilon_and_typed_columns_pay_nothing(release):
    columns = by(1, 2)[0] | {"y": {"as": "private", "categories": [3]}}
    statistics = {"s": COUNT["s"] | {"group_by": ["x", "y"]}}
    with recording() as draws:
        for dtype in (pl.Int64, pl.String):
            frame = pl.DataFrame({"x": [1], "y": [3]}).cast(dtype)
            release(frame, columns, statistics=statistics, options={"budget": tirai.Budget(1)})
    assert [draw.scale for draw in draws] == [1, Fraction(10, 9), 20, 20]


def test_counting_does_not_change_the_charge_on_a_zcdp_budget(release):
    budget = tirai.Budget(1, 1e-12, composition="zcdp")
    statistics = {"s": MEAN["s"] | {"delta": 1e-12}}
    frame = pl.DataFrame({"pay": spoiled("1", "?")})
    with pytest.raises(GateFailed, match="cells of 'pay'"):
        release(frame, PAY, statistics=statistics, options={"budget": budget})
    assert budget.spent == pytest.approx(1, abs=0.01)


def test_no_row_of_another_period_is_counted(release):
    frame = pl.DataFrame({"pay": spoiled("5", "?"), "day": spoiled(str(DAY), "2026-02-01")})
    options = {"budget": tirai.Budget(1, period="month"), "as_of": DAY}
    result = release(frame, PAY, statistics=MEAN, period_column="day", options=options)
    assert result.tables["s"].height == 1


def test_the_dates_of_a_linked_table_are_counted(policy):
    frames = {
        "people": pl.DataFrame({"id": range(ROWS), "day": "20/03/2026"}),
        "visits": pl.DataFrame({"id": range(ROWS)}),
    }
    tables = {
        "people": {"person": "id"} | RECENT,
        "visits": {"person": "id", "max_rows": 1, "statistics": COUNT},
    }
    with pytest.raises(GateFailed, match=r"'day'.*tables\.people"):
        tirai.release.run(policy(tables), frames, budget=tirai.Budget(1), as_of=DAY)


def test_a_failure_is_repeated_free_until_the_policy_reads_the_column_anew(policy):
    pay = np.random.default_rng(0).integers(200, 9000, ROWS)
    pl.DataFrame({"pay": [f"{n:,}" for n in pay], "day": DAY}).write_csv("t.csv")
    budget = tirai.Budget(100, period="month")
    statistics = {
        "faint": MEAN["s"] | {"epsilon": 0.001},
        "n": {"epsilon": 10, "count": True},
        "s": MEAN["s"] | {"epsilon": 10},
        "unreached": {"epsilon": 5, "count": True},
    }

    def run(**read):
        table = {"file": "t.csv", "read": read, "columns": PAY, "period_column": "day"}
        whole = policy({"t": table | {"statistics": statistics}})
        return tirai.release.run(whole, budget=budget, as_of=DAY)

    for words in ("cells of 'pay'", "cells of 'pay'.*repeats the count"):
        with pytest.raises(GateFailed, match=words):
            run()
        assert budget.spent == 20.001
    cured, again = run(thousands=","), run(thousands=",", null="NA")
    assert cured.tables["s"]["pay_mean"].item() == pytest.approx(pay.mean(), abs=20)
    assert again.tables["s"].equals(cured.tables["s"])
    # Both means were drawn again, though only one had failed. The count had not read the column.
    assert budget.spent == 35.002


def test_the_times_of_consent_are_counted(release):
    people = pl.DataFrame({"id": range(ROWS)})
    records = people.select(
        person="id", purpose=pl.lit("research"), status=pl.lit("granted"), time=pl.lit("20/03/2025")
    )
    terms = {"person": "id", "max_rows": 1, "statistics": COUNT, "top": {"consent": {}}}
    with pytest.raises(GateFailed, match=r"'time'.*in consent"):
        release(people, {}, **terms, options={"budget": tirai.Budget(1), "consent": records})
