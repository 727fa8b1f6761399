"""From `tirai scan -o` to a release. Each policy that names its people is also carried out."""

import itertools
import json
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._io.source import sampled_rows
from tirai.cli import main
from tirai.release._steps import read

KEY = bytes(range(32))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIRAI_KEY", KEY.hex())


@pytest.fixture
def random():
    return np.random.default_rng(0)


def run(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@dataclass
class Started:
    said: str
    text: str

    def __getitem__(self, table):
        return tomllib.loads(self.text)["tables"][table]

    def people(self):
        tables = tomllib.loads(self.text)["tables"]
        return {name: table["person"] for name, table in tables.items() if "person" in table}

    def release(self):
        run("release", "p.toml", "--pin")
        files = Path("release").glob("*.csv"), Path("release").glob("*.parquet")
        texts = {file.stem: pl.read_csv(file, infer_schema=False) for file in files[0]}
        return texts | {file.stem: pl.read_parquet(file) for file in files[1]}


def scan(*words):
    Path("p.toml").unlink(missing_ok=True)
    return Started(run("scan", *words, "-o", "p.toml"), Path("p.toml").read_text("utf-8"))


def start(form="csv", **tables):
    for name, columns in tables.items():
        getattr(pl.DataFrame(columns), f"write_{form}")(f"{name}.{form}")
    return scan(*(f"{name}.{form}" for name in tables))


def promises():
    return " ".join(json.loads(Path("release/report.json").read_text())["guaranteed"])


def traits(random, count):
    return {
        "age": random.integers(18, 90, count),
        "sex": random.choice(["F", "M"], count),
        "zip": random.integers(40100, 40900, count),
    }


def ids(count):
    return np.arange(1, count + 1)


def emails(count, host="example.org"):
    return np.array([f"p{number}@{host}" for number in range(count)])


@pytest.fixture
def shop(random):
    """Every key is a small integer, so each is contained in several others."""
    return {
        "users": {"id": ids(300), "email": emails(300), **traits(random, 300)},
        "categories": {"id": ids(4), "name": ["Garden", "Kitchen", "Toys", "Books"]},
        "products": {
            "id": ids(40),
            "name": [f"Oak shelf {size}" for size in range(40)],
            "category_id": random.integers(1, 5, 40),
            "price": random.uniform(1, 90, 40).round(2),
        },
        "orders": {
            "id": ids(900),
            "user_id": random.integers(1, 301, 900),
            "placed_at": np.datetime64("2023-01-01") + random.integers(0, 700, 900),
            "status": random.choice(["paid", "sent", "returned"], 900),
        },
        "order_items": {
            "id": ids(2000),
            "order_id": random.integers(1, 901, 2000),
            "product_id": random.integers(1, 41, 2000),
            "quantity": random.integers(1, 6, 2000),
        },
    }


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_shop_is_about_its_users_and_keeps_what_an_analyst_needs(shop, form):
    policy = start(form, **shop)
    assert policy.people() == {"users": "id", "orders": "user_id"}
    assert policy["products"]["personal"] is policy["categories"]["personal"] is False
    assert policy["products"]["foreign_keys"] == {"category_id": "categories.id"}
    assert policy["order_items"]["foreign_keys"] == {
        "order_id": "orders.id",
        "product_id": "products.id",
    }
    out = policy.release()
    sold = out["order_items"].join(out["products"], left_on="product_id", right_on="id")
    sold = sold.join(out["orders"], left_on="order_id", right_on="id")
    assert sold.join(out["users"], left_on="user_id", right_on="id").height > 1800
    assert {"quantity", "name", "price", "status", "placed_at"} <= set(sold.columns)
    assert "email" not in out["users"].columns


def test_the_order_of_the_files_changes_nothing(shop):
    first = start(**shop).text
    for names in itertools.islice(itertools.permutations(reversed(shop)), 0, None, 50):
        assert scan(*(f"{name}.csv" for name in names)).text == first


@pytest.mark.parametrize(
    ("table", "key", "column"),
    [
        ("customers", "customer_id", "customer_id"),
        ("tbl_Customer", "CustomerID", "CustomerID"),
        ("customers", "id", "cust_no"),
        ("users", "id", "buyer_id"),
        ("people", "id", "customer"),
        ("export1", "client_id", "client_id"),
        ("clientes", "id", "id_cliente"),
    ],
)
def test_the_people_are_found_under_their_usual_names(random, table, key, column):
    policy = start(
        **{table: {key: ids(100), **traits(random, 100)}},
        stores={"id": ids(120), "size": random.integers(1, 4, 120)},
        sales={"id": ids(400), column: random.integers(1, 101, 400), "total": random.random(400)},
    )
    assert policy.people() == {table: key, "sales": column}
    assert policy["sales"]["foreign_keys"] == {column: f"{table}.{key}"}
    assert policy.release()["sales"].height > 300


@pytest.mark.parametrize(("staff", "role"), [("doctors", "doctor_id"), ("employees", "nurse_id")])
def test_staff_are_personal_and_are_not_mistaken_for_the_patients(random, staff, role):
    patients = {"id": ids(200), **traits(random, 200), role: random.integers(1, 13, 200)}
    patients["age"][:3] = 118, 105, 0
    policy = start(
        **{staff: {"id": ids(12), "email": emails(12), **traits(random, 12)}},
        patients=patients,
        visits={"patient_id": np.repeat(ids(200), 3), role: random.integers(1, 13, 600)},
        shifts={role: random.integers(1, 13, 90), "hours": random.integers(4, 12, 90)},
    )
    assert policy.people() == {"patients": "id", "visits": "patient_id"}
    assert policy[staff].get("personal", True)
    assert policy["visits"]["foreign_keys"] == {"patient_id": "patients.id", role: f"{staff}.id"}
    out = policy.release()
    assert (out[staff].shape, out["shifts"].height) == ((12, 1), 90)
    assert out["visits"].height == 3 * out["patients"].height >= 570


def test_a_doctors_key_is_not_linked_to_patients_whose_ids_contain_it(random):
    visits = {"patient_id": random.integers(1, 101, 500), "doctor_id": random.integers(1, 31, 500)}
    policy = start(patients={"id": ids(100), **traits(random, 100)}, visits=visits)
    assert policy["visits"]["foreign_keys"] == {"patient_id": "patients.id"}
    assert policy.release()["visits"].columns == ["patient_id"]


@pytest.mark.parametrize(
    "columns",
    [
        {"email": emails(30)},
        {"contact_name": [f"Ngozi Adeyemi{'a' * n}" for n in range(30)]},
        {"name": ["John Smith", "Maria Garcia", "Anna Weber"] * 10},
        {"manager": ["Тимур", "Ярослава", "Глеб"] * 10},
        {"birth_date": np.datetime64("1970-01-01") + 300 * ids(30)},
    ],
)
@pytest.mark.parametrize("name", ["suppliers", "misc"])
def test_a_table_with_personal_data_is_never_about_nobody(random, name, columns):
    policy = start(
        users={"id": ids(50), "email": emails(50, "example.com")},
        orders={"user_id": random.integers(1, 51, 200), "qty": random.integers(1, 4, 200)},
        **{name: {"id": ids(30), "rating": random.integers(1, 6, 30), **columns}},
    )
    assert policy[name].get("personal", True)
    assert policy.people() == {"users": "id", "orders": "user_id"}
    assert policy[name]["columns"][next(iter(columns))] in ("drop", "quasi")


def test_the_codes_of_a_look_up_table_stay_readable(random):
    codes = [f"J{number}.1" for number in range(10, 40)]
    policy = start(
        patients={"id": ids(60), **traits(random, 60)},
        icd={"code": codes, "description": [f"Disease of the lung, type {c[1:3]}" for c in codes]},
        visits={"patient_id": random.integers(1, 61, 99), "icd_code": random.choice(codes, 99)},
    )
    out = policy.release()
    joined = out["visits"].join(out["icd"], left_on="icd_code", right_on="code")
    assert joined.height == out["visits"].height
    assert set(joined["icd_code"]) <= set(codes)
    assert "description" in joined.columns


def test_a_product_that_the_catalogue_lacks_costs_no_row(shop):
    shop["order_items"]["product_id"][:50] = 77
    del shop["users"]["age"], shop["users"]["sex"], shop["users"]["zip"]
    assert start(**shop).release()["order_items"].height == 2000


def test_a_persons_town_does_not_leave_by_way_of_a_look_up_table(random):
    policy = start(
        cities={"id": ids(90), "name": [f"Town {number}" for number in range(90)]},
        users={"id": ids(100), "age": 20 + ids(100) % 50, "city_id": random.integers(1, 91, 100)},
    )
    users = policy.release()["users"]
    assert users.group_by(pl.exclude("id")).len()["len"].min() >= 5


def test_tables_that_refer_to_each_other_are_put_in_an_order_that_loads(random):
    policy = start(
        employees={"id": ids(80), "email": emails(80), "department_id": 1 + ids(80) % 4},
        departments={"id": ids(4), "manager_id": [5, 17, 33, 60], "budget": [1.5, 2.5, 3.5, 4.5]},
    )
    assert policy.people() == {"employees": "id"}
    assert policy["departments"].get("personal", True)
    assert policy.release()["departments"].columns == ["id", "budget"]


def test_only_one_of_the_tables_that_join_keeps_its_quasi_identifiers(random):
    people, who = traits(random, 200), random.integers(0, 200, 900)
    policy = start(
        users={"id": ids(200), "email": emails(200)},
        profiles={"user_id": ids(200), **people},
        orders={"user_id": who + 1, "age": people["age"][who], "zip": people["zip"][who]},
    )
    out = policy.release()
    assert out["orders"].columns == ["user_id"]
    assert out["profiles"].group_by("age", "sex", "zip").len()["len"].min() >= 5


def visits_of(random, **keys):
    """Eight visits of each of 200 people, whose number is also given, as a measurement."""
    who = np.repeat(np.arange(200), 8)
    columns = {name: cells[who] for name, cells in (keys | traits(random, 200)).items()}
    others = {"doctor_id": random.integers(1, 40, 1600), "cost": who + 0.5}
    return {"visit_id": [f"V{number:05}" for number in range(1600)], **others, **columns}


@pytest.mark.parametrize("table", ["visits", "patients", "t"])
@pytest.mark.parametrize(
    "keys",
    [
        {"patient_id": ids(200)},
        {"patient_id": ids(200), "MRN": 500_000 + 7 * ids(200)},
        {"chart_ref": np.array([f"C-{number:05}" for number in range(200)])},
        {"email": emails(200)},
    ],
)
def test_in_a_flat_table_of_visits_k_counts_the_people_who_repeat(random, table, keys):
    policy = start(**{table: visits_of(random, **keys)})
    assert policy.people() == {table: next(iter(keys))}
    out = policy.release()[table]
    assert out.group_by("age", "sex", "zip").agg(pl.col("cost").n_unique())["cost"].min() >= 5
    assert "5 people" in promises()
    assert set(out.columns).isdisjoint(keys)


@pytest.mark.parametrize("columns", [["visit_id", "doctor_id"], ["visit_id"], []])
def test_without_a_persons_key_the_recipient_is_told_of_rows(random, columns):
    visits = visits_of(random)
    policy = start(visits={name: visits[name] for name in (*columns, "age", "sex", "cost")})
    assert policy["visits"]["unit"] == "row"
    policy.release()
    assert "5 rows" in promises()


@pytest.mark.parametrize("name", ["t", "patients"])
def test_a_numbered_row_is_no_person_where_birth_dates_repeat(random, name):
    born = np.datetime64("1950-01-01") + random.integers(0, 20_000, 200)
    visits = visits_of(random, birth_date=born)
    rows = {"id": ids(1600), **{each: visits[each] for each in ("birth_date", "sex", "zip")}}
    assert start(**{name: rows})[name]["person"] == "?"
    assert "undecided" in run("release", "p.toml", code=2)
    once = {column: cells[::8] for column, cells in rows.items()}
    assert start(**{name: once}).people() == {name: "id"}


def test_a_catalogue_keeps_its_labels_though_it_refers_to_people(random):
    policy = start(
        students={"id": ids(90), **traits(random, 90)},
        teachers={"id": ids(9), "email": emails(9)},
        courses={
            "id": ids(30),
            "title": [f"Algebra {number}" for number in range(30)],
            "teacher_id": random.integers(1, 10, 30),
        },
        marks={"student_id": [None, *map(int, ids(90))], "course_id": random.integers(1, 31, 91)},
    )
    assert policy["courses"].get("personal", True)
    assert "Rows without a person, which a release drops: 1." in policy.said
    assert policy.release()["courses"].columns == ["id", "title", "teacher_id"]


def test_numbers_that_span_keys_far_from_zero_are_dropped_so_that_the_gate_passes(random):
    among = {name: random.integers(1001, 1201, 600) for name in ("user_id", "followee_id", "value")}
    totals = random.integers(1101, 1108, 600)
    policy = start(users={"id": 1000 + ids(200)}, follows=among | {"total": totals})
    assert policy.release()["follows"].columns == ["user_id", "followee_id", "total"]


def test_tables_of_events_share_their_person_without_a_table_of_people(random):
    labs = {"patient_id": random.integers(1, 201, 500), "value": random.random(500)}
    policy = start(visits=visits_of(random, patient_id=ids(200)), labs=labs)
    assert policy.people() == {"visits": "patient_id", "labs": "patient_id"}
    out = policy.release()
    assert set(out["labs"]["patient_id"]) <= set(out["visits"]["patient_id"])


@pytest.mark.parametrize(
    "keys", [("sender_id", "recipient_id"), ("account_id", "card_ref"), ("wallet_id",)]
)
def test_where_it_cannot_tell_the_run_stops_and_the_candidates_are_listed(random, keys):
    columns = {key: random.integers(100_000, 100_200, 900) for key in keys}
    policy = start(transfers={"id": ids(900), **columns, **traits(random, 900)})
    [line] = re.findall(r'^person = "\?".*', policy.text, re.MULTILINE)
    assert all(key in line and key in policy.said for key in keys)
    assert "undecided" in run("release", "p.toml", code=2)
    Path("p.toml").write_text(policy.text.replace('"?"', f'"{keys[0]}"'))
    assert set(policy.release()["transfers"].columns).isdisjoint(keys)


def test_a_code_of_unknown_meaning_that_fixes_age_and_sex_is_a_candidate(random):
    policy = start(t=visits_of(random, c7=random.integers(10**7, 10**8, 200)))
    assert policy["t"]["person"] in ("?", "c7")


def test_two_kinds_of_people_with_an_equal_claim_are_left_to_the_user(random):
    policy = start(
        donors={"id": ids(50), **traits(random, 50)},
        patients={"id": ids(60), **traits(random, 60)},
        gifts={"donor_id": random.integers(1, 51, 99), "patient_id": random.integers(1, 61, 99)},
    )
    assert policy.people() == {"donors": "?", "patients": "?"}


@pytest.mark.parametrize("column", ["invited_by", "manager_id", "x"])
@pytest.mark.parametrize("spacing", [1, 97])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
@pytest.mark.slow
def test_no_column_keeps_the_values_of_a_replaced_key(random, column, spacing, dtype):
    members = ids(200) * spacing
    others = pl.Series(random.choice(members, 200)).scatter(np.arange(0, 200, 3), None)
    policy = start(
        "parquet",
        members={"id": members, column: others.cast(dtype), "plan": ["a", "b"] * 100},
        loans={"member_id": random.choice(members, 600), "qty": random.integers(1, 4, 600)},
    )
    out = policy.release()["members"]
    assert out.height == 200
    if dtype != pl.Float64 and (column != "x" or spacing > 1):
        assert policy["members"]["foreign_keys"] == {column: "members.id"}
        assert out[column].count() == others.count()
        assert set(out[column].drop_nulls()) <= set(out["id"])
    else:
        assert column not in out.columns


def test_a_table_alone_drops_its_references_and_needs_no_key(random):
    staff = {"id": ids(90), "manager_id": random.integers(1, 6, 90), "score": ids(90) % 80}
    policy = start(employees=staff)
    assert "[key]" not in policy.text
    assert policy.release()["employees"].columns == ["score"]


def spread(random, values, rows=1200):
    return random.choice(values, rows)


STATUSES = ["open", "closed", "waiting"] * 396
DROPPED = {
    "c1": lambda r: spread(r, r.integers(6_172_000_000, 6_179_999_999, 120)),
    "c2": lambda r: spread(r, r.integers(1_000_000, 899_999_999, 8)),
    "c3": lambda r: spread(r, r.integers(1000, 9999, 100)),
    "c4": lambda r: r.choice(90_000, 1200, replace=False),
    "c5": lambda r: spread(r, r.integers(10**8, 9 * 10**8, 300)).astype(float),
    "c6": lambda r: spread(r, [f"{n:04}" for n in r.integers(1, 900, 15)]),
    "c7": lambda r: spread(
        r, ["Тимур", "Глеб", "Яна", "Зоя", "Лев", "Ия", "Фёдор", "Нина", "Пётр"]
    ),
    "c8": lambda r: spread(
        r, [f"{a}{b}" for a in ("Oy", "Ch", "Nk") for b in ("elo", "ima", "uka")]
    ),
    "c9": lambda r: spread(r, r.integers(10_000, 99_999, 200)),
    "ชื่อ": lambda r: spread(r, ["สมชาย", "มาลี", "อนันต์"]),
    "seen_by": lambda r: spread(r, ["okafor", "lindqvist", "brandvold"]),
    "badge_no": lambda r: spread(r, ids(90)),
    "tax": lambda r: r.integers(1_000_000, 899_999_999, 1200),
    "status": lambda r: STATUSES + [f"rang her son on day {n}" for n in range(12)],
    "outcome": lambda r: [*STATUSES, *["open"] * 11, "okafor"],
    "amount": lambda r: [*map(str, r.integers(1, 99, 1199)), "ask Ms Okafor"],
    "qty": lambda r: [*r.integers(1, 99, 1199), 6_172_345_678],
    "medical_record_number": lambda r: r.integers(10**6, 10**7, 1200),
    "health_ref": lambda r: spread(r, r.integers(10**6, 10**7, 100)),
    "diagnosis_notes": lambda r: [f"asthma, worse since {n}" for n in range(1200)],
    "diagnosis": lambda r: (
        ["asthma", "flu"] * 599 + ["flu, says Ms Okafor", "flu like her boss Ted"]
    ),
    "loan": lambda r: [f"L{n}" for n in r.integers(10**6, 10**7, 1200)],
}
KEPT = {
    "k1": lambda r: spread(r, ["red", "green", "blue"]),
    "k2": lambda r: spread(r, ["Открыт", "Закрыт"]),
    "k3": lambda r: r.normal(0, 1, 1200),
    "k4": lambda r: r.integers(0, 101, 1200),
    "k5": lambda r: r.lognormal(7, 1, 1200).astype(int),
    "k6": lambda r: r.normal(3400, 500, 1200).astype(int),
    "k7": lambda r: [True] + [False] * 1199,
    "price_cents": lambda r: r.integers(100, 900_000, 1200),
    "salary": lambda r: r.integers(20_000, 99_000, 1200),
    "cost": lambda r: [*(f"${n:,.2f}" for n in r.uniform(1, 5000, 1199)), "NA"],
    "number_of_calls": lambda r: r.integers(0, 900, 1200),
    "category": lambda r: spread(
        r, [f"Garden tools {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVW"]
    ),
    "dx": lambda r: [
        f"{letter}{n}.9"
        for letter, n in zip(spread(r, list("EIJ")), ids(1200) % 89 + 10, strict=True)
    ],
    "illness": lambda r: ["asthma", "flu"] * 599 + ["gout", "acute bronchitis"],
}


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("name", DROPPED)
def test_what_is_not_known_to_be_harmless_is_dropped(random, name, form):
    policy = start(form, t={name: DROPPED[name](random), "n": [1, 2] * 600})
    assert policy["t"]["columns"] == {name: "drop", "n": "keep"}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_measurements_and_common_categories_are_released(random, form):
    policy = start(form, t={name: make(random) for name, make in KEPT.items()})
    assert policy.release()["t"].columns == list(KEPT)


def test_a_doubtful_column_is_named_in_the_policy_and_on_the_console_and_no_cell_is(random):
    policy = start(t={"status": DROPPED["status"](random), "n": [1, 2] * 600})
    assert re.search(r'status += "drop" +# Not known to be harmless', policy.text)
    assert "Dropped, as not known to be harmless: 'status'." in policy.said
    assert "rang her" not in policy.text + policy.said


def test_a_value_is_common_only_if_several_people_have_it_however_they_are_linked(shop):
    user = shop["orders"]["user_id"] = np.repeat(ids(300), 3)
    order = shop["order_items"]["order_id"] = np.resize(ids(900), 2000)
    shop["order_items"]["wrap"] = np.where(user[order - 1] <= 2, "for my wife", "plain")
    shop["order_items"]["box"] = np.where(user[order - 1] <= 5, "large box", "plain")
    columns = start(**shop)["order_items"]["columns"]
    assert (columns["wrap"], columns["box"]) == ("drop", "keep")


@pytest.mark.slow
def test_a_rare_cell_beyond_the_sample_of_a_large_table_is_found(shop, little_memory, monkeypatch):
    monkeypatch.setattr(read, "SCANNED", 100)
    unseen = np.flatnonzero(~sampled_rows(2000, 100))[0]
    for column, usual in (("wrap", "plain"), ("total", "12.5")):
        shop["order_items"][column] = pl.Series([usual] * 2000).scatter(unseen, "for Ms Okafor")
    for name, columns in shop.items():
        Path(name).mkdir()
        for number, rows in enumerate(pl.DataFrame(columns).iter_slices(700)):
            rows.write_parquet(f"{name}/{number}.parquet")
    policy = scan(*shop)
    assert "2,000 rows, judged by 100" in policy.said
    assert policy.release()["order_items"].columns == ["order_id", "product_id", "quantity"]


def test_tokens_come_with_a_pin_so_that_later_releases_keep_their_levels(random):
    people = pl.DataFrame({"patient_id": ids(3000), **traits(random, 3000)})
    first = start(patients=people[:1500], visits={"patient_id": ids(1500).repeat(2)}).release()
    people.write_csv("patients.csv")
    run("release", "p.toml")
    later = pl.read_csv("release/patients.csv", infer_schema=False)
    both = first["patients"].join(later, on="patient_id")
    assert both.height > 1400
    assert all((both[name] == both[f"{name}_right"]).all() for name in ("age", "sex", "zip"))


@pytest.mark.parametrize("has_key", [True, False])
def test_the_printed_commands_lead_to_a_release(shop, monkeypatch, has_key):
    if not has_key:
        monkeypatch.delenv("TIRAI_KEY")
    policy = start(**shop)
    line = f'fingerprint = "{tirai.fingerprint(KEY)}"'
    assert (line in policy.text, "export TIRAI_KEY=" in policy.said) == (has_key, not has_key)
    monkeypatch.setenv("TIRAI_KEY", KEY.hex())
    printed = re.findall(r"^  tirai (.*)", policy.said, re.MULTILINE)
    commands = [shlex.split(each, comments=True) for each in printed]
    if not has_key:
        run(*commands.pop(0))
        assert line in Path("p.toml").read_text()
    assert ["Dry run" in run(*each) for each in commands] == [True, False]
    assert Path("release/users.csv").exists()


@pytest.mark.parametrize("seed", range(6))
def test_something_is_left_of_the_birth_dates_of_a_hundred_people(seed):
    random = np.random.default_rng(seed)
    people = {
        "birth_date": np.datetime64("1936-01-01") + random.integers(0, 31_500, 100),
        "gender": random.choice(["F", "M"], 100),
        "race": random.choice(["white", "black", "asian"], 100),
        "marital_status": random.choice(["married", "single"], 100),
    }
    assert start(people=people).release()["people"]["birth_date"].n_unique() >= 4


def test_columns_are_judged_as_the_options_spell_them_and_keys_as_they_are_written(random):
    keys = [f"{100 + number}.500.{number:03}" for number in range(100)]
    days = [f"{1 + number % 28:02}/03/{1950 + number % 50}" for number in range(100)]
    amounts = [f"1.{number:03},50" for number in range(300)]
    pl.DataFrame({"id": keys, "dob": days}).write_csv("clients.csv")
    pl.DataFrame({"client_id": keys * 3, "x": amounts, "day": days * 3}).write_csv("bills.csv")
    options = "--decimal", ",", "--thousands", ".", "--date-format", "%d/%m/%Y"
    out = scan("clients.csv", "bills.csv", *options).release()
    assert set(out["bills"]["x"]) == set(amounts)
    assert set(out["bills"]["client_id"]) == set(out["clients"]["id"])
    assert out["clients"]["dob"].n_unique() > 4

    assert scan("clients.csv", "bills.csv").release()["clients"]["dob"].n_unique() > 4
    unclear = [f"0{1 + number % 9}{day[2:]}" for number, day in enumerate(days)]
    pl.DataFrame({"id": keys, "dob": unclear}).write_csv("clients.csv")
    policy = scan("clients.csv", "bills.csv")
    assert re.search(r'dob += "drop".*--date-format', policy.text)
    assert "'dob'" in policy.said


@pytest.mark.slow
def test_a_table_of_any_type_or_size_gives_a_policy_that_loads(four_values):
    columns = {
        "id": four_values,
        "user_id": four_values,
        "x": four_values.reverse(),
        "n": [1.5] * 4,
    }
    for rows in (4, 1):
        table = pl.DataFrame(columns).head(rows)
        assert start("parquet", users=table, orders=table).release()["users"].height
    assert "drops them all" in start("parquet", t=table.clear()).said


def test_the_clinic_keeps_its_codes_and_costs_and_loses_its_identifiers(real):
    policy = scan(*sorted(real("clinic").glob("*.csv")))
    assert policy.people() == {"patients": "Id", "encounters": "PATIENT", "conditions": "PATIENT"}
    keys = {"PATIENT": "patients.Id", "ENCOUNTER": "encounters.Id"}
    assert policy["conditions"]["foreign_keys"] == keys
    out = policy.release()
    assert {"CODE", "DESCRIPTION", "START"} <= set(out["conditions"].columns)
    assert {"ENCOUNTERCLASS", "REASONCODE", "TOTAL_CLAIM_COST"} <= set(out["encounters"].columns)
    assert out["patients"]["BIRTHDATE"].n_unique() >= 4
    released = "".join(file.read_text() for file in Path("release").iterdir())
    source = pl.read_csv(real("clinic/patients.csv"), infer_schema=False)
    secrets = source.select("Id", "SSN", "LAST", "ADDRESS", "BIRTHDATE").unpivot()["value"]
    assert not any(secret in released for secret in secrets)
    assert scan(real("clinic/encounters.csv")).people() == {"encounters": "PATIENT"}


def test_adult_keeps_its_traits_and_measurements(real):
    out = scan(real("adult.parquet")).release()["adult"]
    for name in ("age", "sex", "race", "education", "occupation", "hours-per-week", "income"):
        assert out[name].n_unique() > 1


def test_players_and_households_are_followed_by_their_keys(real):
    players = scan(*(real(f"baseball/{name}.parquet") for name in ("salaries", "players")))
    assert players.people() == {"players": "playerID", "salaries": "playerID"}
    assert players.release()["salaries"].width == 5
    homes = scan(*sorted(real("households").glob("*.parquet")))
    assert homes.people() == {"households": "hhID", "persons": "hhID"}
    assert {"PAge", "PGender", "PEmp"} <= set(homes.release()["persons"].columns)


def test_small_numbers_that_fix_age_and_sex_are_a_candidate(random):
    people = {"who": ids(300), **traits(random, 300)}
    policy = start(t={name: np.repeat(cells, 6) for name, cells in people.items()})
    assert policy.people() == {"t": "?"}
    assert "It may be 'who'" in policy.said


@pytest.mark.parametrize("name", ["tax_file", "num_dossier", "pay_slip"])
def test_codes_of_one_length_are_dropped_though_their_heading_mentions_a_measure(random, name):
    numbers = random.integers(10**5, 10**6, (2, 400))
    columns = start(t={name: numbers[0], "salary_gross": numbers[1]})["t"]["columns"]
    assert columns[name] == "drop"
    assert columns["salary_gross"] != "drop"


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_keys_that_an_export_made_floats_give_no_tokens_that_join_to_nobody(shop, form):
    orders = shop["orders"] | {"user_id": shop["orders"]["user_id"].astype(float)}
    policy = start(form, users=shop["users"], orders=orders)
    assert "Cannot link 'user_id'" in policy.said
    assert "user_id" not in policy.release()["orders"].columns
    assert "dropped from" not in promises()
