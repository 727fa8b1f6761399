"""What a policy says of one column: an action, or that action under `as` with its options."""

import datetime as dt
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tirai._base.validate import check_choice, listing
from tirai._dp.domain import Bounds
from tirai.anonymity import Hierarchy
from tirai.identity import FAKE_KINDS, FAKE_LOCALES, KINDS
from tirai.release._policy.section import Count, File, Section

_SHOWN = ("kind", "allow", "round", "bottom", "top", "born", "at", "scramble_names")
_HIERARCHIES = ("bands", "prefixes", "dates", "hierarchy")
# Each action, and the options that go with it.
_OPTIONS: dict[str, tuple[str, ...]] = {
    "drop": (),
    "keep": _SHOWN,
    "sensitive": (*_SHOWN, "ordered"),
    "quasi": (*_SHOWN, *_HIERARCHIES, "weight", "max_level"),
    "year": (),
    "month": (),
    "shift": ("kind", "by", "earliest", "latest", "epoch"),
    "token": ("domain",),
    "code": ("domain", "prefix", "digits"),
    "mask": ("keep_start", "keep_end", "fill"),
    "fake": ("kind", "domain", "locale", "distinct", "max_length", "prefix", "as_json"),
    "key": ("domain", "max_length", "prefix", "unless", "below"),
    "redact": ("using", "max_length", "allow", "as_json"),
    "blank": ("keep", "redact", "allow"),
    "overwrite": ("value",),
    "null": (),
    "generated": (),
    "private": ("categories", "low", "high", "allow"),
    "invent": ("kind",),
}
# The actions under which a cell can reach the recipient as it was written.
AS_WRITTEN = ("keep", "sensitive", "quasi")
# Those under which it can be compared with the cell that it came from.
COMPARABLE = (*AS_WRITTEN, "year", "month", "private")
FOR_DP = ("private", "invent")
PSEUDONYMS = ("token", "code")
# Those under which each cell is replaced by another, which depends on nothing but its own row.
REPLACED = ("fake", "key", "redact", "blank", "overwrite", "null")
# Those that leave some of a text as it was written.
REDACTED = ("redact", "blank")
# What a scan calls the content of each kind of fake, where the names differ.
_HELD = dict.fromkeys(("first_name", "last_name", "username"), "name")
_HELD |= {"street": "address", "city": "place", "iban": "account", "token": "secret"}
_HELD |= {"company": "demographic"}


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
    locale: str | None = None
    distinct: bool = False
    max_length: Count | None = None
    using: Literal["tag", "fake"] = "tag"
    # The fields of JSON whose values stay, and those whose values are redacted.
    keep: list[str] = Field(default_factory=list)
    redact: list[str] = Field(default_factory=list)
    value: Any = None
    # Whether a replacement must be JSON. That is so in any column of that type.
    as_json: bool = False
    # Whether a kept cell is scrambled if it holds the surname of one of the source's people.
    scramble_names: bool = False
    # A key stays as it is in the rows where that other column has one of those values.
    unless: dict[str, list[str]] = Field(default_factory=dict, max_length=1)
    # The other key of a pair that is stored with the lesser one first.
    below: str | None = None
    by: Literal["person", "table"] = "person"
    earliest: dt.date | None = None
    latest: dt.date | None = None
    # The unit of numbers that count from 1970.
    epoch: Literal["s", "ms"] | None = None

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
        if self.action in (*PSEUDONYMS, "key") and not self.domain:
            raise ValueError(f'name its domain: {{ as = "{self.action}", domain = "patient" }}')
        if self.action == "invent":
            from tirai.synth import KINDS as INVENTED

            check_choice("kind", self.kind, INVENTED)
        if self.action == "fake":
            check_choice("kind", self.kind, FAKE_KINDS)
            check_choice("locale", self.locale or FAKE_LOCALES[0], FAKE_LOCALES)
        if self.action == "overwrite" and not (_family(self.value) or self.value == []):
            raise ValueError('give a plain value: { as = "overwrite", value = "unknown" }')
        for kind in (*self.allow, *filter(None, [self.holds])):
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
    def holds(self) -> str | None:
        """The scan's kind for its cells, if the policy says what they are."""
        if self.action == "redact":
            return "free_text"
        return _HELD.get(self.kind or "", self.kind) if self.action == "fake" else self.kind

    @property
    def is_redacted(self) -> bool:
        return self.action == "redact" or bool(self.redact)

    @property
    def replacement(self) -> tuple[object, ...]:
        """Columns that agree in this give equal cells equal replacements, and so still join."""
        terms = self.kind, self.locale, self.distinct, self.max_length, self.prefix
        return self.action, self.domain, *(terms if self.action in REPLACED else ())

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
