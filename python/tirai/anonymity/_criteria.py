"""What every class of a release must satisfy, and the recount that confirms it."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from fractions import Fraction

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.validate import Number, check_choice, check_int, check_number, check_positive
from tirai._io.frames import Frame
from tirai._io.select import Columns, Roles, computes, select
from tirai.anonymity._risk.measures import Risk, risk
from tirai.anonymity._risk.rollup import Rollup, Worst, roll_up
from tirai.anonymity._risk.sensitive import declared_order

DIVERSITIES = ("distinct", "entropy", "recursive")


@dataclass(frozen=True)
class Requirement:
    k: int
    l: int | None
    diversity: str
    c: float
    t: float | None
    sensitive: list[str]
    ordered: list[str]
    person: str | None
    max_suppression: float

    def __post_init__(self) -> None:
        """Checks the fields, and makes plain numbers of them."""
        plain = {
            "k": check_int("k", self.k, 1),
            "l": None if self.l is None else check_int("l", self.l, 1),
            "diversity": check_choice("diversity", self.diversity, DIVERSITIES),
            "c": float(check_positive("c", self.c)),
            "t": None if self.t is None else _fraction("t", self.t),
            "max_suppression": _fraction("max_suppression", self.max_suppression),
        }
        vars(self).update(plain)
        if (self.l is not None or self.t is not None) and not self.sensitive:
            raise InvalidValue("l and t are about sensitive columns. Name those in sensitive=.")

    def core(self) -> _core.Requirement:
        return _core.Requirement(self.k, self.l, self.diversity, self.c, self.t)

    def most_dropped(self, rows: int) -> int:
        return int(Fraction(str(self.max_suppression)) * rows)

    def counted(self, quasi: list[str]) -> list[str]:
        """The sensitive columns that decide whether a class passes."""
        for name in (*self.sensitive, self.person):
            if name in quasi:
                raise InvalidValue(
                    f"Column {name!r} cannot be in quasi and in sensitive or person."
                )
        return self.sensitive if self.l or self.t is not None else []

    def require_people(self, nulls: int) -> None:
        """Takes the number of nulls in the person column."""
        if nulls:
            raise InvalidValue(
                f"Column {self.person!r} has nulls. Those rows may be anyone's, so they cannot "
                "count towards k. Fill them in or drop them."
            )

    def roll_up(self, frame: pl.DataFrame, quasi: list[str]) -> Rollup:
        sensitive = self.counted(quasi) or None
        columns, secrets, people = select(
            frame, quasi=quasi, sensitive=sensitive, person=self.person
        )
        self.require_people(sum(each.null_count() for each in people))
        return roll_up(columns, secrets, people, declared_order(self.sensitive, self.ordered))

    def allows(self, worst: Worst) -> bool:
        """Whether the worst class of a sensitive column meets l and t."""
        l = worst[DIVERSITIES.index(self.diversity)]
        return l >= (self.l or 0) and (self.t is None or worst.t <= self.t)

    def recount(self, frame: Frame, quasi: list[str]) -> Risk:
        """Measures a release from its own cells, and refuses one that falls short."""
        found = risk(
            frame,
            quasi,
            sensitive=self.sensitive or None,
            person=self.person,
            threshold=self.k,
            c=self.c,
            ordered=self.ordered,
        )
        worst = (Worst(*astuple(each)[:4]) for each in found.sensitive.values())
        if found.k < self.k or not all(map(self.allows, worst)):
            raise TiraiError(
                f"The recount did not confirm {self}, so nothing is returned. Please report it."
            )
        return found

    def __str__(self) -> str:
        kind = "" if self.diversity == "distinct" else f"{self.diversity} "
        parts = {"k": self.k, f"{kind}l": self.l, "t": self.t}
        return ", ".join(f"{name}={value}" for name, value in parts.items() if value is not None)


def sensitive_names(frame: Frame, sensitive: Columns | None) -> list[str]:
    [names] = Roles.of(frame, {"sensitive": sensitive}).names
    if computes(sensitive):
        raise InvalidValue("Sensitive columns are released as they are. Compute them beforehand.")
    return list(dict.fromkeys(names))


def _fraction(name: str, value: Number) -> float:
    if not 0 <= check_number(name, value) <= 1:
        raise InvalidValue(f"{name} must be from 0 to 1, not {value}.")
    return float(check_number(name, value))
