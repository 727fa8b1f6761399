"""Faker's lists of words, which are refused unless they are exactly those that were pinned."""

import hashlib
import importlib
import json
import re
import unicodedata
from functools import cache
from importlib.resources import files

from tirai._base.errors import MissingExtra

PINNED_FAKER = "40.83.0"


def read_list(name: str) -> list[str]:
    """A list such as `person.en_US.last_names`, sorted and without repeats. Empty if it is gone."""
    provider, _, attribute = name.rpartition(".")
    try:
        words = getattr(importlib.import_module(f"faker.providers.{provider}").Provider, attribute)
    except (ImportError, AttributeError):
        return []
    return sorted({word.strip() for word in words})


def digest(words: list[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:16]


@cache
def _pins() -> dict[str, str]:
    return dict(json.loads((files(__package__) / "pins.json").read_bytes()))


def pinned_list(name: str) -> list[str]:
    """Any version of Faker will do in which this one list is unchanged."""
    words = read_list(name)
    if digest(words) != _pins()[name]:
        raise MissingExtra(
            f"The installed Faker does not have the list {name} of Faker {PINNED_FAKER}, so the "
            "fakes would differ from those of other runs. Install the pinned version with: "
            "pip install 'tirai[fake]'"
        )
    return words


def in_ascii(words: list[str]) -> list[str]:
    """The words as they are written in an e-mail address."""
    plain = (unicodedata.normalize("NFKD", word.casefold().replace("ł", "l")) for word in words)
    return sorted({re.sub("[^a-z]", "", word) for word in plain} - {""})
