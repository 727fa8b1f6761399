"""An error names an option in the words of whoever is calling."""

import pickle
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._base.errors import front_end
from tirai.cli import main


@pytest.fixture(autouse=True)
def legacy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("age,town\n30,Liège\n30,Liège\n", "cp1252")


def test_python_is_told_the_keywords_that_read_the_file():
    with pytest.raises(tirai.TiraiError, match=r"Input\(path, encoding=\.\.\.\)"):
        tirai.k_anonymity("a.csv", "age")
    assert tirai.k_anonymity(tirai.Input("a.csv", encoding="cp1252"), "age") == 2


def test_a_command_is_told_the_flags():
    said = CliRunner().invoke(main, "risk a.csv --quasi age").stderr
    assert "Pass --encoding, such as cp1252." in said


def test_a_policy_is_told_the_keys_also_through_a_command():
    Path("p.toml").write_text(
        'version = 1\npurpose = "research"\noutput = "out"\n'
        '[tables.a]\nfile = "a.csv"\ncolumns.age = "keep"'
    )
    with pytest.raises(tirai.TiraiError) as raised:
        tirai.release.run("p.toml")
    for said in (str(raised.value), CliRunner().invoke(main, "release p.toml").stderr):
        assert "read = { encoding = ... }" in said
        assert "--encoding" not in said


def test_an_error_from_another_thread_is_spelled_for_the_caller(little_memory):
    pl.DataFrame({"zip": ["A"] * 4000, "pay": ["1,234", "2,500"] * 2000}).write_parquet("a.parquet")
    said = CliRunner().invoke(main, "risk a.parquet --quasi zip --sensitive pay").stderr
    assert "Pass --decimal '.' --thousands ',' or --decimal ','" in said


def test_an_error_keeps_its_words_when_it_is_pickled():
    with pytest.raises(tirai.TiraiError) as raised, front_end("command"):
        tirai.Input("a.csv", skip_lines=-1)
    assert str(pickle.loads(pickle.dumps(raised.value))).startswith("--skip-lines must be")
