"""Runs what `dev.py demo` runs, with the tirai that is installed, on a copy of examples/."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import polars as pl
import tirai

assert Path(tirai.__file__).is_relative_to(sys.prefix), f"{tirai.__file__} is not installed"

with tempfile.TemporaryDirectory() as folder:
    examples = shutil.copytree(Path(__file__).parents[1] / "examples", Path(folder, "examples"))
    for command in [
        [sys.executable, "demo.py"],
        [sys.executable, "release/make_export.py"],
        [Path(sysconfig.get_path("scripts"), "tirai"), "release", "release/policy.toml"],
    ]:
        subprocess.run(command, cwd=examples, check=True, stdout=subprocess.DEVNULL)

    release = examples / "release/release"
    assert len(json.loads((release / "report.json").read_bytes())["tables"]) == 2
    assert "<html" in (release / "report.html").read_text("utf-8")
    patients = pl.read_csv(release / "patients.csv", infer_schema=False)
    assert patients.group_by("birth_date", "zip", "sex").len()["len"].min() >= 5

print(f"The main job runs on Python {sys.version.split()[0]} and Polars {pl.__version__}.")
