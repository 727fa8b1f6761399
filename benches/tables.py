"""The benchmarks' tables. Real ones are read from the folder that TIRAI_DATA names."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai

DATA = Path(os.environ.get("TIRAI_DATA", Path(__file__).parents[2] / "shared" / "data"))
ROWS = 10_000_000
KEPT = Path(__file__).parents[1] / ".peers" / "tables"
SHAPES = ["integers", "categoricals", "strings", "nearly-unique"]


def path(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in TIRAI_DATA")
    return DATA / name


@cache
def coded(name):
    """A coded table, and the size of each of its columns."""
    domains = json.loads(path("domains.json").read_text())
    return pl.read_parquet(path(f"{name}.parquet")), domains[name]


def people(shape, rows=ROWS):
    """Five columns drawn independently from Adult; zip, birth date and sex; or five integers."""
    random = np.random.default_rng(0)
    if shape == "nearly-unique":
        return pl.DataFrame(
            {
                "zip": pl.Series(random.integers(10_000, 100_000, rows)).cast(pl.String),
                "born": pl.Series(random.integers(-14_600, 14_600, rows, np.int32)).cast(pl.Date),
                "sex": pl.Series(["Female", "Male"]).gather(random.integers(0, 2, rows)),
            }
        )
    if shape == "distinct":
        spans = {"age": 80, "zip": 90_000, "born": 29_000, "income": 200_000, "children": 6}
        return pl.DataFrame({name: random.integers(0, span, rows) for name, span in spans.items()})
    adult = pl.read_parquet(path("adult.parquet"))
    adult = adult.select("age", "sex", "race", "marital-status", "education").cast(pl.String)
    if shape == "integers":
        adult = adult.select(pl.all().rank("dense").cast(pl.Int64))
    drawn = pl.DataFrame([cells.gather(random.integers(0, len(adult), rows)) for cells in adult])
    if shape == "strings":
        return _own_bytes(drawn)
    return drawn.cast(pl.Categorical) if shape == "categoricals" else drawn


def arx_adult(rows=None, drawn="by-row"):
    """ARX's Adult table, or `rows` drawn from it by row or by column, and its hierarchies."""
    adult = pl.read_csv(path("arx-adult/adult.csv"), separator=";")
    quasi = {
        name: tirai.Hierarchy.read_csv(path(f"arx-adult/{name}.csv")) for name in adult.columns
    }
    if rows is None:
        return adult, quasi
    seeds = range(adult.width) if drawn == "by-column" else [0] * adult.width
    columns = [
        c.sample(rows, with_replacement=True, seed=s) for c, s in zip(adult, seeds, strict=True)
    ]
    return _own_bytes(pl.DataFrame(columns)), quasi


# Ten columns of each real table, of which the first four are strings.
REAL = {
    "census": "workclass education occupation sex age fnlwgt education-num capital-gain "
    "capital-loss hours-per-week",
    "baseball": "teamID birthCountry birthState bats year birthYear weight G RBI CS",
}


def real(name, rows=ROWS):
    """Rows drawn from Adult, or from batters' seasons, with their strings and nulls.

    The strings come from one real row and the numbers from another, so that few rows repeat.
    """
    if name == "census":
        table = pl.read_parquet(path("adult.parquet"))
    else:
        seasons, players = (path(f"baseball/{each}.parquet") for each in ("batting", "players"))
        table = (
            pl.read_parquet(seasons)
            .rename({"yearID": "year"})
            .join(pl.read_parquet(players), "playerID", maintain_order="left")
        )
    random, names = np.random.default_rng(0), REAL[name].split()
    strings, numbers = (random.integers(0, table.height, rows) for _ in range(2))
    return table.select(names[:4])[strings].hstack(table.select(names[4:])[numbers])


def real_file(name, ending, rows=ROWS):
    """The same rows as "parquet" or "csv", written with Polars' defaults once, and kept."""
    if not (file := KEPT / f"{name}-{rows}.{ending}").exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        getattr(real(name, rows), f"write_{ending}")(draft := KEPT / "draft")
        draft.rename(file)
    return file


def _own_bytes(frame):
    """Gathered strings share their bytes. Those read from a CSV each have their own."""
    return pl.read_csv(frame.write_csv().encode(), schema=frame.schema)


def size(frame):
    """The bytes of a frame, with each string's view of 16, which Polars' estimate leaves out."""
    strings = [column.str.len_bytes() for column in frame if column.dtype == pl.String]
    spilled = sum(16 * len(lengths) + lengths.filter(lengths > 12).sum() for lengths in strings)
    return spilled + frame.select(pl.exclude(pl.String)).estimated_size()


def schema(domain):
    return {column: range(size) for column, size in domain.items()}


def linked(rows, width):
    """Numbers, words and flags, of which each depends on two earlier columns."""
    random, hidden, columns = np.random.default_rng(0), [], {}
    for at in range(width):
        parents = random.choice(at, min(at, 2), replace=False) if at else []
        values = random.normal(size=rows) + sum(hidden[parent] for parent in parents)
        hidden.append(values := values / values.std())
        words = pl.Series([f"kind {number}" for number in range(12)])
        columns[f"c{at}"] = [
            (np.exp(values) * 1000).round(2),
            words.gather(np.clip(values * 2 + 6, 0, 11).astype(np.uint32)),
            np.clip(values * 15 + 45, 0, 99).astype(np.int64),
            values > 0.5,
        ][at % 4]
    return pl.DataFrame(columns)


def visits(rows):
    """A folder of Parquet files of 5M generated rows each. They are made once, and kept."""
    (folder := KEPT / f"visits-{rows}").mkdir(parents=True, exist_ok=True)
    for number in range(rows // 5_000_000):
        if not (file := KEPT / f"visits-{number:03}.parquet").exists():
            _visits(number, 5_000_000).write_parquet(draft := KEPT / "draft")
            draft.rename(file)
        if not (folder / file.name).exists():
            (folder / file.name).hardlink_to(file)
    return folder


def _visits(seed, rows):
    random = np.random.default_rng(seed)

    def words(names, ranks):
        return pl.Series(names).gather(np.clip(ranks, 0, len(names) - 1).astype(np.uint32))

    days = random.triangular(6_600, 9_000, 36_000, rows).astype(np.int32)
    schooling, zips = random.binomial(11, 0.45, rows), random.integers(0, 90_000, rows)
    income = np.exp(random.normal(9 + schooling / 6 + days / 40_000, 0.6))
    return pl.DataFrame(
        {
            "person": random.integers(0, 50_000_000, rows),
            "age": days // 365,
            "sex": words(["Female", "Male"], random.integers(0, 2, rows)),
            "region": words([f"Region number {n}" for n in range(30)], (zips / 300) ** 2 / 3000),
            "education": words([f"Level {n}" for n in range(12)], schooling),
            "zip": words([str(code) for code in range(10_000, 100_000)], zips),
            "born": pl.Series(20_800 - days).cast(pl.Date),
            "income": income.round(2),
        }
    )
