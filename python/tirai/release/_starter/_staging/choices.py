"""Lists what may become of each column, the best first. What is not recognized is never kept."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tirai._columns.headings import words
from tirai._relational.nouns import LABELS
from tirai.identity import days_of, fake_kind
from tirai.release._checks.column_names import names_a_measure
from tirai.release._starter._draft import Treatment
from tirai.release._starter._staging import harmless
from tirai.release._starter._staging.keys import Keys, injective_terms
from tirai.release._starter._staging.references import is_uuid
from tirai.release._starter._staging.relations import is_anyones, is_of_a_framework
from tirai.release._starter._staging.sampled import Field, Sampled
from tirai.release._steps.redaction import FILLER, blanked

UNKNOWN = "It is not recognized."
TEXT = "It is free text."
_LAST = "The constraints accept nothing better."
# The model reads some forty sentences a second on a core, so it is proposed for no larger table.
MOST_REDACTED = 20_000
_SECRETS = words("password passwd token secret salt digest hash otp totp nonce signature cookie")
_NAMED_SECRET = r"(?i)secret|passw|token|credential|webhook|(?:key|pass|pwd|salt|pin|dsn)$"
_SETTINGS = words("setting config configuration option preference parameter property variable env")
# A number, or words.
_PLAIN_SETTING = r"^(?:[-+0-9.,:% ]*|[\pL _/.,:-]*)$"
# What refers to a kept key gets these options too.
_OF_KEPT_KEYS = ("allow", "scramble_names")
_JOTTINGS = words("note comment remark memo")
_BARCODES = words("barcode ean gtin upc isbn")
_OF_THINGS = LABELS | _BARCODES | words("code slug sku symbol brand model")
# A value that each of PostgreSQL's other types accepts.
_NEUTRAL = {
    **{"point": "(0,0)", "box": "(0,0),(0,0)", "circle": "<(0,0),0>", "lseg": "[(0,0),(0,0)]"},
    **{"path": "[(0,0)]", "polygon": "((0,0))", "line": "{1,0,0}", "geometry": "POINT EMPTY"},
    **{"inet": "198.18.0.1", "cidr": "198.18.0.0/15", "macaddr": "02:00:00:00:00:00"},
    **{"tsvector": "", "hstore": "", "xml": "<redacted/>", "ltree": "redacted", "money": "0"},
}


class Chooser:
    def __init__(self, tables: Sequence[Sampled], has_model: Callable[[], bool]) -> None:
        self._search, self._has_model = harmless.Search(tables), has_model
        self._keys = Keys(tables)

    def choose(self, field: Field) -> list[Treatment]:
        if field.declared.generated:
            return [Treatment("generated", "The database computes it.")]
        origin = self._keys.origin(field)
        if origin and field.declared.kind not in ("date", "timestamp"):
            kept = next(self._kept_key(origin), None)
            if kept is None:
                is_optional = field.declared.nullable and field.table.is_reference(field)
                return [self._keys.replacement(field), *[Treatment("null", _LAST)] * is_optional]
            reason = f"It holds the keys of {origin.table.name}, which are kept."
            alike = {key: each for key, each in kept.options.items() if key in _OF_KEPT_KEYS}
            return [kept if field is origin else _kept(field, reason, **alike)]
        if origin and not origin.table.personal:
            reason = f"It holds the dates of {origin.table.name}, and so cannot be shifted."
            return [Treatment("quasi" if field.table.personal else "keep", reason)]
        found = [*self._of_things(field)] or [*self._recognized(field)]
        is_known = field.role != "other" and field.kind != "key"
        doubtful = not (found or is_known or _holds_secrets(field))
        reason = UNKNOWN if doubtful else field.reason if is_known else "It may hold secrets."
        reason = _LAST if found else reason
        if field.declared.nullable and field.name not in field.table.declared.primary_key:
            found.append(Treatment("null", reason, is_doubtful=doubtful))
        return found + [Treatment(how, reason, terms, doubtful) for how, terms in _made_up(field)]

    def _kept_key(self, origin: Field) -> Iterator[Treatment]:
        """A key that says nothing of a person: a thing's, a line's number or a category."""
        if not origin.table.personal:
            if not is_anyones(origin) or origin.table.is_lookup:
                yield from self._if_clean(origin, "It is the key of a list of things.")
        elif origin is not origin.table.key:
            yield from (each for each in self._plain(origin) if not each.options.get("round"))

    def _of_things(self, field: Field) -> Iterator[Treatment]:
        """A look-up table keeps all that is clean, and another list of things only its labels."""
        table = field.table
        if table.personal or _holds_secrets(field) or field.noun in _JOTTINGS:
            return
        if table.is_lookup:
            yield from self._if_clean(field, "It is in a look-up table.")
        elif not is_anyones(field):
            is_written = harmless.is_prose(field) and not field.words & {"title", "name"}
            is_label = field.words & _OF_THINGS and not (is_written and table.references)
            if is_label or field.declared.kind in ("date", "timestamp") or field.kind == "place":
                yield from self._if_clean(field, "It describes a thing.")

    def _if_clean(self, field: Field, reason: str) -> Iterator[Treatment]:
        """A thing may have a web address, and a barcode or a migration may pass for a card."""
        found, table = self._search(field), field.table
        may_have = {"url"} if not table.personal or field.kind == "other" else set()
        if is_of_a_framework(table) or (field.words & _BARCODES and not table.personal):
            may_have |= {"card", "phone", "national_id", "device"}
        if field.heading.words[-1:] == ["id"]:
            may_have.add("secret")
        if is_of_a_framework(table) and field.declared.kind == "text":
            # The next migration may have any title and checksum.
            may_have |= {"name", "secret"}
            found = found - {harmless.NAME, harmless.SURNAME} | {"name", "secret"}
        if (allow := found - {harmless.SURNAME}) <= may_have:
            yield _kept(field, reason, allow=sorted(allow), scramble_names=allow != found)

    def _recognized(self, field: Field) -> Iterator[Treatment]:
        kind = field.declared.kind
        if _has_dates(field):
            yield _shifted(field)
        elif harmless.is_json(field):
            yield from self._json(field)
        elif plain := [*self._plain(field)]:
            yield from plain
        elif _is_secret(field):
            yield from _secret(field)
        elif key := self._keys.of_loose(field):
            yield key
        elif faked := [*_faked(field)]:
            yield from faked
        elif kind == "text" and harmless.is_prose(field) and not field.is_unique:
            yield from self._text(field)

    def _plain(self, field: Field) -> Iterator[Treatment]:
        """Options, measures and categories, which are kept."""
        kind = field.declared.kind
        if harmless.is_listed(field):
            yield from self._if_clean(field, "The catalogue lists its values.")
        elif kind in ("time", "interval") and harmless.has_only(field, harmless.TIME):
            yield _kept(field, "It is a time of day, or a duration.")
        elif field.kind in ("age", "birth_year") and harmless.has_only(field, harmless.NUMBER):
            yield from self._if_clean(field, field.reason)
        elif field.declared.base_type == "money" and names_a_measure(field.name):
            yield _kept(field, "It is a measure.")
        elif harmless.is_measure(field) and harmless.has_only(field, harmless.NUMBER):
            for kept in self._if_clean(field, "It is a measure."):
                if field.kind == "finance" and (step := _step(field)):
                    reason = f"{field.reason} Exact, it would single people out."
                    yield Treatment("sensitive", reason, {"round": step})
                yield kept
        elif _may_be_category(field) and harmless.is_category(field):
            yield from self._if_clean(field, "It has a few values, which are categories.")

    def _json(self, field: Field) -> Iterator[Treatment]:
        if field.is_unique:
            terms = {"kind": "token", "as_json": True, "distinct": True}
            yield Treatment("fake", "It is JSON that must stay unique.", terms)
        if (fields := harmless.json_fields(field)) is None:
            yield Treatment("overwrite", "The names of its fields are data too.", {"value": "{}"})
            return
        kept, prose = fields
        if kept and self._search(field, lambda cells: blanked(cells, kept)):
            kept = []
        shown = {"keep": kept, "redact": prose if prose and self._can_redact(field) else []}
        reason = "It is JSON. The texts and numbers of other fields are blanked."
        yield Treatment("blank", reason, {name: each for name, each in shown.items() if each})

    def _text(self, field: Field) -> Iterator[Treatment]:
        if self._can_redact(field):
            length = {"max_length": field.max_length} if field.max_length else {}
            yield Treatment("redact", TEXT, length)
        filler = FILLER[: field.max_length].strip()
        yield Treatment("overwrite", TEXT, {"value": filler})

    def _can_redact(self, field: Field) -> bool:
        return field.table.height <= MOST_REDACTED and self._has_model()


def _kept(field: Field, reason: str, **options: object) -> Treatment:
    """The gate scans the source again, so the policy says where the scan is wrong."""
    terms: dict[str, Any] = {"kind": "other"} if field.role == "identifier" else {}
    terms |= {name: each for name, each in options.items() if each}
    if field.is_trait:
        return Treatment(field.role, f"{field.reason} {reason}", terms)
    return Treatment("keep", reason, terms)


def _may_be_category(field: Field) -> bool:
    """The scan takes a rare status for a key, and a long one for text."""
    is_vague = field.kind in ("key", "free_text", "url") and harmless.names_a_category(field)
    is_precise = field.kind in ("postcode", "place", "birth_date", "date")
    is_fit = is_vague or field.is_flag or not (field.role == "identifier" or is_precise)
    return is_fit and not is_uuid(field)


def _step(field: Field) -> float | None:
    """What leaves the usual amount two digits."""
    if not field.cells.dtype.is_numeric() or field.is_unique:
        return None
    return 10 ** (int(math.log10(field.usual)) - 1) if 100 <= field.usual < 1e15 else None


def _has_dates(field: Field) -> bool:
    kind = field.declared.kind
    is_spelled = kind == "text" and field.matching(r"^\d{4}-\d\d-\d\d(?:$|[T ]\d)") >= 0.9
    return kind in ("date", "timestamp") or is_spelled or bool(_epoch(field))


def _epoch(field: Field) -> str | None:
    """The unit of numbers that are named as times, and count from 1970."""
    is_dated = field.kind == "date" or field.declared.kind in ("date", "timestamp")
    is_named = is_dated or field.words & words("at on time timestamp ts date epoch")
    if not (is_named and field.cells.dtype.is_numeric()):
        return None
    return "s" if field.between(1e8, 5e9) else "ms" if field.between(1e11, 5e12) else None


def _shifted(field: Field) -> Treatment:
    terms: dict[str, Any] = {"kind": "birth_date"} if field.kind == "birth_date" else {}
    if epoch := _epoch(field):
        terms = {"epoch": epoch}
    elif field.checks and field.size and not field.cells.dtype.is_numeric():
        terms |= _limits(field)
    if any(map(_could_collide, field.table.fields.values())):
        reason = "A date here is part of a unique key, so all rows move alike."
        return Treatment("shift", reason, terms | {"by": "table"})
    return Treatment("shift", "It holds dates.", terms)


def _limits(field: Field) -> dict[str, dt.date]:
    """The dates of its checks between which its own lie. Partitions adjoin, so their ends count."""
    days = days_of(field.column).drop_nulls()
    days = days.filter(days.is_between(-719_162, 2_932_896)).cast(pl.Date).sort()
    lows, highs = [], []
    for check in field.checks if len(days) else ():
        written = pl.Series(re.findall(r"'(\d{4}-\d\d-\d\d)", check.sql), dtype=pl.String)
        limits = written.str.to_date("%Y-%m-%d", strict=False).drop_nulls().sort().to_list()
        limits = limits[:1] + limits[-1:] if check.name == "partition bounds" else limits
        lows += [limit for limit in limits if limit <= days[0]]
        if re.search(r"(?i)\bnow\b|\bcurrent_(?:date|time)|\blocaltimestamp", check.sql):
            limits.append(dt.date.today())
        highs += [limit for limit in limits if limit >= days[-1]]
    found = {"earliest": max(lows, default=None), "latest": min(highs, default=None)}
    return {name: day for name, day in found.items() if day}


def _could_collide(field: Field) -> bool:
    """Whether two people's dates could meet in a unique key, once each is moved differently."""
    table = field.table
    if not _has_dates(field):
        return False
    owners = [{column.name for column in table.owner.columns}] if table.owner else []
    owners += [{table.key.name}] if table.key and table.key is not field else []
    # A partial index mentions the date of its condition, as in WHERE deleted_at IS NULL.
    keys = [
        key
        for key in field.keys
        if key not in table.declared.distinct or field.noun != "at" or not field.declared.nullable
    ]
    return any(not any(owner <= set(key) for owner in owners) for key in keys)


