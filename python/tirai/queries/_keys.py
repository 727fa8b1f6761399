"""The keys of the groups that a query lists as public."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai._dp.rowwise import matching
from tirai._io.frames import Frame
from tirai._io.opening import collect

PublicKeys = Frame | Mapping[str, Iterable[Any]] | Iterable[Any]

MOST_KEYS = 10_000_000
# Enums and Booleans give their own keys, up to this many.
_MOST_LEVELS = 100_000


def public_keys(keys: PublicKeys | None, by: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
    """The groups as a frame of the types of `by`, or `None` where they are private."""
    if keys is None:
        levels = {name: _levels(dtype) for name, dtype in by.items()}
        if not 0 < math.prod(map(len, levels.values())) <= _MOST_LEVELS:
            return None
        keys = levels
    if isinstance(keys, Mapping):
        frame = _combinations([key_values(name, values) for name, values in keys.items()])
    elif (table := as_table(keys)) is not None:
        frame = table
    elif len(by) == 1:
        frame = key_values(next(iter(by)), keys).to_frame()
    else:
        raise InvalidType("keys for several columns must be a frame, or a dict of their values.")
    if not 1 <= frame.height <= MOST_KEYS:
        raise InvalidValue(f"keys must list 1 to {MOST_KEYS:,} groups.")
    return matching(frame, by)


def as_table(keys: object) -> pl.DataFrame | None:
    return collect(keys) if _is_table(keys) else None  # type: ignore[arg-type]


def _is_table(keys: object) -> bool:
    """Text is a path only if it looks like one, since it may be one key that lacks its list."""
    if isinstance(keys, str):
        return "." in keys or "/" in keys or Path(keys).is_dir()
    if hasattr(keys, "__arrow_c_stream__"):
        return getattr(keys, "ndim", 2) == 2 and not isinstance(keys, pl.Series)
    return isinstance(keys, pl.LazyFrame | os.PathLike)


def _levels(dtype: pl.DataType) -> list[Any]:
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    return [False, True] if dtype == pl.Boolean else []


def key_values(name: str, values: object) -> pl.Series:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidType(f"The keys of {name!r} must be a list, not {type(values).__name__}.")
    few = islice(values, MOST_KEYS + 1)
    try:
        return pl.Series(name, values if isinstance(values, pl.Series) else list(few))
    except (TypeError, ValueError, OverflowError, *POLARS_ERRORS) as error:
        raise InvalidType(f"The keys of {name!r} must be values of one type.") from error


def _combinations(columns: list[pl.Series]) -> pl.DataFrame:
    if not columns or math.prod(map(len, columns)) > MOST_KEYS:
        raise InvalidValue(f"keys must list 1 to {MOST_KEYS:,} groups.")
    frames = [column.to_frame() for column in columns]
    return reduce(lambda a, b: a.join(b, how="cross", maintain_order="left_right"), frames)
