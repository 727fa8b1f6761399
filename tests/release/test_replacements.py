"""Fakes, keys and redaction as treatments of a policy, and what its gate and reports say."""

import json

import polars as pl
import pytest
import tirai
from tirai._engine.create import from_frame
from tirai._io.options import Options
from tirai.release._steps import redaction
from tirai.release._steps.source_values import SourceValues

KEY = bytes(range(32))
PATTERNS = {"redact": {"model": False}}


@pytest.fixture
def users():
    numbers = range(1, 61)
    names = [f"Maria Quux{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in numbers]
    emails = [f"mq{n}@mail.example" for n in numbers]
    notes = [
        f"{a} asked us to write to {b} about a refund." for a, b in zip(names, emails, strict=True)
    ]
    return pl.DataFrame(
        {"id": numbers, "name": names, "email": emails, "note": notes, "score": numbers}
    )


def test_fakes_and_keys_are_those_of_the_function(release, users):
    terms = {"id": {"as": "key", "domain": "d"}, "email": {"as": "fake", "kind": "email"}}
    found = release(users.drop("score"), terms, top={"fake": {"domain": "d"}})
    expected = tirai.fake(users, {"id": "key", "email": "email"}, key=KEY, domain="d")
    assert found.tables["people"].sort("id").equals(expected.select("id", "email").sort("id"))
    assert "Faked data is still personal data" in found.recipient.html()


def test_the_ends_of_a_foreign_key_must_be_replaced_alike(policy, users):
    def tables(domain):
        orders = {"foreign_keys": {"user": "users.id"}}
        orders["columns"] = {"user": {"as": "key", "domain": domain}}
        return {
            "users": {"person": "id", "columns": {"id": {"as": "key", "domain": "a"}}},
            "orders": orders,
        }

    frames = {"users": users, "orders": pl.DataFrame({"user": [3, 3, 9]})}
    found = tirai.release.run(policy(tables("a")), frames).tables
    assert found["orders"].join(found["users"], left_on="user", right_on="id").height == 3
    with pytest.raises(tirai.InvalidValue, match="would not join"):
        tirai.release.run(policy(tables("b")), frames)


def test_a_linked_note_loses_its_persons_name(policy, users):
    tables = {
        "users": {"person": "id"},
        "notes": {"foreign_keys": {"user": "users.id"}, "columns": {"note": "redact"}},
    }
    frames = {"users": users.drop("note"), "notes": users.select("note", user="id")}
    found = tirai.release.run(policy(tables, **PATTERNS), frames)
    assert set(found.tables["notes"]["note"]) == {
        "<NAME> asked us to write to <EMAIL> about a refund."
    }
    said = " ".join(found.recipient.data["not_guaranteed"])
    assert "Redaction is no guarantee" in said
    assert tirai.identity.measured_recall(None) in said

    fewer = policy(tables, redact={"model": False, "kinds": ["name", "email"]})
    said = " ".join(tirai.release.run(fewer, frames).recipient.data["not_guaranteed"])
    assert "leaves these kinds in the text: place, address, postcode, phone," in said
    assert tirai.identity.measured_recall(None) not in said


@pytest.mark.parametrize("column", ["note", "fakes", "nested"])
def test_the_gate_searches_redacted_text_again(release, users, monkeypatch, column):
    frame = users.select("note", fakes="note", nested=pl.concat_list("note")).select(column)
    terms = {column: {"as": "redact", "using": "fake" if column == "fakes" else "tag"}}
    released = release(frame, terms, top=PATTERNS).tables["people"]
    assert "mail.example" not in str(released.rows())
    monkeypatch.setattr(redaction.Redaction, "__call__", lambda _, __, cells, ___: cells)
    with pytest.raises(tirai.release.GateFailed, match="e-mail addresses in 60 rows"):
        release(frame, terms, top=PATTERNS)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"a": "x", "b": [1.5, {"a": 7, "c": "y"}, "z"]},
            {"a": "x", "b": [0, {"a": 7, "c": "redacted"}, "redacted"]},
        ),
        ({"a": [{"c": 'q"\\'}, "x"], "d": None}, {"a": [{"c": "redacted"}, "x"], "d": None}),
        ({"ana@example.org": True, "4155550142": ""}, {"field 1": True, "field 2": ""}),
        (["Ana", -4e9], ["redacted", 0]),
    ],
)
def test_blanked_json_keeps_its_structure_and_the_named_fields(given, expected):
    cells = pl.Series([json.dumps(given), "Ana said {", '{"a": "x', None])
    first, *others = redaction.blanked(cells, ["a"])
    assert (json.loads(first), others) == (expected, ["{}", "{}", None])


def test_a_sources_values_are_found_however_they_are_spelled():
    known = ["Ana.Lima@Mail.example", "+1 (415) 555-0142", "4111111111111111", "X33933435X"]
    source = SourceValues([from_frame(pl.DataFrame({"value": known}))])
    holding = [
        "<ana.lima@mail.example>.",
        "tel:415.555.0142 12 times",
        "4111 1111 1111 1111",
        "no. x33933435x",
    ]
    others = ["lima@mail.example", "415 555 0143", "555-0142", "33933435", "", None]
    assert source.rows_in(pl.Series(holding + others)).tolist() == [0, 1, 2, 3]


def test_a_fake_is_drawn_again_only_for_a_mention_of_its_whole_number():
    notes = pl.DataFrame({"note": ["user5550140@mail.example", "Call 762 555 0141."]})
    source = SourceValues(texts=[from_frame(notes)])
    assert source.rows_like(pl.Series(["+1 762 5550140", "+1 762 5550141"])).tolist() == [1]


def test_safe_harbor_allows_no_redaction(release, users):
    with pytest.raises(tirai.InvalidValue, match="Safe Harbor does not allow"):
        release(users, {"note": "redact"}, top={"preset": "safe-harbor"})


def test_a_starter_proposes_them_and_still_drops_the_columns(users, folder):
    users.write_csv("users.csv")
    tables = tirai.release.scan_tables(["users.csv"], Options(), folder)
    lines = {
        line.split()[0]: line for line in tirai.release.Starter(tables).toml().splitlines() if line
    }
    assert '"drop"' in lines["email"]
    assert '{ as = "fake", kind = "email" }' in lines["email"]
    assert '"redact"' in lines["note"]
