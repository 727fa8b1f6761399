"""A form says how a fake is put together, from left to right.

| In a form | Stands for |
|---|---|
| `#`, `%`, `?` | a digit; a digit but 0; a capital letter |
| `*` | a digit or a small consonant, so that a row of them spells no word |
| `[1-35]` | one of these characters |
| `<St|Rd|1#>` | one of all the words that these can be |
| `{person.last_names}` | a word of that list of Faker's. With `.ascii`, as in an e-mail address. |
| `{octet}`, `{month_day}` | a number from 0 to 255; a day of the year as MMDD |
| `!luhn!` | the check digits of what came before |
"""

import datetime as dt
import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from string import ascii_uppercase, digits

from tirai.identity._fake.check_digits import CHECKS, Automaton
from tirai.identity._fake.faker_lists import in_ascii, pinned_list

Part = list[str] | Automaton

_CLASSES = {
    "#": digits,
    "%": digits[1:],
    "?": ascii_uppercase,
    "*": digits + "bcdfghjklmnpqrstvwxyz",
}
# Several characters in one pick take one draw, and make a list that is still short.
_PART = re.compile(r"\{[^}]+\}|<[^>]*>|\[[^]]+\]|!\w+!|#{1,3}|\*{1,2}|[%?]|[^{<[!#*%?]+")
_LISTS = {
    "octet": [str(number) for number in range(256)],
    "month_day": [f"{dt.date(2001, 1, 1) + dt.timedelta(day):%m%d}" for day in range(365)],
}


@cache
def parts_of(form: str, locale: str) -> list[Part]:
    """The form as the core takes it. A list that names no locale is that of `locale`."""
    parts: list[Part] = []
    # What can stand in each place so far. It means something only in a number.
    alphabets: list[set[str]] = []
    for written in _PART.findall(form):
        if written.startswith("!"):
            _, spelt, at = automaton = CHECKS[written.strip("!")].automaton(alphabets)
            parts.append(automaton)
            words = [each for each in spelt if each is not None]
        else:
            at, words = len(alphabets), _words(written, locale)
            last = parts[-1] if parts else None
            # Fixed text is joined to the words beside it, and takes no draw.
            if isinstance(last, list) and 1 in (len(last), len(words)):
                parts[-1] = [front + back for front in last for back in words]
            else:
                parts.append(words)
        alphabets[at:at] = map(set, zip(*words, strict=False))
    return parts


def longest(parts: list[Part]) -> int:
    """The most characters that a fake can have."""
    lists = (part if isinstance(part, list) else part[1] for part in parts)
    return sum(max(len(word or "") for word in words) for words in lists)


def _words(written: str, locale: str) -> list[str]:
    if not written.startswith("{"):
        return sorted({word for each in written.strip("<>").split("|") for word in _expand(each)})
    name = written.strip("{}")
    if name in _LISTS:
        return sorted(_LISTS[name])
    path = name.removesuffix(".ascii").split(".")
    words = pinned_list(".".join(path if len(path) == 3 else [path[0], locale, path[1]]))
    return in_ascii(words) if name.endswith(".ascii") else words


def _expand(written: str) -> Iterator[str]:
    def choices(place: str) -> str:
        if not place.startswith("["):
            return _CLASSES.get(place, place)
        spans = re.findall(r"(.)(?:-(.))?", place[1:-1])
        return "".join(chr(n) for a, b in spans for n in range(ord(a), ord(b or a) + 1))

    return map("".join, product(*map(choices, re.findall(r"\[[^]]+\]|.", written))))
