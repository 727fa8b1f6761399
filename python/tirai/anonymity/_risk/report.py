"""What `risk` found."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from tirai._base import charts
from tirai._base.display import ShownAsText
from tirai._base.files import FilePath
from tirai._base.wording import how_many

_BANDS = (1, 2, 5, 10, 20, 50, 100, 1000)


@dataclass(frozen=True)
class Disclosure:
    """What the worst class gives away about one sensitive column.

    Attributes:
        l: The fewest distinct values in a class.
        entropy_l: The least exponential of their entropy.
        recursive_l: The greatest l for which every class is recursively (c, l)-diverse.
        t: The greatest distance of a class from the whole table.
        distance: The kind of that distance: "equal" or "ordered".
    """

    l: int
    entropy_l: float
    recursive_l: int
    t: float
    distance: str


@dataclass(frozen=True)
class Risk(ShownAsText):
    """How easily the people in a table can be singled out. It is not itself private.

    Attributes:
        k: The size of the smallest class.
        classes: The number of classes.
        uniques: The classes of size one.
        rows: The rows of the table.
        unit: What a class's size counts: "row" or "person".
        sizes: For each size, the number of classes that have it.
        threshold: The size below which a class is at risk.
        rows_at_risk: The rows in such classes.
        prosecutor: The chance to identify the most exposed of those who are known to be in it.
        marketer: The share of the rows that a guesser gets right.
        journalist: With a table as the population, the chance for the most exposed in that.
        l: The least distinct l of any class and sensitive column.
        entropy_l: The least entropy l.
        recursive_l: The least recursive l.
        t: The greatest t.
        sensitive: Those four for each sensitive column.
        riskiest: The numbers of the rows in the smallest classes, if they were asked for.
        singling_out: The minimal sets of columns that make someone unique, and how many.
        highest_risk: Of a sample, the greatest chance that a row is matched in the population.
        expected_matches: The sum of those chances.
        household_matches: The same for the chance that anyone in a row's household is matched.
        population_uniques: Pitman's estimate of the people who are alone in the population.
    """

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
    highest_risk: float | None = None
    expected_matches: float | None = None
    household_matches: float | None = None
    population_uniques: float | None = None

    @cached_property
    def by_row(self) -> pl.DataFrame | None:
        """Each row's `risk`, `household_risk` if there are households, and `suda` score.

        It is `None` unless the table was measured as a sample. The scores are computed at the first
        use, in a time that can double with each quasi-identifier.
        """
        # It is no field, so that the fields stay plain values that JSON can hold.
        score: Callable[[], pl.DataFrame] | None = vars(self).get("_score")
        return score() if score else None

    def chart(self, path: FilePath | None = None) -> Any:
        """Draws how many rows, or people, are in classes of each size.

        Args:
            path: A .png, .svg or .pdf to save it to.

        Returns:
            A Matplotlib figure.

        Raises:
            MissingExtra: Matplotlib is not installed.
        """
        figure, bands = charts.figure(6.4, 4), size_bands(self, self.threshold)
        axes, members = figure.subplots(), "People" if self.unit == "person" else "Rows"
        labels = [_band_label(low, high) for low, high, _ in bands]
        colours = ["tab:red" if low < self.threshold else "tab:blue" for low, _, _ in bands]
        bars = axes.bar(labels, [count for _, _, count in bands], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}")
        title = f"{members} by the size of their class; red is under {self.threshold:,}"
        axes.set(title=title, xlabel="size of the class", ylabel=members.lower())
        axes.margins(y=0.1)
        return charts.finish(figure, path)

    def __str__(self) -> str:
        one, many = ("person", "people") if self.unit == "person" else ("row", "rows")
        lines = {
            "k": f"{self.k:,} (the {many} in the smallest class)",
            "classes": f"{self.classes:,} in {how_many(self.rows, 'row')}",
            "uniques": f"{self.uniques:,} (classes of one {one})",
            "rows at risk": f"{self.rows_at_risk:,} ({self.rows_at_risk / self.rows:.1%}) "
            f"in classes of under {self.threshold} {many}",
            "prosecutor": f"{self.prosecutor:.2%} (the chance to identify the most exposed)",
            "marketer": f"{self.marketer:.2%} (the share of rows that a guesser gets right)",
        }
        if self.journalist is not None:
            lines["journalist"] = f"{self.journalist:.2%} (the most exposed, in the population)"
        if self.expected_matches is not None:
            matches, at_home = self.expected_matches, self.household_matches
            lines["highest risk"] = f"{self.highest_risk:.2%} (of a row, in the population)"
            lines["matches"] = f"{matches:,.1f} rows (expected to be matched to the right person)"
            if at_home is not None:
                lines["households"] = f"{at_home:,.1f} rows (expected in households with a match)"
            lines["population"] = f"about {self.population_uniques:,.0f} people are unique in it"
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


def size_bands(found: Risk, k: int) -> list[tuple[int, int | None, int]]:
    """The least and the greatest size of each band, and its members. One band starts at `k`."""
    edges = sorted({*_BANDS, k})
    members = [0] * len(edges)
    for size, classes in found.sizes.items():
        members[bisect(edges, size) - 1] += size * classes
    return list(zip(edges, [*(edge - 1 for edge in edges[1:]), None], members, strict=True))


def _band_label(low: int, high: int | None) -> str:
    if high is None:
        return f"{low:,}+"
    return f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
