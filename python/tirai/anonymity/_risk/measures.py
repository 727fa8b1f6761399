"""How easily the people in a table can be singled out, and what their class gives away."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import check_int, check_positive
from tirai._columns.codes import physical
from tirai._columns.text import is_text, to_text
from tirai._engine.ops import ROWS, count_by, left_join
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.select import Columns, Roles, select
from tirai.anonymity._risk.classes import HeldClasses, PartedClasses
from tirai.anonymity._risk.frequency_set import SIZE, Tallied, count_sizes, quasi_keys
from tirai.anonymity._risk.rollup import NO_ROWS
from tirai.anonymity._risk.sensitive import declared_order


def k_anonymity(frame: Frame, quasi: Columns) -> int:
    """The size of the smallest class: the fewest rows that agree on every column of `quasi`.

    Null is a value of its own, NaN equals NaN, and -0.0 equals 0.0.
    """
    roles = Roles.of(frame, {"quasi": quasi})

    def smallest(parts: PartitionedTable) -> int | None:
        if parts.whole is None:
            return min(_census(parts, roles.tags[0]), default=None)
        return _core.smallest_class(physical(parts.whole))

    if (k := roles.source.compare(roles.tags[0], smallest)) is None:
        raise InvalidValue(NO_ROWS)
    return k


def class_sizes(frame: Frame, quasi: Columns) -> pl.Series:
    """For each row, how many rows agree with it on every column of `quasi`, itself included."""
    [columns] = select(frame, quasi=quasi)
    return pl.Series("class_size", _core.class_sizes(physical(columns)))


@dataclass(frozen=True)
class Disclosure:
    """What the worst class gives away about one sensitive column. t is by `distance`."""

    l: int
    entropy_l: float
    recursive_l: int
    t: float
    distance: str


@dataclass(frozen=True)
class Risk:
    """A class's size is its rows or, where `unit` is "person", its people. See docs/risk.md."""

    k: int
    classes: int
    uniques: int
    rows: int
    unit: str
    sizes: dict[int, int] = field(repr=False)
    threshold: int
    rows_at_risk: int
    prosecutor: float
    marketer: float
    journalist: float | None = None
    l: int | None = None
    entropy_l: float | None = None
    recursive_l: int | None = None
    t: float | None = None
    sensitive: dict[str, Disclosure] = field(default_factory=dict)
    riskiest: tuple[int, ...] = ()
    singling_out: tuple[tuple[tuple[str, ...], int], ...] = ()

    def __str__(self) -> str:
        one, many = ("person", "people") if self.unit == "person" else ("row", "rows")
        lines = {
            "k": f"{self.k:,} (the {many} in the smallest class)",
            "classes": f"{self.classes:,} in {self.rows:,} rows",
            "uniques": f"{self.uniques:,} (classes of one {one})",
            "rows at risk": f"{self.rows_at_risk:,} ({self.rows_at_risk / self.rows:.1%}) "
            f"in classes of under {self.threshold} {many}",
            "prosecutor": f"{self.prosecutor:.2%} (the chance to identify the most exposed)",
            "marketer": f"{self.marketer:.2%} (the share of rows that a guesser gets right)",
        }
        if self.journalist is not None:
            lines["journalist"] = f"{self.journalist:.2%} (the most exposed, in the population)"
        for name, worst in self.sensitive.items():
            lines[f"{name!r}"] = (
                f"l = {worst.l}, entropy l = {worst.entropy_l:.2f}, "
                f"recursive l = {worst.recursive_l}, t = {worst.t:.3f} by {worst.distance} distance"
            )
        if self.riskiest:
            lines["riskiest rows"] = ", ".join(map(str, self.riskiest)) + " (counted from 0)"
        shown = [f"{label:<14} {text}" for label, text in lines.items()]
        shown += [f"singled out    {n:,} by {' + '.join(names)}" for names, n in self.singling_out]
        return "\n".join(shown)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}


