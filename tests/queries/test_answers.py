"""At an enormous epsilon, answers equal Polars' own."""

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._io.options import Input

EXACT = {"epsilon": 1e12}


def visits(rows, groups, seed=0):
    random = np.random.default_rng(seed)
    x = pl.Series(random.normal(5, 4, rows))
    frame = pl.DataFrame(
        {
            "person": random.integers(0, rows // 5, rows),
            "group": random.integers(0, groups, rows),
            "x": x.scatter(np.arange(0, rows, 7), None).scatter(np.arange(1, rows, 11), np.nan),
        }
    )
    return pl.concat([frame[:77], frame[77:]], rechunk=False)


@pytest.mark.parametrize(
    "person", [{"unit": "row"}, {"person": "person", "max_groups": 40, "max_rows": 40}]
)
@pytest.mark.parametrize("keys", [range(13), None])
def test_every_statistic_equals_that_of_polars(rich, person, keys):
    frame, bounds = visits(150_000, 13), (-2, 11)
    found = (
        tirai.private(frame, rich, **person)
        .group_by("group", keys=keys)
        .agg(
            tirai.count(),
            *(make("x", bounds=bounds) for make in (tirai.sum, tirai.mean, tirai.variance)),
            tirai.sum("x", bounds=(-1, 3)).alias("narrow"),
            tirai.histogram("x", [-np.inf, 0, 2.5, 9]),
            tirai.quantile("x", 0.301, bounds=bounds),
            **EXACT,
        )
    )
    raw = pl.col("x").fill_nan(None)
    x = raw.clip(*bounds)
    expected = frame.group_by("group").agg(
        count=pl.len(),
        x_sum=x.sum(),
        x_mean=x.mean(),
        x_variance=x.var(ddof=0),
        narrow=raw.clip(-1, 3).sum(),
        **{"x_-inf_to_0": (raw < 0).sum(), "x_0_to_2.5": raw.is_between(0, 2.5, "left").sum()},
        **{"x_2.5_to_9": raw.is_between(2.5, 9).sum()},
        **{"x_p30.1": x.quantile(0.301, "equiprobable")},
    )
    assert_frame_equal(
        found[:, :10], expected.sort("group"), check_dtypes=False, rel_tol=1e-7, abs_tol=2e-4
    )
    assert found.columns[10:12] == ["count_low", "count_high"]


@pytest.mark.parametrize(
    ("cells", "bounds"),
    [
        (pl.Series([0.125, 0.25, 0.375, 0.75, 1.5]), (0, 1)),
        (pl.Series([0.125, 0.25, 0.375, 0.75, 1.5]).cast(pl.Decimal(9, 3)), tirai.Bounds(0, 1)),
        (pl.Series([0, 0, 0, 2, 7]), (0.5, 2.5)),
    ],
)
def test_neither_the_type_of_the_bounds_nor_that_of_the_cells_rounds_the_other(rich, cells, bounds):
    makers = tirai.sum, tirai.mean, tirai.variance, tirai.median
    table = tirai.private(cells.to_frame("x"), rich)
    found = table.agg([make("x", bounds=bounds) for make in makers], **EXACT).row(0)[:4]
    x = cells.cast(float).to_numpy().clip(*bounds if isinstance(bounds, tuple) else (0, 1))
    assert found == pytest.approx([x.sum(), x.mean(), x.var(), np.median(x)], abs=1e-4)


@pytest.mark.parametrize("bounds", [(-3, 2), (4, 9), (-9, -4)])
def test_a_sum_on_its_own_clips_to_its_bounds(rich, bounds):
    x = pl.Series("x", [-20, -5, 0, 1, 5, 20, None])
    found = tirai.private(x.to_frame(), rich).agg(tirai.sum("x", bounds=bounds), **EXACT)
    assert found["x_sum"].item() == pytest.approx(x.clip(*bounds).sum())


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128, pl.Float64])
def test_quantiles_of_integers_are_those_integers_and_ascend(rich, dtype):
    ages = np.random.default_rng(1).integers(0, 100, 1001)
    shares = [0.9, 0.01, 0.5, 0.25]
    wanted = [tirai.quantile("age", q, bounds=tirai.Bounds(0, 120)) for q in shares]
    table = tirai.private(pl.DataFrame({"age": ages}).cast(dtype), rich)
    exact = np.quantile(ages, shares, method="inverted_cdf")
    assert table.agg(wanted, **EXACT).row(0)[:4] == tuple(exact)
    p90, p1, p50, p25 = table.agg(wanted, epsilon=0.01).row(0)[:4]
    assert p1 <= p25 <= p50 <= p90


