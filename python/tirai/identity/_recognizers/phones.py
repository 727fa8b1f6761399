"""Confirms phone numbers by the numbering plans of phonenumbers, imported when there is one.

The library takes 40 µs to judge a number, by regular expressions. Here Polars runs those same
expressions on whole columns.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue

# Where unbroken digits are tried as a phone number, unless the caller names the regions.
REGIONS = ("US", "GB", "DE", "ES", "BR", "ID", "IN", "CN", "IR")
_OTHER_TYPES = "fixed_line toll_free premium_rate shared_cost personal_number voip pager uan"
_GROUP = re.compile(r"\(\\d(?:\{(\d+)(?:,(\d+))?\})?\)")


@cache
def _plans() -> dict[str, Any]:
    from phonenumbers import SUPPORTED_REGIONS, PhoneMetadata

    return {region: PhoneMetadata.metadata_for_region(region) for region in SUPPORTED_REGIONS}


def require_regions(regions: Iterable[str]) -> tuple[str, ...]:
    for region in (regions := tuple(regions)):
        if region not in _plans():
            raise InvalidValue(
                f"regions takes the codes of countries, such as 'GB', not {region!r}."
            )
    return regions


def _numbers(plan: Any, types: str = f"mobile {_OTHER_TYPES}") -> str:
    """Matches the valid numbers of a region, without any prefix."""
    described = (getattr(plan, name) for name in types.split())
    patterns = dict.fromkeys(each.national_number_pattern for each in described if each)
    return f"(?:{'|'.join(filter(None, patterns))})"


@cache
def _by_country_code() -> dict[str, set[str]]:
    found = defaultdict(set)
    for plan in _plans().values():
        # Some write the prefix for calls within the country too, as in +44 (0)20.
        prefix = "0?" if plan.national_prefix == "0" else ""
        found[str(plan.country_code)].add(f"{plan.country_code}{prefix}{_numbers(plan)}")
    return found


def _layouts(number_format: Any, rule: str) -> Iterator[str]:
    """Each way in which a format writes a number, with "d" for a digit of the number itself."""
    groups = _GROUP.findall(number_format.pattern)
    template = re.sub(
        r"\\\d", lambda first: rule.replace(r"\1", first[0]), number_format.format, count=1
    )
    template = re.sub(r"\\(\d)", r"{\1}", template)
    for sizes in product(
        *(range(int(low or 1), int(high or low or 1) + 1) for low, high in groups)
    ):
        yield template.format("", *("d" * size for size in sizes))


@cache
def _by_layout() -> dict[str, set[str]]:
    """For each layout, such as "(00) 0000 0000", the numbers that some region writes so."""
    found = defaultdict(set)
    # Regions that share a country code share the formats of the main one.
    shared = {p.country_code: p.number_format for p in _plans().values() if p.main_country_for_code}
    for plan in _plans().values():
        numbers = _numbers(plan)
        for number_format in plan.number_format or shared.get(plan.country_code, ()):
            rules = {number_format.national_prefix_formatting_rule or r"\1"}
            if number_format.national_prefix_optional_when_formatting:
                rules.add(r"\1")
            for written in (each for rule in rules for each in _layouts(number_format, rule)):
                prefix, rest = re.sub(r"[^0-9d]", "", written).split("d", 1)
                # Argentina puts digits of its own into the middle of a mobile number.
                valid = f"d{rest}".replace("d", r"\d") if rest.strip("d") else numbers
                layout = re.sub("[-./]", " ", re.sub("[0-9d]", "0", written))
                for each in (layout, re.sub("[()]", "", layout)):
                    found[each].add(prefix + valid)
    return found


def _matching(digits: pl.Series, keys: pl.Series, patterns: dict[str, set[str]]) -> pl.Series:
    """Whether each number matches one of the patterns of its key."""
    valid = pl.repeat(False, len(digits), eager=True)
    numbers = pl.DataFrame({"key": keys, "digits": digits}).with_row_index("row")
    for (key,), some in numbers.filter(pl.col("key").is_in(list(patterns))).group_by("key"):
        rows = some.filter(_is_one_of(some["digits"], patterns[key]))["row"]
        valid = valid.scatter(rows, True)
    return valid


def _is_one_of(digits: pl.Series, patterns: Iterable[str]) -> pl.Series:
    return digits.str.contains(f"^(?:{'|'.join(sorted(patterns))})$".replace(r"\d", "[0-9]"))


def _digits(values: pl.Series) -> pl.Series:
    return values.str.replace_all("[^0-9]+", "")


def international(values: pl.Series) -> pl.Series:
    """Whether each is a valid number behind "+" or "00" and a country code."""
    digits = _digits(values).str.strip_prefix("00")
    codes = digits.str.extract(f"^({'|'.join(_by_country_code())})")
    return _matching(digits, codes, _by_country_code()) & values.str.contains(r"^(?:\+|00)")


def national(values: pl.Series) -> pl.Series:
    """Whether each is valid in some region that groups its digits in just this way."""
    layouts = values.str.replace_many(dict.fromkeys("123456789", "0") | dict.fromkeys("-./", " "))
    layouts = layouts.str.replace(")0", ") 0", literal=True)
    return _matching(_digits(values), layouts, _by_layout())


def distinctive(values: pl.Series) -> pl.Series:
    """As `national`, for numbers that are too long for a short list, and are not like an amount."""
    is_amount = values.str.contains("^[1-9][0-9]{0,2}(?: [0-9]{3})+$")
    return national(values) & (values.str.count_matches("[0-9]") >= 9) & ~is_amount


def dialled_in(regions: Iterable[str]) -> Callable[[pl.Series], pl.Series]:
    """Confirms digits in any grouping. Only a mobile number may lack its region's prefix."""

    def confirm(values: pl.Series) -> pl.Series:
        plans = [_plans()[region] for region in regions]
        forms = (f"{p.national_prefix or ''}{_numbers(p)}|{_numbers(p, 'mobile')}" for p in plans)
        return _is_one_of(_digits(values), forms)

    return confirm


def phone(values: pl.Series) -> pl.Series:
    """Whether each is valid in any of these ways. An extension is passed over."""
    values = values.str.replace(" ?(?i:e?xt?).*", "")
    abroad = values.str.contains(r"^(?:\+|00)")
    at_home = values.set(abroad, "")
    return international(values) | national(at_home) | dialled_in(REGIONS)(at_home)
