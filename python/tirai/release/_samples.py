"""Fixed samples of rows, which do not depend on how a table is cut into parts."""

import numpy as np

from tirai.release._grid import Mask, Numbers
from tirai.release._numbering import Numbered

_AT_ONCE = 2**20


def some_rows(among: Mask, most: int, people: Numbered | None = None) -> Mask:
    """About `most` of the rows `among`: whole people or, of a few, some rows of each."""
    share = most / max(int(np.count_nonzero(among)), 1)
    if share >= 1:
        return among.copy()
    if people and share * np.count_nonzero(people.marks(among)) >= most / 30:
        whole = among & people.rows(_drawn(people.count, share))
        # One of them may have most of the table's rows.
        if most / 3 <= np.count_nonzero(whole) <= 3 * most:
            return whole
    return among & _drawn(len(among), share)


def scrambled(numbers: Numbers) -> Numbers:
    """Spread evenly below 2^32, since every nth could fall in step with a pattern in the table."""
    return numbers * np.uint32(2654435761)


def _drawn(count: int, share: float) -> Mask:
    drawn = np.empty(count, bool)
    for start in range(0, count, _AT_ONCE):
        numbers = np.arange(start, min(start + _AT_ONCE, count), dtype=np.uint32)
        drawn[start : start + _AT_ONCE] = scrambled(numbers) < int(share * 2**32)
    return drawn
