import re
import tomllib
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest
import tirai
from tirai._io.options import Options
from tirai.release._policy.columns import Column
from tirai.release._policy.loading import load
from tirai.release._policy.section import Section

DOCS = Path(__file__).parents[2] / "docs"
HEAD = 'version = 1\npurpose = "research"\n'
TABLE = '[tables.a]\nfile = "a.csv"\ncolumns.x = "keep"\n'
SECOND = TABLE + 'person = "x"\n[tables.b]\ncolumns.x = "keep"\n'
NOISY = '[tables.a]\ncolumns.x = "private"\nsynthesize = { epsilon = 1 }\n'


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('ouput = "x"\n' + TABLE, "no key 'ouput'. Did you mean 'output'"),
        (TABLE + "anonymize = { k = 5, max_supression = 0.1 }", "tables.a.anonymize: .*Did you"),
        (TABLE + 'read = { seperator = ";" }', "Did you mean 'separator'"),
        (TABLE + 'read = { separator = ";;" }', "one character"),
        (TABLE + 'columns.y = "kepe"', "columns.y: a column must be one of"),
        (TABLE + 'columns.y = "token"', "name its domain"),
        (TABLE + 'columns.y = { as = "keep", domain = "p" }', "'domain' does not go with 'keep'"),
        (TABLE + 'columns.y = { as = "keep", allow = ["mail"] }', "no kind 'mail'"),
        (TABLE + 'columns.y = { as = "quasi", bands = [10, 15] }', "splits a band"),
        (TABLE + 'columns.y = "quasi"', "nothing protects"),
        (TABLE + 'columns.y = "shift"', "need their terms"),
        (TABLE + 'columns.y = { as = "code", domain = "p" }', "vault"),
        (TABLE + 'anonymize = { k = "5" }', "anonymize.k: this must be a valid integer"),
        (TABLE + "anonymize = { k = true }", "valid integer"),
        (TABLE + "anonymize = { k = 5 }", "need quasi-identifiers"),
        (TABLE + 'retention = { column = "x", days = 1, years = 1 }', "one of days"),
        (TABLE.replace("tables.a", 'tables."../a"'), "a name may only"),
        (SECOND, "tables.b: say whose"),
        (SECOND + 'foreign_keys.x = "c.x"', "a table above"),
        (SECOND + 'foreign_keys.y = "a.x"\ncolumns.y = { as = "token", domain = "p" }', "not join"),
        ('preset = "safe-harbor"\n' + TABLE + 'columns.y = { as = "token", domain = "p" }', "code"),
        (NOISY + 'columns.y = "keep"', "would void the differential privacy"),
        (NOISY + "gate = { k = 5 }", "reads the output only"),
        (NOISY + 'person = "y"', "go together"),
        (NOISY + 'statistics.s = { epsilon = 1, mean = ["x"] }', "low and high of 'x'"),
        (NOISY + "statistics.A = { epsilon = 1, count = true }", "two outputs"),
        ("[tables.a]\n", "no column is released"),
        ("[tables", "not TOML"),
    ],
)
def test_a_faulty_policy_is_refused_with_its_place_and_cure(text, says):
    Path("p.toml").write_text(HEAD + text)
    with pytest.raises(tirai.TiraiError, match=says):
        tirai.release.run("p.toml")


@pytest.mark.parametrize(("line", "says"), [("version = 2", "Upgrade"), ("", "version = 1")])
def test_the_version_is_read_before_anything_else(line, says):
    Path("p.toml").write_text(f"{line}\nfrom_the_future = true")
    with pytest.raises(tirai.TiraiError, match=says):
        tirai.release.run("p.toml")


def test_a_key_pasted_into_a_policy_is_refused_and_not_repeated(release, people):
    secret = "ab" * 32
    for key in (secret, {"value": secret}, {"env": secret}, {"file": secret}):
        with pytest.raises(tirai.TiraiError) as caught:
            release(people, {"id": {"as": "token", "domain": "p"}}, top={"key": key})
        assert secret not in str(caught.value)


def test_paths_start_at_the_policy_and_the_readers_flags_are_keys(folder):
    (folder / "in").mkdir()
    (folder / "in/a.csv").write_text("Title\nx;y\n1,5;NA\n")
    policy = HEAD + TABLE + 'columns.y = "keep"\n'
    (folder / "in/p.toml").write_text(policy)
    cure = r'tables\.a: .* read = \{ separator = ";", skip_lines = 1 \}'
    with pytest.raises(tirai.TiraiError, match=cure):
        tirai.release.run("in/p.toml")
    options = 'read = { separator = ";", skip_lines = 1, decimal = ",", null = ["NA"] }'
    (folder / "in/p.toml").write_text(policy + options)
    assert tirai.release.run("in/p.toml").tables["a"].rows() == [("1,5", None)]
    counted = policy.replace('x = "keep"', 'x = "quasi"') + "anonymize = { k = 1 }\n"
    (folder / "in/p.toml").write_text(counted + options)
    assert tirai.release.run("in/p.toml").tables["a"].rows() == [("1.5", None)]
    read = load("in/p.toml").tables["a"].read
    assert list(type(read).model_fields) == [field.name for field in fields(Options)]


def test_a_missing_column_or_frame_is_named(release, policy, people):
    with pytest.raises(tirai.TiraiError, match=r"tables\.people: No column 'Sex'. Did you mean"):
        release(people, {"Sex": "keep"})
    with pytest.raises(tirai.TiraiError, match="no table 'persons'"):
        tirai.release.run(policy({"people": {"columns": {"sex": "keep"}}}), {"persons": people})
    with pytest.raises(tirai.TiraiError, match="nested"):
        release(pl.DataFrame({"a": [[1]]}), {"a": "keep"})


def test_the_reference_names_every_key():
    page = (DOCS / "reference/policy.md").read_text("utf-8")
    pending, keys = [Section], set()
    while pending:
        section = pending.pop()
        pending += section.__subclasses__()
        if section.__name__ != "Read":
            keys |= {field.alias or name for name, field in section.model_fields.items()}
    assert set(Column.model_fields) - {"action"} < keys
    assert [key for key in keys if not re.search(rf"`\[?{key}\b", page)] == []


def test_the_policies_in_the_docs_load():
    pages = ("reference/policy.md", "how-to/release.md")
    text = "".join((DOCS / page).read_text("utf-8") for page in pages)
    whole = re.findall("```toml[^\n]*\n(version = 1\n.*?)```", text, re.DOTALL)
    assert len([load(tomllib.loads(policy)) for policy in whole]) >= 3
