"""What a release gives back to Python, and prints."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.display import ShownAsText
from tirai._base.wording import how_many
from tirai.release._report.render import BY_SAFE_HARBOR, Report


class ReleasedTables(Mapping[str, pl.DataFrame]):
    """Loads each table when it is first looked up."""

    def __init__(self, tables: Mapping[str, Callable[[], pl.DataFrame]]) -> None:
        self._tables = tables
        self._loaded: dict[str, pl.DataFrame] = {}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._loaded:
            self._loaded[name] = self._tables[name]()
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<released tables: {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy holds the frames, and not the partitions, which may have raw IDs."""
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False)
class Release(ShownAsText):
    """What `run` gives: the released tables and their reports.

    Attributes:
        tables: Each released table by its name. One that was too large to hold is loaded when it is
            first looked up.
        approver: The report for whoever approves. It has figures from the raw data, and stays with
            you.
        recipient: The report that goes along with the tables.
        output: The folder that was written, or the URL of the database, if one was.
        approval: The file of the approver's report, if it was written.
    """

    tables: Mapping[str, pl.DataFrame] = field(repr=False)
    approver: Report = field(repr=False)
    recipient: Report = field(repr=False)
    output: Path | str | None
    approval: Path | None

    def __str__(self) -> str:
        """It ends up in logs, so of a DP release it gives only what the recipient gets."""
        report = self.approver.data
        sources = {source["name"]: source for source in report["sources"]}
        lines: list[str] = []
        if "risk_left" in report:
            lines += _of_a_copy(report)
        for table in report["tables"] if not lines else ():
            facts = [] if table["rows"] is None else [how_many(table["rows"], "row")]
            if table["epsilon"]:
                cost = f"epsilon={table['epsilon']:g}, delta={table['delta']:g}"
                facts.append(f"{cost} for each {table['unit']}")
            else:
                source = sources[table["name"]]
                columns = len(table["columns"])
                facts = [
                    f"{table['rows']:,} of {how_many(source['rows'], 'row')}",
                    f"{columns} of {columns + len(source['columns_removed'])} columns",
                    f"k = {k:,} (was {source['k']:,})" if (k := table["k"]) else "not k-anonymous",
                ]
            lines.append(f"{table['name']}: {', '.join(facts)}")
            lines += (f"  {remark}" for remark in _remarks(table, sources.get(table["name"])))
        lines += [f"Flagged: {giveaway['finding']}" for giveaway in report["giveaways"]]
        if report["dry_run"]:
            lines.append("Dry run: nothing was written or spent.")
        if self.output:
            what = "Hand over the folder" if isinstance(self.output, Path) else "Wrote"
            lines.append(f"The gate passed. {what} {self.output}")
        if self.approval:
            lines.append(f"For the approver only: {self.approval}")
        return "\n".join(lines)


def _of_a_copy(report: dict[str, Any]) -> Iterator[str]:
    for table, source in zip(report["tables"], report["sources"], strict=True):
        yield f"{table['name']}: {table['rows']:,} of {how_many(source['rows'], 'row')}"
    yield "The risk that is left:"
    yield from (f"  {sentence}" for sentence in report["risk_left"])


def _remarks(table: dict[str, Any], source: dict[str, Any] | None) -> Iterator[str]:
    """What became of a table that its policy does not ask for in so many words."""
    if source and not table["epsilon"]:
        if left := source["utility"]:
            yield (
                f"{left['exact_cells']:.1%} of the quasi-identifiers' cells are exact, and "
                f"{left['entropy_lost']:.1%} of their entropy is lost."
            )
        if hidden := source["columns_hidden"]:
            yield (
                f"Wholly hidden to reach k: {', '.join(hidden)}. To keep some detail, use the "
                'method "local", drop another quasi-identifier or give the column a weight.'
            )
        if removed := [c["name"] for c in source["columns_removed"] if c["why"] == BY_SAFE_HARBOR]:
            yield f"Removed by Safe Harbor's rules: {', '.join(removed)}."
    if table["repeated"]:
        yield f"These are the stored figures as of {table['as_of']}. Nothing more was spent."
    if escaped := table["escaped"]:
        counts = ", ".join(f"{count:,} in {name}" for name, count in escaped.items())
        yield f"Cells that a spreadsheet would run begin with an apostrophe: {counts}."
