"""No expression looks across rows, and no private value decides whether one raises."""

import contextlib
import datetime as dt
import functools
import itertools
import operator
from decimal import Decimal

import polars as pl
import pytest
import tirai
from polars.testing import assert_series_equal
from tirai._dp.rowwise._operations import FROM_POLARS
from tirai._engine.create import from_frame
from tirai.queries._relations import PERSON

x, y, s, d = map(pl.col, "xysd")
FRAME = pl.DataFrame(
    {
        "x": [1, 2, None],
        "y": [0.5, 2.0, 3.0],
        "s": ["a", "2020-01-02", None],
        "d": [dt.date(2020, 1, 31), dt.date(1999, 12, 1), None],
        "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
        "level": pl.Series(["a", "b", "a"], dtype=pl.Enum(["a", "b"])),
        "named": pl.Series(["a", "b", "a"], dtype=pl.Categorical(pl.Categories("named"))),
        "money": [Decimal("1.5")] * 3,
    }
)

REFUSED = {
    "a mean": x > x.mean(),
    "a window": x.sum().over("s"),
    "a shift": x.shift(),
    "a shift in a branch": pl.when(x > 0).then(x.shift()).otherwise(0),
    "a Python function": x.map_elements(abs, return_dtype=pl.Int64),
    "a rank": x.rank(),
    "a running sum": x.cum_sum(),
    "the length": pl.len(),
    "a row number": pl.int_range(pl.len()),
    "a filter": x.filter(x > 0),
    "a sort": x.sort(),
    "a duplicate": x.is_duplicated(),
    "a forward fill": x.fill_null(strategy="forward"),
    "membership in a column": x.is_in(x.implode()),
    "a Series": x + pl.Series([1, 2, 3]),
    "a selector": pl.all(),
    "bins between the extremes": x.bin_intervals(2, labels=False),
    "noise without a budget": x.tirai.laplace(epsilon=1, sensitivity=1),
    "a strict cast": x.cast(pl.Int8),
    "a strict parse": s.cast(pl.Float64),
    "a dictionary's codes": pl.col("kind").to_physical(),
    "a dictionary's codes by a cast": pl.col("kind").cast(pl.UInt32, strict=False),
    "a cast to Categorical": s.cast(pl.Categorical),
    "a strict date": s.str.to_date("%Y-%m-%d"),
    "a guessed format": s.str.to_date(strict=False),
    "a pattern from a cell": s.str.contains(s),
    "a power that may be negative": x**x,
    "a power that rounds otherwise in a lone row": y**y,
    "a cast that wraps, but keeps the sorted flag": x.cast(pl.Int8, wrap_numerical=True),
    "a date between times": d.is_between(dt.datetime(2000, 1, 1), dt.datetime(2030, 1, 1)),
    "a time between dates from cells": pl.lit(dt.datetime(2000, 1, 1)).is_between(d, d),
    "the order of a named dictionary": pl.col("named") < pl.col("named"),
    "limits from cells": x.clip(y, 5),
    "a mapping without a default": x.replace_strict({1: 2}),
    "Decimal arithmetic": pl.col("money") * 2,
    "an Enum against cells": pl.col("level") < s,
    "a date as text": pl.when(x > 1).then(d).otherwise(s),
    "a date from cells": pl.date(x, 1, 1),
    "a date range": pl.date_ranges(d, d),
    "a local time that may not exist": d.cast(pl.Datetime).dt.replace_time_zone("Europe/Rome"),
    "a date in nanoseconds": d.cast(pl.Datetime("ns")),
    "an offset from cells": d.dt.offset_by(s),
    "an expression that is too deep": sum([x] * 400),
    "an expression that is too large": functools.reduce(lambda e, _: e + e, range(60), x),
    "a bad pattern that no row reaches": pl.when(x > 9).then(
        s.str.extract("(z)").str.contains("(")
    ),
    "a negative filler for the widest unsigned type": x.cast(pl.UInt64, strict=False).fill_null(-1),
    "a missing level": pl.col("level").fill_null("z"),
    "a missing column": pl.col("z"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unsafe_expression_is_refused_whatever_the_rows(name):
    budget = tirai.Budget(1)
    messages = set()
    for frame in (FRAME, FRAME[:0]):
        table = tirai.private(frame, budget)
        with pytest.raises(tirai.TiraiError) as refusal:
            table.with_columns(z=REFUSED[name])
        with pytest.raises(tirai.TiraiError):
            table.filter(REFUSED[name].is_null())
        messages.add(str(refusal.value))
    assert len(messages) == 1


def made(source, rows):
    return source.transform(
        {"": from_frame(rows.with_columns(pl.lit(0).alias(PERSON)))}, ["z"]
    ).collect()["z"]


def evaluate(frame, expression):
    """What a query would aggregate."""
    source = tirai.private(frame, tirai.Budget(1)).with_columns(z=expression)._source
    found = made(source, frame)
    assert found.dtype == source.schema["z"]
    return found


@pytest.mark.parametrize(
    "expression",
    [
        (x // 10 * 10).cast(pl.Float64) / y,
        pl.when(x > 1).then(pl.lit("many")).when(x == 1).then(s).otherwise(None),
        y.clip(1, float("inf")).fill_nan(0).log().round(2),
        (y < float("inf")) & x.is_between(1, 1) | ~s.str.contains("^a"),
        pl.col("kind").is_in(["a", "z"]) & (pl.col("kind") != "q") & (pl.col("level") < "b"),
        s.str.to_date("%Y-%m-%d", strict=False) > pl.date(2020, 1, 1),
        (dt.date(2024, 1, 1) - d).dt.total_days() // 365,
        d.dt.truncate("1mo") + pl.duration(days=3),
        pl.col("money").cast(pl.Float64) * 2,
        x.replace_strict({1: "one"}, default="other") + s.str.slice(0, 2),
        x.bin_intervals([2], labels=["low", "high"]),
        s.cast(pl.Enum(["a"]), strict=False),
        x.is_in(pl.Series([2, 5]).implode()),
        pl.lit(1),
        (d + dt.timedelta(1)).dt.year(),
        d.cast(pl.Datetime).dt.convert_time_zone("Asia/Jakarta").dt.truncate("1mo").dt.hour(),
        d.dt.offset_by("1mo").dt.strftime("%Y-%m"),
        pl.coalesce(pl.when(x > 1).then(float("nan")), float("-inf"), float("inf")),
        pl.lit(float("inf"), pl.Float32) * y,
        d > pl.date(pl.lit(2019) + 1, 1, 1),
        pl.col("named").is_in(["a", "z"]) & (pl.col("named").cast(pl.String) < "b"),
        d.is_between(dt.date(2000, 1, 1), dt.date(2030, 1, 1)),
        (y / 2).abs() - y / 2 + (2 - y / 2).alias("inner") * (y / 2),
        pl.when(y / 2 > 1).then(float("inf")).otherwise(float("-inf")),
        (y + 0.1).is_in([0.1 + 0.5, 0.30000000000000004]),
        (y.cast(pl.Float32) * 2).clip(float("-inf"), 5),
        x.cast(pl.Float32) / 4 + (x > 1) / 2,
    ],
    ids=lambda expression: str(expression)[:40],
)
def test_an_allowed_expression_means_what_it_does_in_polars(expression):
    assert_series_equal(evaluate(FRAME, expression), FRAME.with_columns(z=expression)["z"])


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        (y // 49, 49.0, 1.0),
        (y % 49, 49.0, 0.0),
        (y / 49, 49, 1.0),
        (y / pl.col("constant"), 49.0, 1.0),
        (y / pl.when(x == 1).then(49).otherwise(3), 49.0, 1.0),
        (1 / (y + 0), -0.0, float("inf")),
        (1 / (0 - y), 0.0, float("inf")),
        (1 / pl.sum_horizontal(y, 0), -0.0, float("inf")),
    ],
    ids=str,
)
def test_a_row_rounds_alike_whether_or_not_it_is_alone(rich, expression, value, expected):
    for chosen in ([1], [1, 1], [1, 0, 0], [1, 1, 0]):
        frame = pl.DataFrame({"x": chosen, "y": [value] * len(chosen)}).with_columns(constant=49.0)
        branch = pl.when(x == 1).then(expression)
        assert evaluate(frame, branch).drop_nulls().to_list() == [expected] * sum(chosen)
        table = tirai.private(pl.concat([frame, frame[:1]], rechunk=False), rich)
        found = table.filter(branch == expected).agg(tirai.count(), epsilon=1e12)
        assert found["count"].item() == sum(chosen) + 1


@pytest.mark.parametrize(
    "divisor", [pl.when(x.is_null()).then(49).otherwise(x), pl.coalesce(x, 49)]
)
def test_one_row_does_not_decide_how_all_others_round(rich, divisor):
    frame = pl.DataFrame({"x": [None] * 1000 + [3.0], "y": [49.0] * 1001})
    for rows in (frame, frame[:1000]):
        table = tirai.private(rows, rich).with_columns(z=divisor)
        for ratio in (y / divisor, y / pl.col("z")):
            assert table.filter(ratio == 1).agg(tirai.count(), epsilon=1e12)["count"][0] == 1000


def test_a_column_keeps_the_name_that_polars_gives_it():
    made = [2 / y, (x / 2).alias("half"), y + 1]
    table = tirai.private(FRAME, tirai.Budget(1)).with_columns(made)
    assert table.schema == FRAME.with_columns(made).schema


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_infinite_break_is_refused_by_name():
    with pytest.raises(tirai.TiraiError, match="not finite"):
        evaluate(FRAME, y.cut([1, float("inf")]))


def integers(dtype):
    least, most = pl.select(a=dtype.min(), b=dtype.max()).row(0)
    return pl.Series([1, 0, least, most, -1 if least else 2, None], dtype=dtype)


FLOATS = pl.Series([1, 0, -1e308, float("inf"), float("nan"), None], dtype=pl.Float64)
WORDS = pl.Series(["1", "", "(", "é漢\0", "+262142-12-31", None])
NUMBERS = [
    *map(integers, (pl.Int8, pl.UInt64, pl.Int128)),
    *(FLOATS.cast(pl.Float32), integers(pl.Int8).cast(pl.Boolean)),
    pl.Series(["1", "0", "9" * 36, "-" + "9" * 36, "0.01", None]).cast(pl.Decimal(38, 2)),
]
TEXTS = [WORDS, WORDS.cast(pl.Categorical), WORDS.cast(pl.Enum(["1", "("]), strict=False)]
MOMENTS = [
    integers(pl.Int32).cast(pl.Date),
    *(
        integers(pl.Int64).cast(dtype)
        for dtype in (pl.Datetime("ns"), pl.Datetime("ms", "America/Sao_Paulo"), pl.Duration("ms"))
    ),
]


def calls(namespace, names, *arguments):
    return [getattr(namespace, name)(*arguments) for name in names.split()]


ON_NUMBERS = [
    *(-x, ~x, x**99, x**-0.5, 2.0**x, x // -1, x % -1, x // 0, 5 % x, x > 2**70, x == -1),
    *calls(x, "abs sign floor ceil round exp log log1p sqrt cbrt"),
    *calls(x, "is_nan is_not_nan is_finite is_infinite is_null is_not_null"),
    *(x.is_in([1, -1]), x.is_in([1.5]), x.fill_null(-1), x.fill_null(300), x.clip(5, 1)),
    *(x.replace({1: -2}), x.replace_strict({0: 2**63}, default=-1), x.is_between(-1, 1e300)),
    *(x.replace_strict({0: 2**40}, default=-1), x.bin_intervals([1, 2], labels=False)),
    pl.sum_horizontal(x, -1),
    *(x | y, x ^ y, pl.any_horizontal(x, y), pl.all_horizontal(x, y), pl.min_horizontal(x, y)),
]
ON_TEXTS = [
    *(x == "q", x < "(", x.is_in(["1", "q"]), x.fill_null("1"), x.replace({"(": "b"})),
    *calls(x.str, "contains starts_with ends_with strip_chars strip_prefix strip_suffix", "é"),
    *calls(x.str, "to_lowercase to_uppercase len_chars len_bytes"),
    *calls(x.str, "strip_chars_start strip_chars_end"),
    *(x.str.extract("(.)"), x.str.slice(-7, 2), x.str.head(-3), x.str.tail(1)),
    x.str.to_date("%Y-%m-%d", strict=False),
    x.str.to_datetime("%Y-%m-%d", strict=False, time_unit="ns"),
    *(pl.concat_str(x, y), x != y, x <= y, x >= y, x.eq_missing(y), x.ne_missing(y)),
]
ON_MOMENTS = [
    *(x > dt.date(2020, 1, 1), x < dt.datetime(1, 1, 1), x + dt.timedelta(9), x > dt.timedelta(9)),
    *(x.is_in([dt.date(2020, 1, 1)]), x.fill_null(dt.date(2020, 1, 1)), pl.coalesce(x, y)),
    *calls(x.dt, "year quarter month week day weekday ordinal_day hour minute date"),
    *(x.dt.iso_year(), x.dt.second(), x.dt.strftime("%Y %B"), x.dt.epoch("us")),
    *(x.dt.offset_by("-9999y"), x.dt.offset_by("9999y").dt.year(), x.dt.truncate("1h")),
    *(x.cast(dtype) for dtype in (pl.Date, pl.Datetime("us"), pl.Datetime("ns"))),
    x.dt.convert_time_zone("Pacific/Apia").dt.truncate("1d").dt.day(),
    x.dt.replace_time_zone("Europe/Rome", ambiguous="latest", non_existent="null"),
    *calls(x.dt, "total_days total_hours total_minutes total_seconds"),
    *(x.dt.truncate("1y"), x.dt.truncate("1w")),
]
CASTS = [
    x.cast(dtype, strict=strict)
    for dtype in (pl.Int64, pl.Float32, pl.String, TEXTS[2].dtype)
    for strict in (True, False)
]
BINARY = [
    *calls(operator, "add sub mul truediv floordiv mod pow eq lt and_", x, y),
    *(x.fill_null(y), pl.when(x.is_null()).then(y).otherwise(x), pl.max_horizontal(x, y)),
    *(pl.sum_horizontal(x, y), x.is_between(y, y)),
]


def survive(frame, expressions):
    """Runs those that are allowed, on all rows and on the first alone. Gives their texts."""
    table, allowed = tirai.private(frame, tirai.Budget(1)), []
    for expression in expressions:
        with contextlib.suppress(tirai.TiraiError):
            allowed.append(table.with_columns(z=expression)._source)
    for source in allowed:
        whole, first = (made(source, rows) for rows in (frame, frame[:1]))
        assert whole[:1].equals(first)
        assert whole.dtype == source.schema["z"]
    return [source.relation.steps[0].text() for source in allowed]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nothing_that_is_allowed_fails_on_an_awkward_value():
    texts = []
    families = (NUMBERS, [*ON_NUMBERS, x.cut([1])]), (TEXTS, ON_TEXTS), (MOMENTS, ON_MOMENTS)
    for family, expressions in families:
        for values in family:
            texts += survive(
                pl.DataFrame({"x": values, "y": values.reverse()}), expressions + CASTS
            )
        for left, right in itertools.combinations_with_replacement(family, 2):
            texts += survive(left.to_frame("x").join(right.to_frame("y"), how="cross"), BINARY)
    untried = [name for name in FROM_POLARS if f"{name}(" not in " ".join(texts)]
    assert not untried


def test_no_operation_on_floats_depends_on_how_polars_holds_an_operand():
    values = [49.0, 1.1, 7.0, 0.5, 0.0, -0.0, float("-inf"), float("nan"), None]
    for one, many in ("xy", "yx"):
        frames = [
            pl.DataFrame({many: values}).with_columns(pl.lit(value, pl.Float64).alias(one))
            for value in values
        ]
        arrays = pl.DataFrame(pl.concat(frames).to_dict(as_series=False))
        table = tirai.private(arrays, tirai.Budget(1))
        for expression in [*BINARY, x.log(y), pl.min_horizontal(x, y)]:
            try:
                source = table.with_columns(z=expression)._source
            except tirai.TiraiError:
                continue
            whole, *parts = (made(source, rows) for rows in (arrays, *frames))
            assert repr(whole.to_list()) == repr(pl.concat(parts).to_list()), expression


def test_an_option_that_a_later_polars_adds_is_refused(monkeypatch):
    serialize = type(x.meta).serialize

    def with_option(meta, **how):
        return serialize(meta, **how).replace('"decimals":2', '"decimals":2,"over_all_rows":true')

    monkeypatch.setattr(type(x.meta), "serialize", with_option)
    with pytest.raises(tirai.InvalidValue, match="over_all_rows"):
        evaluate(FRAME, y.round(2))


@pytest.mark.parametrize("every", ["1d", "1h", "15m", "1mo"])
def test_truncating_in_a_zone_survives_the_changes_of_its_clocks(every):
    # There, midnight of 4 November 2018 did not exist, and 23:00 on 16 February 2019 came twice.
    starts = dt.datetime(2018, 11, 3), dt.datetime(2019, 2, 16)
    utc = [start + dt.timedelta(minutes=35 * step) for start in starts for step in range(90)]
    times = (
        pl.Series("t", utc).dt.replace_time_zone("UTC").dt.convert_time_zone("America/Sao_Paulo")
    )
    found = evaluate(times.to_frame(), pl.col("t").dt.truncate(every))
    assert (found <= times).all()
    clock = times.dt.replace_time_zone(None).dt.truncate(every)
    skipped = clock == dt.datetime(2018, 11, 4)
    assert (
        found.dt.replace_time_zone(None) == clock + skipped.cast(int) * dt.timedelta(hours=1)
    ).all()
