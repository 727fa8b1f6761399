"""A whole release of Parquet, with its gate and reports, beside a plain read and write."""

import json

import numpy as np
import polars as pl
import pytest
import tables
import tirai
from timing import best

KEY = bytes(range(32))
QUASI = ["age", "sex", "race", "marital-status", "education"]


def export(ids, rows=tables.ROWS, start=0):
    """Five quasi-identifiers drawn from Adult, an ID, an occupation and an amount."""
    random = np.random.default_rng(1 + start)
    numbers = pl.Series(random.permutation(rows) + 10**8 + start)
    jobs = pl.read_parquet(tables.path("adult.parquet"))["occupation"].cast(pl.String)
    return (
        tables.people("categoricals", rows)
        .select(
            pl.col(QUASI).cast(pl.String),
            id=numbers if ids == "integer" else "customer-" + numbers.cast(pl.String),
            job=jobs.gather(random.integers(0, len(jobs), rows)),
            amount=random.lognormal(4, 1, rows).round(2),
        )
        .cast({"age": pl.Int64})
    )


def policy_of(source, output):
    columns = dict.fromkeys(QUASI, "quasi") | {"job": "sensitive", "amount": "keep"}
    return {
        "version": 1,
        "purpose": "benchmark",
        "output": str(output),
        "key": {"fingerprint": tirai.fingerprint(KEY)},
        "tables": {
            "people": {
                "file": str(source),
                "person": "id",
                "anonymize": {"k": 5, "max_suppression": 0.01},
                "columns": columns | {"id": {"as": "token", "domain": "customer"}},
            }
        },
    }


@pytest.mark.parametrize("ids", ["integer", "string"])
def test_release_of_parquet(ids, race, tmp_path):
    source = tmp_path / "people.parquet"
    export(ids).write_parquet(source)
    policy = policy_of(source, tmp_path / "release")
    race(
        lambda: tirai.release.run(policy, key=KEY) and None,
        {"Polars": lambda: pl.read_parquet(source).write_parquet(tmp_path / "copy.parquet")},
        within=6,
        rounds=2,
    )
    written = pl.scan_parquet(tmp_path / "release" / "people.parquet")
    assert written.group_by(QUASI).len().collect()["len"].min() >= 5


def wide(width):
    """As many kept columns as dropped ones, of which each pair is examined for a giveaway."""
    random = np.random.default_rng(0)
    kept = {f"item{at}": random.integers(0, 50, 30_000) for at in range(4 * width)}
    dropped = {f"age_{at}": random.integers(18, 90, 30_000) for at in range(4 * width)}
    return {"t": {"columns": dict.fromkeys(kept, "keep")}}, {"t": pl.DataFrame(kept | dropped)}


def linked(count, people=20_000):
    """A table of people, and others of one or of two rows a person, which all lose some people."""
    random, token = np.random.default_rng(0), {"as": "token", "domain": "customer"}
    first = export("string", people)
    frames, policy = {"people": first}, policy_of("", "")["tables"]
    del policy["people"]["file"]
    for at in range(3 * count - 1):
        ids = (
            first["id"].sample(2 * people, with_replacement=True, seed=at)
            if at % 2
            else first["id"]
        )
        references = random.permutation(len(ids)) * 7 + 10**6 * (at + 1)
        amounts = random.integers(0, 500, len(ids))
        frames[f"t{at}"] = pl.DataFrame({"id": ids, "ref": references, "amount": amounts})
        columns = {"id": token, "ref": token | {"domain": f"ref{at}"}, "amount": "keep"}
        policy[f"t{at}"] = {"person": "id", "foreign_keys": {"id": "people.id"}, "columns": columns}
    return policy, frames


def categories(count, rows=1_000_000):
    """A quasi-identifier and a kept column of thousands of words each."""
    random, words = (
        np.random.default_rng(0),
        "kind " + pl.int_range(2000 * count, eager=True).cast(str),
    )
    table = pl.DataFrame({name: words[random.integers(0, len(words), rows)] for name in "ab"})
    return {"t": {"anonymize": {"k": 5}, "columns": {"a": "quasi", "b": "keep"}}}, {"t": table}


@pytest.mark.parametrize("make", [wide, linked, categories])
def test_growth_of_a_release(make, figure):
    def seconds(size):
        sections, frames = make(size)
        policy = policy_of("", "") | {"tables": sections}
        del policy["output"]
        return best(lambda: tirai.release.run(policy, frames, key=KEY))

    small, large = seconds(1), seconds(10)
    note = f"{small:.3g} s and {large:.3g} s"
    figure("times as long for ten times as many", large / small, at_most=15, note=note)


def write_folders(folder, rows, each=1_000_000):
    """People, and their consent. One in ten has given none, and one in fifty has withdrawn."""
    for name in ("people", "consent"):
        (folder / name).mkdir()
    for start in range(0, rows, each):
        people = export("integer", each, start).with_columns(pl.col(QUASI).shuffle())
        people.write_parquet(folder / "people" / f"{start:010}.parquet")
        records = [
            people.filter(who).select(
                person="id", purpose=pl.lit("benchmark"), status=pl.lit(status), time=day
            )
            for who, status, day in (
                (pl.col("id") % 10 != 0, "granted", pl.date(2020, 1, 1)),
                (pl.col("id") % 50 == 1, "withdrawn", pl.date(2021, 1, 1)),
            )
        ]
        pl.concat(records).write_parquet(folder / "consent" / f"{start:010}.parquet")


@pytest.mark.parametrize("rows", [10_000_000, 50_000_000])
def test_release_of_a_folder_larger_than_memory(rows, alone, figure, tmp_path):
    write_folders(tmp_path, rows)
    policy = policy_of(tmp_path / "people", tmp_path / "release")
    policy["consent"] = {"file": str(tmp_path / "consent")}
    run = alone(f"tirai.release.run({policy!r}, key={KEY!r}) and None")
    figure("GB at the peak", run.gigabytes, at_most=2, note=f"{run.seconds:.3g} s")

    written = pl.scan_parquet(tmp_path / "release" / "people.parquet")
    sizes = written.group_by(QUASI).len().collect(engine="streaming")["len"]
    [source] = json.loads((tmp_path / "release-approval.json").read_text())["sources"]
    removed = {each["reason"]: each["rows"] for each in source["rows_removed"]}
    assert sizes.min() >= 5
    assert removed["consent"] == rows * 12 // 100
    assert sizes.sum() == rows - sum(removed.values())
