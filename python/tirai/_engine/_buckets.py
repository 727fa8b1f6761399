"""The pieces in a temporary file that were dealt to one part."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tirai._engine import sizes
from tirai._engine._batches import joined
from tirai._engine._pieces import gather
from tirai._engine._spill import Place, SpillFile
from tirai._engine.table import Change


@dataclass
class Bucket:
    spool: SpillFile
    schema: pl.Schema
    places: list[Place]
    height: int
    size: float

    def extend(self, other: "Bucket") -> "Bucket":
        self.places += other.places
        self.height, self.size = self.height + other.height, self.size + other.size
        return self

    def load(self) -> pl.DataFrame:
        return self._gathered(self.places)

    def parts(self, shrink: Change | None) -> Iterator[pl.DataFrame]:
        parts = joined(self._gathered([place]) for place in self.places)
        parts = parts if self.places else iter([self.load()])
        return map(shrink, parts) if shrink else parts

    def _gathered(self, places: list[Place]) -> pl.DataFrame:
        return gather(self.spool.read(places), [place.size for place in places], self.schema)


def combined(buckets: list[Bucket]) -> Iterator[Bucket]:
    """Small buckets are put together. The rows of each keep their order."""
    last = buckets[0]
    for bucket in buckets[1:]:
        if last.size and bucket.size and last.size + bucket.size > sizes.PART:
            yield last
            last = bucket
        else:
            last.extend(bucket)
    yield last
