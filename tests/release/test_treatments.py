import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release import GateFailed

ORDER = {"n": {"as": "keep", "kind": "other"}}


@pytest.mark.parametrize(
    ("cells", "terms", "expected"),
    [
        ([149, 150, -150, 0, None], {"round": 100}, [100, 200, -200, 0, None]),
        (["0.15", " 0.26", ""], {"round": 0.1}, [0.2, 0.3, None]),
        ([1.1, 1.13], {"round": 0.25}, [1.0, 1.25]),
        ([-0.1, 0.1, None], {"round": 0.5}, [0.0, 0.0, None]),
        ([4.0, 1260.0, 9e30], {"round": 500, "bottom": 100, "top": 1200}, [100, 1200, 1200]),
        ([3, 50, 99], {"bottom": 18, "top": 90}, [18, 50, 90]),
        (["3.50", "99", None], {"top": 90}, ["3.50", "90", None]),
        ([1, 7], {"top": 2.5}, [1.0, 2.5]),
        ([Decimal("1.10"), Decimal("9.99")], {"top": 5}, [Decimal("1.10"), Decimal("5.00")]),
    ],
)
def test_amounts_are_rounded_and_then_capped(release, cells, terms, expected):
    frame = pl.DataFrame({"pay": cells}).with_row_index("n")
    found = release(frame, ORDER | {"pay": {"as": "keep", **terms}}).tables["people"]
    assert list(map(repr, found.sort("n")["pay"])) == list(map(repr, expected))


def test_the_reports_say_what_was_done_and_what_undoes_it(release, people):
    frame = people.with_columns(tax=pl.col("score") * 0.3)
    columns = {"score": {"as": "sensitive", "round": 10, "top": 30}, "tax": "keep"}
    made = release(frame, columns)
    treatment = made.recipient.data["tables"][0]["columns"][0]["treatment"]
    assert treatment == "rounded to the nearest 10; 30 also stands for all above it; sensitive"
    assert [each["column"] for each in made.approver.data["giveaways"]] == ["score"]


def test_amounts_are_read_as_spelled_and_no_other_cell_is_guessed(release, folder):
    frame, columns = pl.DataFrame({"pay": ["1.234,5"]}), {"pay": {"as": "keep", "round": 10}}
    with pytest.raises(tirai.InvalidValue, match="1 of its cells are not like"):
        release(frame, columns)
    frame.write_csv("pay.csv")
    made = release("pay.csv", columns, read={"decimal": ",", "thousands": "."})
    assert made.tables["people"].item() == 1230


AGE = {"as": "keep", "born": "people.born", "at": "day"}


@pytest.fixture
def visits(policy):
    def run(age=AGE, ids=(1, 2, 3, 4), link=None, **top):
        born = ["2000-02-29", "1990-06-15", None, "1920-01-01"]
        days = ["2001-02-28", "2001-03-01", "2020-06-14", "2020-06-15", "2020-01-01", "2020-01-01"]
        frames = {
            "people": pl.DataFrame({"id": ids, "born": born}),
            "visits": pl.DataFrame({"who": list("112234"), "day": days}).with_row_index("n"),
        }
        tables = {
            "people": {"person": "id"},
            "visits": {"columns": ORDER | {"age": age}} | (link or {"person": "who"}),
        }
        made = tirai.release.run(policy(tables, **top), frames, as_of=dt.date(2026, 1, 1))
        return made.tables["visits"].sort("n").drop("n").to_dict(as_series=False)

    return run


def test_an_age_is_the_completed_years_since_the_birth_in_a_linked_table(visits):
    assert visits() == {"age": [0, 1, 29, 30, None, 100]}
    assert visits(link={"foreign_keys": {"who": "people.id"}}) == visits()
    assert visits(AGE | {"top": 80})["age"][-1] == 80
    assert visits(preset="safe-harbor")["age"][-1] == 90


