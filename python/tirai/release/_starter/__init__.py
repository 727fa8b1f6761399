"""Writes a first policy from a scan, with the reason for each choice beside it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath, read_text, replacing
from tirai._base.validate import listing
from tirai._io.databases.address import address_of, is_database
from tirai._io.databases.catalogue import ForeignKey
from tirai._io.databases.opening import open_database
from tirai._io.folders import is_uri
from tirai._io.options import Options
from tirai.identity import fingerprint, read_key
from tirai.release._policy.loading import VERSION, load
from tirai.release._starter._draft import Draft, K
from tirai.release._starter._schema import place
from tirai.release._starter._toml import KEY_VARIABLE, column_lines, inline, quoted, table_names
from tirai.release._starter._treatments import treat

_HEAD = f"""\
# A starter policy. A scan only guesses: review every line, then try it with --dry-run.
version = {VERSION}
purpose = "research"\
"""


def scan_tables(paths: Sequence[FilePath], options: Options, folder: Path) -> list[Draft]:
    """Each under a name of its own, for a policy that is to lie in `folder`.

    A database stands for all its tables, unless one table or a query is named.
    """
    found = [each for path in paths for each in _tables_in(path, options, folder)]
    names = table_names(name for name, *_ in found)
    return [Draft(name, *each[1:]) for name, each in zip(names, found, strict=True)]


def _tables_in(
    path: FilePath, options: Options, folder: Path
) -> Iterator[tuple[str, FilePath, str, Options, tuple[ForeignKey, ...]]]:
    """A name for each, and the other arguments of its `Draft`."""
    if is_database(path):
        address = address_of(path)
        file, named = address.relative_to(folder), address.table or options.table
        if named or address.query or options.query:
            yield named or address.name, path, file, options, ()
            return
        with open_database(path) as database:
            if not (tables := database.declared):
                raise InvalidValue(f"{address} has no table.")
        for name, table in tables.items():
            yield name, path, file, replace(options, table=name), table.foreign_keys
    elif is_uri(path):
        # One with a pattern is named for the folder above that.
        yield Path(re.sub(r"[^/]*[*?[].*", "", str(path))).stem, path, str(path), options, ()
    else:
        place = Path(path).parent.resolve() / Path(path).name
        file = Path(os.path.relpath(place, folder.resolve())).as_posix()
        yield place.stem, path, file, options, ()


class Starter:
    """A policy, and what its reviewer should be told of it."""

    def __init__(self, tables: Sequence[Draft], output: str = "release") -> None:
        self._output = output
        self._tables = place(tables)
        treat(self._tables)
        self._has_tokens = any(table.has_tokens for table in tables)
        has_key = self._has_tokens and os.environ.get(KEY_VARIABLE)
        self._fingerprint = fingerprint(read_key(env=KEY_VARIABLE)) if has_key else None

    def toml(self) -> str:
        lines = [_HEAD, f"output = {quoted(self._output)}"]
        if self._has_tokens:
            lines += ["\n[key]", f'env = "{KEY_VARIABLE}"  # make one with: tirai key']
            if self._fingerprint:
                lines.append(f'fingerprint = "{self._fingerprint}"')
        for table in self._tables:
            lines += [*_table(table), *column_lines(table.name, table.treatments)]
        return "\n".join(lines) + "\n"

    def notes(self) -> Iterator[str]:
        """For each table, whom it is about and which columns were dropped in doubt."""
        for table in self._tables:
            yield f"{table.name}: {_about(table)}."
            if len(self._tables) > 1:
                if table.person and (lost := table.height - table.person.count.present):
                    yield f"  Rows without a person, which a release drops: {lost:,}."
                if keys := [c.name for c in table.columns if c.is_named_as_key and c.has_decimals]:
                    yield f"  Cannot link {listing(keys)}: export keys as 7, and not as 7.0."
            if doubtful := [name for name, each in table.treatments.items() if each.is_doubtful]:
                yield f"  Dropped, as not known to be harmless: {listing(doubtful, len(doubtful))}."

    def next_steps(self, policy: str) -> Iterator[str]:
        """The commands that lead to a release. `policy` is its path, quoted for a shell."""
        pin = " --pin" if any(table.is_pinned for table in self._tables) else ""
        if any(table.is_undecided for table in self._tables):
            yield '# Replace each person = "?" in the policy. Until then, a run stops.'
        if all(c.action == "drop" for table in self._tables for c in table.treatments.values()):
            yield "# Choose the columns to release: the policy drops them all."
        if self._has_tokens and not self._fingerprint:
            yield f"export {KEY_VARIABLE}=$(tirai key)  # keep it for later releases"
            yield f"tirai key --pin {policy}  # writes the key's fingerprint into the policy"
        yield f"tirai release {policy} --dry-run{pin}"
        yield f"tirai release {policy}{pin}" + ("  # later runs need no --pin" if pin else "")


def pin_key(policy: Path) -> str:
    """Writes the fingerprint of the key that a policy names into it, unless it has one."""
    named = load(policy).key
    if len(where := named.given("file", "env")) != 1:
        raise InvalidValue(
            f'Under [key] in {policy}, give either env = "TIRAI_KEY" or file = "PATH".'
        )
    found = fingerprint(read_key(**where))
    if named.fingerprint not in (None, found):
        raise InvalidValue(
            f"{policy} is pinned to another key, and this one would give other tokens. If you mean "
            "to change keys, delete its fingerprint first."
        )
    if named.fingerprint is None:
        line = f'fingerprint = "{found}"'
        text, headings = re.subn(r"(?m)^\[key\].*$", rf"\g<0>\n{line}", read_text(policy))
        if headings != 1:
            raise InvalidValue(f"{policy} has no single line [key]. Add {line} to its key by hand.")
        with replacing(policy) as draft:
            draft.write_text(text, "utf-8")
    return found


def _about(table: Draft) -> str:
    if table.candidates:
        return f"the person is undecided. It may be {listing(c.name for c in table.candidates)}"
    if table.is_undecided:
        return "the person is undecided. People repeat, and no column says who they are"
    if table.person:
        return f"the person is {table.person.name!r}"
    if table.is_tied:
        return "its foreign keys lead to the person"
    return "the unit is a row" if table.personal else "it is about nobody"


def _table(table: Draft) -> Iterator[str]:
    yield f"\n[tables.{table.name}]"
    yield f"file = {quoted(table.file)}"
    usual = vars(Options())
    if read := {key: value for key, value in vars(table.reader).items() if value != usual[key]}:
        yield f"read = {inline(read)}"
    if table.candidates:
        choices = " or ".join(quoted(column.name) for column in table.candidates)
        yield f'person = "?"  # {choices}, if it says whose a row is; or write unit = "row" here'
    elif table.is_undecided:
        yield 'person = "?"  # people repeat: export their key too, or write unit = "row" here'
    elif table.person:
        yield f"person = {quoted(table.person.name)}"
    elif not table.personal:
        yield "personal = false  # a list of things, in which nothing seems to be about a person"
    elif not table.is_tied:
        yield 'unit = "row"  # no column was found to say which of the people a row is about'
    # A row is dropped if it refers to none, so a catalogue with gaps is not declared.
    if links := [link for link in table.links if link.parent.is_tied or not link.orphans]:
        keys = {link.column.name: f"{link.parent.name}.{link.key.name}" for link in links}
        yield f"foreign_keys = {inline(keys)}"
    if table.quasi.weights:
        pin = {"max_suppression": table.quasi.max_suppression, "pin": f"{table.name}.levels.json"}
        terms = {"k": K, **(pin if table.is_pinned else {"method": "local"})}
        yield f"anonymize = {inline(terms)}"
