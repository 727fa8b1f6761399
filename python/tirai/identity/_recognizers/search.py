"""Finds identifiers inside text, in every row."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from tirai._base.validate import check_choice, require_column
from tirai._columns.codes import distinct_values, repeats_much
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, unwrapped
from tirai._engine.create import from_frame
from tirai._engine.ops import cached, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.source import Source
from tirai.identity._recognizers.checksums import (
    MAY_HOLD_ONE,
    Checksummed,
    checksummed,
    count_by_form,
    doubtful_forms,
    forms_of_codes,
)
from tirai.identity._recognizers.folding import UNUSUAL, respellings
from tirai.identity._recognizers.patterns import (
    ANNOUNCED,
    DATE,
    DISTINCTIVE,
    PART_OF_DATE,
    URL,
    UUID,
    PatternRecognizer,
    Sought,
    anywhere,
)

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, DATE, PART_OF_DATE)
_CODE_SYSTEM_ROWS = 50
KINDS_IN_TEXT = list(dict.fromkeys(shape.kind for shape in _SHAPES))
_FOUND = pl.Schema(
    {"column": pl.String, "kind": pl.String, "rows": pl.Int64, "first_row": pl.Int64}
)
# A float has enough digits for a card and holds none, so it pays to set a column of them aside.
_FRACTION = r"^-?(?:[0-9]\.[0-9]+|[0-9]{2}\.[0-9]{1,15}|[0-9]{3}\.[0-9]{1,14})$"


def find_identifiers(
    frame: Frame,
    columns: str | Iterable[str] | None = None,
    *,
    kinds: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Looks in every cell for e-mail addresses, phones, cards and the like, also inside sentences.

    An empty result proves little: most names, and whatever is written in an unusual way, are not
    found.

    Args:
        frame: A table, or the path of one.
        columns: The names of the columns to search. By default, all are searched.
        kinds: The kinds to look for, such as "email". By default, all but "date".

    Returns:
        A frame of each `column` and `kind` that was found, how many `rows` hold one, and the
        `first_row` of them, counted from 0. It holds no cell.

    Raises:
        InvalidValue: A column or a kind does not exist.

    Examples:
        >>> tirai.find_identifiers(pl.DataFrame({"note": ["ok", "ask ana@example.org"]})).rows()
        [('note', 'email', 1, 1)]
    """
    wanted = set(KINDS_IN_TEXT) - {"date"}
    if kinds is not None:
        wanted = {check_choice("kinds", kind, KINDS_IN_TEXT) for kind in _several(kinds)}
    named = None if columns is None else _several(columns)

    def names_in(table: pl.DataFrame) -> list[str]:
        for name in named or ():
            require_column(name, table.columns)
        return table.columns if named is None else named

    table = collect(frame, names_in, asked=named or ())
    names = names_in(table)
    shapes = _shapes_of(wanted)
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), shapes).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def find_in_parts(
    table: Source, names: Sequence[str], kinds: Sequence[str]
) -> list[tuple[str, str, int]]:
    """Each of the flat columns `names`, a kind that it holds, and in how many rows."""
    shapes = _shapes_of(kinds)

    def is_suspect(cells: pl.Series) -> bool:
        return has_long_numbers(cells) or bool(Candidates(cells, shapes, False).rows())

    def count(name: str) -> Counter[str]:
        column = table.read([name]).persist()
        find = _finder(column, shapes)
        return column.fold_numbered(
            lambda *part: Counter({kind: int(rows.sum()) for kind, rows in find(*part).items()}),
            operator.add,
        )

    # Most columns hold nothing, even with no benefit of the doubt, and are read only once.
    suspects = table.read(names).sum(lambda part: [c.name for c in part if is_suspect(c)])
    found = {name: count(name) for name in names if name in suspects}
    return [
        (name, kind, found[name][kind]) for name in found for kind in kinds if found[name][kind]
    ]


def _shapes_of(kinds: Iterable[str]) -> list[Sought]:
    return [shape for shape in _SHAPES if shape.kind in kinds]


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(column: pl.Series, shapes: Sequence[Sought]) -> dict[str, pl.Series]:
    """The rows that hold each kind, for the kinds that occur."""
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        leaf = cells.to_frame("cell")
        for kind, holds in _finder(from_frame(leaf), shapes)(0, leaf).items():
            found.setdefault(kind, []).append(rows.filter(holds))
    return {kind: pl.concat(each).unique() for kind, each in found.items()}


