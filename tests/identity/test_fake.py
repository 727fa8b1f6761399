"""Fakes are valid by other libraries' rules, differ from their values, and stay distinct."""

import importlib
import ipaddress
import pickle
import re

import phonenumbers
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from stdnum import iban, luhn
from stdnum.es import ccc
from tirai._base.errors import InvalidType, InvalidValue, MissingExtra
from tirai.identity import FAKE_KINDS, FAKE_LOCALES, Fakes, numbered_emails, numbered_names
from tirai.identity._fake import forms

TERMS = {"key": bytes(range(32)), "domain": "staging"}
NATIONAL_IDS = {
    "en_US": "us.ssn",
    "en_IN": "in_.aadhaar",
    "de_DE": "de.idnr",
    "es_ES": "es.dni",
    "fr_FR": "fr.nir",
    "it_IT": "it.codicefiscale",
    "nl_NL": "nl.bsn",
    "pl_PL": "pl.pesel",
    "pt_BR": "br.cpf",
    "id_ID": "id.nik",
    "zh_CN": "cn.ric",
    "ja_JP": "jp.in_",
}


def people(count):
    return ("person " + pl.int_range(count, eager=True).cast(pl.String)).alias("x")


def fakes(kind, values, **options):
    return Fakes(kind, **TERMS, **options)(pl.Series("x", values))


def is_national_id(number, locale):
    """python-stdnum knows neither the UK's number nor Iran's."""
    if locale == "en_GB":
        allowed = r"(?!BG|GB|KN|NK|NT|TN|ZZ)[^DFIQUV][^DFIOQUV]( \d\d){3} [A-D]"
        return re.fullmatch(allowed, number)
    if locale == "fa_IR":
        rest = sum(int(digit) * (10 - at) for at, digit in enumerate(number[:9])) % 11
        return int(number[9]) == (rest if rest < 2 else 11 - rest)
    return importlib.import_module(f"stdnum.{NATIONAL_IDS[locale]}").is_valid(number)


@pytest.mark.parametrize("locale", FAKE_LOCALES)
def test_numbers_pass_the_checks_of_other_libraries(locale):
    values, region = people(60), locale[-2:]
    for distinct in (False, True):
        options = {"locale": locale, "distinct": distinct}
        for phone in fakes("phone", values, **options):
            assert phonenumbers.is_valid_number_for_region(
                phonenumbers.parse(phone, region), region
            )
        # Those of a second round are permuted, if they are to be distinct.
        ids = fakes("national_id", values, **options)
        assert all(is_national_id(each, locale) for each in fakes("national_id", ids, **options))
        assert all(is_national_id(each, locale) for each in ids)
        assert all(map(luhn.is_valid, fakes("card", values, **options)))
    accounts = fakes("iban", values, locale=locale)
    assert all(map(iban.is_valid, accounts))
    assert locale != "es_ES" or all(ccc.is_valid(each[4:]) for each in accounts)


def test_addresses_on_the_internet_and_american_phones_are_reserved_ones():
    values = people(300)
    assert fakes("email", values).str.contains(r"^[a-z.0-9]+@example\.(com|net|org)$").all()
    assert fakes("phone", values).str.contains(r"^\d{3}-555-01\d\d$").all()
    for distinct in (False, True):
        found = fakes("ip", ["8.8.8.8", "2a00:1450::8a", *values], distinct=distinct)
        addresses = [ipaddress.ip_address(each) for each in found]
        assert [each.version for each in addresses[:2]] == [4, 6]
        assert not any(each.is_global for each in addresses)


@pytest.mark.parametrize(
    ("kind", "value", "pattern"),
    [
        ("phone", "+1 (415) 867-5309", r"\+1 \(\d{3}\) 555-01\d\d"),
        ("phone", "415.867.5309", r"\d{3}\.555\.01\d\d"),
        ("phone", "+44 20 7946 0958", r"\+1\d{10}"),
        ("phone", 4158675309, r"\d{10}"),
        ("phone", "415-867-5309 ask for Ann", r"\d{3}-555-01\d\d"),
        ("phone", "9 415 867 5309", r"\d{3}-555-01\d\d"),
        ("card", "4111 1111 1111 1111", r"\d{4}( \d{4}){3}"),
        ("national_id", "123456789", r"\d{9}"),
    ],
)
def test_a_number_keeps_its_punctuation_and_nothing_else(kind, value, pattern):
    assert re.fullmatch(pattern, fakes(kind, [value]).item())


@pytest.mark.parametrize(
    ("kind", "locale"), [("first_name", "ja_JP"), ("city", "fa_IR"), ("last_name", "de_DE")]
)
def test_no_fake_is_its_value_however_short_the_list(kind, locale):
    words = fakes(kind, people(3000), locale=locale).unique().str.to_uppercase()
    for domain in "abcdefgh":
        again = Fakes(kind, key=TERMS["key"], domain=domain, locale=locale)(words)
        assert (again.str.to_uppercase() != words).all()


def test_no_fake_number_is_its_value_in_other_punctuation():
    phones = fakes("phone", people(200_000)).unique().str.replace_all("-", "")
    for prefix in ("", "+1 ", "1", "tel: ", "001-", "+1", "(1)"):
        assert (
            fakes("phone", prefix + phones).str.replace_all(r"\D", "").str.tail(10) != phones
        ).all()


@pytest.mark.parametrize("kind", FAKE_KINDS)
def test_a_fake_depends_on_its_own_cell_and_missing_cells_stay_missing(kind):
    cells = pl.Series("x", ["Ann", None, "", "7", "é" * 5000, "Ann"])
    found = fakes(kind, cells)
    assert found.to_list()[1:3] == [None, ""]
    assert found.to_list() == [fakes(kind, cells[at : at + 1]).item() for at in range(len(cells))]
    assert str(fakes(kind, [7]).item()) == found[3]
    chunked = pl.concat([cells[:2], cells[2:]], rechunk=False)
    assert fakes(kind, chunked).equals(found)
    assert fakes(kind, cells.cast(pl.Categorical)).equals(found)


