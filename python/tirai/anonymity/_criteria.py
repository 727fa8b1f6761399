"""What every equivalence class of a release must satisfy, and the recount that confirms it."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from tirai import _core
from tirai._base.arrays import Codes
from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.validate import (
    check_choice,
    check_int,
    check_positive,
    check_range,
)
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai.anonymity._risk.frequency_set import FrequencySet
from tirai.anonymity._risk.measures import risk
from tirai.anonymity._risk.report import Disclosure, Risk

DIVERSITIES = ("distinct", "entropy", "recursive")


@dataclass(frozen=True)
class PrivacyCriteria:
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
            "t": None if self.t is None else float(check_range("t", self.t, 0, 1)),
            "max_suppression": float(check_range("max_suppression", self.max_suppression, 0, 1)),
        }
        vars(self).update(plain)
        if (self.l is not None or self.t is not None) and not self.sensitive:
            raise InvalidValue("l and t are about sensitive columns. Name those in sensitive=.")

    def core(self) -> _core.Criteria:
        # The cores count in 32 bits. A larger k or l is found out of reach, or fails the recount.
        most = 2**32 - 1
        return min(self.k, most), self.l and min(self.l, most), self.diversity, self.c, self.t

    def most_suppressed(self, rows: int) -> int:
        return int(Fraction(str(self.max_suppression)) * rows)

    @property
    def columns(self) -> list[str]:
        """The sensitive attributes, and the person if there is one."""
        return [*self.sensitive, *([] if self.person is None else [self.person])]

    @property
    def protected(self) -> list[str]:
        """The sensitive attributes that decide whether a class passes."""
        return self.sensitive if self.l or self.t is not None else []

    def count(self, table: PartitionedTable, quasi: list[str]) -> tuple[FrequencySet, Codes | None]:
        """The frequency set of the columns that decide, as `FrequencySet.count` gives it."""
        sensitive = [(name, name, name in self.ordered) for name in self.protected]
        return FrequencySet.count(table, quasi, sensitive, self.person)

    def allows(self, worst: Disclosure) -> bool:
        """Whether the worst class of a sensitive attribute meets l and t."""
        l = (worst.l, worst.entropy_l, worst.recursive_l)[DIVERSITIES.index(self.diversity)]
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
        if found.k < self.k or not all(map(self.allows, found.sensitive.values())):
            raise TiraiError(
                f"The recount did not confirm {self}, so nothing is returned. Please report it."
            )
        return found

    def __str__(self) -> str:
        kind = "" if self.diversity == "distinct" else f"{self.diversity} "
        parts = {"k": self.k, f"{kind}l": self.l, "t": self.t}
        return ", ".join(f"{name}={value}" for name, value in parts.items() if value is not None)
