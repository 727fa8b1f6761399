"""Fakes for the columns of a table, in memory or from file to file."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, overload

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing
from tirai._columns.text import unwrapped
from tirai._engine.ops import colocate
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.output import Where, open_sink
from tirai.identity._fake.fakes import Fakes, Settings, count_collisions
from tirai.identity._operators.columns import replaced


@overload
def fake(
    frame: Frame,
    kinds: Mapping[str, str],
    *,
    key: bytes,
    domain: str,
    locale: str = "en_US",
    distinct: str | Collection[str] = (),
    max_length: Mapping[str, int] | None = None,
    output: None = None,
) -> pl.DataFrame: ...
@overload
def fake(
    frame: Frame,
    kinds: Mapping[str, str],
    *,
    key: bytes,
    domain: str,
    locale: str = "en_US",
    distinct: str | Collection[str] = (),
    max_length: Mapping[str, int] | None = None,
    output: Where,
) -> pl.LazyFrame: ...
def fake(
    frame: Frame,
    kinds: Mapping[str, str],
    *,
    key: bytes,
    domain: str,
    locale: str = "en_US",
    distinct: str | Collection[str] = (),
    max_length: Mapping[str, int] | None = None,
    output: Where | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Replaces identifiers by believable values that fit a locale and pass their checksums.

    With the same options, one `key`, `domain` and value give one fake in every table, run and
    release of tirai. A fake never equals its value, and null and empty cells stay so. The result
    is still personal data, because the other columns are as they were.

    Args:
        frame: A table, or the path of one.
        kinds: The kind of fake for each column to replace: "name", "first_name", "last_name",
            "username", "email", "phone", "address", "street", "city", "postcode", "company",
            "card", "iban", "national_id", "ip", "url" or "token", which all give text. Or "key",
            which replaces integers, UUIDs and codes in their own type and shape.
        key: The secret key, as `tirai.read_key` gives it.
        domain: What the fakes are for, such as "staging". Different domains cannot be linked.
        locale: One of en_US, en_GB, en_IN, de_DE, es_ES, fr_FR, it_IT, nl_NL, pl_PL, pt_BR,
            id_ID, zh_CN, ja_JP and fa_IR.
        distinct: The columns in which different values must get different fakes. E-mail
            addresses, usernames, URLs, tokens and keys always do.
        max_length: The most characters that a fake may have, for the columns that have a limit.
        output: A file, a folder or a `tirai.Output`. The table is then written there in batches,
            and need not fit in memory.

    Returns:
        The table with fakes or, with an `output`, a LazyFrame that reads it.

    Raises:
        InvalidValue: A column, kind or locale is unknown, a kind does not fit in `max_length`, or
            two values that must stay distinct would share a fake. Nothing is written then.
        InvalidType: A column has a type that is no identifier, such as floats.
        MissingExtra: A list of the installed Faker differs from the one that tirai has pinned.

    Examples:
        >>> people = pl.DataFrame({"id": [7], "name": ["Ann Lee"]})
        >>> kinds = {"id": "key", "name": "name"}
        >>> tirai.fake(people, kinds, key=bytes(range(32)), domain="staging").row(0)
        (14, 'Yesenia Harris')
    """
    unique = [distinct] if isinstance(distinct, str) else distinct
    limits = {} if max_length is None else max_length
    _check_names(kinds, unique, limits)
    make = partial(Fakes, key=key, domain=domain, locale=locale)
    fakes = {
        name: make(kind, distinct=name in unique, max_length=limits.get(name))
        for name, kind in kinds.items()
    }
    target, source = open_sink(output, frame), open_table(frame, asked=[list(kinds)])
    source.require_columns(list(kinds))
    schema = _Replacer(fakes)(pl.DataFrame(schema=source.schema)).schema
    if target is None:
        table = source.collect()
        jobs = (partial(fakes[name].checked, table.get_column(name)) for name in fakes)
        # The check of one column runs on one thread, beside the work on the next.
        return replaced(table, in_order(jobs, threads=2))
    target.require_fit(schema, rows=frame.height if isinstance(frame, pl.DataFrame) else 0)
    target = replace(target, from_text=source.origin.untyped)
    if doubtful := [name for name in fakes if fakes[name].may_collide(source.schema[name])]:
        source = source.snapshot(doubtful)
    for name in doubtful:
        fakes[name].require_none(_collisions(source.read([name]), fakes[name]), name)
    return target.write(source.read().map(_Replacer(fakes)), schema)


def _check_names(kinds: object, distinct: object, max_length: object) -> None:
    if not isinstance(kinds, Mapping) or not all(isinstance(name, str) for name in kinds):
        raise InvalidType("kinds must give the kind of each column, such as {'mail': 'email'}.")
    if not kinds:
        raise InvalidValue("kinds names no column. Name at least one.")
    if not isinstance(distinct, Collection):
        raise InvalidType("distinct takes the names of columns, such as ['phone'].")
    if not isinstance(max_length, Mapping):
        raise InvalidType("max_length must give the limit of each column, such as {'mail': 40}.")
    for option, names in (("distinct", distinct), ("max_length", max_length)):
        if unknown := [name for name in names if name not in list(kinds)]:
            raise InvalidValue(f"{option} names {listing(unknown)}, for which no kind is given.")


class _Replacer:
    """Puts the fakes in a partition that is about to be written, here or on a worker."""

    def __init__(self, fakes: Mapping[str, Fakes]) -> None:
        self._fakes = fakes

    def __call__(self, part: pl.DataFrame) -> pl.DataFrame:
        new = (fakes(part.get_column(name)) for name, fakes in self._fakes.items())
        return replaced(part, new, for_sink=True)

    def __getstate__(self) -> Any:
        return {name: fakes.settings for name, fakes in self._fakes.items()}

    def __setstate__(self, state: Mapping[str, Settings]) -> None:
        self._fakes = {name: Fakes.of(settings) for name, settings in state.items()}


def _collisions(column: PartitionedTable, fakes: Fakes) -> int:
    """Brings equal fakes into one partition, with their values beside them."""
    with_fakes = _Replacer({"fake": fakes})

    def pairs(part: pl.DataFrame) -> pl.DataFrame:
        values = unwrapped(part.to_series())
        return with_fakes(pl.DataFrame({"value": values, "fake": values}))

    together = colocate(column.map(pairs), ["value", "fake"], ["fake"])
    return together.sum(lambda part: count_collisions(part["value"], part["fake"]))