def test_every_numeric_type_is_read(rich, four_values):
    table = tirai.private(four_values.alias("x").to_frame(), rich)
    if not (four_values.dtype.is_numeric() or four_values.dtype == pl.Boolean):
        with pytest.raises(TypeError, match="needs numbers"):
            table.agg(tirai.sum("x", bounds=(-5, 5)), **EXACT)
        return
    expected = four_values.cast(pl.Float64).fill_nan(None).clip(-5, 5).sum()
    found = table.agg(tirai.sum("x", bounds=(-5, 5)), **EXACT)
    assert found["x_sum"].item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("public", [True, False])
def test_every_flat_type_is_a_key_and_a_person(rich, four_values, public):
    keys = four_values.alias("key").extend_constant(None, 1)
    frame = keys.gather(np.repeat(np.arange(5), 5 * np.arange(1, 6))).to_frame()
    listed = keys.unique(maintain_order=True) if public else None
    found = tirai.private(frame, rich).group_by("key", keys=listed).agg(tirai.count(), **EXACT)
    expected = frame.group_by("key").len("count")
    if keys.dtype in (pl.Enum, pl.Boolean) and not public:
        expected = expected.drop_nulls()
    assert sorted(found.select("key", "count").cast({"key": keys.dtype}).hash_rows()) == sorted(
        expected.cast({"count": pl.Int64}).hash_rows()
    )
    people = tirai.private(frame, tirai.Budget(1e12), person="key", max_groups=1, max_rows=2)
    each = keys.drop_nulls().n_unique()
    assert people.agg(tirai.count_people(), tirai.count(), **EXACT).row(0)[:2] == (each, 2 * each)


@pytest.mark.parametrize(
    "spread",
    [
        pl.col("person"),
        pl.col("person") * 4096,
        pl.col("person").hash(),
        pl.format("p{}", "person"),
    ],
)
def test_people_are_counted_however_they_are_named(rich, spread):
    frame = visits(200_000, 3000).with_columns(spread.alias("person"))
    frame = frame.with_columns(pl.when(pl.col("x") < 12).then("person"), city=pl.col("group") % 2)
    table = tirai.private(frame, rich, person="person", max_groups=99, max_rows=1)
    found = table.group_by("city", "group").agg(tirai.count_people(), tirai.count(), **EXACT)
    expected = frame.drop_nulls("person").group_by("city", "group").agg(pl.n_unique("person"))
    expected = expected.sort("city", "group")
    assert found.select("city", "group", "people").rows() == expected.rows()
    assert found["count"].equals(found["people"])


def test_public_keys_keep_their_order_and_absent_ones_get_noise(rich):
    frame = pl.DataFrame(
        {"a": ["x", "x", "y", "z"], "b": [1, 1, 2, 1]}, {"a": pl.Categorical, "b": pl.Int8}
    )
    groups = tirai.private(frame, rich).group_by("a", "b", keys={"a": ["y", "x"], "b": [2, 1]})
    assert groups.agg(tirai.count(), **EXACT)[:, :3].rows() == [
        ("y", 2, 1),
        ("y", 1, 0),
        ("x", 2, 0),
        ("x", 1, 2),
    ]
    absent = tirai.private(frame, rich).group_by("b", keys=range(3, 103))
    assert absent.agg(tirai.count(), epsilon=0.1, seed=1)["count"].std() > 8