def test_an_age_can_be_a_quasi_identifier_from_the_tables_own_dates(release, people):
    age = {"as": "quasi", "born": "people.birth_date", "at": "day", "bands": [25]}
    frame = people.with_columns(day=dt.date(2025, 1, 1))
    made = release(frame, {"age": age}, anonymize={"k": 60})
    assert set(made.tables["people"]["age"]) == {"25-49", "50-74"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"age": {"as": "keep", "at": "day"}}, "needs both born"),
        ({"age": AGE | {"born": "born"}}, 'must be "TABLE.COLUMN"'),
        ({"age": AGE | {"born": "people.dob"}}, "No column 'dob'"),
        ({"age": AGE | {"at": "who"}}, "'who' must hold dates"),
        ({"age": AGE | {"top": 1, "bottom": 1}}, "bottom must be below top"),
        ({"age": AGE | {"as": "year"}}, "does not go with 'year'"),
        ({"ids": [1, 1, 3, 4]}, "several dates of birth"),
        ({"link": {"unit": "row"}}, "Give both tables a person"),
        ({"link": {"person": "n", "columns": {"n": {"as": "keep", "round": 5}}}}, "is a key"),
        ({"link": {"person": "who", "columns": {"n": AGE}}}, "Give the age a new name"),
        ({"link": {"person": "who", "gate": {"must_keep": ["day"]}}}, "which is not released"),
    ],
)
def test_a_treatment_that_cannot_work_is_refused(visits, options, message):
    with pytest.raises(tirai.InvalidValue, match=message):
        visits(**options)


def test_the_gate_fails_if_a_column_that_must_be_kept_is_hidden(release, people):
    def run(name):
        columns = dict.fromkeys(["sex", "zip"], "quasi")
        return release(people, columns, anonymize={"k": 120}, gate={"must_keep": [name]})

    assert run("sex").approver.data["sources"][0]["columns_hidden"] == ["zip"]
    with pytest.raises(GateFailed, match="'zip' would be wholly hidden"):
        run("zip")
    with pytest.raises(GateFailed, match="Safe Harbor removes 'name'"):
        release(
            people, {"name": "keep"}, gate={"must_keep": ["name"]}, top={"preset": "safe-harbor"}
        )


@pytest.mark.parametrize("method", ["local", "microaggregate"])
def test_a_column_is_hidden_though_its_nulls_still_show(release, method):
    frame = pl.DataFrame({"age": [21, 34, 47, 58, 83] + [None] * 5})
    terms = {"anonymize": {"k": 5, "method": method}, "gate": {"must_keep": ["age"]}}
    with pytest.raises(GateFailed, match="'age' would be wholly hidden"):
        release(frame, {"age": "quasi"}, **terms)


@pytest.mark.parametrize("method", ["optimal", "local"])
def test_the_report_says_that_a_changed_class_can_show_why(release, method):
    frame = pl.DataFrame({"age": [21] * 5 + [34] * 5, "grade": list("aaaaaabbcc")})
    columns, terms = {"age": "quasi", "grade": "sensitive"}, {"k": 5, "l": 2, "method": method}
    text = release(frame, columns, anonymize=terms).recipient.html()
    assert ("much the same sensitive values" in text) == (method == "local")


def test_only_the_approver_is_told_whom_suppression_hit(release):
    group = ["Majority"] * 92 + ["Minority"] * 8
    frame = pl.DataFrame({"group": group, "site": ["north"] * 98 + ["south"] * 2})
    columns = {name: {"as": "quasi", "max_level": 0} for name in frame.columns}
    made = release(frame, columns, anonymize={"k": 5, "max_suppression": 0.05})
    utility = made.approver.data["sources"][0]["utility"]
    assert utility["exact_cells"] == 0.98
    assert [list(each.values()) for each in utility["hardest_hit"]] == [
        ["group", "Minority", 8, 2, 0.25]
    ]
    assert "group: Minority" in made.approver.html()
    assert "Minority" not in made.recipient.html() + str(made.recipient.data) + str(made)
    assert "south" not in made.approver.html() + str(made.approver.data)


@pytest.mark.parametrize("method", ["optimal", "local"])
def test_rows_that_an_earlier_round_suppressed_still_count(policy, method):
    """The visits lose a person, so the people are anonymized again."""
    group = ["Majority"] * 90 + ["Minority"] * 10
    people = pl.DataFrame({"id": range(100), "group": group, "site": ["a"] * 98 + ["b"] * 2})
    visits = pl.DataFrame({"id": range(100), "ward": np.arange(100).clip(0, 1)})
    terms = {"person": "id", "anonymize": {"k": 5, "max_suppression": 0.05, "method": method}}
    exact = {"as": "quasi", "max_level": 0}
    tables = {
        "people": terms | {"columns": {"group": exact, "site": exact}},
        "visits": terms | {"columns": {"ward": exact}},
    }
    made = tirai.release.run(policy(tables), {"people": people, "visits": visits})
    utility = made.approver.data["sources"][0]["utility"]
    assert made.tables["people"].height == 97
    assert utility["exact_cells"] == pytest.approx(97 / 99)
    assert [(each["value"], each["share"]) for each in utility["hardest_hit"]] == [
        ("Minority", 0.2)
    ]
