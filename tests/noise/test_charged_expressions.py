import pickle
from fractions import Fraction

import polars as pl
import pytest
import tirai
from tirai._dp.calibrate import for_gaussian
from tirai.noise import _mechanisms

pytestmark = pytest.mark.parametrize("engine", ["in-memory", "streaming", "auto"])

FRAME = pl.LazyFrame({"n": [0] * 6, "group": [0, 0, 0, 1, 1, 1], "time": range(6)})
LISTS = pl.LazyFrame({"n": [[0, 0], [0]]})
N = pl.col("n")


@pytest.fixture
def budget():
    return tirai.Budget(10, 1e-3)


@pytest.fixture
def noisy(budget):
    return lambda values: values.tirai.laplace(epsilon=1, sensitivity=2**44, budget=budget)


@pytest.mark.parametrize(
    "use",
    [
        lambda noisy: FRAME.select(noisy(N)),
        lambda noisy: FRAME.select(noisy(N > 0)),
        lambda noisy: FRAME.select(N + noisy(pl.lit(0.0))),
        lambda noisy: FRAME.select(pl.when(pl.col("group") > 0).then(noisy(N))),
        lambda noisy: FRAME.filter(noisy(N) > 0),
        lambda noisy: FRAME.filter(N > 0).select(noisy(N)),
        lambda noisy: FRAME.select(noisy(N.sum().over("group"))),
        lambda noisy: FRAME.group_by("group").len().with_columns(noisy(pl.col("len"))),
        lambda noisy: pl.concat([FRAME] * 3).select(noisy(N)),
    ],
)
def test_each_collect_is_charged_once_and_planning_is_free(engine, budget, noisy, use):
    query = use(noisy)
    schema = query.collect_schema()
    query.explain(engine=engine)
    assert budget.spent == 0
    for collects in (1, 2):
        assert query.collect(engine=engine).schema == schema
        assert budget.spent == collects


def test_a_file_of_many_batches_is_one_charge_in_a_ledger(engine, tmp_path):
    source, target = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pl.select(n=pl.repeat(0, 300_000)).write_parquet(source, row_group_size=10_000)
    budget = tirai.Budget(1, ledger=tmp_path / "ledger.db")
    noise = N.tirai.laplace(epsilon=0.5, sensitivity=10, budget=budget)
    pl.scan_parquet(source).select(noise).sink_parquet(target, engine=engine)
    assert tirai.Budget.open(tmp_path / "ledger.db").history()["epsilon"].to_list() == [0.5]
    assert pl.read_parquet(target)["n"].std() == pytest.approx(20 * 2**0.5, rel=0.02)


def test_the_whole_column_is_calibrated_for_before_a_filter_or_slice(engine, budget, monkeypatch):
    charges = []
    monkeypatch.setattr(_mechanisms, "spend", lambda _, charge: charges.append(charge))
    noise = N.cast(float).tirai.gaussian(epsilon=1, delta=1e-6, sensitivity=3, budget=budget)
    FRAME.with_columns(noise).filter(pl.col("group") > 0).head(1).collect(engine=engine)
    assert charges == [for_gaussian(1, 1e-6, 3, 6, True).charge]
    assert charges != [for_gaussian(1, 1e-6, 3, 1, True).charge]
    assert charges[0].delta == Fraction(1, 10**6)


def test_an_aggregate_is_one_release_however_often_it_is_shown(engine, budget, noisy):
    through_python = N.map_batches(lambda values: values + 1).sum()
    query = FRAME.with_columns(noisy(pl.col("n", "group").sum()), time=noisy(through_python))
    assert query.collect(engine=engine).n_unique() == 1
    assert budget.spent == 3


def test_every_column_and_every_use_is_drawn_and_charged_apart(engine, budget, noisy):
    query = FRAME.select(a=N, b=N).select(noisy(pl.all()))
    cells = pl.concat([query, query]).collect(engine=engine).unpivot()["value"]
    assert (cells.n_unique(), budget.spent) == (24, 4)


def test_a_collect_past_the_budget_raises_and_spends_nothing(engine):
    budget = tirai.Budget(1)
    query = FRAME.select(N.tirai.laplace(epsilon=0.75, sensitivity=1, budget=budget))
    query.collect(engine=engine)
    with pytest.raises(tirai.BudgetExceeded, match=r"0\.25 of 1 is left"):
        query.collect(engine=engine)
    assert budget.spent == 0.75


@pytest.mark.parametrize(
    "use",
    [
        lambda noisy: FRAME.group_by("group").agg(noisy(N)),
        lambda noisy: FRAME.group_by("group").agg(noisy(pl.len())),
        lambda noisy: FRAME.group_by("group").agg(noisy(pl.lit(1))),
        lambda noisy: FRAME.group_by("n").agg(pl.len() + noisy(pl.lit(0))),
        lambda noisy: FRAME.group_by_dynamic("time", every="2i").agg(noisy(N.sum())),
        lambda noisy: FRAME.rolling("time", period="2i").agg(noisy(N.sum())),
        lambda noisy: FRAME.select(noisy(N).over("group")),
        lambda noisy: FRAME.select(noisy(N.sum()).rolling("time", period="2i")),
        lambda noisy: FRAME.select(N.cumulative_eval(noisy(pl.element().sum()))),
        lambda noisy: LISTS.select(N.list.eval(noisy(pl.element()))),
        lambda noisy: LISTS.head(1).select(N.list.agg(noisy(pl.element().sum()))),
    ],
)
def test_noise_for_each_group_window_or_list_is_refused(engine, budget, noisy, use):
    with pytest.raises(tirai.TiraiError, match="Aggregate first"):
        use(noisy).collect(engine=engine)
    assert budget.spent == 0


def test_what_cannot_be_charged_is_refused(engine, budget, noisy):
    for plan in (FRAME.select(noisy(N)), noisy(N), noisy(pl.lit(0))):
        with pytest.raises(Exception, match="cannot be serialized"):
            pickle.dumps(plan)
    with pytest.raises(tirai.TiraiError, match="Cast it first"):
        FRAME.select(noisy(N.cast(pl.String))).collect(engine=engine)
    with pytest.raises(tirai.TiraiError, match=r"must be a tirai\.Budget"):
        N.tirai.laplace(epsilon=1, sensitivity=1, budget=1.0)
    with pytest.raises(tirai.TiraiError, match=r"budget\.on"):
        N.tirai.laplace(epsilon=1, sensitivity=1, budget=tirai.Budget(1, period="day"))
    assert budget.spent == 0
