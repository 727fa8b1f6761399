"""The entry point. What it calls is imported late, to keep `import tirai` light."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType
from tirai._base.files import FilePath
from tirai._io.frames import Frame
from tirai.accounting import Budget, checked
from tirai.release._report import BY_SAFE_HARBOR, Report


@dataclass(frozen=True, eq=False)
class Release:
    """The released `tables`, the two reports, and where they were written, if they were.

    The `approver`'s report has figures from the raw data. Only the `recipient`'s goes along.
    A table that was too large to hold is loaded when it is first looked up in `tables`.
    """

    tables: dict[str, pl.DataFrame] = field(repr=False)
    approver: Report = field(repr=False)
    recipient: Report = field(repr=False)
    output: Path | None
    approval: Path | None

    def __str__(self) -> str:
        """It ends up in logs, so of a DP release it gives only what the recipient gets."""
        report = self.approver.data
        sources = {source["name"]: source for source in report["sources"]}
        lines = []
        for table in report["tables"]:
            facts = [] if table["rows"] is None else [f"{table['rows']:,} rows"]
            if table["epsilon"]:
                cost = f"epsilon={table['epsilon']:g}, delta={table['delta']:g}"
                facts.append(f"{cost} for each {table['unit']}")
            else:
                source = sources[table["name"]]
                columns = len(table["columns"])
                facts = [
                    f"{table['rows']:,} of {source['rows']:,} rows",
                    f"{columns} of {columns + len(source['columns_removed'])} columns",
                    f"k = {table['k']:,} (was {source['k']:,})"
                    if table["k"]
                    else "not k-anonymous",
                ]
            lines.append(f"{table['name']}: {', '.join(facts)}")
            lines += (f"  {remark}" for remark in _remarks(table, sources.get(table["name"])))
        lines += [f"Flagged: {giveaway['finding']}" for giveaway in report["giveaways"]]
        if report["dry_run"]:
            lines.append("Dry run: nothing was written or spent.")
        if self.output:
            lines.append(f"The gate passed. Hand over the folder {self.output}")
        if self.approval:
            lines.append(f"For the approver only: {self.approval}")
        return "\n".join(lines)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}


def _remarks(table: dict[str, Any], source: dict[str, Any] | None) -> Iterator[str]:
    """What became of a table that its policy does not ask for in so many words."""
    if source and not table["epsilon"]:
        if hidden := source["columns_hidden"]:
            yield (
                f"Wholly hidden to reach k: {', '.join(hidden)}. To keep some detail, drop another "
                "quasi-identifier, raise max_suppression or give the column a weight."
            )
        if removed := [c["name"] for c in source["columns_removed"] if c["why"] == BY_SAFE_HARBOR]:
            yield f"Removed by Safe Harbor's rules: {', '.join(removed)}."
    if table["repeated"]:
        yield f"These are the stored figures as of {table['as_of']}. Nothing more was spent."
    if escaped := table["escaped"]:
        counts = ", ".join(f"{count:,} in {name}" for name, count in escaped.items())
        yield f"Cells that a spreadsheet would run begin with an apostrophe: {counts}."


def run(
    policy: FilePath | Mapping[str, Any],
    frames: Mapping[str, Frame] | None = None,
    *,
    consent: Frame | None = None,
    key: bytes | None = None,
    budget: Budget | None = None,
    as_of: dt.date | None = None,
    pin: bool = False,
    dry_run: bool = False,
) -> Release:
    """Carries out a policy: a TOML file, or a dict of the same shape.

    Tables and reports are written if the policy has an `output`, all of them or none. Raises
    `GateFailed` where the data falls short of the policy, and `tirai.BudgetExceeded`.

    - `frames`, `consent`, `key`, `budget`: these take the place of the policy's files. A frame
      may be lazy, Dask's or a path, and need not fit in memory.
    - `as_of`: the day that retention, grants, ages and a ledger's period count from; today.
    - `pin`: make the pinned generalizations that do not exist yet.
    - `dry_run`: spend and write nothing. Differentially private tables come back empty.
    """
    from tirai.release._loading import load
    from tirai.release._steps import Job, carry_out

    if as_of is not None and type(as_of) is not dt.date:
        raise InvalidType(f"as_of must be a datetime.date, not {type(as_of).__name__}.")
    job = Job(load(policy), as_of or dt.date.today(), pin, dry_run)
    if not isinstance(frames := {} if frames is None else frames, Mapping):
        raise InvalidType('frames must be a dict from tables to frames, such as {"people": frame}.')
    job.check_places([policy, consent, *frames.values()], checked(budget))
    return carry_out(job, frames, consent, key, budget)
