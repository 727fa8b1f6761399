"""What `risk` found."""

from dataclasses import dataclass, field

from tirai._base.display import ShownAsText


@dataclass(frozen=True)
class Disclosure:
    """What the worst class gives away about one sensitive column. t is by `distance`."""

    l: int
    entropy_l: float
    recursive_l: int
    t: float
    distance: str


@dataclass(frozen=True)
class Risk(ShownAsText):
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
