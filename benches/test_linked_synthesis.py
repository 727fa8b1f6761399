"""Linked tables and histories: what a copy keeps, and its time beside a flat table's."""

import runpy

import numpy as np
import pytest
import tables
import tirai

pytestmark = pytest.mark.filterwarnings("ignore:Too sparse")

_EVENTS = """
import numpy as np
rng, people, rows = np.random.default_rng(0), 1_000_000, 10_000_000
words = pl.Series([f"kind {n}" for n in range(40)])
plan, joined = rng.integers(0, 4, people), rng.integers(18_000, 19_000, people)
who = np.sort(rng.integers(0, people, rows))
users = pl.DataFrame(
    {"id": np.arange(people), "plan": plan, "age": rng.integers(18, 90, people)}
).with_columns(joined=pl.Series(joined).cast(pl.Date))
kind = np.where(rng.random(rows) < 0.6, who % 40, rng.integers(0, 40, rows))
events = pl.DataFrame(
    {
        "user": who,
        "day": pl.Series(joined[who] + rng.integers(0, 700, rows)).cast(pl.Date),
        "kind": words.gather(kind),
        "amount": rng.lognormal(2 + plan[who] / 2, 0.5).round(2),
        "paid": rng.random(rows) < 0.3 + kind / 80,
    }
)
del who, kind
"""
# As many cells, in columns of the same types.
_FLAT = "flat = pl.concat([events, events.head(800_000)]).with_columns(pl.col('user') % 1000)"
_LINKED = """
shop = tirai.Tables(
    {"users": users, "events": events},
    person="users.id",
    foreign_keys={"events.user": "users.id"},
    order={"events": "day"},
)
"""


def scores(name, key, epsilon, **order):
    """The means of five copies, by the scorer that lies in `tools`, beside the data."""
    scorer = runpy.run_path(str(tables.path("../tools/linked_score.py")))
    real, score = scorer[name](), scorer[f"score_{name}"]
    linked = tirai.Tables(
        dict(zip("ab", real, strict=True)),
        person=f"a.{key}",
        foreign_keys={f"b.{key}": f"a.{key}"},
        **order,
    )
    runs = [score(real, list(tirai.synthesize(linked, epsilon=epsilon).values())) for _ in range(5)]
    return {figure: np.mean([run[figure] for run in runs]) for figure in runs[0]}, score(real, real)


def test_households(figure):
    found, _ = scores("households", "hhID", 1)
    most = {"orphans": 0, "sizes": 0.015, "parent_child": 0.06, "siblings": 0.05}
    for name, limit in (most | {"only_under_19s": 0.01}).items():
        figure(name, found[name], at_most=limit)


@pytest.mark.parametrize("epsilon", [1, 10])
def test_careers(figure, epsilon):
    found, real = scores("careers", "playerID", epsilon, order={"b": "yearID"})
    figure("in order", found["in_order"], at_least=1)
    for name in ("within_a_year", "same_team"):
        figure(name, found[name], at_least=real[name] - 0.05, at_most=real[name] + 0.05)
    # The last two have a target at the larger epsilon only.
    figure("sizes", found["sizes"], at_most=0.05 if epsilon == 10 else 1)
    figure("games' correlation", found["games_correlation"], at_least=0.3 if epsilon == 10 else 0)


def test_a_million_people_beside_a_flat_table(figure, alone):
    flat = alone("tirai.synthesize(flat, epsilon=1, unit='row').height", _EVENTS + _FLAT)
    linked = alone("tirai.synthesize(shop, epsilon=1)['events'].height", _EVENTS + _LINKED)
    note = f"linked {linked.seconds:.3g} s, flat {flat.seconds:.3g} s"
    figure("events", linked.result, at_least=9_500_000, at_most=10_500_000)
    figure("GB", linked.gigabytes, at_most=4)
    figure("times as long", linked.seconds / flat.seconds, at_most=3, note=note)
