import datetime as dt
import pickle
import traceback
from pathlib import Path

import polars as pl
import pytest
import tirai
from tirai.release import GateFailed

KEY = bytes(range(32))
TOKEN = {"as": "token", "domain": "patient"}
CODE = {"as": "code", "domain": "study", "prefix": "S-"}
QUASI = {"birth_date": "quasi", "sex": "quasi", "zip": {"as": "quasi", "prefixes": 5}}
OUTPUT = {"output": "out"}


def smallest(frame, quasi):
    return frame.group_by(list(quasi)).len()["len"].min()


def test_only_listed_columns_are_released_shuffled_with_rows_intact(release, people, files):
    columns = {"id": TOKEN, "name": "drop", "score": "keep", "diagnosis": "sensitive"}
    frame = release(people.lazy(), columns).tables["people"]
    expected = tirai.pseudonymize(people, "id", key=KEY, domain="patient")[frame.columns]
    assert frame.columns == ["id", "score", "diagnosis"]
    assert frame.sort("id").equals(expected.sort("id"))
    assert not frame.equals(expected)
    assert not frame.equals(release(people, columns).tables["people"])
    assert not files()


@pytest.mark.parametrize("method", ["optimal", "mondrian"])
def test_labels_loss_and_suppression_are_those_of_anonymize(release, people, method):
    terms = {"k": 4, "l": 2, "max_suppression": 0.05, "method": method}
    columns = QUASI | {"id": TOKEN, "diagnosis": "sensitive"}
    result = release(people, columns, anonymize=terms, person="id", top=OUTPUT | {"format": "csv"})
    quasi = {"birth_date": None, "sex": None, "zip": tirai.Hierarchy.prefixes(5)}
    direct = tirai.anonymize(people.select(list(columns)), quasi, sensitive="diagnosis", **terms)
    expected = tirai.pseudonymize(direct.frame, "id", key=KEY, domain="patient")[list(columns)]
    written = pl.read_csv("out/people.csv", infer_schema=False)
    written = written.with_columns(pl.col("birth_date").str.replace(r"^(\d+) to (\d+)$", "$1-$2"))
    assert written.sort("id").equals(expected.sort("id"))
    assert result.approver.data["sources"][0]["loss"] == pytest.approx(direct.loss)


def test_the_losses_of_the_columns_average_to_the_whole(release, people):
    source = release(people, QUASI, anonymize={"k": 10}).approver.data["sources"][0]
    assert 0 < source["loss"] == pytest.approx(sum(source["column_loss"].values()) / 3)


def test_classes_count_people_even_if_the_person_is_not_released(release):
    frame = pl.DataFrame({"id": [1] * 5 + [2, 3, 4], "x": list("aaaaabbb")})
    checked = {"columns": {"x": "quasi"}, "gate": {"k": 3}}
    assert release(frame, **checked).tables["people"].height == 8
    with pytest.raises(GateFailed, match="has 1 person, and needs 3"):
        release(frame, **checked, person="id")
    hidden = release(frame, {"x": "quasi"}, person="id", anonymize={"k": 3}).tables["people"]
    assert set(hidden["x"]) == {"*"}


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("word", ["keep", "quasi"])
def test_nothing_of_a_dropped_row_stays_in_the_frame_or_the_file(release, dtype, word):
    cells = ["a long and common value"] * 3 + ["a long and lapsed secret"]
    frame = pl.DataFrame({"x": pl.Series(cells, dtype=dtype), "day": ["2020-01-01"] * 3 + [None]})
    terms = {"anonymize": {"k": 2}} if word == "quasi" else {}
    retention = {"column": "day", "since": dt.date(2000, 1, 1)}
    shared = release(frame, {"x": word}, retention=retention, **terms).tables["people"]
    assert shared["x"].to_list() == cells[:3]
    assert b"lapsed" not in pickle.dumps(shared) + shared.write_ipc(None).getvalue()


def test_every_type_passes_through(release, four_values):
    frame = pl.DataFrame({"a": four_values, "b": four_values, "c": four_values, "d": four_values})
    frame = pl.concat([frame, frame])
    free = {"kind": "other", "allow": ["key", "free_text", "hash", "card"]}
    columns = {"a": {"as": "keep"} | free, "b": {"as": "quasi"} | free}
    shared = release(frame, columns, anonymize={"k": 2}, top=OUTPUT).tables["people"]
    assert shared["a"].sort().equals(frame["a"].cast(shared["a"].dtype).sort())
    assert pl.read_parquet("out/people.parquet").height == 8


def test_masks_years_and_one_shift_for_each_person(release):
    frame = pl.DataFrame(
        {"id": ["a", "a", "b"], "card": ["12345678"] * 3, "n": [0, 1, 2]}
        | dict.fromkeys("xyz", ("2020-01-10", "2020-02-10", "2021-06-01"))
    )
    columns = {"n": "keep", "card": {"as": "mask", "keep_end": 2}, "x": "shift"}
    terms = {"domain": "study", "max_days": 30}
    result = release(
        frame, columns | {"y": "year", "z": "month"}, person="id", top={"shift": terms}
    )
    shared = result.tables["people"].sort("n")
    assert shared["x"].equals(tirai.shift_dates(frame, "x", person="id", key=KEY, **terms)["x"])
    assert shared.drop("x").row(2) == (2, "******78", 2021, "2021-06")


