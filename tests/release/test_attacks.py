import json
import warnings

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release._checks import attacks

ATTACKS = {"attacks": {"hold_out": 0.25}}
ID = {"as": "keep", "allow": ["key"]}
BOUNDS = {"as": "private", "low": 0, "high": 999}


@pytest.fixture
def crowd():
    random, rows = np.random.default_rng(0), 2000
    numbers = {name: random.integers(0, 1000, rows) for name in ("a", "b", "c")}
    return pl.DataFrame({"id": range(rows)} | numbers)


def found(result, table="people"):
    return {a["attack"]: a for a in result.approver.data["attacks"] if a["table"] == table}


def rate(attack):
    return float(attack["finding"].split()[2].rstrip("%")) / 100


@pytest.mark.parametrize("most", [100_000, 500])
def test_linkage_falls_from_all_to_one_in_k_also_in_a_sample(release, crowd, monkeypatch, most):
    monkeypatch.setattr(attacks, "_MOST_ROWS", most)
    columns = {"a": "quasi", "b": "quasi", "c": "sensitive"}
    raw = found(release(crowd, columns, person="id", gate={"k": 1}, top=ATTACKS))
    assert rate(raw["exact linkage"]) > 0.99
    assert raw["copied rows"]["leaks"]
    assert raw["inference of c"]["leaks"]
    terms = {"k": 10, "method": "mondrian"}
    hidden = found(release(crowd, columns, person="id", anonymize=terms, top=ATTACKS))
    assert 0.03 < rate(hidden["exact linkage"]) <= 0.1
    assert ("sample" if most == 500 else "up to 1 in 10") in hidden["note"]["finding"]


def test_the_same_people_are_held_out_of_every_table_and_run(policy, crowd):
    frames = {"people": crowd, "calls": pl.concat([crowd, crowd]).cast({"id": pl.String})}
    tables = {
        "people": {"person": "id", "columns": {"id": ID, "a": "keep"}},
        "calls": {"foreign_keys": {"id": "people.id"}, "columns": {"id": ID, "b": "keep"}},
    }
    result = tirai.release.run(policy(tables, **ATTACKS), frames)
    inside = set(result.tables["people"]["id"])
    assert 1380 < len(inside) < 1620
    assert set(result.tables["calls"]["id"].cast(int)) == inside
    for source, rows_each in zip(result.approver.data["sources"], (1, 2), strict=True):
        [removed] = source["rows_removed"]
        assert (removed["reason"], removed["rows"]) == ("control", rows_each * (2000 - len(inside)))
    assert found(result, "calls")["copied rows"]["leaks"]
    fewer = tirai.release.run(policy(tables, **ATTACKS), frames | {"people": crowd[500:]})
    assert set(fewer.tables["people"]["id"]) == inside - set(range(500))


def test_only_the_approver_is_shown_the_attacks(release, crowd):
    columns = {"id": ID, "a": "keep", "b": "keep"}
    result = release(crowd, columns, person="id", top=ATTACKS)
    assert found(result)["membership"]["finding"] in result.approver.html()
    plain = release(result.tables["people"], columns, person="id")
    assert (plain.recipient.data, plain.approver.data["attacks"]) == (result.recipient.data, [])


def test_a_synthetic_table_is_attacked_at_no_further_cost(release, crowd):
    budget = tirai.Budget(1, 1e-6)
    terms = {"synthesize": {"epsilon": 1, "target": "c"}, "options": {"budget": budget}}
    with warnings.catch_warnings(action="ignore"):
        result = release(crowd, dict.fromkeys("abc", BOUNDS), **terms, top=ATTACKS)
    assert list(found(result)) == ["singling out", "inference of c", "membership", "copied rows"]
    assert rate(found(result)["copied rows"]) < 0.01
    assert budget.spent == 1
    assert "Succeeds" not in json.dumps(result.recipient.data) + str(result)


@pytest.mark.parametrize("rows", [0, 1, 200])
def test_no_cell_makes_the_attacks_raise_or_warn(release, rows):
    frame = pl.DataFrame({"x": [f"{n},5" for n in range(200)]}).head(rows)
    terms = {"synthesize": {"epsilon": 1, "rows": 9}, "options": {"budget": tirai.Budget(1)}}
    columns = {"x": {"as": "private", "categories": ["1,5", "2,5"]}}
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = release(frame, columns, **terms, top=ATTACKS)
    assert all("Too sparse" in str(w.message) or "too small" in str(w.message) for w in caught)
    assert ("membership" in found(result), result.tables["people"].height) == (rows == 200, 9)


def test_statistics_are_never_short_of_a_control_group(release, crowd):
    with pytest.raises(tirai.TiraiError, match="whom the statistics would then lack"):
        release(crowd, {}, statistics={"n": {"epsilon": 1, "count": True}}, top=ATTACKS)


def test_rows_without_a_person_do_not_stop_the_attacks(release, crowd):
    frame = crowd.with_columns(id=pl.when(pl.col("id") % 17 > 0).then(pl.col("id") // 2 + 10**6))
    result = release(frame, {"a": "keep", "b": "keep"}, person="id", top=ATTACKS)
    assert found(result)["copied rows"]["leaks"]


@pytest.mark.parametrize("method", ["local", "cells", "microaggregate"])
def test_the_gate_and_the_attacks_read_every_method(release, crowd, method):
    columns = {"a": "quasi", "b": "quasi", "c": "sensitive", "w": "keep"}
    terms = {"k": 10, "l": 2, "method": method}
    terms |= {"sample_weight": "w"} if method == "microaggregate" else {}
    crowd = crowd.with_columns(a=pl.int_range(pl.len()) % 10, w=pl.int_range(pl.len()) % 7)
    result = release(crowd, columns, person="id", anonymize=terms, top=ATTACKS)
    assert tirai.k_anonymity(result.tables["people"], ["a", "b"]) >= 10
    # A mean is no one's value, so only the nearest rows can be found.
    attack = "approximate linkage" if method == "microaggregate" else "exact linkage"
    assert 0.002 < rate(found(result)[attack]) <= 0.1
