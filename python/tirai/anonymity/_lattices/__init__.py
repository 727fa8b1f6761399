"""A table under all its generalizations: in memory, or in parts, with the same results."""

import polars as pl

from tirai._io.frames import Check, Frame, collect, is_dask
from tirai._io.opening import as_source
from tirai._io.sink import Target
from tirai._io.source import Source
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._lattices._base import Lattice, Reached
from tirai.anonymity._lattices._held import HeldLattice
from tirai.anonymity._lattices._parted import PartedLattice

__all__ = ["HeldLattice", "Lattice", "Reached", "lattice_of", "opened"]


def opened(frame: Frame, output: Target | None, check: Check) -> pl.DataFrame | Source:
    """Where the release is to be returned, the table is taken to fit in memory too.

    `check` is given the columns of a stream before that is read.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    parted = output is not None or is_dask(frame) or isinstance(frame, Source)
    return as_source(frame) if parted else collect(frame, check)


def lattice_of(table: pl.DataFrame | Source, quasi: list[str], requirement: Requirement) -> Lattice:
    if isinstance(table, pl.DataFrame):
        return HeldLattice(table, quasi, requirement)
    return PartedLattice(table, quasi, requirement)
