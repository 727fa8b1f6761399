import datetime as dt
import hashlib
import uuid

import numpy as np
import polars as pl
import pytest
import tirai

ROWS = 120
rng = np.random.default_rng(0)


def pick(*options):
    return [options[at] for at in rng.integers(len(options), size=ROWS)]


def numbers(low, high):
    return rng.integers(low, high, ROWS).tolist()


def card(number):
    parts = (int(digit) * (2 - at % 2) for at, digit in enumerate(reversed(str(number))))
    return number * 10 - sum(part // 10 + part % 10 for part in parts) % 10 % -10


def made_up_words():
    return ["".join(rng.choice(list("bdklmnaeiou"), 7)).title() for _ in range(ROWS)]


GIVEN = pick("Maria", "John", "Siti", "Wei", "Thandi", "Oren", "Ines", "Tavi")
FAMILY = pick("Garcia", "Smith", "Halim", "Novak", "Abara", "Lindqvist", "Teo")

# The kind that each column's values alone must give.
BY_VALUES = [
    ("name", [f"{given} {family}" for given, family in zip(GIVEN, FAMILY, strict=True)]),
    ("email", [f"u{n}@example.org" for n in numbers(0, 999)]),
    ("phone", [f"(617) 555-{n:04}" for n in numbers(100, 199)]),
    ("phone", [f"0812{n}" for n in numbers(10**7, 10**8)]),
    ("national_id", [f"999-{n % 89 + 10}-{n}" for n in numbers(1000, 9999)]),
    ("card", [card(n) for n in numbers(4 * 10**14, 5 * 10**14)]),
    ("address", [f"{n} Elm Street" for n in numbers(1, 999)]),
    ("ip", [f"203.0.113.{n}" for n in numbers(0, 255)]),
    ("url", [f"https://example.org/u/{n}" for n in numbers(0, 999)]),
    ("birth_date", [dt.date(1940, 1, 1) + dt.timedelta(n) for n in numbers(0, 22_000)]),
    ("date", [dt.datetime(2023, 1, 1) + dt.timedelta(hours=n) for n in numbers(0, 9000)]),
    ("date", [f"{n % 28 + 1}.{n % 12 + 1}.2023" for n in numbers(0, 999)]),
    ("postcode", [f"{n:05}" for n in numbers(1001, 99_999)]),
    ("postcode", pick("SW1A 1AA", "M1 1AE", "B33 8TH")),
    ("free_text", [f"She asked again about parcel {n} today" for n in numbers(0, 999)]),
    ("key", list(range(5000, 5000 + ROWS))),
    ("key", [f"C-{n}" for n in numbers(0, 10**9)]),
    ("key", [str(uuid.UUID(int=n * 7**40)) for n in numbers(1, 30)]),
    ("hash", [hashlib.md5(b"%d" % n).hexdigest() for n in numbers(0, 40)]),
    ("hash", [hashlib.sha256(b"%d" % n).hexdigest().upper() for n in numbers(0, 999)]),
    ("sex", pick("Female", "Male")),
    ("health", pick("E11.9", "I10", "J45.909")),
    ("other", rng.normal(size=ROWS).tolist()),
    ("other", rng.lognormal(10, 2, ROWS).astype(int).tolist()),
    ("other", [f"${n:,}.50" for n in numbers(0, 10**5)]),
    ("other", pick("open", "shipped", "returned")),
    ("other", pick(True, False)),
]

# Values that say little, and the names that must decide.
BY_NAME = [
    ("name", made_up_words(), "first_name LastName SURNAME custname Nama prénom Vorname name"),
    ("phone", numbers(2 * 10**9, 10**10), "phone homePhone MOBILE_NO tel. Teléfono no_hp fax"),
    ("national_id", numbers(10**8, 10**9), "ssn Social-Security-No passportNumber NIK tax_id"),
    ("birth_date", pick("2001-02-03", "2002-03-04"), "DOB birthDate date.of.birth tgl_lahir"),
    ("birth_year", numbers(1930, 2010), "birth_year YOB born"),
    ("date", pick("2001-02-03", "2002-03-04"), "diagnosis_date emailSentAt"),
    ("postcode", numbers(1000, 9999), "ZIP zip5 PostalCode address_postcode PLZ kode_pos CEP"),
    ("place", made_up_words(), "city_name billingCity birth_place Kota address.city"),
    ("coordinate", rng.normal(size=ROWS).tolist(), "lat pickup_longitude LNG"),
    ("age", numbers(0, 99), "age AgeAtVisit PATIENTAGE umur"),
    ("sex", numbers(1, 3), "SEX gender_code jenis_kelamin 性别"),
    ("key", numbers(0, 60), "id customer_id PatientID userid MRN member_no order_id"),
    ("key", numbers(1000, 1060), "medical_record_number rx_no ClaimNumber health_plan_id claim#"),
    ("key", numbers(1000, 1060), "prescriptionid loan_number accession_nbr HICN encounter_num"),
    ("key", [f"RX{n}" for n in numbers(10**5, 10**7)], "prescription medical_record health_plan"),
    ("key", numbers(10**7, 10**8), "prescription medical_record"),
    ("health", numbers(10**7, 10**8), "snomed drug_code healthcare_expenses"),
    ("other", numbers(1, 40), "visit_number number_of_claims claim_count"),
    ("place", numbers(100, 200), "PUMA block_group"),
    ("finance", numbers(10**5, 10**6), "loan"),
    ("finance", numbers(0, 10**5), "income annualSalary gaji account_balance customer_income"),
    ("health", pick("a", "b"), "diagnosis ICD10 hiv_status"),
    ("belief", pick("a", "b"), "religion agama"),
    ("other", pick("yes", "no"), "has_phone email_opt_in paid valid"),
    ("other", pick("aa", "bb"), "card_type contact email_domain state device message_type"),
    ("other", made_up_words(), "product_name fileName company"),
    ("other", numbers(0, 60), "page usage average product_id number_of_calls phone_minutes"),
]


def kinds(frame):
    return tirai.scan(frame)["kind"].to_list()


@pytest.mark.parametrize("as_text", [False, True])
def test_values_alone_give_the_kind_and_no_reason_holds_one(as_text):
    frame = pl.DataFrame({f"v{at}": values for at, (_, values) in enumerate(BY_VALUES)})
    text = frame.cast(pl.String)
    found = tirai.scan(text if as_text else frame)
    assert found["kind"].to_list() == [kind for kind, _ in BY_VALUES]
    for reason, cells in zip(found["reason"], text, strict=True):
        assert not any(cell in reason for cell in cells if len(cell) > 3)


@pytest.mark.parametrize(("kind", "values", "names"), BY_NAME, ids=[case[2] for case in BY_NAME])
def test_names_in_any_spelling_give_the_kind(kind, values, names):
    frame = pl.DataFrame(dict.fromkeys(names.split(), values))
    assert dict(zip(frame.columns, kinds(frame), strict=True)) == dict.fromkeys(frame.columns, kind)


@pytest.mark.parametrize(
    ("kind", "values", "names"),
    [
        ("name", made_up_words(), "Q1. What is your name?|Legal name|ship_to_name|MBR_LST_NM"),
        ("name", made_up_words(), "Student name (class list)|First name (if it is different)"),
        ("address", made_up_words(), "What's your address?|service_address|verified_address"),
        ("secret", made_up_words(), "Please enter the password|security_answer"),
        ("national_id", numbers(1000, 9999), "What is the end of your SSN?|SOC_SEC_NBR|natl_id"),
        ("key", numbers(0, 60), "CUST_NBR|PatientID (internal)"),
        ("birth_date", pick("2001-02-03", "2002-03-04"), "BRTH_DT|When were you born?"),
        ("postcode", numbers(1000, 9999), "PSTL_CD|Postcode (home)"),
        ("age", numbers(18, 90), "How old are you?|(age)"),
        ("sex", numbers(1, 3), "GNDR_CD"),
        ("finance", numbers(0, 10**5), "ANNL_INCM_AMT|SLRY"),
        ("other", made_up_words(), "What is the product name?|address_brand"),
        ("other", numbers(0, 24), "STRT_HR|Q4|count_of_address"),
    ],
)
def test_questions_remarks_and_dropped_vowels_are_read(kind, values, names):
    frame = pl.DataFrame(dict.fromkeys(names.split("|"), values))
    assert dict(zip(frame.columns, kinds(frame), strict=True)) == dict.fromkeys(frame.columns, kind)


def test_a_hash_overrules_its_name_and_comes_with_a_warning():
    digests = [hashlib.sha1(b"%d" % n).digest() for n in range(ROWS)]
    for _, role, reason, kind in tirai.scan(pl.DataFrame({"zip": digests})).rows():
        assert (role, kind) == ("identifier", "hash")
        assert "reversed by trying" in reason


def test_numbers_that_fail_the_checksum_are_not_cards():
    assert kinds(pl.DataFrame({"v": numbers(4 * 10**15, 5 * 10**15)})) == ["key"]


def test_coordinates_are_known_as_a_pair():
    frame = pl.DataFrame({"a": rng.normal(-6.9, 0.2, ROWS), "b": rng.normal(107.6, 0.2, ROWS)})
    assert kinds(frame) == ["coordinate"] * 2


def test_a_large_table_is_not_judged_by_its_first_rows_or_by_a_sample_alone():
    row = pl.int_range(200_000)
    frame = pl.select(
        stray=pl.when(row == 150_001).then(pl.lit("a@example.org")).otherwise(pl.lit("none")),
        late=pl.when(row > 199_990).then(pl.format("203.0.113.{}", row % 100)),
        repeats=pl.format("x{}", row % 50_000),
    )
    assert kinds(frame.lazy()) == ["free_text", "ip", "other"]


def test_a_recoding_takes_the_role_of_what_it_recodes():
    codes = numbers(0, 6)
    frame = pl.DataFrame({"diagnosis": [f"d{c}" for c in codes], "c": codes, "d": numbers(0, 6)})
    assert kinds(frame) == ["health", "health", "other"]


def test_nested_odd_and_empty_columns_are_judged():
    frame = pl.DataFrame(
        {
            "*": [[{"n": 1, "to": "a@example.org"}]],
            "^a$": ["a@example.org"],
            "": pl.Series([object()], dtype=pl.Object),
            "ssn": [None],
        }
    )
    assert kinds(frame) == ["email", "email", "free_text", "national_id"]
    assert kinds(frame.clear())[-1] == "national_id"
    assert tirai.scan(pl.DataFrame()).columns == ["column", "role", "reason", "kind"]


def test_every_flat_type_is_judged(four_values):
    is_date = four_values.dtype in (pl.Date, pl.Datetime)
    assert kinds(pl.DataFrame({"v": four_values.clear()})) == ["date" if is_date else "other"]
    assert (kinds(pl.DataFrame({"*": four_values})) == ["date"]) == is_date


@pytest.mark.parametrize("options", [{"infer_schema": False}, {"try_parse_dates": True}])
def test_the_clinics_patients(real, options):
    found = tirai.scan(pl.read_csv(real("clinic/patients.csv"), **options))
    roles = {role: set(group["column"]) for (role,), group in found.group_by("role")}
    direct = "Id SSN DRIVERS PASSPORT FIRST MIDDLE LAST MAIDEN ADDRESS LAT LON"
    assert roles["identifier"] == set(direct.split())
    assert roles["quasi"] >= {"BIRTHDATE", "DEATHDATE", "GENDER", "PREFIX", "CITY", "FIPS", "ZIP"}
    assert "INCOME" in roles["sensitive"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("English French German Spanish", "demographic"),
        ("March April May June August", "other"),
        ("Green Brown Jensen Kowalczyk Hill", "name"),
        ("Green Young Hill", "name"),
        ("green7 brown2 white9 black4", "name"),
    ],
)
def test_a_name_that_lists_everyday_words_is_nobodys(cells, kind):
    assert tirai.scan(pl.DataFrame({"name": cells.split()}))["kind"].item() == kind