def test_another_key_or_domain_gives_other_fakes():
    values = people(50)
    found = fakes("email", values)
    assert (Fakes("email", key=bytes(32), domain="staging")(values) != found).all()
    assert (Fakes("email", key=TERMS["key"], domain="test")(values) != found).all()


@pytest.mark.parametrize("kind", ["email", "name", "username", "url", "token", "company"])
def test_words_have_room_to_stay_distinct(kind):
    assert fakes(kind, people(100_000), distinct=True).n_unique() == 100_000


@pytest.mark.parametrize(("kind", "count"), [("postcode", 90_000), ("national_id", 100_000)])
def test_valid_numbers_are_permuted_where_chance_would_make_them_collide(kind, count):
    values = fakes(kind, people(count)).unique()
    assert fakes(kind, values).n_unique() < len(values)
    found = fakes(kind, values, distinct=True)
    assert found.n_unique() == len(values)
    assert (found != values).all()


def test_a_collision_stops_the_function_the_expression_and_the_output(tmp_path):
    frame = people(3000).to_frame()
    collisions = 3000 - fakes("postcode", frame["x"], distinct=True).n_unique()
    options = {**TERMS, "distinct": ["x"]}
    with pytest.raises(InvalidValue, match=f"{collisions} values would get"):
        tirai.fake(frame, {"x": "postcode"}, **options)
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=100)
    with pytest.raises(InvalidValue, match=f"{collisions} values would get"):
        tirai.fake(tmp_path / "in.parquet", {"x": "postcode"}, **options, output=tmp_path / "o.csv")
    assert not (tmp_path / "o.csv").exists()
    with pytest.raises(InvalidValue, match=f"{collisions} values would get"):
        frame.select(pl.col("x").tirai.fake("postcode", **TERMS, distinct=True))


def test_the_function_the_expression_and_the_output_agree(tmp_path):
    frame = pl.DataFrame({"id": [3, None, 3, 9], "mail": ["a@b.c", "A@b.c", None, "a@b.c"], "n": 1})
    kinds = {"id": "key", "mail": "email"}
    found = tirai.fake(frame, kinds, **TERMS)
    assert found.schema == frame.schema
    assert found["mail"].n_unique() == 3
    plan = frame.lazy().with_columns(pl.col(c).tirai.fake(k, **TERMS) for c, k in kinds.items())
    assert_frame_equal(plan.collect(), found)
    written = tirai.fake(frame, kinds, **TERMS, output=tmp_path / "out.parquet")
    assert_frame_equal(written.collect(), found)
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(Fakes("name", **TERMS))


@pytest.mark.parametrize(
    ("kind", "most"),
    [("email", 35), ("email", 19), ("name", 10), ("first_name", 1), ("phone", 10), ("url", 45)],
)
def test_max_length_changes_only_the_fakes_that_are_too_long(kind, most):
    values = people(500)
    whole, cut = fakes(kind, values), fakes(kind, values, max_length=most)
    assert cut.str.len_chars().is_between(1, most).all()
    assert (whole == cut).equals(whole.str.len_chars() <= most)
    assert kind != "email" or cut.str.contains(r"^[a-z]+(\.[a-z0-9]+)+@example\....$").all()


def test_a_changed_list_of_fakers_is_an_error_and_not_other_fakes(monkeypatch):
    from faker.providers.person import pt_BR

    forms.parts_of.cache_clear()
    monkeypatch.setattr(pt_BR.Provider, "last_names", [*pt_BR.Provider.last_names, "Nova"])
    with pytest.raises(MissingExtra, match=r"person.pt_BR.last_names.*tirai\[fake\]"):
        Fakes("name", **TERMS, locale="pt_BR")
    assert fakes("first_name", ["Ann"], locale="pt_BR").item()


@pytest.mark.parametrize(
    ("kinds", "options", "error", "message"),
    [
        ({"x": "mail"}, {}, InvalidValue, "kind must be one of"),
        ({"y": "name"}, {}, InvalidValue, "No column 'y'"),
        (["x"], {}, InvalidType, "kinds must give"),
        ({}, {}, InvalidValue, "names no column"),
        ({"x": "name"}, {"locale": "xx"}, InvalidValue, "locale must be one of"),
        ({"x": "name"}, {"distinct": ["f"]}, InvalidValue, "distinct names 'f'"),
        ({"x": "email"}, {"max_length": {"x": 12}}, InvalidValue, "at least 19"),
        ({"f": "phone"}, {}, InvalidType, "floats"),
        ({"f": "key"}, {}, InvalidType, "must be an integer, a UUID or text"),
        ({"l": "name"}, {}, InvalidType, "List"),
    ],
)
def test_bad_arguments_are_refused_by_name(kinds, options, error, message):
    with pytest.raises(error, match=message):
        tirai.fake(pl.DataFrame({"x": ["a"], "f": [1.5], "l": [["a"]]}), kinds, **TERMS, **options)


def test_numbered_people_all_differ_also_past_the_pairs_of_names():
    starts = (0, 689_000, 690_000 * 691 - 1000, 2**36 - 2000)
    numbers = pl.concat(pl.int_range(start, start + 2000, eager=True) for start in starts)
    numbers = pl.concat([numbers, pl.int_range(0, 2**36, 690_000 * 97, eager=True)]).unique()
    assert numbered_emails(numbers).n_unique() == len(numbers)
    assert re.fullmatch(r"[A-Z]\w+ [A-Z]\w+", numbered_names(pl.Series([7])).item())
