"""What each k costs, by each method."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product, starmap
from typing import Any

import polars as pl

from tirai._base import charts
from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.files import FilePath
from tirai._base.validate import Number, check_choice, check_int
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.select import Columns, Roles
from tirai.anonymity._anonymize import Quasi, anonymize
from tirai.anonymity._hierarchy.hierarchy import levels_of
from tirai.anonymity._outlet import Names, Sharing, load
from tirai.anonymity._risk.measures import as_list
from tirai.anonymity._risk.sensitive import Ordered
from tirai.anonymity._solve import METHODS

KS = (2, 3, 5, 10, 20, 50, 100)
_SCHEMA = {
    "k": pl.Int64,
    "method": pl.String,
    "loss": pl.Float64,
    "exact_cells": pl.Float64,
    "entropy_lost": pl.Float64,
    "two_way": pl.Float64,
    "suppressed": pl.Int64,
    "suppressed_share": pl.Float64,
    "classes": pl.Int64,
    "levels": pl.String,
    "proven_best": pl.Boolean,
}
_PANELS = {
    "loss": "Detail lost",
    "exact_cells": "Exact cells (more is better)",
    "entropy_lost": "Entropy lost",
    "two_way": "Two-way error",
}


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """What each k costs, by each method.

    Attributes:
        table: A row for each method and k, with nulls if that is out of reach.
    """

    table: pl.DataFrame

    def chart(self, path: FilePath | None = None) -> Any:
        """Draws the loss and the measures of `Utility` against k, with a line for each method.

        Args:
            path: A .png, .svg or .pdf to save it to.

        Returns:
            A Matplotlib figure.

        Raises:
            MissingExtra: Matplotlib is not installed.
        """
        figure, reached = charts.figure(9, 6.5), self.table.drop_nulls("loss")
        panels = dict(zip(_PANELS, figure.subplots(2, 2).flat, strict=True))
        for at, rows in enumerate(reached.partition_by("method")):
            method, style = rows["method"][0], {"color": f"C{at}", "marker": "os^Dv"[at]}
            for measure, axes in panels.items():
                axes.plot(rows["k"], rows[measure] * 100, label=method, **style)
            if rows["suppressed"].sum():
                dropped, label = rows["suppressed_share"] * 100, f"rows that {method} drops"
                panels["loss"].plot(rows["k"], dropped, ":", label=label, **style)
        ks = self.table["k"].unique().to_list()
        for measure, axes in panels.items():
            axes.set(xscale="log", xlabel="k", ylabel="%", title=_PANELS[measure])
            axes.set_ylim(0, 1.1 * max(axes.dataLim.y1, 1))
            axes.set_xticks(ks, ks)
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        figure.suptitle("What each k costs")
        lines, labels = panels["loss"].get_legend_handles_labels()
        figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)
        return charts.finish(figure, path)

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            fmt_str_lengths=2000,
            tbl_width_chars=150,
            tbl_formatting="UTF8_FULL",
            float_precision=4,
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
        ):
            is_unproven = (pl.col("method") == "optimal") & ~pl.col("proven_best")
            hidden = [] if self.table.filter(is_unproven).height else ["proven_best"]
            return str(self.table.drop("suppressed", *hidden))


def tradeoff(
    frame: Frame,
    quasi: Quasi,
    *,
    ks: Iterable[int] = KS,
    sensitive: Columns | None = None,
    l: int | None = None,
    t: float | None = None,
    person: str | None = None,
    unit: str | None = None,
    drop: Names = None,
    keep: Names = None,
    max_suppression: float = 0.0,
    method: str | Iterable[str] = "optimal",
    metric: str = "loss",
    diversity: str = "distinct",
    c: float = 3,
    ordered: Ordered = None,
    weights: Mapping[str, Number] | None = None,
    sample_weight: str | None = None,
    max_levels: Mapping[str, int] | None = None,
    time_limit: float = 60,
    output: None = None,
) -> Tradeoff:
    """Anonymizes at each k by each method, in memory, and gives the costs.

    The arguments that are not listed are those of `tirai.anonymize`, but it takes no `output`.

    Args:
        ks: The values of k to try.
        method: One method, or several to compare.

    Returns:
        A table of the costs, which can draw itself.

    Raises:
        InvalidValue: As `tirai.anonymize` does, but a k that is out of reach gives a row of nulls.

    Examples:
        >>> people = pl.DataFrame({"age": [31, 31, 62, 62]})
        >>> tirai.tradeoff(people, "age", ks=[2, 4]).table["exact_cells"].to_list()
        [1.0, 0.0]
    """
    listed = [method] if isinstance(method, str) or not isinstance(method, Iterable) else method
    if not (methods := list(dict.fromkeys(check_choice("method", m, METHODS) for m in listed))):
        raise InvalidValue("method must list at least one method.")
    if not isinstance(ks, Iterable) or not (sizes := sorted({check_int("k", k, 1) for k in ks})):
        raise InvalidValue("ks must list at least one k.")
    if output is not None:
        raise InvalidValue("tradeoff writes no table. Choose a k, and give output= to anonymize.")
    quasi, sensitive = as_list(quasi), as_list(sensitive)
    source = open_table(frame, asked=[quasi, sensitive, person, drop, keep])
    # A stream can be read only once, so the columns are checked first.
    Sharing.of(drop, keep, None).require_columns(source)
    given = {"quasi": quasi, "sensitive": sensitive, "person": person}
    roles = Roles.of(source, given | {"sample_weight": sample_weight})
    # No row leaves, so no identifier is refused, and the other columns are not even looked at.
    used = [name for name in source.schema if any(name in names for names in roles.names)]
    anonymize_at = partial(
        anonymize,
        load(source),
        quasi,
        sensitive=sensitive,
        l=l,
        t=t,
        person=person,
        unit=unit,
        keep=used,
        drop=[name for name in source.schema if name not in used],
        max_suppression=max_suppression,
        metric=metric,
        diversity=diversity,
        c=c,
        ordered=as_list(ordered),
        weights=weights,
        max_levels=max_levels,
        time_limit=time_limit,
    )

    def costs(method: str, k: int) -> dict[str, object]:
        weight = sample_weight if method == "microaggregate" else None
        try:
            made = anonymize_at(k=k, method=method, sample_weight=weight)
        except OutOfReach:
            return {"k": k, "method": method}
        changed = {name: level for name, level in made.levels.items() if level}
        levels = (f"{n}: {levels_of(made.hierarchies[n])[at - 1]}" for n, at in changed.items())
        return {
            "k": k,
            "method": method,
            "loss": made.loss,
            "exact_cells": made.utility.exact_cells,
            "entropy_lost": made.utility.entropy_lost,
            "two_way": made.utility.two_way,
            "suppressed": made.suppressed,
            "suppressed_share": made.suppressed / (made.risk.rows + made.suppressed),
            "classes": made.risk.classes,
            "levels": "\n".join(levels),
            "proven_best": made.proven_best,
        }

    return Tradeoff(pl.from_dicts(starmap(costs, product(methods, sizes)), _SCHEMA))