def test_steps_run_in_order_before_people_are_bounded(rich):
    frame = pl.DataFrame({"id": [1] * 50 + [2], "zip": [9] * 49 + [1, 2], "x": [1.0] * 51})
    places = pl.DataFrame({"code": [1, 2, 3], "region": ["n", "s", "s"], "rate": [2, 3, 4]})
    table = tirai.private(frame.lazy(), rich, person="id", max_groups=1, max_rows=1)
    table = table.join(places, left_on="zip", right_on="code").with_columns(
        x=pl.col("x") * pl.col("rate")
    )
    groups = table.filter(pl.col("x") > 1).group_by("region", keys=places.select("region").unique())
    found = groups.agg(tirai.sum("x", bounds=(0, 4)), **EXACT).sort("region")
    assert found["x_sum"].to_list() == pytest.approx([2, 3])


@pytest.mark.parametrize(("how", "rows"), [("inner", 3), ("left", 5), ("semi", 3), ("anti", 2)])
def test_joins_keep_the_rows_that_polars_would(rich, how, rows):
    frame = pl.DataFrame({"k": pl.Series(["a", "a", "b", "c", None], dtype=pl.Categorical)})
    table = tirai.private(frame, rich).join(pl.DataFrame({"k": ["a", "b", "z", None]}), "k", how)
    assert table.agg(tirai.count(), **EXACT)["count"].item() == rows


