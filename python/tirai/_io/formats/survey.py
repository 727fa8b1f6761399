"""The files of Stata, SPSS and SAS, through ReadStat. They are held in memory."""

import datetime as dt
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._base.optional import optional
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text, to_text
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.formats.opened import Opened, of_frame
from tirai._io.formats.text_file import ending_of
from tirai._io.options import Options

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_STORED: dict[str, pl.DataType] = {
    "string": pl.String(),
    "float": pl.Float64(),
    "double": pl.Float64(),
}
# Both programs keep numbers as floats, which hold every integer up to this.
_EXACT = 2**53
# The formats in which the three programs show a number as a time, without their widths.
_CLOCK = r"%-?tcHH[:MS.s]*|TOD|TIMEAMPM|(IS|[BE])8601TM"
_SPAN = r"D?TIME|HHMM"
_INSTANT = r"%-?tc.*|DATETIME|DATEAMPM|MDYAMPM|YMDHMS|DTDATE|(IS|[BE])8601D[TN]"
_DATE = r"%-?t?d.*|[AEJS]?DATE|WEEKDAT[EX]|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(IS|[BE])8601DA"
_DAY = 86_400_000


def open_file(path: Path, options: Options, private: bool) -> Opened:
    """A value that the file declares missing is null, and a labelled one is its label."""
    readstat = optional("pyreadstat", "survey")
    ending = ending_of(path)
    asked: dict[str, Any] = {} if options.encoding == "utf-8" else {"encoding": options.encoding}
    read = getattr(readstat, READERS[ending])
    try:
        table, described = read(
            path, output_format="polars", disable_datetime_conversion=True, **asked
        )
        labels, missing = described.variable_value_labels, {}
        if ending.endswith("sav"):
            terms = {"metadataonly": True, "user_missing": True, "output_format": "dict"}
            missing = read(path, **terms, **asked)[1].missing_ranges
        elif (catalog := path.with_suffix(".sas7bcat")).is_file() and ending == ".sas7bdat":
            formats = readstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
            labels = {
                name: formats.get(its, {}) for name, its in described.variable_to_label.items()
            }
    except (readstat.ReadstatError, readstat.PyreadstatError, ValueError, OverflowError):
        raise FileError(f"Cannot read {path}: it is not a whole {ending} file.") from None

    def column(cells: pl.Series) -> pl.Series:
        name = cells.name
        if cells.dtype == pl.Null:
            cells = cells.cast(_STORED.get(described.readstat_variable_types[name], pl.Int64()))
        if cells.dtype == pl.String:
            cells = cells.replace("", None)
        else:
            cells = _as_shown(cells, described.original_variable_types[name] or "", ending, private)
        own = _of_present_values(labels.get(name, {}), missing.get(name, []), cells.dtype)
        # One label, such as "90 or older", remarks on a quantity.
        if len(own) > 1:
            return _labelled(cells, own)
        is_whole = not private and cells.dtype.is_float() and _are_whole(cells).all()
        return cells.cast(pl.Int64) if is_whole else cells

    return of_frame(path, frame_from_series(map(column, table)))


def _as_shown(numbers: pl.Series, shown: str, ending: str, private: bool) -> pl.Series:
    """The dates or times that they stand for, if the format `shown` is one of those.

    The binding would fail on one value that is out of range, and read 25 hours as one o'clock.
    """
    kinds = (_CLOCK, _SPAN, _INSTANT, _DATE)
    if not (kind := next((k for k in kinds if re.fullmatch(rf"(?i)({k})[\d.]*", shown)), None)):
        return numbers
    is_spss = ending.endswith("sav")
    unit = _DAY if kind == _DATE and not is_spss else 1 if ending == ".dta" else 1000
    origin = dt.date(1582, 10, 14) if is_spss else dt.date(1960, 1, 1)
    first, last, unix = (
        (day - origin).days * _DAY for day in (dt.date.min, dt.date.max, dt.date(1970, 1, 1))
    )
    ticks = (pl.nth(0).cast(pl.Float64) * unit).round().cast(pl.Int64, strict=False)
    fitting = pl.when(ticks.is_between(first, last + _DAY - 1)).then(ticks)
    millis = numbers.to_frame().select(fitting).to_series().alias(numbers.name)
    if not private and millis.count() < numbers.count():
        raise InvalidValue(
            f"Column {numbers.name!r} has a date outside the years 1 to 9999. Correct it, or "
            "declare it missing."
        )
    if kind == _SPAN and not private and not millis.is_between(0, _DAY - 1).all():
        return (millis * 1000).cast(pl.Duration("us"))
    if kind in (_CLOCK, _SPAN):
        return (millis % _DAY * 10**6).cast(pl.Time)
    instants = ((millis - unix) * 1000).cast(pl.Datetime("us"))
    return instants.dt.date() if kind == _DATE else instants


