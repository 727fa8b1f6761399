"""Redaction: each identifier inside text gives way to a tag or a fake value."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import check_choice, require_column
from tirai._columns.frames import frame_from_series, map_dtype
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text, to_text
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.identity._fake.in_text import SpanFakes
from tirai.identity._operators.columns import replaced
from tirai.identity._recognizers.analyzer import Analyzer, Texts, readable, several
from tirai.identity._recognizers.model.entities import DEFAULT_MODEL
from tirai.identity._recognizers.own_values import Known, known_kinds
from tirai.identity._recognizers.spans import excerpts, for_core, places, text_from_core
from tirai.identity._spans import KnownColumns, beside, own_columns

_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# The outer form of a JSON text.
JSON = rf'(?s)^\s*(?:[\[{{"].*[\]}}"]|{_NUMBER}|true|false|null)\s*$'


def redact(
    frame: Frame,
    columns: Texts,
    *,
    using: Literal["tag", "fake"] = "tag",
    key: bytes | None = None,
    domain: str | None = None,
    locale: str = "en_US",
    model: FilePath | None = DEFAULT_MODEL,
    known: KnownColumns = None,
    kinds: Texts | None = None,
    patterns: Mapping[str, Texts] | None = None,
    lists: Mapping[str, Texts] | None = None,
    allow: Texts = (),
    regions: Texts | None = None,
    min_score: float = 0,
) -> pl.DataFrame:
    """Replaces each identifier inside text, and leaves every other character as it was.

    It reaches into lists, structs, maps and JSON text, which stays valid. Some identifiers are
    always missed, so redacted text is still personal data.

    Args:
        frame: A table, or the path of one.
        columns: The names of the columns to redact.
        using: "tag" writes the kind, as in `<EMAIL>`. "fake" writes a value as `fake` does.
        key: The secret key of the fake values.
        domain: What the fake values are for, as in `fake`.
        locale: The language and country of the fake values.
        model: The model for names and places, as a name on Hugging Face or a folder. It needs the
            `text` extra. `None` asks for patterns alone, which miss most names.
        known: The columns whose values are looked for in their own row's text, or a dict of their
            kinds. By default, those that `scan` takes for names, addresses and numbers of people.
        kinds: The kinds to replace, such as "email". By default, all but "date" and "company".
        patterns: Regular expressions of your own, by the kind that they find.
        lists: Values of your own by kind, which are found as whole words in any case.
        allow: Values that are never replaced, in any case.
        regions: The countries, such as "GB", whose phone numbers are found in any grouping.
        min_score: Spans with a lower score are left as they are.

    Returns:
        The table, with those columns redacted. Its other columns are as they were.

    Raises:
        MissingExtra: The `text` extra is not installed, and `model` is not `None`.
        InvalidValue: A column, kind or region does not exist, or a pattern cannot be used.
        InvalidType: A column holds no text, or holds bytes.

    Examples:
        >>> notes = pl.DataFrame({"name": ["Ana Lima"], "note": ["LIMA wrote from a@example.org"]})
        >>> tirai.redact(notes, "note", model=None)["note"].item()
        '<NAME> wrote from <EMAIL>'
    """
    analyzer = Analyzer(
        model=model,
        kinds=kinds,
        patterns=patterns,
        lists=lists,
        allow=allow,
        regions=regions,
        min_score=min_score,
    )
    redactor = Redactor(analyzer, using=using, key=key, domain=domain, locale=locale)
    if not (names := several("columns", columns)):
        raise InvalidValue("columns must name at least one column to redact.")

    def texts_of(table: pl.DataFrame) -> list[pl.Series]:
        for name in names:
            require_column(name, table.columns)
            redacted_dtype(table.schema[name], name)
        return [table.get_column(name) for name in dict.fromkeys(names)]

    table = collect(frame, texts_of, asked=[names])
    texts = texts_of(table)
    own = own_columns(table, known)
    return replaced(table, (redactor(cells, beside(own, cells.name)) for cells in texts))


def redacted_dtype(dtype: pl.DataType, name: str) -> pl.DataType:
    """The type of a redacted column. Raises for one that cannot be redacted."""
    if isinstance(dtype, pl.BaseExtension):
        return redacted_dtype(dtype.ext_storage(), name)  # type: ignore[arg-type]
    if not (is_text(dtype) or dtype.is_nested() or dtype == pl.Null):
        raise InvalidType(f"Column {name!r} holds {dtype}, and redact takes text or nested values.")

    def of_leaf(leaf: pl.DataType) -> pl.DataType:
        if leaf in (pl.Binary, pl.Object):
            raise InvalidType(f"Column {name!r} holds bytes or objects. Cast them to text first.")
        return pl.String() if is_text(leaf) else leaf

    return map_dtype(dtype, of_leaf)


class Redactor:
    """The function from a column, and the `known` columns beside it, to the redacted column."""

    def __init__(
        self,
        analyzer: Analyzer,
        *,
        using: str = "tag",
        key: bytes | None = None,
        domain: str | None = None,
        locale: str = "en_US",
    ) -> None:
        self._analyzer = analyzer
        self._fakes: SpanFakes | None = None
        if check_choice("using", using, ("tag", "fake")) == "fake":
            if key is None or domain is None:
                raise InvalidValue('using="fake" needs key= and domain=, as tirai.fake does.')
            self._fakes = SpanFakes(key=key, domain=domain, locale=locale)
        elif key is not None or domain is not None:
            raise InvalidValue('key= and domain= are for fake values. Add using="fake".')

    def __call__(self, cells: pl.Series, known: Known = ()) -> pl.Series:
        redacted_dtype(cells.dtype, cells.name)
        redacted = self._any(cells.alias(""), known, None)
        # Values under a null list or struct are out of sight, and were not searched.
        return (compact(redacted) if cells.dtype.is_nested() else redacted).alias(cells.name)

    def expression(self, cells: pl.Expr, known: Mapping[str, str]) -> pl.Expr:
        """Takes the names of the `known` columns, with their kinds."""
        kinds = known_kinds(known)
        return pl.map_batches(
            [cells, *map(pl.col, kinds)],
            lambda given: self(given[0], list(zip(kinds.values(), given[1:], strict=True))),
            is_elementwise=True,
        )

    def _any(self, cells: pl.Series, known: Known, labels: pl.Series | None) -> pl.Series:
        dtype = cells.dtype
        if isinstance(dtype, pl.BaseExtension):
            return self._any(cells.ext.storage(), known, labels)
        if is_text(dtype):
            return self._text(cells.cast(pl.String).rechunk(), known, labels)
        if isinstance(dtype, pl.Struct):
            return self._struct(cells, known)
        if isinstance(dtype, pl.Array):
            lists = self._any(cells.arr.to_list(), known, labels)
            return lists.list.to_array(dtype.size)
        if isinstance(dtype, pl.List | pl.Map):
            return self._items(cells, known, labels)
        if dtype.is_numeric() or dtype in (pl.Date, pl.Datetime):
            return self._values(cells, known, labels)
        return cells

    def _text(self, text: pl.Series, known: Known, labels: pl.Series | None) -> pl.Series:
        searched = readable(text)
        spans = self._analyzer.search(searched, known, labels=labels)
        kinds = spans["kind"].unique().cast(pl.String)
        new = spans["kind"].cast(pl.Enum(kinds)).to_physical()
        new = ("<" + kinds.str.to_uppercase() + ">").gather(new)
        if self._fakes and spans.height:
            new = self._fakes(excerpts(searched, spans), spans, known, new)
        redacted = _core.replace_spans(for_core(text), places(spans), for_core(new))
        return _numbers_as_json(text, text_from_core(redacted))

    def _values(self, cells: pl.Series, known: Known, labels: pl.Series | None) -> pl.Series:
        """A number or a date has no room for a tag, so one that is an identifier becomes null."""
        labels = pl.repeat("", len(cells), eager=True) if labels is None else labels
        rows = pl.int_range(len(cells), dtype=pl.UInt32, eager=True)
        if cells.dtype.is_float():
            # A fraction can only be a coordinate, which its label tells.
            rows = ((cells % 1 == 0) | labels.str.contains("(?i)lat|lon|lng")).arg_true()
        text = cells.gather(rows).cast(pl.String).str.replace(r"\.0+$", "")
        known = [(kind, values.gather(rows)) for kind, values in known]
        found = rows.gather(self._analyzer.identifying(text, known, labels.gather(rows)))
        # To gather leaves no value behind under a null.
        every = pl.int_range(len(cells), dtype=pl.UInt32, eager=True)
        return cells.gather(every.scatter(found, None))

    def _struct(self, cells: pl.Series, known: Known) -> pl.Series:
        fields = [
            self._any(field.alias(""), known, pl.repeat(field.name, len(cells), eager=True)).alias(
                field.name
            )
            for field in cells.struct.unnest()
        ]
        if not fields:
            return cells
        whole = frame_from_series(fields).to_struct()
        return pl.select(pl.when(cells.is_not_null()).then(whole)).to_series()

    def _items(self, cells: pl.Series, known: Known, labels: pl.Series | None) -> pl.Series:
        """Lists and maps."""
        is_map = isinstance(cells.dtype, pl.Map)
        lists = cells.map.entries() if is_map else cells
        items = lists.to_frame("item").with_row_index("row")
        items = items.explode("item", empty_as_null=False, keep_nulls=False)
        rows, old = items["row"], items["item"].alias("")
        known = [(kind, values.gather(rows)) for kind, values in known]
        if is_map:
            new = self._entries(old, rows, known)
        else:
            new = self._any(old, known, None if labels is None else labels.gather(rows))
        filled = (
            items.with_columns(item=new).group_by("row", maintain_order=True).agg("item")["item"]
        )
        filled = filled.append(pl.Series([[]], dtype=filled.dtype))
        length = pl.lit(lists.list.len())
        place = (
            pl.when(length > 0)
            .then((length > 0).cum_sum() - 1)
            .when(length == 0)
            .then(len(filled) - 1)
        )
        lists = filled.gather(pl.select(place).to_series())
        return lists.list.to_map() if is_map else lists

    def _entries(self, entries: pl.Series, rows: pl.Series, known: Known) -> pl.Series:
        keys, values = (field.alias("") for field in entries.struct.unnest())
        new_keys = self._any(keys, known, None)
        if not is_text(keys.dtype):
            if not new_keys.equals(keys.cast(new_keys.dtype)):
                raise InvalidValue(
                    "The keys of a map hold identifiers, and only keys of text can be redacted. "
                    "Turn the map into a list of its entries with .map.entries()."
                )
            labels = None if keys.dtype.is_nested() else to_text(keys)
            new_values = self._any(values, known, labels)
            return pl.DataFrame({"key": new_keys, "value": new_values}).to_struct()
        pairs = pl.DataFrame(
            {
                "row": rows,
                "key": new_keys,
                "value": self._any(values, known, keys.cast(pl.String)),
            }
        )
        # A map keeps one of two equal keys, so those that were distinct are numbered.
        number = pl.int_range(1, pl.len() + 1).over("row", "key")
        key = pl.when(number > 1).then(pl.format("{} {}", "key", number)).otherwise("key")
        return pairs.select(pl.struct(key=key, value="value")).to_series()


def _numbers_as_json(text: pl.Series, redacted: pl.Series) -> pl.Series:
    """Among cells that are all JSON, a bare number that has got a tag becomes a string."""
    is_number = text.str.contains(rf"^\s*{_NUMBER}\s*$")
    is_among_json = is_number.any() and text.str.contains(r"^\s*[\[{]").any()
    if not (is_among_json and text.str.contains(JSON).all()):
        return redacted
    rows = (is_number & ~redacted.str.contains(JSON)).arg_true()
    return redacted.scatter(rows, '"' + redacted.gather(rows).str.strip_chars() + '"')
