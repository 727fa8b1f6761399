"""The treatments that replace each cell: fakes, keys, redacted text, one value for all, or null."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._columns.text import is_text
from tirai._engine.table import PartitionedTable
from tirai._relational.links import join
from tirai._relational.table import KEPT, PERSON, pick
from tirai.identity import known_columns
from tirai.release._policy.columns import REDACTED, REPLACED, Column
from tirai.release._policy.model import Fake, Policy
from tirai.release._steps.fakes import ColumnFakes
from tirai.release._steps.redaction import Known, Redaction
from tirai.release._steps.rows import Rows
from tirai.release._steps.source_values import KINDS_SOUGHT, SourceValues


class Replacements:
    """Called with a column's terms, some of its cells and their rows' own identifiers."""

    def __init__(self, terms: Fake, key: bytes, source: SourceValues, redaction: Redaction) -> None:
        self._make = partial(ColumnFakes, terms=terms, key=key, source=source)
        self._fakes: dict[tuple[object, ...], ColumnFakes] = {}
        self._redaction = redaction

    def keep_apart(self, columns: Iterable[tuple[str, Column, PartitionedTable]]) -> None:
        """Takes the name, the terms and the cells of each column whose fakes must be distinct."""
        alike = defaultdict(list)
        for each in columns:
            alike[each[1].replacement].append(each)
        for group in alike.values():
            name, column, _ = group[0]
            self._fakes_of(column).keep_apart([parts for _, _, parts in group], name)

    def __call__(self, column: Column, cells: pl.Series, known: Known = ()) -> pl.Series:
        if column.action == "null":
            return cells.clear(len(cells))
        if column.action == "overwrite":
            return overwritten(cells, column.value)
        if column.action in REDACTED:
            return self._redaction(column, cells, known)
        return _each_element(self._fakes_of(column), cells)

    def _fakes_of(self, column: Column) -> ColumnFakes:
        if column.replacement not in self._fakes:
            self._fakes[column.replacement] = self._make(column)
        return self._fakes[column.replacement]


def overwritten(cells: pl.Series, value: object) -> pl.Series:
    """`value` in each cell that is neither null nor empty text."""
    dtype = pl.String() if is_text(cells.dtype) else cells.dtype
    try:
        if dtype == pl.String:
            one = pl.Series(["{}" if value == [] else str(value)])
        elif value == [] and dtype.is_nested():
            one = pl.Series([_empty(dtype)], dtype=dtype)
        elif isinstance(value, str) and dtype.is_temporal():
            one = pl.Series([value]).str.to_datetime().cast(dtype)
        else:
            one = pl.Series([value]).cast(dtype)
    except pl.exceptions.PolarsError:
        raise InvalidValue(
            f"Column {cells.name!r} has the type {dtype}, which cannot hold the value that is to "
            "overwrite it. Give another."
        ) from None
    stays = cells.is_null() | (cells == "") if cells.dtype == pl.String else cells.is_null()
    both = pl.DataFrame({"cell": cells.cast(dtype), "stays": stays})
    chosen = pl.when("stays").then("cell").otherwise(pl.lit(one).first())
    return both.select(chosen).to_series().alias(cells.name)


def _empty(dtype: pl.DataType) -> object:
    if isinstance(dtype, pl.Struct):
        return dict.fromkeys(field.name for field in dtype.fields)
    return {} if isinstance(dtype, pl.Map) else [None] * getattr(dtype, "size", 0)


def _each_element(change: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    if not isinstance(cells.dtype, pl.List):
        return change(cells)
    dtype = change(pl.Series(dtype=cells.dtype.inner)).dtype
    return cells.list.eval(pl.element().map_batches(change, dtype, is_elementwise=True))


@progress("Faking and redacting")
def replace_cells(policy: Policy, tables: dict[str, Rows], key: bytes) -> None:
    """Lists the replaced cells of the kept rows in the place of the given ones."""
    if not policy.uses(*REPLACED):
        return
    listed = [
        (rows, name, rows.table.columns[name])
        for rows in tables.values()
        for name in rows.table.named(*REPLACED)
    ]
    faked = [(rows, name, column) for rows, name, column in listed if column.action == "fake"]
    sought = (r.read(pick(r.source, [name])) for r, name, c in faked if c.holds in KINDS_SOUGHT)
    replacements = Replacements(policy.fake, key, SourceValues(sought), Redaction.of(policy, key))
    replacements.keep_apart(
        (f"{rows.name}.{name}", column, rows.read(pick(rows.source, [name]), KEPT))
        for rows, name, column in faked
        if column.distinct
    )
    for rows, name, column in listed:
        parts, kinds = rows.read({"cell": rows.listed[name]}, KEPT), dict[str, str]()
        if column.is_redacted:
            parts, kinds = _with_own_identifiers(parts, rows, tables)

        def replaced(
            part: pl.DataFrame,
            name: str = name,
            column: Column = column,
            kinds: dict[str, str] = kinds,
        ) -> pl.DataFrame:
            known = [(kind, part[tag]) for tag, kind in kinds.items()]
            return replacements(column, part["cell"].alias(name), known).to_frame()

        try:
            rows.listed |= rows.add("replaced", rows.spread(parts.to_local().map(replaced)))
        except (InvalidValue, InvalidType) as error:
            raise type(error)(f"tables.{rows.name}: {error}") from None


def _with_own_identifiers(
    parts: PartitionedTable, rows: Rows, tables: dict[str, Rows]
) -> tuple[PartitionedTable, dict[str, str]]:
    """Adds the identifiers of each kept row and of its person, and gives the kind of each."""
    kinds: dict[str, str] = {}
    for other in tables.values():
        is_person = rows.is_linked and other.is_linked and other.repeated_person is None
        if other is not rows and not (is_person and other.table.person):
            continue
        own = known_columns(pl.DataFrame(schema=other.schema_of(other.source)), other.kinds)
        tagged = {f"{other.name}.{name}": other.source[name] for name in own}
        kinds |= dict(zip(tagged, own.values(), strict=True))
        if not own:
            continue
        if other is rows:
            found = rows.read(tagged, KEPT)
        else:
            theirs = other.read(tagged | {PERSON: PERSON})
            found = join(rows.read({PERSON: PERSON}, KEPT), theirs, [PERSON], "left")
        parts = parts.zip(found.columns(list(tagged)), pl.DataFrame.hstack)
    return parts, kinds
