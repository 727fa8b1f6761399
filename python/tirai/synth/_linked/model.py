"""A fitted model of linked tables. All that it holds is private already."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tirai._base.files import FilePath, write_document
from tirai._base.progress import progress
from tirai._base.validate import listing
from tirai._base.wording import how_many
from tirai._engine.create import from_frame, from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.output import Where, open_sink
from tirai._relational.tables import Tables
from tirai.synth._linked.generate import Generator
from tirai.synth._linked.key_types import narrow_keys, roomy_types
from tirai.synth._linked.keys import Keys
from tirai.synth._linked.node import Node
from tirai.synth._linked.output import Destination, open_destination
from tirai.synth._linked.storage import KIND, VERSION, dump_model
from tirai.synth._model import wanted_rows

_BATCH_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class LinkedModel:
    """A private model of linked tables, or of histories. `tirai.synth.fit` and `load` make one.

    - `epsilon`, `delta`: its guarantee, for each person with all their rows in every table.
    - `people`: a noisy count of the people that it was fitted on.
    - `sparse`: the columns whose values were mostly too rare to learn, as "table.column".
    """

    epsilon: float
    delta: float
    people: int
    sparse: tuple[str, ...]
    # The keywords of `Tables`.
    _declaration: dict[str, Any]
    _dtypes: dict[str, pl.Schema]
    _public: dict[str, pl.DataFrame]
    _keys: dict[str, Keys]
    _nodes: list[Node]
    # For each person: the rows of nobody in some tables, and about how many cells in all.
    _keyless: dict[str, float]
    _cells: float
    # Whether it was fitted on one frame, and not on `Tables`.
    _is_frame: bool = False
    _seeded: np.random.Generator | None = None

    @property
    def unit(self) -> str:
        """What the guarantee protects, which is always a "person"."""
        return "person"

    @property
    def schema(self) -> dict[str, pl.Schema]:
        """The names and types of a sample's columns, by table. A key may need a wider type."""
        return {name: pl.Schema(dtypes) for name, dtypes in self._dtypes.items()}

    def sample(self, rows: int | None = None, *, output: Where | None = None) -> Any:
        """Draws people with all their rows. Sampling costs nothing more.

        Args:
            rows: The number of people, by default their noisy count.
            output: A new folder, which gets a Parquet file for each table, or a database. For a
                model of one frame, any file, folder or `tirai.Output`. It is written in batches.

        Returns:
            `Tables` with the real ones' columns, types and keys, or one frame for a model of one.
            With an `output`, the frames are lazy, and read what was written. A key whose type
            cannot number its rows is an Int64.

        Raises:
            InvalidValue: `output` is taken, or cannot hold the tables.
            FileError: The output cannot be written.
        """
        people = wanted_rows(self.people if rows is None else rows, output)
        if output is not None and self._is_frame:
            [(name, dtypes)], sink = self._dtypes.items(), open_sink(output)
            sink.require_fit(dtypes)
            parts = sample_tables(self, people)[name]
            return sink.write(parts, parts.with_schema()[1], public_levels=True)
        if output is not None:
            return write_sample(self, people, open_destination(output, self._dtypes))
        batches = list(self._batches(people))
        drawn = {name: from_frame(pl.concat(b[name] for b in batches)) for name in self._keys}
        drawn = narrow_keys(self._keys, self._dtypes, drawn)
        frames = self._public | {name: rows.collect() for name, rows in drawn.items()}
        frames = {name: frames[name].clone() for name in self._dtypes}
        return frames.popitem()[1] if self._is_frame else Tables(frames, **self._declaration)

    def save(self, path: FilePath) -> None:
        """Writes the model, with its public tables, as versioned JSON that is safe to share."""
        write_document(path, KIND, VERSION, dump_model(vars(self)))

    def _batches(self, people: int) -> Iterator[dict[str, pl.DataFrame]]:
        """At least one, with its keys in their roomy types."""
        random = self._seeded or np.random.default_rng()
        dtypes = roomy_types(self._keys, self._dtypes)
        generator = Generator(self._nodes, self._keys, dtypes, self._public, self._keyless, random)
        each = max(int(_BATCH_CELLS / self._cells), 1)
        with progress("Drawing people", people) as report:
            for done in range(0, max(people, 1), each):
                with np.errstate(all="ignore"):
                    batch = generator.batch(min(each, people - done))
                yield batch
                report(done + each)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seeded": None}

    def __repr__(self) -> str:
        sparse = f"; too sparse to learn: {listing(self.sparse)}" if self.sparse else ""
        people = "1 person" if self.people == 1 else f"{self.people:,} people"
        return (
            f"LinkedModel({how_many(len(self._dtypes), 'table')}, about {people}; "
            f"epsilon={self.epsilon:g}, delta={self.delta:g} for each person{sparse})"
        )


def sample_tables(model: LinkedModel, people: int | None = None) -> dict[str, PartitionedTable]:
    """Draws the people once, and stores their tables, on disk if they are large."""

    def packed() -> Iterator[pl.DataFrame]:
        """A batch is one row, in which each column of each table is a list."""
        for batch in model._batches(model.people if people is None else people):
            columns = (cells for table in batch.values() for cells in table)
            yield pl.DataFrame({str(at): cells.implode() for at, cells in enumerate(columns)})

    def unpacked(names: list[str], first: int) -> PartitionedTable:
        own = stored.columns([str(first + at) for at in range(len(names))])
        return own.map(
            lambda part: pl.DataFrame({n: s[0] for n, s in zip(names, part, strict=True)})
        )

    stored, first = from_partitions(packed).persist(), 0
    tables = {name: from_frame(frame) for name, frame in model._public.items()}
    for name in model._keys:
        tables[name] = unpacked(model._dtypes[name].names(), first)
        first += len(model._dtypes[name])
    tables |= narrow_keys(model._keys, model._dtypes, tables)
    return {name: tables[name] for name in model._dtypes}


def voted_types(model: LinkedModel, name: str) -> pl.Schema:
    """The types of a private table's columns, but for its keys, on which nothing votes."""
    keys, dtypes = model._keys[name], model._dtypes[name]
    looked_up = {column for each in keys.look_ups for column in each.free}
    return pl.Schema({c: dtypes[c] for c in keys.modelled(dtypes.names()) if c not in looked_up})


def write_sample(model: LinkedModel, people: int, destination: Destination) -> Tables:
    return Tables(destination.write(sample_tables(model, people)), **model._declaration)
