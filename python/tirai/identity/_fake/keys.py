"""Replaces keys in their own type, by the core's permutations of integers and of text."""

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text
from tirai.identity._operators.tokens import FIT_INT64, core_frames

_GROUPS = "^(.{8})(.{4})(.{4})(.{4})(.{12})$"


def replace_keys(keys: pl.Series, core: _core.FakeKeys, max_length: int) -> pl.Series:
    """An integer, its digits as text, a UUID and its 16 bytes each get the same replacement."""
    dtype = keys.dtype
    if isinstance(dtype, pl.BaseExtension):
        return replace_keys(keys.ext.storage(), core, max_length).ext.to(dtype)
    if dtype == pl.Null:
        return keys
    if dtype == pl.Binary:
        return _replace_uuids(keys, core)
    if is_text(dtype):
        return _replace_text(keys.cast(pl.String), core, max_length)
    if dtype.is_integer():
        replace = core.integers if dtype in FIT_INT64 else core.texts
        new, greatest = pl.Series(replace(core_frames(keys))), keys.upper_bound()
    elif isinstance(dtype, pl.Decimal) and dtype.scale == 0 and (dtype.precision or 0) >= 3:
        new = pl.Series(core.texts(core_frames(keys)))
        greatest = pl.Series(["9" * (dtype.precision or 0)]).cast(dtype)
    else:
        raise InvalidType(
            f"Column {keys.name!r} has the type {dtype}, but a key must be an integer, a UUID or "
            "text. Cast it to one of those."
        )
    return _wrapped(new, keys == greatest).cast(dtype)


def _wrapped(new: pl.Series, is_greatest: pl.Series) -> pl.Series:
    """The greatest key of a type would be replaced past it. It takes 0, which no other key does."""
    if not is_greatest.any():
        return new
    return new.scatter(is_greatest.arg_true(), pl.Series([0]).cast(new.dtype))


def _replace_text(keys: pl.Series, core: _core.FakeKeys, max_length: int) -> pl.Series:
    new = pl.Series(core.texts(core_frames(keys)))
    if _longest(new) <= max_length:
        return new
    new = _wrapped(new, keys == "9" * max_length)
    if _longest(new) > max_length:
        raise InvalidValue(
            f"A replaced key of {keys.name!r} is longer than max_length {max_length}. Text keeps "
            "its length, and a number can take three digits. Raise max_length."
        )
    return new


def _longest(text: pl.Series) -> int:
    return text.to_frame().select(pl.first().str.len_bytes().max()).item() or 0


def _replace_uuids(keys: pl.Series, core: _core.FakeKeys) -> pl.Series:
    if not (keys.bin.size() == 16).all():
        raise InvalidValue(
            f"Column {keys.name!r} has binary keys that are not the 16 bytes of a UUID. Encode "
            "them as text first."
        )
    text = keys.bin.encode("hex").str.replace(_GROUPS, "$1-$2-$3-$4-$5")
    new = pl.Series(core.texts(core_frames(text)))
    return new.str.replace_all("-", "", literal=True).str.decode("hex")
