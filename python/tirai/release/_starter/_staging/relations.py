"""Finds whom each table of a source is about, if anyone, and the reference that leads to them."""

import re
from collections.abc import Iterator, Sequence

from tirai._columns.headings import PERSON, TERMS, WHICH_NAME, words
from tirai._columns.lexicon import NAMES
from tirai._dp.person_key import is_person_key
from tirai._relational.nouns import EVENTS, LABELS, THINGS, Rank, rank, stem
from tirai.release._checks.column_names import points_to_someone
from tirai.release._starter._staging.references import find_references, type_column
from tirai.release._starter._staging.sampled import Field, Reference, Sampled

# The tables in which frameworks keep their own state.
_OF_FRAMEWORKS = re.compile(
    r"(?i)(?:(?<!im)migrations?_?(?:history|version|lock)?|schema_?(?:version|history|info)"
    r"|alembic_version|databasechangelog(?:lock)?|goose_db_version|sequelizemeta"
    r"|ar_internal_metadata|django_content_type|spatial_ref_sys)s?$"
)
# Their numbers can pass for phones and cards, so there a column is judged by its name.
_NEVER_IN_FRAMEWORKS = frozenset().union(
    *(TERMS[k].sure for k in words("name email phone national_id card address secret birth_date"))
)
# What people upload or log in with has the form of a look-up table, and is never one.
_PRIVATE = re.compile(
    r"(?i)(?:blob|attachment|upload|document|token|key|secret|credential|password|session|voucher"
    r"|(?:invite|invitation)(?:.?code)?|gift.?card"
    r"|(?:access|activation|recovery|backup|verification|gift|auth).?code)s?$"
)
# A vendor or a model may be a person. These never are, though Ford, Cook and Paris are names too.
_VOCABULARIES = words(
    "language nationality ethnicity religion cuisine flavor flavour material size color colour "
    "brand genre role tier currency city country state region province category status type"
)
_THINGS = (THINGS | _VOCABULARIES) - words("project") | words(
    "permission setting config configuration option feature flag rate tax zone timezone locale "
    "translation template variant inventory stock price calendar holiday label territory province"
)
# A table with one of these is no plain look-up table, whatever it is named.
IDENTIFYING = words(
    "email phone national_id card account address ip device vehicle secret birth_date"
)
_IN_CHARGE = words("head lead leader manager supervisor boss owner")
_CODES = words("code cd slug sku key version checksum symbol abbreviation abbr iso")


def relate(tables: Sequence[Sampled]) -> list[Sampled]:
    """Gives the tables with the people first, and of those the main ones."""
    find_references(tables)
    _find_people(tables)
    _find_personal(tables)
    _find_owners(tables)

    def importance(table: Sampled) -> tuple[int, int]:
        return (-table.rank, -sum(each.root is table for each in tables)) if table.rank else (0, 0)

    return sorted(tables, key=importance)


def is_of_a_framework(table: Sampled) -> bool:
    if table.references or not _OF_FRAMEWORKS.search(table.declared.name):
        return False
    return not any(
        field.heading.terms & _NEVER_IN_FRAMEWORKS or is_person_key(field.name)
        for field in table.fields.values()
    )


def _parents(table: Sampled) -> Iterator[Sampled]:
    return (each.parent for each in table.references if each.parent is not table)


def _ancestors(table: Sampled) -> set[Sampled]:
    found = set(_parents(table))
    while more := {parent for each in found for parent in _parents(each)} - found:
        found |= more
    return found - {table}


def _find_people(tables: Sequence[Sampled]) -> None:
    """A table that adds to another's people, or only refers to them, has none of its own."""

    def describes_someone(table: Sampled) -> bool:
        kinds = {field.kind for field in table.fields.values()}
        named = any(map(holds_names, table.fields.values()))
        return named or not kinds.isdisjoint({"email", "national_id", "birth_date"})

    for table in (table for table in tables if rank(table.noun)):
        to_people = [
            each
            for each in table.references
            if each.parent is not table and rank(each.parent.noun) and not each.is_audit
        ]
        keys = {table.declared.primary_key, *table.declared.unique}
        extends = any(tuple(c.name for c in each.columns) in keys for each in to_people)
        if not extends and (describes_someone(table) or not to_people):
            table.rank = rank(table.noun)
    for table in tables:
        is_free = table.noun not in EVENTS | _THINGS and not is_of_a_framework(table)
        if is_free and not (table.rank or any(each.rank for each in _ancestors(table))):
            table.rank = Rank.UNNAMED if describes_someone(table) else Rank.NOBODY


