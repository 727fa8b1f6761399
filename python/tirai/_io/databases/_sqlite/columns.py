"""SQLite's columns. A declared type only says what is usual: any cell can be of any class."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from tirai._io.databases.catalogue import Column, Kind, Reading, quoted

# The first that a declared type matches. The ones that SQLite itself knows are in its own order.
_KINDS: dict[str, Kind] = {
    "BOOL": "boolean",
    "INTERVAL|POINT": "other",
    "INT": "integer",
    "UUID|GUID": "uuid",
    "JSON": "json",
    "DEC|NUM|MONEY": "decimal",
    "DATETIME|TIMESTAMP": "timestamp",
    "DATE": "date",
    "TIME": "time",
    "CHAR|CLOB|TEXT|STRING": "text",
    "BLOB|BINARY|BYTEA": "binary",
    "REAL|FLOA|DOUB": "float",
}
# What a column holds if its declared type does not say.
_HELD: dict[object, Kind] = {pl.Int64: "integer", pl.Float64: "float", pl.Binary: "binary"}
_TAGGED = re.compile(
    r"(?s)X'(?P<blob>(?:[\dA-F]{2})*)'|'(?P<text>(?:[^']|'')*)'"
    r"|(?P<integer>0|-?[1-9]\d{0,18})|(?P<real>-?\d+\.\d+(?:e[-+]\d+)?|-?Inf)"
)
# A float holds every decimal of this many digits.
FLOAT_DIGITS = 15


def column_of(name: str, declared: str, private: bool, exact: bool, **facts: Any) -> Column:
    words = declared.upper()
    kinds = (kind for pattern, kind in _KINDS.items() if re.search(pattern, words))
    kind: Kind = next(kinds, "other")
    sizes = [int(size) for size in re.findall(r"[(,]\s*(\d+)", words)]
    length = sizes[0] if sizes and kind == "text" else None
    readings = tuple(_readings(quoted(name), words, kind, sizes, private, exact))
    return Column(name, declared, words.lower(), kind, readings, length=length, **facts)


def kind_held(column: Column) -> Kind:
    """For a column whose declared type says nothing, the kind of the cells that it has."""
    if column.kind != "other" or column.readings[0].tagged:
        return column.kind
    return _HELD.get(column.dtype.base_type(), "text")


def _readings(
    x: str, declared: str, kind: Kind, sizes: list[int], private: bool, exact: bool
) -> Iterator[Reading]:
    def unless(*classes: str) -> str:
        return f"typeof({x}) NOT IN ('null', {', '.join(map(repr, classes))})"

    keeps_class = declared in ("", "ANY") or "BLOB" in declared
    text, blob = Reading(pl.String(), x, unless("text")), Reading(pl.Binary(), x, unless("blob"))
    integer = Reading(pl.Int64(), x, unless("integer"))
    # A numeric column turns 2.0 back into 2 when it is loaded. One without a type does not.
    too_large = f"typeof({x}) = 'integer' AND {x} NOT BETWEEN -{2**53} AND {2**53}"
    classes = unless("real") if exact and keeps_class else unless("real", "integer")
    real = Reading(pl.Float64(), x, classes if private else f"{classes} OR {too_large}")
    no_date = f"{x} NOT NULL AND date(substr({x}, 1, 10), '+0 days') IS NOT substr({x}, 1, 10)"
    if kind == "boolean":
        yield Reading(pl.Boolean(), x, f"{unless('integer')} OR {x} NOT IN (0, 1)")
    elif kind == "integer":
        yield integer
    elif kind == "decimal" and sizes and 0 < sizes[0] <= 38 and sizes[-1] <= sizes[0]:
        yield _decimal(x, declared, sizes[0], sum(sizes[1:2]), private)
    elif kind == "float" or (kind == "decimal" and private):
        yield real
    elif kind == "date" and private:
        yield Reading(pl.Date(), f"substr({x}, 1, 10)", unless("text"))
    elif kind == "date":
        yield Reading(pl.Date(), x, f"{unless('text')} OR {no_date} OR length({x}) <> 10")
    elif kind == "timestamp" and private:
        zone = "UTC" if re.search("TZ|WITH TIME ZONE", declared) else None
        # SQLite can apply an offset, but would round to milliseconds.
        in_utc = f"CASE WHEN substr({x}, 11) GLOB '*[-+Z]*' AND {x} NOT GLOB '*+00:00' THEN "
        in_utc += f"strftime('%Y-%m-%d %H:%M:%f', {x}) ELSE replace({x}, '+00:00', '') END"
        yield Reading(pl.Datetime("us", zone), in_utc + " || 'Z'" * bool(zone), unless("text"))
    elif kind == "timestamp" and not exact:
        yield from _timestamps(x, f"{unless('text')} OR {no_date}")
    elif kind == "binary":
        yield blob
    if private:
        spelled = f"CASE typeof({x}) WHEN 'blob' THEN quote({x}) ELSE CAST({x} AS TEXT) END"
        yield Reading(pl.String(), spelled)
        return
    yield from (
        [integer, real, text, blob]
        if kind in ("integer", "decimal")
        else [text, integer, real, blob]
    )
    # Text is quoted where it would pass for a cell of another class.
    unclear = f"{x} GLOB '''*' OR {x} GLOB 'X''*'"
    if not is_text_type(declared):
        unclear += f" OR {x} GLOB '*Inf' OR {x} GLOB '[-0-9]*' AND {x} NOT GLOB '*[^-+.e0-9]*'"
    is_plain = f"typeof({x}) = 'null' OR typeof({x}) = 'text' AND NOT ({unclear if exact else 0})"
    yield Reading(pl.String(), f"CASE WHEN {is_plain} THEN {x} ELSE quote({x}) END", tagged=True)


def _decimal(x: str, declared: str, digits: int, scale: int, private: bool) -> Reading:
    dtype = pl.Decimal(digits, scale)
    if is_text_type(declared):
        whole = f"instr(ltrim({x}, '-') || '.', '.') - 1"
        fraction = f"length(ltrim({x}, '-')) - {whole} - 3"
        misfit = f"typeof({x}) NOT IN ('null', 'text') OR {x} GLOB '?*[^.0-9]*'"
        misfit += f" OR {x} GLOB '*.*.*' OR {x} NOT GLOB '*[0-9]' OR {x} GLOB '[^-0-9]*'"
        sizes = f"{whole} > {max(digits - scale, 1)} OR {fraction} > {scale}"
        return Reading(dtype, x, f"{misfit} OR {sizes}")
    bound = 10 ** max(min(digits, FLOAT_DIGITS) - scale, 0)
    spelled = f"CASE WHEN {x} NOT NULL THEN printf('%.{scale}f', {x}) END"
    misfit = f"typeof({x}) IN ('text', 'blob') OR {x} <= -{bound} OR {x} >= {bound}"
    return Reading(dtype, spelled, misfit if private else f"{misfit} OR round({x}, {scale}) <> {x}")


def _timestamps(x: str, no_date: str) -> Iterator[Reading]:
    """ISO 8601 to the microsecond, in which no cell has an offset, or every cell has one."""
    clock = f"substr({x}, 11)"
    unread = f"{x} NOT NULL AND datetime({x}) IS NULL OR {clock} GLOB '*.{'[0-9]' * 7}*'"
    unread += f" OR {clock} <> '' AND {clock} NOT GLOB '[ T][0-2]*' OR {clock} GLOB '?*[ z]*'"
    unread += f" OR {clock} GLOB '?24*'"
    zoned = f"{clock} GLOB '*[-+Z]*'"
    yield Reading(pl.Datetime("us"), x, f"{no_date} OR {unread} OR {zoned}")
    yield Reading(pl.Datetime("us", "UTC"), x, f"{no_date} OR {unread} OR NOT {zoned}")


def is_text_type(declared: str) -> bool:
    """Whether SQLite stores a number that is put in such a column as text."""
    return "INT" not in declared and re.search("CHAR|CLOB|TEXT", declared) is not None


def untagged(cell: str | None, numbers: bool) -> object:
    """The value that a cell of a mixed column spells. Any other text stays as it is."""
    if cell is None or not (found := _TAGGED.fullmatch(cell)):
        return cell
    if found["blob"] is not None:
        return bytes.fromhex(found["blob"])
    if found["text"] is not None:
        return found["text"].replace("''", "'")
    if numbers and found["real"]:
        return float(cell)
    return int(cell) if numbers and -(2**63) <= int(cell) < 2**63 else cell


def stored(cells: pl.Series, column: Column) -> list[Any]:
    """The values to bind for a column."""
    dtype, keeps_text = cells.dtype, is_text_type(column.sql_type.upper())
    if dtype == pl.String and column.readings and column.readings[0].tagged:
        return [untagged(cell, not keeps_text) for cell in cells.to_list()]
    if isinstance(dtype, pl.Datetime):
        cells = cells.dt.convert_time_zone("UTC") if dtype.time_zone else cells
        cells = cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("+00:00" if dtype.time_zone else ""))
    elif dtype == pl.Time:
        cells = cells.dt.to_string("%H:%M:%S%.f")
    elif dtype.is_temporal():
        cells = cells.dt.to_string("iso")
    elif dtype.is_decimal() or (dtype.is_integer() and keeps_text):
        cells = cells.cast(pl.String) if keeps_text else cells.cast(pl.String).cast(pl.Float64)
    return cells.to_list()
