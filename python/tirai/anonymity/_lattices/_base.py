"""What anonymizing asks of a table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import polars as pl

from tirai.anonymity._hierarchy.encoded import EncodedHierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._outlet import Outlet
from tirai.anonymity._risk.measures import Risk
from tirai.anonymity._risk.rollup import Worst

# Levels, and whether they are proven best.
Found = tuple[list[int], bool]
Tick = Callable[[], object]


class Reached(NamedTuple):
    k: int
    classes: int
    worst: list[Worst]


class Outcome(NamedTuple):
    """`verdicts` says which classes stay, in a form that only its lattice reads."""

    verdicts: Any
    dropped: int
    loss: float
    discernibility: int


class Released(NamedTuple):
    frame: pl.DataFrame | pl.LazyFrame
    recount: Risk
    # The quasi-identifiers that were wholly hidden.
    hidden: list[str]


class Lattice(Protocol):
    rows: int

    def climb(self, hierarchies: Sequence[Hierarchy | None]) -> list[EncodedHierarchy]:
        """Can be called once."""

    def reached(self, ladders: list[EncodedHierarchy] | None) -> Reached:
        """At the top of the ladders or, without any, as one class."""

    def search(
        self,
        ladders: list[EncodedHierarchy],
        weights: list[float],
        metric: str,
        seconds: float,
        tick: Tick,
    ) -> Found | None: ...

    def outcome(
        self, ladders: list[EncodedHierarchy], weights: list[float], rungs: list[int]
    ) -> Outcome: ...

    def release(
        self, ladders: list[EncodedHierarchy], rungs: list[int], outcome: Outcome, outlet: Outlet
    ) -> Released:
        """The relabelled rows, and their recount. Nothing is written unless that confirms them."""
