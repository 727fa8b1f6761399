"""Public values that private rows are matched with, and how a query's text stands for them."""

import hashlib
import json
from collections.abc import Mapping, Sequence

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.serialize import dump_dtype, dump_values
from tirai._base.validate import require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, require_flat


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


def digest(columns: Sequence[pl.Series]) -> str:
    """Stands for public values in the text of a query, alike under every version of Polars."""
    plain = [s.explode() if isinstance(s.dtype, pl.List) else s for s in columns]
    cells = [(s.name, dump_dtype(s.dtype), dump_values(require_flat(s))) for s in plain]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()


def digest_rows(public: pl.DataFrame, keys: Sequence[str]) -> str:
    """The same for a table in any order: `unique` and sets give another in each process."""
    return digest(public.sort(keys).get_columns())
