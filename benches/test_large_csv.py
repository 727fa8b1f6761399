"""A CSV of 4 GB through each command, in little memory."""

import json
import sys

import numpy as np
import polars as pl
import pytest
import tables
from test_commands import QUASI, TIRAI, once, smallest_class, write_policy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The peak is read in Linux's unit.")
BYTES, MOST_GIGABYTES = 4 * 10**9, 1.5
COLUMNS = ",".join(QUASI["census"])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The census rows, each with a note of its own, which no dictionary can shrink."""
    rows, random = tables.real("census", 10**6), np.random.default_rng(0)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 8))
    words = pl.Series(["".join(each) for each in letters])
    with (path := tmp_path_factory.mktemp("large") / "rows.csv").open("wb") as file:
        while (written := file.tell()) < BYTES:
            drawn = (words.gather(random.integers(0, len(words), rows.height)) for _ in range(5))
            noted = rows.with_columns(note=pl.concat_str(drawn, separator=" "))
            noted.write_csv(file, include_header=not written)
    yield path
    path.unlink()


def test_risk(figure, source):
    run = once([*TIRAI, "risk", source, "--quasi", COLUMNS, "--json"])
    assert json.loads(run.printed)["rows"] % 10**6 == 0
    figure("GB at the peak", run.gigabytes, at_most=MOST_GIGABYTES, note=str(run))


def test_anonymize(figure, source, tmp_path):
    terms = ["--quasi", COLUMNS, "-k", 1000, "--max-suppression", 0.01, "--keep", "note"]
    run = once([*TIRAI, "anonymize", source, *terms, "-o", output := tmp_path / "out.csv"])
    assert smallest_class(output, QUASI["census"]) >= 1000
    output.unlink()
    figure("GB at the peak", run.gigabytes, at_most=MOST_GIGABYTES, note=str(run))


def test_release(figure, source, tmp_path):
    run = once([*TIRAI, "release", write_policy("census", source, tmp_path)])
    output = tmp_path / "release" / "rows.csv"
    assert smallest_class(output, QUASI["census"]) >= 10
    output.unlink()
    figure("GB at the peak", run.gigabytes, at_most=MOST_GIGABYTES, note=str(run))
