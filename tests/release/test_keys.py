"""Keys in a release: whose a row is, keys to their own table, and copies of replaced keys."""

import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.release import GateFailed

TOKEN = {"as": "token", "domain": "member"}
CODE = {"as": "code", "domain": "member"}
KEPT = {"as": "keep", "kind": "other"}
RANDOM = np.random.default_rng(0)
KEYS = {
    "sparse": pl.Series(RANDOM.choice(900_000, 400, replace=False) + 100_000),
    "counted from 1": pl.Series(np.arange(1, 401)),
    "counted from 50001": pl.Series(np.arange(50_001, 50_401)),
    "counted with gaps": pl.Series(np.sort(RANDOM.choice(700, 400, replace=False)) + 1),
    "in tens": pl.Series(np.arange(400) * 10 + 10),
    "codes": pl.Series([f"M-{n:05}" for n in range(400)]),
    "words": pl.Series([a + b for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]),
}


@pytest.mark.parametrize("terms", [{"anonymize": {"k": 2}}, {"gate": {"k": 2}}])
def test_a_persons_key_that_repeats_stops_a_release_that_counts_rows(release, terms):
    visits = pl.DataFrame({"patient_id": [1, 1, 2, 2], "sex": list("FFMM")})
    with pytest.raises(tirai.TiraiError, match=r'add person = "patient_id".*unit = "row"'):
        release(visits, {"sex": "quasi"}, **terms)
    assert release(visits, {"sex": "quasi"}, unit="row", **terms).tables["people"].height == 4
    once = visits.with_columns(patient_id=pl.Series([1, 2, None, None]))
    assert release(once, {"sex": "quasi"}, **terms).tables["people"].height == 4


def test_under_differential_privacy_the_name_of_a_key_alone_stops_a_release(release):
    budget, terms = tirai.Budget(1), {"statistics": {"n": {"epsilon": 1, "count": True}}}
    frame = pl.DataFrame({"user_id": [1, 2]})
    with pytest.raises(tirai.TiraiError, match='unit = "row"'):
        release(frame, {}, options={"budget": budget}, **terms)
    assert budget.spent == 0
    assert release(frame, {}, unit="row", options={"budget": budget}, **terms).tables["n"].height


def test_ids_that_one_table_spells_as_floats_are_refused(policy):
    table = {"person": "id", "columns": {"id": TOKEN}}
    frames = {"users": pl.DataFrame({"id": [7]}), "orders": pl.DataFrame({"id": ["7.0", None]})}
    with pytest.raises(tirai.TiraiError, match=r"orders\.id end in \.0"):
        tirai.release.run(policy(dict.fromkeys(frames, table)), frames)


def test_an_undecided_person_stops_a_release(release, people):
    with pytest.raises(tirai.TiraiError, match="person is undecided"):
        release(people, {"score": "keep"}, person="?")