def _is_secret(field: Field) -> bool:
    is_named = field.kind in ("secret", "hash") or field.noun in _SECRETS
    return is_named and field.declared.kind in ("text", "binary")


def _holds_secrets(field: Field) -> bool:
    """A table of settings names its secrets in one column, and has them in another."""
    if not field.words & {"value", "val"} or is_of_a_framework(field.table):
        return False
    if field.table.noun in _SETTINGS and field.matching(_PLAIN_SETTING) < 1:
        return True
    return any(each.matching(_NAMED_SECRET) for each in field.table.fields.values())


def _secret(field: Field) -> Iterator[Treatment]:
    reason = "It holds passwords, tokens or hashes."
    if not field.is_unique:
        yield Treatment("overwrite", reason, {"value": _constant(field, "overwritten")})
    yield Treatment("fake", reason, {"kind": "token", **injective_terms([field], "token")})


def _fake_kind(field: Field) -> str | None:
    """A number can only be permuted, and most other types have no fakes."""
    if field.declared.base_type == "inet":
        return "ip"
    if field.kind in ("key", "free_text"):
        return None
    is_company = field.words & {"company", "employer", "organization", "organisation"}
    if is_company and field.kind in ("other", "name", "demographic", "place"):
        kind: str | None = "company"
    else:
        kind = fake_kind(field.column.alias(field.name), field.kind)
    if field.declared.kind == "integer":
        return "key" if kind and kind != "company" else None
    is_text = field.declared.kind == "text" or field.cells.dtype == pl.List(pl.String)
    return kind if is_text else None


