"""A private release of a file as people save it is right, or else fails and names the cure."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from tirai._dp.recording import recording
from tirai.release import GateFailed

ROWS, DAY = 3000, dt.date(2026, 3, 20)
PAY = {"pay": {"as": "private", "low": 0, "high": 10_000}}
MEAN = {"statistics": {"s": {"epsilon": 50, "mean": ["pay"]}}}
COPY = {"synthesize": {"epsilon": 50}}
BY_X = {"statistics": {"s": {"epsilon": 1000, "count": True, "group_by": ["x"]}}}


def paid():
    return {"budget": tirai.Budget(1000, 1e-6)}


def listing(*categories):
    return {"x": {"as": "private", "categories": list(categories)}}


@pytest.mark.parametrize(
    ("cells", "categories", "counts"),
    [
        (["Ward  A", " ward a", "WARD B", "ward c", None], ["ward a", "ward b"], [2, 1]),
        (["Zoe\u0308", "zo\u00eb"], ["Zo\u00eb"], [2]),
        (["a", "A", "A", " a", "B"], ["a", "A", "b"], [1, 2, 1]),
        (["2134", "02134", "2134.0", "21340", "0"], ["02134", "0"], [3, 1]),
        ([1.0, 1.0, 2.0, 2.5], ["1", "2"], [2, 1]),
        ([True, False, False], ["True", "False"], [1, 2]),
        ([dt.datetime(2026, 3, 20, 9), dt.datetime(2026, 3, 21)], [DAY], [1]),
    ],
)
def test_a_cell_counts_for_the_category_that_it_spells(release, cells, categories, counts):
    made = release(pl.DataFrame({"x": cells}), listing(*categories), **BY_X, options=paid())
    assert made.tables["s"]["count"].to_list() == counts


def test_a_copy_has_the_shares_of_categories_in_another_case(release):
    frame = pl.DataFrame({"x": ["MALE"] * 300 + ["Female "] * 2700})
    copies = [
        release(frame, listing("male", "female"), **COPY, options=paid()).tables["people"],
        tirai.synthesize(frame, epsilon=50, schema={"x": ["male", "female"]}),
    ]
    assert [(copy["x"] == "male").mean() for copy in copies] == pytest.approx([0.1] * 2, abs=0.03)


def test_no_copy_is_made_of_a_file_that_has_other_categories(release):
    frame = pl.DataFrame({"x": ["M", "F"] * ROWS})
    with pytest.raises(GateFailed, match="'x' are none of the declared categories"):
        release(frame, listing("male", "female"), **COPY, options=paid())
    frame.write_csv("t.csv")
    with pytest.raises(tirai.TiraiError, match="'x' are none of the declared categories"):
        tirai.synthesize("t.csv", epsilon=1, schema={"x": ["male", "female"]})


@pytest.fixture
def of_file(policy):
    def run(cells, product, **read):
        Path("t.csv").write_text("".join(f"{cell};a\n" for cell in ["pay", *cells]))
        table = {"file": "t.csv", "read": {"separator": ";"} | read, "columns": PAY} | product
        [made] = tirai.release.run(policy({"t": table}), **paid()).tables.values()
        return made.to_series().mean()

    return run


@pytest.mark.parametrize("product", [MEAN, COPY], ids=["mean", "copy"])
@pytest.mark.parametrize("read", [{}, {"decimal": ","}], ids=["open", "comma"])
def test_points_that_may_stand_between_thousands_fail_the_gate(of_file, product, read):
    pay = np.random.default_rng(0).integers(1000, 9000, ROWS)
    cells = [f"{each / 1000:.3f}" for each in pay]
    with pytest.raises(GateFailed, match=r"'pay'.*may mean 1234"):
        of_file(cells, product, **read)
    assert of_file(cells, product, decimal=",", thousands=".") == pytest.approx(pay.mean(), abs=150)


@pytest.mark.parametrize("product", [MEAN, COPY], ids=["mean", "copy"])
def test_points_that_cannot_stand_between_thousands_pass(of_file, product):
    pay = np.random.default_rng(0).uniform(0, 2000, ROWS)
    cells = [f"{each:.3f}" for each in pay]
    assert of_file(cells, product) == pytest.approx(pay.mean(), abs=50)


def test_the_command_tells_decimal_commas_from_points_between_thousands():
    from click.testing import CliRunner
    from tirai.cli import main

    def run(mark, *options):
        cells = (f"{1 + n % 8}{mark}{n % 1000:03};a\n" for n in range(ROWS))
        Path("t.csv").write_text("pay;ward\n" + "".join(cells))
        words = ["synth", "t.csv", "--epsilon=50", "--separator=;", "-o", "o.parquet", *options]
        result = CliRunner().invoke(main, words)
        return result.output if result.exit_code else pl.read_parquet("o.parquet")["pay"].mean()

    assert "--thousands '.' if 1.234 means" in run(".")
    assert "--thousands '.' if 1.234 means" in run(".", "--decimal=,")
    assert [run(",", "--decimal=,"), run(".", "--decimal=.")] == pytest.approx([5, 5], abs=0.3)


def test_undated_rows_double_the_noise_of_a_persons_count_in_a_period(release):
    """Without their rows of the period, a person moves from the readable count to the other."""
    frame = pl.DataFrame({"id": [1, 1], "day": [str(DAY), "soon"]})
    terms = {"statistics": {"s": {"epsilon": 1, "count": True}}, "period_column": "day"}
    with recording() as draws:
        for unit in ({}, {"person": "id", "max_rows": 1}):
            options = {"budget": tirai.Budget(1, period="month"), "as_of": DAY}
            release(frame, {}, **terms, **unit, options=options)
    assert [draw.scale for draw in draws[1::2]] == [10, 20]
