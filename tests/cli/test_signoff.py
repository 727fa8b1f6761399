import hashlib
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai.cli import main

SIGNOFFS = Path("out-approval.signoffs.jsonl")
POLICY = """version = 1
purpose = "research"
output = "out"

[key]  # the team's
file = "team.key"

[tables.a]
file = "a.csv"
columns = { ref = { as = "token", domain = "a" }, ward = "keep" }
"""


def run(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def edit(path, old, new):
    text = Path(path).read_text("utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new, 1), "utf-8")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("released"))
        pl.DataFrame({"ref": list("abcdef"), "ward": ["east", "west"] * 3}).write_csv("a.csv")
        Path("p.toml").write_text(POLICY)
        run("key", "-o", "team.key")
        run("key", "--pin", "p.toml")
        run("release", "p.toml")
    return folder


@pytest.fixture(autouse=True)
def folder(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "copy"))


def test_each_key_is_new_and_can_be_read(monkeypatch):
    monkeypatch.setenv("NEW_KEY", printed := run("key"))
    assert len(tirai.read_key(env="NEW_KEY")) == 32
    assert printed != run("key")


def test_a_key_file_is_its_owners_and_is_never_replaced():
    before = Path("team.key").read_bytes()
    assert Path("team.key").stat().st_mode & 0o777 == 0o600
    assert "exists" in run("key", "-o", "team.key", code=2)
    assert Path("team.key").read_bytes() == before


def test_pinning_adds_one_line_and_never_changes_the_key():
    line = f'fingerprint = "{tirai.fingerprint(tirai.read_key(file="team.key"))}"\n'
    run("key", "--pin", "p.toml")
    Path("team.key").write_text(run("key"))
    assert "another key" in run("key", "--pin", "p.toml", code=2)
    assert Path("p.toml").read_text() == POLICY.replace('file = "team', f'{line}file = "team')


def test_a_sign_off_has_the_hashes_of_the_policy_and_of_every_file():
    for name in ("Ana", "Li Wei"):
        run("approve", "p.toml", "--by", name)
    first, second = map(json.loads, SIGNOFFS.read_text().splitlines())
    assert (first["by"], second["by"], first["version"]) == ("Ana", "Li Wei", 1)
    assert first["policy_sha256"] == sha256("p.toml")
    assert first["files"] == {path.name: sha256(path) for path in Path("out").iterdir()}
    assert "Approved by Li Wei" in run("verify", "out", "--signoffs", SIGNOFFS)
    run("release", "p.toml")  # The folder holds nothing new, so it can be replaced.


def link_to_a_copy():
    Path("out/a.csv").rename("copy.csv")
    Path("out/a.csv").symlink_to("../copy.csv")


def hide_in_lost_and_found():
    Path("out/lost+found").mkdir()
    shutil.copy("team.key", "out/lost+found/.key")


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (hide_in_lost_and_found, "'lost+found' is not in the report"),
        (lambda: shutil.copy("team.key", "out/lost+found"), "'lost+found' is not in the report"),
        (lambda: edit("out/a.csv", "east", "west"), "'a.csv' was changed"),
        (lambda: Path("out/a.csv").unlink(), "'a.csv' is missing"),
        (link_to_a_copy, "'a.csv' is missing"),
        (lambda: shutil.copy("team.key", "out/.key"), "'.key' is not in the report"),
        (lambda: edit("out/report.html", "research", "sale"), "'report.html' does not say"),
        (lambda: edit("out/report.json", '"a.csv"', '"../a.csv"'), "'../a.csv' is missing"),
    ],
)
def test_a_changed_folder_is_neither_verified_nor_approved(change, finding):
    assert "matches" in run("verify", "out")
    change()
    assert finding in run("verify", "out", code=4)
    assert finding in run("approve", "p.toml", "--by", "Ana", code=4)
    assert not SIGNOFFS.exists()


def test_a_table_that_was_changed_with_its_report_has_no_sign_off():
    run("approve", "p.toml", "--by", "Ana")
    old = sha256("out/a.csv")
    edit("out/a.csv", "east", "west")
    for report in ("out/report.json", "out/report.html"):
        edit(report, old, sha256("out/a.csv"))
    run("verify", "out")
    assert "No sign-off" in run("verify", "out", "--signoffs", SIGNOFFS, code=4)
    assert "another release" in run("approve", "p.toml", "--by", "Ana", code=4)


@pytest.mark.parametrize("version", ["0.1.0", "99.0.0"])
def test_a_page_is_checked_whichever_version_its_report_names(version):
    edit("out/report.json", f'"tirai": "{tirai.__version__}"', f'"tirai": "{version}"')
    edit("out/report.html", f"tirai {tirai.__version__}", f"tirai {version}")
    run("verify", "out")
    edit("out/report.html", "research", "sale")
    assert "'report.html' does not say" in run("verify", "out", code=4)


def test_a_policy_that_was_edited_after_its_release_is_not_approved():
    edit("p.toml", '"keep"', '"drop"')
    assert "as it now is" in run("approve", "p.toml", "--by", "Ana", code=4)


@pytest.mark.parametrize("text", ["", "[]", '{"format": "tirai recipient report", "version": 1}'])
def test_a_damaged_report_is_bad_input(text):
    Path("out/report.json").write_text(text)
    assert "damaged" in run("verify", "out", code=2)


def test_sign_offs_of_version_1_are_read_and_damaged_ones_are_kept():
    shutil.copy(Path(__file__).parent / "signoffs-1.jsonl", SIGNOFFS)
    run("approve", "p.toml", "--by", "Ana")
    assert [json.loads(line)["by"] for line in SIGNOFFS.read_text().splitlines()] == ["Li", "Ana"]
    edit(SIGNOFFS, '"files"', '"fils"')
    before = SIGNOFFS.read_bytes()
    assert "Line 1" in run("approve", "p.toml", "--by", "Ana", code=2)
    assert SIGNOFFS.read_bytes() == before


def test_no_secret_is_made_in_a_released_folder():
    Path("link").symlink_to("out")
    approver = tirai.release.run("p.toml", dry_run=True).approver
    levels = tirai.anonymize("a.csv", "ward", k=2, drop="ref").generalization
    other = 'version = 1\npurpose = "test"\noutput = "other"\n[tables.a]\nfile = "a.csv"\n'
    other += 'columns = { ref = "drop", ward = "quasi" }\n'
    for place in ("out", "link"):
        pin = f"{place}/levels.json"
        Path("other.toml").write_text(f'{other}anonymize = {{ k = 2, pin = "{pin}" }}')
        assert "Keep the pin" in run("release", "other.toml", "--pin", code=2)
        words = ("a.csv", "--quasi", "ward", "-k", 2, "--drop", "ref", "-o", "new.csv")
        assert "handed over" in run("anonymize", *words, "--save", pin, code=2)
        assert not Path("new.csv").exists()
        with pytest.raises(tirai.InvalidValue, match="handed over"):
            levels.save(pin)
        assert "handed over" in run("key", "-o", f"{place}/new.key", code=2)
        assert "handed over" in run("budget", f"{place}/b.db", "--create", "--epsilon", 1, code=2)
        with pytest.raises(tirai.InvalidValue, match="handed over"):
            tirai.Vault(f"{place}/codes.vault", key=bytes(32))
        with pytest.raises(tirai.InvalidValue, match="handed over"):
            approver.save(f"{place}/approval.html")
    Path("out/lost+found").mkdir()
    run("verify", "out")
