import datetime as dt
import io
import json
import logging
import os
import pickle
import signal
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from tirai._dp.noise import _sampler
from tirai._engine import sizes as _sizes

DATA = Path(os.environ.get("TIRAI_DATA", Path(__file__).parents[2] / "shared" / "data"))
SLOW_FILES = {
    "audit/attacks/test_labels.py",
    "audit/test_entry_points.py",
    "dp/test_planted_faults.py",
    "fuzz/test_fuzz.py",
    *(f"parts/test_{name}.py" for name in ("anonymity", "cloud", "files", "noisy", "release")),
    "release/test_starter.py",
    "synth/test_links.py",
    "synth/test_methods.py",
    "tables/test_sanitizing.py",
}

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    text = "write what the docs' examples print into their pages"
    parser.addoption("--refresh", action="store_true", help=text)


def pytest_collection_modifyitems(items):
    """Tests on real tables, on a server and in the files below are slow without saying so."""
    for item in items:
        given = getattr(item, "callspec", None)
        on_cluster = given and "cluster" in [v for v in given.params.values() if isinstance(v, str)]
        in_slow_file = item.path.relative_to(Path(__file__).parent).as_posix() in SLOW_FILES
        if on_cluster or in_slow_file or {"cluster", "postgres", "real"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def fresh_samplers():
    """A spy on `_core.Sampler` would miss a sampler that is kept, and be kept in its turn."""
    _sampler.cache_clear()
    yield
    _sampler.cache_clear()


@pytest.fixture
def real():
    """The path of a real table. Skips the test where the tables are absent."""

    def path(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not here")
        return DATA / name

    return path


@pytest.fixture
def coded(real):
    """A coded real table and its schema."""

    def load(name):
        sizes = json.loads(real("domains.json").read_text())[name]
        return pl.read_parquet(real(f"{name}.parquet")), {c: range(n) for c, n in sizes.items()}

    return load


@pytest.fixture
def worked_example():
    cities = ["Bandung"] * 3 + ["Surabaya"] * 2 + ["Bandung", "Surabaya", "Bandung"]
    ages, incomes = [34, 36, 61, 63, 29, 35, 62, 33], [7.2, 6.8, 9.1, 8.9, 5.4, 7.0, 9.3, 6.6]
    return pl.DataFrame({"city": cities, "age": ages, "income": incomes})


def _four_values():
    integers = {
        **{pl.Int8: 7, pl.Int16: 15, pl.Int32: 31, pl.Int64: 63, pl.Int128: 127},
        **{pl.UInt8: 8, pl.UInt16: 16, pl.UInt32: 32, pl.UInt64: 64, pl.UInt128: 128},
    }
    for dtype, bits in integers.items():
        least = -(2**bits) if dtype.is_signed_integer() else 2 ** (bits - 1)
        yield pl.Series([0, 1, least, 2**bits - 1], dtype=dtype)
    for dtype in (pl.Float16, pl.Float32, pl.Float64):
        yield pl.Series([0.0, 1.5, float("inf"), float("nan")]).cast(dtype)
    words = ["", "twelve bytes", "thirteen byte", "x" * 20 + "a middle that differs" + "x" * 20]
    yield from (pl.Series(words, dtype=t) for t in (pl.String, pl.Categorical, pl.Enum(words)))
    yield pl.Series([b"", b"\0", b"\0\0", b"\xff" * 13])
    days = [dt.datetime(year, 1, 2, 3) for year in (1950, 1970, 2000, 2030)]
    for dtype in (pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Jakarta")):
        yield pl.Series(days).cast(dtype)
    yield pl.Series([dt.time(hour) for hour in (0, 1, 12, 23)])
    yield pl.Series([dt.timedelta(seconds=s) for s in (-5, 0, 1, 10**6)])
    yield pl.Series([Decimal(d) for d in ("0", "0.01", "-7.5", "1e20")], dtype=pl.Decimal(30, 2))
    yield pl.Series([True, False, True, False])
    yield pl.Series([None] * 4)


@pytest.fixture(params=list(_four_values()), ids=lambda values: str(values.dtype)[:24])
def four_values(request):
    """Awkward values of every flat type, distinct where the type has four."""
    return request.param


@pytest.fixture
def saved():
    """Every byte that a frame takes along into Arrow files and pickles."""

    def of(frame):
        file = io.BytesIO()
        frame.write_ipc(file)
        # Polars sometimes compacts what it writes. PyArrow never does.
        table = pa.table(frame)
        with pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
        return file.getvalue() + pickle.dumps(frame)

    return of


@pytest.fixture
def little_memory(monkeypatch):
    """A few hundred rows are then too many to hold."""
    for name, size in {"HELD": 24_000, "PART": 12_000, "FAN": 4}.items():
        monkeypatch.setattr(_sizes, name, size)


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback."""
    import dask
    from distributed import Client, LocalCluster

    terms = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    with (
        # This long after a kill, a worker that is down, even by a later kill, is closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(processes=True, dashboard_address="127.0.0.1:0", **terms) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.fixture(params=["lazy", "folder", "cluster"])
def in_parts(request, little_memory, tmp_path_factory):
    """Turns a frame into a table too large to hold: a LazyFrame, Parquet files, or Dask's."""

    def turned(frame):
        if request.param == "lazy":
            return frame.lazy()
        if request.param == "cluster":
            import dask.dataframe as dd

            request.getfixturevalue("cluster")
            table = frame.to_pandas(use_pyarrow_extension_array=True)
            return dd.from_pandas(table, npartitions=3)
        folder = tmp_path_factory.mktemp("input")
        for number, start in enumerate(range(0, frame.height + 1, step := frame.height // 3 + 1)):
            frame.slice(start, step).write_parquet(folder / f"{number}.parquet")
        return folder

    return turned


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL on loopback."""
    pytest.importorskip("psycopg")
    pytest.importorskip("adbc_driver_postgresql")
    import postgres_server

    if not postgres_server.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres_server.running() as server:
        yield server


@pytest.fixture(scope="module")
def s3_address():
    """That of a mock of S3 on loopback."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def empty_bucket(s3_address, monkeypatch):
    """Makes a bucket of that name on the mock, to which the environment points."""
    import boto3

    settings = {"ENDPOINT_URL": s3_address, "ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "mock", "SECRET_ACCESS_KEY": "mock", "REGION": "us-east-1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def make(name):
        store = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket=name)
        store.objects.delete()
        return store

    return make
