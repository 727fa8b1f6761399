"""The policy file, version 1. Its keys, in `docs/reference/policy.md`, are promised for good."""

import calendar
import datetime as dt
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_type_hints

from pydantic import Field, create_model, model_validator

from tirai._io.options import Options
from tirai.release._policy.columns import Column
from tirai.release._policy.section import Count, File, FileOrUri, Name, Section, Share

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


class Private(Section):
    epsilon: float = Field(gt=0)
    delta: Share | None = None


class Synthesize(Private):
    rows: int | None = Field(default=None, ge=0, le=2**32 - 2)
    method: str | None = None
    target: str | None = None
    orderings: list[list[str]] | None = None
    impossible: list[dict[str, Any]] | None = None
    follows: dict[str, str | list[str]] | None = None


class Statistic(Private):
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
        return [*self.given("person").values(), *self.foreign_keys, *self.named("token", "code")]

    def references(self) -> Iterator[tuple[str, str, str]]:
        """Each foreign key's column, and the table and column that it refers to."""
        for column, target in self.foreign_keys.items():
            parent, _, key = target.partition(".")
            yield column, parent, key


class Policy(Section):
    version: int
    purpose: str = Field(min_length=1)
    preset: Literal["safe-harbor"] | None = None
    output: File | None = None
    format: Literal["csv", "parquet", "xlsx"] | None = None
    escape_formulas: bool = True
    approval: File | None = None
    key: Key = Field(default_factory=Key)
    vault: File | None = None
    shift: Shift | None = None
    ledger: File | None = None
    consent: Consent | None = None
    attacks: Attacks | None = None
    tables: dict[Name, Table] = Field(min_length=1)

    @property
    def private(self) -> bool:
        return any(table.private for table in self.tables.values())

    def uses(self, *actions: str) -> bool:
        return any(table.named(*actions) for table in self.tables.values())

    def pins(self) -> dict[str, Path]:
        terms = {name: table.anonymize for name, table in self.tables.items()}
        return {name: each.pin for name, each in terms.items() if each and each.pin}

    def inputs(self) -> list[Path]:
        files = [self.key.file, self.ledger, self.consent and self.consent.file]
        for table in self.tables.values():
            files += [table.file, *(column.hierarchy for column in table.columns.values())]
        return [file for file in files if isinstance(file, Path)]
