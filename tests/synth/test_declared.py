"""Text that is read as the type of what is declared for it."""

import datetime as dt

import polars as pl
import pytest
from tirai._columns.declared_types import as_declared, read_as, unreadable_share

DAY, NOON = dt.date(2024, 3, 5), dt.datetime(2024, 3, 5, 12)
UTC_NOON = NOON.replace(tzinfo=dt.UTC)
STAMPS = ["2024-03-05T12:00:00", "2024-03-05 12:00", " 2024-03-05 12:00:00.000 "]
ZONED = ["2024-03-05T12:00:00Z", "2024-03-05 14:00+02:00", "2024-03-05T07:00:00-0500"]
NO_DATES = ["05/03/2024", "31-01-20", "2024-02-30", "2024-03-055", "+99999-01-01"]


@pytest.mark.parametrize(
    ("values", "bounds", "readable", "unreadable"),
    [
        ([0, 1], True, {"0.25": 0.25, " 1 ": 1.0, "2e-1": 0.2, "7": 7.0}, ["0,25", "1,000", "NA"]),
        ([1, 3], False, {"3": 3, "3.0": 3, " 1": 1, "9": 9}, ["2.5", "three", "1e99", "NaN"]),
        ([True, False], False, {"TRUE": True, "false ": False}, ["maybe"]),
        ([DAY, DAY], True, dict.fromkeys(["2024-03-05", *STAMPS, *ZONED], DAY), NO_DATES),
        ([NOON, NOON], True, dict.fromkeys([*STAMPS, *ZONED], NOON), NO_DATES),
        ([UTC_NOON, UTC_NOON], True, dict.fromkeys([*STAMPS, *ZONED], UTC_NOON), NO_DATES),
        (
            [dt.time(0), dt.time(9)],
            True,
            dict.fromkeys(["08:30", "08:30:00"], dt.time(8, 30)),
            ["8"],
        ),
    ],
)
def test_each_cell_is_read_alike_alone_and_among_others(values, bounds, readable, unreadable):
    expected = {text: (value, False) for text, value in readable.items()}
    expected |= dict.fromkeys(unreadable, (None, True)) | dict.fromkeys(
        [None, "", " "], (None, False)
    )
    dtypes = set()
    for texts in ([], list(expected), *([text] for text in expected)):
        found = as_declared(pl.Series("x", texts, pl.String), values, bounds=bounds)
        assert list(zip(*found, strict=True)) == [expected[text] for text in texts]
        dtypes.add((found.cells.name, found.cells.dtype))
    assert len(dtypes) == 1


def test_typed_cells_are_only_spelled_out_for_categories_of_text():
    numbers = pl.Series([1, 2])
    assert as_declared(numbers, ["1"], bounds=False).cells.to_list() == ["1", "2"]
    assert as_declared(numbers, [0.0, 9.5], bounds=True).cells.dtype == pl.Int64


def test_long_integers_stay_exact_beside_rounded_ones():
    found = read_as(pl.Series([str(2**60 + 1), "2.6"]), pl.Int64(), rounding=True)
    assert found.cells.to_list() == [2**60 + 1, 3]


def test_a_share_counts_only_beyond_the_margin_and_the_small_share():
    assert unreadable_share(300, 700, margin=100) == 0.3
    assert unreadable_share(300, 700, margin=290) is None
    assert unreadable_share(300, 70_000, margin=1) is None
    assert unreadable_share(90, -9000, margin=100) is None
