"""HIPAA Safe Harbor's rules, 45 CFR 164.514(b)(2)(i), applied to what each column holds."""

import datetime as dt

import polars as pl

from tirai.identity import KINDS, Profile
from tirai.release._policy.columns import AS_WRITTEN
from tirai.release._policy.model import Table
from tirai.release._steps.safe_harbor._judging import judged, require_one_unit, tells_a_birthday
from tirai.release._steps.safe_harbor._rules import Rule, pool_the_oldest, rule_for

__all__ = ["ACTIONS", "CHANGES", "forbids", "pool_the_oldest", "rules"]

# The actions of a policy whose columns the rules apply to. The others are refused, or random codes.
ACTIONS = (*AS_WRITTEN, "year")

_OLDEST = "anyone who was 90 or older, then or by a later year in the row"
_WHOLE_YEARS = "exact under two years, and then rounded down to whole years; 90 years stand for "
CHANGES = {
    "date": "the year only; the earliest possible year also stands for all before it",
    "year": "whole years or spans; the earliest possible year also stands for all before it",
    "birth_date": "the year only; ages from 90 share one year",
    "birth_year": "ages from 90 share one year",
    "age": f"whole years; 90 stands for {_OLDEST}",
    "age_group": "groups that reach beyond 90 are merged into one",
    "age_months": f"whole months; 1080 stands for {_OLDEST}",
    **dict.fromkeys(("age_weeks", "age_days", "age_hours"), _WHOLE_YEARS + _OLDEST),
    "postcode": "the first three of five digits, or 000 for an area not known to be large",
    "zip_area": "000 for an area not known to be large",
}


def forbids(kind: str) -> bool:
    """Of the 18 rules, places and dates have a coarse form. The other 16 leave nothing."""
    return KINDS[kind].role == "identifier" or kind in ("place", "date_part")


def rules(
    table: Table, kinds: dict[str, str], today: dt.date, sample: pl.DataFrame
) -> dict[str, Rule | None]:
    """What becomes of each listed column that may leave. Puts what each holds in `kinds`.

    Whatever depends on the column as a whole is settled here, so that a rule reads only its cell.
    """
    cells = {column.name: column for column in sample}
    columns = {name: Profile(cells[name]) for name in table.named(*ACTIONS)}
    owners = [table.person, *table.foreign_keys]
    whose = next((cells[name] for name in owners if name in cells), None)
    for name, column in columns.items():
        if table.columns[name].action == "year":
            kinds[name] = "birth_date" if kinds[name].startswith("birth") else "date"
        elif not (table.columns[name].kind or forbids(kinds[name])):
            kinds[name] = judged(cells[name], column, kinds[name], whose)
    undeclared = [name for name in columns if not table.columns[name].kind]
    if any(kinds[name] == "age" for name in undeclared):
        require_one_unit(sample)
    held = {kinds[name] for name in columns}
    kinds |= {n: "date_part" for n in undeclared if tells_a_birthday(columns[n], kinds[n], held)}
    return {
        name: rule_for(kinds[name], column, today)
        for name, column in columns.items()
        if not forbids(kinds[name])
    }
