from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tirai


def test_distances_equal_a_count_by_polars():
    random = np.random.default_rng(0)
    real, synthetic = (
        pl.DataFrame(random.integers(high, size=(rows, 4)), list("abcd")).with_columns(
            a=pl.col("a").replace(0, None).cast(pl.String)
        )
        for high, rows in ((3, 500), (4, 300))
    )

    def gaps(names):
        signed = pl.concat([real.with_columns(w=1 / 500), synthetic.with_columns(w=-1 / 300)])
        return signed.group_by(names).agg(pl.col("w").sum())["w"].to_numpy()

    found = tirai.synth.evaluate(real, synthetic)
    expected = [
        np.mean([abs(gaps(c)).sum() / 2 for c in combinations("abcd", n)]) for n in (1, 2, 3)
    ]
    assert [found.one_way, found.two_way, found.three_way] == pytest.approx(expected)
    assert found.l2 == pytest.approx(
        np.mean([np.linalg.norm(gaps(c)) for c in combinations("abcd", 2)])
    )
    assert "not itself private" in str(found)


def test_continuous_columns_are_compared_by_quantiles(people):
    assert tirai.synth.evaluate(people, people.reverse()).three_way == 0
    assert (
        tirai.synth.evaluate(people, people.with_columns(pl.col("pay") + 0.001)).columns["pay"]
        < 0.002
    )
    assert tirai.synth.evaluate(people, people.with_columns(pay=-1.0)).columns[
        "pay"
    ] == pytest.approx(0.95, abs=0.002)


def test_a_classifier_learns_only_from_a_copy_that_keeps_the_dependence(people):
    shuffled = people.with_columns(pl.col("job").shuffle(0))
    assert tirai.synth.evaluate(people, people, target="job").misclassification < 0.04
    found = tirai.synth.evaluate(people, shuffled, target="job", test=people.head(5000))
    assert found.real_misclassification < 0.04 < 0.55 < found.misclassification


def test_the_chart_shows_each_column(people, tmp_path):
    real = people.rename({"age": "$a_$"})
    figure = tirai.synth.evaluate(real, real.head(500)).chart(tmp_path / "chart.svg")
    assert len(figure.axes) == 4
    assert "<svg" in (tmp_path / "chart.svg").read_text()


def test_tables_that_cannot_be_compared_are_refused(people):
    for other, message in [
        (people.drop("age"), "No column 'age'"),
        (people.clear(), "one row"),
        (people.cast({"age": pl.String}), "Cast one"),
    ]:
        with pytest.raises(tirai.TiraiError, match=message):
            tirai.synth.evaluate(people, other)


@pytest.fixture(scope="module")
def trips():
    random, rows = np.random.default_rng(0), 4000
    start, cancelled = random.integers(0, 10**6, rows), pl.Series(random.random(rows) < 0.2)
    stop = pl.Series(start + random.integers(1, 100, rows)).set(cancelled, None)
    fare = pl.Series(random.random(rows)).set(cancelled, None)
    return pl.DataFrame({"start": start, "stop": stop, "fare": fare, "cancelled": cancelled})


def finding(found, kind, *columns):
    rows = found.findings.filter(kind=kind).iter_rows(named=True)
    return next(row for row in rows if row["columns"] == list(columns))


def test_a_copy_with_the_right_columns_and_wrong_rows_is_found_out(trips):
    copy = trips.with_columns(pl.col("stop").shuffle(0))
    found = tirai.synth.evaluate(trips, copy)
    assert (found.one_way, found.findings["gap"].is_sorted(descending=True)) == (0, True)
    assert found.findings["summary"][0] in str(found).splitlines()[1]
    assert found.distinguishability > 0.9

    filled = [table.drop_nulls("stop") for table in (trips, copy)]
    expected = {
        "correlation": [np.corrcoef(each["start"], each["stop"])[0, 1] for each in filled],
        "difference": [np.median(each["stop"] - each["start"]) for each in filled],
        "rule": [0, (filled[1]["stop"] < filled[1]["start"]).mean()],
    }
    for kind, figures in expected.items():
        rows = found.findings.filter(pl.col("columns") == ["start", "stop"], kind=kind)
        assert pytest.approx(tuple(figures)) in rows.select("real", "synthetic").rows()
    nulls = finding(found, "joint nulls", "stop", "fare")
    assert (nulls["real"], nulls["synthetic"]) == pytest.approx((1, 0.04 / 0.36), abs=0.03)
    wrong = (copy["stop"].is_null() != copy["cancelled"]).mean()
    assert finding(found, "rule", "stop", "cancelled")["synthetic"] == pytest.approx(wrong)


def test_other_rows_of_the_same_source_cannot_be_told_apart(trips):
    found = tirai.synth.evaluate(trips.head(2000), trips.tail(2000))
    assert found.distinguishability == pytest.approx(0.5, abs=0.04)
    assert found.findings["gap"].max() < 0.1
    assert "rule" not in found.findings["kind"]