def risk(
    frame: Frame,
    quasi: Columns,
    *,
    sensitive: Columns | None = None,
    person: str | None = None,
    population: Frame | None = None,
    threshold: int = 5,
    c: float = 3,
    ordered: Iterable[str] | None = None,
    riskiest: int = 0,
    singling_out: int = 0,
) -> Risk:
    """Measures re-identification risk, exactly. The result is not itself private.

    - `sensitive`: columns to measure l-diversity and t-closeness of.
    - `person`: the column that says whose a row is. Classes then count people.
    - `population`: the people that the table was drawn from, a row each, for journalist risk.
    - `threshold`: rows in classes smaller than this are at risk.
    - `c`: the constant of recursive (c, l)-diversity.
    - `ordered`: the sensitive columns whose t uses ordered distance; by default dates, times and
      numbers with fractions. Whole numbers may be codes, and get equal distance.
    - `riskiest`: how many row numbers to give, from the smallest classes.
    - `singling_out`: find the smallest sets, of up to this many columns, that leave someone alone.
    """
    threshold, constant = check_int("threshold", threshold, 1), float(check_positive("c", c))
    riskiest, singling_out = (
        check_int("riskiest", riskiest, 0),
        check_int("singling_out", singling_out, 0),
    )
    roles = Roles.of(frame, {"quasi": quasi, "sensitive": sensitive, "person": person})
    columns, secrets, people = roles.empty()
    if len(people) > 1:
        raise InvalidValue(f"person must be one column, and selects {len(people)}.")
    crowd = None if population is None else Roles.of(population, {"quasi": quasi})
    if not (secrets or people or riskiest or singling_out or crowd):
        census = roles.source.compare(roles.tags[0], partial(_census, quasi=roles.tags[0]))
        return _summary(census, {size: size * n for size, n in census.items()}, threshold)

    declared, parts = declared_order(roles.names[1], ordered), roles.read()
    found: HeldClasses | PartedClasses
    if parts.whole is None:
        lasting = parts.persist() if riskiest else parts
        found = PartedClasses(roles, lasting, declared, constant, bool(riskiest or crowd))
    else:
        found = HeldClasses(roles, parts.whole, declared, constant)
    both = found.sizes.fold(
        lambda part: (count_sizes(part), count_sizes(part, ROWS)),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
    )
    result = _summary(dict(sorted(both[0].items())), both[1], threshold)
    if people:
        result = replace(result, unit="person")
    if secrets:
        distances = ["ordered" if by_rank else "equal" for by_rank in found.ordered]
        each = [Disclosure(*worst, by) for worst, by in zip(found.worst, distances, strict=True)]
        result = _with_disclosures(result, secrets, each)
    if crowd:
        rows = _in_population(found.keyed, columns, crowd).sum(partial(count_sizes, amount=ROWS))
        result = replace(result, journalist=1 / min(rows), marketer=_guessed(rows))
    if riskiest:
        result = replace(result, riskiest=_riskiest(found.of_rows(), riskiest))
    if singling_out and result.uniques:
        sets = _singling_out(roles.names[0], found.alone, singling_out)
        result = replace(result, singling_out=sets)
    return result


def _census(parts: PartitionedTable, quasi: list[str]) -> dict[int, int]:
    """How many classes have each size, ascending."""
    if parts.whole is not None:
        return dict(_core.census(physical(parts.whole)))
    return dict(sorted(Tallied.of(parts, quasi, [], None).census().items()))


def _guessed(rows: dict[int, int]) -> float:
    """Takes the rows in classes of each size."""
    return sum(count / size for size, count in sorted(rows.items())) / sum(rows.values())


def _summary(census: dict[int, int], rows: dict[int, int], threshold: int) -> Risk:
    """Takes the classes of each size, and the rows in them."""
    if not census:
        raise InvalidValue(NO_ROWS)
    return Risk(
        k=min(census),
        classes=sum(census.values()),
        uniques=census.get(1, 0),
        rows=sum(rows.values()),
        unit="row",
        sizes=census,
        threshold=threshold,
        rows_at_risk=sum(count for size, count in rows.items() if size < threshold),
        prosecutor=1 / min(census),
        marketer=_guessed(rows),
    )


