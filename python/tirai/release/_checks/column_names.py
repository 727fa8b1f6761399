"""What the name of a column says of its numbers: that they measure, or that they point to a row."""

import re

from tirai._columns.headings import KEY, MEASURE, PERSON, RELATIONS, read_heading, words

MEASURES = MEASURE | words(
    "fee charge tax tip fare discount profit margin spend spent paid expense coverage balance "
    "salary wage pay income earning gain loss debt bonus limit rate ratio percent pct share "
    "rating point level grade height length width depth area speed temperature pressure dose bmi "
    "second minute hour day week month year kg cm km mg usd eur gbp cnt avg mean min max stock "
    "step click view calorie pulse systolic diastolic cholesterol glucose platelet mileage volume"
)
_LINKS = words("by to from of into with")
_QUANTITIES = words("age rank position percentile per")


def names_a_measure(name: str) -> bool:
    found = read_heading(name).words
    counts = found[:1] in (["n"], ["num"], ["number"], ["no"]) and len(found) > 1
    return counts or any(map(is_measure, found)) or "".join(found).endswith("wgt")


def is_measure(word: str) -> bool:
    return word in MEASURES or word.removesuffix("s") in MEASURES


def names_a_quantity(name: str) -> bool:
    """A measure, a rate, a rank, or a plural such as `employees`, which counts them."""
    is_plural = re.search(r"[^su]s$", name.lower())
    return names_a_measure(name) or bool(is_plural or _QUANTITIES & set(read_heading(name).words))


def points_to_someone(name: str) -> bool:
    """`paid_by`, `merged_into` and `team_lead`, but not `days_to` or `spend_per_user`."""
    found = read_heading(name).words
    if not (said := [word for word in found if word not in KEY]):
        return False
    if said[-1] in _LINKS:
        return not (is_measure(said[0]) and re.match(r"[a-z]+s[^a-z]", name.lower()))
    is_rate = not {"per", "as"}.isdisjoint(said)
    is_role = said[-1] in PERSON | RELATIONS and not is_rate
    return is_role and (found[-1] in KEY or not names_a_quantity(name))
