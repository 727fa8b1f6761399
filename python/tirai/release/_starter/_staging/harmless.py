"""Tells what a staging copy may keep. A sample rules a column out, and only all rows let it in."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import polars as pl

from tirai._columns.frames import frame_from_series
from tirai._columns.headings import TERMS, words
from tirai._columns.lexicon import FLAGS, MISSING, NAMES
from tirai._columns.text import to_text
from tirai._relational.nouns import rank
from tirai.release._checks.column_names import names_a_measure, names_a_quantity, points_to_someone
from tirai.release._staging.gate import can_spell, shapes_in
from tirai.release._staging.layout import in_batches, kinds_of
from tirai.release._staging.names import Names, has_secrets, names_people
from tirai.release._starter._draft import K
from tirai.release._starter._harmless import CATEGORIES, CODE_SYSTEMS, ICD
from tirai.release._starter._staging.relations import is_of_a_framework
from tirai.release._starter._staging.sampled import Field, Sampled, Values, flattened
from tirai.release._steps.source_values import KINDS_SOUGHT, SourceValues, has_sought_shape

# A program chooses these, so a value may be rare. Under other headings, each must be common.
_CHOSEN = words(
    "status state type kind category class role stage level tier plan priority severity mode "
    "currency locale language lang timezone tz zone unit channel platform method provider action "
    "event theme color colour size format visibility scope frequency interval period gateway "
    "carrier result outcome version brand sku direction protocol verb flag"
)
_SHARED = CATEGORIES | words("key tag label code source reason browser os device gender")
_ORDINALS = words("line seq sequence position version priority sort attempt retry index step")
_MONEY = words("price cost amount total revenue salary wage income balance cents bytes size")
_ENDINGS = ("total", "seconds", "count", "amount", "price", "gross")
_OF_MEASURES = ("other", "key", "year", "finance", "health")
_MOST_CATEGORIES, _MOST_CODES = 500, 100_000
_CODE = r"^[0-9A-Z][0-9A-Z.-]{0,17}$"
NUMBER = r"^[-+]?\p{Sc}?(?:[0-9.,]+(?:[eE][-+]?[0-9]+)?|NaN|Infinity) ?[%+\p{Sc}]?$"
TIME = r"^(?:[-+0-9:. @PTYMWDHSZ]|years?|mon(?:th)?s?|days?)+$"
# What a search finds besides kinds: a value of the source's own columns, the name of one of its
# people, or a surname in a few cells.
_OF_THE_SOURCE, NAME, SURNAME = "source", "full name", "surname"


def is_measure(values: Values) -> bool:
    """Amounts, counts and positions, by their name. Long whole numbers are codes or times."""
    is_numeric = values.is_numeric or (values.column.dtype.is_numeric() and not values.size)
    if not is_numeric or values.kind not in _OF_MEASURES or points_to_someone(values.name):
        return False
    if values.words & _ORDINALS and values.words.isdisjoint({"id", "ids"}):
        return values.usual < 1e4
    if values.is_named_as_key or values.name.lower().endswith("ids"):
        return False
    if (
        names_a_measure(values.name)
        or values.kind == "finance"
        or values.words == {"net"}
        or values.name.lower().endswith(_ENDINGS)
    ):
        return values.usual < 1e8 or bool(values.words & _MONEY)
    # A plural, such as `stars`, counts something, unless it is a list of it.
    is_count = values.column.dtype.is_integer() and not values.is_list and values.usual < 1000
    return is_count and values.kind != "key" and names_a_quantity(values.name)


def has_only(field: Field, pattern: str) -> bool:
    """For numbers or times that come as text, among which SQLite lets any other text stand."""

    def fits(cells: pl.Series) -> bool:
        text = cells.unique().str.strip_chars()
        return (text.str.contains(pattern) | text.str.to_lowercase().is_in(["", *MISSING])).all()

    return field.cells.dtype != pl.String or all(map(fits, field.batches()))


def is_listed(field: Field) -> bool:
    """Whether the catalogue, which is public, has all the values that it may take."""
    if field.declared.kind == "enum" or flattened(field.cells).dtype in (pl.Enum, pl.Boolean):
        return True
    for check in (
        each for each in field.checks if re.search(r"(?i)\bIN\s*\(|=\s*ANY|<@", each.sql)
    ):
        listed = [text.replace("''", "'") or number for text, number in literals(check.sql)]
        if to_text(field.column).is_in(listed).all():
            return bool(field.size) or len(check.columns) == 1
    return False


def is_json(field: Field) -> bool:
    kind, opening = field.declared.kind, r'(?s)^(?:\{\s*["}]|\[\s*[\]{"\[0-9])'
    return kind == "json" or (kind == "text" and field.matching(opening) >= 0.9)


def literals(sql: str) -> list[tuple[str, str]]:
    """Each text or else number in it."""
    return re.findall(r"'((?:[^']|'')*)'|(?<![\w.])(-?\d+(?:\.\d+)?)", sql)


def names_a_category(values: Values) -> bool:
    glued = "".join(values.heading.words[-1:]).endswith(("class", "type", "status", "category"))
    if values.is_named_as_key and values.noun and "code" not in values.words:
        return values.noun in ("type", "status", "kind", "state", "level") or "key" in values.words
    return glued or values.noun in _CHOSEN | _SHARED or bool(values.words & CODE_SYSTEMS)


def are_categories(values: Values, counts: pl.DataFrame) -> bool:
    """`counts` has each `value` and its `rows`. A rare one must be a word that is nobody's name."""
    cells, rare = counts["value"], counts.filter(pl.col("rows") < K)["value"]
    if len(cells) > _MOST_CATEGORIES or (cells.str.len_chars() > 80).any():
        return False
    if values.kind == "region":
        return cells.str.contains(r"^[\pL .,'()&-]*$").all()
    if values.is_flag:
        return cells.str.strip_chars().str.to_lowercase().is_in(["", *FLAGS, *MISSING]).all()
    is_chosen = values.noun in _CHOSEN or values.role == "quasi"
    is_chosen |= "".join(values.heading.words[-1:]).endswith(("class", "type", "status"))
    is_token = values.matching(r"^\S+$") == 1 and not values.is_numeric
    if values.known_names >= 0.3 and not (is_chosen and is_token):
        return False
    # A provider may be a service to log in with, or a doctor.
    if (rank(values.noun) or points_to_someone(values.name)) and not is_token:
        return False
    if len(rare) > (max(counts["rows"].sum() / 2, 12) if is_chosen else len(cells) / 4):
        return False
    is_word = rare.str.contains(r"^(?:[\pL_:/.+-]*[0-9]{0,3}[\pL_.]*|\pL+(?:[ -]\p{Ll}+){1,2})$")
    terms = rare.str.to_lowercase().str.extract_all(r"\pL+")
    is_name = terms.list.eval(pl.element().is_in(list(NAMES))).list.any()
    return bool((is_word & ~is_name).all())


