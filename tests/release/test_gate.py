import hashlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release import GateFailed, _run

OUTPUT = {"output": "out"}
QUASI = {"sex": "quasi", "zip": "quasi", "diagnosis": "sensitive"}


def flagged(result):
    return {
        (by["column"], giveaway["how"], giveaway["column"]): by["people"]
        for giveaway in result.approver.data["giveaways"]
        for by in giveaway["by"]
    }


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ({"gate": {"k": 100}}, "smallest class"),
        ({"gate": {"k": 2, "l": 4}}, "l is 3, and must be 4"),
        ({"gate": {"k": 2, "t": 0.001}}, "Its t is"),
        ({"gate": {"k": 2, "min_rows": 301}}, "at least 301"),
        ({"anonymize": {"k": 100}, "gate": {"max_loss": 0.1}}, "may lose 10.0%"),
        ({"anonymize": {"k": 301}}, "out of reach"),
    ],
)
def test_a_missed_threshold_leaves_the_last_release_as_it_was(release, people, files, table, says):
    release(people, QUASI, gate={"k": 2}, top=OUTPUT)
    before = files()
    with pytest.raises(GateFailed, match=says):
        release(people, QUASI, **table, top=OUTPUT)
    assert files() == before


def test_the_gate_reads_the_file_and_not_what_was_meant(release, people, files, monkeypatch):
    def spoiled(frame, path):
        frame[0, "zip"] = "99999"
        frame.write_parquet(path)

    monkeypatch.setattr(
        _run, "write", lambda _, product, path: spoiled(product.parts.collect().clone(), path)
    )
    with pytest.raises(GateFailed, match="smallest class has 1 row,"):
        release(people, QUASI, anonymize={"k": 5}, top=OUTPUT)
    assert not files()


def test_one_address_in_many_rows_fails_unless_it_is_allowed(release):
    frame = pl.DataFrame({"status": ["fine"] * 40_000 + ["ask jo@example.org"]})
    with pytest.raises(GateFailed, match=r"'status' holds e-mail addresses in 1 row\.") as caught:
        release(frame, {"status": "keep"})
    assert "jo@" not in str(caught.value)
    allowed = release(frame, {"status": {"as": "keep", "allow": ["email"]}})
    assert "which the policy allows" in allowed.approver.html()


@pytest.mark.parametrize("column", ["name", "id"])
def test_an_identifier_cannot_just_be_kept(release, people, column):
    with pytest.raises(GateFailed, match=f"'{column}' looks like"):
        release(people, {column: "keep"})


def test_a_persons_own_name_in_their_note_fails(release, people):
    notes = [f"Came in for visit number {n} and felt well" for n in range(people.height)]
    assert release(people.with_columns(note=pl.Series(notes)), {"note": "keep"}).tables
    notes[7] = f"Phoned {people['name'][7].split()[1].upper()}, who felt well"
    with pytest.raises(GateFailed, match=r"'note' repeats the identifier people\.name"):
        release(people.with_columns(note=pl.Series(notes)), {"note": "keep"})


def test_a_title_an_age_and_a_copy_are_flagged_and_unrelated_columns_are_not(release, people):
    frame = people.with_columns(
        title=pl.col("sex").replace({"F": "Ms", "M": "Mr"}),
        years=2024 - pl.col("birth_date").dt.year(),
        since=pl.when(pl.int_range(pl.len()) < 9).then("birth_date").otherwise(pl.date(2020, 1, 1)),
    )
    kept = dict.fromkeys(["title", "years", "since", "score", "diagnosis"], "keep")
    columns = kept | {"sex": "quasi", "birth_date": "quasi"}
    assert flagged(release(frame, columns, anonymize={"k": 5})) == {
        ("title", "predicts", "sex"): 300,
        ("years", "tracks", "birth_date"): 300,
        ("since", "repeats", "birth_date"): 9,
    }
    with pytest.raises(GateFailed, match=r"people\.title predicts people\.sex"):
        release(frame, columns, anonymize={"k": 5}, gate={"giveaways": "fail"})


def test_a_large_table_of_few_people_is_still_examined(release):
    frame = pl.select(id=pl.int_range(200_000) // 5000).with_columns(
        sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")),
        ward=pl.col("id") % 2,
    )
    assert flagged(release(frame, {"ward": "keep"}, person="id")) == {
        ("ward", "predicts", "sex"): 40
    }


@pytest.mark.parametrize("rows", [40, 2000, 70_000])
def test_independent_columns_raise_no_flag(release, rows):
    random = np.random.default_rng(rows)
    frame = pl.DataFrame({f"c{n}": random.integers(0, n, rows) for n in (2, 3, 9, 400)})
    frame = frame.with_columns(
        sex=random.choice(["F", "M"], rows), age=random.integers(0, 90, rows), id=np.arange(rows)
    )
    assert not flagged(release(frame, dict.fromkeys(frame.columns[:4], "keep"), person="id"))


def test_a_new_release_replaces_the_last_whole_and_is_tied_to_its_report(release, people):
    release(people, {"sex": "keep"}, top=OUTPUT | {"format": "csv"})
    result = release(people, {"score": "keep"}, top=OUTPUT)
    assert {path.as_posix() for path in Path().rglob("*.*")} == {
        *("out/people.parquet", "out/report.html", "out/report.json"),
        *("out-approval.html", "out-approval.json"),
    }
    digest = hashlib.sha256(Path("out/people.parquet").read_bytes()).hexdigest()
    assert result.approver.data["tables"][0]["sha256"] == digest


@pytest.mark.parametrize(
    ("top", "says"),
    [
        ({"output": "in"}, "lies in the output folder"),
        ({"output": "link"}, "lies in the output folder"),
        ({"output": "in/people.json"}, "lies in the output folder"),
        ({"output": "other"}, "other than an earlier release"),
        ({"output": "out", "approval": "out/approval.html"}, "lies in the output folder"),
        ({"output": "out", "vault": "out/codes"}, "lies in the output folder"),
        ({"output": "out", "approval": "in/people.html"}, "is an input"),
        ({"output": "no/out"}, "there is no folder"),
    ],
)
def test_nothing_of_the_users_is_overwritten_or_handed_over(policy, people, files, top, says):
    for name in ("in", "other"):
        Path(name).mkdir()
        people.write_ndjson(f"{name}/people.json")
    Path("link").symlink_to("in")
    before = files()
    table = {"file": "in/people.json", "columns": {"sex": "keep"}}
    with pytest.raises(tirai.TiraiError, match=says):
        tirai.release.run(policy({"people": table}, **top))
    assert files() == before


def test_a_failure_while_publishing_puts_the_last_release_back(release, people, files, monkeypatch):
    release(people, {"sex": "keep"}, top=OUTPUT)
    before, rename = files(), Path.rename

    def failing(source, target):
        if source.name == "new":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(tirai.TiraiError, match="No space"):
        release(people, {"score": "keep"}, top=OUTPUT)
    assert files() == before
