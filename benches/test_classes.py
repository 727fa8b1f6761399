"""Counting classes, beside the fastest way to write the same job in Polars and DuckDB."""

import math
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
import tables
import tirai
from timing import best

people = cache(tables.people)
pytestmark = pytest.mark.parametrize("shape", tables.SHAPES)


def numpy_sizes(frame):
    """The pure-NumPy way, for small integers."""
    key = np.ravel_multi_index([c.to_numpy() for c in frame], [c.max() + 1 for c in frame])
    return key, np.bincount(key)


def read_once(frame):
    """The floor: all cores sum as many bytes as the columns hold. A string's view has 16."""
    width = sum(
        16 if c.dtype == pl.String else c.to_physical()[:1].to_numpy().itemsize for c in frame
    )
    words = pl.DataFrame({name: np.ones(width * len(frame) // 16, np.int64) for name in "ab"})
    return words.sum


def test_k(race, shape):
    frame = people(shape)
    query = frame.lazy().group_by(frame.columns).len().select(pl.col("len").min())
    database = duckdb.connect()
    database.register("arrow", frame.to_arrow())
    database.execute("create table own as from arrow")
    columns = ", ".join(f'"{name}"' for name in frame.columns)
    smallest = f"select min(n) from (select count(*) n from own group by {columns})"
    assert tirai.k_anonymity(frame, frame.columns) == database.sql(smallest).fetchall()[0][0]
    peers = {
        "Polars": lambda: query.collect(engine="in-memory"),
        "streaming": lambda: query.collect(engine="streaming"),
        "DuckDB": lambda: database.sql(smallest).fetchall(),
    }
    beside = {"floor": read_once(frame)}
    if shape == "integers":
        beside["NumPy"] = lambda: numpy_sizes(frame)
    race(lambda: tirai.k_anonymity(frame, frame.columns), peers, faster=3, beside=beside)


def test_k_against_one_read(race, shape):
    frame, within = people(shape), 3 if shape == "strings" else math.inf
    race(
        lambda: tirai.k_anonymity(frame, frame.columns), {"floor": read_once(frame)}, within=within
    )


def test_class_sizes(race, shape):
    frame = people(shape)
    query = frame.lazy().select(pl.len().over(frame.columns))
    assert (tirai.class_sizes(frame, frame.columns) == query.collect().to_series()).all()
    peers = {
        "Polars": lambda: query.collect(engine="in-memory"),
        "streaming": lambda: query.collect(engine="streaming"),
    }
    race(lambda: tirai.class_sizes(frame, frame.columns), peers, faster=3)


def test_ten_times_the_rows(figure, shape):
    small, large = (
        best(lambda frame=frame: tirai.k_anonymity(frame, frame.columns), runs=9)
        for frame in (people(shape).head(tables.ROWS // 10), people(shape))
    )
    figure("times as long", large / small, at_most=12)


@pytest.mark.parametrize("function", ["k_anonymity", "class_sizes"])
def test_memory(figure, peak, shape, function):
    used = peak(f"frame = tables.people({shape!r})", f"tirai.{function}(frame, frame.columns)")
    figure("bytes a row", used / tables.ROWS, at_most=24)
