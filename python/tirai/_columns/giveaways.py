"""Whether one column gives another away, judged on a sample of the rows in a random order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._columns.frames import is_ordered
from tirai._columns.text import infer_dtype, to_text

# The rows of that sample.
EXAMINED = 30_000
# The words of a cell are compared by their hashes first, if no cell of its column has more.
_FEW_WORDS = 4

Mask = NDArray[np.bool_]
Numbers = NDArray[np.uint32]


@dataclass(frozen=True)
class _Values:
    """The distinct values of a column, on which text is worked on once for each."""

    cells: pl.Series
    kind: str

    @cached_property
    def present(self) -> Mask:
        return self.cells.is_not_null().to_numpy()

    @cached_property
    def words(self) -> pl.Series:
        """With a space on both sides of each word, so that only whole words are found in it."""
        plain = to_text(self.cells).str.to_lowercase().str.replace_all(r"[^\pL\pN]+", " ")
        return " " + plain.str.strip_chars() + " "

    @cached_property
    def revealing_words(self) -> pl.Series:
        """The words that would give a secret away. One word of a name is enough."""
        words = self.words.str.extract(r"( \S+ )$") if self.kind == "name" else self.words
        return words.set((words.str.len_chars() < 5).fill_null(False), None)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(" ".join(self.words.drop_nulls().to_list()).split())

    @cached_property
    def word_hashes(self) -> NDArray[np.uint64] | None:
        """A row for each value's first word, second and so on, unless a value has many."""
        words = self.words.str.strip_chars().str.split(" ")
        if (most := words.list.len().fill_null(0).to_numpy().max(initial=1)) > _FEW_WORDS:
            return None
        return np.array([words.list.get(at, null_on_oob=True).hash() for at in range(most)])

    @cached_property
    def revealing_hashes(self) -> NDArray[np.uint64] | None:
        """That of each value's first revealing word, or 0. `None` if no value has such a word."""
        first = self.revealing_words.str.extract(r"(\S+)")
        return (first.hash() * first.is_not_null()).to_numpy() if first.count() else None

    @cached_property
    def numbers(self) -> NDArray[np.float64] | None:
        """With NaN for what is none."""
        # The column may not even be released, so its spelling is no reason to stop.
        typed = infer_dtype(self.cells, strict=False) if len(self.cells) >= 10 else None
        if typed is None or not is_ordered(typed.dtype) or typed.n_unique() < 10:
            return None
        return typed.to_physical().cast(pl.Float64).to_numpy()


@dataclass(frozen=True)
class ExaminedColumn:
    """A column at the rows that are examined, in each form that a test reads."""

    cells: pl.Series
    # What a scan takes it for.
    kind: str
    _shared: tuple[_Values, Numbers] | None = field(default=None, kw_only=True)

    def filled(self, cells: pl.Series) -> Self:
        return replace(self, cells=cells.alias(self.cells.name), _shared=None)

    def taken(self, rows: Numbers) -> Self:
        """Some of its rows, for which the work on its values is not done again."""
        return replace(self, cells=self.cells.gather(rows), _shared=(self.values, self.codes[rows]))

    @cached_property
    def _coded(self) -> tuple[_Values, Numbers]:
        if self._shared:
            return self._shared
        found = factorize([self.cells])
        return _Values(self.cells.gather(found.first_rows), self.kind), found.group_ids

    @property
    def values(self) -> _Values:
        return self._coded[0]

    @property
    def codes(self) -> Numbers:
        return self._coded[1]

    @cached_property
    def present(self) -> Mask:
        return self.values.present[self.codes]

    @cached_property
    def days(self) -> pl.Series | None:
        return self.cells.dt.date() if self.cells.dtype in (pl.Date, pl.Datetime) else None

    @cached_property
    def words(self) -> pl.Series:
        return self.values.words.gather(self.codes)

    @cached_property
    def revealing_words(self) -> pl.Series:
        return self.values.revealing_words.gather(self.codes)

    @cached_property
    def word_hashes(self) -> NDArray[np.uint64] | None:
        return None if (found := self.values.word_hashes) is None else found[:, self.codes]

    @cached_property
    def revealing_hashes(self) -> NDArray[np.uint64] | None:
        return None if (found := self.values.revealing_hashes) is None else found[self.codes]

    @cached_property
    def commonest(self) -> int:
        return int(np.bincount(self.codes[self.present]).max(initial=0))

    @cached_property
    def numbers(self) -> NDArray[np.float64] | None:
        return None if (found := self.values.numbers) is None else found[self.codes]


