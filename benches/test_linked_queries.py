"""A count and a mean by region over a join of events to users, and automatic limits."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import skewed
import tirai

REGIONS = [f"region {number:02}" for number in range(50)]
QUERY = (
    "SELECT region, COUNT(*) AS n, AVG(amount) AS mean "
    "FROM events e JOIN users u ON e.user_id = u.id GROUP BY region"
)
MAX_ROWS = 20


@cache
def shop(events):
    random, users = np.random.default_rng(0), events // 10
    regions = pl.Series(REGIONS).gather(random.integers(0, len(REGIONS), users))
    amounts = random.gamma(4, 8, events).clip(0, 100)
    return {
        "users": pl.DataFrame({"id": random.permutation(users), "region": regions}),
        "events": pl.DataFrame({"user_id": random.integers(0, users, events), "amount": amounts}),
    }


def exact(frames, engine="streaming"):
    joined = frames["events"].lazy().join(frames["users"].lazy(), left_on="user_id", right_on="id")
    return joined.group_by("region").agg(pl.len(), pl.col("amount").mean()).collect(engine=engine)


def private(frames, limits=(1, MAX_ROWS)):
    tables = tirai.Tables(frames, person="users.id", foreign_keys={"events.user_id": "users.id"})
    return tirai.private(tables, tirai.Budget(1, 1e-9), max_groups=limits[0], max_rows=limits[1])


def in_sql(frames, limits=(1, MAX_ROWS)):
    known = {"bounds": {"amount": (0, 100)}, "keys": {"region": REGIONS}}
    return private(frames, limits).sql(QUERY, epsilon=1, **known)


def in_polars(frames):
    tables = private(frames)
    groups = tables["events"].join(tables["users"]).group_by("region", keys=REGIONS)
    return groups.agg(tirai.count(), tirai.mean("amount", bounds=(0, 100)), epsilon=1)


@pytest.mark.parametrize(
    "ask",
    [in_sql, in_polars, lambda frames: in_sql(frames, ("auto", "auto"))],
    ids=["sql", "polars", "auto"],
)
def test_a_join_against_polars_without_privacy(race, ask):
    frames = shop(10_000_000)
    engines = {f"polars {e}": lambda e=e: exact(frames, e) for e in ("streaming", "in-memory")}
    race(lambda: ask(frames), engines, within=3)


def test_a_join_against_smartnoise_sql(race, figure, peer, tmp_path):
    frames = shop(1_000_000)
    for name, frame in frames.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    paths = [tmp_path / f"{name}.parquet" for name in frames]
    theirs = peer("smartnoise", "run_smartnoise.py", *paths, MAX_ROWS, 2)
    assert theirs["epsilon"] == pytest.approx(1)
    race(lambda: in_sql(frames), {"SmartNoise SQL": theirs["seconds"]}, faster=50)

    truth = exact(frames).sort("region").select("len", "amount").to_numpy()
    ours = np.array([in_sql(frames).select("n", "mean").to_numpy() for _ in range(10)])
    rival = np.array([[row[1:] for row in rows] for rows in theirs["answers"]])
    own, other = (np.sqrt(((each - truth) ** 2).mean(axis=(0, 1))) for each in (ours, rival))
    for at, statistic in enumerate(("count", "mean")):
        figure(f"root mean square error of the {statistic}", own[at], at_most=other[at])


@pytest.mark.parametrize("activity", skewed.ACTIVITY)
def test_intervals_hold_the_truth_under_automatic_limits(figure, activity):
    for name, found in skewed.figures(activity, 10_000, 1, 100).items():
        note = f"error {found['error']:.1%}, width {found['width']:.1%}"
        figure(f"{name}: share that hold", found["held"], at_least=0.9, note=note)


@pytest.mark.parametrize("huge", [5, 50, 100, 200])
def test_intervals_hold_what_they_state_beside_huge_people(figure, huge):
    uncut, stated = skewed.beside_huge_people(huge, 200)
    figure("share that hold", stated, at_least=0.9, note=f"{uncut:.0%} hold the uncut count")
