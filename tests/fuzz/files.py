"""The files that tirai parses itself. Whatever is accepted is then used, as its owner would."""

import datetime as dt
import json
import tomllib
from functools import cache
from pathlib import Path

import polars as pl
import tirai
from cores import column
from tirai.release._policy.loading import load

TESTS = Path(__file__).resolve().parents[1]
DTYPES = [[name] for name in ("Int8", "UInt64", "Int128", "Float16", "Boolean", "Binary", "Null")]
DTYPES += [
    ["String"],
    ["Date"],
    ["Time"],
    ["Enum", ["cook"]],
    ["Decimal", 5, 2],
    ["Decimal", 99, 0],
]
DTYPES += [["Datetime", "ns", "Asia/Jakarta"], ["Datetime", "ms", "Nowhere"], ["Duration", "us"]]


@cache
def people():
    rows = range(40)
    return pl.DataFrame(
        {
            "id": [f"p{row}" for row in rows],
            "a": [20 + row % 4 for row in rows],
            "b": [30.5 + row % 3 for row in rows],
            "c": ["40115", "40116"] * 20,
            "d": [dt.date(2000, 1 + row % 12, 1) for row in rows],
            **{name: ["x"] * 40 for name in "efgh"},
            "s": ["flu", "cold", "cold", "flu"] * 10,
        }
    )


def write_json(case, document, words):
    if case.random() < 0.2:
        content = case.damaged_bytes(json.dumps(document).encode())
    else:
        content = json.dumps(case.damaged_document(document, words)).encode()
    Path("file.json").write_bytes(content)
    return "file.json"


@cache
def models():
    """The stored example, and one with dates, integers, decimals and rules."""
    table = people().select("a", "b", "d", "s", m=pl.col("b").cast(pl.Decimal(6, 2)))
    schema = {"a": tirai.Bounds(0, 99), "s": ["flu", "cold"]}
    tirai.synth.fit(
        pl.concat([table] * 50),
        epsilon=10,
        schema=schema,
        method="privbayes",
        orderings=[("a", "b")],
        seed=1,
    ).save("fitted.json")
    return [
        json.loads(path.read_text()) for path in (TESTS / "synth/model-1.json", Path("fitted.json"))
    ]


def model(case):
    words = [*DTYPES, "job", "pay", "a", "name", "email"]
    loaded = case.attempt(tirai.synth.load, write_json(case, case.choice(models()), words))
    repr(loaded)
    sample = case.attempt(loaded.sample, 20)
    assert sample.height == 20
    sample.rows()
    if loaded.rows < 10_000:
        case.attempt(loaded.sample)
    case.attempt(loaded.save, "again.json")


def generalization(case):
    document = json.loads((TESTS / "anonymity/generalization-1.json").read_text())
    words = [*"abcdes", "width", "cuts", "prefix", "date", "lookup", "common", "hour", "entropy"]
    loaded = case.attempt(tirai.Generalization.load, write_json(case, document, words))
    repr(loaded)
    str(case.attempt(loaded.apply, people()))
    case.attempt(loaded.save, "again.json")


HIERARCHY = (
    b'20;20-21;young;*\n21;20-21;young;*\n22;"22;23";young;*\n23;"22;23";young;*\n;none;old;*\n'
)


def hierarchy(case):
    Path("file.csv").write_bytes(case.damaged_bytes(HIERARCHY))
    loaded = case.attempt(tirai.Hierarchy.read_csv, "file.csv")
    repr(loaded)
    table = people().cast({"a": case.choice([pl.Int8, pl.Float64, pl.String])})
    method = case.choice(["optimal", "mondrian", "local", "cells", "microaggregate"])
    str(case.attempt(tirai.anonymize, table, {"a": loaded}, k=15, method=method))


def policy(case):
    """Parses the damaged text, or the damaged values, and rehearses what is accepted."""
    text = case.choice(sorted(TESTS.glob("fuzz/*.toml"))).read_bytes()
    Path("levels.csv").write_bytes(HIERARCHY)
    if case.random() < 0.3:
        given = Path("policy.toml")
        given.write_bytes(case.damaged_bytes(text))
    else:
        words = [*"abcds", "id", "quasi", "keep", "year", "private", "auto", dt.date(2000, 1, 1)]
        given = case.damaged_document(tomllib.loads(text.decode()), words)
    loaded = case.attempt(load, given)
    # A damaged path must not lead out of the fuzzer's own folder.
    paths = [*loaded.inputs(), *loaded.pins().values(), loaded.output, loaded.approval]
    if not any(path.is_absolute() or ".." in path.parts for path in paths if path):
        frames = dict.fromkeys(loaded.tables, people())
        secret = {"budget": tirai.Budget(9, 1e-6)} if loaded.private else {"key": bytes(range(32))}
        case.attempt(tirai.release.run, given, frames, dry_run=True, **secret)


LABELS = [
    "20-22",
    "[1, 30.5)",
    "<2",
    ">=1e308",
    "1+",
    "4011*",
    "2000-Q1",
    "2000",
    "x or null",
    "a to z",
]


def labels(case):
    """The labels of someone else's release, against real values of any type."""
    texts = [case.damaged_bytes(label.encode()).decode(errors="replace") for label in LABELS]
    real = case.choice([column(case, 20), *people()]).alias("x")
    released = case.choice([pl.Series(case.sample(texts, 3)), column(case, 5)]).alias("x")
    attacker = case.attempt(tirai.audit.Attacker, real.to_frame(), released.to_frame())
    case.attempt(attacker.linkage, "x")


TARGETS = {each.__name__: each for each in (model, generalization, hierarchy, policy, labels)}
