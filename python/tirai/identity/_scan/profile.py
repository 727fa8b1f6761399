"""What a scan knows of one flat column: its name, and a sample of its values as text."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.headings import read_heading
from tirai._columns.lexicon import FLAGS, HAN_SURNAMES, MISSING, NAMES
from tirai._columns.text import to_text
from tirai.identity._recognizers.folding import are_unusual, folded
from tirai.identity._recognizers.patterns import COMPACT_DATE, DATE
from tirai.identity._scan.gazetteer import WORD, are_everyday, are_in, entries, plain_text, words_of
from tirai.identity._scan.translation import in_english

_SAMPLE = 2000
# Dates of the Persian, Islamic and Buddhist calendars, and as East Asia writes them.
_OTHER_DATES = (
    r"^(?:1[34]|2[45])[0-9]{2}[-/][01]?[0-9][-/][0-3]?[0-9](?:$| )"
    r"|^[0-9]{4}[年년] ?[0-9]+[月월] ?[0-9]+[日일]"
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
# The share of the cells that speaks for a column. The rest may be dirt.
MOST = 0.7


def sampled_rows(count: int) -> NDArray[np.int64]:
    """The same rows each time. Every nth row could fall in step with a pattern in the table."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False))


class Profile:
    """Typed values are spelt as text, so a CSV and a Parquet file of one table are judged alike."""

    def __init__(self, column: pl.Series) -> None:
        self.heading = read_heading(in_english(column.name))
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
    def are_abbreviations(self) -> bool:
        """Short codes, for which the gazetteer need not be loaded."""
        return self.matching("^[A-Z0-9]{1,3}$") >= MOST

    @property
    def are_years(self) -> bool:
        """Keys that pass through these numbers also go on beyond them."""
        return self.share(self.numbers.is_between(1500, 2100)) >= 0.98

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
        return max(written, self.matching(_OTHER_DATES), self.share(COMPACT_DATE.fills(self.text)))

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
        long = self.matching(
            rf"(?:\S*\pL\S*\s+){{4}}\S|[ -~]{{200}}|[{_UNSPACED}ー、\uff0c]{{12}}|\p{{Thai}}{{35}}"
        )
        return long >= 0.3 and self.distinct >= 0.3 * self.size

    @cached_property
    def plain(self) -> pl.Series:
        """The cells as the gazetteer spells its entries."""
        return plain_text(self.text.str.head(200))

    def listed(self, what: str) -> float:
        """The share of cells that are in a list of the gazetteer, but for a word for town."""
        shorter = self.plain.str.replace(r"^\pL{1,3}\. ?|[市县縣区區]$", "")
        return self.share(are_in(self.plain, entries(what)) | are_in(shorter, entries(what)))

    def bordered_by(self, what: str) -> float:
        """The share of cells whose first or last of several words is in a list."""
        known = words_of(what)
        words = self.plain.str.replace_all(r"[./]", "").str.extract_all(WORD)
        at_an_end = are_in(words.list.first(), known) | are_in(words.list.last(), known)
        unspaced = known.filter(known.str.contains(f"^[{_UNSPACED}]{{2}}")).to_list()
        return self.share(
            at_an_end & (words.list.len() > 1) | self.plain.str.contains_any(unspaced)
        )

    @cached_property
    def name_words(self) -> float:
        """The share of the cells' words that are names in some locale. Initials do not count."""
        words = self.plain.str.extract_all(WORD).explode().drop_nulls()
        words = words.filter(words.str.len_bytes() > 2)
        if words.n_unique() < 5 or self.are_abbreviations:
            return 0.0
        found = are_in(words, known := words_of("name"))
        # These are written with the surname in front, and no space after it.
        if (glued := words.str.contains(f"^[{_UNSPACED}]{{2,5}}$")).any():
            found |= glued & words.str.contains(f"^[{HAN_SURNAMES}].{{1,2}}$")
            for cut in (1, 2):
                found |= (
                    glued & are_in(words.str.head(cut), known) & are_in(words.str.slice(cut), known)
                )
        return float(found.sum()) / max(len(found), 1)

    @cached_property
    def known_names(self) -> float:
        """The share of cells that hold a name, if the cells are written as names are."""
        word = r"\pL[\pL\pM\x{200c}.'\u2019-]*[0-9]{0,4}"
        if self.matching(rf"^{word}(?:,? {word}){{0,4}}$") < MOST:
            return 0.0
        # Many words of any kind are names somewhere, so only a large share of those counts.
        common = self.mentioning(NAMES)
        return common if common >= 0.15 or self.name_words < 0.5 else self.name_words

    @property
    def are_labels(self) -> bool:
        """A short list of everyday words. Up to a third of a country's names are such words too."""
        if not 4 <= self.distinct <= 100 or self.mentioning(NAMES) >= 0.15:
            return False
        words = self.plain.unique().str.split(" ").explode()
        return bool(are_everyday(words).sum() >= 0.8 * len(words))

    @cached_property
    def uniqueness(self) -> float:
        """Distinct values for each value. A sample overstates it, so a high one is recounted."""
        in_sample = self.distinct / max(self.size, 1)
        if in_sample < 0.9 or len(self.column) <= _SAMPLE:
            return in_sample
        return self.column.n_unique() / len(self.column)
