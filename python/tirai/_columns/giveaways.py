"""Whether one column gives another away, judged on a sample of the rows in a random order."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import Factorized, factorize
from tirai._columns.frames import is_ordered
from tirai._columns.text import infer_dtype, to_text

# The rows of that sample.
EXAMINED = 30_000

Mask = NDArray[np.bool_]
Numbers = NDArray[np.uint32]


@dataclass(frozen=True)
class ExaminedColumn:
    """A column at the rows that are examined, in each form that a test reads."""

    cells: pl.Series
    # What a scan takes it for.
    kind: str

    def filled(self, cells: pl.Series) -> Self:
        return replace(self, cells=cells.alias(self.cells.name))

    @cached_property
    def _classes(self) -> Factorized:
        return factorize([self.cells])

    @property
    def codes(self) -> Numbers:
        return self._classes.group_ids

    @cached_property
    def _values(self) -> pl.Series:
        """The value of each code. Text is worked on once for each."""
        return self.cells.gather(self._classes.first_rows)

    @cached_property
    def present(self) -> Mask:
        return self.cells.is_not_null().to_numpy()

    @cached_property
    def days(self) -> pl.Series | None:
        return self.cells.dt.date() if self.cells.dtype in (pl.Date, pl.Datetime) else None

    @cached_property
    def _words_of_values(self) -> pl.Series:
        plain = to_text(self._values).str.to_lowercase()
        return plain.str.replace_all(r"[^\pL\pN]+", " ").str.strip_chars()

    @cached_property
    def words(self) -> pl.Series:
        """With a space on both sides of each word, so that only whole words are found in it."""
        return (" " + self._words_of_values + " ").gather(self.codes)

    @cached_property
    def revealing_words(self) -> pl.Series:
        """The words that would give a secret away. One word of a name is enough."""
        words = self.words.str.extract(r"( \S+ )$") if self.kind == "name" else self.words
        return words.set((words.str.len_chars() < 5).fill_null(False), None)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(" ".join(self._words_of_values.drop_nulls().to_list()).split())

    @cached_property
    def commonest(self) -> int:
        return int(np.bincount(self.codes[self.present]).max(initial=0))

    @cached_property
    def numbers(self) -> pl.Series | None:
        # The column may not even be released, so its spelling is no reason to stop.
        typed = infer_dtype(self._values, strict=False) if len(self._values) >= 10 else None
        if typed is None or not is_ordered(typed.dtype) or typed.n_unique() < 10:
            return None
        return typed.to_physical().cast(pl.Float64).fill_nan(None).gather(self.codes)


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
    elif not secret.revealing_words.count() or column.vocabulary.isdisjoint(secret.vocabulary):
        return None
    else:
        ours, theirs, least = column.words, secret.revealing_words, fewest_repeats(len(people))
    hits = matches(ours, theirs)
    if hits.sum() < least:
        return None
    others = np.roll(np.arange(len(people)), len(people) // 2)
    by_chance = (matches(ours, theirs.gather(others)) & (people != people[others])).sum()
    return hits if beyond_chance(int(hits.sum()), int(by_chance), least) else None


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
    both = pl.DataFrame({"a": column.numbers, "b": secret.numbers})
    rows = both.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    if _count(people[rows]) < 20:
        return None
    agreement = both.drop_nulls().select(pl.corr("a", "b", method="spearman")).item()
    return rows if abs(agreement or 0) >= 0.95 else None
