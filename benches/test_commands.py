"""Whole commands from file to file, start-up included, on 10M rows of real tables."""

import compileall
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
import tables
import tirai

QUASI = {
    "census": ["age", "sex", "education", "occupation", "workclass"],
    "baseball": ["birthYear", "birthCountry", "bats", "teamID"],
}
TIRAI = [sys.executable, "-m", "tirai"]
ROUNDS = 3

pytestmark = [
    pytest.mark.parametrize("name", tables.REAL),
    pytest.mark.skipif(sys.platform != "linux", reason="The peak is read in Linux's unit."),
]

# The peak of a child starts at that of the process that made it, so a small one stands between.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    printed: str

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def once(command):
    done = subprocess.run(
        [sys.executable, "-c", _WATCH, *map(str, command)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    *printed, last = done.stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    return Run(seconds, kilobytes * 1024 / 1e9, "\n".join(printed))


def race(ours, peers):
    """The best run of ours and of each peer's Python code. They take turns, to share the noise."""
    compileall.compile_dir(Path(tirai.__file__).parent, quiet=1)
    commands = [[*TIRAI, *ours], *([sys.executable, "-c", code] for code in peers.values())]
    rounds = [list(map(once, commands)) for _ in range(ROUNDS)]
    own, *others = map(min, zip(*rounds, strict=True))
    theirs = dict(zip(peers, others, strict=True))
    return own, theirs, "; ".join(f"{who} {run}" for who, run in ({"tirai": own} | theirs).items())


def copies(source, folder):
    """Polars reads the file and writes it again, in memory and as a stream."""
    form, paths = source.suffix[1:], (str(source), str(folder / f"copy{source.suffix}"))
    return {
        "Polars": f"import polars as pl; pl.read_{form}(%r).write_{form}(%r)" % paths,
        "Polars streaming": f"import polars as pl; pl.scan_{form}(%r).sink_{form}(%r)" % paths,
    }


def smallest_class(file, quasi):
    scan = pl.scan_parquet if file.suffix == ".parquet" else pl.scan_csv
    return scan(file).group_by(quasi).len().select(pl.min("len")).collect().item()


@pytest.mark.parametrize(("ending", "target"), [("parquet", 1.5), ("csv", 1.3)])
def test_risk(figure, name, ending, target):
    source, quasi = tables.real_file(name, ending), QUASI[name]
    sizes = f"select count(*) as n from '{source}' group by {', '.join(quasi)}"
    query = f"select min(n), count(*) from ({sizes})"
    peers = {
        f"DuckDB{words}": f"import duckdb; duckdb.sql({setting!r}); "
        f"print(list(duckdb.sql({query!r}).fetchall()[0]))"
        for words, setting in {
            "": "set enable_progress_bar = false",
            " in 250 MB": "set enable_progress_bar = false; set memory_limit = '250MB'",
        }.items()
    }
    own, theirs, note = race(["risk", source, "--quasi", ",".join(quasi), "--json"], peers)
    found = json.loads(own.printed)
    assert {run.printed for run in theirs.values()} == {str([found["k"], found["classes"]])}
    figure("times as fast", min(theirs.values()).seconds / own.seconds, at_least=target, note=note)
    if ending == "csv":
        least = min(run.gigabytes for run in theirs.values())
        figure("times the memory", own.gigabytes / least, at_most=1)


@pytest.mark.parametrize(("ending", "target"), [("parquet", 1.6), ("csv", 1.8)])
def test_anonymize(figure, name, ending, target, tmp_path):
    source, output = tables.real_file(name, ending), tmp_path / f"out.{ending}"
    terms = ["--quasi", ",".join(QUASI[name]), "-k", 10, "--max-suppression", 0.01]
    own, theirs, note = race(["anonymize", source, *terms, "-o", output], copies(source, tmp_path))
    assert smallest_class(output, QUASI[name]) >= 10
    if ending == "csv":
        figure("GB at the peak", own.gigabytes, at_most=1, note=note)
    figure("times as long", own.seconds / min(theirs.values()).seconds, at_most=target, note=note)


def write_policy(name, source, folder):
    columns = dict.fromkeys(tables.REAL[name].split(), "keep") | dict.fromkeys(QUASI[name], "quasi")
    lines = [
        'version = 1\npurpose = "benchmark"\noutput = "release"',
        f'[tables.rows]\nfile = "{source}"\nanonymize = {{ k = 10, max_suppression = 0.01 }}',
        "[tables.rows.columns]",
        *(f'{column} = "{action}"' for column, action in columns.items()),
    ]
    (policy := folder / "policy.toml").write_text("\n".join(lines))
    return policy


def test_release(figure, name, tmp_path):
    source = tables.real_file(name, "parquet")
    own, theirs, note = race(
        ["release", write_policy(name, source, tmp_path)], copies(source, tmp_path)
    )
    assert smallest_class(tmp_path / "release" / "rows.parquet", QUASI[name]) >= 10
    figure("times as long", own.seconds / min(theirs.values()).seconds, at_most=2.2, note=note)
