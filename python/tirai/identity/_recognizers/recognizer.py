"""What a recognizer is, and how its candidates are found in the core and then confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import polars as pl

from tirai import _core
from tirai.identity._recognizers import check_digits
from tirai.identity._recognizers.check_digits import Confirm
from tirai.identity._recognizers.folding import UNUSUAL
from tirai.identity._recognizers.spans import by_source, for_core, spans_from_core, text_from_core

# From this score on, a span is evidence enough to stop a release. Redaction takes weaker ones too.
SURE = 0.5
WEAK = 0.4
# The form of a number that is written in the usual way, and of every match of a pattern.
USUAL = 0
# A match begins and ends at a word's edge, and not inside a decimal or dotted number.
_BEFORE = r"(?:^|[^0-9A-Za-z.]|(?:^|[^0-9])\.)"
_AFTER = r"(?:$|[^0-9A-Za-z.]|\.(?:$|[^0-9]))"
_MARKS = r"[\x00-/;-@\[-`{-\x7f]"
# Matches every cell in which the core can find a number: eleven digits with no letter between
# them, or the start of an IBAN, whose account may have letters. Colons make most times fail.
_MAY_HOLD_A_NUMBER = (
    rf"[0-9](?:{_MARKS}*[0-9]){{10}}|[0-9]{{4}}:[0-9]{{4,6}}:[0-9]{{4}}"
    r"|(?:^|[^0-9A-Za-z])(?:[A-Za-z]{2}|[A-Z]{2}[ ._-])[0-9]{2}"
    rf"|[A-Za-z]{{2}}[0-9]{{2}}{_MARKS}*[A-Za-z]{{4}}{_MARKS}*[0-9]{{2}}"
    r"|[A-Za-z]{2}[0-9]{2}:[0-9A-Za-z]{4}:"
)


@dataclass(frozen=True, eq=False)
class Recognizer:
    """One way in which a kind of identifier is written.

    A match has `score`, and is no span if that is 0. If `confirm` holds for it, it has `confirmed`.
    A `pattern` with a group named `value` gives only that group's span. The core describes the
    roles, and finds the `NUMBERS` itself, so those have no pattern.
    """

    kind: str
    plural: str
    pattern: str = ""
    score: float = 0.8
    confirm: Confirm | None = None
    confirmed: float = 1.0
    role: Literal["word", "digits", "decoy", "mask", "anywhere"] = "word"

    @property
    def best(self) -> float:
        return self.confirmed if self.confirm else self.score

    @property
    def needs_confirming(self) -> bool:
        return self.confirm is not None and self.score < SURE

    def fills(self, text: pl.Series) -> pl.Series:
        """Whether each cell is one such value and nothing else."""
        if self.pattern:
            found = text.to_frame("value").with_row_index("row")
            found = found.filter(pl.col("value").str.contains(f"^(?:{self.pattern})$"))
        else:
            whole = pl.col("end") == pl.lit(text.str.len_bytes()).gather(pl.col("row"))
            found = find_candidates(text, ()).filter(whole, source=NUMBERS.index(self), start=0)
        if self.confirm and self.needs_confirming and found.height:
            found = found.filter(self.confirm(found["value"]))
        return pl.repeat(False, len(text), eager=True).scatter(found["row"].unique().sort(), True)

    def occurs(self, text: pl.Series) -> pl.Series:
        """Whether the pattern matches anywhere in each cell."""
        return text.str.contains(f"{_BEFORE}{self.pattern}{_AFTER}")


def may_hold(text: pl.Series, patterns: Sequence[Recognizer]) -> pl.Series:
    """The cells that may have a candidate. Where few do, this is sooner than the search itself."""
    # A whole run of digits does not go on with a colon, as the hour behind a date does.
    ends = {"word": _AFTER, "digits": r"(?:$|[^0-9A-Za-z:]|:(?:$|[^0-9]))"}
    forms = [UNUSUAL, _MAY_HOLD_A_NUMBER]
    for role, end in ends.items():
        if own := "|".join(each.pattern for each in patterns if each.role == role):
            forms.append(f"{_BEFORE}(?:{own.replace('(?<value>', '(?:')}){end}")
    plan = text.to_frame().lazy().filter(pl.first().str.contains("|".join(forms)))
    return plan.collect(engine="streaming").to_series()


def either(*forms: str) -> str:
    """One pattern of several. ASCII digits keep the automaton small."""
    return "(?:" + "|".join(forms).replace(r"\d", "[0-9]") + ")"


# In the core's order. One that is written in the usual way is a weak span even if it is mistyped.
CARD, IBAN, CPF, IMEI = NUMBERS = tuple(
    Recognizer(kind, plural, score=WEAK, confirm=confirm)
    for kind, plural, confirm in (
        ("card", "payment card numbers with a valid checksum", check_digits.luhn),
        ("account", "IBANs with a valid checksum", check_digits.iban),
        ("national_id", "Brazilian CPF numbers", check_digits.valid_as("br.cpf")),
        ("device", "IMEIs with a valid checksum", check_digits.luhn),
    )
)


@lru_cache(16)
def compiled(patterns: tuple[tuple[str, str], ...]) -> _core.Patterns:
    return _core.Patterns(list(patterns), UNUSUAL)


def find_candidates(
    text: pl.Series, patterns: Sequence[Recognizer], *, unissued: bool = False
) -> pl.DataFrame:
    """The spans of `patterns` and `NUMBERS`, with the `form` and the folded `value` of each.

    A span's `source` is its recognizer's place among those. With `unissued`, there are also the
    numbers that nobody issues, whose value is null.
    """
    automaton = compiled(tuple((each.pattern, each.role) for each in patterns))
    found, forms, values = automaton.find(for_core(text), unissued)
    return spans_from_core(found).with_columns(form=forms, value=text_from_core(values))


def unconfirmed_score(recognizers: Sequence[Recognizer]) -> pl.Expr:
    return by_source([each.score for each in recognizers], pl.Float64) * (pl.col("form") == USUAL)


def confirm(
    candidates: pl.DataFrame, recognizers: Sequence[Recognizer], which: pl.Expr
) -> pl.Series:
    """Whether each candidate is one of `which`, and is confirmed. Each value is judged once."""
    valid = pl.repeat(False, candidates.height, eager=True)
    asked = candidates.with_row_index("at").filter(which, pl.col("value").is_not_null())
    for (source,), some in asked.select("at", "source", "value").group_by("source"):
        if holds := recognizers[source].confirm:
            values = some["value"].unique()
            passed = some["value"].is_in(values.filter(holds(values)).implode())
            valid = valid.scatter(some["at"].filter(passed), True)
    return valid