def _faked(field: Field) -> Iterator[Treatment]:
    if not (kind := _fake_kind(field)):
        return
    reason = "The name suggests companies." if kind == "company" else field.reason
    yield Treatment("fake", reason, {"kind": kind, **injective_terms([field], kind)})
    if field.declared.kind == "text":
        yield replace(_scrambled(field), reason=f"{reason} It keeps its form, for the constraints.")


def _scrambled(field: Field) -> Treatment:
    """Letter for letter and digit for digit, after the prefix that a check asks for."""
    terms = {"kind": "key", **injective_terms([field], "key")}
    shared = field.shared_start if field.declared.kind == "text" else ""
    asked = " ".join(check.sql.replace("\\", "") for check in field.checks)
    while shared and not any(f"{mark}{shared}" in asked for mark in "'^"):
        shared = shared[:-1]
    return Treatment("fake", UNKNOWN, terms | ({"prefix": shared} if shared else {}))


def _made_up(field: Field) -> Iterator[tuple[str, dict[str, Any]]]:
    """Cells that say nothing. The column's default and the constants of its checks come first."""
    kind = field.declared.kind
    is_list = field.cells.dtype in [pl.List(each) for each in (pl.String, pl.Int32, pl.Int64)]
    is_coded = field.is_unique and field.declared.base_type.endswith(("macaddr", "ltree"))
    is_scrambled = kind in ("text", "integer", "uuid", "float", "decimal") or is_list or is_coded
    scrambled = [("fake", _scrambled(field).options)] * is_scrambled
    scrambled += [("fake", {"kind": "token"})] * (kind == "binary")
    values: list[object] = [*_constants(field, field.declared.default or "")[:1], *_neutral(field)]
    for check in field.checks:
        values += _constants(field, check.sql)
    if kind == "text":
        values = [value for value in values if len(str(value)) <= (field.max_length or math.inf)]
    overwritten = [("overwrite", {"value": value}) for value in values[:12]]
    return iter((scrambled or overwritten) if field.is_unique else overwritten + scrambled)


