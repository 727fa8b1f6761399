"""Makes a table k-anonymous with the least loss."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number
from tirai._columns.sanitize import compact
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.output import Where, open_sink
from tirai._io.select import Columns, Roles, computes
from tirai._io.source import Source
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._generalization import Anonymized, to_result, typed_by_output
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._outlet import Names, Sharing, publish
from tirai.anonymity._risk.measures import as_list
from tirai.anonymity._risk.sensitive import Ordered, declared_order
from tirai.anonymity._solve import solver

Quasi = Columns | Mapping[str, Hierarchy | None]


@typed_by_output
def anonymize(
    frame: Frame,
    quasi: Quasi,
    *,
    k: int,
    sensitive: Columns | None = None,
    l: int | None = None,
    t: float | None = None,
    person: str | None = None,
    unit: str | None = None,
    drop: Names = None,
    keep: Names = None,
    max_suppression: float = 0.0,
    method: str = "optimal",
    metric: str = "loss",
    diversity: str = "distinct",
    c: float = 3,
    ordered: Ordered = None,
    weights: Mapping[str, Number] | None = None,
    sample_weight: str | None = None,
    max_levels: Mapping[str, int] | None = None,
    time_limit: float = 60,
    output: Where | None = None,
) -> Anonymized[Any]:
    """Coarsens `quasi` until every class has `k` rows, or people, and meets `l` and `t`.

    This is not differential privacy. It covers one release, and only the columns in `quasi`.

    Args:
        frame: A frame, the path of a file or folder, or a `tirai.Input`.
        quasi: Columns, or a dict from names to a `Hierarchy`. Where there is none, one is chosen.
        k: The least size of a class.
        sensitive: The columns that `l` and `t` protect.
        l: The least diversity of a class.
        t: The greatest distance of a class from the whole table.
        person: The column that says whose a row is. Classes then count people.
        unit: "row" protects single rows, even though a column such as `patient_id` repeats.
        drop: The columns to leave out.
        keep: The identifiers to release as they are. Names, e-mail addresses and the like are
            refused until `drop` or `keep` names them, and with an `output` so are keys.
        max_suppression: The share of the rows that may be dropped.
        method: "optimal" gives each column one level. "local" generalizes each row only as far as
            it needs, "cells" makes single cells null, "microaggregate" gives groups of similar rows
            their means, and "mondrian" gives each class its own ranges. Those four need the table
            in memory, and all of them but "mondrian" are randomized, so that two runs differ.
        metric: What "optimal" minimizes: "loss" or "discernibility".
        diversity: Which l is meant: "distinct", "entropy" or "recursive".
        c: The constant of recursive diversity.
        ordered: The sensitive columns for which t uses ordered distance, as for `tirai.risk`.
        weights: How much each column's loss counts, by default 1.
        sample_weight: For "microaggregate", the column of survey weights whose totals are kept.
        max_levels: The highest level that a column may reach.
        time_limit: The seconds after which the search returns the best that it has found.
        output: A file, folder or `tirai.Output` to write to, in a random order of rows. With
            "optimal", the table then need not fit in memory.

    Returns:
        The new table as `frame`, with its recounted risk and what was lost.

    Raises:
        OutOfReach: No allowed generalization meets `k`, `l` and `t`.
        InvalidValue: An argument cannot be used, an identifier is in neither `drop` nor `keep`, or
            a person's key repeats and neither `person` nor `unit` is given.
        InvalidType: An argument or a column has a type that cannot be used.
        FileError: A file cannot be read or written.

    Examples:
        >>> people = pl.DataFrame({"age": [31, 33, 38, 62, 64, 67]})
        >>> tirai.anonymize(people, "age", k=3).frame["age"].to_list()
        ['30-39', '30-39', '30-39', '60-69', '60-69', '60-69']
    """
    sink, quasi = open_sink(output, frame), as_list(quasi)
    source = open_table(frame, asked=[quasi, sensitive, person, drop, keep])
    sharing = Sharing.of(drop, keep, unit)
    sharing.require_columns(source)
    hierarchies, names = _hierarchies(source, quasi), _sensitive_names(source, as_list(sensitive))
    criteria = PrivacyCriteria(k, l, diversity, c, t, names, [], person, max_suppression)
    solve = solver(hierarchies, method, metric, weights, max_levels, time_limit, sample_weight)
    declared = declared_order(names, ordered)
    weighing = [] if sample_weight is None else [sample_weight]
    source.require_columns(weighing)
    if computed := computes(quasi):
        source = _with_computed(source, quasi, list(hierarchies))
    published = publish(
        source, hierarchies, criteria, declared, sharing, sink, solve, method, weighing
    )
    result = to_result(published, sharing, sink)
    return replace(result, generalization=None) if computed else result


def _hierarchies(source: Source, quasi: Quasi) -> dict[str, Hierarchy | None]:
    given = dict(quasi) if isinstance(quasi, Mapping) else {}
    if not all(isinstance(hierarchy, Hierarchy | None) for hierarchy in given.values()):
        raise InvalidType(
            "quasi, as a dict, maps names to a tirai.Hierarchy, or None to choose one."
        )
    [names] = Roles.of(source, {"quasi": quasi}).names
    if len(set(names)) < len(names):
        raise InvalidValue("quasi names a column twice. Name each once.")
    source.require_columns(names)
    return {name: given.get(name) for name in names}


def _with_computed(source: Source, quasi: Quasi, names: list[str]) -> Source:
    """An expression's result takes the place of the column that it is named after."""

    def compacted(part: pl.DataFrame) -> pl.DataFrame:
        # What an expression cuts off a text stays in its buffer.
        return part.with_columns(compact(cells) for cells in part if cells.name in names)

    listed = [quasi] if isinstance(quasi, pl.Expr) else quasi
    return source.with_columns([e for e in listed if isinstance(e, pl.Expr)]).map_cells(compacted)


def _sensitive_names(source: Source, sensitive: Columns | None) -> list[str]:
    [names] = Roles.of(source, {"sensitive": sensitive}).names
    if computes(sensitive):
        raise InvalidValue("Sensitive columns are released as they are. Compute them beforehand.")
    return list(dict.fromkeys(names))
