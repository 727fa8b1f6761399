"""The scan in other languages and scripts, and on numbers that only look like identifiers."""

import numpy as np
import polars as pl
import pytest
import tirai
from faker import Faker
from scan_tables import IDENTIFIERS, TUNING, customers
from tirai._columns.headings import KNOWN
from tirai.identity import Fakes, fake_kind
from tirai.identity._scan.translation import in_english

rng = np.random.default_rng(0)
ROWS = 80


def kinds(**columns):
    return tirai.scan(pl.DataFrame(columns))["kind"].to_list()


def made(locale, what):
    faker = Faker(locale)
    faker.seed_instance(0)
    return [getattr(faker, what)() for _ in range(ROWS)]


@pytest.mark.slow
def test_a_persian_table():
    found = tirai.scan(customers("fa_IR", dict(TUNING)["fa_IR"], ROWS))
    expected = "key name name name email phone address national_id card ip name free_text"
    assert found["kind"].to_list()[:IDENTIFIERS] == expected.split()
    assert "identifier" not in found["role"][IDENTIFIERS:]


@pytest.mark.parametrize(
    ("name", "english"),
    [
        ("كد ملي", "nationalid"),
        ("نام\u200cخانوادگی", "surname"),  # noqa: RUF001
        ("客户姓名", "customer fullname"),
        ("Телефон клиента", "phone customer"),
        ("KundenNummer", "kunden number"),
        ("Kartennummer", "card number"),
        ("DOĞUM TARİHİ", "birthdate"),
        ("imported summer", "imported summer"),
    ],
)
def test_a_column_name_is_put_into_english(name, english):
    assert in_english(name) == english


def test_no_english_term_is_taken_for_a_foreign_word():
    changed = {word for word in KNOWN if word.isascii() and in_english(word) != word}
    assert changed <= {"nr", "nummer"}


@pytest.mark.parametrize(
    ("locale", "what", "kind"),
    [
        ("fa_IR", "name", "name"),
        ("ja_JP", "last_name", "name"),
        ("zh_CN", "name", "name"),
        ("ru_RU", "street_address", "address"),
        ("de_DE", "city", "place"),
        ("tr_TR", "job", "demographic"),
        ("en_US", "company", "other"),
        ("en_US", "country", "region"),
    ],
)
def test_words_alone_give_the_kind(locale, what, kind):
    assert kinds(c=made(locale, what)) == [kind]


@pytest.mark.parametrize("kind", ["national_id", "phone"])
@pytest.mark.parametrize("locale", ["fa_IR", "en_IN", "de_DE"])
def test_numbers_are_known_by_their_checks_even_where_they_repeat(locale, kind):
    people = pl.Series(rng.integers(0, 30, 300))
    values = Fakes(kind, key=bytes(32), domain="d", locale=locale)(people)
    assert kinds(c=values) == [kind]


def test_years_counts_and_amounts_are_no_keys():
    years = list(range(1940, 1940 + ROWS))
    amounts = rng.lognormal(13, 0.5, ROWS).astype(int)
    found = kinds(c=years, yearID=years, students=rng.integers(9, 500, ROWS), d=amounts)
    assert found == ["other"] * 4
    assert kinds(customer_id=years, c=rng.integers(10**6, 10**7, ROWS)) == ["key"] * 2


def test_ratios_are_no_coordinates():
    assert kinds(a=rng.normal(14, 1.5, ROWS), b=rng.normal(61, 5, ROWS)) == ["other"] * 2
    paris = rng.normal(48.8, 1, ROWS), rng.normal(2.3, 1, ROWS)
    assert kinds(margin=paris[0], turnover=paris[1]) == ["other"] * 2
    assert kinds(pickup_y=paris[0], pickup_x=paris[1]) == ["coordinate"] * 2


def test_dates_of_other_calendars_are_dates():
    days = [f"1402/{1 + n // 28:02}/{1 + n % 28:02}" for n in range(ROWS)]
    assert kinds(c=days) == ["date"]


@pytest.mark.parametrize(
    ("name", "value", "kind", "fake"),
    [
        ("FirstName", "Ann", "name", "first_name"),
        ("Фамилия", "Иванова", "name", "last_name"),
        ("owner", "alee7", "name", "username"),
        ("customer", "Ann Lee", "name", "name"),
        ("address", "1 Elm St", "address", "street"),
        ("address", "1 Elm St, Boston 02110", "address", "address"),
        ("account", "DE89370400440532013000", "account", "iban"),
        ("passport", "X1234567", "national_id", "key"),
        ("pwd", "x", "secret", "token"),
        ("age", "7", "age", None),
    ],
)
def test_the_kind_of_fake_follows_from_the_scan(name, value, kind, fake):
    assert fake_kind(pl.Series(name, [value]), kind) == fake
