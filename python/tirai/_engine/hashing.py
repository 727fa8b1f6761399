"""Which partition each row goes to."""

from collections.abc import Sequence

import polars as pl

from tirai import _core
from tirai._base.arrays import Amounts, np
from tirai._base.errors import TiraiError
from tirai._columns.codes import physical
from tirai._engine.table import Partitioner


def hashes(frame: pl.DataFrame, by: Sequence[str], seed: int) -> Amounts:
    """Alike in every process, which the codes of a Categorical are not."""
    columns = (frame.get_column(name) for name in by)
    plain = [s.cast(pl.String) if isinstance(s.dtype, pl.Categorical) else s for s in columns]
    return _core.row_hashes(physical(plain), seed)


def by_hash(by: Sequence[str], spread_nulls: bool, count: int, seed: int) -> Partitioner:
    """Sends equal keys to one partition. With `spread_nulls`, rows whose key is null go to any.

    A process that hashed in another way would split a class or a person, and so is refused.
    """

    def probe() -> int:
        return fingerprint(pl.DataFrame({"text": ["longer than a view", None], "number": [1, 2]}))

    expected = probe()

    def partitioner(frame: pl.DataFrame) -> Amounts:
        if probe() != expected:
            raise TiraiError("A worker has another build of tirai. Install the same one on all.")
        found = hashes(frame, by, seed)
        found >>= np.uint64(32)
        found *= np.uint64(count)
        found >>= np.uint64(32)
        if spread_nulls and (key := frame.get_column(by[0])).has_nulls():
            nulls = key.is_null().arg_true().to_numpy()
            found[nulls] = nulls % count
        return found

    return partitioner


def fingerprint(frame: pl.DataFrame) -> int:
    """Those of any partitions of a table, in any order, have the same sum modulo 2^64."""
    return int(hashes(frame, frame.columns, 2**63).sum())