def _finder(
    column: PartitionedTable, shapes: Sequence[Sought]
) -> Callable[[int, pl.DataFrame], dict[str, pl.Series]]:
    """Gives the function that marks the rows of each kind in a partition of a stored column.

    Only the whole column tells whether its numbers are long enough to be searched, which of them
    pass a checksum by chance, and whether its web addresses name a code system.
    """
    long = any(column.each(lambda part: has_long_numbers(part.to_series())))
    candidates = cached(column, lambda _, part: Candidates(part.to_series(), shapes, long))
    forms, has_addresses = column.fold_numbered(
        lambda *part: candidates(*part).doubts(), lambda a, b: (a[0] | b[0], a[1] or b[1])
    )
    codes: frozenset[int] = frozenset()
    if forms:
        numbers = column.map_numbered(lambda *part: candidates(*part).numbers_of(forms))
        distinct = count_by(numbers, ["form", "value", "valid"])
        codes = forms_of_codes(pl.concat(distinct.each(count_by_form)))
    code_system = has_addresses and names_a_code_system(
        column.fold_numbered(
            lambda *part: _telling(candidates(*part).text), lambda *both: _telling(pl.concat(both))
        )
    )
    return lambda *part: candidates(*part).rows(codes, code_system)


def _telling(text: pl.Series) -> pl.Series:
    """As many cells as it takes to tell a code system, with any that differ among them."""
    enough = _CODE_SYSTEM_ROWS
    some = pl.concat([text.head(enough), text.slice(enough).unique().head(enough)])
    return compact(some.cast(pl.String))


def names_a_code_system(text: pl.Series) -> bool:
    """Whether every one of many rows holds one of three web addresses, such as a vocabulary's."""
    if len(text) < _CODE_SYSTEM_ROWS or text.has_nulls() or text.n_unique() > 3:
        return False
    return URL.fills(text.unique().cast(pl.String)).all()


class Candidates:
    """The values that hold one of `shapes`, as they are written or folded.

    Whole numbers are searched only if their column has `long` ones. Numbers can have a checksum,
    and no other shape.
    """

    def __init__(self, cells: pl.Series, shapes: Sequence[Sought], long: bool) -> None:
        self.text, self._shapes = _as_text(cells.alias(""), long), shapes
        patterns = [shape for shape in shapes if isinstance(shape, PatternRecognizer)]
        values = _values(self.text)
        suspects = values.clear()
        if len(values) and not cells.dtype.is_numeric():
            values, suspects = _prefilter(values, patterns)
        others = respellings(suspects)
        self._matches = _matches(suspects, others, patterns)
        self._cells = pl.concat([values, others["cell"]], rechunk=False)
        self._spellings = pl.concat([values, others["text"]], rechunk=False)
        has_checksums = len(patterns) < len(shapes)
        self._numbers = checksummed(self._spellings) if has_checksums and len(values) else None

    def doubts(self) -> tuple[frozenset[int], bool]:
        """The forms of number that may be valid by chance, and whether there is a web address."""
        forms = frozenset() if self._numbers is None else doubtful_forms(self._numbers)
        return forms, len(self._matches.get(URL, ())) > 0

    def numbers_of(self, forms: frozenset[int]) -> pl.DataFrame:
        """The numbers that have one of `forms`, whether or not they are valid."""
        numbers = checksummed(self._spellings, forms).filter(_has_one_of(forms))
        return numbers.select("form", "value", "valid")

    def rows(
        self, codes: frozenset[int] = frozenset(), code_system: bool = False
    ) -> dict[str, pl.Series]:
        """Whether each row holds a kind, for the kinds that occur.

        Numbers of the forms `codes` do not count, nor do the web addresses of a `code_system`.
        """
        numbers = self._numbers
        if numbers is not None and codes:
            numbers = numbers.filter(~_has_one_of(codes))
        guilty: dict[str, list[pl.Series]] = {}
        for shape in self._shapes:
            values = self._matches.get(shape)
            if isinstance(shape, Checksummed) and numbers is not None and numbers.height:
                values = self._cells.gather(numbers.filter(scheme=shape.scheme)["at"])
            if values is not None and len(values) and not (shape is URL and code_system):
                guilty.setdefault(shape.kind, []).append(values)
        return {
            kind: self.text.cast(pl.String).is_in(pl.concat(values).implode())
            for kind, values in guilty.items()
        }


