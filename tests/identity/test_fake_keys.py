"""Replaced keys keep their type and shape, never collide, and agree between types."""

import random
import re
import uuid
from decimal import Decimal

import polars as pl
import pytest
from tirai._base.errors import InvalidValue
from tirai.identity import Fakes

TERMS = {"key": bytes(range(32)), "domain": "staging"}
KEYS = Fakes("key", **TERMS)


def around_edges(dtype):
    low, high = pl.select(dtype.min().alias("low"), dtype.max()).row(0)
    edges = [2**n for n in range(128)] + [10**n for n in range(8, 39)] + [0]
    near = {sign * edge + step for edge in edges for sign in (1, -1) for step in range(-3, 4)}
    return pl.Series(sorted(key for key in near if low <= key <= high), dtype=dtype)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int16, pl.UInt16])
def test_a_whole_small_type_is_permuted_with_no_key_left_in_place(dtype):
    low, high = pl.select(dtype.min().alias("low"), dtype.max()).row(0)
    keys = pl.int_range(low, high + 1, eager=True).cast(dtype)
    new = KEYS(keys)
    assert new.sort().equals(keys, check_dtypes=True)
    assert (new != keys).all()


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt32, pl.Int64, pl.UInt64, pl.Int128])
def test_wide_integers_keep_their_sign_and_agree_with_their_digits(dtype):
    keys = around_edges(dtype)
    new = KEYS(keys)
    assert (new.dtype, new.n_unique()) == (dtype, len(keys))
    assert (new != keys).all()
    assert new[-1] == 0
    assert ((new[:-1] > 0) == (keys[:-1] >= 0)).all()
    assert new[:-1].cast(pl.String).equals(KEYS(keys[:-1].cast(pl.String)))


def test_foreign_keys_of_another_width_still_match():
    keys = pl.int_range(32_767, eager=True)
    for dtype in (pl.Int16, pl.UInt32, pl.String, pl.Decimal(5, 0)):
        assert KEYS(keys.cast(dtype)).equals(KEYS(keys).cast(dtype), check_dtypes=True)
    assert KEYS(pl.Series([Decimal(999)], dtype=pl.Decimal(3, 0))).item() == 0


@pytest.mark.parametrize("bits", [15, 31, 63])
def test_a_sequence_keeps_half_of_its_room(bits):
    for share in (0.01, 0.49, 0.51, 0.8, 0.87):
        last = int(share * 2**bits)
        new = KEYS(pl.int_range(last - 300, last, eager=True))
        assert 2**bits - new.max() >= (2**bits - last) / 2


def test_keys_past_the_shuffled_tables_are_mixed_without_collisions():
    keys = pl.int_range(10**7, 10**7 + 50_000, eager=True)
    new = KEYS(keys)
    assert new.n_unique() == len(keys)
    assert abs(pl.select(pl.corr(keys, new)).item()) < 0.02
    assert new.is_between(10**7, 10**8 - 1).all()


def test_a_uuid_keeps_its_version_as_text_of_either_case_and_as_bytes():
    bits = random.Random(0)
    ids = [uuid.UUID(int=bits.getrandbits(128), version=1 + n % 5) for n in range(500)]
    new = [uuid.UUID(each) for each in KEYS(pl.Series(map(str, ids)))]
    assert len({*new, *ids}) == 1000
    assert [each.version for each in new] == [each.version for each in ids]
    assert KEYS(pl.Series([each.bytes for each in ids])).to_list() == [each.bytes for each in new]
    capitals = KEYS(pl.Series(map(str, ids)).str.to_uppercase())
    assert capitals.to_list() == [str(each).upper() for each in new]


@pytest.mark.parametrize(
    ("key", "pattern"),
    [
        ("ORD-000123", r"[A-Z]{3}-\d{6}"),
        ("ab12z", r"[a-z]{2}\d\d[a-z]"),
        ("00123", r"0\d{4}"),
        ("507f1f77bcf86cd799439011", "[0-9a-f]{24}"),
        ("00:1A:2B:3C:4D:5E", "([0-9A-F]{2}:){5}[0-9A-F]{2}"),
        ("x" * 100, "[a-z]{100}"),
        ("张三", "[a-z]{16}"),
        ("--", "[a-z]{16}"),
    ],
)
def test_a_text_key_keeps_its_shape(key, pattern):
    new = KEYS(pl.Series([key])).item()
    assert re.fullmatch(pattern, new)
    assert new != key


def test_short_codes_and_numbers_with_leading_zeros_do_not_collide():
    numbers = pl.int_range(3000, eager=True).cast(pl.String)
    keys = pl.concat([numbers, numbers.str.zfill(4), "A" + numbers, "-" + numbers]).unique()
    new = KEYS(keys)
    assert new.n_unique() == len(keys)
    assert (new != keys).all()


def test_a_key_that_cannot_fit_is_refused():
    assert Fakes("key", **TERMS, max_length=3)(pl.Series(["999"])).item() == "0"
    with pytest.raises(InvalidValue, match="longer than max_length"):
        Fakes("key", **TERMS, max_length=1)(pl.Series(list("12345678")))
    with pytest.raises(InvalidValue, match="16 bytes"):
        KEYS(pl.Series([b"abc"]))
