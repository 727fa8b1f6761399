"""A different name and e-mail address for each row number, for rows that stand for nobody."""

from functools import cache
from math import gcd

import polars as pl

from tirai.identity._fake.faker_lists import read_list


@cache
def _names() -> tuple[pl.Series, pl.Series]:
    """These follow from no key and are not promised, so any version of the lists will do."""
    lists = (pl.Series(read_list(f"person.en_US.{part}_names")) for part in ("first", "last"))
    # Names that differ only in case would give one e-mail address.
    first, last = (each.filter(each.str.to_lowercase().is_first_distinct()) for each in lists)
    return first, last


def numbered_names(numbers: pl.Series) -> pl.Series:
    """Two words while those last, then with a middle name, and then with a second surname."""
    first, last = _names()
    pairs = len(first) * len(last)
    # A step that shares no factor with the number of pairs visits each of them once.
    step = next(n for n in range(int(0.618 * pairs), pairs) if gcd(n, pairs) == 1)
    pair, lap = numbers % pairs * step % pairs, numbers // pairs
    middles = pl.concat([pl.Series([" "]), " " + first + " "])
    seconds = pl.concat([pl.Series([""]), "-" + last])
    given = first.gather(pair % len(first)) + middles.gather(lap % len(middles))
    return given + last.gather(pair // len(first)) + seconds.gather(lap // len(middles))


def numbered_emails(numbers: pl.Series) -> pl.Series:
    """Those of `numbered_names`."""
    return numbered_names(numbers).str.to_lowercase().str.replace_all(" ", ".") + "@example.com"
