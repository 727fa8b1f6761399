"""The policy file, version 1. Its keys, in `docs/reference/policy.md`, are promised for good."""

import calendar
import datetime as dt
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_type_hints

from pydantic import Field, ValidationInfo, create_model, field_validator, model_validator

from tirai._base.validate import check_choice
from tirai._io.databases.address import address_of, is_database
from tirai._io.options import Options
from tirai.identity import DEFAULT_MODEL, FAKE_LOCALES
from tirai.release._policy.columns import Column
from tirai.release._policy.section import (
    Count,
    File,
    FileOrUri,
    FolderOrDatabase,
    Name,
    Section,
    Share,
)

if TYPE_CHECKING:
    Read = Section
else:
    # Each flag of the commands' reader is a key of `read`. One that can be repeated takes a list.
    _KINDS = get_type_hints(Options)
    _KINDS |= {f.name: list[str] | str for f in fields(Options) if isinstance(f.default, tuple)}
    Read = create_model("Read", __base__=Section, **{n: (kind, None) for n, kind in _KINDS.items()})


class Source(Section):
    file: FileOrUri | None = None
    read: Read = Field(default_factory=Read)

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.read_options()
        return self

    def read_options(self) -> Options:
        return Options(**self.read.given(*self.read.model_fields_set))


class Key(Section):
    file: File | None = None
    env: str | None = None
    fingerprint: str | None = None


class Consent(Source):
    person_column: str = "person"
    purpose_column: str = "purpose"
    status_column: str = "status"
    time_column: str = "time"
    granted: list[str] = Field(default_factory=lambda: ["granted"], min_length=1)

    def columns(self) -> list[str]:
        return [self.person_column, self.purpose_column, self.status_column, self.time_column]


class Shift(Section):
    domain: str
    max_days: Count = 365


class Fake(Section):
    domain: str = "fake"
    locale: str = "en_US"

    @field_validator("locale")
    @classmethod
    def _is_known(cls, locale: str) -> str:
        return check_choice("locale", locale, FAKE_LOCALES)


class Redact(Section):
    # False asks for the patterns alone.
    model: str | Literal[False] = DEFAULT_MODEL
    kinds: list[str] | None = None
    patterns: dict[str, str | list[str]] | None = None
    lists: dict[str, list[str]] | None = None
    allow: list[str] | None = None
    regions: list[str] | None = None

    @field_validator("model")
    @classmethod
    def _starts_beside_the_policy(cls, model: str | bool, info: ValidationInfo) -> str | bool:
        folder = Path(info.context or "", str(model))
        return str(folder) if model and folder.is_dir() else model


class Attacks(Section):
    hold_out: float = Field(gt=0, le=0.5)


class Retention(Section):
    column: str
    days: int | None = Field(default=None, ge=0, le=365_000)
    years: int | None = Field(default=None, ge=0, le=1000)
    since: dt.date | None = None

    @model_validator(mode="after")
    def _has_one_period(self) -> Self:
        if len(self.given("days", "years", "since")) != 1:
            raise ValueError("give one of days, years and since")
        return self

    def first_day(self, today: dt.date) -> dt.date:
        if self.years is None:
            return self.since or dt.date.fromordinal(max(today.toordinal() - (self.days or 0), 1))
        year = max(today.year - self.years, 1)
        if (today.month, today.day) == (2, 29) and not calendar.isleap(year):
            return dt.date(year, 3, 1)
        return today.replace(year=year)


class Anonymize(Section):
    k: Count
    l: Count | None = None
    t: Share | None = None
    diversity: Literal["distinct", "entropy", "recursive"] = "distinct"
    c: float = Field(3.0, gt=0)
    max_suppression: Share = 0.0
    method: Literal["optimal", "mondrian", "local", "cells", "microaggregate"] = "optimal"
    sample_weight: str | None = None
    metric: Literal["loss", "discernibility"] = "loss"
    time_limit: float = Field(60.0, gt=0)
    pin: File | None = None


class Synthesize(Section):
    # Linked tables are charged the sum of theirs, so some may have none.
    epsilon: float | None = Field(default=None, gt=0)
    delta: Share | None = None
    order: str | None = None
    rows: int | None = Field(default=None, ge=0, le=2**32 - 2)
    method: str | None = None
    target: str | None = None
    orderings: list[list[str]] | None = None
    impossible: list[dict[str, Any]] | None = None
    follows: dict[str, str | list[str]] | None = None


class Statistic(Section):
    epsilon: float = Field(gt=0)
    delta: Share | None = None
    group_by: list[str] = Field(default_factory=list)
    count: bool = False
    people: bool = False
    sum: list[str] = Field(default_factory=list)
    mean: list[str] = Field(default_factory=list)
    variance: list[str] = Field(default_factory=list)
    median: list[str] = Field(default_factory=list)
    max_groups: Count | Literal["auto"] | None = None

    def measured(self) -> Iterator[tuple[str, str]]:
        """Each measure that needs a column, and that column."""
        for measure in ("sum", "mean", "variance", "median"):
            yield from ((measure, column) for column in getattr(self, measure))


class Gate(Section):
    k: Count | None = None
    l: Count | None = None
    t: Share | None = None
    max_loss: Share | None = None
    min_rows: int | None = Field(default=None, ge=0)
    must_keep: list[str] = Field(default_factory=list)
    giveaways: Literal["flag", "fail"] = "flag"


