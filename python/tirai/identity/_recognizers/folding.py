"""Text as a keyboard would type it, for numbers that were pasted or written in another script."""

import polars as pl

from tirai import _core
from tirai.identity._recognizers.spans import for_core, text_from_core

# Zero-width characters, soft hyphens, marks of direction, and what makes a digit an emoji.
_INVISIBLE = r"\p{Cf}\u034f\u20e3\ufe00-\ufe0f"
_DASHES = r"\p{Pd}\u2043\u2212\u30fc"
_DOTS = r"\u00b7\u2022\u2027\u2219\u22c5\u30fb\u3002"
_SLASHES = r"\u2044\u2215"
_FOREIGN_GAP = rf"[\s{_INVISIBLE}{_DASHES}{_DOTS}{_SLASHES}\u2024\uff0e\uff0f\uff3f--\x00-\x7f]"

# As HTML and JSON spell a space or a line break.
_ESCAPED = r"&nbsp;|<br ?/?>|\\[nrt]"
_GAP = rf"(?:{_ESCAPED}|[ -/]{{0,2}}(?:{_FOREIGN_GAP}|[\t-\r])+[ -/]{{0,4}}| {{2,4}}\(?| ?- )"
_FIVE_DIGITS = "[0-9](?:[ -/]?[0-9]){4}"

# Matches the cells in which `folded` can bring an identifier to light. The dash of 1990 to 2000
# is not worth the time.
UNUSUAL = (
    rf"[\p{{Nd}}\uff20--0-9]|[A-Za-z@.][{_INVISIBLE}]|[A-Za-z:.]{_FOREIGN_GAP}[0-9]{{6}}"
    rf"|{_FIVE_DIGITS}{_GAP}[0-9]|[0-9]{_GAP}{_FIVE_DIGITS}|[0-9]{_GAP}[0-9]{{1,4}}{_GAP}[0-9]"
    r"|\\[nrt][0-9]"
)


def are_unusual(text: pl.Series) -> pl.Series:
    """Whether each cell matches `UNUSUAL`. A glance rules most columns out, and sooner."""
    possible = text.str.contains(r"[^ -~]|  |- |[&<\\]")
    return text.str.contains(UNUSUAL) if possible.any() else possible


def folded(text: pl.Series) -> pl.Series:
    """With ASCII digits and separators, single spaces, and no unseen characters."""
    return text_from_core(_core.fold_text(for_core(text.str.normalize("NFKC")))).alias(text.name)
