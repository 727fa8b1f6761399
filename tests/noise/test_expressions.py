import pickle

import numpy as np
import polars as pl
import pytest
import tirai

pytestmark = pytest.mark.parametrize("engine", ["in-memory", "streaming", "auto"])

FRAME = pl.LazyFrame({"n": [0] * 6, "group": [0, 0, 0, 1, 1, 1]})


def noisy(expression):
    return expression.tirai.laplace(epsilon=1, sensitivity=2**44)


def all_differ(*frames):
    cells = np.concatenate([np.ravel(series.to_list()) for frame in frames for series in frame])
    return len(set(cells)) == len(cells)


def test_a_reused_expression_never_shares_noise(engine):
    reused = noisy(pl.col("n"))
    query = FRAME.select(a=reused, b=reused, c=noisy(pl.col("n")), d=reused - reused)
    assert all_differ(query.collect(engine=engine), query.collect(engine=engine))
    assert all_differ(pl.concat([query, query]).collect(engine=engine))
    assert all_differ(*pl.collect_all([query, query], engine=engine))
    grouped = FRAME.group_by("group").agg(a=reused, b=reused, c=noisy(pl.len()), d=noisy(pl.len()))
    assert all_differ(grouped.collect(engine=engine))


def test_a_column_of_one_value_gets_noise_for_each_row(engine):
    assert all_differ(
        FRAME.with_columns(n=pl.lit(0)).select(noisy(pl.col("n"))).collect(engine=engine)
    )


def test_one_aggregate_is_one_release_however_often_it_is_shown(engine):
    total = noisy(pl.col("n").sum())
    shown = FRAME.with_columns(a=total, b=total.over("group")).collect(engine=engine)
    assert (shown["a"].n_unique(), shown["b"].n_unique()) == (1, 2)
    assert FRAME.with_columns(a=noisy(pl.lit(41))).collect(engine=engine)["a"].n_unique() == 1


CONSTANTS = {
    "zero": pl.lit(0),
    "float": pl.lit(2.5),
    "cast": pl.lit(0).cast(pl.Float32),
    "sum of literals": pl.lit(1) + 1,
    "aggregated literal": pl.lit(pl.Series([1, 2])).max(),
}


@pytest.mark.parametrize("constant", CONSTANTS.values(), ids=CONSTANTS)
def test_each_group_gets_its_own_noise_on_a_constant(engine, constant):
    noise, timed = noisy(constant), FRAME.with_row_index("time").cast({"time": pl.Int64})
    for query in (
        FRAME.group_by("group").agg(x=noise),
        FRAME.group_by("group").agg(x=pl.len() + noise),
        FRAME.group_by("group", maintain_order=True).agg(x=pl.len() + 2 * noise),
        FRAME.group_by("group").agg(x=pl.when(pl.len() > 1).then(pl.len() + noise)),
        FRAME.select("group", x=noise.over("group")).unique(),
        timed.group_by_dynamic("time", every="3i").agg(x=noise),
        timed.head(2).rolling("time", period="1i").agg(x=noise),
        pl.LazyFrame({"x": [[0], [0]]}).select(pl.col("x").list.agg(noise)),
    ):
        drawn = query.collect(engine=engine)["x"]
        assert (len(drawn), drawn.n_unique(), drawn.dtype.is_numeric()) == (2, 2, True)


def test_a_literal_series_and_lists_that_are_all_one_get_noise_for_each_value(engine):
    pairs = FRAME.group_by("group").agg(x=noisy(pl.lit(pl.Series([0, 0])))).select("x")
    lists = FRAME.with_columns(x=pl.lit([0, 0])).select(pl.col("x").list.eval(noisy(pl.element())))
    assert all_differ(pairs.collect(engine=engine), lists.collect(engine=engine))


def test_noise_on_zero_is_drawn_for_each_value_that_it_is_added_to(engine):
    n, noise = pl.col("n"), noisy(pl.lit(0))
    query = FRAME.select(a=n + noise, b=noise + n, c=n - noise, d=noise - n, e=noise - noise + n)
    lists = pl.LazyFrame({"n": [[0, 0]] * 3}).select(n.list.eval(pl.element() + noise))
    assert all_differ(query.collect(engine=engine), lists.collect(engine=engine))


