"""What `anonymize` lets out, by every way in: its unit, its identifiers, and the order of rows."""

import itertools
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import tirai
from scipy.stats import chisquare
from tirai._io.opening import open_table

ROWS = 1200
BASE = pl.DataFrame({"age": 20 + np.arange(ROWS) % 40, "score": np.arange(ROWS) / 8})


@pytest.fixture(params=["held", "parts", "stream", "mondrian", "apply"])
def write(request, little_memory, tmp_path):
    """Anonymizes a table to a file in one of the ways that there are, and reads that."""

    def written(frame, **terms):
        terms["output"] = tmp_path / "out.parquet"
        if request.param == "apply":
            result = tirai.anonymize(BASE, "age", k=40).generalization.apply(frame.lazy(), **terms)
        else:
            table = {
                "parts": frame.lazy,
                "stream": lambda: pa.RecordBatchReader.from_stream(frame),
            }.get(request.param, frame.clone)()
            method = "mondrian" if request.param == "mondrian" else "optimal"
            result = tirai.anonymize(table, "age", k=40, method=method, **terms)
        return result, result.frame.collect()

    return written


def test_a_repeating_key_stops_until_the_unit_is_given(write):
    visits = BASE.with_columns(patient_id=np.arange(ROWS) % 1199)
    for choice in ({}, {"drop": "patient_id"}, {"keep": "patient_id"}):
        with pytest.raises(ValueError, match='unit="row"'):
            write(visits, **choice)
    assert write(visits, unit="row", drop="patient_id")[0].risk.unit == "row"
    with pytest.raises(ValueError, match="contradict"):
        write(visits, unit="row", person="patient_id")


def test_a_key_that_repeats_only_where_it_is_missing_does_not_stop(write):
    keys = [None, "", "NA"] * 3 + [f"p{n}" for n in range(ROWS - 9)]
    assert write(BASE.with_columns(user_id=pl.Series(keys)), drop="user_id")[1].height == ROWS


def test_the_person_is_counted_and_can_be_left_out(write):
    visits = BASE.with_columns(who=np.arange(ROWS) % 800)
    with pytest.raises(ValueError, match=r"'who' \(a person's key\)"):
        write(visits, person="who")
    result, out = write(visits, person="who", drop="who")
    people = out.join(visits.drop("age"), "score").group_by("age").agg(pl.col("who").n_unique())
    assert out.columns == BASE.columns
    assert result.risk.k == people["who"].min() >= 40
    assert "links rows" not in str(result)


def test_all_identifiers_are_refused_at_once_and_nothing_is_written(write, tmp_path):
    numbers = range(ROWS)
    frame = BASE.with_columns(
        full_name=pl.Series(f"Maria Garcia {n}" for n in numbers),
        c1=pl.Series(f"m{n}@example.org" for n in numbers),
        c2=pl.Series(f"(212) 555-{n:04}" for n in numbers),
        c3=pl.Series(f"123-45-{n:04}" for n in numbers),
        c4=pl.lit("4111 1111 1111 1111"),
        id=pl.Series(numbers),
        product_name=pl.Series(f"Dr Pepper {n % 30}" for n in numbers),
    )
    named = ["full_name", "c1", "c2", "c3", "c4", "id"]
    with pytest.raises(ValueError, match=f"--drop {','.join(named)}") as raised:
        write(frame)
    assert "example.org" not in str(raised.value)
    assert not list(tmp_path.iterdir())
    assert write(frame, drop=named[1:], keep="full_name")[1].columns == [
        *BASE.columns,
        "full_name",
        "product_name",
    ]


