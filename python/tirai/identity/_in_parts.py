"""`find_identifiers` for the flat columns of a table in parts, with the same counts."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from tirai._columns.sanitize import own_bytes
from tirai._engine.ops import count_by
from tirai._engine.table import PartitionedTable
from tirai._io.source import Source
from tirai.identity import _in_text
from tirai.identity._checksums import count_by_form, doubtful_forms, forms_of_codes
from tirai.identity._in_text import Whole, rows_by_kind
from tirai.identity._shapes import Sought


def find_in_parts(
    table: Source, names: Sequence[str], kinds: Sequence[str]
) -> list[tuple[str, str, int]]:
    """Each column, a kind that it holds, and in how many rows."""
    shapes, parts = _in_text.shapes_of(kinds), table.read(names)
    if parts.whole is not None:
        found = {cells.name: _count(cells, shapes, Whole()) for cells in parts.whole}
    else:
        # Most columns hold nothing, even with no benefit of the doubt, and are read only once.
        def doubted(part: pl.DataFrame) -> set[str]:
            return {
                cells.name
                for cells in part
                if _in_text.has_long_numbers(cells)
                or rows_by_kind(cells, shapes, Whole(False, frozenset(), False))
            }

        again = parts.fold(doubted, lambda ours, theirs: ours | theirs)
        found = {name: _exactly(table, name, shapes) for name in again}
    counts = ((name, kind, found.get(name, Counter())[kind]) for name in names for kind in kinds)
    return [each for each in counts if each[-1]]


def _count(cells: pl.Series, shapes: Sequence[Sought], whole: Whole) -> Counter[str]:
    return Counter({kind: len(rows) for kind, rows in rows_by_kind(cells, shapes, whole).items()})


def _exactly(table: Source, name: str, shapes: Sequence[Sought]) -> Counter[str]:
    parts = table.read([name]).persist()
    whole = Whole(True, _forms_of_codes(parts), _is_a_code_system(parts))
    return parts.sum(lambda part: _count(part.to_series(), shapes, whole))


def _forms_of_codes(parts: PartitionedTable) -> frozenset[int]:
    doubtful = parts.fold(
        lambda part: doubtful_forms(_in_text.numbers_of_forms(part.to_series(), None)),
        lambda ours, theirs: ours | theirs,
    )
    if not doubtful:
        return doubtful
    numbers = parts.map(lambda part: _in_text.numbers_of_forms(part.to_series(), doubtful))
    distinct = count_by(numbers, ["form", "value", "valid"])
    return forms_of_codes(pl.concat(distinct.each(count_by_form)))


def _is_a_code_system(parts: PartitionedTable) -> bool:
    def some(text: pl.Series) -> pl.Series:
        """As many as it takes to tell, with any that differ among them."""
        enough = _in_text.CODE_SYSTEM_ROWS
        return own_bytes(pl.concat([text.head(enough), text.slice(enough).unique().head(enough)]))

    def of_part(part: pl.DataFrame) -> pl.Series:
        return some(_in_text.as_text(part.to_series()).cast(pl.String))

    return _in_text.names_a_code_system(parts.fold(of_part, lambda a, b: some(pl.concat([a, b]))))