def test_the_key_must_be_the_pinned_one(release, people):
    with pytest.raises(tirai.TiraiError, match="not the one in the policy"):
        release(people, {"id": TOKEN}, options={"key": bytes(32)})
    with pytest.raises(tirai.TiraiError, match=f'fingerprint = "{tirai.fingerprint(KEY)}"'):
        release(people, {"id": TOKEN}, top={"key": {"env": "TIRAI_KEY"}})


def test_the_vault_gets_codes_only_from_a_release_that_passes(release, people, files):
    top = OUTPUT | {"vault": "codes.vault"}
    release(people, {"id": CODE}, top=top, options={"dry_run": True})
    with pytest.raises(GateFailed):
        release(people, {"id": CODE, "name": "keep"}, top=top)
    assert not files()
    shared = release(people, {"id": CODE, "score": "keep"}, top=top).tables["people"]
    mapping = tirai.Vault("codes.vault", key=KEY).mapping(domain="study")
    found = mapping.join(shared, left_on="code", right_on="id")["id", "score"]
    assert found.sort("id").equals(people["id", "score"])


def test_pinned_levels_are_made_on_request_and_then_never_change(release, people, files):
    terms = {"k": 5, "max_suppression": 0.1, "pin": "levels.json"}
    with pytest.raises(tirai.TiraiError, match="--pin"):
        release(people, QUASI, anonymize=terms)
    release(people, QUASI, anonymize=terms, options={"pin": True, "dry_run": True})
    assert not files()
    first = release(people, QUASI, anonymize=terms, options={"pin": True})
    pinned, more = Path("levels.json").read_bytes(), pl.concat([people] * 5)

    def levels(result):
        return result.recipient.data["tables"][0]["columns"]

    assert levels(release(more, QUASI, anonymize=terms, options={"pin": True})) == levels(first)
    assert levels(release(more, QUASI, anonymize={"k": 5})) != levels(first)
    assert Path("levels.json").read_bytes() == pinned
    with pytest.raises(GateFailed, match="pinned levels"):
        release(people, QUASI, anonymize=terms | {"k": 100})
    with pytest.raises(tirai.TiraiError, match="not the quasi-identifiers"):
        release(people, QUASI | {"score": "quasi"}, anonymize=terms)


def test_safe_harbor_coarsens_dates_ages_and_zips_and_removes_the_rest(release):
    frame = pl.DataFrame(
        {
            "n": range(4),
            "mrn": ["A100001", "A100002", "A100003", "A100004"],
            "email": [f"{who}@example.com" for who in "abcd"],
            "city": ["Boston", "Salem", "Lowell", "Quincy"],
            "birth_date": ["1920-05-01", "1934-12-31", "1935-01-01", "1990-07-04"],
            "seen": [dt.datetime(2023, 3, 4, 5)] * 4,
            "age": ["103", "90", "89.6", None],
            "zip": ["02180", "3601", "60614-1234", "SW1A"],
            "area": [2180, 89301, 606141234, 10001],
        }
    )
    columns = dict.fromkeys(frame.columns, "keep") | {"mrn": CODE}
    columns["area"] = {"as": "keep", "kind": "postcode"}
    top = {"preset": "safe-harbor", "vault": "codes.vault"}
    result = release(frame, columns, top=top, options={"as_of": dt.date(2024, 6, 1)})
    assert result.tables["people"].sort("n").drop("n", "mrn").rows() == [
        (1934, 2023, 90, "021", "021"),
        (1934, 2023, 90, "000", "000"),
        (1935, 2023, 89, "606", "606"),
        (1990, 2023, None, "000", "100"),
    ]
    removed = result.approver.data["sources"][0]["columns_removed"]
    assert [(c["name"], "Safe Harbor" in c["why"]) for c in removed] == [
        ("email", True),
        ("city", True),
    ]
    assert "certifies nothing" in result.recipient.html()


def test_safe_harbor_finds_a_date_inside_text(release):
    frame = pl.DataFrame({"status": ["open", "closed", "open", "closed 2021-03-04"]})
    assert release(frame, {"status": "keep"}).tables["people"].height == 4
    with pytest.raises(GateFailed, match=r"holds dates in 1 row\."):
        release(frame, {"status": "keep"}, top={"preset": "safe-harbor"})


@pytest.mark.parametrize("terms", [{}, {"method": "mondrian"}, {"pin": "levels.json"}])
def test_values_that_a_hierarchy_lacks_are_counted_and_not_named(release, terms):
    Path("h.csv").write_text("a;ab;*\nb;ab;*\nc;cd;*\nd;cd;*\n")
    columns, terms = {"x": {"as": "quasi", "hierarchy": "h.csv"}}, {"k": 2} | terms
    known, strays = pl.DataFrame({"x": list("abcd")}), ["Zanzibar", "Zanzibar", "Zomba"]
    release(known, columns, anonymize=terms, options={"pin": True})
    with pytest.raises(tirai.TiraiError, match="hierarchy of 'x' lacks 2 of its values") as caught:
        release(known.vstack(pl.DataFrame({"x": strays})), columns, anonymize=terms)
    logged = "".join(traceback.format_exception(caught.value))
    assert not any(value in logged for value in strays)
