"""Private queries in SQL. The text is parsed into the same relations as a Polars query is.

All of it is translated, and so checked, before anything is charged.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number
from tirai._columns.frames import frame_from_series
from tirai._engine.create import from_frame
from tirai._io.redaction import before_the_charge
from tirai.queries._answer import QueryAnswer, like
from tirai.queries._execute import execute
from tirai.queries._groups import plan
from tirai.queries._inputs import Inputs
from tirai.queries._keys import PublicKeys
from tirai.queries._relations import PERSON, Relation
from tirai.queries._sql._aggregates import NOISY
from tirai.queries._sql._parse import Refused, parse
from tirai.queries._sql._scope import Facts, Rows
from tirai.queries._sql._select import Compiler


class Terms(NamedTuple):
    epsilon: Number
    delta: Number | None
    confidence: Number
    name: str | None
    seed: int | None


def answer(
    query: str,
    inputs: Inputs,
    only: Relation | None,
    bounds: Mapping[str, Any] | None,
    keys: PublicKeys | None,
    terms: Terms,
) -> QueryAnswer:
    try:
        with before_the_charge():
            columns = (name for source in inputs.sources.values() for name in source.schema)
            compiler = Compiler(inputs, only, Facts(bounds, keys, columns))
            rows = compiler.select(parse(query), {})
            if compiler.noisy is None or not rows.noisy:
                raise InvalidValue(_NO_AGGREGATE if rows.relation.private else _ONLY_PUBLIC)
            names = _output_columns(rows)
            needs = rows.relation.needs(names.values())
            public = inputs.read({table: needs[table] for table in needs.keys() - {NOISY}})
    except Refused as error:
        raise InvalidValue(f"{error} Nothing was spent.") from None

    groups, statistics, *_ = compiler.noisy
    noisy, _ = execute(plan(groups, statistics, *terms[:-1]), terms.seed)
    cells = pl.DataFrame(noisy).with_columns(pl.lit(False).alias(PERSON))
    found = rows.relation.evaluate({**public, NOISY: from_frame(cells)}, set(names.values()))
    result = found.collect()
    return like(noisy, frame_from_series(result[own].alias(name) for name, own in names.items()))


_NO_AGGREGATE = (
    "That query would show the rows of single people. Aggregate over people, as in SELECT region, "
    "COUNT(*) FROM orders GROUP BY region. A query that groups by the person, or by the key of a "
    "private table, can be a subquery of that. Nothing was spent."
)
_ONLY_PUBLIC = (
    "That query reads no private table, so it needs no noise. Ask it of the table itself."
)


def _output_columns(rows: Rows) -> dict[str, str]:
    """The column behind each name of the answer. A name that repeats gets a number."""
    names: dict[str, str] = {}

    def add(name: str, column: str | None) -> str:
        spare = (f"{name}_{number}" for number in range(1, len(names) + 2))
        name = next(each for each in (name, *spare) if each not in names)
        names[name] = str(column)
        return name

    values = {
        add(each.name, each.value().node.operand.column): each.value() for each in rows.fields
    }
    for name, value in values.items():
        for end, node in zip(("low", "high"), value.ends or (), strict=False):
            add(f"{name}_{end}", node.operand.column)
    return names
