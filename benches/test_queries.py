"""Count and mean by group, on 10M rows of 1M people in 1,000 groups, at epsilon 1."""

from functools import cache
from uuid import UUID

import numpy as np
import polars as pl
import pytest
import tirai

ROWS, GROUPS = 10_000_000, 1000
# A person has about ten rows, nearly all in different groups. The first limits cut almost nothing,
# and the second cut 60% of the rows, which is the most work for the sampling.
LOOSE, TIGHT = (20, 2), (4, 1)


@cache
def visits(rows=ROWS):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "person": random.integers(0, rows // 10, rows),
            "group": random.integers(0, GROUPS, rows),
            "x": random.gamma(4, 8, rows).clip(0, 100),
        }
    )


def exact(frame, engine="streaming"):
    return frame.lazy().group_by("group").agg(pl.len(), pl.col("x").mean()).collect(engine=engine)


def private(frame, limits=None, keys=range(GROUPS)):
    unit = limits and {"person": "person", "max_groups": limits[0], "max_rows": limits[1]}
    table = tirai.private(frame, tirai.Budget(1, 1e-9), **unit or {"unit": "row"})
    statistics = tirai.count(), tirai.mean("x", bounds=(0, 100))
    return table.group_by("group", keys=keys).agg(*statistics, epsilon=1)


def polars(frame):
    return {f"polars {e}": lambda e=e: exact(frame, e) for e in ("streaming", "in-memory")}


@pytest.mark.parametrize("keys", [range(GROUPS), None], ids=["public", "selected"])
def test_by_row_against_polars_without_privacy(race, keys):
    frame = visits()
    race(lambda: private(frame, keys=keys), polars(frame), within=1.5)


@pytest.mark.parametrize("keys", [range(GROUPS), None], ids=["public", "selected"])
@pytest.mark.parametrize("limits", [LOOSE, TIGHT], ids=["loose", "tight"])
def test_by_person_against_polars_without_privacy(race, limits, keys):
    frame = visits()
    race(lambda: private(frame, limits, keys), polars(frame), within=4)


def test_by_person_with_bought_limits(race):
    frame = visits()
    race(lambda: private(frame, ("auto", "auto")), polars(frame))


def test_a_median_by_row(race):
    frame = visits()
    groups = tirai.private(frame, tirai.Budget(99), unit="row").group_by(
        "group", keys=range(GROUPS)
    )
    race(
        lambda: groups.agg(tirai.median("x", bounds=(0, 100)), epsilon=1),
        {"polars": lambda: frame.group_by("group").agg(pl.median("x"))},
    )


def uuids(numbers):
    random = np.random.default_rng(1)
    names = [str(UUID(bytes=random.bytes(16), version=4)) for _ in range(numbers.max() + 1)]
    return pl.Series(names).gather(numbers)


@pytest.mark.parametrize("names", ["numbered", "uuids"])
def test_by_person_named_in_strings(race, names):
    """Formatting gives each row bytes of its own, as reading a file does."""
    numbers = visits()["person"]
    prefix, ids = ("patient-number-", numbers) if names == "numbered" else ("", uuids(numbers))
    frame = visits().with_columns(person=pl.format("{}{}", pl.lit(prefix), ids))
    race(lambda: private(frame, LOOSE), polars(frame), within=4)


def test_by_person_named_by_uuids_with_limits_that_cut_most_rows(race):
    frame = visits().with_columns(person=pl.format("{}{}", pl.lit(""), uuids(visits()["person"])))
    race(lambda: private(frame, TIGHT), polars(frame))


@pytest.mark.parametrize(
    ("name", "rows", "faster"), [("opendp", ROWS, 3), ("pipelinedp", ROWS // 20, 100)]
)
def test_by_person_against_a_peer(race, figure, peer, tmp_path, name, rows, faster):
    frame = visits(rows)
    frame.write_parquet(tmp_path / "visits.parquet")
    theirs = peer("queries", "run_queries.py", name, tmp_path / "visits.parquet", *LOOSE)
    race(lambda: private(frame, LOOSE), {name: theirs["seconds"]}, faster=faster)

    truth = exact(frame).sort("group").select("len", "x").to_numpy()
    ours = [private(frame, LOOSE).select("count", "x_mean").to_numpy() for _ in range(5)]
    own = np.sqrt(((np.array(ours) - truth) ** 2).mean(axis=(0, 1)))
    rival = np.sqrt(((np.array(theirs["answer"]) - truth) ** 2).mean(axis=0))
    for at, statistic in enumerate(("count", "mean")):
        figure(f"root mean square error of the {statistic}", own[at], at_most=rival[at])


@pytest.mark.parametrize("limits", [None, TIGHT, ("auto", "auto")], ids=["row", "person", "auto"])
def test_memory(figure, peak, limits):
    setup = "import test_queries as q; frame = q.visits()"
    taken = peak(setup, f"q.private(frame, {limits})")
    figure("times the input", taken / visits().estimated_size(), at_most=2)
