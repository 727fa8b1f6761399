"""Private choices among ways in which columns may depend on each other, scored on a sample."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import marking
from tirai._columns.sanitize import compact
from tirai._dp.noise import Noisy
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable, partition_seed
from tirai.synth._column import Codes

_SAMPLE_ROWS, _SAMPLE_CELLS = 400_000, 8_000_000
# All searches together take at most this part of the budget, and most tables far less.
_ALLOWANCE = 0.15
# A choice is paid for until its noise is this many times smaller than what it looks for.
_CLEAR = 30
_MOST_PAIRS = 1500


class Sample(NamedTuple):
    """Private `rows`, each of which was taken independently with a chance of 1 in `one_in`.

    Neighbouring tables have samples that differ by no more than they do, so whatever is private
    on a table is as private on its sample. No gain in privacy is claimed for it.
    """

    rows: pl.DataFrame
    one_in: int

    @classmethod
    def of(
        cls, rows: PartitionedTable | pl.DataFrame, columns: int, count: Noisy, seed: bytes | None
    ) -> "Sample":
        """The noisy `count` of the rows sets the chance, so that the sample fits in memory."""
        table = from_frame(rows) if isinstance(rows, pl.DataFrame) else rows
        most = count.counts[0] + count.tail(1e-6)
        wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS / columns)
        if (one_in := int(np.clip(round(most / wanted), 1, 2**31))) == 1:
            return cls(table.collect(), 1)
        sample = sample_rows(table, 1 / one_in, seed)
        # Sampled text would keep the bytes of its whole partition in memory.
        return cls((sample.map(compact) if table is rows else sample).collect(), one_in)


def sample_rows(table: PartitionedTable, chance: float, seed: bytes | None) -> PartitionedTable:
    """Takes each row independently with that `chance`, by drawing the gaps between those taken."""
    key = seed or secrets.token_bytes(32)

    def take(number: int, part: pl.DataFrame) -> pl.DataFrame:
        random = np.random.default_rng(int.from_bytes(partition_seed(key, number)))
        rows = np.array([-1])
        while rows[-1] < part.height:
            gaps = random.geometric(chance, int(1.01 * chance * part.height) + 100)
            rows = np.append(rows, rows[-1] + gaps.cumsum())
        taken = rows[1 : rows.searchsorted(part.height)]
        # Polars gathers from one chunk ten times as fast as from many.
        is_whole = max(part.n_chunks("all"), default=1) == 1
        return part[taken] if is_whole else part.filter(pl.Series(marking(taken, part.height)))

    return table.map_numbered(take)


class Search:
    """Spends parts of what `share` holds at the start, as far as its allowance goes."""

    def __init__(self, sample: Sample, rows: float, share: BudgetShare) -> None:
        self.sample, self.one_in, self.pure = sample.rows, sample.one_in, share.pure
        # A noisy count of the sample's rows.
        self.rows = rows / sample.one_in
        self._share, self._whole, self._left = share, float(share.amount), _ALLOWANCE

    def take(self, part: float) -> BudgetShare:
        """A share for what a choice has found. It is not refused, so `choose` leaves room."""
        self._left -= part
        return self._share.take(min(part * self._whole / float(self._share.amount), 0.5))

    def sigma(self, part: float) -> float:
        """The noise of a histogram that is measured with that part."""
        ratio = float(self._share.amount) / (part * self._whole)
        return self._share.sigma() * (ratio if self.pure else math.sqrt(ratio))

    def sharpness(self, part: float) -> float:
        """The epsilon that a choice with that part has for each row."""
        amount = part * self._whole
        return (amount if self.pure else math.sqrt(8 * amount)) / self._share.rows

    def choose(
        self,
        score: Callable[[], NDArray[Any]],
        *,
        candidates: int,
        spread: int,
        signal: float,
        floor: float,
        part: float,
    ) -> int | None:
        """A candidate whose integer score is above the `floor` and clear of the noise, if any is.

        A row moves any two scores, and any score and 0, against each other by at most `spread`.
        Nothing is scored or spent if that `part` could not even show a score of `signal`.
        """
        evidence = math.log(candidates + 1) + 3
        margin = spread * evidence / self.sharpness(part)
        if not candidates or margin > signal or part > self._left:
            return None
        part *= min(_CLEAR * margin / signal, 1) ** (1 if self.pure else 2)
        selection = self.take(part).selection(1, math.ceil(spread / 2))
        none = math.ceil(max(floor, evidence / selection.rate))
        chosen = selection.choose(np.append(score(), none).astype(np.int64))
        return chosen if chosen < candidates else None


def cross_count(columns: Sequence[tuple[Codes, int]]) -> NDArray[np.int64]:
    """The table of counts of some codes, each with the number of codes that it has."""
    counts = _core.count_marginals(columns, [], [tuple(range(len(columns)))])
    return counts.astype(np.int64).reshape([size for _, size in columns])


def partners(name: str, names: Iterable[str]) -> list[str]:
    """The other columns or, in a wide table, those nearest to this one."""
    others = list(names)
    at, reach = others.index(name), max(_MOST_PAIRS // len(others), 4)
    return others[max(at - reach, 0) : at] + others[at + 1 : at + 1 + reach]


def depends_on(name: str, other: str, sources: Mapping[str, Iterable[str]]) -> bool:
    """Whether `name` is `other`, or has it among its `sources` or theirs."""
    return name == other or any(depends_on(each, other, sources) for each in sources.get(name, ()))
