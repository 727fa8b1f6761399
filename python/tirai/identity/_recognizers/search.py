"""Counts the rows of a column that surely hold an identifier, for the gate and for `scan`."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from tirai._base.validate import check_choice, require_column
from tirai._columns.codes import distinct_values, repeats_much
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, unwrapped
from tirai._engine.create import from_frame
from tirai._engine.narrow import categories
from tirai._engine.ops import cached
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.source import Source
from tirai.identity._recognizers.cues import ANNOUNCED
from tirai.identity._recognizers.patterns import (
    CONFIRMABLE,
    DATE,
    DISTINCTIVE,
    HARMLESS,
    PART_OF_DATE,
    URL,
)
from tirai.identity._recognizers.recognizer import (
    CARD,
    IBAN,
    NUMBERS,
    USUAL,
    Recognizer,
    confirm,
    find_candidates,
    may_hold,
)
from tirai.identity._recognizers.spans import by_source, in_order, overlaps

_SHAPES = (*DISTINCTIVE, *ANNOUNCED, *CONFIRMABLE, DATE, PART_OF_DATE)
# So many cells tell whether the numbers of one form are codes of another sort.
_CELLS_A_FORM = 1000
# From so many values on, it pays to compile a pattern that rules most of them out.
_MANY_VALUES = 20_000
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
    wanted = None
    if kinds is not None:
        wanted = {check_choice("kinds", kind, KINDS_IN_TEXT) for kind in _several(kinds)}
    named = None if columns is None else _several(columns)

    def names_in(table: pl.DataFrame) -> list[str]:
        for name in named or ():
            require_column(name, table.columns)
        return table.columns if named is None else named

    table = collect(frame, names_in, asked=named or ())
    names = names_in(table)
    found = [
        (name, kind, len(rows), rows.min())
        for name in names
        for kind, rows in rows_by_kind(table.get_column(name), wanted).items()
    ]
    return pl.DataFrame(found, schema=_FOUND, orient="row")


def find_in_parts(
    table: Source, names: Sequence[str], kinds: Sequence[str]
) -> list[tuple[str, str, int]]:
    """Each of the flat columns `names`, a kind that it holds, and in how many rows."""
    shapes = _shapes_of(kinds)

    def count(name: str) -> Counter[str]:
        column = table.read([name]).persist()
        find = _finder(column, shapes)
        return column.fold_numbered(
            lambda *part: Counter({kind: int(rows.sum()) for kind, rows in find(*part).items()}),
            operator.add,
        )

    # Most columns hold nothing, even with no benefit of the doubt, and are read only once.
    suspects = table.read(names).sum(lambda part: [c.name for c in part if is_suspect(c, kinds)])
    found = {name: count(name) for name in names if name in suspects}
    return [
        (name, kind, found[name][kind]) for name in found for kind in kinds if found[name][kind]
    ]


def is_suspect(cells: pl.Series, kinds: Sequence[str]) -> bool:
    """Whether a flat column may hold any of `kinds`. If not, a search of it finds none.

    A Categorical is judged by all its categories, where they are fewer than its cells.
    """
    if (values := categories(cells)) is not None and len(values) < len(cells):
        cells = values
    return has_long_numbers(cells) or Candidates(cells, _shapes_of(kinds), False).are_suspect()


def _shapes_of(kinds: Iterable[str]) -> list[Recognizer]:
    return [shape for shape in _SHAPES if shape.kind in kinds]


def _several(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def rows_by_kind(column: pl.Series, kinds: Iterable[str] | None = None) -> dict[str, pl.Series]:
    """The rows that hold each of `kinds` that occurs. By default, those are all but dates."""
    shapes = _shapes_of(set(KINDS_IN_TEXT) - {"date"} if kinds is None else set(kinds))
    found: dict[str, list[pl.Series]] = {}
    for cells, rows in leaves(column, pl.int_range(len(column), dtype=pl.UInt32, eager=True)):
        leaf = cells.to_frame("cell")
        for kind, holds in _finder(from_frame(leaf), shapes)(0, leaf).items():
            found.setdefault(kind, []).append(rows.filter(holds))
    return {kind: pl.concat(each).unique() for kind, each in found.items()}


def _finder(
    column: PartitionedTable, shapes: Sequence[Recognizer]
) -> Callable[[int, pl.DataFrame], dict[str, pl.Series]]:
    """Gives the function that marks the rows of each kind in a partition of a stored column.

    Only the whole column tells whether its numbers are long enough to be searched, which of them
    pass a checksum by chance, and whether its web addresses name a code system.
    """
    long = any(column.each(lambda part: has_long_numbers(part.to_series())))
    candidates = cached(column, lambda _, part: Candidates(part.to_series(), shapes, long))

    def doubts(of: Callable[[int, pl.DataFrame], Candidates]) -> tuple[pl.DataFrame, bool]:
        return column.fold_numbered(
            lambda *part: of(*part).doubts(),
            lambda a, b: (_sampled(pl.concat([a[0], b[0]])), a[1] or b[1]),
        )

    sample, has_addresses = doubts(candidates)
    codes, others = _forms_of_codes(sample, shapes)
    if others:
        # Numbers that nobody issues fail too, which can decide a form that has few others.
        sample, _ = doubts(
            lambda _, part: Candidates(part.to_series(), shapes, long, unissued=True)
        )
        codes += _forms_of_codes(sample, shapes)[0]
    code_system = has_addresses and names_a_code_system(
        column.fold_numbered(
            lambda *part: _telling(candidates(*part).text), lambda *both: _telling(pl.concat(both))
        )
    )
    return lambda *part: candidates(*part).rows(codes, code_system)


def _sampled(doubtful: pl.DataFrame) -> pl.DataFrame:
    """Some distinct cells of each form, which are the same however the column is cut."""
    least = pl.col("hash").unique().bottom_k(_CELLS_A_FORM).max().over("form")
    return compact(doubtful.filter(pl.col("hash") <= least).unique(["form", "hash"]))


def _forms_of_codes(
    sample: pl.DataFrame, shapes: Sequence[Recognizer]
) -> tuple[list[int], list[int]]:
    """The forms of which most numbers fail, and the others of which some are valid.

    One long number in ten passes by chance, so a column of other codes has some that do.
    """
    if sample.is_empty():
        return [], []
    numbers = Candidates(sample["cell"].unique(), shapes, False, unissued=True).judged([])
    # The other readings of a true number fail by chance.
    numbers = numbers.filter(pl.col("valid") | ~overlaps(pl.col("valid")))
    numbers = numbers.join(sample, on=["form", "hash"], how="semi")
    distinct = numbers.unique(
        ["form", "valid", pl.coalesce("value", pl.col("hash").cast(pl.String))]
    )
    counts = distinct.group_by("form").agg(valid=pl.sum("valid"), failing=(~pl.col("valid")).sum())
    failing = pl.col("failing")
    are_codes = (failing >= 5) & (failing >= 2 * pl.col("valid"))
    codes, others = counts.filter(are_codes), counts.filter(~are_codes, pl.col("valid") > 0)
    return codes["form"].to_list(), others["form"].to_list()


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
    """The spans of `shapes` in the distinct values of some cells, before they are confirmed.

    Whole numbers are searched only if their column has `long` ones. Numbers can have a checksum,
    and no other shape.
    """

    def __init__(
        self, cells: pl.Series, shapes: Sequence[Recognizer], long: bool, *, unissued: bool = False
    ) -> None:
        self.text = _as_text(cells.alias(""), long)
        self._values, self._found = _values(self.text), pl.DataFrame()
        patterns = []
        if not cells.dtype.is_numeric():
            patterns = [*(shape for shape in shapes if shape.pattern), *HARMLESS]
            if len(self._values) >= _MANY_VALUES:
                self._values = may_hold(self._values, patterns)
        self._recognizers = [*patterns, *NUMBERS]
        if self._values.is_empty():
            return
        found = find_candidates(self._values, patterns, unissued=unissued)
        if found.height:
            # Each pattern that needs confirming is a form of its own.
            doubts = by_source([each.needs_confirming for each in self._recognizers], pl.Boolean)
            of_pattern = doubts & (pl.col("source") < len(patterns))
            form = pl.when(of_pattern).then(pl.col("source") + 1).otherwise("form")
            wanted = by_source([each in shapes for each in self._recognizers], pl.Boolean)
            self._found = found.with_columns(form=form, doubtful=doubts, wanted=wanted)

    def any(self) -> bool:
        return self._found.height > 0 and self._found["wanted"].any()

    def are_suspect(self) -> bool:
        """Whether any is valid, or there are too many to confirm them all."""
        return self.any() and (self._found.height > _CELLS_A_FORM or bool(self.rows([], False)))

    def doubts(self) -> tuple[pl.DataFrame, bool]:
        """A sample of the cells that may be valid by chance, and if there is a web address."""
        if not self.any():
            return pl.DataFrame(
                schema={"form": pl.UInt64, "hash": pl.UInt64, "cell": pl.String}
            ), False
        doubtful = self._found.filter("wanted", pl.col("form") != USUAL)
        sources = self._found["source"].unique()
        has_addresses = any(self._recognizers[source] is URL for source in sources)
        return _sampled(
            doubtful.select("form", hash=_of_row(self._values.hash()), cell=_of_row(self._values))
        ), has_addresses

    def judged(self, codes: list[int]) -> pl.DataFrame:
        """The candidates that need confirming and have none of the forms `codes`, in order."""
        doubtful = self._found.filter(
            "doubtful", ~pl.col("form").is_in(pl.Series(codes, dtype=pl.UInt64).implode())
        )
        doubtful = in_order(doubtful.with_columns(rank="source"))
        valid = confirm(doubtful, self._recognizers, pl.lit(True))
        return doubtful.with_columns(valid=valid, hash=_of_row(self._values.hash()))

    def rows(self, codes: list[int], code_system: bool) -> dict[str, pl.Series]:
        """Whether each row holds a kind, for the kinds that occur.

        Numbers of the forms `codes` do not count, nor do the web addresses of a `code_system`.
        """
        if not self.any():
            return {}
        valid = self.judged(codes).filter("valid")
        # The digits of an account or a card can be valid as something else by chance.
        for outer in (IBAN, CARD):
            is_outer = pl.col("source") == self._recognizers.index(outer)
            valid = valid.filter(is_outer | ~overlaps(is_outer))
        sure = pl.concat([self._found.filter(~pl.col("doubtful")), valid[self._found.columns]])
        guilty: dict[str, list[pl.Series]] = {}
        for (source,), spans in sure.filter("wanted").group_by("source"):
            if not ((shape := self._recognizers[source]) is URL and code_system):
                guilty.setdefault(shape.kind, []).append(self._values.gather(spans["row"].unique()))
        return {
            kind: self.text.cast(pl.String).is_in(pl.concat(guilty[kind]).implode())
            for kind in KINDS_IN_TEXT
            if kind in guilty
        }


def _of_row(cells: pl.Series) -> pl.Expr:
    return pl.lit(cells).gather(pl.col("row"))


def has_long_numbers(cells: pl.Series) -> bool:
    """The shortest card number has 12 digits."""
    whole = cells.dtype.is_integer() or cells.dtype.is_decimal()
    return bool(whole and (cells.max() or 0) >= 10**11)  # type: ignore[operator]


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
    """Every value that is not a fraction at least once, as String."""
    repeats = len(text) and repeats_much(text)
    distinct = distinct_values(text) if repeats else text
    values = distinct.cast(pl.String).alias("text")
    if values.head(9).str.contains(_FRACTION).any():
        return values.filter(~values.str.contains(_FRACTION))
    return values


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