def test_noise_on_zero_is_drawn_for_each_value_after_it_is_reshaped(engine):
    n, noise = pl.col("n"), noisy(pl.lit(0))
    terms = [2 * noise, noise * 2, noise / 2, -noise, noise.alias("z"), noise.cast(float).round(3)]
    sums = {f"c{at}": n + term for at, term in enumerate(terms)}
    assert all_differ(FRAME.select(**sums).collect(engine=engine))
    counts = FRAME.group_by("group").agg(x=pl.len() + 2 * noise).select("x").collect(engine=engine)
    assert all_differ(counts)
    assert (counts["x"] % 2 == 1).all()
    assert not pl.select(noise.cast(pl.String)).item().startswith("0")
    assert pl.select(noise.alias("z")).columns == ["z"]


def test_noise_on_zero_is_drawn_for_each_value_after_any_function_of_it(engine):
    n, noise = pl.col("n"), noisy(pl.lit(0.0))
    terms = [noise.clip(-1e30, 1e30), noise.abs(), noise.abs().sqrt() * 2, noise + 1, 1 - noise]
    terms += [noise**2, noise.clip(-1e30) + noise, pickle.loads(pickle.dumps(noise.abs()))]
    sums = {f"c{at}": n + term for at, term in enumerate(terms)}
    others = {"left": noise.abs() - n, "scaled": (n + 5) * (1 + noise), "method": noise.add(n)}
    assert all_differ(FRAME.select(**sums, **others).collect(engine=engine))
    assert (FRAME.select(n - noise.abs() <= n).collect(engine=engine)["n"]).all()
    assert pl.select(noise.clip(3, 3)).item() == 3


def test_noise_on_zero_keeps_the_sign_name_and_shape_of_a_sum(engine):
    n, noise = pl.col("n"), pl.lit(0).tirai.laplace(epsilon=100, sensitivity=1)
    frame = pl.LazyFrame({"n": pl.Series([3, 5], dtype=pl.UInt8)})
    for term in (noise, pickle.loads(pickle.dumps(noise))):
        out = frame.select(n - term, term - n, seven=7 + term).collect(engine=engine)
        assert out.to_dict(as_series=False) == {"n": [3, 5], "literal": [-3, -5], "seven": [7, 7]}
    assert frame.select(pl.len() + noise).collect(engine=engine).item() == 2


def test_a_frame_that_is_joined_to_itself_is_two_releases(engine):
    query = FRAME.with_row_index().select("index", noisy(pl.col("n")))
    assert all_differ(query.join(query, on="index").drop("index").collect(engine=engine))


def test_a_filter_sees_the_noise_that_is_returned(engine):
    query = pl.LazyFrame({"n": [0] * 999}).select(noisy(pl.col("n"))).filter(pl.col("n") > 0)
    assert query.collect(engine=engine)["n"].min() > 0


def test_types_nulls_and_scale(engine):
    frame = pl.LazyFrame(
        {"i": pl.Series([7, None] * 100_000, dtype=pl.UInt8), "f": [0.5] * 200_000}
    )
    out = frame.select(pl.all().tirai.gaussian(epsilon=1, delta=1e-5, sensitivity=10)).collect(
        engine=engine
    )
    assert (out.dtypes, out["i"].null_count()) == ([pl.Int64, pl.Float64], 100_000)
    assert out.std().row(0) == pytest.approx((37.31, 37.31), rel=0.02)


def test_bad_input_is_refused(engine):
    with pytest.raises(ValueError, match="epsilon"):
        pl.col("n").tirai.laplace(epsilon=0, sensitivity=1)
    for column in (pl.col("n").cast(pl.String), pl.struct("n"), pl.col("n").implode()):
        with pytest.raises(tirai.TiraiError, match="Cast it first") as caught:
            FRAME.select(noisy(column)).collect(engine=engine)
        assert "_core" not in str(caught.value)


@pytest.mark.parametrize(
    "join",
    [
        *(pl.Expr.add, pl.Expr.sub, pl.Expr.fill_null, pl.sum_horizontal, pl.mean_horizontal),
        lambda x, noise: x + pl.when(x >= 0).then(noise),
        lambda x, noise: x + pl.when(x < 0).then(0).otherwise(noise),
        lambda x, noise: x + pl.when(x < 0).then(0).when(x >= 0).then(noise),
    ],
)
def test_noise_on_zero_is_refused_where_all_rows_would_share_its_draw(engine, join):
    for noise in (noisy(pl.lit(0)), 2 * noisy(pl.lit(0.0)), noisy(pl.lit(0)).clip(-9, 9)):
        with pytest.raises(tirai.InvalidValue, match="all rows would share"):
            FRAME.select(join(pl.col("n"), noise)).collect(engine=engine)
