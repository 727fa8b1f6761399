"""tirai and its commands load only what they use, and long work shows its progress."""

import io
import pydoc
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._base import progress
from tirai.cli import main


def loaded_by(code):
    program = f"import sys, tirai, polars as pl\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_the_expressions_are_registered_before_any_feature_is_loaded():
    assert not {"numpy", "tirai.noise", "tirai._io"} & loaded_by("pl.col('n').tirai")
    assert "tirai.noise" in loaded_by(
        "pl.select(pl.lit(1).tirai.laplace(epsilon=1, sensitivity=1))"
    )


def test_a_command_does_not_load_the_others(tmp_path):
    pl.DataFrame({"a": [1, 2]}).write_parquet(path := tmp_path / "t.parquet")
    arguments = ["risk", str(path), "--quasi", "a"]
    loaded = loaded_by(f"from tirai.cli import main; main({arguments}, standalone_mode=False)")
    assert "tirai.anonymity" in loaded
    assert not {"tirai.synth", "tirai.queries", "tirai.audit", "pydantic", "numpy"} & loaded
    assert "tirai._io.formats.registry" not in loaded


def test_a_release_of_real_rows_loads_no_private_mechanism():
    table = {"anonymize": {"k": 2}, "columns": {"age": "quasi"}}
    policy = {"version": 1, "purpose": "research", "tables": {"t": table}}
    loaded = loaded_by(f"tirai.release.run({policy}, {{'t': pl.DataFrame({{'age': [31, 31]}})}})")
    assert not {"tirai.synth", "tirai.queries", "tirai.audit"} & loaded


def test_the_garbage_collector_is_left_as_it_was():
    loaded_by("import gc; assert gc.isenabled() and not gc.get_freeze_count()")


def test_a_mistyped_command_is_refused_and_the_help_lists_all():
    assert CliRunner().invoke(main, ["riks"]).exit_code == 2
    shown = CliRunner().invoke(main, ["--help"]).output
    assert all(f"\n  {name} " in shown for name in ("risk", "anonymize", "release", "key"))


@pytest.mark.parametrize("package", [tirai, tirai.mechanisms, tirai.learn])
def test_help_sees_every_name(package):
    shown = pydoc.plain(pydoc.render_doc(package))
    assert set(package.__all__) <= set(dir(package))
    assert all(name in shown for name in package.__all__)
    assert not hasattr(package, "no_such_name")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def wait_for(text, terminal):
    deadline = time.monotonic() + 20
    while text not in terminal.getvalue():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_progress_shows_without_reports_and_only_after_a_delay(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_DELAY", 60)
    with progress.progress("Quick"):
        pass
    assert terminal.getvalue() == ""
    monkeypatch.setattr(progress, "_DELAY", 0)
    with progress.progress("Waiting"):
        wait_for("Waiting 00:", terminal)
    for item in progress.tracked("Counting", range(4)):
        wait_for(f"Counting {25 * item:3}%", terminal)


def test_mic_reports_a_share_that_grows():
    random, shares = np.random.default_rng(0), []
    columns = [(random.permutation(100_000).astype(np.uint32), True) for _ in range(2)]

    def report(share):
        shares.append(share)
        if share > 0.05:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tirai._core.mic_matrix(columns * 3, 0.6, 15.0, report)
    assert shares == sorted(shares)
    assert shares[-1] < 1
