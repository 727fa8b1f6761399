"""The unit of privacy: what two neighbouring tables differ by."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_int
from tirai._dp.person_key import require_unit
from tirai._dp.rowwise import flat_type

MOST_CONTRIBUTIONS = 2**20

# A contribution bound, or "auto" to have it estimated with a part of epsilon.
BoundOrAuto = int | Literal["auto"]
Bound = TypeVar("Bound", bound=BoundOrAuto, covariant=True)


@dataclass(frozen=True)
class PrivacyUnit(Generic[Bound]):
    """One row, or all rows of a `person`. Up to `max_rows` count in each of up to `max_groups`."""

    person: str | None
    max_rows: Bound
    max_groups: Bound
    # False where `max_groups` is 1 only because none was given, which suits no query by group.
    allows_groups: bool = True

    @property
    def name(self) -> str:
        return "row" if self.person is None else "person"


def check_unit(
    schema: pl.Schema,
    person: str | None,
    max_rows: int | None,
    unit: str | None = None,
    *,
    stop_at_key: bool = True,
) -> PrivacyUnit[int]:
    """The unit of a release without groups. `stop_at_key` applies `require_unit`."""
    if (person is None) != (max_rows is None):
        raise InvalidValue(
            "person= and max_rows= go together: the column that says whose a row is, and how "
            "many of a person's rows to use. Noise grows with max_rows."
        )
    if stop_at_key:
        require_unit(schema, person, unit)
    if person is not None:
        flat_type(person, schema)
    return PrivacyUnit(person, _check_bound("max_rows", max_rows), 1)


def check_grouped_unit(
    schema: pl.Schema,
    person: str | None,
    max_groups: BoundOrAuto | None,
    max_rows: BoundOrAuto | None,
    unit: str | None,
) -> PrivacyUnit[BoundOrAuto]:
    """The unit of queries by group, whose contribution bounds may be "auto"."""
    require_unit(schema, person, unit)
    if (person is None) != (max_rows is None) or (person is None and max_groups is not None):
        raise InvalidValue(
            "person= and max_rows= go together, and max_groups= needs both: the column that says "
            "whose a row is, and how many of a person's rows count in a group. Give a number, or "
            '"auto" to estimate it with part of epsilon. Noise grows with it.'
        )
    if person is not None:
        flat_type(person, schema)
    groups = _check_bound_or_auto("max_groups", max_groups)
    rows = _check_bound_or_auto("max_rows", max_rows)
    return PrivacyUnit(person, rows, groups, person is None or max_groups is not None)


def _check_bound(name: str, value: object) -> int:
    return 1 if value is None else check_int(name, value, 1, MOST_CONTRIBUTIONS)


def _check_bound_or_auto(name: str, value: object) -> BoundOrAuto:
    if isinstance(value, str) and value != "auto":
        raise InvalidValue(f'{name} must be an integer or "auto", not {value!r}.')
    return "auto" if isinstance(value, str) else _check_bound(name, value)