class Table(Source):
    person: str | None = None
    unit: Literal["row"] | None = None
    personal: bool = True
    foreign_keys: dict[str, str] = Field(default_factory=dict)
    # In a staging copy: the foreign key that leads to the person, and the share of people to take.
    belongs_to: str | list[str] | None = None
    share: Share | None = None
    # There too: for a column, its type column, and the "TABLE.COLUMN" that each type refers to.
    polymorphic_keys: dict[str, dict[str, dict[str, str]]] = Field(default_factory=dict)
    retention: Retention | None = None
    max_rows: Count | Literal["auto"] | None = None
    period_column: str | None = None
    columns: dict[str, Column] = Field(default_factory=dict)
    anonymize: Anonymize | None = None
    synthesize: Synthesize | None = None
    statistics: dict[Name, Statistic] = Field(default_factory=dict)
    gate: Gate = Field(default_factory=Gate)

    @property
    def private(self) -> bool:
        return bool(self.synthesize or self.statistics)

    def named(self, *actions: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.action in actions]

    def thresholds(self) -> list[Gate | Anonymize]:
        """The sections that state a k, l or t. The gate checks all of them."""
        return [self.gate, self.anonymize] if self.anonymize else [self.gate]

    def required_k(self) -> int:
        return max(section.k or 1 for section in self.thresholds())

    def released(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.action != "drop"]

    def ages(self) -> list[str]:
        """The released columns that the table does not have, but that are made from two dates."""
        return [name for name, column in self.columns.items() if column.born]

    def link_to(self, name: str, other: "Table") -> tuple[str, str] | None:
        """Its column and the `other` table's that say whose a row is, if that is beyond doubt."""
        links = [(ours, key) for ours, parent, key in self.references() if parent == name]
        own = [link for link in links if link[0] == self.person]
        if not own and self.person and other.person:
            return self.person, other.person
        return (own or links)[0] if len(own or links) == 1 else None

    def key_columns(self) -> list[str]:
        """The columns that say whose a row is, or what it belongs to."""
        replaced = self.named("token", "code", "key")
        return [*self.given("person").values(), *self.foreign_keys, *replaced]

    def references(self) -> Iterator[tuple[str, str, str]]:
        """Each foreign key's column, and the table and column that it refers to."""
        for column, target in self.foreign_keys.items():
            parent, _, key = target.partition(".")
            yield column, parent, key

    def typed_references(self) -> Iterator[tuple[str, str, str, tuple[str, str]]]:
        """The same of polymorphic keys, with the type column and the value for which each holds."""
        for column, by_type in self.polymorphic_keys.items():
            for types, targets in by_type.items():
                for name, target in targets.items():
                    parent, _, key = target.partition(".")
                    yield column, parent, key, (types, name)


class Policy(Section):
    version: int
    purpose: str = Field(min_length=1)
    preset: Literal["safe-harbor", "staging"] | None = None
    source: FileOrUri | None = None
    output: FolderOrDatabase | None = None
    format: Literal["csv", "parquet", "xlsx"] | None = None
    escape_formulas: bool = True
    approval: File | None = None
    key: Key = Field(default_factory=Key)
    vault: File | None = None
    shift: Shift | None = None
    fake: Fake = Field(default_factory=Fake)
    redact: Redact = Field(default_factory=Redact)
    ledger: File | None = None
    consent: Consent | None = None
    attacks: Attacks | None = None
    tables: dict[Name, Table] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _reports_beside_itself(cls, given: Any) -> Any:
        """A database has no folder for the reports to lie beside."""
        if not (isinstance(given, dict) and is_database(given.get("output"))):
            return given
        return {"approval": f"{address_of(given['output']).name}-approval.html", **given}

    @property
    def private(self) -> bool:
        return any(table.private for table in self.tables.values())

    @property
    def public(self) -> list[str]:
        """The look-up tables that synthetic ones refer to, which are passed through."""
        made = (table for table in self.tables.values() if table.synthesize)
        referred = {parent for table in made for _, parent, _ in table.references()}
        return [
            name for name, each in self.tables.items() if name in referred and not each.personal
        ]

    @property
    def linked(self) -> list[str]:
        """The synthetic tables that are fitted together, as they have keys or an order."""
        terms = {name: each.synthesize for name, each in self.tables.items() if each.synthesize}
        ends = {*terms, *self.public}
        pairs = [(n, to) for n in terms for _, to, _ in self.tables[n].references() if to in ends]
        return [n for n, each in terms.items() if each.order or any(n in pair for pair in pairs)]

    @property
    def folder(self) -> Path | None:
        """The output, if it is a folder."""
        return self.output if isinstance(self.output, Path) else None

    @property
    def target(self) -> str | None:
        """The output, if it is a database."""
        return self.output if isinstance(self.output, str) else None

    @property
    def needs_key(self) -> bool:
        columns = (column for table in self.tables.values() for column in table.columns.values())
        keyed = self.uses("token", "code", "shift", "fake", "key") or self.preset == "staging"
        return keyed or any(column.using == "fake" for column in columns)

    def uses(self, *actions: str) -> bool:
        return any(table.named(*actions) for table in self.tables.values())

    def pins(self) -> dict[str, Path]:
        terms = {name: table.anonymize for name, table in self.tables.items()}
        return {name: each.pin for name, each in terms.items() if each and each.pin}

    def inputs(self) -> list[Path]:
        files = [self.key.file, self.ledger, self.source]
        files += [self.consent.file] if self.consent else []
        for table in self.tables.values():
            files += [table.file, *(column.hierarchy for column in table.columns.values())]
        paths = (address_of(file).path if file and is_database(file) else file for file in files)
        return [path for path in paths if isinstance(path, Path)]
