"""Which kind of fake suits a column that the scan has judged."""

import polars as pl

from tirai._columns.headings import words
from tirai.identity._scan.profile import MOST, Profile

_ALIKE = ("email", "phone", "card", "ip", "url", "postcode")
_FAKES = {
    **{kind: kind for kind in _ALIKE},
    **dict.fromkeys(("key", "device", "vehicle"), "key"),
    **dict.fromkeys(("secret", "hash"), "token"),
    "place": "city",
}
_WHICH_NAME = {
    "username": words("username screenname login handle alias"),
    "name": words("fullname namalengkap"),
    "first_name": words("first firstname given forename middle fname prenom vorname voornaam"),
    "last_name": words(
        "last lastname familyname surname maiden lname apellido sobrenome nachname achternaam "
        "cognome"
    ),
}


def fake_kind(column: pl.Series, kind: str) -> str | None:
    """The kind of `tirai.fake` for a flat column of the scan's `kind`, if there is one."""
    if kind in _FAKES:
        return _FAKES[kind]
    profile = Profile(column)
    if kind == "name":
        named = (fake for fake, terms in _WHICH_NAME.items() if profile.heading.terms & terms)
        is_username = profile.matching("^[a-z0-9._-]+$") >= MOST
        return next(named, "username" if is_username else "name")
    if kind == "address":
        return "address" if profile.matching(r"[,\n].*[0-9]{4}|,.*,") >= 0.5 else "street"
    if kind == "account":
        return "iban" if profile.matching("^[A-Z]{2}[0-9]{2}.{11}") >= MOST else "key"
    if kind == "national_id":
        # These have no one form, so they keep their own.
        is_document = profile.heading.terms & words("passport drivers license licence")
        return "key" if is_document else "national_id"
    return None
