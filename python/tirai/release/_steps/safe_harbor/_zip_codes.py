"""Rule (B): of a ZIP code, three digits may stay if more than 20,000 people share them."""

import polars as pl

from tirai._columns.text import to_text
from tirai.identity import are_unusual, folded

# The 2020 census has no ZIP Code Tabulation Area in these, and so no count.
_UNCOUNTED = (
    "000-005 008 055 090-099 192 213 269 311 332 340 343 345 348 353 375 399 419 428 429 459 509 "
    "517-519 529 533 536 552 555 568 569 578 579 589 621 632 642 643 649 659 663 682 694-699 702 "
    "709 715 732 733 742 771 817-819 839 842 848 849 854 858 861 862 866-869 872 876 885-889 892 "
    "896 899 901 909 929 938 942 962-966 969 987"
)
# It counts at most 20,000 people in these, by table P1 of its DHC file.
_SMALL = "036 059 102 202-205 369 556 692 753 772 821 823 878 879 884 893"
# HHS's guidance lists these, from the census of 2000.
_LISTED = "036 059 063 102 203 556 692 790 821 823 830 831 878 879 884 890 893"


def _spelled_out(spans: str) -> set[str]:
    numbers = (range(int(span[:3]), int(span[-3:]) + 1) for span in spans.split())
    return {f"{number:03}" for span in numbers for number in span}


LARGE_AREAS = sorted(_spelled_out("000-999") - _spelled_out(f"{_UNCOUNTED} {_SMALL} {_LISTED}"))


def coarse_zip_codes(cells: pl.Series, are_areas: bool) -> pl.Series:
    """A number or a spreadsheet drops the zeros in front. What is no ZIP code becomes 000."""
    text = to_text(cells)
    if are_unusual(text).any():
        text = folded(text)
    text = text.str.strip_chars(" \t\r\n'").str.replace(r"\.0*$", "")
    # Among whole codes only 0xx is an area: had it lost any zeros, it would have lost them all.
    short = text.str.extract("^([0-9]{1,3})$" if are_areas else "^(0[0-9]{2})$").str.zfill(3)
    five = text.str.extract(r"^([0-9]{3,5})(?:[- +]?[0-9]{4}|-)?$").str.zfill(5)
    masked = text.str.extract(r"^([0-9]{3})[*xX#_-]{2}$")
    area = short.fill_null(five.str.head(3)).fill_null(masked)
    return area.set(~area.is_in(LARGE_AREAS).fill_null(False) & text.is_not_null(), "000")
