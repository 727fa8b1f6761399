"""Private values as arrays. Only types, which are public, can be refused: never a value."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.datatypes import DataTypeClass

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_number
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._dp.domain import Bounds, stored_dtype, typed_values

Vector = pl.Series | NDArray[Any]


def as_series(name: str, values: object) -> pl.Series:
    if isinstance(values, pl.Series):
        return require_flat(values.alias(name))
    if not isinstance(values, np.ndarray) or np.ma.isMaskedArray(values):
        raise InvalidType(
            f"{name} must be a Polars Series or a plain NumPy array, not {type(values).__name__}. "
            "Convert it, with a dtype that does not depend on its values."
        )
    kind = values.dtype.kind
    if values.ndim != 1 or not (kind == "U" or (kind in "biuf" and values.itemsize <= 8)):
        raise InvalidType(
            f"{name} must have one dimension and hold numbers, Booleans or str. It has "
            f"{values.ndim} and holds {values.dtype.name}."
        )
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if kind == "U":
        # Polars would raise on a lone surrogate. It becomes the replacement character.
        points = native.view(np.uint32)
        native = np.where(points >> 11 == 0xD800 >> 11, 0xFFFD, points).view(native.dtype)
    return pl.Series(name, native)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidType(f"{name} must be True or False, not {type(value).__name__}.")
    return value


def require_numeric(name: str, dtype: pl.DataType | DataTypeClass) -> None:
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        raise InvalidType(f"{name} must hold numbers, not {dtype}. Cast it first.")


def check_bounds(bounds: object) -> tuple[float, float]:
    ends = (bounds.low, bounds.high) if isinstance(bounds, Bounds) else bounds
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise InvalidType("bounds must be a pair of public numbers, such as (0, 100).")
    low, high = (float(check_number("A bound", end)) for end in ends)
    if not 1e-290 <= high - low <= 1e290:
        raise InvalidValue(f"bounds must go from low to high, 1e-290 to 1e290 apart, not {ends}.")
    return low, high


def in_steps(values: pl.Series, bounds: tuple[float, float], steps: int) -> NDArray[np.uint32]:
    """Each value's nearest place from 0 to `steps` within the bounds. Nulls and NaNs are left out.

    A place depends on its own value alone.
    """
    low, high = bounds
    known = values.cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    places: Floats = np.clip(known, low, high)
    with np.errstate(under="ignore"):
        places -= low
        places /= high - low
        places *= steps
    np.rint(places, out=places)
    return places.astype(np.uint32)


def as_list(name: str, categories: object) -> list[Any]:
    if isinstance(categories, str | bytes) or not isinstance(categories, Iterable):
        raise InvalidType(f"{name} must be a list of values, not {type(categories).__name__}.")
    return list(categories)


def categories_of(name: str, categories: list[Any], dtype: pl.DataType) -> pl.Series:
    """Public categories in the type of the values that they are for."""
    require_flat(pl.Series(name, dtype=dtype))
    listed = typed_values(name, categories, dtype).alias(name)
    if len(factorize([listed]).first_rows) < len(listed):
        raise InvalidValue(f"The categories of {name!r} repeat a value. List each once.")
    return listed


def positions(values: pl.Series, categories: pl.Series) -> NDArray[np.uint32]:
    """Where each value is among the categories. Any other value gets a greater number."""
    together = categories.clone().append(values.cast(stored_dtype(values.dtype)))
    return factorize([together]).group_ids[len(categories) :]
