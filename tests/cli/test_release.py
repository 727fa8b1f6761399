import json
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._io.opening import collect
from tirai.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "release"
KEY = bytes(range(32))
HEAD = 'version = 1\npurpose = "research"\noutput = "out"\n'
TABLE = '[tables.a]\nfile = "a.csv"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIRAI_KEY", KEY.hex())
    return tmp_path


def run(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def export(rows):
    runpy.run_path(EXAMPLE / "make_export.py")["main"](Path("export"), rows)


def test_the_example_is_released_at_its_pinned_levels():
    for name in ("policy.toml", "patients.levels.json"):
        shutil.copyfile(EXAMPLE / name, name)
    export(60_000)
    assert "k = 5 (was 1)" in run("release", "policy.toml").stdout
    patients, visits = (pl.read_csv(f"release/{name}.csv") for name in ("patients", "visits"))
    assert patients.group_by("birth_date", "zip", "sex").len()["len"].min() >= 5
    assert visits.join(patients, on="patient_id").height == visits.height > 200_000


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("code", "policy"),
    [
        (2, TABLE + 'columns.y = "keep"'),
        (3, f'ledger = "budget.db"\n{TABLE}statistics.n = {{ epsilon = 2, count = true }}'),
        (4, TABLE + 'columns.x = "quasi"\ngate = { k = 2 }'),
    ],
)
def test_the_exit_code_tells_bad_input_budget_and_gate_apart(folder, code, policy, flags):
    Path("a.csv").write_text("x\n1\n2\n")
    Path("p.toml").write_text(HEAD + policy)
    budget = tirai.Budget(1, ledger="budget.db")
    assert run("release", "p.toml", *flags, code=code).stderr.startswith("Error: ")
    assert (budget.spent, len(list(folder.iterdir()))) == (0, 3)


def test_a_dry_run_writes_nothing_and_a_real_one_needs_an_output(folder):
    Path("a.csv").write_text("x,day\n1,2020-01-01\n2,2010-01-01\n")
    table = TABLE + 'columns.x = "keep"\nretention = { column = "day", years = 1 }'
    Path("p.toml").write_text(HEAD + table)
    assert "1 of 2 rows" in run("release", "p.toml", "--dry-run", "--as-of", "2020-06-01").stdout
    Path("p.toml").write_text(HEAD.replace("output", "#") + table)
    assert "output =" in run("release", "p.toml", code=2).stderr
    assert len(list(folder.iterdir())) == 2


def test_a_starter_policy_runs_as_written_whatever_the_names():
    export(300)
    odd = {"smoker": 'a "b".c\n#\x7f😀'}
    frame = pl.read_csv("export/patients.csv", infer_schema=False).rename(odd)
    frame.write_csv("export/our patients.csv", separator=";")
    Path("policies").mkdir()
    scan = ("scan", "export/our patients.csv", "--separator", ";", "-o", "policies/p.toml")
    assert "identifier" in run(*scan).stdout
    run("release", "policies/p.toml")
    shared = collect("policies/release/our_patients.csv")
    assert shared.columns == ["birth_date", "sex", "zip", *odd.values()]
    assert shared.group_by("birth_date", "sex", "zip").len()["len"].min() >= 5
    assert "may have been reviewed" in run(*scan, code=2).stderr


def test_a_scan_prints_json_and_no_cell():
    Path("a.csv").write_text("mail,n\njo@example.org,1\nal@example.org,2\n")
    printed = run("scan", "a.csv", "--json").stdout
    assert [(c["table"], c["column"], c["role"]) for c in json.loads(printed)] == [
        ("a", "mail", "identifier"),
        ("a", "n", "other"),
    ]
    assert "example.org" not in printed + run("scan", "a.csv").stdout


def test_another_spelling_stops_a_release_only_in_a_column_that_it_would_spoil():
    days = [f"{day % 12 + 1}/03/19{day + 40},{day % 3}" for day in range(13, 29)]
    Path("a.csv").write_text("\n".join(["birth_date,n", *days]))
    Path("p.toml").write_text(HEAD + TABLE + 'columns.n = "keep"')
    assert not run("release", "p.toml").stderr
    policy = HEAD + TABLE + 'columns.birth_date = "quasi"\nanonymize = { k = 2 }\n'
    Path("p.toml").write_text(policy)
    said = run("release", "p.toml", code=2).stderr
    assert 'read = { date_format = ["%d/%m/%Y"] }' in said
    assert "--date-format" not in said
    Path("p.toml").write_text(policy + 'read = { date_format = "%d/%m/%Y" }')
    run("release", "p.toml")
    assert "1955 to 1959" in Path("out/a.csv").read_text()
