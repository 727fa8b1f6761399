"""Every number here is made up, with check digits worked out from the definitions."""

import base64
import datetime as dt
import random
import string
import uuid

import polars as pl
import pytest
import tirai
from tirai._engine.create import from_partitions
from tirai._io.source import Source
from tirai.identity import find_in_parts

CARDS = {
    **{"4": (13, 16, 18, 19), "51": (16,), "2221": (16,), "2200": (16, 19), "37": (15,)},
    **{"36": (14, 16, 19), "3530": (16, 17, 19), "6011": (16, 19), "62": (16, 17, 18, 19)},
    **{"6759": range(12, 20), "5018": (12, 15), "8171": (16, 19), "9792": (16,)},
}
IBANS = {"NO": 15, "BE": 16, "NL": 18, "AT": 20, "CH": 21, "DE": 22, "ES": 24, "PT": 25}
IBANS |= {"FR": 27, "PL": 28, "BR": 29, "KW": 30, "MT": 31, "LC": 32, "RU": 33}
SEPARATORS = [
    ":",
    "",
    *" -./_\n\t\u00a0\u2009\u202f\u3000\u2011\u2013\u2212\u200b\u00ad",
    " - ",
    "\r\n",
    "&nbsp;",
]
SURROUNDINGS = [
    *("{}", "Paid by {}.", "{} EUR 40", "{} BIC ABCDBEBB", "{} 2024", "2024 {}", "{} 12/27 123"),
    *("17 {} 3", "ref{}", "{}exp", "no_{}_x", "({})", "支付{}。", "on 2024-03-05 {} 10:30"),
]


def digits(rng, count):
    return "".join(rng.choices(string.digits, k=count))


def card(rng, prefix, length):
    body = prefix + digits(rng, length - len(prefix) - 1)
    total = sum(sum(divmod(int(d) * (2 - at % 2), 10)) for at, d in enumerate(reversed(body)))
    return f"{body}{-total % 10}"


def iban(rng, country, length):
    bank = "WXYZ" if country in ("NL", "KW", "MT", "LC") else digits(rng, 4)
    account = bank + digits(rng, length - 8)
    rest = int("".join(str(int(c, 36)) for c in f"{account}{country}00")) % 97
    return f"{country}{98 - rest:02}{account}"


def grouped(number, separator, size=4):
    return separator.join(number[at : at + size] for at in range(0, len(number), size))


def kinds(cell):
    return set(tirai.find_identifiers(pl.DataFrame({"c": [cell]}))["kind"])


def missed(cells, kind):
    found = tirai.find_identifiers(pl.DataFrame({"c": cells}), kinds=[kind])
    return (
        []
        if found["rows"].sum() == len(cells)
        else [c for c in cells if kind not in kinds(c)][:9] or ["some"]
    )


@pytest.fixture
def rng():
    return random.Random(0)


@pytest.mark.parametrize("separator", SEPARATORS, ids=ascii)
def test_cards_and_ibans_are_found_whatever_separates_or_surrounds_them(rng, separator):
    cards = [card(rng, prefix, n) for prefix, lengths in CARDS.items() for n in lengths]
    ibans = [iban(rng, *each) for each in IBANS.items()]
    for kind, numbers in (("card", cards), ("account", [*ibans, *map(str.lower, ibans)])):
        cells = [text.format(grouped(n, separator)) for n in numbers for text in SURROUNDINGS]
        assert missed(cells, kind) == []


@pytest.mark.parametrize("size", [1, 2, 3, 5, 6, 7])
@pytest.mark.parametrize("separator", " -")
def test_uneven_groups_are_found(rng, size, separator):
    for kind, number in (("card", card(rng, "4", 16)), ("account", iban(rng, "DE", 22))):
        if size > 1 or kind == "card":
            texts = ("{}", "It is {} now", "{} 2024")
            assert missed([t.format(grouped(number, separator, size)) for t in texts], kind) == []


