"""A full-domain generalization: one level for each column. It can be saved and applied again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Unpack, overload

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath, read_document, write_document
from tirai._base.validate import check_int, listing
from tirai._io.frames import Frame
from tirai._io.sink import Target, Where
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, naming_the_row
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import KINDS, Level, check_level
from tirai.anonymity._lattices import Lattice, lattice_of, opened
from tirai.anonymity._outlet import Names, Outlet, Sharing, Table, admit, require_roles
from tirai.anonymity._risk.measures import Risk

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Rows = TypeVar("Rows", pl.DataFrame, pl.LazyFrame, default=pl.DataFrame)
else:
    from typing import TypeVar

    Rows = TypeVar("Rows")

_VERSION = 1


class _Terms(TypedDict, total=False):
    person: str | None
    unit: str | None
    drop: Names
    keep: Names


@dataclass(frozen=True, eq=False)
class Anonymized(Generic[Rows]):
    """A release and how it was made. `risk` was recounted from `frame` itself.

    Where the release was written to an `output`, `frame` is a LazyFrame that reads it, and
    `escaped` has each column's cells that a CSV shields from spreadsheets with an apostrophe.

    `hidden` names the quasi-identifiers of which one label is left, `left_out` the columns that
    were dropped, and `linked_by` the person column if it was released.

    Mondrian has no levels, hierarchies or generalization, and never claims to be the best. Nor is
    there a generalization where `quasi` computed a column, as it could not be applied again.
    """

    frame: Rows = field(repr=False)
    levels: dict[str, int]
    suppressed: int
    loss: float
    discernibility: int
    proven_best: bool
    method: str
    risk: Risk = field(repr=False)
    hierarchies: dict[str, Hierarchy] = field(repr=False)
    generalization: Generalization | None = field(repr=False)
    hidden: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list, repr=False)
    linked_by: str | None = field(default=None, repr=False)
    escaped: dict[str, int] = field(default_factory=dict, repr=False)
    _banded: list[str] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        total = self.risk.rows + self.suppressed
        reached = f"k = {self.risk.k:,}"
        if self.risk.sensitive:
            distances = " and ".join(
                sorted({each.distance for each in self.risk.sensitive.values()})
            )
            reached += f", l = {self.risk.l}, t = {self.risk.t:.3f} by {distances} distance"
        verdict = {
            "optimal": "proven best" if self.proven_best else "NOT proven best: time ran out"
        }
        lines = [
            f"{reached}, recounted on the output ({verdict.get(self.method, self.method)})",
            f"dropped {self.suppressed:,} of {total:,} rows ({self.suppressed / total:.1%}); "
            f"lost {self.loss:.1%} of the quasi-identifiers' detail",
        ]
        lines += _levels(self.levels, self.hierarchies)
        if self.hidden:
            lines.append(
                f"wholly hidden, as one label is left: {listing(self.hidden, len(self.hidden))}. "
                "To spare a column, give it more weight, or allow some rows to be dropped."
            )
        if self.left_out:
            lines.append(f"left out: {listing(self.left_out, len(self.left_out))}")
        if self.escaped:
            counts = ", ".join(f"{cells:,} in {name!r}" for name, cells in self.escaped.items())
            lines.append(f"escaped with an apostrophe, as a spreadsheet would run them: {counts}")
        if self.linked_by is not None:
            lines.append(
                f"k holds for each row alone. The column {self.linked_by!r} links rows, and a "
                "person's rows together can be unique: name it in drop= (--drop) to leave it out."
            )
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}


def _levels(levels: dict[str, int], hierarchies: dict[str, Hierarchy]) -> Iterator[str]:
    for name, level in levels.items():
        steps = ["as it is", *map(str, levels_of(hierarchies[name]))]
        # A pinned generalization keeps only its own level.
        chosen = min(level, len(steps) - 1)
        steps[chosen] = f"[{steps[chosen]}]"
        yield f"  {name}, level {level}: {' -> '.join(steps)}"


@dataclass(frozen=True, repr=False)
class Generalization:
    """The levels and the requirement of an optimal release, to use again on other rows."""

    # Each column's level, by number and in full, and its weight. Level 0 is `None`.
    _columns: dict[str, tuple[int, Level | None, float]]
    _requirement: Requirement
    _sharing: Sharing = field(default_factory=Sharing)

    @overload
    def apply(
        self, frame: Frame, *, output: None = None, **terms: Unpack[_Terms]
    ) -> Anonymized: ...
    @overload
    def apply(
        self, frame: Frame, *, output: Where, **terms: Unpack[_Terms]
    ) -> Anonymized[pl.LazyFrame]: ...
    def apply(
        self,
        frame: Frame,
        *,
        person: str | None = None,
        unit: str | None = None,
        drop: Names = None,
        keep: Names = None,
        output: Where | None = None,
    ) -> Anonymized[Any]:
        """Generalizes `frame` at the same levels, drops the classes that fall short, and recounts.

        Raises if that would drop more rows than `max_suppression` allowed. The arguments are as for
        `tirai.anonymize`. What the first release was given holds again, unless they overrule it.
        """
        target = None if output is None else Target.checked(output, frame)
        given = Sharing.of(drop, keep, unit)
        needs, sharing = self._requirement, self._sharing.overruled_by(given)
        if person is not None:
            needs, sharing = replace(needs, person=person), replace(sharing, unit=unit)

        def checked(table: Table) -> Table:
            given.require_columns(table.schema)
            require_roles(table, list(self._columns), needs, sharing, target)
            return table

        table = checked(opened(frame, target, checked))
        table, outlet = admit(table, list(self._columns), needs, sharing, target)
        lattice = lattice_of(table, list(self._columns), needs)
        quasi = {
            name: Hierarchy((level,) if level else ())
            for name, (_, level, _) in self._columns.items()
        }
        with naming_the_row(outlet.rereadable(table), quasi):
            ladders = lattice.climb(list(quasi.values()))
        rungs = [len(each.groups) - 1 for each in ladders]
        plan = Generalization(self._columns, needs, sharing)
        return release(plan, lattice, ladders, rungs, outlet, "pinned", False)

    def save(self, path: FilePath) -> None:
        """Writes versioned JSON. It holds the values that its labels name, and no rows."""
        kinds = {kind: name for name, kind in KINDS.items()}
        columns = [
            {"name": name, "level": number, "weight": weight}
            | ({"kind": kinds[type(level)], "terms": asdict(level)} if level else {})
            for name, (number, level, weight) in self._columns.items()
        ]
        content = {"requirement": asdict(self._requirement), "columns": columns}
        if self._sharing != Sharing():
            content["sharing"] = asdict(self._sharing)
        write_document(path, "generalization", _VERSION, content, private=True)

    @classmethod
    def load(cls, path: FilePath) -> Generalization:
        def parse(document: dict[str, Any]) -> Generalization:
            columns = {
                str(entry["name"]): (
                    check_int("level", entry["level"], 0, 64),
                    check_level(KINDS[entry["kind"]](**entry["terms"])) if entry["level"] else None,
                    float(entry["weight"]),
                )
                for entry in document["columns"]
            }
            needs = Requirement(**document["requirement"])
            names = [*needs.sensitive, *needs.ordered, "" if needs.person is None else needs.person]
            if not all(isinstance(name, str) for name in names):
                raise TypeError("columns are named by text")
            return cls(
                columns, needs, Sharing.of(**asdict(Sharing()) | document.get("sharing", {}))
            )

        return read_document(path, "generalization", _VERSION, parse)

    def __repr__(self) -> str:
        levels = (f"{name}: {level or 'as it is'}" for name, (_, level, _) in self._columns.items())
        return f"Generalization({'; '.join(levels)}; for {self._requirement})"


def release(
    plan: Generalization,
    lattice: Lattice,
    ladders: list[EncodedHierarchy],
    rungs: list[int],
    outlet: Outlet,
    method: str,
    proven: bool,
) -> Anonymized[Any]:
    """Relabels the table at those rungs of its ladders, drops what falls short, and recounts."""
    requirement, names = plan._requirement, list(plan._columns)
    outcome = lattice.outcome(ladders, [weight for _, _, weight in plan._columns.values()], rungs)
    dropped, rows = outcome.dropped, lattice.rows
    if dropped > requirement.most_dropped(rows) or dropped == rows:
        raise InvalidValue(
            f"At these levels, {requirement} means dropping {dropped:,} of {rows:,} rows, "
            f"and max_suppression={requirement.max_suppression:g} does not allow that. "
            "Wait for more rows, or anonymize anew."
        )
    columns = list(zip(names, ladders, rungs, strict=True))
    outlet = outlet.labelled(
        (each.labels[rung].alias(name) for name, each, rung in columns),
        [name for name, each, rung in columns if each.has_bands(rung)],
    )
    table, found, hidden = lattice.release(ladders, rungs, outcome, outlet)
    levels = {name: number for name, (number, _, _) in plan._columns.items()}
    hierarchies = {name: ladder.hierarchy for name, ladder in zip(names, ladders, strict=True)}
    cost = outcome.loss, outcome.discernibility
    made = table, levels, dropped, *cost, proven, method, found, hierarchies, plan
    return Anonymized(*made, hidden, *outlet.account())
