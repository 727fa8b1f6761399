"""What a policy says of one column: an action, or that action under `as` with its options."""

import datetime as dt
from typing import Any, Self

from pydantic import Field, model_validator

from tirai._base.validate import check_choice, listing
from tirai._dp.domain import Bounds
from tirai.anonymity import Hierarchy
from tirai.identity import KINDS
from tirai.release._policy.section import Count, File, Section
from tirai.synth import KINDS as INVENTED

_SHOWN = ("kind", "allow", "round", "bottom", "top", "born", "at")
_HIERARCHIES = ("bands", "prefixes", "dates", "hierarchy")
# Each action, and the options that go with it.
_OPTIONS: dict[str, tuple[str, ...]] = {
    "drop": (),
    "keep": _SHOWN,
    "sensitive": (*_SHOWN, "ordered"),
    "quasi": (*_SHOWN, *_HIERARCHIES, "weight", "max_level"),
    "year": (),
    "month": (),
    "shift": (),
    "token": ("domain",),
    "code": ("domain", "prefix", "digits"),
    "mask": ("keep_start", "keep_end", "fill"),
    "private": ("categories", "low", "high", "allow"),
    "invent": ("kind",),
}
# The actions under which a cell can reach the recipient as it was written.
AS_WRITTEN = ("keep", "sensitive", "quasi")
# Those under which it can be compared with the cell that it came from.
COMPARABLE = (*AS_WRITTEN, "year", "month", "private")
FOR_DP = ("private", "invent")
PSEUDONYMS = ("token", "code")


class Column(Section):
    action: str = Field(alias="as")
    allow: list[str] = Field(default_factory=list)
    ordered: bool | None = None
    bands: list[float | list[float]] | None = None
    prefixes: Count | None = None
    dates: list[str] | None = None
    hierarchy: File | None = None
    weight: float | None = None
    max_level: int | None = None
    domain: str | None = None
    prefix: str | None = None
    digits: int | None = None
    keep_start: int | None = None
    keep_end: int | None = None
    fill: str | None = None
    categories: list[Any] | None = None
    low: Any = None
    high: Any = None
    kind: str | None = None
    round: float | None = Field(default=None, ge=1e-15, le=1e15)
    bottom: float | None = Field(default=None, ge=-1e18, le=1e18)
    top: float | None = Field(default=None, ge=-1e18, le=1e18)
    # The column is made, as the age of someone `born` on "TABLE.COLUMN" `at` a date of this table.
    born: str | None = None
    at: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_an_action(cls, given: Any) -> Any:
        return {"as": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _options_fit_the_action(self) -> Self:
        allowed = _OPTIONS[check_choice("a column", self.action, _OPTIONS)]
        if stray := sorted(self.model_fields_set - {"action", *allowed}):
            takes = f"takes {listing(allowed)}" if allowed else "takes no option"
            raise ValueError(f"{stray[0]!r} does not go with {self.action!r}, which {takes}")
        if self.action in PSEUDONYMS and not self.domain:
            raise ValueError(f'name its domain: {{ as = "{self.action}", domain = "patient" }}')
        if self.action == "invent":
            check_choice("kind", self.kind, INVENTED)
        for kind in (*self.allow, *self.given("kind").values()):
            if kind not in KINDS:
                raise ValueError(f"there is no kind {kind!r}. Use {listing(KINDS, len(KINDS))}")
        if len(self.given(*_HIERARCHIES)) > 1:
            raise ValueError(f"give only one of {listing(_HIERARCHIES)}")
        if len(self.given("born", "at")) == 1:
            raise ValueError('an age needs both born = "TABLE.COLUMN" and at = "COLUMN"')
        if self.bottom is not None and self.top is not None and self.bottom >= self.top:
            raise ValueError("bottom must be below top")
        bounds = self.given("low", "high")
        if len(bounds) == 1 or (bounds and self.categories is not None):
            raise ValueError("give either categories, or both low and high")
        families = set(map(_family, self.declared_values()))
        if len(families) > 1 or None in families:
            raise ValueError("declare plain values of one type")
        self.declared_domain()
        if self.hierarchy is None:
            self.levels()
        return self

    @property
    def coarsens(self) -> bool:
        """Whether its amounts are rounded or capped."""
        return bool(self.given("round", "bottom", "top"))

    def options(self) -> dict[str, Any]:
        return self.given(*_OPTIONS[self.action])

    def levels(self) -> Hierarchy | None:
        """The hierarchy of a quasi-identifier, or `None` to have one chosen."""
        if self.bands is not None:
            return Hierarchy.bands(*self.bands)
        if self.prefixes is not None:
            return Hierarchy.prefixes(self.prefixes)
        if self.dates is not None:
            return Hierarchy.dates(*self.dates)
        return Hierarchy.read_csv(self.hierarchy) if self.hierarchy else None

    def declared_values(self) -> list[Any]:
        """Its categories, its two bounds, or nothing."""
        return self.categories or list(self.given("low", "high").values())

    def declared_domain(self) -> list[Any] | Bounds | str | None:
        """What is declared public, as synthesis takes it."""
        return self.kind or (self.categories if self.low is None else Bounds(self.low, self.high))


def _family(value: object) -> type | None:
    if type(value) in (int, float):
        return float
    return type(value) if isinstance(value, str | bool | dt.date | dt.time) else None