@pytest.mark.parametrize(
    ("low", "high", "bounds"), [(3, 900, (0, 1024)), (-1e-3, 7e-3, (-(2**-9), 2**-7))]
)
@pytest.mark.parametrize("person", [{}, {"person": "id", "max_groups": 1, "max_rows": 500}])
def test_estimated_bounds_cover_the_bulk_and_ignore_an_outlier(rich, low, high, bounds, person):
    x = np.append(np.random.default_rng(2).uniform(low, high, 100_000), 1e15)
    table = tirai.private(pl.DataFrame({"x": x, "id": np.arange(len(x)) // 2}), rich, **person)
    found = table.agg(tirai.mean("x", bounds="auto"), epsilon=1, seed=4)
    for estimated, expected in zip(found.guarantee.bounds["x"], bounds, strict=True):
        assert estimated in (expected, 2 * expected)
    assert found["x_mean_low"].item() - high / 100 < (low + high) / 2
    assert found["x_mean_high"].item() + high / 100 > (low + high) / 2


def test_bounds_that_cannot_be_estimated_give_nulls_and_a_warning(rich, worked_example):
    with pytest.warns(UserWarning, match="Declare bounds"):
        found = tirai.private(worked_example, rich).agg(
            tirai.count(), tirai.mean("income", bounds="auto"), epsilon=0.5, seed=0
        )
    assert found["income_mean"].item() is None
    assert found["count_low"].item() < found["count_high"].item()


def test_an_answer_states_its_guarantee_and_what_its_intervals_leave_out(rich):
    frame = pl.DataFrame({"id": range(900), "<b>": 1.0})
    table = tirai.private(frame, rich, person="id", max_groups=4, max_rows=3)
    found = table.agg(tirai.sum("<b>", bounds="auto"), epsilon=2, confidence=0.9)
    assert isinstance(found, pl.DataFrame)
    stated = found.guarantee
    assert (stated.unit, stated.epsilon, stated.delta) == ("person", 2, 0)
    assert (stated.max_groups, stated.max_rows, stated.noise) == (1, 3, "laplace")
    for shown in (repr(found), found._repr_html_()):
        assert "90% intervals cover the statistics as cut to max_groups=1, max_rows=3; " in shown
        assert "do not cover what lies beyond" in shown
    assert "<b>" not in found._repr_html_()
    assert "intervals" not in repr(found.with_columns(other=1))
    assert "900" not in repr(table)


@pytest.mark.parametrize("keys", [[1, 2], None])
def test_a_column_may_have_an_empty_name(rich, keys):
    frame = pl.DataFrame({"": [1, 1, 2, 2, 2], "x": 1})
    table = tirai.private(frame, rich).filter(pl.col("") > 0).join(frame.select("").unique(), "")
    found = table.group_by("", keys=keys).agg(tirai.count(), name="empty", **EXACT)
    assert found.select("", "count").rows() == [(1, 2), (2, 3)]
    people = tirai.private(frame, tirai.Budget(1e12), person="", max_groups=1, max_rows=1)
    assert people.agg(tirai.count().alias(""), **EXACT)[""].item() == 2


def test_a_later_change_to_the_frame_does_not_pass_the_checks_by(rich):
    frame = pl.DataFrame({"x": [1, 2]}, {"x": pl.Int8})
    table = tirai.private(frame, rich).with_columns(pl.col("x").cast(pl.Int16))
    frame.replace_column(0, pl.Series("x", [1, 2**40]))
    assert table.agg(tirai.sum("x", bounds=(0, 4)), **EXACT)["x_sum"].item() == pytest.approx(3)


def test_other_frames_with_an_arrow_stream_are_taken(rich, worked_example):
    table = tirai.private(worked_example.to_pandas(), rich)
    keys = worked_example.select("city").unique().sort("city").to_arrow()
    found = table.group_by("city", keys=keys).agg(tirai.count(), **EXACT)
    assert found["count"].to_list() == [5, 3]


@pytest.mark.parametrize(
    "ask",
    [
        lambda path, budget: tirai.private(path, budget, person="id", max_groups=1, max_rows=1),
        lambda path, budget: tirai.private(path, budget).group_by("city"),
        lambda path, budget: tirai.private(path, budget).filter(pl.col("city") == "Rome"),
        lambda path, budget: tirai.mechanisms.smooth_median(path, "age", bounds=(0, 1), epsilon=1),
    ],
)
def test_a_row_that_passed_for_a_header_is_not_quoted(ask, rich, tmp_path):
    (path := tmp_path / "t.csv").write_text("alice,flu,paris\nbob,cold,rome\n")
    with pytest.raises(tirai.TiraiError, match="If the file has no header") as caught:
        ask(path, rich)
    assert "alice" not in str(caught.value)


def test_the_options_of_a_file_respell_every_column_but_the_person(rich, tmp_path):
    (path := tmp_path / "t.csv").write_text("id;pay\n1.000;1,5\n1000;1.002,5\n7;unknown\n")
    given = Input(path, separator=";", decimal=",", thousands=".")
    table = tirai.private(given, rich, person="id", max_groups=1, max_rows=1)
    table = table.with_columns(pl.col("pay").cast(pl.Float64, strict=False))
    found = table.agg(tirai.count_people(), tirai.sum("pay", bounds=(0, 2000)), epsilon=1e6)
    assert found.select("people", "pay_sum").row(0) == (3, pytest.approx(1004, abs=0.2))


def test_a_csv_is_text_until_it_is_cast_and_no_cell_is_refused(rich, tmp_path):
    (path := tmp_path / "t.csv").write_text("city,pay\na,1\na,3\nb,8\nb,unknown\n")
    table, pay = tirai.private(path, rich), tirai.mean("pay", bounds=(0, 10))
    assert table.schema == {"city": pl.String, "pay": pl.String}
    with pytest.raises(tirai.TiraiError, match=r"cast\(pl.Float64, strict=False\)"):
        table.agg(pay, epsilon=1)
    table = table.with_columns(pl.col("pay").cast(pl.Float64, strict=False))
    found = table.group_by("city", keys=["a", "b"]).agg(tirai.count(), pay, epsilon=1e6)
    assert found["count"].to_list() == [2, 2]
    assert found["pay_mean"].to_list() == pytest.approx([2, 8], abs=0.01)
