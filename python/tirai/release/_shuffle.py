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

from tirai._frames import classes, own_bytes, side_by_side, spare_name
from tirai._parts import Parts, _sizes, key_of_part
from tirai._text import is_text
from tirai.release._grid import Numbers, here


def shuffled(parts: Parts, count: int, shown: list[str]) -> Parts:
    """In about `count` parts, the same on every pass.

    The `shown` columns are `laid_anew`.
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
        name = spare_name(part.columns)
        return part.hstack([pl.Series(name, np.random.default_rng().choice(among, part.height))])

    routed = parts.map_numbered(addressed).route(lambda part: part[:, -1].to_numpy(), count)
    return routed.map(lambda part: part[:, :-1])


def _gathered(cells: pl.Series, order: Numbers, shown: bool) -> pl.Series:
    if not (shown and _has_buffers(cells)):
        # Polars gathers from one chunk ten times as fast as from many.
        return cells.rechunk().gather(order)
    values, places = _distinct(cells)
    return values.gather(places.take(order))


def laid_anew(cells: pl.Series) -> pl.Series:
    """The same cells, with a buffer of text that has each value once, at a random place.

    Arrow files and pickles keep such buffers, and where each cell points. Those could show other
    rows, the order of the export, or which rows had one value before they shared a label.
    """
    return pl.Series.gather(*_distinct(cells)) if _has_buffers(cells) else cells


def _has_buffers(cells: pl.Series) -> bool:
    return is_text(cells.dtype) or cells.dtype == pl.Binary


def _distinct(cells: pl.Series) -> tuple[pl.Series, Numbers]:
    """The values in a random order, and the place of each cell among them."""
    found = classes([cells])
    order = np.random.default_rng().permutation(len(found.leaders))
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    values = own_bytes(plain(cells.filter(found.firsts())).rechunk().gather(order))
    return values.rechunk(), places.take(found.of_row)


def plain(cells: pl.Series) -> pl.Series:
    """The dictionary of a Categorical holds the values of other rows too."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical) else cells
