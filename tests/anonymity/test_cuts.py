"""Mondrian's labels cover their rows, and show no value that few people have."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy
from tirai._columns.text import parse

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "cents": pl.Series(RANDOM.lognormal(10, 1, 2000).round(2)),
    "signed": pl.Series(RANDOM.normal(0, 1e-3, 2000)),
    "whole": pl.Series(RANDOM.lognormal(16, 1, 2000).astype(np.int64)),
    "instants": pl.Series(RANDOM.integers(0, 10**15, 2000)).cast(pl.Datetime("us")),
    "times": pl.Series(RANDOM.integers(0, 86_400 * 10**9, 2000)).cast(pl.Time),
}


def mondrian(frame, k=10, **terms):
    return tirai.anonymize(frame, frame.columns, k=k, method="mondrian", **terms)


def ends_of(labels, dtype):
    ends = pl.DataFrame(
        [
            (*(ends := label.split(" to " if " to " in label else "-"))[:1], ends[-1])
            for label in labels
        ],
        orient="row",
    )
    return [parse(each, dtype) for each in ends]


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_range_holds_its_rows_and_ends_at_no_ones_value(name, beside):
    cells = COLUMNS[name]
    frame = pl.DataFrame({"x": cells} | ({"y": np.arange(2000) % 50} if beside else {}))
    released = mondrian(frame).frame
    low, high = ends_of(released["x"], cells.dtype)
    assert ((low < cells) & (cells < high)).all()

    spans = released.with_columns(
        own=cells.to_physical(), label=high.to_physical() - low.to_physical()
    )
    widths = spans.group_by(frame.columns).agg(
        ratio=pl.col("label").first() / (pl.col("own").max() - pl.col("own").min())
    )
    assert widths["ratio"].median() < 1.3
    if not beside:
        assert not {*low, *high} & {*cells}
        ranges = pl.DataFrame({"low": low, "high": high}).unique().sort("low")
        assert (ranges["high"][:-1] <= ranges["low"][1:]).all()


def test_the_outer_ends_are_round_even_on_a_short_scale():
    ages = pl.DataFrame({"age": [17, *list(range(20, 80)) * 20, 103]})
    labels = mondrian(ages, k=21).frame["age"]
    assert labels[0].startswith("15-")
    assert labels[-1].endswith("-110")
    low, high = ends_of(labels.unique(maintain_order=True), pl.Int64)
    assert (high[:-1] + 1 == low[1:]).all()


def test_birth_dates_of_few_people_become_months_or_years():
    random = np.random.default_rng(1)
    born = pl.Series(random.integers(0, 9000, 3000, np.int32)).cast(pl.Date)
    labels = mondrian(pl.DataFrame({"born": born, "y": random.integers(0, 90, 3000)})).frame["born"]
    low, high = ends_of(labels, pl.Date)
    assert ((low < born) & (born < high)).all()
    assert {*low.dt.day(), *high.dt.day()} == {1}


@pytest.mark.parametrize("step", [0.1, 1, 1000])
def test_a_cut_is_coarser_than_the_values_so_that_it_cannot_be_undone(step):
    random = np.random.default_rng(1)
    frame = pl.DataFrame(
        {"x": (random.integers(1, 300, 900) * step).round(1), "y": random.integers(3, size=900)}
    )
    ends = pl.concat(ends_of(mondrian(frame).frame["x"], pl.Float64)) / (5 * step)
    assert ((ends - ends.round()).abs() < 1e-9).all()


def test_the_loss_and_the_discernibility_are_those_of_the_labels():
    random = np.random.default_rng(2)
    frame = pl.DataFrame({"x": random.integers(0, 400, 900)})
    result = mondrian(frame, k=4)
    values = frame["x"].unique().to_numpy()
    low, high = (each.to_numpy()[:, None] for each in ends_of(result.frame["x"], pl.Int64))
    covered = ((low <= values) & (values <= high)).sum(axis=1)
    assert result.loss == pytest.approx(np.mean(covered - 1) / (len(values) - 1))
    assert result.discernibility == (result.frame["x"].value_counts()["count"] ** 2).sum()


def test_a_lone_value_beside_nulls_is_rounded_too():
    frame = pl.DataFrame({"x": [52_311.5, None, None]})
    assert set(mondrian(frame, k=3).frame["x"]) == {"50000.0-60000.0 or null"}


def test_the_last_day_of_the_calendar_is_not_passed():
    days = [dt.date(2001, 2, 3), dt.date(9999, 12, 30)]
    assert mondrian(pl.DataFrame({"x": days}), k=2).frame["x"][0] == "2000-01-01 to 9999-12-31"


def test_a_value_that_one_person_has_in_many_rows_is_rare():
    frame = pl.DataFrame({"pay": [1000] * 9 + [98_765] * 30, "w": [*range(9), *[99] * 30]})
    labels = tirai.anonymize(frame, "pay", k=5, person="w", method="mondrian").frame["pay"]
    assert set(labels) == {"1000-100000"}


def test_a_list_names_no_rare_category(saved):
    jobs = ["cook"] * 20 + ["lighthouse keeper"] + ["nurse"] * 20 + ["vet"] * 20
    frame = pl.DataFrame({"job": jobs})
    released = mondrian(frame, k=5).frame
    assert set(released["job"]) == {"*", "nurse", "vet"}
    assert b"lighthouse" not in saved(released)


def test_a_rare_category_of_a_hierarchy_is_listed_only_with_its_whole_group():
    groups = Hierarchy.mapping({"a": "x", "b": "x", "c": "x", "d": "y", "e": "y"})
    frame = pl.DataFrame({"x": ["a"] * 9 + ["b"] * 8 + ["c"] + ["d"] * 9 + ["e"] * 9})
    labels = tirai.anonymize(frame, {"x": groups}, k=5, method="mondrian").frame["x"]
    assert labels[17] == "a or b or c"


@pytest.mark.parametrize("letters", ["abcdefghijklmnopqrstuvwxyz", "山川田中村本井木林森"])
def test_a_range_of_text_shows_only_first_letters(letters, saved):
    random = np.random.default_rng(3)
    words = ["".join(each) for each in random.choice(list(letters), (500, 15))]
    released = mondrian(pl.DataFrame({"x": words})).frame
    ends = [re.fullmatch("(.{1,7}) to (.{1,8})", label) for label in released["x"]]
    assert all(end[1] <= word <= end[2] for word, end in zip(words, ends, strict=True))
    kept = saved(released)
    assert not any(word.encode() in kept for word in words)


@pytest.mark.parametrize("needs", [{"t": 0.2}, {"l": 2, "diversity": "entropy"}], ids=str)
def test_boxes_that_share_people_and_are_rounded_into_one_still_pass(needs):
    for seed in range(30):
        random = np.random.default_rng(seed)
        who = random.integers(0, 20, 600)
        days = pl.Series(who * 7 + random.integers(0, 40, 600)).cast(pl.Date)
        frame = pl.DataFrame({"day": days, "w": who, "s": random.choice(list("abc"), 600)})
        terms = {"k": 3, "person": "w", "sensitive": "s", "method": "mondrian"}
        found = tirai.anonymize(frame, "day", **terms, **needs).risk
        assert found.t <= needs.get("t", 1)
        assert found.entropy_l >= needs.get("l", 0)


def test_categories_of_like_frequency_share_a_label():
    """By the alphabet, each small category would lie between two large ones."""
    sizes = {"a": 40, "b": 6, "c": 40, "d": 6, "e": 40}
    jobs = [job for job, size in sizes.items() for _ in range(size)]
    frame = pl.DataFrame(
        {"job": jobs, "ill": [n % 2 if j in "ace" else j == "b" for n, j in enumerate(jobs)]},
        strict=False,
    )
    released = tirai.anonymize(frame, "job", k=5, sensitive="ill", l=2, method="mondrian").frame
    assert set(released["job"]) == {"a", "b or d", "c", "e"}
