"""How a file is written. Each option is a flag of every command, and a key of a policy.

Numbers and dates are rewritten from the spelling that is declared to the plain one. Each cell is
rewritten on its own and no rewriting can raise, so tables that differ in one row still do. The
checks for a spelling that is left open are apart, and not for DP.
"""

import datetime as dt
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.redaction import POLARS_ERRORS
from tirai._base.validate import check_choice, check_int
from tirai._base.wording import option, option_name
from tirai._columns.codes import by_value
from tirai._columns.dates import (
    SAMPLE,
    SERIAL,
    as_iso,
    has_short_year,
    instants,
    names_dates,
    plain_dates,
)
from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern, refuse
from tirai._columns.frames import frame_from_series
from tirai._columns.headings import TERMS, read_heading
from tirai._columns.text import is_text

CENTURY_HINT = f"Give the earliest year that they can mean, such as {option(first_year=1930)}."


@dataclass(frozen=True, kw_only=True)
class Options:
    separator: str | None = None
    quote: str = '"'
    encoding: str = "utf-8"
    skip_lines: int = 0
    header: bool = False
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    null: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    date_format: tuple[str, ...] = ()
    first_year: int | None = None

    def __post_init__(self) -> None:
        for name in ("null", "date_format"):
            given = getattr(self, name)
            listed = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(each, str) for each in listed):
                raise InvalidType(f"{name} must be text, or a list of texts.")
            object.__setattr__(self, name, listed)
        if not all(isinstance(each, str | None) for each in (self.table, self.query)):
            raise InvalidType("table and query must be text.")
        if self.table is not None and self.query is not None:
            raise _must("table", f"be left out if there is a {option_name('query')}")
        if self.separator == "\\t":
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _is_mark(self.separator):
            raise _must("separator", f"be one character, not {self.separator!r}")
        if self.quote == self.separator or not (self.quote == "" or _is_mark(self.quote)):
            raise _must("quote", "be one character other than the separator, or ''")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise _must(
                "encoding", f"be a name such as cp1252 or utf-16, not {self.encoding!r}"
            ) from None
        check_int(option_name("skip_lines"), self.skip_lines, 0)
        if self.decimal is not None:
            check_choice(option_name("decimal"), self.decimal, (".", ","))
        if self.thousands is not None:
            check_choice(option_name("thousands"), self.thousands, (",", ".", " ", "'"))
            if self.thousands == (self.decimal or "."):
                raise _must("thousands", f"differ from {option_name('decimal')}, by default '.'")
        check_date_formats(self.date_format)
        if self.first_year is not None:
            check_int(option_name("first_year"), self.first_year, 1000, 9900)

    @property
    def leaves_century_open(self) -> bool:
        """Whether a date format has a two-digit year, and `first_year` does not say its century."""
        return self.first_year is None and any(map(has_short_year, self.date_format))

    @property
    def points_may_group(self) -> bool:
        """Whether nothing that is said of the file rules out that its 1.234 means 1234."""
        return self.decimal != "." and not self.thousands

    def may_normalize(self, private: bool) -> bool:
        """Whether `normalized` could rewrite or refuse any column."""
        rewrites = self.date_format or self.thousands or self.decimal == ","
        return bool(rewrites) or (self._leaves_points_open and not private)

    def normalized(
        self, table: pl.DataFrame, names: Collection[str], *, private: bool = False
    ) -> pl.DataFrame:
        """Rewrites the numbers and dates of the columns `names`, which a job uses as such.

        Unless `private`, it refuses a column whose century or decimal mark the options leave open.
        """

        def normalize(cells: pl.Series) -> pl.Series:
            if cells.name not in names or cells.dtype not in (pl.String, pl.Categorical):
                return cells
            text = cells.cast(pl.String)
            if self.leaves_century_open and not private:
                require_one_century(text, self.date_format)
            if self._leaves_points_open and not private:
                refuse_unclear_points(text)
            return self.plain(text).cast(cells.dtype)

        if not (names and self.may_normalize(private)):
            return table
        return frame_from_series(map(normalize, table))

    def plain(self, text: pl.Series) -> pl.Series:
        """Rewrites each cell that fits the options to 1234.5 or 2024-12-31. It cannot raise."""
        # Any number could pass for a spreadsheet's date, so the column's name must say so too.
        if formats := [f for f in self.date_format if f != SERIAL or names_dates(text.name)]:
            text = by_value(text, partial(plain_dates, formats=formats, first_year=self.first_year))
        plain, cells = text.to_frame("cells"), pl.col("cells")
        if (thousands := self.thousands) or self.decimal == ",":
            decimal = self.decimal or "."
            is_number = cells.str.contains(f"^{number_pattern(decimal, thousands)}$")
            bare = cells.str.replace_all(GROUP_MARKS[thousands], "") if thousands else cells
            number = bare.str.replace(decimal, ".", literal=True)
            plain = plain.select(cells=pl.when(is_number).then(number).otherwise(cells))
        return plain.to_series().alias(text.name)

    def with_nulls(self, table: pl.DataFrame) -> pl.DataFrame:
        """Reads the texts of `null` as null, in every column of text."""

        def without_texts(cells: pl.Series) -> pl.Series:
            if not is_text(cells.dtype):
                return cells
            meant = cells.alias("").cast(pl.String).is_in(list(self.null)).fill_null(False)
            return cells.zip_with(~meant, cells.clear(1)) if meant.any() else cells

        return frame_from_series(map(without_texts, table)) if self.null else table

    @property
    def _leaves_points_open(self) -> bool:
        """Whether 1.234 could mean 1234. Semicolons mostly go with a decimal comma."""
        return self.points_may_group and (self.decimal == "," or self.separator == ";")


