"""Linked tables as one value: their frames, their keys, and whose each row is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import listing
from tirai._columns.frames import require_flat
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.source import Source
from tirai._relational.catalogue import read_catalogue

# One column, or a tuple of them for a composite key.
Key = str | Sequence[str]


class Link(NamedTuple):
    """A foreign key: the `columns` of a row of `child` are the `keys` of a row of `parent`."""

    child: str
    columns: tuple[str, ...]
    parent: str
    keys: tuple[str, ...]

    def __str__(self) -> str:
        return " and ".join(f"{self.child}.{column}" for column in self.columns)


class Tables(Mapping[str, Any]):
    """Tables that are linked by foreign keys, as a mapping from each name to its frame.

    Names and types are checked at once. No cell is, so keys may repeat, dangle or be null.

    Args:
        tables: Each table's frame, lazy frame, path or `tirai.Input`, by name.
        person: The column that says whose a row is, as "table.column". A row of another table is
            of the person that its foreign keys lead to.
        foreign_keys: What each column refers to, as `{"visits.patient": "patients.id"}`, or a list
            of such pairs. A tuple of columns on each side is a composite key.
        order: The column that puts a table's rows in order of time, as `{"visits": "day"}`.
        public: Look-up tables that hold no one's data, and so are not protected.
        primary_keys: The column or columns that tell a table's rows apart, as `{"visits": "id"}`.
            Those that a foreign key refers to need not be given.
        unique: Other columns, or tuples of them, that never repeat, as `["patients.email"]`.

    Attributes:
        person: The name of the person's table and column, or `None`.
        foreign_keys: Each key's `child` table and `columns`, and its `parent` table and `keys`.
        order: Each ordered table's column of time.
        public: The names of the public tables.
        primary_keys: The columns of each primary key that was given, by table.
        unique: For each table, all tuples of columns that are declared or implied not to repeat.

    Raises:
        InvalidValue: A table or column does not exist, or the keys contradict each other.
        InvalidType: An argument, a frame or a key has a type that cannot be used.
        FileError: A file cannot be read.

    Examples:
        >>> users = pl.DataFrame({"id": [1, 2]})
        >>> orders = pl.DataFrame({"user": [1, 1, 2], "total": [9.5, 20.0, 7.0]})
        >>> shop = tirai.Tables(
        ...     {"users": users, "orders": orders},
        ...     person="users.id",
        ...     foreign_keys={"orders.user": "users.id"},
        ... )
        >>> list(shop), shop["orders"].height
        (['users', 'orders'], 3)
    """

    def __init__(
        self,
        tables: Mapping[str, Frame],
        *,
        person: str | None = None,
        foreign_keys: Mapping[Any, Key] | Iterable[tuple[Key, Key]] = (),
        order: Mapping[str, str] | None = None,
        public: Iterable[str] = (),
        primary_keys: Mapping[str, Key] | None = None,
        unique: Iterable[Key] = (),
    ) -> None:
        if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
            raise InvalidType('Tables takes frames by name, such as {"users": users}.')
        if not tables:
            raise InvalidValue("Tables needs at least one table.")
        self._frames = dict(tables)
        self.public = tuple(map(self._table, _as_list("public", public)))
        self.person: tuple[str, str] | None = None if person is None else self._column(person)
        self.foreign_keys = tuple(dict.fromkeys(map(self._link, _pairs(foreign_keys))))
        self.order = {
            table: self._own_columns(table, column, most=1)[0]
            for table, column in _by_table("order", order).items()
        }
        self.primary_keys = {
            table: self._own_columns(table, key)
            for table, key in _by_table("primary_keys", primary_keys).items()
        }
        distinct = [
            *self.primary_keys.items(),
            *((link.parent, link.keys) for link in self.foreign_keys),
            *map(self._columns, _as_list("unique", unique)),
        ]
        self.unique = {
            name: tuple(dict.fromkeys(key for table, key in distinct if table == name))
            for name in self
        }
        self._sources = {name: self._open(name) for name in self}
        self._check_public()

    @classmethod
    def open(
        cls,
        url: FilePath,
        *,
        person: str | None = None,
        foreign_keys: Mapping[Any, Key] | Iterable[tuple[Key, Key]] = (),
        order: Mapping[str, str] | None = None,
        public: Iterable[str] = (),
        exclude: Iterable[str] = (),
    ) -> "Tables":
        """Opens every table of a database, with the primary, foreign and unique keys that it has.

        The database is opened read-only. Each table is a lazy frame, and all of them read the
        snapshot from the moment of this call, which is held until nothing refers to them.

        Args:
            url: That of a database of SQLite, DuckDB or PostgreSQL, or the path of its file.
            person: The column that says whose a row is, as "table.column".
            foreign_keys: Keys that the catalogue lacks.
            order: The column that puts a table's rows in order of time.
            public: Look-up tables that hold no one's data, and so are not protected.
            exclude: Tables, and columns as "table.column", to leave out together with their keys.

        Returns:
            The tables. One outside the default schema is called "schema.table".

        Raises:
            InvalidValue: The URL holds a password, or a table or column does not exist.
            FileError: The database cannot be read.
            MissingExtra: DuckDB or PostgreSQL needs the extra `databases`.

        Examples:
            >>> import sqlite3
            >>> file = sqlite3.connect("shop.db")
            >>> _ = file.execute("CREATE TABLE users (id INTEGER PRIMARY KEY)")
            >>> _ = file.execute("CREATE TABLE orders (buyer INTEGER REFERENCES users)")
            >>> file.close()
            >>> tirai.Tables.open("sqlite:///shop.db", person="users.id").foreign_keys
            (Link(child='orders', columns=('buyer',), parent='users', keys=('id',)),)
        """
        frames, keys = read_catalogue(url, _as_list("exclude", exclude))
        keys["foreign_keys"] += _pairs(foreign_keys)
        return cls(frames, person=person, order=order, public=public, **keys)

    def __getitem__(self, name: str) -> Any:
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    def __repr__(self) -> str:
        person = self.person and ".".join(self.person)
        return f"Tables({listing(self)}, person={person!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """What was opened is left out, and is opened again."""
        return partial(Tables, **declaration_of(self)), (self._frames,)

    # A Mapping would compare its frames cell by cell, which gives no truth value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def _table(self, name: object) -> str:
        if not isinstance(name, str) or name not in self._frames:
            raise InvalidValue(f"No table {name!r}. The tables are {listing(self)}.")
        return name

    def _column(self, name: object) -> tuple[str, str]:
        """Splits "table.column". Either name may have dots of its own."""
        if not isinstance(name, str):
            raise InvalidType(f'Name a column as "table.column", not as {type(name).__name__}.')
        fits = [table for table in self if name.startswith(f"{table}.")]
        if not fits:
            raise InvalidValue(
                f'{name!r} names no table. Write "table.column". The tables are {listing(self)}.'
            )
        table = max(fits, key=len)
        return table, name[len(table) + 1 :]

    def _columns(self, key: object) -> tuple[str, tuple[str, ...]]:
        named = [self._column(name) for name in (key if isinstance(key, list | tuple) else [key])]
        if len({table for table, _ in named}) != 1 or len(set(named)) < len(named):
            raise InvalidValue(f"The key {key!r} must name different columns of one table.")
        return named[0][0], tuple(column for _, column in named)

    def _own_columns(self, table: str, key: object, most: int | None = None) -> tuple[str, ...]:
        self._table(table)
        names: list[Any] = list(key) if isinstance(key, list | tuple) else [key]
        if not all(isinstance(name, str) for name in names) or len(names) > (most or len(names)):
            raise InvalidType(f"For {table!r}, give the name of a column, not {key!r}.")
        return self._columns([f"{table}.{name.removeprefix(f'{table}.')}" for name in names])[1]

    def _link(self, pair: tuple[Key, Key]) -> Link:
        link = Link(*self._columns(pair[0]), *self._columns(pair[1]))
        if len(link.columns) != len(link.keys):
            raise InvalidValue(f"The foreign key {link} must refer to as many columns as it has.")
        return link

    def _open(self, name: str) -> Source:
        named = [column for key in self.unique[name] for column in key]
        named += [c for link in self.foreign_keys if link.child == name for c in link.columns]
        named += [self.order[name]] if name in self.order else []
        named += [self.person[1]] if self.person and self.person[0] == name else []
        source = open_table(self[name], private=name not in self.public, asked=[named])
        try:
            source.require_columns(named)
        except InvalidValue as error:
            raise InvalidValue(f"In the table {name!r}: {error}") from None
        for column in named:
            require_flat(pl.Series(column, dtype=source.schema[column]))
        return source

    def _check_public(self) -> None:
        if self.person and self.person[0] in self.public:
            raise InvalidValue(f"{self.person[0]!r} holds the people, so it cannot be public.")
        for link in self.foreign_keys:
            if link.child in self.public and link.parent not in self.public:
                raise InvalidValue(
                    f"{link.child!r} cannot be public, since {link} refers to {link.parent!r}, "
                    "which is not. Take it out of public, or drop that column and its key."
                )


def source_of(tables: Tables, name: str) -> Source:
    """A table as it was opened: for differential privacy, unless it is public."""
    return tables._sources[tables._table(name)]


def split_column(tables: Tables, name: object) -> tuple[str, str]:
    """The table and the column that "table.column" names. The column may not exist."""
    return tables._column(name)


def with_links(tables: Tables, links: Iterable[Link]) -> Tables:
    """The same tables, with more foreign keys to columns that others refer to already."""
    # `copy.copy` would open them again.
    wider = object.__new__(Tables)
    vars(wider).update(vars(tables))
    wider.foreign_keys = tuple(dict.fromkeys([*tables.foreign_keys, *links]))
    return wider


def declaration_of(tables: Tables) -> dict[str, Any]:
    """The keywords that link other frames in the same way. JSON can hold them."""

    def qualified(table: str, columns: Sequence[str]) -> list[str]:
        return [f"{table}.{column}" for column in columns]

    return {
        "person": tables.person and ".".join(tables.person),
        "foreign_keys": [
            [qualified(link.child, link.columns), qualified(link.parent, link.keys)]
            for link in tables.foreign_keys
        ],
        "order": dict(tables.order),
        "public": list(tables.public),
        "primary_keys": {table: list(key) for table, key in tables.primary_keys.items()},
        "unique": [qualified(table, key) for table, keys in tables.unique.items() for key in keys],
    }


def _as_list(name: str, values: object) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, Mapping):
        raise InvalidType(f"{name} must be a list, not {type(values).__name__}.")
    return [values] if isinstance(values, str) else list(values)


def _by_table(name: str, values: object) -> Mapping[str, Any]:
    if not isinstance(values, Mapping | None):
        raise InvalidType(f'{name} goes by table, such as {{"visits": "day"}}.')
    return values or {}


def _pairs(keys: object) -> list[tuple[Key, Key]]:
    pairs = list(keys.items()) if isinstance(keys, Mapping) else _as_list("foreign_keys", keys)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InvalidType('foreign_keys takes pairs, such as {"orders.user": "users.id"}.')
    return pairs
