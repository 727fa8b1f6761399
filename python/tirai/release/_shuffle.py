"""Puts the rows of a table in a uniformly random order, on this machine.

Each row goes to a part that is drawn independently of all else, and each part is then shuffled. No
row is told from another by that, so every order is as likely as any other.
"""

import math
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from tirai._frames import classes, only_rows, side_by_side
from tirai._parts import Parts, _sizes, key_of_part
from tirai._text import is_text
from tirai.release._grid import Numbers, here


def shuffled(parts: Parts, count: int, shown: list[str]) -> Parts:
    """In about `count` parts, the same on every pass.

    The `shown` columns keep nothing of other rows in a dictionary or a buffer of text.
    """
    key = secrets.token_bytes(32)

    def mixed(number: int, part: pl.DataFrame) -> pl.DataFrame:
        order = np.arange(part.height, dtype=np.uint32)
        np.random.default_rng(int.from_bytes(key_of_part(key, number))).shuffle(order)
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return side_by_side(pool.map(lambda c: _gathered(c, order, c.name in shown), part))

    return (parts if parts.whole is not None else _scattered(here(parts), count)).map_numbered(
        mixed
    )


def _scattered(parts: Parts, count: int) -> Parts:
    if count <= 2 * _sizes.FAN:
        return _sent(parts, count, lambda _: range(count))
    # From every part to every other would be too many small pieces. With the parts in a square,
    # each row is sent along its line, and then along its column.
    side = math.isqrt(count - 1) + 1
    along = _sent(parts, side**2, lambda at: range(at - at % side, at - at % side + side))
    return _sent(along, side**2, lambda at: range(at % side, side**2, side))


def _sent(parts: Parts, count: int, choices: Callable[[int], range]) -> Parts:
    """Each row to one of the `choices` of its part."""

    def addressed(number: int, part: pl.DataFrame) -> pl.DataFrame:
        among = np.array(choices(number), np.min_scalar_type(count))
        name = "#" * (1 + max(map(len, part.columns)))
        return part.hstack([pl.Series(name, np.random.default_rng().choice(among, part.height))])

    routed = parts.map_numbered(addressed).route(lambda part: part[:, -1].to_numpy(), count)
    return routed.map(lambda part: part[:, :-1])


def _gathered(cells: pl.Series, order: Numbers, shown: bool) -> pl.Series:
    if not (shown and (is_text(cells.dtype) or cells.dtype == pl.Binary)):
        # Polars gathers from one chunk ten times as fast as from many.
        return cells.rechunk().gather(order)
    found = classes([cells])
    values = plain(only_rows(cells.to_frame(), found.firsts()).to_series())
    return values.rechunk().gather(found.of_row.take(order))


def plain(cells: pl.Series) -> pl.Series:
    """The dictionary of a Categorical holds the values of other rows too."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical) else cells
