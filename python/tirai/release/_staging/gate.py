"""Checks each batch of a copy before the target gets it, since even a rolled-back row is logged."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from tirai._base.wording import how_many
from tirai._columns.text import is_text
from tirai._io.databases.catalogue import Structure
from tirai.anonymity import Risk
from tirai.identity import KINDS, find_identifiers
from tirai.release._checks.gate import Check
from tirai.release._errors import GateFailed
from tirai.release._policy.columns import AS_WRITTEN, REDACTED, Column
from tirai.release._policy.wording import names
from tirai.release._staging.layout import Copied
from tirai.release._staging.names import Names, has_secrets
from tirai.release._staging.treating import scrambles, stays
from tirai.release._steps.redaction import Known, blanked, holds, survivors
from tirai.release._steps.source_values import SourceValues

_OF_THE_SOURCE = "an e-mail address, phone, card or national ID of the source"
# The end of a sequence of integers is also a phone in Dallas, where overflowed numbers end up.
_LIMITS = re.compile(rf"\b(?:{2**31 - 1}|{2**63 - 1})\b")
_SHOWN = (*AS_WRITTEN, *REDACTED)


def fail_on(table: str, findings: Sequence[str]) -> None:
    if findings:
        listed = "".join(f"\n  {table}: {finding}" for finding in findings)
        raise GateFailed(f"The copy failed its gate, so the target is as it was.{listed}")


def check_structure(structure: Structure, source: SourceValues) -> Check:
    """A view, a default or a comment can quote an address too."""
    statements = structure.statements
    texts = [_LIMITS.sub("", each.sql) for each in statements]
    rows = source.rows_in(pl.Series(texts, dtype=pl.String))
    cure = "Take it out of the source's definition."
    fail_on(
        "structure", [f"The {statements[at].what} quotes {_OF_THE_SOURCE}. {cure}" for at in rows]
    )
    finding = f"None of its {how_many(len(statements), 'definition')} quotes {_OF_THE_SOURCE}."
    return Check("structure", finding, True)


def check_terms(table: Copied, height: int, risk: Risk | None) -> None:
    """What is known before a row is copied. Names have no shape, so a column is judged whole."""
    findings = []
    for name in table.terms.named(*AS_WRITTEN) if table.terms.personal else ():
        kind = table.kind(name)
        is_one = KINDS[kind].role == "identifier" and kind != "free_text"
        if is_one and kind not in table.terms.columns[name].allow:
            findings.append(f"{name!r} looks like {KINDS[kind].noun}. {_cure(kind)}")
    if height < (least := table.terms.gate.min_rows or 0):
        findings.append(f"It has {how_many(height, 'row')}, and needs at least {least:,}.")
    if risk and risk.k < (k := table.terms.required_k()):
        findings.append(f"Its smallest class has {how_many(risk.k, risk.unit)}, and needs {k:,}.")
    fail_on(table.name, findings)


def check_batch(
    table: Copied,
    before: pl.DataFrame,
    after: pl.DataFrame,
    known: Known,
    source: SourceValues,
    people: Names,
) -> None:
    findings = []
    for name, column in table.columns.items():
        cells = after.get_column(name)
        if column.action in ("fake", "key") and _keeps_its_own(column, before, cells):
            findings.append(f"{name!r} has a row that keeps its own value. Overwrite it.")
        if not _is_searched(table, name):
            continue
        if column.action in _SHOWN and _repeats_its_own(column, cells, known):
            findings.append(f"{name!r} repeats the row's own name or address. {_cure('name')}")
        values = cells if column.action == "fake" else cells.unique()
        if len(source.rows_in(values, column.allow)):
            findings.append(f"{name!r} holds {_OF_THE_SOURCE}. Fake it, or set it to null.")
        elif column.action in _SHOWN:
            found = (
                shapes_in(values)
                if column.using == "tag"
                else survivors(before[name], cells, "fake")
            )
            findings += (
                f"{name!r} holds {KINDS[kind].noun}. {_cure(kind)}"
                for kind in found
                if kind not in column.allow
            )
            findings += (f"{name!r} holds {each}" for each in _in_kept_text(column, values, people))
    fail_on(table.name, findings)


def passed(table: Copied, height: int, risk: Risk | None, loaded: bool) -> Iterator[Check]:
    """What the checks above have shown of a table, once all its batches have passed."""
    searched = [name for name in table.columns if _is_searched(table, name)]
    shown = [name for name in searched if table.columns[name].action in _SHOWN]
    allowed = [f"{kind} in {n}" for n in searched for kind in table.columns[n].allow]
    held = (
        "and the target's constraints hold" if loaded else "which no constraint has been tried on"
    )
    findings = [f"It has {how_many(height, 'row')}, {held}."]
    if replaced := table.terms.named("fake", "key"):
        findings.append(f"No row keeps its own value of {names(replaced)}.")
    if searched:
        findings.append(f"No cell of {names(searched)} holds {_OF_THE_SOURCE}.")
    if shown:
        findings.append(f"No cell of {names(shown)} holds an identifier of a known shape.")
    if kept := [name for name in searched if _has_kept_text(table.columns[name])]:
        findings.append(
            f"What is kept of {names(kept)} holds no full name of the source, or token."
        )
    if allowed:
        findings.append(f"The policy allows, and so those checks leave out: {names(allowed)}.")
    if risk and table.terms.gate.k:
        smallest = how_many(risk.k, risk.unit)
        findings.append(f"Its smallest class has {smallest}, and needs {table.terms.gate.k:,}.")
    return (Check(table.name, finding, True) for finding in findings)


def shapes_in(values: pl.Series) -> list[str]:
    """The kinds of identifier that a search finds in some distinct values."""
    return find_identifiers(values.to_frame("value"))["kind"].to_list()


def can_spell(dtype: pl.DataType) -> bool:
    return is_text(dtype) or dtype == pl.Binary or dtype.is_nested()


def _is_searched(table: Copied, name: str) -> bool:
    """A replaced key is a permutation of all keys, and so may be any number by chance."""
    action, declared = table.columns[name].action, table.declared.columns[name]
    if action in ("key", "shift", "null") or declared.kind in ("uuid", "date", "timestamp"):
        return False
    is_number = declared.kind in ("integer", "decimal", "float") and declared.dtype != pl.String
    return action == "fake" or (can_spell(declared.dtype) and not is_number)


def _has_kept_text(column: Column) -> bool:
    return column.action in AS_WRITTEN or bool(column.keep)


def _in_kept_text(column: Column, values: pl.Series, people: Names) -> Iterator[str]:
    """A place, a diagnosis or another trait is often named after someone who has namesakes."""
    if not _has_kept_text(column):
        return
    values = blanked(values, column.keep) if column.redact else values
    if "secret" not in column.allow and has_secrets(values):
        yield f"what looks like a token or a password. {_cure('secret')}"
    if "name" in column.allow:
        return
    is_exempt = scrambles(column, values) or column.action in ("quasi", "sensitive")
    if people.are_in(values):
        yield f"the name of one of the source's people. {_cure('name')}"
    elif not is_exempt and len(people.with_surnames(values)):
        can_scramble = values.dtype == pl.String and not (column.keep or column.as_json)
        cure = "Give it scramble_names = true" if can_scramble else "Overwrite it"
        yield f'a surname of the source. {cure} or, if that is chance, give it allow = ["name"].'


def _keeps_its_own(column: Column, before: pl.DataFrame, after: pl.Series) -> bool:
    """A cell with no letter or digit of its own has nothing to replace."""
    cells = before.get_column(after.name)
    same = cells.cast(after.dtype) == after
    same = same & ~stays(column, before) if column.unless else same
    if not same.any():
        return False
    left = after.filter(same)
    left = left.explode() if isinstance(left.dtype, pl.List) else left
    text = left.bin.encode("hex") if left.dtype == pl.Binary else left.cast(pl.String)
    return text.str.strip_prefix(column.prefix or "").str.contains(r"[\pL\pN]").any()


def _repeats_its_own(column: Column, cells: pl.Series, known: Known) -> bool:
    """One word can be a name by chance, as a colour or a state is, but not in most rows."""
    if cells.dtype != pl.String or "name" in column.allow:
        return False
    for own in (each for kind, each in known if kind in ("name", "address")):
        if own.dtype != pl.String:
            continue
        same = holds(cells, own) if column.action in REDACTED else cells == own
        if len(met := own.filter(same & (own != ""))):
            is_usual = column.action in AS_WRITTEN and len(met) > max(2, cells.count() / 2)
            if is_usual or met.str.contains(r"\p{Lu}\S*\s+\p{Lu}").any():
                return True
    return False


def _cure(kind: str) -> str:
    return f'Fake it, set it to null or, if that is harmless, give it allow = ["{kind}"].'
