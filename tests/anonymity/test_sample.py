import json
import math
import pickle
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import optimize, special, stats

SEVEN = ["urbrur", "roof", "walls", "water", "electcon", "relat", "sex"]
BOTH = {"sample_weight": "w", "household": "home"}


def suda_by_trying_every_set(frame):
    scores, minimal = np.zeros(frame.height), {}
    for size in range(1, frame.width + 1):
        for names in combinations(frame.columns, size):
            alone = ~frame.select(names).is_duplicated().to_numpy()
            for smaller, rows in minimal.items():
                alone &= ~(rows & (set(smaller) < set(names)))
            minimal[names] = alone
            scores += alone * math.factorial(frame.width - size)
    return scores.tolist()


@pytest.mark.parametrize("rows", [1, 2, 9, 60, 300, 4000])
def test_suda_scores_equal_those_of_trying_every_set(rows):
    random = np.random.default_rng(rows)
    spans = {"a": 40, "b": 2, "c": 1, "d": 5, "e": 12, "f": 3}
    frame = pl.DataFrame({n: random.zipf(1.4, rows) % span for n, span in spans.items()})
    frame = frame.with_columns(pl.col("d").replace(2, None).cast(pl.String))
    found = tirai.risk(frame, frame.columns, by_row=True).by_row
    assert found["suda"].to_list() == suda_by_trying_every_set(frame)
    assert found["risk"].equals(1 / tirai.class_sizes(frame, frame.columns))


def test_a_rows_risk_is_the_expected_inverse_of_its_class_in_the_population():
    frame = pl.DataFrame({"job": list("abbcd"), "w": ["40", "3", " 9.5", "1", "0"]})
    found = tirai.risk(frame.with_columns(home=pl.Series([1, 1, 2, 2, 3])), "job", **BOTH)
    unseen = np.arange(5000)
    one, two = (
        stats.nbinom(f, f / people).pmf(unseen) @ (1 / (f + unseen))
        for f, people in ((1, 40), (2, 12.5))
    )
    assert found.by_row["risk"].to_list() == pytest.approx([one, two, two, 1, 1])
    first = 1 - (1 - one) * (1 - two)
    assert found.by_row["household_risk"].to_list() == pytest.approx([first, first, 1, 1, 1])
    assert found.expected_matches == pytest.approx(one + 2 * two + 2)
    assert (found.household_matches, found.highest_risk) == pytest.approx((2 * first + 3, 1))
    assert pickle.loads(pickle.dumps(found)).by_row.equals(found.by_row)
    assert "households" in str(found)
    beside = tirai.risk(frame, "job", sample_weight="w", riskiest=1, sensitive="w")
    assert (beside.riskiest, beside.expected_matches) == ((0,), found.expected_matches)


def test_a_population_as_a_number_weighs_all_rows_alike():
    frame = pl.DataFrame({"n": np.random.default_rng(0).zipf(1.6, 2000), "w": 50})
    found = tirai.risk(frame, "n", population=1e5)
    assert found == tirai.risk(frame, "n", sample_weight="w")

    def cost(terms):
        theta, alpha = terms
        repeats = (
            count * (special.gammaln(size - alpha) - special.gammaln(1 - alpha))
            for size, count in found.sizes.items()
        )
        new = np.log(theta + alpha * np.arange(1, found.classes)).sum()
        return np.log(theta + np.arange(1, 2000)).sum() - new - sum(repeats)

    limits, tight = [(-0.3, 99), (0.31, 0.99)], {"xatol": 1e-9, "fatol": 1e-11}
    theta, alpha = optimize.minimize(
        cost, [1, 0.5], (), "Nelder-Mead", bounds=limits, options=tight
    ).x
    expected = special.gamma(theta + 1) / special.gamma(theta + alpha) * 1e5**alpha
    assert found.population_uniques == pytest.approx(expected, rel=1e-4)


def test_the_ends_of_pitmans_model():
    def uniques(cells, population):
        return tirai.risk(pl.DataFrame({"n": cells}), "n", population=population).population_uniques

    assert uniques(range(50), 900) == 900
    assert uniques([1] * 50, 900) == pytest.approx(0, abs=1e-3)
    assert uniques([1, 2] * 50, 900) < 1
    assert uniques([1, 2, 3, 3], 4) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": "gaps"}, "'gaps' is missing, negative or no number in 2 rows"),
        ({"sample_weight": "job"}, "'job' is missing, .* in 3 rows"),
        ({"sample_weight": "flag"}, "Name a column of numbers"),
        ({"household": "gaps"}, "may belong to any household"),
        ({"population": 2}, "the table has 3 rows"),
        ({"population": True}, "must be a number"),
        ({"population": math.nan}, "finite"),
        ({"population": 9, "person": "flag"}, "each row for one person"),
        ({"population": pl.DataFrame({"job": ["a"]}), "household": "flag"}, "as a number"),
    ],
)
def test_what_is_no_sample_is_refused(options, message):
    frame = pl.DataFrame({"job": list("abb"), "gaps": [1, None, -1], "flag": True})
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.risk(frame, "job", **options)


def test_an_empty_sample_is_refused():
    with pytest.raises(tirai.InvalidValue, match="no rows"):
        tirai.risk(pl.DataFrame(schema={"job": pl.String}), "job", population=9)


def test_a_plain_risk_has_no_estimates_and_draws_its_class_sizes(worked_example, tmp_path):
    found = tirai.risk(worked_example, ["city", pl.col("age") // 10], threshold=3)
    assert (found.by_row, found.expected_matches, found.population_uniques) == (None,) * 3
    [axes] = found.chart(tmp_path / "sizes.png").axes
    assert [bar.get_height() for bar in axes.patches][:4] == [2, 2, 4, 0]
    assert (tmp_path / "sizes.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("weight", "end"), [("sampling_weight", ""), ("household_weights", "_uneven")]
)
def test_risks_and_scores_equal_sdcmicros(real, weight, end):
    table, theirs = real("sdc/testdata.csv"), pl.read_csv(real("sdc/testdata_risk.csv"))
    totals = json.loads(real("sdc/risk_totals.json").read_text())["test7"][weight]
    found = tirai.risk(table, SEVEN, sample_weight=weight, household="ori_hid")
    for name in ("risk", "household_risk"):
        np.testing.assert_allclose(found.by_row[name], theirs[name + end], rtol=1e-8)
    assert found.expected_matches == pytest.approx(totals["expected_reidentifications"], rel=1e-9)
    assert found.household_matches == pytest.approx(totals["household_expected"], rel=1e-9)
    assert (found.by_row["suda"] == theirs["suda"]).all()
    assert (tirai.risk(table, [*SEVEN, "age"], by_row=True).by_row["suda"] == theirs["suda8"]).all()


def test_population_uniques_equal_arxs(real):
    adult = pl.read_csv(real("arx-adult/adult.csv"), separator=";")
    survey = pl.read_csv(real("sdc/testdata.csv"))
    tables = {
        "adult": adult,
        "adult5": adult[:, :5],
        "test7": survey[:, :7],
        "test8": survey[:, :8],
    }
    for case in pl.read_csv(real("sdc/population_uniques.csv")).iter_rows(named=True):
        sample = tables[case["table"]].gather_every(case["every"])
        found = tirai.risk(sample, sample.columns, population=case["N"])
        assert found.population_uniques == pytest.approx(case["arx_pitman"], rel=1e-5)
