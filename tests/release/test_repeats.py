"""A second run in one period gets the first one's figures, with that run's day and wording."""

import datetime as dt
import shutil
from pathlib import Path

import polars as pl
import pytest
import tirai
from tirai.release import _private
from tirai.release._steps.products import Provenance

MARCH = dt.date(2026, 3, 6)
FRAME = pl.DataFrame(
    {"id": map(str, range(600)), "day": "2026-03-05", "ward": ["1", "2"] * 300, "cost": "12"}
)
COLUMNS = {
    "ward": {"as": "private", "categories": [1, 2]},
    "cost": {"as": "private", "low": 0, "high": 20},
}
BY_WARD = {"epsilon": 1, "group_by": ["ward"], "max_groups": 1, "count": True}
STATISTIC = BY_WARD | {"mean": ["cost"], "median": ["cost"]}


@pytest.fixture
def run(release, monkeypatch):
    """Gives the products of a run whose provenance is `now`."""

    def products(budget, now, statistics, frame=FRAME, dry_run=False):
        made = []

        def make_products(*arguments):
            made.extend(_private._products.make_products(*arguments))
            return made

        monkeypatch.setattr(_private, "make_products", make_products)
        monkeypatch.setattr(_private._products, "selection", lambda _: now.selection)
        terms = {"person": "id", "max_rows": 1, "period_column": "day", "statistics": statistics}
        options = {"budget": budget, "as_of": now.as_of, "dry_run": dry_run}
        release(frame, COLUMNS, **terms, options=options)
        return made

    return products


@pytest.mark.parametrize("dry_run", [False, True])
def test_only_a_stored_answer_has_the_provenance_of_its_first_run(run, dry_run):
    budget, first = tirai.Budget(2, period="month"), Provenance(MARCH, ["Only those who agreed."])
    assert run(budget, first, {"s": STATISTIC})[0].repeats is None
    later, both = Provenance(MARCH.replace(day=31), ["Others."]), {"s": STATISTIC, "new": BY_WARD}
    again = run(budget, later, both, FRAME[:9], dry_run)
    assert [product.repeats for product in again] == [first, None]
    assert budget.spent == (1 if dry_run else 2)


@pytest.mark.parametrize("dry_run", [False, True])
def test_statistics_that_an_earlier_release_stored_are_repeated_free(run, folder, dry_run):
    budget = tirai.Budget.open(shutil.copy(Path(__file__).with_name("statistics-1.sqlite"), folder))
    [product] = run(budget, Provenance(MARCH, ["Today's."]), {"s": STATISTIC}, FRAME[:9], dry_run)
    charged = budget.history()["time"].item()
    assert (product.repeats, product.findings) == ((charged.astimezone().date(), []), ())
    assert dry_run or product.parts.collect()["count"].to_list() == [300, 305]
