"""The labels that a release asks for, and files as the input of the public functions."""

import inspect

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine.create import from_frame, from_partitions
from tirai.anonymity import Generalization, PrivacyCriteria, solve

QUASI = {"age": None, "town": None, "sex": None}
CRITERIA = PrivacyCriteria(6, None, "distinct", 3, None, [], [], None, 0.1)


def people(rows=400):
    random = np.random.default_rng(0)
    towns = [f"a town with a long name, {n}" for n in range(5)]
    frame = pl.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "town": random.choice(towns, rows),
            "sex": random.choice(["F", "M"], rows),
            # The engine and the frequency set have columns of these names.
            "quasi 0": np.arange(rows),
            "kept": np.arange(rows) % 2,
        }
    )
    return frame.with_columns(frame["town"].scatter(7, "THE SECRET town of one person"))


@pytest.fixture(params=["one partition", "several"])
def table(request):
    frame = people()
    if request.param == "one partition":
        return from_frame(frame)
    return from_partitions(lambda: frame.iter_slices(150))


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
@pytest.mark.parametrize("categorical", [False, True])
def test_the_marked_rows_are_those_that_anonymize_gives(table, method, categorical):
    expected = tirai.anonymize(people(), QUASI, k=6, max_suppression=0.1, method=method)
    solution = solve(table, QUASI, CRITERIA, method=method)
    marked = solution.relabel(table, "stays", categorical)
    assert marked.each(len) == table.each(len)
    rows = marked.collect()
    assert isinstance(rows["town"].dtype, pl.Categorical) == categorical
    kept = (
        rows.filter("stays").drop("stays").with_columns(pl.selectors.categorical().cast(pl.String))
    )
    assert_frame_equal(kept, expected.frame)
    assert (solution.suppressed, solution.loss) == (expected.suppressed, expected.loss)
    assert Generalization.of(solution) == expected.generalization


def test_a_suppressed_row_has_no_label_and_leaves_none_behind(table, saved):
    solution = solve(table, QUASI, CRITERIA, max_levels={"town": 0})
    rows = solution.relabel(table, "stays", categorical=True).collect()
    assert rows.select("age", "town", "stays").row(7) == (None, None, False)
    assert b"SECRET" not in saved(rows)


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_each_columns_loss_is_over_the_values_that_are_released(table, method):
    solution = solve(table, QUASI, CRITERIA, method=method)
    rows = solution.relabel(table, "stays").collect()
    losses = solution.column_losses()
    for name in QUASI:
        pairs = pl.DataFrame({"value": people()[name], "label": rows[name]}).filter(rows["stays"])
        values = pl.col("value").n_unique()
        expected = pairs.select(((values.over("label") - 1) / (values - 1)).mean()).item()
        assert losses[name] == pytest.approx(expected)
    assert losses["age"] > 0


def test_a_level_is_described_without_a_value_of_the_table():
    quasi = {"age": tirai.Hierarchy.bands(50), "sex": tirai.Hierarchy.mapping({"F": "x", "M": "x"})}
    frame = pl.DataFrame({"age": [1, 2, 51, 52], "sex": list("FMFM")})
    pin = tirai.anonymize(frame, quasi, k=2, weights={"age": 2}).generalization
    assert [pin.describe(name) for name in pin.quasi] == ["bands of 50", "grouped by a hierarchy"]


def test_a_csv_is_read_by_its_path_and_its_options(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text(
        "height,code,cost\n" + "".join(f'"1,{n}5","1,5","{n % 2},5"\n' for n in range(8))
    )
    assert tirai.risk(path, "code").k == 8
    table = tirai.Input(path, decimal=",")
    assert tirai.risk(table, "code", sensitive="cost").sensitive["cost"].distance == "ordered"
    found = tirai.risk(table, "code", sensitive="cost", ordered={"cost": False})
    assert found.sensitive["cost"].distance == "equal"
    result = tirai.anonymize(table, {"height": tirai.Hierarchy.bands(0.4)}, k=2)
    assert result.respelled == ["height"]
    assert result.frame.row(0) == ("[0.8, 1.2)", "1,5", "0,5")
    assert result.generalization.apply(table).frame.equals(result.frame)


def test_tradeoff_takes_the_arguments_of_anonymize():
    def defaults(function):
        return {name: each.default for name, each in inspect.signature(function).parameters.items()}

    ours, theirs = defaults(tirai.tradeoff), defaults(tirai.anonymize)
    del ours["ks"], theirs["k"]
    assert ours == theirs