def _find_personal(tables: Sequence[Sampled]) -> None:
    """A list of things stays one though it says who sells them, or where they are."""

    def is_passed_on(reference: Reference, table: Sampled) -> bool:
        parent = reference.parent
        if not (parent.personal and _lists_things(table)):
            return parent.personal
        if parent.rank:
            is_staff = Rank.STAFF in (parent.rank, rank(reference.columns[-1].noun))
            return not (reference.is_audit or is_staff)
        return parent.noun in EVENTS or any(each.rank for each in _ancestors(parent))

    referred = {parent for table in tables for parent in _parents(table)}
    for table in tables:
        is_impersonal = is_of_a_framework(table) or _is_impersonal(table, table in referred)
        table.personal = bool(table.rank) or not is_impersonal
    while found := [
        table
        for table in tables
        if not table.personal and any(is_passed_on(each, table) for each in table.references)
    ]:
        for table in found:
            table.personal = True
    for table in (table for table in tables if not table.personal):
        is_plain = not any(map(is_anyones, table.fields.values()))
        is_apart = not any(parent.personal for parent in _parents(table))
        table.is_lookup = is_of_a_framework(table) or (is_plain and is_apart)


def _lists_things(table: Sampled) -> bool:
    has_sku = any("sku" in field.words for field in table.fields.values())
    is_named = table.noun in _THINGS or (has_sku and table.noun not in EVENTS)
    # Django's tables start with auth, and `user_settings` are a person's.
    return is_named and not any(rank(word) > Rank.STAFF for word in stem(table.declared.name))


def _is_impersonal(table: Sampled, is_referred_to: bool) -> bool:
    """By its own columns. Where its name says nothing, it must have the form of a look-up table."""
    free = [field for field in table.fields.values() if not table.is_reference(field)]
    if table.noun in EVENTS or any(is_person_key(f.name) or type_column(f) for f in free):
        return False
    if _PRIVATE.search(table.declared.name):
        return False
    if _lists_things(table):
        return True

    labels = [field for field in free if field.words & (LABELS | _CODES)]
    others = [field for field in free if field not in labels and field is not table.key]

    def is_plain(field: Field) -> bool:
        is_open = field.declared.kind == "text" and field.is_varied and field.kind == "other"
        is_vague = is_open or field.declared.kind in ("json", "binary", "array", "other")
        return field.kind in ("other", "date", "region", "year", "url") and not is_vague

    is_shaped = bool(labels) or is_referred_to or not others
    return is_shaped and all(map(is_plain, others)) and not any(map(is_anyones, free))


def is_anyones(field: Field) -> bool:
    """Whether a column holds something of a person's, even in a list of things."""
    if field.table.is_reference(field) or field.declared.kind in ("boolean", "enum"):
        return False
    is_key = field.declared.kind == "integer" and field.name in field.table.declared.primary_key
    points = field.declared.kind in ("integer", "uuid") and points_to_someone(field.name)
    is_someones = field.kind in IDENTIFYING or (points and "parent" not in field.words)
    return (is_someones and not is_key) or holds_names(field)


def holds_names(field: Field) -> bool:
    """The scan takes any `name` for a person's, and most look-up tables have one."""
    if field.declared.kind != "text" or field.table.is_reference(field):
        return False
    if field.noun == "by" or (field.words & PERSON and field.kind == "name"):
        return True
    if field.noun in _IN_CHARGE and not field.is_flag:
        return True
    if field.kind != "name":
        return False
    is_said = bool(field.heading.terms & TERMS["name"].sure)
    if not field.words <= LABELS | _THINGS | _CODES | WHICH_NAME | {"display", "short", "long"}:
        return not _lists_things(field.table) or field.known_names >= 0.1 or is_said
    if _lists_things(field.table):
        known = field.mentioning(NAMES) if field.table.noun in _VOCABULARIES else field.known_names
        return min(known, field.matching(r"^[^\p{Ll} ]\S*(?: [^\p{Ll} ]\S*)*$")) >= 0.5
    like_names = field.matching(r"^\p{Lu}\S*(?: \p{Lu}\S*){1,3}$|[\pL&&\P{Latin}]") >= 0.5
    return like_names or field.known_names >= 0.1


def _find_owners(tables: Sequence[Sampled]) -> None:
    """A row belongs to a customer sooner than to the staff, and to anyone sooner than to nobody."""

    def merit(reference: Reference) -> tuple[bool, ...]:
        columns, parent = reference.columns, reference.parent
        is_namesake = parent.noun in stem(columns[0].table.declared.name)
        is_required = not any(column.declared.nullable for column in columns)
        return is_required, is_namesake, bool(parent.rank), parent.noun in EVENTS

    def adopt(least: Rank, by_audit: bool) -> bool:
        found = {}
        for table in (t for t in tables if t.personal and not (t.rank or t.owner)):
            usable = (
                each
                for each in table.references
                if each.parent.personal and each.parent.root.rank >= least
                if each.parent.root is not table and (by_audit or not each.is_audit)
            )
            if best := max(usable, key=merit, default=None):
                found[table] = best
        for table, reference in found.items():
            # Two tables of this round may have chosen each other.
            table.owner = None if reference.parent.root is table else reference
        return bool(found)

    for least in sorted(Rank, reverse=True):
        for by_audit in (False, True) if least <= Rank.STAFF else (False,):
            while adopt(least, by_audit):
                pass
