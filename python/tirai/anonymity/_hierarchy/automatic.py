"""Chooses a sensible hierarchy for a column from its name, type and values."""

import math
import warnings
from decimal import Decimal

import polars as pl

from tirai._base.arrays import Floats, np
from tirai._base.wording import option, render
from tirai._columns.headings import POSTCODE, is_code
from tirai._columns.text import infer_dtype, is_text, parse, to_text
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import DATE_PARTS, Common, Everything, to_floats

# Each level of a column of categories pools those with less than this share of the rows.
_RARE = (0.001, 0.01, 0.03, 0.1, 0.25)


def choose_hierarchy(values: pl.Series, rows: Floats, k: int) -> Hierarchy:
    """Takes the distinct values of a column, and how many rows hold each."""
    rows, values = rows[values.is_not_null().to_numpy()], values.drop_nulls()
    typed = infer_dtype(values, strict=not is_code(values.name))
    if len(values) > 1 and (width := _code_width(values, typed)):
        return Hierarchy.prefixes(width)
    if typed.dtype in (pl.Date, pl.Datetime):
        return Hierarchy.dates(*DATE_PARTS[0 if typed.dtype == pl.Datetime else 2 :])
    if typed.dtype.is_numeric() and (widths := _widths(typed)):
        return _ending_in_halves(typed, widths)

    warn_of_strays(values)
    table = pl.DataFrame({"value": to_text(values), "rows": rows})
    ranked = table.sort("rows", "value", descending=[True, False])["value"]
    kept = {int((rows >= max(k, share * rows.sum())).sum()) for share in _RARE}
    counts = sorted((count for count in kept if 0 < count < len(values) - 1), reverse=True)
    return Hierarchy((*(Common(ranked[:count].to_list()) for count in counts), Everything()))


def holds_quantities(values: pl.Series) -> bool:
    """Whether the distinct values of a text column are numbers or dates, but for a few words."""
    text = values.drop_nulls()
    read = max(parse(text, pl.Float64()).count(), parse(text.str.head(10), pl.Date()).count())
    return not is_code(values.name) and read >= len(text) / 2


def warn_of_strays(values: pl.Series) -> None:
    """Takes the distinct values of a column that is about to be treated as categories."""
    if is_text(values.dtype) and len(values := values.drop_nulls()) >= 10:
        strays = min(parse(values, dtype).null_count() for dtype in (pl.Float64(), pl.Date()))
        if 0 < strays <= len(values) / 10:
            warnings.warn(
                f"Column {values.name!r} is treated as categories, as {strays} of its "
                f"{len(values):,} values are not numbers or dates like the rest. Make those null, "
                f"in a file by {render(option(null=...))}, to get ranges.",
                stacklevel=2,
            )


def _code_width(values: pl.Series, typed: pl.Series) -> int:
    """The length of the values if they are codes whose first characters say most, or else 0."""
    if not (is_text(values.dtype) or values.dtype.is_integer()):
        return 0
    named = POSTCODE.search(values.name)
    if not named and not is_text(typed.dtype):
        return 0
    text = to_text(values)
    lengths = text.str.len_chars().to_numpy()
    patterned = lengths.min() == lengths.max() and text.str.contains(r"^[A-Z]*\d[\dA-Z .-]*$").all()
    return int(lengths.max()) if (named or patterned) and lengths.max() <= 12 else 0


def _widths(numbers: pl.Series) -> list[Decimal]:
    """Round widths, each a multiple of the last, from about 200 bands to two."""
    points = numbers.cast(pl.Float64).to_numpy()
    points = points[np.isfinite(points)]
    span = float(points.max()) - float(points.min()) if len(points) else 0
    if not 1e-12 < span < 1e24:
        return []
    # A few far outliers must not make the finest bands coarse.
    body = max(float(np.subtract(*np.quantile(points, [0.9, 0.1]))), span / 1e4)
    width = Decimal(10) ** math.ceil(math.log10(body / 200))
    if numbers.dtype.is_integer() and width <= 1:
        width = Decimal(5 if span > 20 else 2)
    widths = []
    while width < span:
        widths.append(width)
        is_power_of_ten = width.normalize().as_tuple().digits == (1,)
        width *= 5 if is_power_of_ten and span / float(width) > 16 else 2
    return widths


def _ending_in_halves(numbers: pl.Series, widths: list[Decimal]) -> Hierarchy:
    """Replaces the widths that are too coarse to halve the values, as 20 and 40 are for 0 to 99.

    Their place is taken by cuts into halves, quarters and so on, at edges of the last width left.
    """
    points = np.sort(to_floats(numbers).to_numpy())
    points = points[np.isfinite(points)]
    found = [_inner_edges(points, width) for width in widths]
    misses = [np.abs(shares - 0.5).min(initial=1) for _, shares in found]
    for kept in range(len(widths), 1, -1):
        # A width will not do if it is far from halving the values, or a finer one is much nearer.
        if misses[kept - 1] >= min(0.1, min(misses[1:]) + 0.05):
            continue
        edges, shares = found[kept - 1]
        if len(edges) == 1:
            return Hierarchy.bands(*widths[:kept])
        cuts = [
            [edges[np.abs(shares - part / parts).argmin()] for part in range(1, parts)]
            for parts in (32, 16, 8, 4, 2)
            if parts == 2 or 2 * parts <= len(edges) + 1
        ]
        *finer, halves, whole = levels_of(Hierarchy.bands(*widths[:kept], *cuts))
        # Where a width gives the same halves, their labels can name both ends.
        if 0 <= points[0] < (middle := cuts[-1][0]) / 2 and points[-1] < 2 * middle:
            halves = levels_of(Hierarchy.bands(middle))[0]
        return Hierarchy((*finer, halves, whole))
    return Hierarchy.bands(*widths)


def _inner_edges(points: Floats, width: Decimal) -> tuple[list[Decimal], Floats]:
    """Where each band with values starts, but for the first, and the share of values below it."""
    bands, below = np.unique(np.floor(points / float(width)), return_index=True)
    return [int(band) * width for band in bands[1:]], below[1:] / len(points)
