"""What each k costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from tirai._base import charts
from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.files import FilePath
from tirai._base.validate import Number, check_int
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.select import Columns, Roles
from tirai.anonymity._anonymize import Quasi, anonymize
from tirai.anonymity._hierarchy.hierarchy import levels_of
from tirai.anonymity._outlet import Names, Sharing, load
from tirai.anonymity._risk.measures import as_list
from tirai.anonymity._risk.sensitive import Ordered

KS = (2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """`table` has a row for each k, with nulls if it is out of reach."""

    table: pl.DataFrame

    def chart(self, path: FilePath | None = None) -> Any:
        """A Matplotlib figure of loss against k, also saved to `path` if that is given."""
        figure, reached = charts.figure(6.4, 4), self.table.drop_nulls("loss")
        axes = figure.subplots()
        axes.plot(
            reached["k"], reached["loss"] * 100, "o-", label="detail lost, dropped rows included"
        )
        axes.plot(reached["k"], reached["suppressed_share"] * 100, "s--", label="rows dropped")
        axes.set(xscale="log", xlabel="k", ylabel="%", title="What each k costs", ylim=(0, None))
        axes.set_xticks(reached["k"].to_list(), reached["k"].to_list())
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
        return charts.finish(figure, path)

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            fmt_str_lengths=2000,
            tbl_width_chars=140,
            tbl_formatting="UTF8_FULL",
            float_precision=4,
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
        ):
            return str(self.table)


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
    method: str = "optimal",
    metric: str = "loss",
    diversity: str = "distinct",
    c: float = 3,
    ordered: Ordered = None,
    weights: Mapping[str, Number] | None = None,
    max_levels: Mapping[str, int] | None = None,
    time_limit: float = 60,
    output: None = None,
) -> Tradeoff:
    """Anonymizes at each of `ks`, in memory. The other arguments are those of `tirai.anonymize`."""
    if not isinstance(ks, Iterable) or not (sizes := sorted({check_int("k", k, 1) for k in ks})):
        raise InvalidValue("ks must list at least one k.")
    if output is not None:
        raise InvalidValue("tradeoff writes no table. Choose a k, and give output= to anonymize.")
    source, quasi, sensitive = open_table(frame), as_list(quasi), as_list(sensitive)
    # A stream can be read only once, so the columns are checked first.
    Sharing.of(drop, keep, None).require_columns(source)
    Roles.of(source, {"quasi": quasi, "sensitive": sensitive, "person": person})
    anonymize_at = partial(
        anonymize,
        load(source),
        quasi,
        sensitive=sensitive,
        l=l,
        t=t,
        person=person,
        unit=unit,
        keep=source.schema.names(),  # No row leaves, so no identifier is refused.
        max_suppression=max_suppression,
        method=method,
        metric=metric,
        diversity=diversity,
        c=c,
        ordered=as_list(ordered),
        weights=weights,
        max_levels=max_levels,
        time_limit=time_limit,
    )
    schema = {
        "k": pl.Int64,
        "loss": pl.Float64,
        "suppressed": pl.Int64,
        "suppressed_share": pl.Float64,
        "classes": pl.Int64,
        "levels": pl.String,
        "proven_best": pl.Boolean,
    }

    def costs(k: int) -> dict[str, object]:
        try:
            made = anonymize_at(k=k)
        except OutOfReach:
            return {"k": k}
        changed = {name: level for name, level in made.levels.items() if level}
        levels = (f"{n}: {levels_of(made.hierarchies[n])[at - 1]}" for n, at in changed.items())
        share = made.suppressed / (made.risk.rows + made.suppressed)
        found = k, made.loss, made.suppressed, share, made.risk.classes, "\n".join(levels)
        return dict(zip(schema, (*found, made.proven_best), strict=True))

    return Tradeoff(pl.from_dicts(map(costs, sizes), schema))
