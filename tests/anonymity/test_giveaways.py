"""The short cuts for wide tables rule out no pair of columns that the full tests would flag."""

import numpy as np
import polars as pl
import pytest
from tirai._columns.codes import factorize
from tirai._columns.giveaways import ExaminedColumn, examine, may_infer


def with_nulls(random, values, share):
    return pl.Series("cells", values).scatter(
        np.flatnonzero(random.random(len(values)) < share), None
    )


@pytest.mark.parametrize("rows_a_person", [1, 4])
def test_what_the_tests_flag_is_never_ruled_out(rows_a_person):
    random, count = np.random.default_rng(rows_a_person), 4000
    who = random.permutation(count) // rows_a_person
    people, age = factorize([pl.Series(who)]).group_ids, random.integers(0, 80, count)[who]
    secrets = [with_nulls(random, each, share) for each in (age, age // 20) for share in (0, 0.6)]
    noise = random.integers(0, 80, count)
    related = [
        *(np.where(random.random(count) < wrong, noise, age) for wrong in (0, 0.04, 0.055, 0.07)),
        *(np.where(age < few, age, 100 + noise) for few in (3, 4, 5)),
        *(-np.exp((age + random.normal(0, spread, count)) / 3) for spread in (6, 7.5, 8)),
    ]
    shown = [with_nulls(random, each, share) for each in related for share in (0, 0.3, 0.97)]
    columns = [ExaminedColumn(cells, "other") for cells in (*shown, pl.Series(noise))]
    known = [ExaminedColumn(cells, "age") for cells in secrets]
    found = np.array([[(examine(a, b, people) or [""])[0] for b in known] for a in columns])
    possible = may_infer(columns, known, people)
    assert {"predicts", "tracks"} <= set(found.flat)
    assert possible[np.isin(found, ["predicts", "tracks"])].all()
    assert not possible[-1, ::2].any()


@pytest.mark.parametrize("before", ["", "of the ", "in a sentence of many words about "])
def test_a_secret_is_found_among_few_words_or_many(before):
    towns = pl.Series("town", [f"Saint Town{at % 499}" for at in range(2000)])
    people, secret = np.arange(2000, dtype=np.uint32), ExaminedColumn(towns, "place")
    assert examine(ExaminedColumn(before + towns, "other"), secret, people, False)[0] == "repeats"
    assert examine(ExaminedColumn(before + towns.shift(1), "other"), secret, people, False) is None