def _constants(field: Field, sql: str) -> list[object]:
    found = harmless.literals(sql) if "nextval" not in sql and "now" not in sql.lower() else []
    if field.declared.kind == "text":
        return [text.replace("''", "'") for text, _ in found if text and text.isprintable()]
    if field.declared.kind not in ("integer", "decimal", "float"):
        return []
    numbers = [float(n) for each in found if re.fullmatch(r"-?\d+(\.\d+)?", n := "".join(each))]
    near = (number + step for number in numbers for step in (0, 1, -1))
    return [
        int(n) if n.is_integer() else n
        for n in near
        if n.is_integer() or field.declared.kind != "integer"
    ]


def _constant(field: Field, word: str) -> str:
    """That word or, in a column of digits, as many zeros as most cells have."""
    if field.matching("^[0-9]+$") == 1:
        return "0" * int(field.text.str.len_chars().sort()[field.size // 2])
    return word[: field.max_length]


def _neutral(field: Field) -> list[object]:
    kind, base = field.declared.kind, field.declared.base_type
    if kind == "text":
        return [_constant(field, "unknown")]
    if field.is_list:
        return [[]]
    if kind == "other":
        ranged = "{}" if base.endswith("multirange") else "empty"
        ranged = ranged if base.endswith("range") else _constant(field, "0")
        return [_NEUTRAL.get(base.partition("(")[0], ranged)]
    by_kind: dict[str, list[object]] = {"json": ["{}"], "array": [[]], "binary": ["overwritten"]}
    by_kind |= {"date": ["2000-01-01"], "timestamp": ["2000-01-01 00:00:00"], "boolean": [False]}
    by_kind |= {"uuid": ["00000000-0000-4000-8000-000000000000"]}
    return [*by_kind.get(kind, []), 0, 1, 2]
