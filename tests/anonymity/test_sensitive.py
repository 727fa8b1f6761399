"""Which sensitive values count as different, and which distance t uses."""

import datetime as dt
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import tirai

ALIKE = [
    ["heart attack", "Heart Attack.", " HEART  ATTACK ", "heart\u00a0attack!", "heartattack ?"],
    ["café", "cafe\u0301", "CAFÉ。", "ca\u200bfé", "\uff43afé"],
    ["Straße", "STRASSE", "strasse;"],
    ["İshal", "ishal", "\u0131shal"],
    ["1", "1.0", "+1", "01", "1.", "1e0", " 1.000"],
    ["0", "-0.0", ".0"],
    ["-0.50", "-.5", "-5E-1"],
    ["gout", "gout-", "gout*", "(gout)", '"Gout."', "gout'", "gout_", "gout/"],
    ["gota", "¿gota?", "«gota»", "gota\u2014", "\u201cgota\u201d"],
    ["AB-", "ab-.", "AB -"],
]
MISSING = [
    *(None, "", "  ", "NA", "n/a", "N.A.", "#N/A", "<NA>", "NULL", "NaN", "None", "?", "-", "--"),
    *("Unknown", "not recorded", "(missing)", "\\N", "Don't know", "#DIV/0!"),
    *("n.d.", "N/K", "Not disclosed", "missing value", "Declined", "-1.#IND", "1.#QNAN"),
]


def measured(values, **terms):
    frame = pl.DataFrame({"s": values}).with_columns(q=0)
    return tirai.risk(frame, "q", sensitive="s", **terms).sensitive["s"]


@pytest.mark.parametrize("values", ALIKE, ids=lambda values: values[0])
def test_spellings_of_one_value_add_no_diversity(values):
    for dtype in (pl.String, pl.Categorical, pl.Enum(values)):
        found = measured(pl.Series(values, dtype=dtype))
        assert (found.l, found.entropy_l, found.recursive_l) == (1, 1, 1)


@pytest.mark.parametrize("value", ["flu", "grippé"])
def test_a_missing_value_in_any_spelling_adds_no_diversity(value):
    assert measured([value, *MISSING]).l == 1
    assert measured([*MISSING, "\u2014"]).l == 0
    assert measured([1.5, np.nan, None]).l == 1


@pytest.mark.parametrize("extra", ["e", "é"])
def test_values_that_differ_stay_apart(extra):
    values = ["A+", "A-", "A", "N", "Y", "1", "10", "100", "1.5", "15", "-1", "<5", ">5", "5", "5%"]
    values += ["12345678901234567890", "12345678901234567891", "C#", "C", "+", extra]
    assert measured(values).l == len(values)


def respelled(seed):
    """A table with clean values, and the same with each cell spelled in some other way."""
    random = np.random.default_rng(seed)
    groups = [*ALIKE[:3], MISSING]
    which = random.choice(4, 1500, p=[0.5, 0.2, 0.2, 0.1])
    table = pl.DataFrame({"age": random.integers(20, 80, 1500), "w": random.integers(0, 600, 1500)})
    clean = table.with_columns(s=pl.Series([groups[at][0] for at in which]))
    cells = [groups[at][random.integers(len(groups[at]))] for at in which]
    return clean, table.with_columns(s=pl.Series(cells))


@pytest.mark.parametrize("person", [None, "w"])
def test_every_measure_is_that_of_the_clean_table_in_memory_and_in_parts(person, little_memory):
    clean, dirty = respelled(0)
    found = [
        tirai.risk(t, "age", sensitive="s", person=person) for t in (clean, dirty, dirty.lazy())
    ]
    assert asdict(found[0]) == asdict(found[1]) == asdict(found[2])


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
@pytest.mark.parametrize("needs", [{"l": 3}, {"l": 2, "diversity": "entropy"}, {"t": 0.1}], ids=str)
def test_the_release_is_that_of_the_clean_table_and_keeps_its_cells(method, needs):
    clean, dirty = respelled(1)
    ours, theirs = (
        tirai.anonymize(table, "age", k=2, sensitive="s", method=method, **needs).frame
        for table in (dirty, clean)
    )
    assert ours["age"].equals(theirs["age"])
    assert ours["s"].equals(dirty["s"])


@pytest.mark.parametrize(
    ("values", "distance"),
    [
        ([110, 250], "equal"),
        (["110", "250", "NA"], "equal"),
        ([110.0, 250.0, np.nan], "equal"),
        (["110.0", "250.0"], "equal"),
        ([Decimal(110), Decimal(250)], "equal"),
        (["a", "b"], "equal"),
        ([1.5, 2.0], "ordered"),
        (["1.5", "2", "n/a"], "ordered"),
        ([Decimal("1.5"), Decimal(2)], "ordered"),
        ([dt.date(2000, 1, 1), dt.date(2001, 1, 1)], "ordered"),
        (["2000-01-01", "2001-01-01"], "ordered"),
    ],
    ids=str,
)
def test_whole_numbers_get_equal_distance_however_they_are_kept(values, distance):
    frame = pl.DataFrame({"s": values}).with_columns(q=0)
    assert measured(values).distance == distance
    assert (
        tirai.anonymize(frame, "q", k=1, sensitive="s", t=1).risk.sensitive["s"].distance
        == distance
    )
    assert measured(values, ordered="s").distance == "ordered"


def test_numbers_with_a_point_are_codes_if_their_name_says_so():
    frame = pl.DataFrame({"q": 0, "icd9": [250.1, 401.9], "age_at_diagnosis": [25.1, 40.9]})
    found = tirai.risk(frame, "q", sensitive=["icd9", "age_at_diagnosis"]).sensitive
    assert [each.distance for each in found.values()] == ["equal", "ordered"]


def test_a_declared_order_is_that_of_the_numbers_or_of_an_enum():
    def t(values, dtype=None):
        frame = pl.DataFrame({"q": [0, 0, 1, 1], "s": pl.Series(values, dtype=dtype)})
        return tirai.risk(frame, "q", sensitive="s", ordered="s").t

    grades = ["low", "mid", "high", "top"]
    assert t([2, 9, 10, 30]) == pytest.approx(1 / 3)
    assert t(["2", "9", "10", "30"]) == t(["02", "9.", "10", "30"]) == t([2, 9, 10, 30])
    assert t(grades, pl.Enum(grades)) == t([2, 9, 10, 30])
