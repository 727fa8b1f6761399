"""The kinds of fake, and the forms that each takes in a locale."""

from string import Template
from typing import NamedTuple

from tirai._base.errors import InvalidValue
from tirai.identity._fake.forms import Part, longest, parts_of
from tirai.identity._fake.locales import LOCALES, Locale, Number

FAKE_KINDS = (
    *("name", "first_name", "last_name", "username", "email", "phone"),
    *("address", "street", "city", "postcode", "company"),
    *("card", "iban", "national_id", "ip", "url", "token", "key"),
)
FAKE_LOCALES = tuple(LOCALES)
ALWAYS_DISTINCT = frozenset({"username", "email", "url", "token", "key"})

# The random characters that keep words apart. Ten are 49 bits, and five are the fewest of any use.
_ROOM, _LEAST_ROOM = 10, 5
_IPV6 = "2001:db8" + ":<[1-9a-f][0-9a-f]><[0-9a-f][0-9a-f]>" * 6


class Recipe(NamedTuple):
    """What the core makes the fakes of one kind from."""

    form: list[Part]
    layout: tuple[str, str, str] | None = None
    """For a number, its mask, country code and trunk prefix."""
    tail: int = 0
    """The characters at the end that stay when a fake is cut to its maximum length."""


def recipe(kind: str, locale: str, distinct: bool, max_length: int) -> Recipe:
    """Takes any kind but "key", and "ipv6". Raises if no such fake fits in `max_length`."""
    written = _whole(kind, LOCALES[locale], distinct)
    if isinstance(written, Number):
        found = Recipe(parts_of(written.form, locale), written[1:])
        least = sum(symbol == "#" or symbol.isalnum() for symbol in written.mask)
    elif written is not None:
        found = Recipe(parts_of(written, locale))
        least = longest(found.form)
    else:
        body, least, joint, end = _words(kind, LOCALES[locale])
        if distinct:
            least += len(joint) + longest(parts_of(end, locale))
            room = min(max(max_length - least, _LEAST_ROOM), _ROOM)
            end, least = joint + "*" * room + end, least + room
        found = Recipe(parts_of(body + end, locale), tail=longest(parts_of(end, locale)))
    if max_length < least:
        raise InvalidValue(
            f"A {'distinct ' * distinct}fake {kind} in {locale} needs a max_length of at least "
            f"{least}, not {max_length}. The kind 'key' keeps the length of each value."
        )
    return found


def _whole(kind: str, locale: Locale, distinct: bool) -> Number | str | None:
    """The form of a kind that cannot be cut short. Reserved ranges are too small to be distinct."""
    card = "<4#|5[1-5]>#############" if distinct else "<400000|411111|424242|555555>#########"
    network = "<24#|25[0-4]>.{octet}" if distinct else "198.1[89]"
    forms: dict[str, Number | str] = {
        "phone": locale.phone if distinct else locale.reserved_phone or locale.phone,
        "national_id": locale.national_id,
        "iban": locale.iban,
        "postcode": locale.postcode,
        "card": Number(card + "!luhn!", "#" * 16),
        "ip": network + ".{octet}.{octet}",
        "ipv6": _IPV6,
    }
    return forms.get(kind)


def _words(kind: str, locale: Locale) -> tuple[str, int, str, str]:
    """What may be cut, the least of it that must stay, and what goes before and after the room."""
    if kind == "email":
        return locale.mailbox, 1, ".", "@example.<com|net|org>"
    if kind == "username":
        return locale.mailbox.replace("}.{", "}{"), 1, "_", ""
    if kind == "url":
        site = "https://example.<com|net|org>"
        return f"{site}/{locale.mailbox}", len("https://example.com"), "/", ""
    if kind == "token":
        return "*" * 22, 1, "", ""
    named = {"first_name": "{person.first_names}", **locale._asdict()}
    if isinstance(locale.postcode, Number):
        named["postcode"] = locale.postcode.form
    return Template(named[kind]).substitute(named), 1, " ", ""