def _of_present_values(
    labels: Mapping[Any, str], missing: list[dict[str, Any]], dtype: pl.DataType
) -> dict[Any, str]:
    """Stata and SAS name the missing values of numbers by letters, and SPSS gives ranges."""
    if dtype.is_temporal():
        return {}
    return {
        code: label
        for code, label in labels.items()
        if isinstance(code, str) == (dtype == pl.String)
        and not any(each["lo"] <= code <= each["hi"] for each in missing)
    }


def _labelled(cells: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
    """A value without a label is spelled out."""
    if cells.dtype != pl.String:
        cells, labels = cells.cast(pl.Float64), {float(code): labels[code] for code in labels}
    spelled = cells if cells.dtype == pl.String else to_text(cells).str.strip_suffix(".0")
    found = cells.replace_strict(labels, default=None, return_dtype=pl.String)
    return found.fill_null(spelled).cast(pl.Categorical)


def _are_whole(numbers: pl.Series) -> pl.Series:
    return (numbers == numbers.round()) & (numbers.abs() < _EXACT)


def require_names(names: list[str], ending: str) -> None:
    """ReadStat knows the rules, so each name is tried in a file of its own."""
    with tempfile.TemporaryDirectory(prefix="tirai-") as folder:
        for name in names:
            try:
                write(from_frame(pl.DataFrame({name: [0]})), Path(folder, f"trial{ending}"))
            except OSError:
                raise InvalidValue(
                    f"A {ending} file cannot have a column called {name!r}. Its names are short, "
                    "start with a letter, and hold no space or reserved word. Rename the column, "
                    "or write .parquet."
                ) from None


def write(parts: PartitionedTable, path: Path) -> None:
    """Categories are written as codes from 1, with labels."""
    readstat, table = optional("pyreadstat", "survey"), parts.collect()
    labels: dict[str, dict[int, str]] = {}

    def storable(cells: pl.Series) -> pl.Series:
        dtype = cells.dtype
        if is_text(dtype) and dtype != pl.String:
            present = cells.drop_nulls().unique().sort().cast(pl.String)
            # Longer labels are cut off, and one label alone is not read back.
            if len(present) > 1 and (present.str.len_bytes() <= 120).all():
                labels[cells.name] = dict(enumerate(present, 1))
                codes = pl.Series(range(1, len(present) + 1), dtype=pl.Int32)
                return cells.cast(pl.String).replace_strict(present, codes, default=None)
        if dtype.is_integer() and (cells.cast(pl.Float64).abs() < _EXACT).all():
            return cells.cast(
                pl.Int32 if (cells.cast(pl.Float64).abs() < 2e9).all() else pl.Float64
            )
        if dtype.is_float() and cells.is_finite().all():
            return cells.cast(pl.Float64)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone is None:
            return cells if cells.dt.round("1ms").equals(cells) else to_text(cells)
        return cells if dtype in (pl.Date, pl.Boolean) else to_text(cells)

    # Missing text is empty in both programs, and the binding fails on a null beside long text.
    table = frame_from_series(map(storable, table)).with_columns(pl.col(pl.String).fill_null(""))
    try:
        writer = readstat.write_dta if path.suffix.lower() == ".dta" else readstat.write_sav
        writer(table, path, variable_value_labels=labels)
    except (readstat.ReadstatError, readstat.PyreadstatError) as error:
        # ReadStat's own errors are fixed sentences, and the binding's may quote a cell.
        cause = error if isinstance(error, readstat.ReadstatError) else "a column does not fit it"
        raise OSError(str(cause)) from None
