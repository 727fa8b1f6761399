"""Who has agreed to the purpose of a release. Every doubt counts against a grant."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from tirai._columns.codes import factorize, repeats_much
from tirai._columns.text import is_text, to_text
from tirai._engine.ops import left_join
from tirai._engine.table import PartitionedTable
from tirai.release._dates import instants, readable_instants
from tirai.release._grid import Grid, Mask, cellwise, mask_of
from tirai.release._inputs import Input
from tirai.release._numbering import NUMBER, Numbered
from tirai.release._policy import Consent


@dataclass(frozen=True)
class Records:
    """The records that bear on the purpose: a `person`, and a time `granted` or `withdrawn`."""

    _grid: Grid
    # Under DP, the person and the time of every record as they were read, if times are text.
    as_read: Grid | None

    @classmethod
    def read(
        cls, given: Input, consent: Consent, purpose: str, today: dt.date, private: bool
    ) -> "Records":
        names = [getattr(consent, f"{n}_column") for n in ("person", "purpose", "status", "time")]
        given.require_columns(names)
        read = instants if private else readable_instants
        time, named = pl.col("time"), pl.col("purpose")
        grants = pl.col("status").is_in([word.strip().lower() for word in consent.granted])
        grants, for_this = grants.fill_null(False), named.eq_missing(purpose.strip().lower())
        # A withdrawal with no time of day lasts all that day, and one with no date for good.
        all_day = pl.when(time == time.dt.truncate("1d")).then(
            time + pl.duration(hours=24, microseconds=-1)
        )
        times = {
            "granted": pl.when(grants & for_this & (time.dt.date() <= today)).then(time),
            "withdrawn": pl.when(~grants & (for_this | named.is_null())).then(
                pl.coalesce(all_day, time, pl.lit(dt.datetime.max))
            ),
        }

        def judged(part: pl.DataFrame) -> pl.DataFrame:
            who, why, status, when = map(part.get_column, names)
            cells = {"purpose": _folded(why), "status": _folded(status), "time": read(when)}
            table = pl.DataFrame({"person": who} | cells).select("person", **times)
            return table.filter(pl.coalesce(*times).is_not_null())

        schema = judged(pl.DataFrame(schema=given.schema)).schema
        # A grant with an unreadable time counts for nothing, so such times are counted with noise.
        checked = private and is_text(given.schema[consent.time_column])
        as_read = given.stored(names) if checked else None
        cells = as_read.read() if as_read else given.read(names)
        return cls(Grid.of(cellwise(cells, judged), schema), as_read)

    @property
    def ids(self) -> Grid:
        return self._grid.select(["person"])

    def agreed(self, ids: Numbered, people: Numbered | None) -> Mask:
        """For each number, whether that person's latest record is a grant.

        `people` are those of the export. Without them, each person's answer depends on their own
        records only, as differential privacy needs, and no other spelling is tried.
        """
        grants = self._grid.select(["granted"]).mask(lambda part: part["granted"].is_not_null())
        withdrawals = ~grants
        if people and (strays := withdrawals & ~ids.rows(people.known())).any():
            grants &= self._after(strays)
        agreed = ids.known(grants)
        contested = ids.rows(agreed & ids.marks(withdrawals)) & (grants | withdrawals)
        times = ids.grid | self._grid.select(["granted", "withdrawn"])
        for part in _latest(times.read(contested), NUMBER):
            agreed[part.filter(pl.col("granted") <= pl.col("withdrawn"))[NUMBER].to_numpy()] = False
        return agreed

    def _after(self, strays: Mask) -> Mask:
        """A withdrawal under an ID that is nobody's counts for all that it could be meant as."""

        def loosely(part: pl.DataFrame) -> pl.DataFrame:
            return part.with_columns(_loosely(part["person"]))

        withdrawals = self._grid.select(["person", "withdrawn"]).read(strays).map(loosely)
        last = _latest(withdrawals.map(pl.DataFrame.drop_nulls), "person")
        both = left_join(
            self._grid.select(["person", "granted"]).read().map(loosely), last, ["person"]
        )
        return ~mask_of(both, lambda part: part["granted"] <= part["withdrawn"])


def _latest(times: PartitionedTable, key: str) -> PartitionedTable:
    def latest(part: pl.DataFrame) -> pl.DataFrame:
        return part.group_by(key, maintain_order=True).max()

    return times.repartition([key], latest).map(latest)


def _loosely(ids: pl.Series) -> pl.Series:
    """Without what forms and spreadsheets change: case, punctuation, leading zeros and a .0."""
    return _folded(ids).str.replace_all(r"\.0+$|[^\pL\pN]", "").str.strip_chars_start("0")


def _folded(cells: pl.Series) -> pl.Series:
    def folded(values: pl.Series) -> pl.Series:
        return to_text(values).str.strip_chars().str.to_lowercase().replace("", None)

    if cells.dtype != pl.String or not repeats_much(cells):
        return folded(cells)
    found = factorize([cells])
    return folded(cells.gather(found.first_rows)).gather(found.group_ids)