@dataclass(frozen=True)
class Input(Options):
    """A file, folder, pattern, cloud URI or database to read, where the path leaves doubt.

    It can stand wherever a frame can. Each option overrules what tirai would find by itself.

    Args:
        path: Where the table is.
        separator: The character between the cells of a CSV. By default the header shows it.
        quote: The character around a cell of a CSV, or `""` to read quotes as text.
        encoding: That of a file of text, unless it is UTF-8 or has a byte-order mark.
        skip_lines: The number of lines above the header.
        header: Whether the first line is the header and every other a row, whatever they look like.
        sheet: The one to read, of a workbook that has several.
        table: The table or view to read, of a database that has several.
        query: The `SELECT` whose result to read from a database.
        null: The texts that mean null, such as `"NA"`.
        decimal: The decimal mark, `"."` or `","`.
        thousands: The mark between thousands.
        date_format: One or more spellings of dates, such as `"%d/%m/%Y"`, or `"excel"` for 45657.
        first_year: Two-digit years lie in the hundred years from this one.

    Raises:
        InvalidValue: An option cannot be used, or two contradict each other.

    Examples:
        >>> pl.DataFrame({"ward": ["A", "NA", "?"], "age": 30}).write_csv("wards.csv")
        >>> tirai.class_sizes(tirai.Input("wards.csv", null=["NA", "?"]), "ward").to_list()
        [1, 2, 2]
    """

    path: FilePath

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def _must(name: str, what: str) -> InvalidValue:
    return InvalidValue(f"{option_name(name)} must {what}.")


def _is_mark(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in "\r\n"


def require_one_century(cells: pl.Series, formats: Sequence[str]) -> None:
    """Refuses two-digit years that may be of another century than the one from 1970.

    Unlike the rewriting, this depends on the cells, so no DP call may use it.
    """
    dates = [instants(pl.nth(0), shape).dt.date() for shape in formats if has_short_year(shape)]
    latest = cells.unique().to_frame().select(pl.max_horizontal(dates).max()).item()
    if latest is None:
        return
    births = TERMS["birth_date"]
    if latest > dt.date.today():
        doubt = "some would be in the future"
    elif latest.year >= 2000 and read_heading(cells.name).terms & (births.sure | births.likely):
        doubt = "a child's birth may be a centenarian's"
    else:
        return
    raise InvalidValue(
        f"Column {cells.name!r} has two-digit years, and as 1970 to 2069 {doubt}. {CENTURY_HINT}"
    )


def refuse_unclear_points(cells: pl.Series) -> None:
    """Refuses numbers whose every point may stand between thousands. It depends on the cells."""
    pointed = cells.filter(cells.str.contains(r"^[-+]?\d*\.[\d.]+$"))
    if len(pointed) and matches(pointed, r"[-+]?[1-9]\d{0,2}(\.\d{3})+").all():
        refuse(
            cells,
            "is in a file with semicolons or decimal commas, where 1.234 may mean 1234",
            {"decimal": "."},
            {"decimal": ",", "thousands": "."},
        )


def check_date_formats(formats: Sequence[str]) -> None:
    formats = [shape for shape in formats if shape != SERIAL]
    for shape in formats:
        if not (read := _read_back(shape, shape)) or not SAMPLE.isoformat().startswith(read[:13]):
            raise InvalidValue(
                f"{option_name('date_format')} needs a year, a month and a day, as in '%d/%m/%Y', "
                f"not {shape!r}."
            )
    for shape, other in permutations(formats, 2):
        if (read := _read_back(shape, other)) and not read.startswith(str(SAMPLE.date())):
            raise InvalidValue(f"{shape!r} and {other!r} read one text as two days. Pass only one.")


def _read_back(written: str, read: str) -> str | None:
    with suppress(*POLARS_ERRORS):
        spelt = pl.Series([SAMPLE]).dt.strftime(written.replace("%#z", "%z"))
        return pl.select(as_iso(pl.lit(spelt), read)).item() or None
    return None
