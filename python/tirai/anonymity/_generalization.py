"""A full-domain generalization: one level for each column. It can be saved and applied again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic, ParamSpec, Protocol, cast, overload

import polars as pl
from typing_extensions import TypeVar

from tirai._base.display import ShownAsText
from tirai._base.files import FilePath, read_document, require_outside_release, write_document
from tirai._base.validate import check_int, listing
from tirai._base.wording import how_many
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.output import Where, open_sink
from tirai._io.sink import Sink
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import KINDS, Common, check_level, describe_level
from tirai.anonymity._methods.optimal import solve_pinned
from tirai.anonymity._methods.solution import ChosenLevel, Solution
from tirai.anonymity._outlet import Names, Published, Sharing, publish
from tirai.anonymity._risk.report import Risk
from tirai.anonymity._risk.sensitive import declared_order
from tirai.anonymity._utility import Utility

FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame, default=pl.DataFrame)
P = ParamSpec("P")

_VERSION = 1


@dataclass(frozen=True, eq=False)
class Anonymized(ShownAsText, Generic[FrameT]):
    """A release and how it was made. `risk` was recounted from `frame` itself.

    Where the release was written to an `output`, `frame` is a LazyFrame that reads it, and
    `escaped` has each column's cells that a CSV shields from spreadsheets with an apostrophe.

    `hidden` names the quasi-identifiers of which one label is left, `left_out` the columns that
    were dropped, and `linked_by` the person column if it was released. `respelled` names those
    whose numbers or dates the options of a `tirai.Input` rewrote.

    `utility` says what was lost. `giveaways` names, for each column that was released as it is,
    the coarsened quasi-identifiers that can be told from it all the same.

    Only "optimal" has levels and a generalization, and can be proven the best. Nor is
    there a generalization where `quasi` computed a column, as it could not be applied again.
    """

    frame: FrameT = field(repr=False)
    levels: dict[str, int]
    suppressed: int
    loss: float
    discernibility: int
    proven_best: bool
    method: str
    risk: Risk = field(repr=False)
    hierarchies: dict[str, Hierarchy] = field(repr=False)
    generalization: Generalization | None = field(repr=False)
    utility: Utility = field(repr=False)
    giveaways: dict[str, list[str]] = field(repr=False)
    hidden: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list, repr=False)
    linked_by: str | None = field(default=None, repr=False)
    escaped: dict[str, int] = field(default_factory=dict, repr=False)
    respelled: list[str] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        total = self.risk.rows + self.suppressed
        reached = f"k = {self.risk.k:,}"
        if self.risk.sensitive:
            distances = " and ".join(sorted({x.distance for x in self.risk.sensitive.values()}))
            reached += f", l = {self.risk.l}, t = {self.risk.t:.3f} by {distances} distance"
        verdict = "proven best" if self.proven_best else "NOT proven best: time ran out"
        lines = [
            f"{reached}, recounted on the output "
            f"({verdict if self.method == 'optimal' else self.method})",
            f"dropped {self.suppressed:,} of {how_many(total, 'row')} "
            f"({self.suppressed / total:.1%}); "
            f"lost {self.loss:.1%} of the quasi-identifiers' detail",
        ]
        lines += _levels(self.levels, self.hierarchies)
        lines.append(str(self.utility))
        lines += (
            f"{name!r} gives away {listing(secrets)}, and was released as it is. Drop it, or make "
            "it a quasi-identifier too."
            for name, secrets in self.giveaways.items()
        )
        if self.hidden:
            cure = (
                'The method "local" generalizes only the rows that need it, and keeps far more. '
                "Or give a column more weight, or allow some rows to be dropped."
                if self.levels
                else "To spare a column, give it more weight."
            )
            hidden = listing(self.hidden, len(self.hidden))
            lines.append(f"wholly hidden, as one label is left: {hidden}. {cure}")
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


class _TypedByOutput(Protocol[P]):
    @overload
    def __call__(self, *args: Any, output: Where, **kwargs: Any) -> Anonymized[pl.LazyFrame]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Anonymized[pl.DataFrame]: ...


def typed_by_output(function: Callable[P, Anonymized[Any]]) -> _TypedByOutput[P]:
    """Tells a type checker that the result's frame is lazy if an `output` is given."""
    return cast("_TypedByOutput[P]", function)


def _levels(levels: dict[str, int], hierarchies: dict[str, Hierarchy]) -> Iterator[str]:
    for name, level in levels.items():
        steps = ["as it is", *map(str, levels_of(hierarchies[name]))]
        # A pinned generalization keeps only its own level.
        chosen = min(level, len(steps) - 1)
        steps[chosen] = f"[{steps[chosen]}]"
        yield f"  {name}, level {level}: {' -> '.join(steps)}"


