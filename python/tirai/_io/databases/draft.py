"""A database that is being written, of whatever engine. Nobody sees any of it before the commit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import redact_errors
from tirai._base.validate import listing
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.text import unwrapped
from tirai._engine.sizes import estimated_bytes
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import Column, Table
from tirai._io.databases.database import Database

# A large batch is sent in slices of about this many bytes, so that its text is never large.
_SLICE = 2**25


class Draft(ABC):
    def __init__(self, address: Address) -> None:
        self.address = address
        # The database whose structure it has, until `finish`.
        self._original: Database | None = None

    @classmethod
    @abstractmethod
    def check(cls, address: Address, sources: Sequence[Address]) -> None:
        """Refuses a target that cannot or must not be written, and changes nothing."""

    @classmethod
    def require_fit(cls, address: Address, name: str, schema: pl.Schema) -> None:
        """Refuses a table that `add` would, as far as that can be known without its rows."""
        _require_columns(schema)
        if len({column.lower() for column in schema}) < len(schema):
            raise InvalidValue(
                f"Two columns differ only in case, which {address} ignores. Rename one."
            )

    @classmethod
    @abstractmethod
    def begin(cls, address: Address, alone: bool) -> AbstractContextManager["Draft"]:
        """Commits if the block succeeds. If `alone`, what tirai wrote there before is dropped.

        It looks for tables that tirai did not write once more, now that no other run can write.
        """

    @abstractmethod
    def _create(self, original: Database) -> None:
        """Makes the part of the structure that the rows need."""

    @abstractmethod
    def _complete(self, original: Database) -> None:
        """Makes the rest, checks the constraints, and moves the sequences past the keys."""

    @abstractmethod
    def _insert(self, table: Table, batches: Iterator[pl.DataFrame]) -> None:
        """Each batch has the `loaded` columns, in their order."""

    @abstractmethod
    def _add(self, name: str, schema: pl.Schema, batches: Iterator[pl.DataFrame]) -> None: ...

    @abstractmethod
    def _retype(self, name: str, column: Column) -> None:
        """Gives text in a new table the type of `column`, if no cell would change by that."""

    def copy_structure(self, original: Database) -> None:
        self._create(original)
        self._original = original

    def load(self, name: str, batches: Iterable[pl.DataFrame]) -> int:
        """Adds rows to a table of a copy, and gives their number. Tables may come in any order.

        A column has the dtype that it was read in, or is text that the engine can read as such.
        """
        assert self._original is not None
        table, heights = self._original.table(name), list[int]()
        names = [column.name for column in table.loaded]
        if names:
            self._insert(table, _slices((select_columns(each, names) for each in batches), heights))
        return sum(heights)

    def add(
        self,
        name: str,
        schema: pl.Schema,
        batches: Iterable[pl.DataFrame],
        like: Iterable[Column] = (),
    ) -> int:
        """Makes a table, in the place of any that has its name, and gives the number of its rows.

        The batches may have narrower types than `schema`. `like` are the columns that were read:
        Polars holds such types as UUID and JSON as text, and one of the same name gets its back.
        """

        def widened(batch: pl.DataFrame) -> pl.DataFrame:
            with redact_errors(f"A cell of {name!r} is not of its column's type."):
                return frame_from_series(_plain(batch[each].cast(schema[each])) for each in schema)

        _require_columns(schema)
        heights = list[int]()
        plain = widened(pl.DataFrame(schema=schema)).schema
        self._add(name, plain, _slices(map(widened, batches), heights))
        for column in like:
            if column.kind != "text" and plain.get(column.name) in (pl.String, pl.List(pl.String)):
                self._retype(name, column)
        return sum(heights)

    def finish(self) -> None:
        """Completes a copy, and commits nothing yet. No row can be loaded after it."""
        if original := self._original:
            self._original = None
            self._complete(original)


def _require_columns(schema: pl.Schema) -> None:
    """Refuses columns that no table of a database can have."""
    if not schema or "" in schema or any("\0" in name for name in schema):
        raise InvalidValue("A table of a database needs columns, each with a name. Name them.")
    for name, dtype in schema.items():
        if dtype == pl.Object:
            raise InvalidType(f"Column {name!r} holds Python objects. Cast it, or drop it.")


def refuse_source(address: Address) -> InvalidValue:
    return InvalidValue(f"{address} is a database that is being read. Write to another database.")


def refuse_others_tables(address: Address, names: Sequence[str]) -> None:
    """Takes the tables and views of a target that are not as tirai wrote them."""
    if names:
        raise InvalidValue(
            f"{address} holds tables that tirai did not write, among {listing(names)}. Nothing "
            "was changed. Write to a new, empty database."
        )


def as_json(cells: pl.Series) -> pl.Series:
    """Lists or structs as text."""
    wrapped = cells.alias("x").to_frame().to_struct().struct.json_encode()
    text = wrapped.str.strip_prefix('{"x":').str.strip_suffix("}")
    return text.zip_with(cells.is_not_null(), text.clear(1)).alias(cells.name)


def _plain(cells: pl.Series) -> pl.Series:
    """In the nearest type that every engine has."""
    cells = unwrapped(cells)
    if isinstance(cells.dtype, pl.Categorical | pl.Null):
        return cells.cast(pl.String)
    return cells.cast(pl.Float32) if cells.dtype == pl.Float16 else cells


def _slices(batches: Iterable[pl.DataFrame], heights: list[int]) -> Iterator[pl.DataFrame]:
    for batch in batches:
        heights.append(batch.height)
        yield from batch.iter_slices(batch.height // (estimated_bytes(batch) // _SLICE + 1) + 1)
