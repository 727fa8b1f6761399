"""Writes a first policy from a scan, with the reason for each choice beside it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tirai._base.validate import listing
from tirai.identity import fingerprint, read_key
from tirai.release._starter._draft import ScannedTable, scan_tables
from tirai.release._starter._schema import place
from tirai.release._starter._toml import KEY_VARIABLE, as_toml
from tirai.release._starter._treatments import Treated, treat

__all__ = ["Starter", "scan_tables", "starter"]


@dataclass(frozen=True)
class Starter:
    """A policy, and what its reviewer should be told of it."""

    tables: list[Treated]
    # Of the key in the environment, if there is one.
    fingerprint: str | None

    def toml(self) -> str:
        return as_toml(self.tables, self.fingerprint)

    def notes(self) -> Iterator[str]:
        """For each table, whom it is about and which columns were dropped in doubt."""
        for each in self.tables:
            placed = each.placed
            if placed.candidates:
                about = f"the person is undecided. It may be {listing(placed.candidates)}"
            elif each.is_undecided:
                about = "the person is undecided. People repeat, and no column says who they are"
            elif placed.person:
                about = f"the person is {placed.person!r}"
            elif placed.is_tied:
                about = "its foreign keys lead to the person"
            else:
                about = "the unit is a row" if placed.personal else "it is about nobody"
            yield f"{placed.table.name}: {about}."
            if len(self.tables) > 1 and (lost := placed.rows_of_nobody()):
                yield f"  Rows without a person, which a release drops: {lost:,}."
            if len(self.tables) > 1 and (keys := placed.table.decimal_keys()):
                yield f"  Cannot link {listing(keys)}: export keys as 7, and not as 7.0."
            if doubtful := [name for name, column in each.columns.items() if column.is_doubtful]:
                yield f"  Dropped, as not known to be harmless: {listing(doubtful, len(doubtful))}."

    def next_steps(self, policy: str) -> Iterator[str]:
        """The commands that lead to a release. `policy` is its path, quoted for a shell."""
        pin = " --pin" if any(each.is_pinned for each in self.tables) else ""
        if any(each.is_undecided for each in self.tables):
            yield '# Replace each person = "?" in the policy. Until then, a run stops.'
        if not any(c.action != "drop" for each in self.tables for c in each.columns.values()):
            yield "# Choose the columns to release: the policy drops them all."
        if any(each.has_tokens for each in self.tables) and not self.fingerprint:
            yield f"export {KEY_VARIABLE}=$(openssl rand -hex 32)  # keep it for later releases"
            yield f"tirai release {policy} --dry-run{pin}  # prints a line to add to the policy"
        yield f"tirai release {policy} --dry-run{pin}"
        yield f"tirai release {policy}{pin}" + ("  # later runs need no --pin" if pin else "")


def starter(tables: Sequence[ScannedTable]) -> Starter:
    treated = list(treat(place(tables)))
    has_key = os.environ.get(KEY_VARIABLE) and any(each.has_tokens for each in treated)
    return Starter(treated, fingerprint(read_key(env=KEY_VARIABLE)) if has_key else None)
