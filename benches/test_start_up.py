"""Importing tirai in a new process, beside importing Polars alone."""

import compileall
import subprocess
import sys

import tirai
from timing import best


def test_import(figure):
    compileall.compile_dir(tirai.__path__[0], quiet=1)
    ours, polars = (
        best(
            lambda name=name: subprocess.run([sys.executable, "-c", f"import {name}"], check=True),
            9,
        )
        for name in ("tirai", "polars")
    )
    figure("times as long", ours / polars, at_most=1.3, note=f"Polars {polars:.3g} s")
