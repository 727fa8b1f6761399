"""Which values of a sensitive column count as different, and by which distance t is measured.

Every measure of diversity and closeness takes its codes from here. No released cell is changed.
"""

from collections.abc import Iterable, Mapping

import polars as pl

from tirai._base.arrays import Codes
from tirai._base.errors import InvalidType
from tirai._base.validate import require_column
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered
from tirai._columns.headings import is_code, words
from tirai._columns.text import infer_dtype, is_text
from tirai._engine.ops import distinct
from tirai._io.source import Source

Ordered = Iterable[str] | Mapping[str, bool] | None

# The code of a missing value.
NULL = 2**32 - 1

# In lower case, and without spaces or punctuation. "None" can be a real answer, and counting a
# value too few is the safe side.
_MISSING = words(
    "na nan nat null nil none unk unknown missing blank empty undefined unspecified unavailable "
    "nodata noanswer noresponse novalue notavailable notapplicable notknown notstated notgiven "
    "notrecorded notreported notspecified notprovided notanswered notasked notcollected "
    "refused withheld redacted dontknow donotknow prefernottosay prefernottoanswer "
    "declined declinedtoanswer declinedtostate refusedtoanswer nd nk dk notsure unsure nr "
    "notdisclosed undisclosed unrecorded unreported unstated unanswered notentered notdocumented "
    "notset notfound nonegiven nonerecorded noinfo noinformation noentry missingvalue missingdata "
    "datamissing datanotavailable unkn nullvalue natype tbd "
    "unbekannt keineangabe inconnu desconocido desconhecido sconosciuto onbekend tidakdiketahui"
)
# A database's dump writes \N, a spreadsheet its errors, and an old C library its NaNs.
_MISSING_MARKS = [
    *(r"\n", "#value", "#ref", "#div/0", "#num", "#name"),
    *("1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
]
# A mark is part of a short code, as in the blood group AB-, the grade A* and C#. So is a unit.
_FINAL_MARKS = r"^(\w{1,2}[-*#]+)[\p{P}--%]*$|[\p{P}--%]+$|^[\"'\p{Ps}\p{Pi}¡¿]+"


def code_sensitive(series: pl.Series, ordered: bool | None) -> tuple[Codes, bool]:
    """Numbers each cell by its value's rank, or as `NULL`, and says whether ranks are distances.

    Where `ordered` is `None`, the values decide.
    """
    if not is_text(series.dtype):
        present = _present(series)
        return ranks(present, NULL)[0], is_measured(present) if ordered is None else ordered
    found = factorize([series])
    values = series.gather(found.first_rows)
    keys = _folded(values)
    if ordered is not False:
        typed = _typed(values, keys)
        if ordered := ordered or _is_measured(typed):
            keys = _in_order(typed, keys)
    return ranks(keys, NULL)[0][found.group_ids], bool(ordered)


def is_missing(values: pl.Series) -> pl.Series:
    return (_folded(values) if is_text(values.dtype) else _present(values)).is_null()


def is_measured(values: pl.Series) -> bool:
    """Whether t uses ordered distance where nothing is declared: for dates, times and fractions.

    Whole numbers are as often codes, for which ordered distance would understate t. That holds
    for whole floats too, which is how pandas and spreadsheets keep integers.
    """
    return _is_measured(_typed(values, _folded(values)) if is_text(values.dtype) else values)


def declared_order(sensitive: Iterable[str], ordered: Ordered) -> dict[str, bool]:
    """What the argument `ordered` says of the sensitive columns. A list decides on all of them."""
    if ordered is None:
        return {}
    if not isinstance(ordered, Iterable):
        raise InvalidType("ordered takes the names of sensitive columns.")
    names, columns = [ordered] if isinstance(ordered, str) else list(ordered), list(sensitive)
    for name in names:
        require_column(name, columns)
    if isinstance(ordered, Mapping):
        return {name: bool(ordered[name]) for name in names}
    return {name: name in names for name in columns}


def ordered_columns(
    table: Source, sensitive: Iterable[str], declared: Mapping[str, bool | None]
) -> list[str]:
    """The columns whose t uses ordered distance. The table is read only if their values decide."""

    def is_ordered_column(name: str) -> bool:
        if (stated := declared.get(name)) is not None:
            return stated
        dtype = table.schema[name]
        if dtype.is_float() or dtype.is_decimal():
            return any(table.read([name]).each(lambda part: is_measured(part.to_series())))
        return is_measured(values_of(table, name)) if is_text(dtype) else dtype.is_temporal()

    return list(filter(is_ordered_column, sensitive))


def values_of(table: Source, name: str) -> pl.Series:
    """The distinct values of a column."""
    cells = table.read([name]).map(lambda part: part.to_series().to_frame("value"))
    return distinct(cells, ["value"])["value"].alias(name)


def _present(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Binary:
        return values.set(values.bin.size() == 0, None)
    return values.fill_nan(None) if values.dtype.is_float() else values


def _folded(values: pl.Series) -> pl.Series:
    """Text without its case, spacing, final punctuation and Unicode form, or null if missing."""
    text = values.cast(pl.String).alias("")
    if (text.str.len_bytes() != text.str.len_chars()).any():
        # Upper case comes first, as that is where ß meets ss. A Turkish İ leaves a dot behind.
        text = text.str.normalize("NFKC").str.to_uppercase().str.to_lowercase()
        text = text.str.replace_all("i\u0307", "i", literal=True).str.normalize("NFKC")
        text = text.str.replace_all(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]+", "")
        bare = text.str.replace_all(r"[\p{P}<>]+", "")
    else:
        text = text.str.to_lowercase().str.replace_all(r"[\x00-\x20\x7f]+", "")
        bare = text.str.replace_all(r"[!-#%-*,-/:-<>-@\[-\]_{}]+", "")
    marked = text.str.contains(r"\p{P}$|^[^\w]").arg_true()
    text = text.scatter(marked, text.gather(marked).str.replace_all(_FINAL_MARKS, "$1"))
    missing = bare.is_in(["", *_MISSING]) | text.is_in(_MISSING_MARKS)
    return _one_spelling_of_numbers(text.set(missing.fill_null(False), None)).alias(values.name)


def _one_spelling_of_numbers(text: pl.Series) -> pl.Series:
    """1, 1.0, +01 and 1e0 as 1. The digits are kept as text, since a float would round them."""
    at = text.str.contains(r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?$").arg_true()
    if at.is_empty():
        return text
    numbers = text.gather(at)
    if (powers := numbers.str.contains("e", literal=True)).any():
        numbers = numbers.cast(pl.Float64).cast(pl.String).zip_with(powers, numbers)
    pointed = numbers.str.contains(r"\.[0-9]*$")
    numbers = numbers.str.strip_chars_end("0").str.strip_suffix(".").zip_with(pointed, numbers)
    digits = numbers.str.strip_chars_start("+-0").replace("", "0")
    negative = numbers.str.starts_with("-") & (digits != "0")
    return text.scatter(at, ("-" + digits).zip_with(negative, digits))


def _typed(values: pl.Series, keys: pl.Series) -> pl.Series:
    """Text as the numbers or dates that it spells, apart from its missing values."""
    if isinstance(values.dtype, pl.Enum):
        return values
    present = values.cast(pl.String).str.strip_chars().set(keys.is_null(), None)
    return infer_dtype(present, strict=not is_code(values.name))


def _is_measured(typed: pl.Series) -> bool:
    if typed.dtype.is_integer() or not typed.dtype.is_numeric():
        return typed.dtype.is_temporal()
    if is_code(typed.name):
        return False
    numbers = typed.cast(pl.Float64)
    return any((each.floor() != each).any() for each in (numbers.head(999), numbers))


def _in_order(typed: pl.Series, keys: pl.Series) -> pl.Series:
    """A key for each value that sorts as the column's own order does."""
    if is_ordered(typed.dtype):
        return typed
    if isinstance(typed.dtype, pl.Enum):
        levels = pl.DataFrame({"key": keys, "level": typed.to_physical()})
        first = levels.select(pl.col("level").min().over("key")).to_series()
        return first.set(keys.is_null(), None)
    if (numbers := keys.cast(pl.Float64, strict=False)).null_count() == keys.null_count():
        return numbers
    from tirai.anonymity._hierarchy.automatic import warn_of_strays

    warn_of_strays(keys)
    return keys
