"""Masking: all but the ends of a value is overwritten."""

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_int
from tirai._columns.text import to_text
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.select import Columns
from tirai.identity._operators.columns import chosen, replaced


def mask(
    frame: Frame, columns: Columns, *, keep_start: int = 0, keep_end: int = 0, fill: str = "*"
) -> pl.DataFrame:
    """Overwrites each character with `fill`, but for the first `keep_start` and last `keep_end`.

    A value so short that it would show whole is overwritten whole. Nulls stay null. What is kept,
    and each value's length, can still single a person out.

    Args:
        frame: A table, or the path of one.
        columns: The columns to replace, as names or Polars expressions.
        keep_start: How many characters to show at the start.
        keep_end: How many to show at the end.
        fill: The character to write over the others.

    Returns:
        The table, with masked text in those columns.

    Raises:
        InvalidValue: A column is missing, or `fill` is not one character.

    Examples:
        >>> tirai.mask(pl.DataFrame({"phone": ["555-0142"]}), "phone", keep_end=2).item()
        '******42'
    """
    start = check_int("keep_start", keep_start, 0, 1000)
    end = check_int("keep_end", keep_end, 0, 1000)
    if not isinstance(fill, str) or len(fill) != 1 or not fill.isprintable():
        raise InvalidValue(f"fill must be one character, such as '*', not {fill!r}.")
    text = pl.first()
    length = text.str.len_chars().cast(pl.Int64)
    shows_ends = (length > start + end).cast(pl.Int64)
    head, tail = shows_ends * start, shows_ends * end
    masked = text.str.head(head).str.pad_end(length - tail, fill) + text.str.slice(length - tail)
    table = collect(frame, lambda empty: chosen(empty, columns), asked=[columns])
    return replaced(
        table, (to_text(c).to_frame().select(masked).to_series() for c in chosen(table, columns))
    )
