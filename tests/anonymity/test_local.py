"""Local recoding and cell suppression, against counts and scores that are made from the output."""

import itertools
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy
from tirai.anonymity._methods import local, memory

METHODS = ["local", "cells", "microaggregate"]
LADDERS = {
    "a": {v: [f"a{v // 2}/2", f"a{v // 8}/8", "*"] for v in range(24)},
    "b": {v: [f"b{v % 3}/3", "*"] for v in range(9)},
    "c": {v: ["*"] for v in range(4)},
}
QUASI = {name: Hierarchy.mapping(ladder) for name, ladder in LADDERS.items()}


def table(rows, seed=0):
    """Skewed columns, so that some classes are large and many are not."""
    random = np.random.default_rng(seed)
    cells = {n: (random.random(rows) ** 2 * len(each)).astype(int) for n, each in LADDERS.items()}
    ill = random.choice(list("wxyz"), rows, p=[0.4, 0.3, 0.2, 0.1])
    return pl.DataFrame(cells | {"who": random.integers(0, rows // 3, rows), "ill": ill})


def stands_for(name, label, values):
    return {v for v in values if label is None or label in (v, str(v), *LADDERS[name][v])}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("person", [None, "who"])
@pytest.mark.parametrize(
    "terms", [{}, {"l": 3}, {"l": 2, "diversity": "entropy"}, {"t": 0.2}], ids=str
)
def test_every_class_passes_by_an_independent_count(method, person, terms):
    frame = table(400)
    result = tirai.anonymize(
        frame, QUASI, k=4, method=method, sensitive="ill", person=person, **terms
    )
    assert result.frame.select("who", "ill").equals(frame.select("who", "ill"))
    classes = result.frame.partition_by(list(QUASI))
    assert len(classes) > 15
    assert result.discernibility == sum(len(rows) ** 2 for rows in classes)

    def shares(rows):
        weight = 1 / pl.len().over(person) if person else pl.lit(1)
        sums = rows.with_columns(w=weight).group_by("ill").agg(pl.col("w").sum())
        return Counter(dict(zip(sums["ill"], sums["w"] / sums["w"].sum(), strict=True)))

    whole = shares(frame)
    for rows in classes:
        assert (rows[person].n_unique() if person else len(rows)) >= 4
        assert rows["ill"].n_unique() >= terms.get("l", 1)
        if "t" in terms:
            assert (shares(rows) - whole).total() <= 0.2 + 1e-9
        if "diversity" in terms:
            assert -sum(p * math.log(p) for p in shares(rows).values()) >= math.log(2) - 1e-9


@pytest.mark.parametrize("method", ["local", "cells"])
def test_labels_cover_their_values_and_the_loss_is_theirs(method):
    frame = table(900)
    result, losses = tirai.anonymize(frame, QUASI, k=5, method=method), []
    for name in QUASI:
        values = set(frame[name])
        sets = {label: stands_for(name, label, values) for label in set(result.frame[name])}
        for value, label in zip(frame[name], result.frame[name], strict=True):
            assert value in sets[label]
            losses.append((len(sets[label]) - 1) / (len(values) - 1))
    assert result.loss == pytest.approx(np.mean(losses))
    assert result.utility.exact_cells == pytest.approx(np.mean(np.equal(losses, 0)))
    assert result.frame.schema == frame.schema or method == "local"
    assert result.loss < tirai.anonymize(frame, result.hierarchies, k=5).loss / 1.5


@pytest.mark.parametrize("method", ["local", "cells", "mondrian"])
def test_classes_that_are_large_enough_stay(method):
    frame = table(6000)
    is_safe = tirai.class_sizes(frame, list(QUASI)) >= 5
    released = tirai.anonymize(frame, QUASI, k=5, method=method).frame
    same = [(released[n].cast(str) == frame[n].cast(str)).fill_null(False) for n in QUASI]
    stayed = np.all(same, axis=0)[is_safe.to_numpy()].mean()
    assert 0.5 < is_safe.mean() < 0.9
    assert stayed == 1 if method == "mondrian" else stayed > 0.96


def test_a_lone_row_borrows_just_enough_rows_from_anywhere_in_a_class(monkeypatch):
    monkeypatch.setattr(local, "_DECOYS", 0)
    frame, borrowed = pl.DataFrame({"a": [0] * 100 + [1], "c": 0}), set()
    for _ in range(3):
        out = tirai.anonymize(frame, {"a": QUASI["a"], "c": None}, k=5, method="local").frame
        assert Counter(out["a"]) == {"0": 96, "a0/2": 5}
        assert out["c"].equals(frame["c"])
        borrowed |= set((out["a"] != "0").arg_true())
    assert len(borrowed) > 5


def test_few_rows_lose_as_few_cells_as_by_brute_force(monkeypatch):
    def least(rows):
        if len(rows) < 2:
            return math.inf if rows else 0
        return min(
            (size + 1) * sum(len({rows[at][c] for at in (0, *others)}) > 1 for c in range(3))
            + least([row for at, row in enumerate(rows) if at and at not in others])
            for size in (1, 2)
            for others in itertools.combinations(range(1, len(rows)), size)
        )

    monkeypatch.setattr(local, "_DECOYS", 0)
    ours = best = 0
    for seed in range(12):
        frame = pl.DataFrame(np.random.default_rng(seed).integers(0, 3, (8, 3)), list("xyz"))
        out = tirai.anonymize(frame, frame.columns, k=2, method="cells").frame
        ours, best = ours + sum(out.null_count().row(0)), best + least(frame.rows())
    assert best <= ours <= 1.08 * best


def test_a_blank_is_a_value_of_its_own_and_joins_the_nulls_that_there_were(monkeypatch):
    monkeypatch.setattr(local, "_DECOYS", 0)
    frame = pl.DataFrame({"x": ["a"] * 5 + [None] * 4 + ["b"], "y": 1})
    out = tirai.anonymize(frame, ["x", "y"], k=5, method="cells").frame
    assert out["x"].to_list() == ["a"] * 5 + [None] * 5


@pytest.mark.parametrize("method", METHODS)
def test_every_flat_type_can_be_anonymized(four_values, method):
    cells = four_values.extend_constant(None, 1).gather([0, 0, 0, 1, 1, 2, 3, 4]).alias("x")
    for k in (1, 2, 4):
        result = tirai.anonymize(cells.to_frame(), "x", k=k, method=method)
        assert min(Counter(map(repr, result.frame["x"].to_physical())).values()) >= k
        assert 0 <= result.loss <= 1
        assert method != "cells" or result.frame["x"].dtype.base_type() == cells.dtype.base_type()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["text", "categorical", "enum"])
def test_a_hidden_value_leaves_no_byte(method, kind, saved, tmp_path):
    jobs = ["a cook in a canteen"] * 20 + ["THE SECRET lighthouse keeper"]
    dtype = {"text": pl.String, "categorical": pl.Categorical, "enum": pl.Enum(jobs[-2:])}[kind]
    frame = pl.DataFrame({"job": jobs}, {"job": dtype})
    assert b"SECRET" not in saved(tirai.anonymize(frame, "job", k=5, method=method).frame)
    tirai.anonymize(frame, "job", k=5, method=method, output=tmp_path / "out.arrow")
    assert b"SECRET" not in (tmp_path / "out.arrow").read_bytes()


@pytest.mark.parametrize("method", METHODS)
def test_a_phone_number_that_fills_a_class_is_refused(method):
    frame = pl.DataFrame({"phone": [2025550143] * 6 + [3125550100 + 7 * n for n in range(10)]})
    with pytest.raises(tirai.InvalidValue, match="would still show"):
        tirai.anonymize(frame, "phone", k=5, method=method)


@pytest.mark.parametrize("method", ["local", "cells"])
def test_a_cap_holds_and_drops_only_the_rows_that_it_must(method):
    frame = pl.concat([table(300), table(9)[:2].with_columns(c=pl.lit(7, pl.Int64))])
    terms = {"k": 5, "method": method, "max_levels": {"c": 0}, "sensitive": "ill", "t": 0.4}
    with pytest.raises(tirai.OutOfReach, match=r"max_suppression=0.007 \(2 rows\)"):
        tirai.anonymize(frame, QUASI | {"c": None}, **terms)
    result = tirai.anonymize(frame, QUASI | {"c": None}, max_suppression=0.5, **terms)
    assert result.frame.select("c", "who").equals(frame[:300].select("c", "who"))
    assert result.suppressed == 2
    assert result.utility.columns["exact_cells"][2] == pytest.approx(300 / 302)


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_spares_a_column(method):
    def exact(weight):
        terms = {"k": 8, "method": method, "weights": {"a": weight}}
        return tirai.anonymize(table(500), QUASI, **terms).utility.columns["exact_cells"][0]

    assert exact(50) > exact(0.02) + 0.3


@pytest.mark.parametrize("method", METHODS)
def test_a_k_out_of_reach_says_what_is_in_reach(method):
    with pytest.raises(tirai.OutOfReach, match="the table has 9 rows"):
        tirai.anonymize(table(9), QUASI, k=10, method=method)
    with pytest.raises(tirai.InvalidValue, match="no rows"):
        tirai.anonymize(table(9).clear(), QUASI, k=2, method=method)


@pytest.mark.parametrize("method", [*METHODS, "mondrian"])
def test_a_table_beyond_memory_is_refused_and_nothing_is_written(method, monkeypatch, tmp_path):
    table(900).write_parquet(tmp_path / "in.parquet")
    monkeypatch.setattr(memory, "memory_limit", lambda: 10_000)
    with pytest.raises(tirai.InvalidValue, match=f'"{method}" holds the whole table.*"optimal"'):
        tirai.anonymize(tmp_path / "in.parquet", QUASI, k=5, method=method, output=tmp_path / "o")
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_optimal_names_the_better_method_where_it_hides_a_column():
    frame = pl.DataFrame({"x": ["a"] * 20 + ["b"] * 20 + ["c"]})
    assert '"local"' in str(tirai.anonymize(frame, "x", k=5))
    assert not tirai.anonymize(frame, "x", k=5, method="local").hidden


def downcoding(decoys, monkeypatch):
    """How often the conclusions of Cohen's attack are true, on his hierarchy of nested prefixes.

    Each label stands for the values from 0 to some end. If it is minimal, a row of its class has
    that very end.
    """
    random, most = np.random.default_rng(0), 20
    ladder = {v: [f"to {e}" if v <= e else f"{v}" for e in range(1, most)] for v in range(most)}
    cells = random.integers(0, most, (600, 8)) * (random.random((600, 8)) < 0.4)
    frame = pl.DataFrame(cells, list("abcdefgh"))
    monkeypatch.setattr(local, "_DECOYS", decoys)
    quasi = dict.fromkeys(frame.columns, Hierarchy.mapping(ladder))
    out = tirai.anonymize(frame, quasi, k=5, method="local").frame
    right = [
        label == f"to {rows[f'true {name}'].max()}"
        for rows in out.hstack(frame.rename(lambda n: f"true {n}")).partition_by(out.columns)
        for name in out.columns
        if (label := rows[name][0]).startswith("to")
    ]
    return np.mean(right)


def test_downcoding_is_certain_without_decoys_and_a_guess_with_them(monkeypatch):
    usual = local._DECOYS
    assert downcoding(0, monkeypatch) == 1
    assert 0.6 < downcoding(usual, monkeypatch) < 0.97


def test_a_row_under_a_coarse_label_may_fit_a_finer_class():
    """In a minimal recoding, a class with a row to spare holds none that a finer class covers."""
    frame = table(3000)
    out = tirai.anonymize(frame, QUASI, k=5, method="cells").frame.select(list(QUASI))
    exact = set(out.drop_nulls().rows())
    is_coarse = out.select(pl.any_horizontal(pl.all().is_null())).to_series()
    spare = is_coarse & (tirai.class_sizes(out, out.columns) > 5)
    assert any(row in exact for row in frame.select(list(QUASI)).filter(spare).rows())
