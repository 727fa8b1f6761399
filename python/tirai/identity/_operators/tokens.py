"""Keyed tokens in the place of IDs. docs/reference/formats.md has their bytes and test vectors."""

from dataclasses import replace
from typing import overload

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import factorize, repeats_much
from tirai._columns.frames import select_columns
from tirai._columns.text import is_text
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.output import Where, open_sink
from tirai._io.select import Columns, Roles
from tirai.identity._operators.columns import replaced, required
from tirai.identity._operators.keys import Purpose, derive, require_domain

# The core spells these itself, which saves making their text.
FIT_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


@overload
def pseudonymize(
    frame: Frame, columns: Columns, *, key: bytes, domain: str, output: None = None
) -> pl.DataFrame: ...
@overload
def pseudonymize(
    frame: Frame, columns: Columns, *, key: bytes, domain: str, output: Where
) -> pl.LazyFrame: ...
def pseudonymize(
    frame: Frame, columns: Columns, *, key: bytes, domain: str, output: Where | None = None
) -> pl.DataFrame | pl.LazyFrame:
    """Replaces each ID in `columns` by a token: 128 bits of HMAC-SHA-256, as 32 hex digits.

    One `key` and `domain` give one ID the same token in every table, run and release of tirai,
    whether it is held as 7 or as "7". Without the key, tokens of two domains cannot be linked. Null
    and empty IDs become null. The result is still personal data, because the other columns are as
    they were.

    Args:
        frame: A table, or the path of one.
        columns: The columns to replace, as names or Polars expressions.
        key: The secret key, as `tirai.read_key` gives it.
        domain: What the IDs are for, such as "patient". Different domains cannot be linked.
        output: A file, a folder or a `tirai.Output`. The table is then written there in batches,
            and need not fit in memory.

    Returns:
        The table with tokens or, with an `output`, a LazyFrame that reads it.

    Raises:
        InvalidValue: A column is missing, or the key has fewer than 32 bytes.
        InvalidType: A column has a type that is no ID, such as floats.

    Examples:
        >>> ids = pl.DataFrame({"id": [7]})
        >>> tirai.pseudonymize(ids, "id", key=bytes(range(32)), domain="patient").item()
        'ccf5644d62ad00609ef5dd0971bd0d5d'
    """
    for_sink = output is not None
    # Workers are sent the key of this domain, and not the one that all domains come from.
    own_key = derive(key, "token", require_domain(domain))
    target, source = open_sink(output, frame), open_table(frame, asked=[columns])
    roles = Roles.of(source, {"columns": required(columns)})
    names, tags = list(source.schema), dict(zip(roles.tags[0], roles.names[0], strict=True))

    def with_tokens(part: pl.DataFrame) -> pl.DataFrame:
        ids = (part.get_column(tag).alias(name) for tag, name in tags.items())
        tokens = map(Tokens.derived(own_key), ids)
        return replaced(select_columns(part, names), tokens, for_sink=for_sink)

    schema = with_tokens(pl.DataFrame(schema=roles.source.schema)).schema
    if target is None:
        return roles.source.read().map(with_tokens).collect()
    target.require_fit(schema, rows=frame.height if isinstance(frame, pl.DataFrame) else 0)
    target = replace(target, from_text=source.origin.untyped)
    return target.write(roles.source.read().map(with_tokens), schema)


class Tokens:
    """The function from IDs to tokens for one key, purpose and domain."""

    def __init__(self, key: bytes, purpose: Purpose, domain: str) -> None:
        # It cannot be pickled, so no saved plan holds the key.
        self._tokenizer = _core.Tokenizer(derive(key, purpose, require_domain(domain)))

    @classmethod
    def derived(cls, key: bytes) -> "Tokens":
        """From the key of one purpose and domain."""
        tokens = cls.__new__(cls)
        tokens._tokenizer = _core.Tokenizer(key)
        return tokens

    def __call__(self, ids: pl.Series) -> pl.Series:
        spell_ids(ids.clear())  # A type is refused before any work.
        if repeats_much(ids):
            distinct = factorize([ids])
            return self._each(ids.gather(distinct.first_rows)).gather(distinct.group_ids)
        return self._each(ids)

    def _each(self, ids: pl.Series) -> pl.Series:
        return pl.Series(self._tokenizer.tokens(core_frames(ids))).alias(ids.name)


def core_frames(ids: pl.Series) -> list[pl.DataFrame]:
    """The IDs as the core takes them. Polars would copy a frame of several chunks into one."""
    cells = ids.cast(pl.Int64) if ids.dtype in FIT_INT64 else spell_ids(ids).cast(pl.Binary)
    return [chunk.to_frame("id") for chunk in cells.get_chunks()]


def spell_ids(ids: pl.Series) -> pl.Series:
    """The one spelling of an ID, which gives its token, code and date offset. Promised for good.

    It is String, or Binary if they are. Raises for a type whose values have no one spelling.
    """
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
