"""Rates on a local Dask cluster, and from them an ESTIMATE for 10 billion rows on 100 workers."""

import time

import dask.dataframe as dd
import polars as pl
import pytest
import tables
import tirai
from distributed import Client, LocalCluster
from tirai._engine import _blocks, hashing
from tirai._engine.ops import shrunk

ROWS, WORKERS = 20_000_000, 2
# The cluster of the estimate: its rows, workers, cores a worker, and each one's bytes a second.
BIG, MANY, CORES, NETWORK, DISK = 10_000_000_000, 100, 8, 1.25e9, 0.5e9
COARSE, UNIQUE = ["age", "sex", "region", "education"], ["zip", "born", "sex"]
KEY = {"key": bytes(range(32)), "domain": "bench"}

# Each job, and the columns that it shuffles.
JOBS = {
    "risk-coarse": (lambda table, _: tirai.risk(table, COARSE), None),
    "risk-nearly-unique": (lambda table, _: tirai.risk(table, UNIQUE), UNIQUE),
    "anonymize": (
        lambda table, out: tirai.anonymize(
            table, COARSE, k=10, unit="row", keep="person", output=out
        ),
        None,
    ),
    "pseudonymize": (
        lambda table, out: tirai.pseudonymize(table, "person", output=out, **KEY),
        None,
    ),
    "privbc": (
        lambda table, _: tirai.synth.fit(table[[*COARSE, "income"]], epsilon=1, method="privbc"),
        ["income"],
    ),
}


@pytest.fixture(scope="module")
def table():
    one_core = {"POLARS_MAX_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    terms = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, env=one_core, **terms) as workers,
        Client(workers),
    ):
        files = dd.read_parquet(tables.visits(ROWS), dtype_backend="pyarrow", blocksize="32MiB")
        tirai.risk(files.partitions[:4], "sex")  # The workers import tirai.
        yield files


@pytest.mark.parametrize("name", JOBS)
def test_rate(table, figure, name, tmp_path):
    job, shuffled = JOBS[name]
    start = time.perf_counter()
    job(table, tmp_path / "out")
    rate = ROWS / (time.perf_counter() - start) / WORKERS
    size = 0
    if shuffled:
        part = pl.scan_parquet(tables.visits(ROWS)).select(shuffled).head(1_000_000).collect()
        partitioner = hashing.by_hash(shuffled, False, 16, 0)
        _, blocks = _blocks.encode(shrunk(part, shuffled), partitioner, 16)
        size = sum(len(block[1]) for block in blocks) / part.height
    # A shuffled byte crosses the network once, and is written to a disk and read back.
    working, moving = BIG / (MANY * CORES * rate), BIG * size / MANY * (1 / NETWORK + 2 / DISK)
    note = (
        f"{size:.0f} bytes a row shuffled; estimate {working:.0f} s working + {moving:.0f} s moving"
    )
    figure("M rows a second on a core", rate / 1e6, note=note)