@pytest.mark.parametrize(
    "cells",
    [["fine"] * (ROWS - 1) + ["write to m@example.org"], [None] * (ROWS - 1) + ["Maria Garcia"]],
    ids=["stray", "sparse"],
)
def test_an_identifier_in_the_last_row_is_found(write, cells, tmp_path):
    name = "remark" if cells[0] else "spouse_name"
    with pytest.raises(ValueError, match=f"--drop {name}"):
        write(BASE.with_columns(pl.Series(name, cells)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("period", [2, 3])
def test_identifiers_are_found_in_step_with_any_sample(period, monkeypatch, tmp_path):
    monkeypatch.setattr("tirai.anonymity._identifiers._SAMPLE", ROWS // period + 1)
    cells = [f"81.2.{at % 11}.{at % 7}" if at % period == 1 else "unknown" for at in range(ROWS)]
    with pytest.raises(tirai.InvalidValue, match="IP addresses"):
        tirai.anonymize(
            BASE.with_columns(origin=pl.Series(cells)), "age", k=5, output=tmp_path / "a.csv"
        )


def test_suppressed_rows_do_not_water_down_the_identifiers_of_a_later_part(monkeypatch, tmp_path):
    for size in ("HELD", "PART"):
        monkeypatch.setattr(f"tirai._engine.sizes.{size}", 100_000)
    ips = [f"81.2.{at % 11}.{at % 7}" for at in range(100)]
    origin = [None] * 20_000 + ips + ["none given here"] * 400
    frame = pl.DataFrame({"age": [30] * 20_100 + list(range(100, 500)), "origin": origin})
    frame.write_parquet(path := tmp_path / "a.parquet", row_group_size=2000)
    terms = {"k": 5, "max_suppression": 0.05, "max_levels": {"age": 0}}
    with pytest.raises(tirai.InvalidValue, match="IP addresses"):
        tirai.anonymize(path, "age", **terms, output=tmp_path / "out.parquet")


def test_in_memory_keys_stay_and_so_does_the_order_but_names_are_refused():
    frame = BASE.with_row_index("id").with_columns(surname=pl.lit("Garcia"))
    for terms in ({}, {"sensitive": "surname"}):
        with pytest.raises(ValueError, match=r"drop=\['surname'\]"):
            tirai.anonymize(frame, "age", k=40, **terms)
    assert tirai.anonymize(frame, "age", k=40, drop="surname").frame["id"].equals(frame["id"])
    assert tirai.anonymize(frame, ["age", "surname"], k=40).risk.k >= 40
    assert tirai.tradeoff(frame, "age", ks=[40]).table["loss"][0] > 0


def test_ordinary_tables_are_not_refused(real, tmp_path):
    adult = pl.read_parquet(real("adult.parquet"))
    result = tirai.anonymize(adult, ["age", "sex"], k=5, output=tmp_path / "out.parquet")
    assert result.frame.collect_schema().names() == adult.columns


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"drop": "scor"}, "Did you mean 'score'"),
        ({"keep": ["scor"]}, "Did you mean 'score'"),
        ({"drop": "age"}, "cannot be in drop and in quasi"),
        ({"drop": "score", "keep": "score"}, "in drop and in keep"),
        ({"drop": [1]}, "names of columns"),
        ({"unit": "person"}, 'only be "row"'),
    ],
)
def test_bad_choices_are_named(terms, message):
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.anonymize(BASE, "age", k=2, **terms)


def test_written_rows_are_the_same_in_another_order(write):
    scores = write(BASE)[1]["score"]
    assert scores.sort().equals(BASE["score"])
    assert abs(np.corrcoef(scores, BASE["score"])[0, 1]) < 0.2


def test_every_order_is_as_likely(tmp_path):
    frame, out = pl.DataFrame({"x": 0, "n": [0.5, 1.5, 2.5]}), tmp_path / "out.arrow"
    orders = Counter(
        tuple(tirai.anonymize(frame, "x", k=2, keep="n", output=out).frame.collect()["n"])
        for _ in range(120)
    )
    assert chisquare([orders[each] for each in itertools.permutations(frame["n"])]).pvalue > 1e-6


@pytest.mark.parametrize("in_parts", [False, True])
def test_no_nested_buffer_or_level_holds_a_dropped_row(in_parts, little_memory, saved):
    words = ["a usual and long value"] * 999 + ["THE SECRET of one person"]
    frame = pl.DataFrame(
        {
            "age": [30] * 999 + [99],
            "list": [[word] for word in words],
            "struct": [{"a": word} for word in words],
            "enum": pl.Series(words, dtype=pl.Enum(sorted(set(words)))),
        }
    )
    table = open_table(frame.lazy()) if in_parts else frame
    released = tirai.anonymize(table, "age", k=5, max_suppression=0.01).frame
    assert released.height == 999
    assert b"SECRET" not in saved(released)


