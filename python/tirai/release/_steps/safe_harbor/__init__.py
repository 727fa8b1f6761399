"""HIPAA Safe Harbor's rules, 45 CFR 164.514(b)(2)(i), applied to what each column holds."""

import datetime as dt
from functools import partial

import polars as pl

from tirai._columns.text import to_text
from tirai.identity import KINDS, Profile
from tirai.release._policy.columns import AS_WRITTEN
from tirai.release._policy.model import Table
from tirai.release._steps.safe_harbor import _ages, _years, _zip_codes
from tirai.release._steps.safe_harbor._ages import pool_the_oldest
from tirai.release._steps.safe_harbor._judging import judged, require_one_unit, tells_a_birthday
from tirai.release._steps.safe_harbor._years import Rule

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
        name: _rule(kinds[name], column, today)
        for name, column in columns.items()
        if not forbids(kinds[name])
    }


def _rule(kind: str, column: Profile, today: dt.date) -> Rule | None:
    earliest = today.year - _ages.OLDEST
    if kind in ("date", "birth_date", "birth_year"):
        read = partial(_years.years_of_dates, ticks=_years.ticks_a_second(column))
        if kind == "birth_year":
            read = partial(_years.written_years, two_digits=column.between(0, 99))
        born_by = None if kind == "date" else today.year
        return partial(_years.coarse_years, read=read, earliest=earliest, born_by=born_by)
    if kind == "year":
        return partial(_years.clip_years, earliest=earliest)
    if kind == "age_group":
        top = _ages.top_group(to_text(column.column).unique())
        return partial(_ages.coarse_groups, top=top)
    if kind in ("postcode", "zip_area"):
        return partial(_zip_codes.coarse_zip_codes, are_areas=kind == "zip_area")
    return partial(_ages.coarse_ages, kind=kind) if kind in _ages.PER_YEAR else None
