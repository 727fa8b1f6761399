"""The kind of a column of many short texts, from the names and places of all Faker's locales."""

from functools import reduce
from operator import or_

from tirai._columns.headings import THING
from tirai.identity._scan import gazetteer
from tirai.identity._scan.kinds import Finding
from tirai.identity._scan.profile import MOST, Profile

# For each list of whole values, their kind and what they are.
_LISTS = {
    "region": ("region", "states or countries"),
    "place": ("place", "towns or districts"),
    "job": ("demographic", "occupations"),
    "language": ("demographic", "languages"),
    "color": ("other", "colours"),
    "company": ("other", "companies"),
}
_CAPITALIZED = r"^\p{Lu}[\p{Ll}.]+(?:[ '-]\p{Lu}[\pL.]*){0,3}$"
_CASELESS = r"^[\p{Lo}\pM\x{200c}]+(?: [\p{Lo}\pM\x{200c}]+){0,3}$"
_USERNAME = r"^[a-z][a-z._-]{2,30}[0-9]{1,4}$"
# A number that stands alone, or is counted in Chinese, Japanese or Korean.
_HOUSE_NUMBER = r"(?:^|[ ,./#])[0-9]{1,5}\pL?(?:$|[ ,./-])|[0-9A-Z][号號座番丁길로]"


def as_listed(column: Profile) -> Finding | None:
    """Values that are something else more often than they are people's names."""
    if not column.is_varied or column.matching(r"\pL") < MOST or column.are_abbreviations:
        return None
    # The first list is short, and loading the others takes half a second.
    is_settled = column.listed("region") >= 0.8
    shares = {what: column.listed(what) for what in (["region"] if is_settled else _LISTS)}
    best = max(shares, key=shares.__getitem__)
    if is_settled or (shares[best] >= 0.5 and shares[best] > column.name_words):
        kind, plural = _LISTS[best]
        return Finding(kind, f"{shares[best]:.0%} of the values are known {plural}.")
    if (share := column.bordered_by("company_word")) >= 0.25:
        return Finding("other", f"{share:.0%} of the values have a company's legal form.")
    return None


def as_address(column: Profile) -> Finding | None:
    """Words and a house number, in any language."""
    numbered = column.matching(_HOUSE_NUMBER)
    if numbered < 0.5 or column.uniqueness < 0.5 or column.heading.terms & THING:
        return None
    # The streets differ, where the words in "Room 12" or "5 years" do not.
    streets = column.text.str.replace_all(r"[^\pL\pM]+", "")
    if column.share(streets.str.len_chars().is_between(3, 70)) < MOST:
        return None
    if streets.n_unique() < 0.3 * column.distinct:
        return None
    return Finding("address", f"{numbered:.0%} of the values are words with a house number.")


def as_names(column: Profile) -> Finding | None:
    if not column.is_varied or column.heading.terms & THING:
        return None
    if column.matching(_USERNAME) >= 0.2 and column.uniqueness >= 0.5 and _starts_a_name(column):
        return Finding("name", "The values look like usernames.")
    is_proper = max(column.matching(_CAPITALIZED), column.matching(_CASELESS)) >= MOST
    if is_proper and column.name_words < MOST and _have_endings_of_towns(column):
        return Finding("place", "Many of the values begin or end as the names of towns do.")
    if column.known_names >= 0.15:
        return Finding("name", "Many of the values hold a common given name or surname.")
    if not is_proper or column.distinct < 50:
        return None
    if column.uniqueness >= 0.5:
        return Finding("name", "The values are proper nouns that seldom repeat, as names are.")
    return Finding("place", "The values are many proper nouns: places, or perhaps names.")


def _starts_a_name(column: Profile) -> bool:
    """Whether many cells have a name of four to eight letters in front, or after an initial."""
    starts = (column.text.str.slice(at, length) for at in (0, 1) for length in range(4, 9))
    known = (gazetteer.are_in(start, gazetteer.words_of("name")) for start in starts)
    return column.share(reduce(or_, known)) >= 0.3


def _have_endings_of_towns(column: Profile) -> bool:
    endings = gazetteer.words_of("place_word")
    endings = endings.filter(endings.str.len_bytes() >= 3)
    glued = column.plain.str.contains(f"(?:{'|'.join(endings)})$")
    return max(column.share(glued), column.bordered_by("place_word")) >= 0.5
