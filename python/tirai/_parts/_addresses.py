"""Which part each row goes to."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._errors import TiraiError
from tirai._frames import physical
from tirai._parts._base import Address


def hashes(frame: pl.DataFrame, by: Sequence[str], seed: int) -> NDArray[np.uint64]:
    """Alike in every process, which the codes of a Categorical are not."""
    columns = (frame.get_column(name) for name in by)
    plain = [s.cast(pl.String) if isinstance(s.dtype, pl.Categorical) else s for s in columns]
    return _core.row_hashes(physical(plain), seed)


def by_hash(by: Sequence[str], count: int, seed: int) -> Address:
    """A process that hashed in another way would split a class or a person, and so is refused."""

    def probe() -> int:
        return fingerprint(pl.DataFrame({"text": ["longer than a view", None], "number": [1, 2]}))

    expected = probe()

    def address(frame: pl.DataFrame) -> NDArray[np.uint64]:
        if probe() != expected:
            raise TiraiError("A worker has another build of tirai. Install the same one on all.")
        return ((hashes(frame, by, seed) >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)

    return address


def fingerprint(frame: pl.DataFrame) -> int:
    """Those of any parts of a table, in any order, have the same sum modulo 2^64."""
    return int(hashes(frame, frame.columns, 2**63).sum())


def pieces(frame: pl.DataFrame, address: Address, count: int) -> list[pl.DataFrame]:
    """The rows for each of `count` parts."""
    to = address(frame).astype(np.uint16 if count <= 2**16 else np.uint32)
    ends = np.cumsum(np.bincount(to, minlength=count)).tolist()
    ordered = frame.rechunk()[np.argsort(to, kind="stable").astype(np.uint32)]
    return [ordered.slice(start, end - start) for start, end in itertools.pairwise([0, *ends])]
