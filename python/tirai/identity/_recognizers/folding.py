"""Text as a keyboard would type it, for numbers that were pasted or written in another script."""

import unicodedata
from functools import cache

import polars as pl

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
)


def are_unusual(text: pl.Series) -> pl.Series:
    """Whether each cell matches `UNUSUAL`. A glance rules most columns out, and sooner."""
    possible = text.str.contains(r"[^ -~]|  |- |[&<\\]")
    return text.str.contains(UNUSUAL) if possible.any() else possible


@cache
def _ascii_digits() -> dict[str, str]:
    """Every script's digits lie in the first two planes."""
    digits = (c for c in map(chr, range(0x80, 0x20000)) if c.isdecimal())
    return {digit: str(unicodedata.decimal(digit)) for digit in digits}


def folded(text: pl.Series, invisible: str = "") -> pl.Series:
    """With ASCII digits and separators, single spaces, and `invisible` for unseen characters."""
    text = text.str.normalize("NFKC")
    if text.str.contains(r"[\p{Nd}--0-9]").any():
        text = text.str.replace_many(_ascii_digits())
    for pattern, plain in (
        (f"[{_INVISIBLE}]+", invisible),
        (f"[{_DOTS}]", "."),
        (f"[{_SLASHES}]", "/"),
        (rf"\s*[{_DASHES}]\s*", "-"),
        (rf"(?:\s|{_ESCAPED})+", " "),
    ):
        text = text.str.replace_all(pattern, plain)
    return text


def respellings(cells: pl.Series) -> pl.DataFrame:
    """Each unusual `cell` beside its folded `text`.

    A zero-width character can stand inside a group of digits or between two, so a cell that has
    one is read both ways.
    """
    unusual = cells.filter(are_unusual(cells))
    if unusual.is_empty():
        return pl.DataFrame({"cell": unusual, "text": unusual})
    unseen = unusual.filter(unusual.str.contains(f"[{_INVISIBLE}]"))
    texts = [folded(unusual), folded(unseen, " ")]
    return pl.DataFrame({"cell": pl.concat([unusual, unseen]), "text": pl.concat(texts)})