def counts_of(batches: Iterator[pl.Series], most: int = _MOST_CODES) -> pl.DataFrame | None:
    """Each `value` as text and its `rows`, or `None` as soon as there are too many."""
    counts = pl.DataFrame(schema={"value": pl.String, "rows": pl.Int64})
    for cells in batches:
        found = flattened(cells).alias("value").drop_nulls().value_counts(name="rows")
        found = found.with_columns(to_text(found["value"]), pl.col("rows").cast(pl.Int64))
        counts = pl.concat([counts, found]).group_by("value").sum()
        if counts.height > most:
            return None
    return counts


def is_category(field: Field) -> bool:
    is_named = names_a_category(field) or field.role in ("quasi", "sensitive") or field.is_flag
    if not is_named or field.declared.kind not in ("text", "integer", "boolean", "array"):
        return False
    if field.kind == "health" and _is_medical(field):
        return True
    for cells in (iter([field.cells]), field.batches()):
        counts = counts_of(cells, _MOST_CATEGORIES)
        if counts is None or not are_categories(field, counts):
            return False
    return True


def _is_medical(field: Field) -> bool:
    """Diagnoses have a long tail, so codes are told by their form, and labels by their codes."""
    if _is_code(field):
        return True
    for code in filter(_is_code, field.table.fields.values()):
        pairs = frame_from_series([code.cells.alias("code"), field.cells.alias("label")])
        pairs = pairs.drop_nulls("label").unique()
        if not pairs["code"].has_nulls() and pairs.height <= 1.05 * pairs["code"].n_unique():
            return True
    return False


def _is_code(field: Field) -> bool:
    is_named = field.words & CODE_SYSTEMS or field.name.lower().endswith("code")
    if not is_named or field.kind != "health" or field.cells.dtype.is_nested():
        return False
    counts = counts_of(field.batches())
    if counts is None or not counts["value"].replace("", None).str.contains(_CODE).all():
        return False
    # A record's number is one row's, where much of a code list is in common use.
    is_icd = counts["value"].str.contains(ICD).all()
    return is_icd or 2 * counts.height <= counts["rows"].sum()


