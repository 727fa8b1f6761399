import polars as pl
import pyarrow as pa
import pytest
import tirai
from tirai import mechanisms

ONE = pl.DataFrame({"x": [1.0]})
CALLS = {
    "median": lambda t, _, **k: mechanisms.smooth_median(t, "x", bounds=(0, 1), **k),
    "mean": lambda t, _, **k: mechanisms.vector_mean(t, "x", radius=1, **k),
    "weights": lambda t, _, **k: mechanisms.multiplicative_weights(
        t, [pl.col("x") > 0], schema={"x": [0.0, 1.0]}, **k
    ),
    "holdout": lambda t, _, **k: mechanisms.ReusableHoldout(ONE, t, **k),
    "regression": lambda t, y, **k: tirai.learn.LinearRegression(**k).fit(t, y),
}
pytestmark = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def test_an_empty_stream_is_a_private_table_like_any_other(call):
    budget = tirai.Budget(1, 1e-6)
    stream = pa.RecordBatchReader.from_batches(ONE.to_arrow().schema, [])
    call(stream, ONE["x"].clear(), epsilon=1, budget=budget)
    assert budget.spent == 1


def test_a_frame_that_fails_costs_nothing_and_is_not_quoted(call):
    budget = tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.TiraiError, match="Nothing was spent") as caught:
        call(pl.LazyFrame({"x": ["Siti"]}).cast(pl.Float64), ONE["x"], epsilon=1, budget=budget)
    assert ("Siti" in str(caught.value), budget.spent) == (False, 0)
