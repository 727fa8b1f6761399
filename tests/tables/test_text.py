import datetime as dt
import math
import re
import tomllib

import polars as pl
import pytest
from tirai._base.errors import OtherSpelling, front_end
from tirai._columns.text import infer_dtype, parse
from tirai._io.options import Options


def test_timestamps_may_lack_their_seconds_or_their_time():
    found = infer_dtype(pl.Series(["2020-01-02", "2020-01-02 03:04", "2020-01-02T03:04:05"]))
    clocks = [(), (3, 4), (3, 4, 5)]
    assert found.to_list() == [dt.datetime(2020, 1, 2, *clock) for clock in clocks]
    zoned = infer_dtype(pl.Series(["2020-01-02 03:04+01:00", "2020-01-02T02:04:00Z"]))
    assert zoned.to_list() == [dt.datetime(2020, 1, 2, 2, 4, tzinfo=dt.UTC)] * 2


def test_plain_numbers_and_codes_draw_no_warning():
    assert infer_dtype(pl.Series(["1.234", "8", "-inf"])).to_list() == [1.234, 8, -math.inf]
    for codes in (["02180", "02181"], ["1" * 20, "2"], ["5-9", "10-14"], ["10.0.0.1"], ["a, b"]):
        assert infer_dtype(pl.Series(codes)).to_list() == codes


@pytest.mark.parametrize("cell", ["(22.5)", "22.5-", "\u221222.5", "$22", "22%"])
def test_numbers_that_no_option_reads_are_not_silently_categories(cell):
    with pytest.warns(match="treated as categories"):
        assert infer_dtype(pl.Series(["1", cell])).dtype == pl.String


@pytest.mark.parametrize("dtype", [pl.Date(), pl.Datetime("us")])
def test_a_year_of_two_digits_is_not_one_of_the_first_century(dtype):
    found = parse(pl.Series(["31-01-20", "0031-01-20", "2031-01-20"]), dtype)
    assert found.dt.year().to_list() == [None, 31, 2031]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12,5", "1.200,25"], [12.5, 1200.25]),
        (["31/12/45", "30/01/99"], [dt.date(1945, 12, 31), dt.date(1999, 1, 30)]),
        (["31/12/2024", "2 March 2024"], [dt.date(2024, 12, 31), dt.date(2024, 3, 2)]),
    ],
)
def test_the_options_that_an_error_names_read_the_column(cells, expected):
    with pytest.raises(OtherSpelling, match=r"Pass read = \{ d") as raised, front_end("policy"):
        infer_dtype(column := pl.Series("x", cells))
    options = tomllib.loads(re.search(r"read = {.*?}", str(raised.value))[0])["read"]
    cured = Options(**options).normalized(column.to_frame(), ["x"])
    assert infer_dtype(cured["x"]).to_list() == expected
