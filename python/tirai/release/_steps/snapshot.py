"""Opens each database of a policy once, so that all its tables are read as of one moment."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

from tirai._base.errors import FileError, InvalidValue
from tirai._io.databases.address import Address, address_of, is_database
from tirai._io.databases.database import Database
from tirai._io.databases.opening import open_database
from tirai._io.frames import Frame
from tirai._io.source import Origin
from tirai.release._policy import model
from tirai.release._policy.model import Policy


def from_one_snapshot(
    policy: Policy, frames: Mapping[str, Frame], consent: Frame | None
) -> tuple[dict[str, Frame], Frame | None]:
    """The given tables and consent records, with those that lie in a database opened."""
    opened = cache(partial(open_database, private=policy.private))

    def of_section(section: model.Source, name: str) -> Frame | None:
        if (address := address_in(policy, section, name)) is None:
            return None
        try:
            return table_of(opened(str(address)), address, section)
        except (FileError, InvalidValue) as error:
            raise type(error)(f"{name}: {error}") from None

    found = {name: of_section(t, name) for name, t in policy.tables.items() if name not in frames}
    if consent is None and policy.consent:
        consent = of_section(policy.consent, "consent")
    return {**frames, **{name: each for name, each in found.items() if each is not None}}, consent


def address_in(policy: Policy, section: model.Source, name: str) -> Address | None:
    """Its table or query, if it lies in a database. In the `source`, that is by default `name`."""
    if (place := section.file or policy.source) is None or not is_database(place):
        return None
    address, options = address_of(place), section.read_options()
    if address.table or address.query:
        return address
    usual = None if section.file or options.query else name
    return replace(address, table=options.table or usual, query=options.query)


def table_of(database: Database, address: Address, section: model.Source) -> Frame:
    options = replace(section.read_options(), table=address.table, query=address.query)
    origin = Origin(str(address), options, database.private)
    source = replace(database.select(options), origin=origin)
    return source.map_cells(options.with_nulls) if options.null else source
