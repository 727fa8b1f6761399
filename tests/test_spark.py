import datetime as dt
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal

pytest.importorskip("pyspark")
if shutil.which("java") is None:
    pytest.skip("Spark needs Java", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
recipe = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/spark.py"))
KEY = bytes(range(32))
# At this epsilon, noise is other than zero with a chance far under one in a million.
HUGE = 10_000


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with recipe.local_session() as session:
            session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 64)
            yield session


def spread(spark, table):
    """The rows dealt out in turn, so that classes and people span partitions."""
    return spark.createDataFrame(table.to_arrow()).repartition(3)


@pytest.fixture(scope="module")
def awkward():
    random = np.random.default_rng(0)
    # Two zeros, two NaNs and a one.
    bits = np.array([0, 1 << 63, 0x7FF8 << 48, (0xFFF8 << 48) + 1, 0x3FF << 52], np.uint64)
    values = {
        "id": pl.Series([None, *range(-5, 30)]),
        "name": pl.Series([None, "", "a", "A", "Zoë 王", "longer than twelve bytes"]),
        "score": pl.Series(bits.view(np.float64)).extend_constant(None, 1),
        "day": pl.Series([None, dt.date(1950, 1, 2), dt.date(2030, 1, 2)]),
    }
    drawn = {name: s.gather(random.integers(len(s), size=1000)) for name, s in values.items()}
    return pl.DataFrame(drawn).with_columns(row=pl.int_range(1000))


@pytest.mark.parametrize("column", ["id", "name"])
def test_tokens_made_batch_by_batch_are_those_of_the_whole(spark, awkward, column):
    shared = recipe.pseudonymize(spread(spark, awkward), column, key=KEY, domain="patient")
    whole = tirai.pseudonymize(awkward, column, key=KEY, domain="patient")
    assert_frame_equal(pl.DataFrame(shared.toArrow()).sort("row"), whole)


@pytest.mark.parametrize("quasi", [["score"], ["name", "score", "day"]])
def test_class_sizes_merged_from_partitions_are_those_of_the_whole(spark, awkward, quasi):
    # `score` has four classes, so some partitions are empty.
    sizes = recipe.classes_by_size(spread(spark, awkward), quasi, partitions=7)
    assert sizes == tirai.risk(awkward, quasi).sizes


def test_a_person_is_bounded_once_across_partitions(spark):
    rows = [
        *[("heavy", ward) for ward in "abc" for _ in range(30)],
        *[("light", "a"), ("light", "a"), ("light", "b"), ("light", "secret"), ("light", None)],
        (None, "a"),
    ]
    visits = spread(spark, pl.DataFrame(rows, ["patient", "ward"], orient="row"))
    terms = {"max_groups": 2, "max_rows": 5, "epsilon": HUGE, "budget": tirai.Budget(HUGE)}
    counts = recipe.private_counts(visits, "ward", list("dcba"), person="patient", **terms)
    assert counts["ward"].to_list() == list("dcba")
    heavy = counts["count"] - pl.Series([0, 0, 1, 2])
    assert (heavy[0], sorted(heavy[1:])) == (0, [0, 5, 5])


def test_empty_groups_get_noise_of_the_whole_sensitivity_for_one_charge(spark):
    visits = spark.createDataFrame([(1, 0)], "patient long, ward long")
    budget = tirai.Budget(1)
    terms = {"max_groups": 2, "max_rows": 5, "epsilon": 0.5, "budget": budget}
    counts = recipe.private_counts(visits, "ward", range(4000), person="patient", **terms)
    # The mean size of Laplace noise is its scale, 20. Its standard error here is 0.32.
    assert counts["count"].abs().mean() == pytest.approx(20, abs=2)
    assert (budget.spent, len(budget.history())) == (0.5, 1)


def test_the_example_runs(spark, capsys):
    recipe.main(spark)
    shown = capsys.readouterr().out
    assert "k = 1" in shown
    assert "spent 0.5" in shown
