"""Holds a release to the vault of the one before it, whose codes must keep their people."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tirai._base.errors import InvalidValue
from tirai.identity import Vault
from tirai.release._policy.model import Policy

# For each domain, how many `codes` the vault had given out, and their `digest`.
Stamps = dict[str, dict[str, Any]]


def stamps_of(policy: Policy, vault: Vault | None) -> Stamps | None:
    """For the approver's report, from which the next release reads them."""
    return vault._stamps(dict.fromkeys(_domains(policy))) if vault else None


def require_same_vault(policy: Policy, key: bytes, reports: list[Path]) -> None:
    """`reports` are where the last release by this policy left its JSON."""
    if not (policy.vault and (domains := _domains(policy))):
        return
    for path in reports:
        coded, stamps = _read(path, domains)
        if coded and not policy.vault.exists():
            fault = f"There is no vault at {policy.vault}"
        elif stamps and not _continues(Vault(policy.vault, key=key, dry_run=True), stamps):
            fault = f"{policy.vault} is another vault, or an older copy"
        else:
            continue
        raise InvalidValue(
            f"{fault}, and the release of {path} used one. Its codes would go to other people. "
            "Put that vault back or, to start anew, give the codes a new domain and prefix."
        )


def _continues(vault: Vault, stamps: Stamps) -> bool:
    return vault._stamps({domain: each["codes"] for domain, each in stamps.items()}) == stamps


def _domains(policy: Policy) -> list[str]:
    columns = (column for table in policy.tables.values() for column in table.columns.values())
    return sorted(
        {column.domain for column in columns if column.action == "code" and column.domain}
    )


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