def test_no_column_keeps_the_bytes_of_one_that_was_left_out(saved):
    frame = BASE.with_columns(
        pl.format("a long and common start, SECRET {}", "score").alias("full")
    )
    frame = frame.with_columns(start=pl.col("full").str.head(20))
    assert b"SECRET" not in saved(tirai.anonymize(frame, "age", k=2, drop="full").frame)


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_a_column_that_is_wholly_hidden_is_named(method):
    frame = pl.DataFrame({"a": [0, 0, 1, 1], "b": ["x", "y"] * 2, "same": 7})
    result = tirai.anonymize(frame, frame.columns, k=2, weights={"a": 9}, method=method)
    assert result.hidden == ["b"]
    assert "wholly hidden, as one label is left: 'b'" in str(result)


def test_a_column_whose_other_labels_were_dropped_is_hidden_in_parts_too(little_memory, tmp_path):
    frame = pl.DataFrame({"x": [*[1, 2] * 600, 55]})
    quasi = {"x": tirai.Hierarchy.bands(10)}
    terms = {"k": 1000, "max_suppression": 0.01}
    assert tirai.anonymize(frame, quasi, **terms).hidden == ["x"]
    assert tirai.anonymize(frame.lazy(), quasi, output=tmp_path / "out", **terms).hidden == ["x"]


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_a_bad_argument_leaves_a_stream_unread(method):
    stream = pa.RecordBatchReader.from_stream(BASE)
    for terms in ({"drop": "scor"}, {"person": "nobody"}, {"l": 2}):
        with pytest.raises(tirai.TiraiError):
            tirai.anonymize(stream, "age", k=2, method=method, **terms)
    assert tirai.anonymize(stream, "age", k=2, method=method).frame.height == ROWS


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
@pytest.mark.parametrize(
    ("name", "form"),
    [("c", "m{}@example.org"), ("c", "123-45-678{}"), ("full_name", "Maria Garcia{}")],
)
def test_an_identifier_does_not_leave_as_a_quasi_identifier(method, name, form):
    visits = BASE.with_columns(pl.Series(name, [form.format(n % 8) for n in range(ROWS)]))
    with pytest.raises(ValueError, match=f"{name!r} would still show") as raised:
        tirai.anonymize(visits, name, k=5, method=method)
    assert form[:4] not in str(raised.value)
    kept = tirai.anonymize(visits, name, k=5, method=method, keep=name)
    assert kept.frame[name].equals(visits[name])
    assert tirai.anonymize(visits, name, k=ROWS, method=method).hidden == [name]


def test_answers_and_makes_are_not_taken_for_keys_and_phones(write):
    frame = BASE.with_columns(
        phone=pl.Series(["iPhone", "Android", "Other"] * (ROWS // 3)),
        employee=pl.Series(["Yes", "No"] * (ROWS // 2)),
    )
    assert write(frame)[1].columns == frame.columns


def test_places_and_products_leave_as_quasi_identifiers():
    columns = {"city_name": ["San Jose", "New York"], "name": ["Blue kettle", "Desk lamp"]}
    frame = pl.DataFrame({name: cells * 5 for name, cells in columns.items()})
    assert tirai.anonymize(frame, list(columns), k=5).frame.equals(frame)


@pytest.mark.parametrize("file", [None, "out.parquet"])
def test_a_column_that_is_named_like_a_pattern_is_refused_unless_dropped(file, tmp_path):
    table = pl.DataFrame({"age": [30, 30], "^a$": ["x", "y"], "*": ["u", "u"]})
    output = file and tmp_path / file
    with pytest.raises(tirai.InvalidValue, match="as a pattern"):
        tirai.anonymize(table, "age", k=2, output=output)
    left = tirai.anonymize(table, "age", k=2, drop="^a$", output=output).frame.lazy().collect()
    assert left.to_dict(as_series=False) == {"age": [30, 30], "*": ["u", "u"]}


def test_a_category_counts_as_an_identifier_only_if_a_row_has_it(tmp_path):
    notes = pl.Series(["ana@example.org", "seen", "not seen"])
    notes = notes.cast(pl.Categorical(pl.Categories.random()))
    # It has so many rows that the column's kind is judged by a sample, which skips the second row.
    rows = np.arange(2**20 + 40) % 2 + 1
    frame = pl.DataFrame({"age": np.arange(len(rows)) % 40, "visit": notes.gather(rows)})
    assert tirai.anonymize(frame, "age", k=2).frame.height == frame.height
    rows[1] = 0
    with pytest.raises(tirai.InvalidValue, match=r"'visit' \(.* in some cells"):
        tirai.anonymize(frame.with_columns(visit=notes.gather(rows)), "age", k=2)