def is_prose(values: Values) -> bool:
    """Sentences, or a column that is named for them."""
    named = TERMS["free_text"].sure | TERMS["free_text"].likely | {"title", "subject", "content"}
    return values.is_prose or bool(values.heading.terms & named)


def json_fields(field: Field) -> tuple[list[str], list[str]] | None:
    """The fields that may be kept and those of prose, or `None` if their names are data too."""
    leaves: dict[str, list[object]] = defaultdict(list)
    names: Counter[str] = Counter()
    for text in field.column.head(2000):
        with suppress(ValueError, RecursionError, TypeError):
            _gather(json.loads(text), "", leaves, names)
    once = sum(count == 1 for count in names.values())
    if once > max(20, len(names) / 2) or sum(n.lower() in NAMES for n in names) > len(names) / 4:
        return None
    # A name that JSON must escape is not matched, so its values are blanked.
    plain = [name for name in leaves if re.fullmatch(r"[A-Za-z_][\w-]{0,39}", name, re.ASCII)][:200]
    texts = [pl.Series(name, list(map(str, leaves[name][:2000])), pl.String) for name in plain]
    if not texts:
        return [], []
    height = max(map(len, texts))
    kinds = kinds_of(frame_from_series(s.extend_constant(None, height - len(s)) for s in texts))
    kept, prose = [], []
    for values in (Values(cells, kinds[cells.name]) for cells in texts):
        counts = counts_of(iter([values.column]))
        is_named = names_a_category(values) and values.kind == "other"
        is_chosen = is_named and counts is not None and are_categories(values, counts)
        if is_chosen or (values.kind in ("other", "key") and is_measure(values)):
            kept.append(values.name)
        elif is_prose(values) and values.kind in ("free_text", "other"):
            prose.append(values.name)
    return kept, prose


def _gather(value: object, name: str, leaves: dict[str, list[object]], names: Counter[str]) -> None:
    if isinstance(value, dict):
        names.update(value.keys())
        for inner, each in value.items():
            _gather(each, inner, leaves, names)
    elif isinstance(value, list):
        for each in value:
            _gather(each, name, leaves, names)
    elif value is not None and not isinstance(value, bool):
        leaves[name].append(value)


class Search:
    """The gate's search, on all rows of what would be kept."""

    def __init__(self, tables: Sequence[Sampled]) -> None:
        self._tables = tables

    def __call__(
        self, field: Field, change: Callable[[pl.Series], pl.Series] = pl.Series.clone
    ) -> set[str]:
        """The kinds that it finds, once `change` has been made to the cells."""
        found: set[str] = set()
        if can_spell(field.declared.dtype) and field.declared.kind != "uuid":
            for values in (change(cells).unique() for cells in field.batches()):
                found |= set(shapes_in(values))
                if has_sought_shape(values) and len(self._source.rows_in(values)):
                    found.add(_OF_THE_SOURCE)
                if self._names.are_in(values):
                    found.add(NAME)
                if not field.is_trait and (surnamed := len(self._names.with_surnames(values))):
                    # Where most are the surnames of known people, the rest are other people's.
                    is_rare = 2 * surnamed <= values.count()
                    is_plain = values.dtype == pl.String and not is_json(field)
                    found.add(SURNAME if is_rare and is_plain else NAME)
                if has_secrets(values):
                    found.add("secret")
        elif field.declared.kind == "integer" and field.usual >= 1e6:
            # Among many large amounts, one is a phone's number by chance.
            values = field.column.unique()
            if 10 * len(self._source.rows_in(values)) > len(values):
                found.add(_OF_THE_SOURCE)
        return found

    @cached_property
    def _names(self) -> Names:
        columns = {
            table.declared.name: [
                field.name
                for field in table.fields.values()
                if (field.kind, field.declared.kind) == ("name", "text")
                and names_people(field.name, bool(table.rank))
            ]
            for table in self._tables
            if table.personal
        }
        return Names(self._tables[0].database, columns)

    @cached_property
    def _source(self) -> SourceValues:
        sought = {
            table: [field.name for field in table.fields.values() if field.kind in KINDS_SOUGHT]
            for table in self._tables
            if not is_of_a_framework(table)
        }
        return SourceValues(
            in_batches(table.database, table.declared.name, names)
            for table, names in sought.items()
            if names
        )
