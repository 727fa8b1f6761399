"""The URL or path of a database. One that holds a password is refused here, before it is shown."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath

Engine = Literal["sqlite", "duckdb", "postgresql"]

# SQLAlchemy names a driver after a plus sign.
_SCHEME = re.compile(
    r"(?i)(?:jdbc:)?(sqlite|duckdb|postgres|mysql|mariadb|mssql|sqlserver|oracle)"
    r"(?:3|ql)?(?:\+\w+)?://"
)
_ENGINES: dict[str, Engine] = {"sqlite": "sqlite", "duckdb": "duckdb", "postgres": "postgresql"}
_FILE = re.compile(r"(?is).*?\.(db3?|sqlite3?|duckdb|ddb)(?=$|\?(?:table|query)=)")
_SECRET = re.compile(r"(?i)[?&;\s](?:\w*password|pwd|\w*secret)\s*=")
# A list of keywords, or a URL whose slashes a `Path` has merged. Either may hold a password.
_UNUSABLE = re.compile(r"(?i)(?:.*[\s;])?password\s*=|postgres(?:ql)?:/[^/]")
# The rest of the URL is the query, since SQL has every mark that could end it.
_QUERY = re.compile(r"[?&]query=")


@dataclass(frozen=True)
class Address:
    """A database, and perhaps one table or query in it."""

    engine: Engine
    # A file's path as it was given, or what follows :// in the URL of a server.
    location: str
    table: str | None = None
    query: str | None = None

    def __str__(self) -> str:
        """The URL of the database, without the table or the query."""
        if self.path is None:
            return f"postgresql://{self.location}"
        escaped = re.sub(r"\?|%(?=[\da-fA-F]{2})", lambda found: quote(found[0]), self.location)
        return f"{self.engine}:///{escaped}"

    @property
    def path(self) -> Path | None:
        return None if self.engine == "postgresql" else Path(self.location).expanduser().absolute()

    @property
    def name(self) -> str:
        """The stem of the file, or the name of the database on its server."""
        if self.path:
            return self.path.stem
        return unquote(self.location.partition("?")[0].partition("/")[2]) or "database"

    @property
    def url(self) -> str:
        """With the table or the query."""
        url = str(self)
        for key, value in (("table", self.table), ("query", self.query)):
            if value is not None:
                url += f"{'&' if '?' in url else '?'}{key}={quote(value)}"
        return url

    def within(self, folder: FilePath) -> str:
        """The URL, with a relative path taken to start from `folder`."""
        if self.path is None:
            return self.url
        return replace(self, location=Path(folder, Path(self.location).expanduser()).as_posix()).url

    def relative_to(self, folder: FilePath) -> str:
        """The URL for a policy that lies in `folder`. An absolute path stays so."""
        if self.path is None or Path(self.location).expanduser().is_absolute():
            return self.url
        place = os.path.relpath(self.path.parent.resolve() / self.path.name, Path(folder).resolve())
        return replace(self, location=Path(place).as_posix()).url

    def is_same_file(self, other: "Address") -> bool:
        """By any spelling or link."""
        if self.path is None or other.path is None:
            return False
        with suppress(OSError):
            return self.path.samefile(other.path)
        return self.path.resolve() == other.path.resolve()


def is_database(given: object) -> bool:
    """Whether it is the URL of a database, or a path with the ending of one."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Address)
    if not isinstance(name := os.fspath(given), str):
        return False
    if _SCHEME.match(name) or _UNUSABLE.match(_QUERY.split(name)[0]):
        return True
    # Spark and Hive name a folder of tables sales.db.
    file = _FILE.match(name)
    return file is not None and "://" not in file[0] and not os.path.isdir(file[0])  # noqa: PTH112


def address_of(given: FilePath | Address) -> Address:
    """Takes a URL or a path. No error quotes it."""
    if isinstance(given, Address):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InvalidType(f"Give the URL or the path of a database, not {type(given).__name__}.")
    name, *query = _QUERY.split(os.fspath(given), maxsplit=1)
    scheme, file = _SCHEME.match(name), _FILE.match(name)
    if scheme and scheme[1].lower() in _ENGINES:
        engine, rest = _ENGINES[scheme[1].lower()], name[scheme.end() :]
        place, _, listed = rest.partition("?")
        if engine == "postgresql":
            _refuse_password(rest, "".join(query))
        elif not place.startswith("/") or place in ("/", "/:memory:"):
            raise InvalidValue(
                f"Name a file, as {engine}:///relative/path.db or {engine}:////absolute/path.db."
            )
        else:
            place = unquote(place[1:])
    elif file and is_database(name) and not (scheme or _UNUSABLE.match(name)):
        place, listed = file[0], name[file.end() + 1 :]
        engine = _engine_of(Path(place))
    else:
        raise InvalidValue(
            "tirai reads and writes SQLite, DuckDB and PostgreSQL. Give a URL that starts with "
            "sqlite:///, duckdb:/// or postgresql://."
        )
    pairs = list(filter(None, listed.split("&")))
    tables = [unquote(pair.removeprefix("table=")) for pair in pairs if pair.startswith("table=")]
    others = [pair for pair in pairs if not pair.startswith("table=")]
    if len(tables) + len(query) > 1:
        raise InvalidValue("The URL of a database takes one table or one query, not more.")
    if others and engine != "postgresql":
        raise InvalidValue("The URL of a database in a file takes only ?table= or ?query=.")
    location = f"{place}?{'&'.join(others)}" if others else place
    return Address(engine, location, next(iter(tables), None), next(map(unquote, query), None))


def _refuse_password(rest: str, query: str) -> None:
    """Takes what follows ://, up to the query. An unescaped password may hold any mark."""
    bare = re.sub(r"\[[\da-fA-F:.]*\]", "", rest)
    before_host = re.match(r"(?s)[^?]*:[^?]*(?:\?[^=]*)?@|[^/?:]*:(?!\d+(?:[/?,]|$)).*@", bare)
    if before_host or _SECRET.search(unquote(rest)) or re.search(r"&\w*password=", query):
        raise InvalidValue(
            "The URL holds a password, which a policy or a list of processes would show. Take it "
            "out, and put it in PGPASSWORD or in ~/.pgpass."
        )


def _engine_of(path: Path) -> Engine:
    """Both engines use the ending .db, so SQLite is asked.

    Reading the first bytes here would release the locks that this process holds on the file.
    """
    if path.suffix.lower() in (".duckdb", ".ddb"):
        return "duckdb"
    if path.suffix.lower() == ".db" and path.is_file():
        import sqlite3

        try:
            file = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
            try:
                file.execute("PRAGMA schema_version")
            finally:
                file.close()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                with path.open("rb") as other:
                    return "duckdb" if other.read(12)[8:] == b"DUCK" else "sqlite"
    return "sqlite"
