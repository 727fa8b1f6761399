"""Spans as a frame of `row`, `start` and `end`, which count bytes, and their way to the core."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Of spans with the same extent, the one of least `rank` gives the kind.
SPANS = pl.Schema(
    {
        "row": pl.UInt32(),
        "start": pl.UInt32(),
        "end": pl.UInt32(),
        "kind": pl.Categorical(),
        "score": pl.Float64(),
        "rank": pl.UInt32(),
    }
)
# Places that are comparable across rows.
_FROM, _TO = (pl.col("row").cast(pl.Int64) * 2**32 + pl.col(edge) for edge in ("start", "end"))


def for_core(text: pl.Series) -> pl.DataFrame:
    return text.rechunk().to_frame("text")


def places(spans: pl.DataFrame) -> list[NDArray[np.uint32]]:
    return [spans[name].to_numpy() for name in ("row", "start", "end")]


def spans_from_core(found: Sequence[NDArray[np.uint32]]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(("row", "start", "end", "source"), found, strict=True)))


def text_from_core(chunks: Iterable[Any]) -> pl.Series:
    return pl.concat([pl.Series(chunk) for chunk in chunks], rechunk=False)


def by_source(values: Sequence[object], dtype: Any) -> pl.Expr:
    """For each span, the one of `values` that belongs to its source."""
    return pl.lit(pl.Series(values, dtype=dtype)).gather(pl.col("source"))


def excerpts(text: pl.Series, spans: pl.DataFrame) -> pl.Series:
    cells = pl.lit(text.cast(pl.Binary)).gather(pl.col("row"))
    cut = cells.bin.slice(pl.col("start"), pl.col("end") - pl.col("start"))
    return spans.select(cut.cast(pl.String)).to_series()


def in_order(spans: pl.DataFrame) -> pl.DataFrame:
    """By their starts, and each before the spans that it holds."""
    return spans.sort(_FROM, pl.col("rank") - pl.col("end").cast(pl.Int64) * 2**31)


def is_inside(outer: pl.Expr) -> pl.Expr:
    """Whether each span, of some that are `in_order`, lies in an earlier one that is `outer`."""
    return (_TO * outer).cum_max().shift(fill_value=0) >= _TO


def overlaps(outer: pl.Expr) -> pl.Expr:
    """Whether each span, of some that are `in_order`, is `outer` or overlaps one that is."""
    next_start = pl.when(outer).then(_FROM).fill_null(strategy="backward")
    return ((_TO * outer).cum_max() > _FROM) | (next_start < _TO).fill_null(False)


def clipped(text: pl.Series, spans: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The spans without those of their ends that lie in `others`, and the marks beside those."""
    others = merged(in_order(others.filter(pl.col("row").is_in(spans["row"].implode()))))
    if others.is_empty():
        return spans
    begins, ends = (pl.lit(each) for each in others.select(a=_FROM, b=_TO))
    start, end = pl.col("start"), pl.col("end")

    def over(place: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """The edges of the other span that holds the byte at `place`, or nulls."""
        at = ends.search_sorted(place, side="right").clip(upper_bound=others.height - 1)
        holds = place.is_between(begins.gather(at), ends.gather(at), closed="left")
        return pl.when(holds).then(begins.gather(at)), pl.when(holds).then(ends.gather(at))

    front, back = over(_FROM)[1] - _FROM, _TO - over(_TO - 1)[0]
    cut = spans.with_columns(front=front, back=back).with_columns(
        start=start + pl.col("front").fill_null(0), end=end - pl.col("back").fill_null(0)
    )
    cut = cut.filter(start < end)
    left = pl.lit(excerpts(text, cut))
    lead, trail = (left.str.extract(gap).str.len_bytes() for gap in (r"^(\W*)", r"(\W*)$"))
    cut = cut.with_columns(
        start=start + lead * pl.col("front").is_not_null(),
        end=end - trail * pl.col("back").is_not_null(),
    )
    return cut.filter(start < end).select(SPANS.names()).cast(SPANS)


def merged(spans: pl.DataFrame) -> pl.DataFrame:
    """One span for each set that overlaps, with the kind of its longest and its highest score.

    The spans must be `in_order`.
    """
    begins = _TO.cum_max().shift(fill_value=0) <= _FROM
    sets = spans.group_by(begins.cum_sum().set_sorted().alias("set"), maintain_order=True)
    longest = (pl.col("end") - pl.col("start")).arg_max()
    firsts, highest = pl.col("row", "start").first(), pl.col("end", "score").max()
    return sets.agg(firsts, highest, pl.col("kind", "rank").get(longest)).select(SPANS.names())