@pytest.mark.parametrize("zero", "\uff10\u0660\u06f0\u0966\u0e50\U0001d7ce")
def test_digits_of_any_script_are_read(rng, zero):
    script = {ord("0") + n: ord(zero) + n for n in range(10)}
    assert kinds(f"by {grouped(card(rng, '4', 16), ' ').translate(script)}") == {"card"}
    assert "account" in kinds(iban(rng, "DE", 22).translate(script))
    assert kinds("617-555-0142".translate(script)) == {"phone"}


@pytest.mark.parametrize("separator", SEPARATORS[2:], ids=ascii)
def test_phones_and_national_ids_are_found_whatever_separates_them(separator):
    for kind, number in (
        ("phone", "617 555 0142"),
        ("national_id", "999 10 9026"),
        ("national_id", "111 444 777 35"),
    ):
        assert kind in kinds(f"It is {number.replace(' ', separator)}, she said")


def test_a_number_is_found_at_any_place_in_a_long_cell(rng):
    for kind, number in (("card", card(rng, "6759", 12)), ("account", iban(rng, "NL", 18))):
        for lead in " x":
            assert missed([lead * at + grouped(number, " ") for at in range(100)], kind) == []


def test_an_imei_and_a_card_held_as_a_float_are_found(rng):
    assert kinds(f"lost {card(rng, '86', 15)}") == {"device"}
    assert kinds(float(card(rng, "4", 16))) == {"card"}
    assert kinds(int(card(rng, "6759", 12))) == {"card"}


def test_a_column_of_pasted_cards_is_one_of_cards(rng):
    cells = [grouped(card(rng, "62", 19), "\u00a0") for _ in range(30)]
    assert tirai.scan(pl.DataFrame({"c": cells}))["kind"][0] == "card"


def moment(rng):
    return dt.datetime(2000, 1, 1) + dt.timedelta(seconds=rng.uniform(0, 9e8))


HARMLESS = {
    "hash": lambda rng: rng.randbytes(rng.choice([8, 12, 16, 20, 32])).hex(),
    "token": lambda rng: base64.urlsafe_b64encode(rng.randbytes(48)).decode(),
    "uuid": lambda rng: f"request {uuid.UUID(bytes=rng.randbytes(16))}",
    "capitals": lambda rng: "".join(rng.choices(string.ascii_uppercase + string.digits, k=26)),
    "time": lambda rng: f"at {moment(rng)}",
    "stamp": lambda rng: f"{moment(rng):%d-%m-%Y %H-%M-%S} {moment(rng):%Y%m%d%H%M%S%f}",
    "float": lambda rng: f"{rng.random()} and {rng.uniform(0, 9000)}",
    "order": lambda rng: f"order no {digits(rng, rng.choice([11, 12, 17, 18]))}",
    "glued": lambda rng: f"TXN{digits(rng, 16)}",
    "list": lambda rng: " ".join(digits(rng, 2) for _ in range(8)).replace("0", "1"),
    "integer": lambda rng: rng.getrandbits(63),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_columns_of_other_long_numbers_are_passed_over(rng, name):
    cells = [HARMLESS[name](rng) for _ in range(5000)]
    assert tirai.find_identifiers(pl.DataFrame({"c": cells})).is_empty()


def test_numbers_that_nobody_issues_show_that_a_column_holds_codes(rng):
    cells = [
        f"no {number}"
        for number in (card(rng, "62", 18), *(f"9{digits(rng, 17)}" for _ in range(9)))
    ]
    assert tirai.find_identifiers(pl.DataFrame({"c": cells[:1]})).height == 1
    assert tirai.find_identifiers(pl.DataFrame({"c": cells})).is_empty()


def test_a_card_among_other_numbers_is_found_however_the_table_is_cut(rng):
    notes = [f"order {digits(rng, 18)}" for _ in range(300)]
    notes[7], notes[200] = f"card {card(rng, '62', 18)}", grouped(card(rng, "4", 16), "\u00a0")
    table = pl.DataFrame({"c": notes})
    assert tirai.find_identifiers(table).rows() == [("c", "card", 2, 7)]
    cut = Source.of(from_partitions(lambda: table.iter_slices(4)), table.schema)
    assert find_in_parts(cut, ["c"], ["card", "account"]) == [("c", "card", 2)]