@dataclass(frozen=True, repr=False)
class Generalization:
    """The levels and the privacy criteria of an optimal release, to use again on other rows."""

    _columns: dict[str, ChosenLevel]
    criteria: PrivacyCriteria
    _sharing: Sharing = field(default_factory=Sharing)

    @classmethod
    def of(cls, solution: Solution) -> Generalization | None:
        """That of a solution, unless its method gives a column no level."""
        return cls(solution.levels, solution.criteria) if solution.levels else None

    @property
    def quasi(self) -> list[str]:
        """The names of the quasi-identifiers."""
        return list(self._columns)

    def describe(self, name: str) -> str:
        """A column's level in words that name no value of the table, as its own text may."""
        return describe_level(self._columns[name].level)

    def solve(self, table: PartitionedTable, criteria: PrivacyCriteria) -> Solution:
        """As a `Solver`, at these levels. Raises if they would suppress too many rows."""
        return solve_pinned(table, self._columns, criteria)

    @overload
    def apply(self, frame: Frame, *, output: None = None, **kwargs: Any) -> Anonymized: ...
    @overload
    def apply(self, frame: Frame, *, output: Where, **kwargs: Any) -> Anonymized[pl.LazyFrame]: ...
    def apply(  # type: ignore[misc]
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
        saved = [self._columns, self.criteria.columns, self._sharing.drop, self._sharing.keep]
        sink, source = (
            open_sink(output, frame),
            open_table(frame, asked=[*saved, person, drop, keep]),
        )
        given = Sharing.of(drop, keep, unit)
        given.require_columns(source)
        criteria, sharing = self.criteria, self._sharing.overruled_by(given)
        if person is not None:
            criteria, sharing = replace(criteria, person=person), replace(sharing, unit=unit)
        # Level 0 and the commonest values do not say whether the column was read as numbers.
        quasi = {
            name: None if level is None or isinstance(level, Common) else Hierarchy((level,))
            for name, (_, level, _) in self._columns.items()
        }
        declared = declared_order(criteria.sensitive, criteria.ordered)
        published = publish(source, quasi, criteria, declared, sharing, sink, self.solve)
        return to_result(published, sharing, sink)

    def save(self, path: FilePath) -> None:
        """Writes versioned JSON. It holds the values that its labels name, and no rows."""
        require_outside_release(path, "generalization")
        kinds = {kind: name for name, kind in KINDS.items()}
        columns = [
            {"name": name, "level": number, "weight": weight}
            | ({"kind": kinds[type(level)], "terms": asdict(level)} if level else {})
            for name, (number, level, weight) in self._columns.items()
        ]
        content = {"requirement": asdict(self.criteria), "columns": columns}
        if self._sharing != Sharing():
            content["sharing"] = asdict(self._sharing)
        write_document(path, "generalization", _VERSION, content, private=True)

    @classmethod
    def load(cls, path: FilePath) -> Generalization:
        def parse(document: dict[str, Any]) -> Generalization:
            columns = {
                str(entry["name"]): ChosenLevel(
                    check_int("level", entry["level"], 0, 64),
                    check_level(KINDS[entry["kind"]](**entry["terms"])) if entry["level"] else None,
                    float(entry["weight"]),
                )
                for entry in document["columns"]
            }
            criteria = PrivacyCriteria(**document["requirement"])
            if not all(isinstance(name, str) for name in [*criteria.columns, *criteria.ordered]):
                raise TypeError("columns are named by text")
            sharing = asdict(Sharing()) | document.get("sharing", {})
            return cls(columns, criteria, Sharing.of(**sharing))

        return read_document(path, "generalization", _VERSION, parse)

    def __repr__(self) -> str:
        levels = (f"{name}: {level or 'as it is'}" for name, (_, level, _) in self._columns.items())
        return f"Generalization({'; '.join(levels)}; for {self.criteria})"


def to_result(published: Published, sharing: Sharing, sink: Sink | None) -> Anonymized[Any]:
    frame, solution, risk, left_out, respelled, giveaways = published
    levels, criteria = solution.levels, solution.criteria
    return Anonymized(
        frame=frame,
        levels={name: each.number for name, each in levels.items()},
        suppressed=solution.suppressed,
        loss=solution.loss,
        discernibility=solution.discernibility,
        proven_best=solution.proven_best,
        method=solution.method,
        risk=risk,
        hierarchies=solution.hierarchies,
        generalization=Generalization(levels, criteria, sharing) if levels else None,
        utility=solution.utility(),
        giveaways=giveaways,
        hidden=solution.hidden,
        left_out=left_out,
        linked_by=None if criteria.person in left_out else criteria.person,
        escaped=dict(sink.escaped) if sink else {},
        respelled=respelled,
    )
