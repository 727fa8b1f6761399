import uuid

import numpy as np
import polars as pl
import pytest
import tirai

FOUND = {
    "email": ["ana.s+x@mail.example.co.id", "zoë@müller.example"],
    "phone": [
        *("(617) 555-0142", "617.555.0142", "+44 20 7946 0958", "+6281234567890"),
        *("0812-3456-7890", "020 7946 0958", "01 99 00 12 34", "call me on 6175550142"),
    ],
    "national_id": ["999-10-9026", "SSN: 999109026", "111.444.777-35", "AB 12 34 56 C"],
    "card": ["4111111111111111", "5555 5555 5555 4444", "3782-822463-10005"],
    "account": ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000"],
    "ip": ["203.0.113.7", "2001:db8::8a2e:370:7334", "2001:db8:0:0:0:0:2:1"],
    "url": ["https://example.org/u/ana", "www.example.org"],
    "device": ["00:00:5e:00:53:af"],
    "coordinate": ["42.46684, -71.09534"],
    "address": ["12 North Elm Street", "Jl. Merdeka No. 5", "Lindenstraße 4"],
    "name": ["Mrs. Okafor"],
    "key": ["MRN 0048812"],
}
HARMLESS = [
    *("4111111111111112", "GB83 WEST 1234 5698 7654 32", "111.444.777-36", "0.4111111111111111"),
    *("2016-01-15T08:44:57+01:00", "01-02-2020", "1.2.3", "1.3.6.1.4.1.311", "256.1.1.1"),
    *("[100, 200)", "02100-02199", "02180-1234", "*******9026", "+12345678901.50", "1,234,567.89"),
    *("3 @ 4.50", "std::abc", "Mr.", "P-042", "446096008", "1699999999999", "12:30:45"),
]


def found(cells, **options):
    return tirai.find_identifiers(pl.DataFrame({"c": cells}), **options).drop("column").rows()


@pytest.mark.parametrize("kind", FOUND)
def test_an_identifier_is_found_alone_and_inside_text(kind):
    frames = ("{}", "Wrote {}.", "({}) and more", "a,{};b", "请联系{}。", "one\n{}\ntwo")
    cells = [frame.format(value) for value in FOUND[kind] for frame in frames]
    assert found(["nothing", None, *cells]) == [(kind, len(cells), 2)]


def test_national_phones_and_ids_count_once_they_are_confirmed():
    phones = ["612 34 56 78", "131 2345 6789", "081234 56789", "070-123 45 67"]
    ids = ["54362315K", "2341 2341 2346", "360426199101010071", "049-937089-9"]
    assert found([f"Try {each}." for each in phones]) == [("phone", 4, 0)]
    assert found([f"It is {each}." for each in ids], kinds="national_id") == [("national_id", 4, 0)]
    assert found(["54362315Z", "360426199101010072", "512 345 678 votes", "10 20 30 40"]) == []


def test_ordinary_numbers_and_labels_are_not():
    assert found([*HARMLESS, *(f"It was {value} then." for value in HARMLESS)]) == []


def test_tokens_uuids_and_long_codes_are_not(key):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "uuid": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(20_000)],
            "code": rng.integers(4 * 10**15, 5 * 10**15, 20_000),
            "token": range(20_000),
        }
    )
    frame = tirai.pseudonymize(frame, "token", key=key, domain="d")
    assert tirai.find_identifiers(frame).is_empty()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Binary])
def test_one_cell_among_many_is_found(dtype):
    cells = pl.repeat("fine", 200_000, eager=True).scatter(123_457, "see a@example.org")
    assert found(cells.cast(dtype)) == [("email", 1, 123_457)]


def test_numbers_nested_cells_and_broken_bytes_are_searched():
    assert found([5, 4111111111111111]) == [("card", 1, 1)]
    assert found([b"\xff", b"a@example.org"]) == [("email", 1, 1)]
    nested = [[], None, [{"to": "x"}, {"to": "a@example.org"}, {"to": "b@example.org"}]]
    assert found(nested) == [("email", 1, 2)]


def test_a_valid_card_is_found_after_an_invalid_one():
    assert found(["4111111111111112,4111111111111111"]) == [("card", 1, 0)]


def test_a_code_systems_address_is_not_a_persons():
    assert found(["http://example.org/codes"] * 60) == []
    assert found(["http://example.org/ana"] * 60 + [None]) == [("url", 60, 0)]


def test_dates_are_found_only_on_request():
    cells = ["seen 3 March 2021", "on 2021-03-04", "since 3/4/21", "March 3rd, 2021", "in 2021"]
    assert found(cells) == []
    assert found(cells, kinds=["date"]) == [("date", 4, 0)]
    with pytest.raises(ValueError, match="kinds must be one of"):
        found(cells, kinds=["dates"])


def test_every_flat_type_can_be_searched(four_values):
    assert found(four_values) == found(four_values.clear()) == []