def may_infer(
    columns: Sequence[ExaminedColumn], secrets: Sequence[ExaminedColumn], people: Numbers
) -> Mask:
    """For each column and secret, whether it is worth examining them `by_inference`.

    The pairs of a wide table are too many to test one by one, so this rules out most at once.
    """
    if not (columns and secrets and len(people)):
        return np.zeros((len(columns), len(secrets)), bool)
    return _may_predict(columns, secrets, people) | _may_track(columns, secrets)


def _may_predict(
    columns: Sequence[ExaminedColumn], secrets: Sequence[ExaminedColumn], people: Numbers
) -> Mask:
    """Two people who have one value and differ in a secret cannot both have its usual one.

    So the people of each value are paired off, and it predicts nothing if too many pairs differ.
    """
    # Codes are cut to 16 bits, with 0 for null. That can make a pair agree, but never differ.
    codes = [(each.codes % 0xFFFF + 1).astype(np.uint16) * each.present for each in secrets]
    cells, everyone = np.stack(codes, 1), [_count(people[each.present]) for each in secrets]

    def of_column(column: ExaminedColumn) -> Mask:
        sizes = np.bincount(column.codes, column.present)
        rows = _one_of_each(np.flatnonzero(sizes[column.codes] >= 5), people, column.codes)
        rows = rows[pl.Series(column.codes[rows]).arg_sort().to_numpy()]
        ours, theirs = rows[:-1:2], rows[1::2]
        paired = column.codes[ours] == column.codes[theirs]
        values, starts = np.unique(column.codes[ours[paired]], return_index=True)
        one, other = cells[ours[paired]], cells[theirs[paired]]
        # It takes 20 rows with a secret to bear one pair that differs.
        nulls = (one == 0).astype(np.uint8) + (other == 0)
        weights = np.where(nulls, nulls, (one != other) * np.uint8(20))
        ruled_out = np.add.reduceat(weights, starts, dtype=np.int32) > sizes[values, None]
        left: Mask = 20 * (sizes[sizes >= 5].sum() - sizes[values] @ ruled_out) >= everyone
        return left

    return np.array(list(map(of_column, columns)))


def _may_track(columns: Sequence[ExaminedColumn], secrets: Sequence[ExaminedColumn]) -> Mask:
    """Orders that nearly agree rise and fall together from one row to the next.

    A Spearman's correlation of 0.95 means a Kendall's of 0.68 or more. By Hoeffding's bound, the
    rows show one that is less than 0.5 by the margin here less than once in a billion pairs.
    """

    def steps(each: ExaminedColumn) -> NDArray[np.float32]:
        numbers = np.zeros(len(each.codes)) if each.numbers is None else each.numbers
        before, after = numbers[:-1:2], numbers[1::2]
        return (after > before).astype(np.float32) - (after < before)

    ours, theirs = (np.array(list(map(steps, side))) for side in (columns, secrets))
    together, compared = np.abs(ours @ theirs.T), np.abs(ours) @ np.abs(theirs).T
    ordered = [[each.numbers is not None for each in side] for side in (columns, secrets)]
    are_numbers = np.outer(ordered[0], ordered[1])
    left: Mask = are_numbers & (together >= compared / 2 - np.sqrt(42 * compared))
    return left


def examine(
    column: ExaminedColumn, secret: ExaminedColumn, people: Numbers, by_inference: bool = True
) -> tuple[str, Mask] | None:
    """Whether `column` "repeats", "predicts" or "tracks" the `secret`, and in which rows.

    `people` has each row's person, as `factorize` numbers them. Without `by_inference`, only the
    first test is made.
    """
    tests = {"repeats": _repeats}
    if by_inference:
        tests |= {"predicts": _predicts, "tracks": _tracks}
    hits = ((how, test(column, secret, people)) for how, test in tests.items())
    return next(((how, rows) for how, rows in hits if rows is not None and rows.any()), None)