@pytest.mark.parametrize("lazy", [False, True])
def test_a_key_to_its_own_table_joins_and_is_null_where_its_row_is_not_out(release, lazy, request):
    if lazy:
        request.getfixturevalue("little_memory")
    ids = np.arange(900)
    members = pl.DataFrame({"id": ids, "boss": ids // 3 * 4, "n": ids % 7}).with_columns(
        joined=pl.when(pl.col("id") % 5 != 0).then(dt.date(2020, 1, 1))
    )
    shared = release(
        members.lazy() if lazy else members,
        {"id": TOKEN, "boss": TOKEN, "n": "keep"},
        person="id",
        foreign_keys={"boss": "people.id"},
        retention={"column": "joined", "since": dt.date(2000, 1, 1)},
    ).tables["people"]
    left = members.drop_nulls("joined").select(
        "id", pl.when(pl.col("boss").is_in(pl.col("id").implode())).then("boss"), "n"
    )
    expected = tirai.pseudonymize(left, ["id", "boss"], key=bytes(range(32)), domain="member")
    assert 0 < expected["boss"].null_count() < 720
    assert shared.sort("id").equals(expected.sort("id"))


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("spelt", ["as it is", "as floats", "in a sentence"])
def test_a_column_of_other_peoples_keys_fails_the_gate(release, kind, spelt):
    keys, random = KEYS[kind], np.random.default_rng(1)
    others = keys.gather(random.integers(0, 400, 400)).set(
        pl.Series(random.random(400) < 0.6), None
    )
    if spelt == "as floats" and keys.dtype.is_integer():
        others = others.cast(pl.Float64).cast(pl.String)
    if spelt == "in a sentence":
        others = "see " + others.cast(pl.String)
    frame = pl.DataFrame({"id": keys, "invited_by": others})
    with pytest.raises(GateFailed, match=r"'invited_by' holds values of the key people\.id"):
        release(frame, {"id": TOKEN, "invited_by": KEPT}, person="id")
    allowed = {"id": TOKEN, "invited_by": KEPT | {"allow": ["key"]}}
    assert release(frame, allowed, person="id").tables["people"].height == 400


@pytest.mark.parametrize(
    "kind", [kind for kind in KEYS if kind not in ("counted from 1", "in tens")]
)
def test_keys_in_another_table_fail_the_gate_under_any_name(policy, kind):
    tables = {
        "members": {"person": "id", "columns": {"id": TOKEN}},
        "loans": {"person": "id", "columns": {"id": TOKEN, "c7": KEPT}},
    }
    members = KEYS[kind].to_frame("id")
    loans = members.with_columns(c7=pl.col("id").shuffle(0))
    with pytest.raises(GateFailed, match="loans: 'c7' holds values of the key"):
        tirai.release.run(policy(tables), {"members": members, "loans": loans})


@pytest.mark.parametrize("kind", KEYS)
def test_numbers_that_lie_among_the_keys_by_chance_pass(release, kind):
    random = np.random.default_rng(2)
    spans = {"customer_age": (18, 90), "score": (1, 401), "num_child": (0, 9), "pay": (2e4, 9e5)}
    frame = pl.DataFrame({name: random.integers(*span, 400) for name, span in spans.items()})
    frame = frame.with_columns(
        id=KEYS[kind], fee=random.integers(1, 300, 400) * 10, word=random.choice(["in", "x"], 400)
    )
    columns = dict.fromkeys(frame.columns, KEPT) | {"id": TOKEN}
    assert release(frame, columns, person="id").tables["people"].height == 400


def test_synthetic_tables_whose_keys_are_not_linked_are_refused_before_the_charge(policy):
    own = {"person": "id", "max_rows": 1, "synthesize": {"epsilon": 1}}
    own |= {"columns": {"id": {"as": "invent", "kind": "key"}, "x": "private"}}
    frame, budget = pl.DataFrame({"id": [1], "x": [True]}), tirai.Budget(5, 1e-6)
    with pytest.raises(tirai.TiraiError, match="cannot be linked"):
        tirai.release.run(policy({"a": own, "b": own}), dict.fromkeys("ab", frame), budget=budget)
    assert budget.spent == 0


@pytest.mark.parametrize("left", ["out", "out-approval.json", ".codes.vault.made"])
def test_a_lost_vault_is_not_made_again_while_any_trace_of_it_is_left(release, people, files, left):
    top = {"output": "out", "vault": "codes.vault"}
    release(people, {"id": CODE}, top=top)
    for path in Path().iterdir():
        if path.name != left:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = files()
    with pytest.raises(tirai.TiraiError, match=r"codes (would go )?to other people"):
        release(people, {"id": CODE}, top=top)
    assert files() == before


def test_an_older_copy_of_the_vault_is_refused_and_an_erasure_is_not(release, people):
    top = {"output": "out", "vault": "codes.vault"}
    release(people.head(100), {"id": CODE}, top=top)
    older = Path("codes.vault").read_bytes()
    release(people.head(200), {"id": CODE}, top=top)
    tirai.Vault("codes.vault", key=bytes(range(32))).erase("MRN000001", domain="member")
    release(people.head(200), {"id": CODE}, top=top)
    Path("codes.vault").write_bytes(older)
    with pytest.raises(tirai.TiraiError, match="an older copy"):
        release(people, {"id": CODE}, top=top)


@pytest.mark.parametrize(
    ("name", "top"), [("c7", 400), ("merged_into", 150), ("team_lead", 20), ("referral", 150)]
)
def test_keys_from_one_fail_the_gate_by_their_ends_or_by_a_name_that_points(release, name, top):
    others = np.random.default_rng(3).integers(1, top + 1, 400)
    frame = pl.DataFrame({"id": KEYS["counted from 1"], name: others})
    with pytest.raises(GateFailed, match=f"'{name}' holds values of the key"):
        release(frame, {"id": TOKEN, name: KEPT}, person="id")


@pytest.mark.parametrize("name", ["days_as_customer", "visits_per_patient", "employees", "days_to"])
def test_a_quantity_passes_though_its_name_ends_as_a_reference_would(release, name):
    amounts = np.random.default_rng(3).integers(1, 401, 400)
    frame = pl.DataFrame({"id": KEYS["counted from 1"], name: amounts})
    assert release(frame, {"id": TOKEN, name: KEPT}, person="id").tables["people"].height == 400


def test_the_recipient_is_told_which_tables_a_dropped_person_has_left(policy):
    frame = pl.DataFrame({"id": [1, 2], "n": [7, 7]})

    def said(**tables):
        tables = {name: {"columns": {"n": "keep"}} | terms for name, terms in tables.items()}
        done = tirai.release.run(policy(tables), dict.fromkeys(tables, frame))
        return [each for each in done.recipient.data["guaranteed"] if "dropped from" in each]

    members, rooms = {"person": "id"}, {"personal": False}
    notes = {"unit": "row", "foreign_keys": {"id": "rooms.id"}}
    assert said(members=members, rooms=rooms, notes=notes) == []
    [sentence] = said(members=members, loans=members, rooms=rooms, notes=notes)
    assert "one of members and loans was dropped from all of these" in sentence
    [sentence] = said(members=members, rooms=rooms, loans={"foreign_keys": {"id": "members.id"}})
    assert sentence.endswith("dropped from all.")
