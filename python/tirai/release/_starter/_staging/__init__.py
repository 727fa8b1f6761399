"""Writes the policy of a staging copy, which runs as it is, with the reason for each choice."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai._base.progress import progress
from tirai._base.redaction import redact_errors
from tirai._base.validate import listing
from tirai._io.databases.address import address_of
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import check_target
from tirai.identity import DEFAULT_MODEL, fingerprint, load_model, read_key
from tirai.release._policy.loading import VERSION
from tirai.release._starter._staging.choices import MOST_REDACTED, TEXT, Chooser
from tirai.release._starter._staging.references import type_column
from tirai.release._starter._staging.relations import relate
from tirai.release._starter._staging.sampled import Sampled
from tirai.release._starter._staging.trial import Trial
from tirai.release._starter._toml import KEY_VARIABLE, column_lines, inline, quoted, table_names

_MAX_DAYS = 365


class StagingStarter:
    """A policy for `folder`, and what its reviewer should be told of it.

    `share` is that of the main table of people. Without `use_model`, text is replaced whole.
    """

    def __init__(
        self, source: FilePath, target: FilePath, folder: Path, share: float | None, use_model: bool
    ) -> None:
        addresses = address_of(source), address_of(target)
        if addresses[0].engine != addresses[1].engine or any(a.table or a.query for a in addresses):
            raise InvalidValue("A copy is from one whole database to another of the same engine.")
        check_target(target, [source])
        self._source, self._target = (address.relative_to(folder) for address in addresses)
        has_key = os.environ.get(KEY_VARIABLE)
        self._fingerprint = fingerprint(read_key(env=KEY_VARIABLE)) if has_key else None
        self._share, self._use_model, self._no_model = share, use_model, ""
        with open_database(source, exact=True) as database, redact_errors(), progress("Scanning"):
            if not database.tables:
                raise InvalidValue(f"{database.address} has no table.")
            named = zip(table_names(database.tables), database.tables.values(), strict=True)
            self.tables = relate([Sampled(name, database, table) for name, table in named])
            chooser = Chooser(self.tables, cache(lambda: use_model and self._has_model()))
            for field in (field for table in self.tables for field in table.fields.values()):
                field.choices = chooser.choose(field)
            trial = Trial(_MAX_DAYS)
            self._broken = {table: trial.settle(table) for table in self.tables}
        if share is not None and not self.tables[0].rank:
            raise InvalidValue("No table of people was found to take a share of. Leave it out.")

    def _has_model(self) -> bool:
        try:
            load_model(DEFAULT_MODEL)
        except TiraiError as error:
            self._no_model = str(error)
        return not self._no_model

    def toml(self) -> str:
        lines = [
            "# A staging policy. It runs as it is, but a scan only guesses: review what is kept.",
            f"version = {VERSION}",
            'purpose = "staging"',
            'preset = "staging"',
            f"source = {quoted(self._source)}",
            f"output = {quoted(self._target)}",
            f"shift = {inline({'domain': 'staging', 'max_days': _MAX_DAYS})}",
            f"fake = {inline({'domain': 'staging', 'locale': 'en_US'})}",
            "\n[key]",
            f'env = "{KEY_VARIABLE}"  # make one with: tirai key',
            *([f'fingerprint = "{self._fingerprint}"'] if self._fingerprint else []),
        ]
        for table in self.tables:
            treatments = {name: field.choices[0] for name, field in table.fields.items()}
            lines += [*self._table(table), *column_lines(table.name, treatments)]
        return "\n".join(lines) + "\n"

    def _table(self, table: Sampled) -> Iterator[str]:
        yield f"\n[tables.{table.name}]"
        if table.name != table.declared.name:
            yield f"read = {inline({'table': table.declared.name})}"
        if table.owner:
            names = [column.name for column in table.owner.columns]
            yield f"belongs_to = {quoted(names if len(names) > 1 else names[0])}"
        elif table.rank and table.key:
            yield f"person = {quoted(table.key.name)}"
        else:
            yield 'unit = "row"' if table.personal else "personal = false"
        if table is self.tables[0] and self._share is not None:
            yield f"share = {quoted(self._share)}"
        if guessed := [each for each in table.references if not each.is_declared]:
            keys = {r.columns[0].name: r.keys[0].place for r in guessed}
            yield f"foreign_keys = {inline(keys)}  # the catalogue does not declare these"
        polymorphic = {
            field.name: {types.name: {name: key.place for name, key in field.keys_by_type.items()}}
            for field in table.fields.values()
            if field.keys_by_type and (types := type_column(field))
        }
        if polymorphic:
            yield f"polymorphic_keys = {inline(polymorphic)}"

    def notes(self) -> Iterator[str]:
        """For each table, whom it is about and which columns were not recognized."""
        for table in self.tables:
            yield f"{table.name}: {_about(table)}."
            if unknown := [n for n, field in table.fields.items() if field.choices[0].is_doubtful]:
                yield f"  Not recognized, so not kept: {listing(unknown, len(unknown))}."
            if broken := self._broken[table]:
                yield f"  No treatment was found that passes {listing(broken)}. Choose one."
        choices = [f.choices[0] for table in self.tables for f in table.fields.values()]
        if self._use_model and any((c.action, c.reason) == ("overwrite", TEXT) for c in choices):
            why = self._no_model or f"The model is proposed for up to {MOST_REDACTED:,} rows."
            yield f"Some free text is replaced whole, and not redacted. {why}"

    def next_steps(self, policy: str) -> Iterator[str]:
        """The commands that lead to a copy. `policy` is its path, quoted for a shell."""
        if not self._fingerprint:
            yield f"export {KEY_VARIABLE}=$(tirai key)  # keep it for later copies"
            yield f"tirai key --pin {policy}  # writes the key's fingerprint into the policy"
        yield f"tirai release {policy}"


def _about(table: Sampled) -> str:
    if table.owner:
        return f"its rows belong to those of {table.owner.parent.name}"
    keys = (key for field in table.fields.values() for key in field.keys_by_type.values())
    if not table.rank and any(key.table.personal for key in keys):
        return "its rows go with those that its polymorphic keys refer to"
    if table.personal:
        return "it lists people" if table.rank else "it may be about people, and leads to none"
    return "it is a look-up table" if table.is_lookup else "it lists things, and some is personal"
