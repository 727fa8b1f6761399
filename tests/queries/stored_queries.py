"""Named queries with every operation and option that the first release allowed.

That release ran this file to write answers-1.sqlite: python stored_queries.py answers-1.sqlite
"""

import datetime as dt
import sys
import warnings
from decimal import Decimal

import polars as pl
import tirai

x, y, s, d, t = map(pl.col, "xysdt")
FRAME = pl.DataFrame(
    {
        "who": [1, 2],
        "x": [1, None],
        "y": [0.5, 2.0],
        "s": ["a", "2020-01-02"],
        "d": [dt.date(2020, 1, 31)] * 2,
        "t": [dt.datetime(2020, 1, 31, tzinfo=dt.UTC)] * 2,
    }
)


def calls(namespace, names, *arguments):
    return [getattr(namespace, name)(*arguments) for name in names.split()]


def expressions():
    with warnings.catch_warnings(action="ignore"):
        cuts = x.cut([1, 2.5]), y.cut([1], labels=["a", "é"], left_closed=True)
    return [
        *calls(x, "add sub mul truediv floordiv mod and_ or_ xor pow eq ne lt le gt ge", 2),
        *calls(y, "eq_missing ne_missing fill_null fill_nan log clip", 2.5),
        *calls(y, "abs sign floor ceil round exp log log1p sqrt cbrt neg is_null is_not_null"),
        *calls(y, "is_nan is_not_nan is_finite is_infinite"),
        *calls(pl, "sum_horizontal min_horizontal max_horizontal coalesce", x, y, 1),
        *calls(pl, "any_horizontal all_horizontal", x > 1, ~(y > 1)),
        *(y.round(2, "half_away_from_zero"), y.clip(None, float("inf")), y.clip(float("-inf"), 1)),
        *(x.is_between(1, 2, "left"), x.is_in([3, 1], nulls_equal=True), s.is_in({"b", "a"})),
        *(x.is_in(pl.Series([2, 5]).implode()), x.replace({1: 2}), x + pl.lit(1, pl.Int8)),
        *(x.replace_strict({1: "a"}, default=None), x * (pl.lit(2) + 1), x + pl.lit(1.5).cast(int)),
        *(pl.when(x > 1).then(float("nan")).when(y > 1).then(y), pl.lit("a"), pl.lit(None)),
        *(pl.lit(True), pl.lit(b"a"), pl.lit(Decimal("1.5")), pl.lit(dt.time(1)), pl.lit(2**70)),
        *(x.bin_intervals([1, 2], labels=False), x.bin_intervals([1], labels=["a", "b"]), *cuts),
        *(x.cast(pl.Float32), x.cast(pl.String), s.cast(pl.Enum(["a"]), strict=False)),
        *calls(s.str, "contains starts_with ends_with strip_chars strip_prefix strip_suffix", "a"),
        *calls(s.str, "to_lowercase to_uppercase len_chars len_bytes strip_chars"),
        *calls(s.str, "head tail", 2),
        *(s.str.contains(".", literal=True), s.str.extract("(.)(.)", 2), s.str.slice(1), s + s),
        *(pl.concat_str(s, s, separator="é", ignore_nulls=True), s.alias("other") == "a"),
        s.str.to_date("%Y-%m-%d", strict=False, exact=False) > pl.date(2020, 1, 1),
        s.str.to_datetime("%Y-%m-%d", strict=False, time_unit="ms", time_zone="UTC"),
        *calls(t.dt, "year quarter month week day weekday ordinal_day hour minute date"),
        *calls((d - dt.date(2020, 1, 1)).dt, "total_days total_hours total_minutes total_seconds"),
        *(d.dt.truncate("1mo"), d + pl.duration(days=3), d - dt.timedelta(1)),
        t > pl.datetime(2020, 1, 1, time_zone="UTC"),
        t > pl.lit(dt.datetime(2020, 1, 1)).dt.replace_time_zone("UTC"),
        d > pl.lit("2020-01-01").str.to_date(),
        d > pl.date(pl.lit(2019) + 1, 1, 1),
    ]


def answers(budget):
    table = tirai.private(FRAME, budget, person="who", max_groups="auto", max_rows=2)
    made = table.with_columns(**{f"c{at}": each for at, each in enumerate(expressions())})
    yield made.filter(x > 0, s="a").agg(tirai.count(), epsilon=1, name="expressions")
    joined = table.join(pl.DataFrame({"k": ["a"], "z": [1]}), left_on="s", right_on="k", how="left")
    bounded = [make("y", bounds=(0, 2)) for make in (tirai.sum, tirai.mean, tirai.variance)]
    others = tirai.count_people(), tirai.median("y", bounds=(0, 2)), tirai.histogram("y", [0, 1, 2])
    groups = joined.group_by("z", "s", keys={"z": [1], "s": ["a", "b"]})
    yield groups.agg(bounded, others, epsilon=1, confidence=0.9, name="statistics")
    yield table.group_by("s").agg(tirai.count(), epsilon=1, name="selected")


if __name__ == "__main__":
    print([each.rows() for each in answers(tirai.Budget(3, 1e-9, ledger=sys.argv[1]))])
