"""Spans in a table, whose other columns tell what each row's text may hold."""

import warnings
from collections.abc import Mapping

import polars as pl

from tirai._base.errors import InvalidType, MissingExtra
from tirai._base.files import FilePath
from tirai._base.validate import require_column
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text, to_text, unwrapped
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.identity._recognizers.analyzer import Analyzer, Texts, several
from tirai.identity._recognizers.model.entities import DEFAULT_MODEL, require_model
from tirai.identity._recognizers.own_values import STYLES, Known, known_kinds
from tirai.identity._scan.profile import sampled_rows
from tirai.identity._scan.roles import scan

KnownColumns = Texts | Mapping[str, str] | None


def find_spans(
    frame: Frame,
    column: str,
    *,
    model: FilePath | None = DEFAULT_MODEL,
    known: KnownColumns = None,
    kinds: Texts | None = None,
    patterns: Mapping[str, Texts] | None = None,
    lists: Mapping[str, Texts] | None = None,
    allow: Texts = (),
    regions: Texts | None = None,
    min_score: float = 0,
) -> pl.DataFrame:
    """Finds the place, kind and score of each identifier in a column of text.

    These are the spans that `redact` replaces. Some identifiers are always missed.

    Args:
        frame: A table, or the path of one.
        column: The name of a column of text.
        model: The model for names and places, as a name on Hugging Face or a folder. It needs the
            `text` extra. `None` leaves it out, and so misses most names.
        known: The columns whose values are looked for in their own row's text, or a dict of their
            kinds. By default, those that `scan` takes for names, addresses and numbers of people.
        kinds: The kinds to look for, such as "email". By default, all but "date" and "company".
        patterns: Regular expressions of your own, by the kind that they find.
        lists: Values of your own by kind, which are found as whole words in any case.
        allow: Values that are never a span, in any case.
        regions: The countries, such as "GB", whose phone numbers are found in any grouping.
        min_score: Spans with a lower score are left out.

    Returns:
        A frame of each span's `row`, `start`, `end`, `kind` and `score`, in order. Rows and
        characters count from 0, and `end` is the first character after the span. No two overlap.

    Raises:
        InvalidValue: A column, kind or region does not exist, or a pattern cannot be used.
        InvalidType: The column does not hold text.

    Examples:
        >>> notes = pl.DataFrame({"note": ["ok", "ask ana@example.org"]})
        >>> tirai.find_spans(notes, "note", model=None).rows()
        [(1, 4, 19, 'email', 0.9)]
    """
    if model is DEFAULT_MODEL:
        try:
            require_model(model)
        except MissingExtra as error:
            warnings.warn(f"Most names and places were not looked for. {error}", stacklevel=2)
            model = None
    analyzer = Analyzer(
        model=model,
        kinds=kinds,
        patterns=patterns,
        lists=lists,
        allow=allow,
        regions=regions,
        min_score=min_score,
    )
    table = collect(frame, lambda empty: require_column(column, empty.columns), asked=[column])
    require_column(column, table.columns)
    text = unwrapped(table.get_column(column))
    if not is_text(text.dtype) and text.dtype != pl.Null:
        raise InvalidType(f"Column {column!r} holds {text.dtype}, and find_spans takes text.")
    return analyzer.spans(text.alias(""), beside(own_columns(table, known), column))


def known_columns(sample: pl.DataFrame, kinds: Mapping[str, str] | None = None) -> dict[str, str]:
    """The columns worth looking for in text, with their `kinds`, which a scan gives by default."""
    flat = frame_from_series(c for c in sample if not c.dtype.is_nested() and c.dtype != pl.Object)
    if kinds is None:
        rows = sampled_rows(sample.height)
        some = frame_from_series(cells.alias("").gather(rows).alias(cells.name) for cells in flat)
        kinds = dict(scan(some).select("column", "kind").rows()) if flat.width else {}
    return {name: kinds[name] for name in flat.columns if kinds.get(name) in STYLES}


def own_columns(table: pl.DataFrame, known: KnownColumns) -> Known:
    """The columns that the argument `known` stands for."""
    if known is None:
        kinds = known_columns(table) if table.width > 1 else {}
    else:
        names = several("known", known)
        for name in names:
            require_column(name, table.columns)
            if table.schema[name].is_nested():
                raise InvalidType(f"known takes flat columns, and {name!r} is nested.")
        if isinstance(known, Mapping):
            kinds = known_kinds(known)
        else:
            found = known_columns(frame_from_series(map(table.get_column, dict.fromkeys(names))))
            kinds = {name: found.get(name) or _plain_kind(table.get_column(name)) for name in names}
    return [(kind, table.get_column(name)) for name, kind in kinds.items()]


def beside(known: Known, name: str) -> Known:
    """Those of the `known` columns that are not the text itself."""
    return [(kind, cells) for kind, cells in known if cells.name != name]


def _plain_kind(cells: pl.Series) -> str:
    has_digits = to_text(cells.alias("").drop_nulls().head(1000)).str.contains(r"\d")
    return "key" if 2 * has_digits.sum() > len(has_digits) else "name"