def _with_disclosures(result: Risk, columns: list[pl.Series], worst: list[Disclosure]) -> Risk:
    names = Counter(series.name for series in columns)
    if len(names) < len(columns):
        raise InvalidValue(
            f"sensitive has {names.most_common(1)[0][0]!r} twice. Drop or alias one."
        )
    return replace(
        result,
        l=min(each.l for each in worst),
        entropy_l=min(each.entropy_l for each in worst),
        recursive_l=min(each.recursive_l for each in worst),
        t=max(each.t for each in worst),
        sensitive=dict(zip(names, worst, strict=True)),
    )


def _in_population(
    found: PartitionedTable, columns: list[pl.Series], crowd: Roles
) -> PartitionedTable:
    """The classes, each with the size that it has in the population if that is more."""
    [others], keys, spelled = crowd.empty(), quasi_keys(len(columns)), []
    if [series.name for series in others] != [series.name for series in columns]:
        raise InvalidValue("quasi selects other columns in the population. Name them one by one.")
    for key, ours, theirs in zip(keys, columns, others, strict=True):
        if ours.dtype != theirs.dtype and (is_text(ours.dtype) or is_text(theirs.dtype)):
            spelled.append(key)  # One of them came from a CSV.
        elif ours.dtype != theirs.dtype:
            raise InvalidType(
                f"Column {ours.name!r} has the type {ours.dtype} in the table and {theirs.dtype} "
                "in the population. Cast one to the other."
            )

    def alike(part: pl.DataFrame) -> pl.DataFrame:
        return part.with_columns(to_text(part[key]) for key in spelled)

    parts = crowd.read()
    named = parts.map(lambda part: alike(pl.DataFrame(dict(zip(keys, part, strict=True)))))
    counted = count_by(named, keys).map(lambda part: part.rename({ROWS: "crowd"}))
    larger = pl.max_horizontal(SIZE, "crowd")
    return left_join(found.map(alike), counted, keys).map(lambda part: part.with_columns(larger))


def _riskiest(sizes: PartitionedTable, count: int) -> tuple[int, ...]:
    """The first rows of the smallest classes."""
    Best = tuple[int, pl.DataFrame]

    def least(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.bottom_k(count, by=[SIZE, "row"]).sort(SIZE, "row")

    def of_part(part: pl.DataFrame) -> Best:
        return part.height, least(part.with_columns(row=np.arange(part.height)))

    def merge(first: Best, second: Best) -> Best:
        later = second[1].with_columns(pl.col("row") + first[0])
        return first[0] + second[0], least(pl.concat([first[1], later]))

    return tuple(sizes.fold(of_part, merge)[1]["row"])


def _singling_out(
    columns: list[str], alone_by: Callable[[Sequence[int]], int], most: int
) -> tuple[tuple[tuple[str, ...], int], ...]:
    """Each set of columns that leaves someone alone while no part of it does, and how many."""
    minimal: dict[tuple[int, ...], int] = {}
    safe: set[tuple[int, ...]] = {()}
    with progress("Trying sets of columns", most) as report:
        for size in range(1, min(most, len(columns)) + 1):
            wider = [
                (*s, extra) for s in safe for extra in range(s[-1] + 1 if s else 0, len(columns))
            ]
            wider = [s for s in wider if safe.issuperset(combinations(s, size - 1))]
            safe = set()
            for done, subset in enumerate(wider):
                if alone := alone_by(subset):
                    minimal[subset] = alone
                else:
                    safe.add(subset)
                report(size - 1 + done / len(wider))
    ranked = sorted(minimal, key=lambda subset: (len(subset), -minimal[subset], subset))
    return tuple((tuple(columns[at] for at in subset), minimal[subset]) for subset in ranked)