def _repeats(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """The same day, or the same words, far more often than beside another person's secret."""
    if column.days is not None and secret.days is not None:
        ours, theirs, least = column.days, secret.days, 2
    elif _may_share_words(column, secret, least := fewest_repeats(len(people))):
        ours, theirs = column.words, secret.revealing_words
    else:
        return None
    hits = matches(ours, theirs)
    if hits.sum() < least:
        return None
    others = np.roll(np.arange(len(people)), len(people) // 2)
    by_chance = (matches(ours, theirs.gather(others)) & (people != people[others])).sum()
    return hits if beyond_chance(int(hits.sum()), int(by_chance), least) else None


def _may_share_words(column: ExaminedColumn, secret: ExaminedColumn, least: int) -> bool:
    if secret.revealing_hashes is None:
        return False
    if column.word_hashes is None:
        return not column.values.vocabulary.isdisjoint(secret.values.vocabulary)
    return bool(np.count_nonzero(column.word_hashes == secret.revealing_hashes) >= least)


def matches(ours: pl.Series, theirs: pl.Series) -> Mask:
    one, other = pl.col("ours"), pl.col("theirs")
    same = one == other if ours.dtype == pl.Date else one.str.contains(other, literal=True)
    both = pl.DataFrame({"ours": ours, "theirs": theirs})
    return both.select(same.fill_null(False)).to_series().to_numpy()


def fewest_repeats(rows: int) -> int:
    """Of words that could also meet by accident."""
    return max(4, rows // 2000)


def beyond_chance(hits: int, by_chance: int, least: int) -> bool:
    return hits >= least + 3 * by_chance


def _predicts(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """Values under which nearly everyone has one secret, for at least a twentieth of the people.

    By Chernoff's bound, chance alone flags a pair of columns less than once in 10,000.
    """
    rows = np.flatnonzero(column.present & secret.present)
    if not len(rows) or min(column.commonest, secret.commonest) < 5:
        return None
    rows = _one_of_each(rows, people, column.codes, secret.codes)
    ours, theirs = column.codes[rows], secret.codes[rows]
    # Rows without a value count here: a column that is filled for one sex only shows it.
    holders = _one_of_each(np.flatnonzero(secret.present), people, secret.codes)
    everyone = len(_one_of_each(holders, people))
    usual = np.minimum(np.bincount(secret.codes[holders]) / everyone, 0.999)[theirs]
    pair = ours * np.int64(theirs.max() + 1) + theirs
    pair = pair if pair.max() < 2**18 else factorize([pl.Series(pair)]).group_ids
    together, size = np.bincount(pair), np.bincount(ours)[ours]
    share = together[pair] / size
    sure = np.flatnonzero((size >= 5) & (share >= 0.95) & (usual <= 0.8))
    if 20 * len(sure) < everyone:
        return None
    chance = math.log(1e4 * np.count_nonzero(together))
    hits = np.zeros(len(people), bool)
    hits[rows[sure]] = surprise(share[sure], usual[sure], size[sure]) > chance
    return hits if 20 * _count(people[hits]) >= everyone else None


def surprise(share: Any, chance: Any, trials: Any) -> Any:
    """By Chernoff's bound, so large a share of hits has a probability of at most exp(-surprise)."""
    chance = np.minimum(chance, 1 - 1e-9)
    share = np.clip(share, chance, 1 - 1e-9)
    divergence = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return trials * divergence


def _one_of_each(rows: NDArray[np.intp], people: Numbers, *columns: Numbers) -> NDArray[np.intp]:
    """One of the `rows` for each person and value. People are numbered as they first appear."""
    if people[-1] == len(people) - 1:
        return rows
    return rows[factorize(pl.Series(column[rows]) for column in (people, *columns)).first_rows]


def _count(people: Numbers) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def _tracks(column: ExaminedColumn, secret: ExaminedColumn, people: Numbers) -> Mask | None:
    """Two orders that nearly agree, as those of an age and a birth date do."""
    if column.numbers is None or secret.numbers is None:
        return None
    rows = ~(np.isnan(column.numbers) | np.isnan(secret.numbers))
    if _count(people[rows]) < 20:
        return None
    both = pl.DataFrame({"a": column.numbers[rows], "b": secret.numbers[rows]})
    agreement = both.select(pl.corr("a", "b", method="spearman")).item()
    return rows if abs(agreement or 0) >= 0.95 else None
