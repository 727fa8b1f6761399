"""The columns that become tokens, codes and shifted dates, and the key and vault behind them.

Both must be those of the release before, whose tokens and codes must keep their people.
"""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai.identity import Vault, fingerprint, mask, pseudonymize, read_key, shift_part
from tirai.release._policy.model import Policy, Table

# For each domain, how many `codes` the vault had given out, and their `digest`.
Stamps = dict[str, dict[str, Any]]


def pinned_key(policy: Policy, given: bytes | None) -> bytes:
    """Another key would give other tokens, and last night's release would join no more."""
    if not policy.needs_key:
        return b""
    if given is None and len(policy.key.given("file", "env")) != 1:
        raise InvalidValue(
            "Pseudonyms, fakes and shifted dates need a key. Under [key] in the policy, give "
            'either env = "TIRAI_KEY" or file = "PATH". Make a key with: tirai key'
        )
    key = read_key(**policy.key.given("file", "env")) if given is None else given
    if policy.key.fingerprint is None:
        raise InvalidValue(
            "The policy does not pin its key. Run `tirai key --pin POLICY` or, under [key], add "
            f'fingerprint = "{fingerprint(key)}".'
        )
    if policy.key.fingerprint != fingerprint(key):
        raise InvalidValue(
            f"This key has the fingerprint {fingerprint(key)}, which is not the one in the policy. "
            "Use the policy's key, or tokens will differ from earlier releases."
        )
    return key


class Pseudonyms:
    def __init__(self, policy: Policy, key: bytes, dry_run: bool) -> None:
        path = policy.vault if policy.uses("code") else None
        self.policy, self.key = policy, key
        self.vault = Vault(path, key=key, dry_run=dry_run) if path else None

    def stamps(self) -> Stamps | None:
        """For the approver's report, from which the next release reads them."""
        return self.vault._stamps(dict.fromkeys(_domains(self.policy))) if self.vault else None

    def codes(self, table: Table, ids: pl.Series) -> pl.Series:
        """The code of each of a column's distinct IDs."""
        assert self.vault, "a policy with codes has a vault"
        options = table.columns[ids.name].options()
        return self.vault.pseudonymize(ids.to_frame(), ids.name, **options).to_series()

    def apply(
        self,
        table: Table,
        frame: pl.DataFrame,
        person: pl.Series | None,
        placeholders: dict[str, list[int]],
    ) -> pl.DataFrame:
        """All but codes. `person` has each row's raw ID, which its dates' offset comes from.

        `placeholders` has each column to shift, and the days of it that stay as they are.
        """
        if placeholders and self.policy.shift and person is not None:
            frame = shift_part(frame, placeholders, person, key=self.key, **dict(self.policy.shift))
        for cells in frame.get_columns():
            column, alone = table.columns[cells.name], cells.to_frame()
            if column.action in ("token", "mask"):
                replace = partial(pseudonymize, key=self.key) if column.action == "token" else mask
                frame = frame.with_columns(replace(alone, cells.name, **column.options()))
        return frame


def require_same_vault(policy: Policy, key: bytes, reports: list[Path]) -> None:
    """`reports` are where the last release by this policy left its JSON."""
    if not (policy.vault and (domains := _domains(policy))):
        return
    for path in reports:
        coded, stamps = _read(path, domains)
        counts = {domain: each["codes"] for domain, each in stamps.items()}
        if coded and not policy.vault.exists():
            fault = f"There is no vault at {policy.vault}"
        elif stamps and Vault(policy.vault, key=key, dry_run=True)._stamps(counts) != stamps:
            fault = f"{policy.vault} is another vault, or an older copy"
        else:
            continue
        raise InvalidValue(
            f"{fault}, and the release of {path} used one. Its codes would go to other people. "
            "Put that vault back or, to start anew, give the codes a new domain and prefix."
        )


def _domains(policy: Policy) -> list[str]:
    columns = (column for table in policy.tables.values() for column in table.columns.values())
    return sorted({each.domain for each in columns if each.action == "code" and each.domain})


def _read(path: Path, domains: list[str]) -> tuple[bool, Stamps]:
    """Whether that report has codes of these domains, and the stamps that it has of them."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        report = json.loads(path.read_bytes())
        said = {column["treatment"] for table in report["tables"] for column in table["columns"]}
        stamps = {
            domain: {"codes": int(stamp["codes"]), "digest": stamp["digest"]}
            for domain, stamp in (report.get("vault") or {}).items()
            if domain in domains
        }
        return any(f"a random code of the domain '{each}'" in said for each in domains), stamps
    return False, {}
