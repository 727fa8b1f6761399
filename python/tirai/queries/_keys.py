"""Public tables that private rows are matched with: the keys of groups, and the sides of joins."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.serialize import dump_dtype, dump_values, load_values
from tirai._base.validate import require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, require_flat
from tirai._io.frames import Frame, collect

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
        frame = _combinations([_series(name, values) for name, values in keys.items()])
    elif isinstance(keys, pl.LazyFrame) or (
        hasattr(keys, "__arrow_c_stream__")
        and getattr(keys, "ndim", 2) == 2
        and not isinstance(keys, pl.Series)
    ):
        frame = collect(keys)  # type: ignore[arg-type]
    elif len(by) == 1:
        frame = _series(next(iter(by)), keys).to_frame()
    else:
        raise InvalidType("keys for several columns must be a frame, or a dict of their values.")
    if not 1 <= frame.height <= MOST_KEYS:
        raise InvalidValue(f"keys must list 1 to {MOST_KEYS:,} groups.")
    return matching(frame, by)


def _levels(dtype: pl.DataType) -> list[Any]:
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    return [False, True] if dtype == pl.Boolean else []


def _series(name: str, values: object) -> pl.Series:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidType(f"The keys of {name!r} must be a list, not {type(values).__name__}.")
    few = islice(values, MOST_KEYS + 1)
    try:
        return pl.Series(name, values if isinstance(values, pl.Series) else list(few))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InvalidType(f"The keys of {name!r} must be values of one type.") from error


def _combinations(columns: list[pl.Series]) -> pl.DataFrame:
    if not columns or math.prod(map(len, columns)) > MOST_KEYS:
        raise InvalidValue(f"keys must list 1 to {MOST_KEYS:,} groups.")
    frames = [column.to_frame() for column in columns]
    return reduce(lambda a, b: a.join(b, how="cross", maintain_order="left_right"), frames)


def matching(public: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Those columns in the private columns' types. No two of their rows may be equal."""
    for name in dtypes:
        require_column(name, public.columns)
    columns = [_as(require_flat(public[name]), dtype) for name, dtype in dtypes.items()]
    if len(factorize(columns).first_rows) < public.height:
        raise InvalidValue(
            "Public keys must be unique, or one row would count twice. Use .unique() on them."
        )
    return frame_from_series(columns)


def _as(public: pl.Series, dtype: pl.DataType) -> pl.Series:
    """It is always the public side that is cast: a private value must never fail a cast."""
    try:
        cast = public.cast(dtype)
        if public.dtype in (dtype, pl.Null) or cast.cast(public.dtype).equals(public):
            return cast
    except pl.exceptions.PolarsError:
        pass
    raise InvalidType(
        f"The public values of {public.name!r} do not all fit the private column's type, {dtype}."
    )


def published(keys: pl.Series) -> pl.Series:
    """Only the values: no dictionary, and no buffer of the private table."""
    dtype = pl.String() if isinstance(keys.dtype, pl.Categorical) else keys.dtype
    return load_values(dump_values(keys), dtype).alias(keys.name)


def digest(columns: Sequence[pl.Series]) -> str:
    """Stands for public values in the text of a query, alike under every version of Polars."""
    plain = [s.explode() if isinstance(s.dtype, pl.List) else s for s in columns]
    cells = [(s.name, dump_dtype(s.dtype), dump_values(require_flat(s))) for s in plain]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()


def digest_rows(public: pl.DataFrame, keys: Sequence[str]) -> str:
    """The same for a table in any order: `unique` and sets give another in each process."""
    return digest(public.sort(keys).get_columns())
