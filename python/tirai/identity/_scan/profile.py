"""What a scan knows of one flat column: its name, and a sample of its values as text."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.headings import read_heading
from tirai._columns.lexicon import FLAGS, MISSING, NAMES
from tirai._columns.text import to_text
from tirai.identity._recognizers.folding import are_unusual, folded
from tirai.identity._recognizers.patterns import COMPACT_DATE, DATE

_SAMPLE = 2000
# The share of the cells that speaks for a column. The rest may be dirt.
MOST = 0.7


def sampled_rows(count: int) -> NDArray[np.int64]:
    """The same rows each time. Every nth row could fall in step with a pattern in the table."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False))


class Profile:
    """Typed values are spelt as text, so a CSV and a Parquet file of one table are judged alike."""

    def __init__(self, column: pl.Series) -> None:
        self.heading = read_heading(column.name)
        # Polars reads some names, such as "*", as patterns.
        present = column.alias("").drop_nulls()
        self.column = present.filter(present != "") if present.dtype == pl.String else present
        text = to_text(self.column.gather(sampled_rows(len(self.column)))).str.strip_chars()
        text = text.str.head(2000).str.replace(r"^(-?[0-9]+)\.0*$", "$1").drop_nulls()
        if (unusual := are_unusual(text)).any():
            text = folded(text).zip_with(unusual, text)
        self.text = text.filter(~text.str.to_lowercase().is_in(["", *MISSING]))
        self.size, self.distinct = len(self.text), self.text.n_unique()

    def share(self, matches: pl.Series) -> float:
        return float(matches.sum()) / max(self.size, 1)

    def matching(self, pattern: str) -> float:
        return self.share(self.text.str.contains(pattern))

    def among(self, levels: frozenset[str]) -> float:
        cells = self.text.str.to_lowercase().str.strip_suffix(".").str.replace_all("[ _]", "-")
        return self.share(cells.is_in(list(levels)))

    def mentioning(self, terms: frozenset[str]) -> float:
        return self.share(self._words.list.eval(pl.element().is_in(list(terms))).list.any())

    def between(self, low: float, high: float) -> bool:
        return self.share(self.numbers.is_between(low, high)) >= 0.9

    @cached_property
    def _words(self) -> pl.Series:
        plain = self.text.str.normalize("NFKD").str.replace_all(r"\p{M}", "")
        return plain.str.to_lowercase().str.extract_all(r"\pL+")

    @cached_property
    def numbers(self) -> pl.Series:
        """Of the cells that are numbers, with a decimal point or comma."""
        return self.text.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) >= 0.9 * self.size > 0

    @cached_property
    def is_flag(self) -> bool:
        return self.among(FLAGS) == 1

    @property
    def is_varied(self) -> bool:
        """Too many values to be a short list of options."""
        return self.distinct > min(20, self.size / 2)

    @cached_property
    def dates(self) -> float:
        """The share of cells that are dates, with or without a time."""
        if self.column.dtype in (pl.Date, pl.Datetime):
            return 1.0
        written = self.matching(f"^{DATE.pattern}(?:,? [0-9]+:[0-9].{{0,30}}|[-+][0-9:]+)?$")
        return max(written, self.share(COMPACT_DATE.fills(self.text)))

    @cached_property
    def serials(self) -> float:
        """The share of cells that are written as serial numbers are, and not as quantities."""
        lettered = self.text.str.contains(r"^[\pL0-9#_/-]+$") & self.text.str.contains(r"^0|\pL|.-")
        digits = self.text.str.count_matches("[0-9]")
        # Quantities differ in length, where numbers that are handed out do not.
        even = self.share(self.text.str.contains("^[0-9]{6,}$") & (digits == digits.median()))
        return max(self.share(lettered & (digits >= 4)), even if even > 0.8 else 0)

    @property
    def is_prose(self) -> bool:
        """Sentences, and not the long labels of a code list."""
        long = self.matching(r"(?:\S*\pL\S*\s+){4}\S|\p{Han}{12}|[ -~]{200}")
        return long >= 0.3 and self.distinct >= 0.3 * self.size

    @cached_property
    def known_names(self) -> float:
        """The share of cells that hold a common name, if the cells are written as names are."""
        written = self.matching(r"^\pL[\pL.'-]*[0-9]{0,4}(?:,? \pL[\pL.'-]*[0-9]{0,4}){0,4}$")
        return self.mentioning(NAMES) if written >= MOST else 0.0

    @cached_property
    def uniqueness(self) -> float:
        """Distinct values for each value. A sample overstates it, so a high one is recounted."""
        in_sample = self.distinct / max(self.size, 1)
        if in_sample < 0.9 or len(self.column) <= _SAMPLE:
            return in_sample
        return self.column.n_unique() / len(self.column)
