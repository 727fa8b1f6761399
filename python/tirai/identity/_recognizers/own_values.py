"""Finds a row's own name, address and numbers in its text."""

from collections.abc import Mapping, Sequence

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType
from tirai._base.validate import check_choice
from tirai._columns.lexicon import MISSING
from tirai._columns.text import to_text
from tirai.identity._recognizers.scripts import PARTICLES
from tirai.identity._recognizers.spans import SPANS, by_source, for_core, spans_from_core

# Columns beside the text, each with the kind of its values.
Known = Sequence[tuple[str, pl.Series]]

_CODES = "email phone national_id card account ip device vehicle key secret postcode"
# Which parts of a value tell of it, by its kind. src/identity/spans/words.rs has the rules.
STYLES = {"name": "name", "address": "address", "place": "address"} | dict.fromkeys(
    _CODES.split(), "code"
)
# Alone, these words of a name or an address tell nothing.
_COMMON = (
    f"{PARTICLES} mr mrs ms miss dr prof jr sr md phd ii iii iv and of the street avenue road lane "
    "drive court place boulevard square circle close terrace suite unit flat apartment floor house "
    "building north south east west upper lower city town park saint straße calle avenida jalan "
    "خیابان کوچه پلاک"
).split()


def known_kinds(known: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(known, Mapping):
        raise InvalidType("known takes a dict of columns and their kinds, such as {'who': 'name'}.")
    return {name: check_choice("A kind in known", kind, STYLES) for name, kind in known.items()}


def find_own_values(text: pl.Series, known: Known, rank: int) -> pl.DataFrame:
    if not known:
        return pl.DataFrame(schema=SPANS)
    columns = [(kind, _spelled(cells), STYLES.get(kind, "name")) for kind, cells in known]
    # A mailbox tells of a name only as a whole, since its parts can be "info" or "work".
    emails = [values for kind, values, _ in columns if kind == "email"]
    columns += [("name", values.str.extract("^([^@]{6,})@"), "code") for values in emails]
    styled = [(for_core(values), style) for _, values, style in columns]
    found = spans_from_core(_core.own_values(for_core(text), styled, _COMMON))
    kinds = by_source([kind for kind, _, _ in columns], SPANS["kind"])
    return found.with_columns(kind=kinds, score=0.9, rank=rank)


def _spelled(cells: pl.Series) -> pl.Series:
    values = to_text(cells.alias(""))
    if cells.dtype.is_float():
        values = values.str.strip_suffix(".0")
    # "Nan" and "Na" are names, unlike these.
    blanks = [spell(word) for word in MISSING for spell in (str.lower, str.upper)]
    return values.set(values.is_in([*blanks, "Unknown", "None"]).fill_null(False), None)
