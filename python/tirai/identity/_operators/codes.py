"""Short random codes, such as P-042, that derive from nothing about the person."""

import secrets

import numpy as np
import polars as pl

MOST_DIGITS = 18
# Codes grow a digit before a quarter of them are taken, so few draws are wasted.
_ROOM = 4


def draw_codes(count: int, taken: pl.Series, prefix: str, least_digits: int) -> pl.Series:
    """`count` distinct codes that are not `taken`. Every such sequence is equally likely."""
    digits = max(least_digits, len(str(_ROOM * (count + len(taken)) - 1)))
    space = 10**digits
    codes = pl.Series("code", dtype=pl.String)
    while missing := count - len(codes):
        words = np.frombuffer(secrets.token_bytes(8 * (missing + missing // 8 + 16)), np.uint64)
        # Words beyond the last whole multiple of `space` would favour the low codes.
        numbers = pl.Series("code", words[words < 2**64 // space * space] % space)
        drawn = (prefix + numbers.cast(pl.String).str.zfill(digits)).alias("code")
        free = drawn.filter(~drawn.is_in(taken.implode()))
        codes = codes.append(free).unique(maintain_order=True).head(count)
    return codes
