"""Keys, names and e-mail addresses, made up from row numbers without reading the data."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai.synth import _points

KINDS = ("key", "name", "email")
# As many as there are made-up names.
MOST_ROWS = 2**36 - 1

_SYLLABLES = pl.Series([consonant + vowel for consonant in "bdfgklmnprstvwyz" for vowel in "aeio"])


@dataclass(frozen=True)
class Surrogate:
    """Every value is different and none is null."""

    name: str
    dtype: pl.DataType
    kind: str

    @classmethod
    def checked(cls, name: str, dtype: pl.DataType, kind: str) -> "Surrogate":
        is_text = isinstance(dtype, pl.String | pl.Categorical)
        if not (is_text or (kind == "key" and dtype.is_integer())):
            raise InvalidType(
                f"A made-up {kind} cannot have the type {dtype} of {name!r}. Cast it to String."
            )
        return cls(name, dtype, kind)

    @property
    def most_rows(self) -> int:
        return int(_points.limits(self.dtype)[1]) if self.dtype.is_integer() else MOST_ROWS

    def check(self, rows: int) -> None:
        if rows > self.most_rows:
            raise InvalidValue(
                f"The key {self.name!r} has the type {self.dtype}, which cannot number "
                f"{rows:,} rows. Ask for fewer, or fit on a wider type."
            )

    def make(self, start: int, end: int) -> pl.Series:
        """The values of the rows from `start` up to `end`."""
        numbers = pl.int_range(start + 1, end + 1, eager=True)
        if self.dtype.is_integer():
            return numbers.cast(self.dtype).alias(self.name)
        if self.kind == "key":
            return ("synthetic-" + numbers.cast(pl.String)).cast(self.dtype).alias(self.name)
        # An odd multiplier is one-to-one on 36 bits, which are six syllables.
        digits = numbers.to_numpy().astype(np.uint64) * np.uint64(0x9E3779B97)
        parts = [
            _SYLLABLES.gather((digits >> np.uint64(6 * at)) % np.uint64(64)) for at in range(6)
        ]
        first, last = parts[0] + parts[1] + parts[2], parts[3] + parts[4] + parts[5]
        if self.kind == "name":
            made = (first + " " + last).str.to_titlecase()
        else:
            made = first + "." + last + "@example.com"
        return made.cast(self.dtype).alias(self.name)
