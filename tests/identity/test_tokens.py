import datetime as dt
import hmac
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai


def expected(key, domain, message):
    if not message:
        return None
    domain_key = hmac.digest(key, b"tirai token v1\0" + domain.encode(), "sha256")
    return hmac.digest(domain_key, message, "sha256")[:16].hex()


def tokens(ids, key, domain="patient"):
    frame = pl.DataFrame({"id": ids})
    return tirai.pseudonymize(frame, "id", key=key, domain=domain)["id"].to_list()


def test_the_published_vectors_hold(key):
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text("utf-8")
    vectors = re.findall(r"^\| `(.+)` \| `(.+)` \| `([0-9a-f]{32})` \|$", page, re.MULTILINE)
    assert len(vectors) >= 8
    for domain, text, token in vectors:
        assert tokens([text], key, domain) == [token] == [expected(key, domain, text.encode())]


def test_ids_of_every_length_get_the_standard_librarys_hmac(key):
    rng = np.random.default_rng(0)
    ids = [rng.bytes(length) for length in (*range(200), 100_000)]
    assert tokens(ids, key) == [expected(key, "patient", id) for id in ids]
    assert tokens(["7"], key * 3) == [expected(key * 3, "patient", b"7")]


@pytest.mark.parametrize("distinct", [50, 10**9])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical])
def test_sliced_chunks_with_nulls_keep_their_rows(key, distinct, dtype):
    numbers = pl.Series(np.random.default_rng(1).integers(-distinct, distinct, 30_000))
    ids = numbers.scatter(range(0, 30_000, 97), None).cast(pl.String).cast(dtype)
    ids = pl.concat([ids[3:9000], ids[:0], ids[9001:9002], ids[9005:]], rechunk=False)
    spelt = [b"" if id is None else str(id).encode() for id in ids]
    assert tokens(ids, key) == [expected(key, "patient", id) for id in spelt]


def test_every_type_is_spelt_as_published_or_refused(key, four_values):
    dtype = four_values.dtype
    if dtype.is_float() or dtype in (pl.Boolean, pl.Datetime, pl.Time, pl.Duration):
        for ids in (four_values, four_values.clear()):
            with pytest.raises(TypeError, match="Column 'id'"):
                tokens(ids, key)
        return
    spellings = {
        bytes: bytes,
        Decimal: lambda id: f"{id.normalize():f}".encode(),
        type(None): lambda _: b"",
    }
    spelt = [spellings.get(type(id), lambda id: str(id).encode())(id) for id in four_values]
    assert tokens(four_values, key) == [expected(key, "patient", id) for id in spelt]


def test_seven_has_one_token_in_every_type_and_text_is_not_tidied(key):
    types = (pl.UInt8, pl.UInt64, pl.Int128, pl.Decimal(9, 0), pl.Decimal(9, 3), pl.Binary)
    assert {tokens(pl.Series(["7"]).cast(dtype), key)[0] for dtype in types} == {*tokens([7], key)}
    assert len(set(tokens(["7", "07", " 7", "7.0", "a", "A", "\u00e9", "e\u0301"], key))) == 8
    assert tokens([dt.date(987, 6, 5)], key) == tokens(["0987-06-05"], key)
    with pytest.raises(tirai.TiraiError, match="outside the years"):
        tokens(pl.Series([3_000_000]).cast(pl.Date), key)


def test_a_domain_cannot_borrow_from_the_id(key):
    assert tokens(["bc"], key, "a") != tokens(["c"], key, "ab")


def test_only_the_chosen_columns_change(key):
    frame = pl.DataFrame({"a_id": ["X"], "n": [1.5], "b_id": ["x"]})
    columns = [pl.selectors.ends_with("_id").str.to_lowercase()]
    for source in (frame, frame.lazy(), frame.to_arrow()):
        out = tirai.pseudonymize(source, columns, key=key, domain="d")
        assert out.row(0) == (expected(key, "d", b"x"), 1.5, expected(key, "d", b"x"))
    twice = tirai.pseudonymize(frame, ["b_id", "b_id"], key=key, domain="d")
    assert twice["b_id"].item() == expected(key, "d", b"x")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": b"hunter2" * 4}, "at least 32"),
        ({"key": "hunter2" * 9}, "must be bytes"),
        ({"domain": ""}, "domain must"),
        ({"domain": "\ud800"}, "domain must"),
        ({"domain": None}, "domain must"),
        ({"columns": "ID"}, "Did you mean 'id'"),
        ({"columns": []}, "no column"),
        ({"columns": None}, "not None"),
        ({"columns": "list"}, "nested"),
    ],
)
def test_bad_arguments_are_refused_without_the_key(key, change, message):
    arguments = {"columns": "id", "key": key, "domain": "d"} | change
    with pytest.raises(tirai.TiraiError, match=message) as caught:
        tirai.pseudonymize(pl.DataFrame({"id": [1], "list": [[1]]}), **arguments)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_expressions_give_the_same_tokens_and_keep_domains_apart(key, engine):
    ids = pl.col("id")
    plan = pl.LazyFrame({"id": [7, None, 8]}).select(
        a=ids.tirai.pseudonymize(key=key, domain="a"), b=ids.tirai.pseudonymize(key=key, domain="b")
    )
    out = plan.collect(engine=engine)
    assert all(out[domain].to_list() == tokens([7, None, 8], key, domain) for domain in "ab")


def test_a_plan_with_a_key_cannot_be_saved(key):
    plan = pl.LazyFrame({"id": [7]}).select(pl.col("id").tirai.pseudonymize(key=key, domain="a"))
    with pytest.raises(pl.exceptions.PolarsError):
        plan.serialize()
