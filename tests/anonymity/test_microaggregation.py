"""Microaggregation keeps means and totals, and loses less than MDAV."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy


def aggregate(frame, quasi=None, k=3, **terms):
    return tirai.anonymize(frame, quasi or frame.columns, k=k, method="microaggregate", **terms)


def lost(frame, released):
    before, after = (each.to_numpy().astype(float) for each in (frame, released))
    return (((before - after) / before.std(axis=0)) ** 2).mean()


def mdav(points, k):
    """The share of the sum of squares that the groups of MDAV leave within them."""
    left, within = (points - points.mean(axis=0)) / points.std(axis=0), 0

    def by_distance(point):
        return left[np.argsort(((left - point) ** 2).sum(axis=1))]

    far = None
    while len(left) >= 2 * k:
        seed = by_distance(left.mean(axis=0) if far is None else far)[-1]
        group, left = np.split(by_distance(seed), [k])
        within, far = within + k * group.var(axis=0).sum(), seed if far is None else None
    return (within + len(left) * left.var(axis=0).sum()) / points.size


@pytest.mark.parametrize("k", [3, 10])
def test_each_cell_is_its_classes_mean_and_less_is_lost_than_by_mdav(k):
    points = np.random.default_rng(k).lognormal(size=(400, 4))
    frame = pl.DataFrame(points, list("abcd"))
    result = aggregate(frame, k=k)
    means = frame.select(pl.all().mean().over(result.frame["a"], result.frame["b"]))
    np.testing.assert_allclose(result.frame.to_numpy(), means.to_numpy(), rtol=1e-12)
    assert result.loss == pytest.approx(lost(frame, result.frame))
    assert result.loss < mdav(points, k)


def test_one_column_is_near_the_optimum_of_a_dynamic_program():
    points, best = np.sort(np.random.default_rng(0).normal(size=200)), [0, *[np.inf] * 200]
    for end in range(4, 201):
        sizes = [size for size in range(4, 8) if size <= end]
        best[end] = min(best[end - n] + n * points[end - n : end].var() for n in sizes)
    least = best[-1] / 200 / points.var()
    assert least - 1e-12 <= aggregate(pl.DataFrame({"x": points}), k=4).loss < 1.05 * least


@pytest.mark.parametrize("missing", [0, 2, 40])
def test_means_and_weighted_totals_are_kept(missing):
    random = np.random.default_rng(1)
    frame = pl.DataFrame({"x": random.integers(0, 30, 300), "y": random.integers(0, 3, 300)})
    frame = frame.with_columns(frame["x"].scatter(range(missing), None), w=random.random(300) * 50)
    plain = aggregate(frame, ["x", "y"], k=5).frame
    assert plain.mean().row(0) == pytest.approx(frame.mean().row(0), rel=1e-12)
    assert plain["x"].null_count() == (missing if missing >= 5 else 0)
    weighted = aggregate(frame, ["x", "y"], k=5, sample_weight="w", drop="w").frame
    for name in "xy":
        assert weighted[name].dot(frame["w"]) == pytest.approx(
            frame[name].dot(frame["w"]), rel=1e-12
        )


def test_each_kind_of_column_gets_its_own_typical_value():
    frame = pl.DataFrame(
        {
            "pay": ["1", "2", "6", "1000", "1001", "1002"],
            "day": [dt.date(2020, month, day) for month in (1, 9) for day in (1, 2, 6)],
            "job": ["cook", "cook", "vet", "vet", "vet", "pilot"],
            "zip": [40115, 40115, 40117, 60111, 60112, 60113],
            "town": ["a", "b", "a", "c", "c", "c"],
        }
    )
    towns = Hierarchy.mapping({"a": "west", "b": "west", "c": "east"})
    result = aggregate(frame, dict.fromkeys(frame.columns) | {"town": towns})
    first = 3.0, dt.date(2020, 1, 3), "cook", 40115, "west"
    # Each postcode of the second group is one person's, so none is shown.
    assert (
        result.frame.rows() == [first] * 3 + [(1001.0, dt.date(2020, 9, 3), "vet", None, "c")] * 3
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"sample_weight": "x"}, "cannot be in quasi and in sample_weight"),
        ({"sample_weight": "v"}, "No column 'v'"),
        ({"sample_weight": "w"}, "'w' is missing, negative or no number in 1 row\\."),
        ({"sample_weight": "w", "method": "local"}, 'only method="microaggregate"'),
        ({"max_levels": {"x": 1}}, "no levels to cap"),
    ],
)
def test_bad_arguments_are_named(terms, message):
    frame = pl.DataFrame({"x": [1, 2, 3], "w": [1, -1, 1]})
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.anonymize(frame, "x", k=3, **{"method": "microaggregate"} | terms)
