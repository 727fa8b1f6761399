"""The kinds of column that a scan tells apart, and the role of each."""

from typing import NamedTuple

ROLES = ("identifier", "sensitive", "quasi", "other")
"""From the most guarded to the least."""


class Kind(NamedTuple):
    role: str
    noun: str


class Finding(NamedTuple):
    kind: str
    reason: str
    """Holds counts, shares and column names, never a cell."""

    @property
    def role(self) -> str:
        return KINDS[self.kind].role


_NOUNS = {
    "identifier": {
        "name": "people's names",
        "email": "e-mail addresses",
        "phone": "phone numbers",
        "national_id": "national ID, passport or licence numbers",
        "card": "payment card numbers",
        "account": "account numbers",
        "address": "street addresses",
        "coordinate": "coordinates",
        "ip": "IP addresses",
        "url": "web addresses",
        "device": "device identifiers",
        "vehicle": "vehicle identifiers",
        "biometric": "photos or biometrics",
        "secret": "passwords or other secrets",
        "hash": "hashes",
        "key": "keys",
        "free_text": "free text",
    },
    "quasi": {
        "birth_date": "birth dates",
        "birth_year": "years of birth",
        "date": "dates",
        "age": "ages",
        "postcode": "postcodes",
        "place": "places smaller than a state",
        "region": "states or countries",
        "sex": "sex or gender",
        "title": "titles",
        "demographic": "traits that others know, such as ethnicity, family or work",
        # Only Safe Harbor tells these apart from the kinds above, and a policy may declare them.
        "year": "years",
        "date_part": "months, days or times, or what gives them back",
        "age_group": "age groups",
        "age_months": "ages in months",
        "age_weeks": "ages in weeks",
        "age_days": "ages in days",
        "age_hours": "ages in hours",
        "zip_area": "three-digit ZIP areas",
    },
    "sensitive": {
        "health": "health",
        "finance": "personal finances",
        "belief": "religion, politics or sexuality",
        "crime": "a criminal record",
    },
    "other": {"other": "nothing personal"},
}
KINDS = {kind: Kind(role, noun) for role, nouns in _NOUNS.items() for kind, noun in nouns.items()}
