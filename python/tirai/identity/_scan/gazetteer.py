"""What Faker's locales know of names, places, jobs and companies, as lists to look cells up in.

These lists are not pinned, since a scan is a guess. Each is loaded when a column first needs it.
"""

import importlib
import pkgutil
import re
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from operator import or_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.headings import words

# For each list, a provider of Faker's and the names of its attributes that go into it.
_SOURCES = {
    "name": ("person", r"(?!language).*names.*|prefixes.*|suffixes.*"),
    "language": ("person", r"language_names"),
    "place": (
        "address",
        r"cities|(real_)?city_names|towns|villages|settlements|localities|places|districts|"
        r"counties|boroughs|municipalities|communes|concelhos|amphoes|tambons",
    ),
    "region": ("address", r"countries|states|provinces|regions|prefectures|estados|cantons"),
    "place_word": ("address", r"(city|town|tambon)_(prefix(es|_abbrs)|suffixes)"),
    "job": ("job", r"jobs.*"),
    "color": ("color", r"all_colors"),
    "word": ("lorem", r"word_list"),
    "company": ("company", r"(large_)?companies|company_names"),
    "company_word": ("company", r"company_(limited_)?(suffixes|pref+ixes|types)"),
}
# Look-up tables are full of these, which the lists of everyday words lack.
_LABELS = words(
    "january february march april june july august september october november december monday "
    "tuesday wednesday thursday friday saturday sunday pending paid sent sold inactive unknown "
    "anonymous premium bronze platinum diamond grey redacted"
)
_ENDINGS = ("$", "s$", "es$", "d$", "ed$", ".ed$", "ing$", ".ing$")
# Letters of any script, with their marks.
WORD = r"[\pL\pM]+"


def plain_text(text: pl.Series) -> pl.Series:
    """Without case and accents, and with Persian's forms of the letters that Arabic shares."""
    letters = text.str.to_lowercase().str.normalize("NFKD")
    bare = letters.str.replace_all(r"[\u0300-\u036f\u064b-\u0655]", "").str.normalize("NFC")
    return bare.str.replace_many({"ي": "ی", "ك": "ک", "\u200c": " ", "ı": "i"})  # noqa: RUF001


@cache
def entries(what: str) -> pl.Series:
    """The entries of one list of `_SOURCES`, in all locales, as plain text."""
    provider, attributes = _SOURCES[what]
    found = [
        text
        for locale in _locales(provider)
        for name, listed in vars(locale).items()
        if re.fullmatch(attributes, name) and not isinstance(listed, str)
        for text in _texts(listed)
    ]
    return plain_text(pl.Series(list(set(found)), dtype=pl.String)).str.strip_chars().sort()


@cache
def words_of(what: str) -> pl.Series:
    """The words of a list's entries. Those of other lists leave out words that are names."""
    found = entries(what).str.extract_all(WORD).explode().drop_nulls().unique().sort()
    return found if what == "name" else found.filter(~are_in(found, words_of("name")))


def are_everyday(plain: pl.Series) -> pl.Series:
    """Which are common words, colours, languages or regions, of which many are surnames too."""
    return reduce(or_, (are_in(plain.str.replace(end, ""), _everyday()) for end in _ENDINGS))


@cache
def _everyday() -> pl.Series:
    by_part = importlib.import_module("faker.providers.lorem.en_US").Provider.parts_of_speech
    english = pl.Series([word.lower() for listed in by_part.values() for word in listed])
    others = map(entries, ("word", "color", "language", "region"))
    return pl.concat([english, pl.Series(list(_LABELS)), *others]).sort()


def are_places(text: pl.Series) -> pl.Series:
    """Whether each cell as a whole is a known town or region."""
    plain = plain_text(text)
    return are_in(plain, entries("place")) | are_in(plain, entries("region"))


def are_in(text: pl.Series, known: pl.Series) -> pl.Series:
    """Searches a sorted list. `is_in` would hash all of it for each column."""
    return known.gather(known.search_sorted(text).clip(0, len(known) - 1)).eq_missing(text)


@cache
def towns() -> NDArray[np.float64]:
    """The latitude and longitude of about a thousand towns, all over the world."""
    listed = importlib.import_module("faker.providers.geo").Provider.land_coords
    return np.array([town[:2] for town in listed], np.float64)


@cache
def _locales(provider: str) -> list[type]:
    package = importlib.import_module(f"faker.providers.{provider}")
    names = (each.name for each in pkgutil.iter_modules(package.__path__) if each.ispkg)
    modules = (importlib.import_module(f"{package.__name__}.{name}") for name in names)
    return [package.Provider, *(module.Provider for module in modules)]


def _texts(listed: object) -> Iterator[str]:
    """A list may hold its entries beside their codes or weights."""
    if isinstance(listed, list | tuple | Mapping):
        for each in listed:
            yield from (each,) if isinstance(each, str) else _texts(each)