def has_long_numbers(cells: pl.Series) -> bool:
    """The shortest card number has 12 digits."""
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    return bool(whole and (cells.max() or 0) >= 10**11)  # type: ignore[operator]


def _prefilter(
    values: pl.Series, shapes: Sequence[PatternRecognizer]
) -> tuple[pl.Series, pl.Series]:
    """The values that may hold anything, and the distinct ones that may hold one of `shapes`."""
    patterns = "|".join(shape.pattern for shape in shapes)
    shaped = f"{UNUSUAL}|{anywhere(patterns)}" if shapes else UNUSUAL
    if values.head(9).str.contains(_FRACTION).any():
        values = values.filter(~values.str.contains(_FRACTION))
    # Most columns hold nothing, and are read only this once.
    values = _matching(values, f"{MAY_HOLD_ONE}|{shaped}")
    return values, _matching(values, shaped).unique()


def _matches(
    suspects: pl.Series, others: pl.DataFrame, shapes: Sequence[PatternRecognizer]
) -> dict[Sought, pl.Series]:
    if suspects.is_empty():
        return {}
    cells, spellings = (pl.concat([suspects, others[name]]) for name in ("cell", "text"))
    # Parts of a UUID can be all digits, and then look like a phone.
    spellings = spellings.str.replace_all(UUID.pattern, "uuid")
    return {shape: cells.filter(shape.occurs(spellings)) for shape in shapes}


def _has_one_of(forms: frozenset[int]) -> pl.Expr:
    return pl.col("form").is_in(pl.Series(list(forms), dtype=pl.UInt64).implode())


def _as_text(cells: pl.Series, long: bool) -> pl.Series:
    """Gives no rows for a column that cannot spell an identifier."""
    if is_text(cells.dtype):
        return cells
    if cells.dtype == pl.Binary:
        # Only the ASCII bytes, since the rest need not be UTF-8.
        kept = cells.bin.encode("hex").str.replace_all("([0-7].)|..", "$1")
        return kept.str.decode("hex").cast(pl.String)
    if cells.dtype == pl.Float64 and (cells.max() or 0) >= 1e14:  # type: ignore[operator]
        # A column of cards with gaps comes from pandas as floats. Large amounts are round.
        exact = cells.is_between(1e14, 2.0**53) & (cells % 1 == 0) & (cells % 10_000 != 0)
        return cells.set(~exact.fill_null(False), None).cast(pl.Int64).cast(pl.String)
    if long:
        text = cells.cast(pl.String)
        return text.str.replace(r"\.0+$", "") if cells.dtype.is_decimal() else text
    return pl.Series(dtype=pl.String)


def _values(text: pl.Series) -> pl.Series:
    """Every value at least once, as String."""
    repeats = len(text) and repeats_much(text)
    distinct = distinct_values(text) if repeats else text
    return distinct.cast(pl.String).alias("text")


def _matching(values: pl.Series, pattern: str) -> pl.Series:
    if values.is_empty():
        return values
    plan = values.to_frame().lazy().filter(pl.first().str.contains(pattern))
    return plan.collect(engine="streaming").to_series()


def leaves(cells: pl.Series, rows: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Each flat part of `cells`, named for its field, and which of `rows` its values are in."""
    if isinstance(cells.dtype, pl.BaseExtension):
        yield from leaves(unwrapped(cells), rows)
    elif isinstance(cells.dtype, pl.Map):
        yield from leaves(cells.alias("").map.entries().alias(cells.name), rows)
    elif isinstance(cells.dtype, pl.Struct):
        for field in cells.alias("").struct.unnest():
            yield from leaves(field, rows)
    elif isinstance(cells.dtype, pl.List | pl.Array):
        items = pl.DataFrame({"cell": cells, "row": rows}).explode("cell")
        yield from leaves(items["cell"].alias(cells.name), items["row"])
    else:
        yield cells, rows
