"""The one spelling of an ID, from which its token, code and date offset come. Promised for good."""

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text


def spell_ids(ids: pl.Series) -> pl.Series:
    """As String, or Binary if they are. Raises for a type whose values have no one spelling."""
    dtype = ids.dtype
    if dtype == pl.Binary:
        return ids
    if is_text(dtype) or dtype.is_integer() or dtype == pl.Null:
        return ids.cast(pl.String)
    if isinstance(dtype, pl.Decimal):
        text = ids.cast(pl.String)
        return text.str.strip_chars_end("0").str.strip_suffix(".") if dtype.scale else text
    if dtype == pl.Date:
        days = ids.to_physical()
        if not days.is_between(-719_162, 2_932_896).all():
            raise InvalidValue(
                f"Column {ids.name!r} has a date outside the years 1 to 9999. Set it to null."
            )
        return ids.dt.to_string("%Y-%m-%d")
    if dtype.is_float():
        raise InvalidType(
            f"Column {ids.name!r} holds floats, which lose the digits of long IDs and spell 7 as "
            "7.0. Read it as text or as integers."
        )
    raise InvalidType(
        f"Column {ids.name!r} has the type {dtype}, which has no single spelling as an ID. "
        "Turn it into a string first."
    )
