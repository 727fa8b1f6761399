"""Streamed and on a cluster, every exact result is the one that memory gives."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine import sizes

QUASI = ["age", "zip", "sex"]


def visits(rows=1500, seed=0, zips=40):
    random = np.random.default_rng(seed)
    who = random.integers(0, rows // 3, rows)

    def of_person(values):
        return random.choice(values, rows // 3)[who]

    frame = pl.DataFrame(
        {
            "who": pl.Series(who).cast(pl.String) + " is a long identifier",
            "age": of_person(np.arange(18, 90)),
            "zip": pl.Series(of_person(np.arange(40100, 40100 + zips))).cast(pl.String),
            "sex": of_person(["F", "M"]),
            "illness": random.choice(list("abcdefghijkl"), rows, p=[0.34] + [0.06] * 11),
            "cost": random.integers(0, 30, rows) / 2,
        }
    )
    gaps = pl.Series(random.random(rows) < 0.03)
    return frame.with_columns(
        frame[name].set(gaps.shuffle(seed + at), None)
        for at, name in enumerate(["age", "illness", "cost"])
    )


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"person": "who", "threshold": 2},
        {"sensitive": ["illness", "cost"], "riskiest": 30},
        {"sensitive": ["illness", "cost"], "person": "who", "singling_out": 3, "c": 1.5},
    ],
    ids=lambda terms: "-".join(terms),
)
@pytest.mark.parametrize("quasi", [QUASI, ["sex"]], ids=len)
def test_risk_is_the_same(in_parts, quasi, terms):
    frame = visits()
    found, expected = (tirai.risk(each, quasi, **terms) for each in (in_parts(frame), frame))
    assert asdict(found) == asdict(expected)
    assert list(found.sizes) == sorted(found.sizes)


def test_a_population_in_parts_gives_the_same_journalist_risk(in_parts):
    crowd = visits(3000)
    frame = crowd.head(900)
    expected = tirai.risk(frame, QUASI, population=crowd)
    assert expected.marketer < tirai.risk(frame, QUASI).marketer
    for table in (frame, in_parts(frame)):
        assert tirai.risk(table, QUASI, population=in_parts(crowd)) == expected


def test_k_and_class_sizes_are_the_same(in_parts):
    frame, quasi = visits(), [pl.col("age") // 30, "sex"]
    assert tirai.k_anonymity(in_parts(frame), quasi) == tirai.k_anonymity(frame, quasi) > 1
    assert tirai.class_sizes(in_parts(frame), quasi).equals(tirai.class_sizes(frame, quasi))


@pytest.mark.parametrize("values", [0, 300, 65_000, 70_000])
@pytest.mark.parametrize("held", [2**19, 2**28], ids=["streamed", "held"])
def test_text_in_parquet_is_counted_exactly_however_late_its_values_come(
    tmp_path, monkeypatch, values, held
):
    """Each file has a dictionary of its own, and the last may have more than codes can number."""
    for name, size in {"HELD": held, "PART": held // 2, "FAN": 8}.items():
        monkeypatch.setattr(sizes, name, size)
    few = ["", None, "null", "a", "A", "a ", "é", "e\u0301", "a value that is not inline"]
    files = [few * 5000, few[::-1] * 5000, [None] * 9, [*map(str, range(values)), *few] * 2]
    rows = Counter()
    for number, cells in enumerate(files):
        columns = {
            "text": cells,
            "other": ["x", "y"] * (len(cells) // 2) + ["x"] * (len(cells) % 2),
        }
        pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).write_parquet(
            tmp_path / f"{number}.parquet"
        )
        rows.update(zip(*columns.values(), strict=True))
    for table in (tmp_path, pl.scan_parquet(tmp_path)):
        assert tirai.risk(table, ["text", "other"]).sizes == Counter(rows.values())
        assert tirai.k_anonymity(table, ["text", "other"]) == min(rows.values())


@pytest.mark.parametrize("step", ["frame", "batches", "elements"])
def test_a_python_function_over_parquet_sees_each_row_once(tmp_path, step):
    """One with state would give other rows the second time."""
    pl.DataFrame({"a": list(map(str, range(70_000)))}).write_parquet(tmp_path / "a.parquet")
    table, quasi, seen = pl.scan_parquet(tmp_path / "a.parquet"), pl.col("a"), []

    def noted(cells):
        seen.append(1 if step == "elements" else len(cells))
        return cells

    if step == "frame":
        table = table.map_batches(noted)
    else:
        quasi = getattr(quasi, f"map_{step}")(noted, return_dtype=pl.String)
    assert tirai.k_anonymity(table, quasi) == 1
    assert sum(seen) == 70_000


def test_every_type_makes_the_same_classes(little_memory, four_values):
    random = np.random.default_rng(0)
    values = pl.concat([four_values, four_values.clear(1)])
    if values.dtype.is_float():
        values = pl.concat([values, -values])
    cells = values.gather(random.integers(0, len(values), 1200))
    frame = pl.DataFrame({"a": cells, "b": random.integers(0, 300, 1200)})
    assert tirai.risk(frame.lazy(), ["a", "b"]) == tirai.risk(frame, ["a", "b"])


def test_l_needs_a_person_for_each_value_however_many_values_there_are(little_memory):
    """Thirty values in each class, of which the second has only twenty people to show them."""
    rows = [(0, who, value) for who in range(40) for value in range(30)]
    rows += [(1, 100 + who, value) for who in range(20) for value in range(30)]
    frame = pl.DataFrame(rows, ["class", "who", "value"], orient="row").sample(fraction=1, seed=0)
    assert tirai.risk(frame.lazy(), "class", sensitive="value", person="who").l == 20


NEEDS = [
    {"k": 5},
    {"k": 8, "max_suppression": 0.1},
    {"k": 4, "max_suppression": 0.05, "metric": "discernibility"},
    {"k": 4, "person": "who", "max_suppression": 0.1, "weights": {"age": 3}},
    {"k": 3, "sensitive": "illness", "l": 3, "diversity": "entropy", "max_suppression": 0.1},
    {"k": 3, "sensitive": ["illness", "cost"], "t": 0.3, "max_suppression": 0.2},
    {"k": 2, "sensitive": "illness", "l": 3, "t": 0.4, "person": "who", "max_suppression": 0.2},
    {"k": 3, "sensitive": "cost", "t": 0.2, "max_levels": {"sex": 0}},
]


def same_release(found, expected):
    assert_frame_equal(found.frame.lazy().collect(), expected.frame, check_row_order=False)
    for name in ("levels", "suppressed", "loss", "discernibility", "proven_best", "risk"):
        assert getattr(found, name) == getattr(expected, name), name
    assert (found.generalization, str(found)) == (expected.generalization, str(expected))


@pytest.mark.parametrize("needs", NEEDS, ids=lambda needs: "-".join(needs))
def test_the_search_finds_the_same_release_when_no_roll_up_fits(little_memory, needs, tmp_path):
    frame, needs = visits(zips=12), needs | {"keep": "who"}
    found = tirai.anonymize(frame.lazy(), QUASI, output=tmp_path / "out.parquet", **needs)
    same_release(found, tirai.anonymize(frame, QUASI, **needs))
    assert found.proven_best


@pytest.mark.parametrize("needs", [NEEDS[1], NEEDS[3]], ids=["rows", "people"])
def test_anonymize_writes_the_same_release(in_parts, needs, tmp_path):
    frame, needs = visits(zips=3), needs | {"drop": "who"}
    found = tirai.anonymize(in_parts(frame), QUASI, output=tmp_path / "out", **needs)
    same_release(found, tirai.anonymize(frame, QUASI, **needs))
    assert found.suppressed


def test_more_dropped_classes_than_fit_in_memory_leave_the_same_rows(in_parts, tmp_path):
    frame = visits(3000, zips=200).drop("who")
    pinned = tirai.anonymize(frame, QUASI, k=1).generalization
    needs = {"k": 4, "max_suppression": 0.9, "max_levels": dict.fromkeys(QUASI, 0)}
    expected = tirai.anonymize(frame, QUASI, **needs)
    assert expected.suppressed > 1000
    assert pinned != expected.generalization
    found = expected.generalization.apply(in_parts(frame), output=tmp_path / "out.parquet")
    same_release(found, expected.generalization.apply(frame))


def test_a_computed_quasi_identifier_and_mondrian_are_the_same(in_parts, tmp_path):
    frame, quasi = visits(600).drop("who"), [pl.col("age") // 20, "sex"]
    for method in ("optimal", "mondrian"):
        found = tirai.anonymize(
            in_parts(frame), quasi, k=9, method=method, output=tmp_path / method
        )
        same_release(found, tirai.anonymize(frame, quasi, k=9, method=method))


@pytest.mark.parametrize(
    "needs",
    [
        {"k": 10_000},
        {"k": 600, "person": "who"},
        {"k": 2, "sensitive": "illness", "l": 13},
        {"k": 900, "max_levels": {"sex": 0}, "sensitive": "illness", "t": 0.001},
        {"k": 2, "person": "cost"},
    ],
)
def test_what_is_out_of_reach_is_refused_in_the_same_words(little_memory, needs, tmp_path):
    frame, needs = visits(), needs | {"keep": ["who", "cost"]}
    with pytest.raises(tirai.TiraiError) as expected:
        tirai.anonymize(frame, QUASI, **needs)
    with pytest.raises(tirai.TiraiError) as found:
        tirai.anonymize(frame.lazy(), QUASI, output=tmp_path / "out", **needs)
    assert str(found.value) == str(expected.value)
    assert not list(tmp_path.iterdir())


def test_a_search_that_runs_out_of_time_says_so(little_memory, tmp_path):
    found = tirai.anonymize(visits().lazy(), QUASI, k=5, time_limit=1e-6, output=tmp_path / "out")
    assert not found.proven_best
    assert found.risk.k >= 5


def test_a_table_without_rows_is_refused(in_parts, tmp_path):
    empty = in_parts(visits().clear())
    with pytest.raises(ValueError, match="no rows"):
        tirai.risk(empty, QUASI, sensitive="cost", person="who")
    with pytest.raises(ValueError, match="no rows"):
        tirai.anonymize(empty, QUASI, k=2, output=tmp_path / "out")


def test_tokens_are_the_same(in_parts, tmp_path):
    frame, terms = visits(), {"key": bytes(range(32)), "domain": "study"}
    expected = tirai.pseudonymize(frame, ["who", "age"], **terms)
    assert_frame_equal(tirai.pseudonymize(in_parts(frame), ["who", "age"], **terms), expected)
    written = tirai.pseudonymize(in_parts(frame), ["who", "age"], output=tmp_path / "out", **terms)
    assert_frame_equal(written.collect(), expected)
