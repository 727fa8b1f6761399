"""Settles the types of a table's text by a vote on each column, which is paid for."""

import numpy as np
import polars as pl

from tirai._base.wording import option
from tirai._dp.domain import Bounds
from tirai._dp.share import BudgetShare
from tirai._engine.ops import ROWS, shrunk
from tirai._engine.table import PartitionedTable
from tirai.synth._discretize.values import Values
from tirai.synth._text_types.planned import TextTypes
from tirai.synth._text_types.spellings import Spelling, count_spellings, normalize
from tirai.synth._text_types.unreadable import refuse_unreadable
from tirai.synth._text_types.votes import BOOLEANS, DATES, NUMBERS, Family, Votes

# The shares of the budget if every column is counted, counted again, or searched for categories.
_FIRST_COUNT, _SECOND_COUNT, _SEARCH = 0.01, 0.08, 0.2
_POINTS = (
    f"Their points may stand between thousands: pass {option(decimal=',', thousands='.')} if 1.234 "
    f"means 1234, and {option(decimal='.')} if it does not."
)


class Election:
    """Each of the table's `columns` may take an equal part of what `share` holds at the start."""

    def __init__(
        self, types: TextTypes, table: PartitionedTable, columns: int, share: BudgetShare
    ) -> None:
        self._types, self._table, self._columns = types, table, columns
        self._share, self._whole = share, share.amount

    def run(self) -> tuple[pl.Schema, dict[str, Votes]]:
        """Gives the type of every column, and the votes of those that had one."""
        types, options = self._types, self._types.options
        dtypes, votes = pl.Schema(types.dtypes), {}
        for name, bounds in types.numbers.items():
            votes_on_type = dtypes[name] == pl.Int64 and name not in types.partition_by
            if bounds is None or votes_on_type or self._may_have_thousands(bounds):
                votes[name] = self._poll(name, numeric=True, by_value=bounds is not None)
            if votes_on_type:
                # Between 0 and 1, rounding would leave nothing of a rate.
                narrow = bounds is not None and bounds.high - bounds.low <= 1
                dtypes[name] = votes[name].number_type(pl.Float64() if narrow else pl.Int64())
        for name in types.unknown:
            votes[name] = self._poll(name)
            dtype = self._elect(name, votes[name])
            if name in types.partition_by and dtype in (pl.Float64, pl.Datetime):
                dtype = pl.String()
            # Without a delta, nothing could be learned of text.
            dtypes[name] = dtype or (pl.Int64() if self._share.pure else pl.String())
        for group in types.ordered:
            votes |= {name: self._poll(name) for name in group}
            dtypes.update(self._shared_type({name: votes[name] for name in group}))

        suspected = options.separator == ";" or options.decimal == ","
        grouped = {
            name: each.share_with_thousands_points(suspected)
            for name, each in votes.items()
            if dtypes[name].is_numeric() and self._may_have_thousands(types.numbers.get(name))
        }
        refuse_unreadable(grouped, dtypes, _POINTS)
        return dtypes, votes

    def _take(self, part: float) -> BudgetShare:
        return self._share.take(part / self._columns * float(self._whole / self._share.amount))

    def _poll(self, name: str, *, numeric: bool = False, by_value: bool = False) -> Votes:
        """Measures the spellings a second time only where the first leaves doubt."""
        options, max_rows = self._types.options, self._share.rows

        def count(part: pl.DataFrame) -> np.ndarray:
            distinct = shrunk(part.to_series().to_frame("text"), ["text"])
            plain = normalize(distinct["text"], options, numeric=numeric, by_value=by_value)
            return count_spellings(plain, distinct[ROWS])

        counts = self._table.columns([name]).sum(count)
        votes = Votes(self._take(_FIRST_COUNT).measure(counts), max_rows)
        if votes.are_conclusive():
            return votes
        return Votes(self._take(_SECOND_COUNT).measure(counts), max_rows)

    def _elect(self, name: str, votes: Votes) -> pl.DataType | None:
        """The type of a column of which nothing is declared, or `None` if nothing is clear."""
        if votes.has(Spelling.CODE):
            return pl.String()
        if (leader := votes.leader()) is None:
            return pl.String() if votes.has(Spelling.WORD) else None
        others = [each for each in Spelling if each not in (*leader, Spelling.MISSING)]
        mixed = any(map(votes.has, others))
        if leader == BOOLEANS:
            return pl.String() if mixed else pl.Boolean()
        if mixed and self._holds_categories(name, votes, leader, others):
            return pl.String()
        return votes.number_type(pl.Int64()) if leader == NUMBERS else votes.date_type()

    def _holds_categories(self, name: str, votes: Votes, leader: Family, others: Family) -> bool:
        """For a column of numbers or dates and other text, which its common values decide.

        1, 2, 3 and 4+ are categories, and so are ticket numbers of which many have letters. Incomes
        among which some say "refused" are numbers: as text, they would be too rare to learn.
        """
        share = self._take(_SEARCH)
        if share.pure:
            return votes.rows(others) > votes.rows(leader)
        # Up to about ten categories could lie just under the threshold for common values.
        unseen = 10 * 7 * share.sigma()
        keys, noisy = Values.of(self._table, name).common(pl.Series.is_not_null, share)
        values, rows = keys.to_series(), pl.Series(noisy, dtype=pl.Int64)
        common = count_spellings(normalize(values, self._types.options), rows)
        # Many rows are zero in most measurements.
        zeros = float(rows.filter(values.cast(pl.String).cast(pl.Float64, strict=False) == 0).sum())
        rare = votes.rows(leader) - common[list(leader)].sum()
        if rare < max(0.25 * (votes.rows(leader) - zeros), unseen):
            return True
        rare_text = votes.rows(others) - common[list(others)].sum()
        return bool(rare_text > 0.1 * votes.rows(leader))

    def _shared_type(self, votes: dict[str, Votes]) -> dict[str, pl.DataType]:
        together, keys = Votes.together(list(votes.values())), self._types.partition_by
        if together.leader([NUMBERS, DATES]) == DATES:
            keyed = any(name in keys for name in votes)
            return dict.fromkeys(votes, pl.Date() if keyed else together.date_type())
        whole = pl.Int64()
        return {n: whole if n in keys else each.number_type(whole) for n, each in votes.items()}

    def _may_have_thousands(self, bounds: Bounds | None) -> bool:
        large = bounds is None or bool(max(-bounds.low, bounds.high) >= 1000)
        return large and self._types.options.points_may_group
