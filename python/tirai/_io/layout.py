"""How a table lies in a folder: its Hive partitions, and the manifest that lists its files."""

import json
from collections.abc import Iterator
from urllib.parse import quote

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.text import is_text, to_text
from tirai._io.folders import NULL_IN_HIVE

_MANIFEST_VERSION = 1
# The name of a file in its folder, and its rows.
Written = list[tuple[str, int]]


def require_keys(keys: list[str], schema: pl.Schema) -> None:
    for name in keys:
        require_column(name, schema)
        if set(name) & set("/\\=*"):
            raise InvalidValue(f"{name!r} cannot name a folder, for its / \\ = or *. Rename it.")
        dtype = schema[name]
        if not (is_text(dtype) or dtype.is_integer() or dtype in (pl.Boolean, pl.Date)):
            raise InvalidType(f"A partition cannot be named by {name!r}, a {dtype}. Cast it.")


def partitions(part: pl.DataFrame, keys: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """The folders of each partition, such as `year=2024/`, and its rows without the keys."""
    if not keys:
        yield "", part
        return
    for rows in part.partition_by(keys) if part.height else ():
        values = [to_text(rows[name].head(1)).item() for name in keys]
        if NULL_IN_HIVE in values:
            raise InvalidValue("A partition has the text that Hive takes for null. Replace it.")
        named = (NULL_IN_HIVE if value is None else quote(value, "") for value in values)
        place = "".join(f"{key}={text}/" for key, text in zip(keys, named, strict=True))
        yield place, rows.drop(keys)


def manifest_path(folder: str) -> str:
    """Beside the folder: Polars refuses to read one that holds anything but Parquet."""
    return f"{folder}.manifest.json"


def manifest_of(files: Written, keys: list[str]) -> str:
    return json.dumps(
        {
            "format": "tirai manifest",
            "version": _MANIFEST_VERSION,
            "rows": sum(rows for _, rows in files),
            "partition_by": keys,
            "files": [{"path": name, "rows": rows} for name, rows in files],
        }
    )
