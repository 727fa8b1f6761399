import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy
from tirai._io.formats.csv_writing import spell_bands
from tirai.anonymity import levels_of
from tirai.audit._attacks.encoding import encode

AGES = [-7, -1, 0, 29, 30, 39, 40, 95, None]
FLOATS = [-0.5, 0.1, 0.29, 0.3, 0.7, 12.5, float("nan"), float("inf"), None]
DAYS = [dt.date(1999, 12, 31), dt.date(2000, 1, 1), dt.date(2000, 2, 9), dt.date(2011, 7, 1), None]
TIMES = [dt.datetime(2000, 1, 1, 3), dt.datetime(2000, 1, 1, 3, 30), dt.datetime(2000, 1, 2)]
SPANS = [dt.timedelta(seconds=each) for each in (-90.5, -1, 0, 0.25, 60, 100_000)]
LEVELS = ["cb", "a", "d", "bb"]
RACES = ["Asian", "Black", "Black or African American", "White", "<=50K", None]


def fits(values, labels, hierarchy=None):
    """For each label, whether it fits each value."""
    column = encode([pl.Series(values)], pl.Series(labels), hierarchy, 1000)
    pairs = np.meshgrid(column.known, column.released)
    return (column.axis.costs(*(codes.ravel() for codes in pairs)) == 0).reshape(len(labels), -1)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("values", "hierarchy"),
    [
        (pl.Series(AGES), Hierarchy.bands(5, 10, [0, 40])),
        (pl.Series(FLOATS), Hierarchy.bands(0.1, 1)),
        (pl.Series(FLOATS[:6], dtype=pl.Float32), Hierarchy.bands(0.1, [0.3, 0.7])),
        (pl.Series([2180, 2181, 40115, 40116, 40200]), Hierarchy.prefixes(5)),
        (pl.Series(["02180", "02181", "4011A", None]), Hierarchy.prefixes(5)),
        (pl.Series(DAYS), Hierarchy.dates()),
        (pl.Series(TIMES), Hierarchy.dates("hour", "day", "month")),
        (pl.Series(["a", "b", "c"]), Hierarchy.mapping({"a": "b", "b": "c", "c": "c"})),
        # ARX's own file for Adult calls the ages from 1 to 5 "0-4".
        (pl.Series([1, 5, 6]), Hierarchy.mapping({1: "0-4", 5: "0-4", 6: "5-9"})),
    ],
)
@pytest.mark.slow
def test_a_label_fits_exactly_the_values_that_it_was_given_to(values, hierarchy, as_text):
    for level in levels_of(hierarchy):
        labels = level.label(values)
        expected = [[a == b for b in labels] for a in labels]
        known = values.cast(pl.String) if as_text else values
        assert fits(known, labels, hierarchy).tolist() == expected, level
        if labels.dtype == pl.String:
            assert fits(known, spell_bands(labels), hierarchy).tolist() == expected, level


@pytest.mark.parametrize(
    ("values", "label", "expected"),
    [
        (AGES, "-1 to 29 or null", [-1, 0, 29, None]),
        (AGES, "30 or null", [30, None]),
        (AGES, "40+", [40, 95]),
        (AGES, "(29, 39]", [30, 39]),
        (AGES, "50-59", []),
        (AGES, "30.0", [30]),
        (AGES, "30.5", []),
        (DAYS, "2000-01-01 to 2000-02-09", DAYS[1:3]),
        (RACES, "Asian or White or null", ["Asian", "White", None]),
        (RACES, "Black or African American", ["Black or African American"]),
        (RACES, "Black to White", RACES[1:4]),
        (RACES, "<=50K", ["<=50K"]),
        (["02180", "02181", "40115"], "021", ["02180", "02181"]),
        (["02180", "02181"], 2180, ["02180"]),
        (DAYS, "2000 to 2009", DAYS[1:3]),
        (SPANS, "-1m -30s to 500ms", SPANS[1:4]),
        (SPANS, "1m to 1d 4h", SPANS[4:]),
        (SPANS, "-1m -30s -500ms", SPANS[:1]),
        (RACES, "As to Bl… or null", [*RACES[:3], None]),
        (RACES, "Black to Wi", RACES[1:4]),
        (pl.Series(LEVELS, dtype=pl.Enum(LEVELS)), "b to c…", ["cb", "bb"]),
        (DAYS, 2000, DAYS[1:3]),
    ],
)
def test_other_spellings_are_understood(values, label, expected):
    assert [v for v, fit in zip(values, fits(values, [label])[0], strict=True) if fit] == expected


def test_a_sentence_is_no_range():
    column = encode([pl.Series(RACES)], pl.Series(["All went to Wales"]), None, 1000)
    assert column.unread == 1


def test_other_stands_for_what_is_not_released_as_itself():
    assert fits(["a", "b", "c", None], ["b", "(other)"])[1].tolist() == [True, False, True, False]


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
@pytest.mark.slow
def test_every_type_links_to_its_own_class(four_values, method):
    real = pl.DataFrame({"x": four_values.extend_constant(None, 1)}).with_row_index("id")
    for k in (1, 2):
        released = tirai.anonymize(real, "x", k=k, method=method).frame
        assert fits(real["x"], released["x"]).diagonal().all()
        found = tirai.audit.Attacker(real, released, key="id").linkage("x")
        assert found.rate == pytest.approx((1 / tirai.class_sizes(released, "x")).mean())


@pytest.mark.parametrize("method", ["local", "cells"])
def test_labels_of_mixed_levels_and_blanks_are_read_as_the_sets_that_they_are(method):
    random = np.random.default_rng(0)
    ladder = {f"v{n}": [f"g{n // 2}", f"h{n // 6}", "*"] for n in range(24)}
    cells = {name: random.choice(list(ladder), 300) for name in "xy"}
    real = pl.DataFrame(cells).with_row_index("row")
    real = real.with_columns(real["x"].scatter(range(3), None))
    quasi = dict.fromkeys("xy", tirai.Hierarchy.mapping(ladder))
    released = tirai.anonymize(real, quasi, k=3, method=method)

    def fits(value, label):
        is_blank = label is None and method == "cells"
        return is_blank or label in (value, "*", *ladder.get(value, ()))

    labels = released.frame.select("x", "y").rows()
    fitting = [sum(all(map(fits, row, each)) for each in labels) for row in real[:, 1:].rows()]
    attacker = tirai.audit.Attacker(real, released, columns=["x", "y"], key="row")
    assert attacker.linkage(["x", "y"]).rate == pytest.approx(np.mean(1 / np.array(fitting)))
