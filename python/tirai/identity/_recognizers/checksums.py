"""Numbers with check digits. The core finds them, and says how each is written: its form."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from tirai import _core

# The form of a number whose checksum is proof enough.
CERTAIN = 0
_MARKS = r"[\x00-/;-@\[-`{-\x7f]"
# Matches every cell in which the core can find a number: eleven digits with no letter between
# them, or the start of an IBAN, whose account may have letters. Colons make most times fail.
MAY_HOLD_ONE = (
    rf"[0-9](?:{_MARKS}*[0-9]){{10}}|[0-9]{{4}}:[0-9]{{4,6}}:[0-9]{{4}}"
    r"|(?:^|[^0-9A-Za-z])(?:[A-Za-z]{2}|[A-Z]{2}[ ._-])[0-9]{2}"
    rf"|[A-Za-z]{{2}}[0-9]{{2}}{_MARKS}*[A-Za-z]{{4}}{_MARKS}*[0-9]{{2}}"
    r"|[A-Za-z]{2}[0-9]{2}:[0-9A-Za-z]{4}:"
)
_FIELDS = ("at", "scheme", "form", "value", "valid", "fills")


@dataclass(frozen=True)
class Checksummed:
    kind: str
    plural: str
    # The core's number for it.
    scheme: int

    def fills(self, text: pl.Series) -> pl.Series:
        """Whether each cell is one such number and nothing else."""
        at = checksummed(text).filter("fills", scheme=self.scheme)["at"]
        return pl.repeat(False, len(text), eager=True).scatter(at.unique().sort(), True)


CARD = Checksummed("card", "payment card numbers with a valid checksum", 0)
IBAN = Checksummed("account", "IBANs with a valid checksum", 1)
CPF = Checksummed("national_id", "Brazilian CPF numbers", 2)
IMEI = Checksummed("device", "IMEIs with a valid checksum", 3)


def checksummed(text: pl.Series, forms: Iterable[int] = ()) -> pl.DataFrame:
    """The valid numbers in a String column, and the failing ones of `forms`. `at` is the row."""
    # Polars would copy a frame of several chunks into one.
    frames = [chunk.to_frame("cell") for chunk in text.cast(pl.Binary).get_chunks()]
    return pl.DataFrame(dict(zip(_FIELDS, _core.checksummed(frames, list(forms)), strict=True)))


def doubtful_forms(numbers: pl.DataFrame) -> frozenset[int]:
    return frozenset(numbers["form"].unique()) - {CERTAIN}


def count_by_form(distinct: pl.DataFrame) -> pl.DataFrame:
    """Takes each number once. Counts of several parts may be stacked."""
    return distinct.group_by("form").agg(valid=pl.col("valid").sum(), every=pl.len())


def forms_of_codes(counts: pl.DataFrame) -> frozenset[int]:
    """One long number in ten passes by chance, so a column of other codes has some that do."""
    totals = counts.group_by("form").sum()
    failing = pl.col("every") - pl.col("valid")
    return frozenset(totals.filter(failing >= 5, failing >= 2 * pl.col("valid"))["form"])


def luhn(text: pl.Series) -> pl.Series:
    """Whether the digits of each cell pass, whoever issued them. For a sample without nulls."""
    return pl.Series(_core.luhn(text.to_list()), dtype=pl.Boolean)
