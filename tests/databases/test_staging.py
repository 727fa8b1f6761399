"""Staging copies from the two commands, judged by SQL and by searches of the tests' own."""

import csv
import datetime as dt
import json
import re
import runpy
import sys
import tomllib
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._engine import sizes
from tirai.cli import main
from tirai.release._steps.redaction import FILLER

pytestmark = pytest.mark.slow

SHOP = runpy.run_path(Path(__file__).parents[2] / "examples/release/make_shop.py")
ROWS = SHOP["rows"](150)
POLICY = Path("policy.toml")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIRAI_KEY", bytes(range(32)).hex())


def command(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def scan(engine, source, *flags):
    target = engine.create()
    command(
        "scan", source, "--preset", "staging", "--to", target, "-o", POLICY, "--no-model", *flags
    )
    return target


def stage(engine, source, *flags):
    target = scan(engine, source, *flags)
    command("release", POLICY)
    return target


def edit(pattern, new):
    text, count = re.subn(f"(?m){pattern}", new, POLICY.read_text(), count=1)
    assert count
    POLICY.write_text(text)


def actions(table):
    columns = tomllib.loads(POLICY.read_text())["tables"][table]["columns"]
    return {name: each if isinstance(each, str) else each["as"] for name, each in columns.items()}


def inserts(table, rows):
    def spelled(cell):
        return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"

    return f"INSERT INTO {table} VALUES " + ",".join(f"({','.join(map(spelled, r))})" for r in rows)


def shop(engine):
    name = getattr(engine, "name", "postgresql")
    types = (
        ("serial PRIMARY KEY", "jsonb") if name == "postgresql" else ("integer PRIMARY KEY", "json")
    )
    statements = [SHOP["SCHEMA"].format(serial=types[0], json=types[1])]
    for table, rows in ROWS.items():
        # DuckDB looks for a row's parent only among those of earlier statements.
        batches = [[row] for row in rows] if (name, table) == ("duckdb", "users") else [rows]
        statements += (inserts(table, batch) for batch in batches)
    return engine.create(f"BEGIN; {';'.join(statements)}; COMMIT")


def everything(engine, url, tables):
    return "\n".join(
        str(row) for name in tables for row in engine.run(url, f"SELECT * FROM {name}")
    )


def days(cell):
    return dt.datetime.fromisoformat(str(cell)).replace(tzinfo=None)


def test_a_shop_is_copied_by_an_unedited_policy(engine):
    source = shop(engine)
    target = stage(engine, source)

    for query in (
        "SELECT * FROM sales ORDER BY name",
        "SELECT * FROM products ORDER BY id",
        "SELECT country, status, count(*), sum(quantity) FROM users JOIN orders ON user_id = "
        "users.id JOIN items ON order_id = orders.id GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT count(*) FROM users a JOIN users b ON a.referred_by = b.id",
        "SELECT count(*), count(DISTINCT user_id) FROM notes JOIN orders ON order_id = orders.id",
    ):
        assert engine.run(target, query) == engine.run(source, query)

    text = everything(engine, target, ROWS).lower()
    digits = re.sub(r"[ ().-]", "", text)
    for _, email, _, phone, password, _, _, _, _, unknown, _ in ROWS["users"]:
        assert not any(each.lower() in text for each in (email, password, unknown))
        assert phone.replace("-", "") not in digits
    users = engine.run(target, "SELECT id, email, settings FROM users")
    assert {id for id, _, _ in users} != {row[0] for row in ROWS["users"]}
    assert all(re.fullmatch(r"[\w.]+@example\.\w+", email) for _, email, _ in users)
    settings = [each if isinstance(each, dict) else json.loads(each) for _, _, each in users]
    assert {each["theme"] for each in settings} == {"dark", "light"}
    assert {each["backup_email"] for each in settings} == {"redacted"}

    # A time of day is kept, and here tells a person.
    dates = (
        "SELECT created_at, birth_date, placed_at, written_at FROM users LEFT JOIN orders ON "
        "user_id = users.id LEFT JOIN notes ON order_id = orders.id"
    )
    before, after = (
        {
            (days(row[0]).time(), row[2] and days(row[2]).time()): [days(c) for c in row if c]
            for row in engine.run(url, dates)
        }
        for url in (source, target)
    )
    offsets = [{a - b for a, b in zip(after[who], before[who], strict=True)} for who in before]
    assert all(len(each) == 1 and -365 <= min(each).days < 0 for each in offsets)
    assert len(set().union(*offsets)) > 100

    report = json.loads(next(Path().glob("*-approval.json")).read_text())
    traits = engine.run(target, "SELECT country, birth_date FROM users")
    traits = [(country, days(born).year) for country, born in traits]
    uniques = sum(traits.count(each) == 1 for each in traits)
    assert f"In users, {uniques} of 150 people" in report["risk_left"][0]
    if getattr(engine, "name", "") != "duckdb":
        columns = "user_id, status, shipping_address, placed_at"
        engine.run(
            target,
            f"INSERT INTO orders ({columns}) SELECT {columns} FROM orders WHERE status = 'new'",
        )


def test_small_batches_and_joins_on_disk_give_the_same_rows(sqlite, monkeypatch):
    target = stage(sqlite, shop(sqlite))
    whole = sorted(everything(sqlite, target, ROWS).splitlines())
    monkeypatch.setattr(sizes, "HELD", 2**12)
    monkeypatch.setattr(sizes, "PART", 2**16)
    command("release", POLICY)
    assert sorted(everything(sqlite, target, ROWS).splitlines()) == whole


@pytest.mark.parametrize(
    ("change", "named"),
    [("ALTER TABLE users ADD ssn text", "'ssn'"), ("CREATE TABLE cards (pan text)", "'cards'")],
)
def test_what_is_new_in_the_source_stops_the_run(sqlite, change, named):
    target = stage(sqlite, source := shop(sqlite))
    before = everything(sqlite, target, ROWS)
    sqlite.run(source, change)
    assert named in command("release", POLICY, code=2)
    assert everything(sqlite, target, ROWS) == before


def test_the_gate_leaves_the_target_as_it_was(sqlite):
    target = stage(sqlite, source := shop(sqlite))
    before, written = everything(sqlite, target, ROWS), POLICY.read_text()
    _, email, _, phone, *_ = ROWS["users"][7]
    for column, finding in (("full_name", "names"), ("body", "of the source")):
        edit(f"^{column} .*", f'{column} = "keep"')
        assert finding in command("release", POLICY, code=4)
        POLICY.write_text(written)
    # No recognizer takes bare digits in a product's name for a phone.
    sqlite.run(source, f"UPDATE products SET name = 'Lot {phone.replace('-', '')}' WHERE id = 1")
    said = command("release", POLICY, code=4)
    assert "'name' holds an e-mail address, phone" in said
    assert phone[-4:] not in said
    sqlite.run(source, f"CREATE VIEW ours AS SELECT id FROM users WHERE email = '{email}'")
    assert "ours" in command("release", POLICY, code=4)
    assert everything(sqlite, target, ROWS) == before


def test_redacted_notes_lose_their_persons_name_and_keep_the_rest(sqlite):
    target = scan(sqlite, shop(sqlite))
    edit("^body .*", 'body = "redact"')
    edit("^shift =", "redact = { model = false }\nshift =")
    report = tirai.release.run(POLICY).recipient.data
    bodies = {body for (body,) in sqlite.run(target, "SELECT body FROM notes")}
    assert bodies == {"<NAME> wants it left at the door. Call <PHONE> or write to <EMAIL>."}
    assert any("Redaction is no guarantee" in each for each in report["not_guaranteed"])


def test_a_message_loses_the_names_of_both_parties(sqlite):
    sql = """
        CREATE TABLE users (id integer PRIMARY KEY, first_name text, boss integer REFERENCES users);
        CREATE TABLE chats (id integer PRIMARY KEY, sender_id integer NOT NULL REFERENCES users,
            recipient_id integer REFERENCES users);
        CREATE TABLE messages (id integer PRIMARY KEY, user_id integer NOT NULL REFERENCES users,
            chat_id integer REFERENCES chats, body text);
        INSERT INTO users VALUES (1, 'Zorvik', 2), (2, 'Quenby', NULL), (3, 'Xandor', 1);
        INSERT INTO chats VALUES (1, 1, 2), (2, 3, NULL);
        INSERT INTO messages VALUES (1, 1, 1, 'Hi Quenby, it is Zorvik'),
            (2, 2, 1, 'Hi Zorvik, it is Quenby'), (3, 3, NULL, 'Hi Xandor, it is Xandor')"""
    target = scan(sqlite, sqlite.create(sql))
    edit("^body .*", 'body = "redact"')
    edit("^shift =", "redact = { model = false }\nshift =")
    command("release", POLICY)
    assert sqlite.run(target, "SELECT body FROM messages") == [("Hi <NAME>, it is <NAME>",)] * 3


def test_placeholder_phones_do_not_fail_the_gate(postgres):
    sql = """CREATE TABLE users (id serial PRIMARY KEY, phone text, otp_secret text);
        INSERT INTO users VALUES (0, '2147483647', '8231907745'),
            (1, '000-000-0000', '1193047782')"""
    target = stage(postgres, postgres.create(sql))
    assert postgres.run(target, "SELECT DISTINCT otp_secret FROM users") == [("0" * 10,)]


def test_without_the_text_extra_free_text_is_replaced_whole(sqlite, monkeypatch):
    target = scan(sqlite, shop(sqlite))
    edit("^body .*", 'body = "redact"')
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    command("release", POLICY)
    [(body,)] = sqlite.run(target, "SELECT DISTINCT body FROM notes")
    assert body.startswith("Lorem ipsum")


FRIENDS = """
CREATE TABLE staff (id integer PRIMARY KEY, email text NOT NULL, boss_id integer REFERENCES staff);
CREATE TABLE users (id integer PRIMARY KEY, email text NOT NULL UNIQUE, score integer NOT NULL,
    agent_id integer NOT NULL REFERENCES staff, invited_by integer REFERENCES users,
    last_message_id integer REFERENCES messages);
CREATE TABLE messages (id integer PRIMARY KEY, sender_id integer NOT NULL REFERENCES users,
    recipient_id integer NOT NULL REFERENCES users, score integer NOT NULL, sent_at date NOT NULL);
CREATE TABLE consent (person integer, purpose text, status text, time date);
"""


def friends(sqlite):
    """Each user's score tells them, and each sends one message with that score."""
    people = range(1, 201)
    staff = [(n, f"s{n}@firm.example", n - 1 or None) for n in range(1, 6)]
    users = [(n, f"u{n}@mail.example", 7 * n, 1 + n % 5, n // 2 or None, n) for n in people]
    messages = [(n, n, 1 + n * 37 % 200, 7 * n, f"{2019 + n % 6}-06-01") for n in people]
    consent = [(n, "staging", "granted", "2020-01-01") for n in people if n % 10]
    tables = {"staff": staff, "users": users, "messages": messages, "consent": consent}
    return sqlite.create(FRIENDS + ";".join(inserts(*each) for each in tables.items()))


def scores(sqlite, url, table):
    return {score // 7 for (score,) in sqlite.run(url, f"SELECT score FROM {table}")}


def test_a_share_has_all_that_its_rows_need_and_no_more(sqlite):
    target = stage(sqlite, friends(sqlite), "--share", "0.2")
    senders = scores(sqlite, target, "messages")
    assert 20 < len(senders) < 60
    assert scores(sqlite, target, "users") == senders | {1 + n * 37 % 200 for n in senders}
    assert sqlite.run(target, "PRAGMA foreign_key_check") == []
    assert sqlite.run(target, "SELECT count(*) FROM staff") == [(5,)]


def test_whoever_has_not_consented_is_not_brought_back_by_a_reference(sqlite):
    target = scan(sqlite, friends(sqlite))
    edit(
        r"^\[tables.messages\]",
        '[tables.messages]\nretention = { column = "sent_at", since = 2020-01-01 }',
    )
    POLICY.write_text(POLICY.read_text() + "\n[consent]\n")
    command("release", POLICY)
    agreed = {n for n in range(1, 201) if n % 10}
    assert scores(sqlite, target, "users") == agreed
    assert scores(sqlite, target, "messages") == {
        n for n in agreed if 1 + n * 37 % 200 in agreed and n % 6
    }
    assert sqlite.run(target, "PRAGMA foreign_key_check") == []


def test_an_awkward_schema_runs_unedited(postgres):
    source = postgres.create(Path(__file__).with_name("awkward.sql").read_text())
    target = stage(postgres, source)
    for query in (
        "SELECT * FROM schema_migrations ORDER BY 1",
        "SELECT * FROM countries ORDER BY 1",
        """SELECT country, tags, mood, extra->>'plan', valid_to = 'infinity', count(*)
            FROM "Customers" GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 5""",
        """SELECT count(*) FROM bookings JOIN "Customers" ON customer_id = "Id"
            JOIN rooms ON room_id = rooms.id""",
        """SELECT count(rooms.id), count(bookings.id) FROM comments
            LEFT JOIN rooms ON subject_type = 'Room' AND subject_id = rooms.id
            LEFT JOIN bookings ON subject_type = 'Booking' AND subject_id = bookings.id""",
        """SELECT a.country, b.country, c.country, count(*)
            FROM "Customers" a JOIN "Customers" b ON b."Id" = a.friend_ids[1]
            JOIN "Customers" c ON c."Id" = a.paid_by GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
        "SELECT DISTINCT paid_at - due FROM refunds JOIN invoices USING (number)",
        """SELECT sum(at::date - issued) FROM events JOIN "Customers" ON customer_id = "Id"
            JOIN invoices ON customer_email = email""",
    ):
        assert postgres.run(target, query) == postgres.run(source, query)
    names = ['"Customers"', "invoices", "comments", "settings", '"sign-ups; old"']
    text = str([postgres.run(target, f"SELECT t::text FROM {name} t") for name in names])
    assert not re.search(r"(?i)canary|52\.1234|10\.1\.2\.|321-45-1[01]|\+14155550[01]", text)
    assert {actions("Customers")[name] for name in ("zq", "lo", "hi")} <= {"overwrite", "fake"}


def test_nothing_personal_or_secret_is_kept_for_looking_like_a_look_up_table(sqlite):
    people = [(n, f"Ann{c}", f"Canar{c}", f"canary{n}", f"+1 415 867 53{n:02}") for n, c in
              enumerate("abcdefghij", 1)]  # fmt: skip
    people.append((11, "Super", "Admin", "admin1", None))
    leaking = {
        "immigration_cases (id, applicant_name)": ["Zoe Canaryville"],
        "data_migrations (id, old_password)": ["canary"],
        "teams (id, name)": ["Sales", "Anna Canara's team"],
        "tags (id, name)": ["urgent", "ask canary3"],
        "departments (id, head)": ["Canaryville"],
        "coupons (id, note)": ["For Mrs Canaryville"],
        "active_storage_blobs (id, key)": ["canary"],
        "api_keys (id, key)": ["canary"],
        "invite_codes (id, code)": ["CANARY"],
        "settings (id, value)": ["Shop", "Canary&3xyz"],
        "stores (id, url)": ["https://hooks.example.com/canary7Gh2kLq9Zx4Vb8Nm"],
    }
    kept = {
        "roles (id, name)": ["Super Admin", "admin1"],
        "categories (id, name)": ["Garden tools", "Gold"],
        "schema_migrations (id, version)": ["20230311122353"],
    }
    sql = ["CREATE TABLE users (id integer PRIMARY KEY, first_name, last_name, username, phone)"]
    sql += [inserts("users", people), "CREATE TABLE tiers (id integer PRIMARY KEY, x integer)"]
    sql.append(inserts("tiers", [(1, 4158675301)]))
    for table, cells in (leaking | kept).items():
        sql.append(f"CREATE TABLE {table.replace('(id,', '(id integer PRIMARY KEY,')}")
        sql.append(inserts(table.split()[0], enumerate(cells, 1)))
    target = stage(sqlite, sqlite.create(";".join(sql)))
    text = everything(sqlite, target, ["tiers", *(table.split()[0] for table in leaking)])
    assert not re.search("(?i)canar|8675301", text)
    for table, cells in kept.items():
        assert sqlite.run(target, f"SELECT * FROM {table.split()[0]}") == [*enumerate(cells, 1)]


def test_labels_that_are_surnames_somewhere_are_kept_and_people_are_not(sqlite):
    kept = {
        "languages": ["English", "French", "German", "Welsh"],
        "shades": ["Green", "Brown", "White", "Black", "Gray"],
        "speeds": ["Next Day", "Same Day", "Two Day", "Standard Ground"],
        "brands": ["Ford", "Honda", "Ferrari", "Porsche", "Tesla"],
    }
    people = {
        "crew": ["Green", "Brown", "Jensen", "Kowalczyk", "Hill"],
        "models": ["Ingrid", "Bjorn", "Svetlana", "Giorgio", "Rose"],
        "roles": ["John Smith", "Mary Jones", "Ana Silva"],
    }
    sql = (
        f"CREATE TABLE {table} (id integer PRIMARY KEY, name); {inserts(table, enumerate(names))}"
        for table, names in (kept | people).items()
    )
    target = stage(sqlite, sqlite.create(";".join(sql)))
    for table, names in kept.items():
        assert sqlite.run(target, f"SELECT * FROM {table}") == [*enumerate(names)]
    assert {actions(table)["name"] for table in people} == {"fake"}


def named_after_people(engine):
    surnames = "Okafor Zorvik-Quenby Green Active May Jordan Pending Shipped Tools Lee Crohn Xandor"
    surnames += " Costa Cade"
    people = [(n, "Amara", name, "Crohn disease") for n, name in enumerate(surnames.split() * 5)]
    labels = ["Green", "Active", "May", "Jordan", "pending", "Shipped", "Garden tools", "Leeds"]
    labels += ["Costa Rica", "3f0a-cade", "x9lee4z"]
    wards = ["Okafor ward", "quenby_wing", "LEE", "Ökafor Süd", *labels]
    source = engine.create(f"""
        CREATE TABLE customers (id integer PRIMARY KEY, first_name text, last_name text,
            diagnosis text);
        CREATE TABLE statuses (id integer PRIMARY KEY, name text,
            kind text CHECK (kind IN ('Xandor', 'other')));
        CREATE TABLE wards (name varchar(12) PRIMARY KEY);
        CREATE TABLE stays (customer_id integer REFERENCES customers, ward text REFERENCES wards);
        {inserts("customers", people)}; {inserts("wards", zip(wards))};
        {inserts("statuses", ((n, label, "Xandor") for n, label in enumerate(labels)))};
        {inserts("stays", enumerate(wards))}""")
    return source, set(labels)


def test_a_label_with_a_surname_is_scrambled_and_everyday_words_stay(engine):
    source, labels = named_after_people(engine)
    target = stage(engine, source)
    assert not re.search(r"(?i)okafor|quenby|'lee'", everything(engine, target, ["wards", "stays"]))
    wards = {
        name for (name,) in engine.run(target, "SELECT name FROM wards, stays WHERE ward = name")
    }
    assert sorted(map(len, wards - labels)) == [3, 10, 11, 11]
    assert labels < wards
    for query in ("SELECT * FROM statuses ORDER BY id", "SELECT diagnosis FROM customers"):
        assert engine.run(target, query) == engine.run(source, query)


@pytest.mark.parametrize(
    ("label", "kind"),
    [("Zorvik's", "name"), ("Amara Green", "name"), ("sk_7Gh2kLq9Zx4Vb8Nm3Pw6Rt", "secret")],
)
def test_the_gate_finds_a_name_or_secret_that_is_newer_than_the_policy(sqlite, label, kind):
    source, _ = named_after_people(sqlite)
    target = scan(sqlite, source)
    sqlite.run(source, inserts("statuses", [(99, label, "other")]))
    said = command("release", POLICY, code=4)
    assert "statuses: 'name' holds" in said
    assert label not in said
    edit(
        '^name *= ("keep"|{ as = "keep", kind = "other" })',
        f'name = {{ as = "keep", allow = ["{kind}"] }}',
    )
    command("release", POLICY)
    assert (label,) in sqlite.run(target, "SELECT name FROM statuses")


def test_json_with_a_surname_is_not_scrambled_and_not_let_through(sqlite):
    source, _ = named_after_people(sqlite)
    cells = (json.dumps({"on": True, "by": by}) for by in ("Zorvik", "us", "them"))
    sqlite.run(source, "CREATE TABLE plans (id integer PRIMARY KEY, features json)")
    sqlite.run(source, inserts("plans", enumerate(cells)))
    target = stage(sqlite, source)
    made = [json.loads(cell) for (cell,) in sqlite.run(target, "SELECT features FROM plans")]
    assert len(made) == 3
    assert "Zorvik" not in str(made)
    edit("^features .*", 'features = { as = "keep", scramble_names = true }')
    assert "'features' holds a surname" in command("release", POLICY, code=4)


def test_unique_json_stays_unique_and_keeps_its_outer_form(engine):
    cells = [{"email": "a@canary.example"}, {"email": "b@canary.example"}, [1], [2], 3, 4]
    rows = [(n, json.dumps(cell), json.dumps({"n": n})) for n, cell in enumerate(cells)]
    kind = "json" if hasattr(engine, "name") else "jsonb"
    table = f"users (id integer PRIMARY KEY, data {kind} NOT NULL UNIQUE, more text UNIQUE)"
    target = stage(engine, engine.create(f"CREATE TABLE {table}; {inserts('users', rows)}"))
    made = engine.run(target, "SELECT CAST(data AS text), more FROM users")
    assert "canary" not in str(made)
    forms = sorted((type(json.loads(a)).__name__, type(json.loads(b))) for a, b in made)
    assert forms == [(form, dict) for form in ("dict", "dict", "list", "list", "str", "str")]


def test_unique_columns_of_rarer_types_stay_unique(postgres):
    sql = """CREATE TABLE users (id serial PRIMARY KEY, a macaddr NOT NULL UNIQUE,
            b integer[] NOT NULL UNIQUE, c text[] NOT NULL UNIQUE);
        INSERT INTO users VALUES (1, '08:00:2b:01:02:03', '{71234}', '{canary}'),
            (2, '08:00:2b:01:02:04', '{71234, 9}', '{canary, b}')"""
    target = stage(postgres, postgres.create(sql))
    assert not re.search("08:00:2b|71234|canary", everything(postgres, target, ["users"]))


@pytest.mark.parametrize("has_model", [True, False])
def test_a_redacted_column_of_json_stays_json(duck, monkeypatch, has_model):
    cells = ["4111111111111111", "-4012888888881881.5", "7"]
    table = "CREATE TABLE users (id integer PRIMARY KEY, data json);"
    target = scan(duck, duck.create(table + inserts("users", enumerate(cells))))
    edit("^data .*", 'data = "redact"')
    if has_model:
        edit("^shift =", "redact = { model = false }\nshift =")
    else:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    command("release", POLICY)
    made = {json.loads(cell) for (cell,) in duck.run(target, "SELECT data FROM users")}
    assert made == ({"<CARD>", "-<CARD>.5", 7} if has_model else {FILLER})


def polymorphic(sqlite):
    """The score of each row tells its user. The last three comments are nobody's that is known."""
    people = range(1, 101)
    types = {"User": 0, r"App\Models\Order": 100, "product": 200}
    comments = [(at + n, name, n, 7 * n) for name, at in types.items() for n in people]
    tables = {
        "users": [(n, f"u{n}@mail.example", 7 * n) for n in people],
        "shop_orders": [(n, n) for n in people],
        "products": [(n, f"Lot {n}") for n in people],
        "comments": [*comments, (301, "Admin", 1, 7), (302, "User", 999, 7), (303, None, 3, 7)],
        "attachments": [(n, n, 7 * n) for n in people],
        "consent": [(n, "staging", "granted", "2020-01-01") for n in people if n % 3],
    }
    schema = """
        CREATE TABLE users (id integer PRIMARY KEY, email text, score integer);
        CREATE TABLE shop_orders (id integer PRIMARY KEY, user_id integer REFERENCES users);
        CREATE TABLE products (id integer PRIMARY KEY, name text);
        CREATE TABLE comments (id integer PRIMARY KEY, subject_type text, subject_id integer,
            score integer);
        CREATE TABLE attachments (id integer PRIMARY KEY,
            comment_id integer NOT NULL REFERENCES comments, score integer);
        CREATE TABLE consent (person integer, purpose text, status text, time date);"""
    return sqlite.create(schema + ";".join(inserts(*each) for each in tables.items()))


@pytest.mark.parametrize("by", ["share", "consent"])
def test_a_row_with_a_polymorphic_key_goes_with_the_row_that_it_refers_to(sqlite, by):
    target = scan(sqlite, polymorphic(sqlite), *["--share", "0.3"] * (by == "share"))
    POLICY.write_text(POLICY.read_text() + "\n[consent]\n" * (by == "consent"))
    command("release", POLICY)
    taken = scores(sqlite, target, "users")
    assert 15 < len(taken) < 70
    assert scores(sqlite, target, "attachments") == taken
    for name, parent, expected in (
        ("User", "users", taken),
        ("%Order", "shop_orders", taken),
        ("product", "products", set(range(1, 101))),
    ):
        joined = f"comments JOIN (SELECT id FROM {parent}) p ON subject_id = p.id"
        assert scores(sqlite, target, f"{joined} WHERE subject_type LIKE '{name}'") == expected
    assert sqlite.run(target, "SELECT count(*) FROM comments") == [(100 + 2 * len(taken),)]


def test_a_row_with_a_polymorphic_key_expires_with_the_row_that_it_refers_to(sqlite):
    source = polymorphic(sqlite)
    sqlite.run(source, "ALTER TABLE users ADD seen_at date")
    sqlite.run(source, "UPDATE users SET seen_at = iif(id > 40, '2024-01-01', '2010-01-01')")
    target = scan(sqlite, source)
    edit('^person = "id"', 'person = "id"\nretention = { column = "seen_at", since = 2020-01-01 }')
    command("release", POLICY)
    for rows in ("users", "attachments", "comments WHERE subject_type LIKE '%Order'"):
        assert scores(sqlite, target, rows) == set(range(41, 101))
    # Those of users, orders and products, and the three that refer to no known row.
    assert sqlite.run(target, "SELECT count(*) FROM comments") == [(60 + 60 + 100 + 3,)]


def test_a_national_id_that_is_a_key_becomes_nobody_elses(sqlite):
    """The source has the very numbers to which a permutation would take its others."""
    first = pl.DataFrame({"n": range(321_450_001, 321_450_041)})
    numbers = set(first["n"])
    for domain in ("patients", "keys", "staging"):
        numbers |= set(tirai.fake(first, {"n": "key"}, key=bytes(range(32)), domain=domain)["n"])
    source = sqlite.create(
        "CREATE TABLE patients (ssn integer PRIMARY KEY);"
        "CREATE TABLE visits (ssn integer REFERENCES patients, net real, gross real);"
        f"{inserts('patients', zip(numbers))}; INSERT INTO visits SELECT ssn, 4, 5 FROM patients"
    )
    target = stage(sqlite, source)
    rows = sqlite.run(target, "SELECT ssn, net, gross FROM patients JOIN visits USING (ssn)")
    assert len({row[0] for row in rows} - numbers) == len(numbers)
    assert {row[1:] for row in rows} == {(4, 5)}


def test_unique_binary_tokens_are_replaced(sqlite):
    sql = """CREATE TABLE users (id blob PRIMARY KEY, token blob NOT NULL UNIQUE,
        x blob NOT NULL UNIQUE, referred_by blob REFERENCES users);
        INSERT INTO users VALUES (x'ff01', x'fe01', x'fd01', NULL),
            (x'ff02', x'fe02', x'fd02', x'ff01')"""
    target = stage(sqlite, sqlite.create(sql))
    [row] = sqlite.run(
        target, "SELECT a.id, a.token, a.x FROM users a JOIN users b ON a.referred_by = b.id"
    )
    assert all(isinstance(cell, bytes) and len(cell) > 2 for cell in row)


def test_cells_of_another_type_than_their_column_are_not_kept(sqlite):
    table = "CREATE TABLE users (id integer PRIMARY KEY, score integer, ok bool, seen datetime);"
    rows = [(n, n % 9, n % 2, 1_700_000_000 + 999 * n) for n in range(1, 60)]
    rows.append((60, "Canary", "Canary", None))
    target = stage(sqlite, sqlite.create(table + inserts("users", rows)))
    assert "Canary" not in everything(sqlite, target, ["users"])
    seen = {each for (each,) in sqlite.run(target, "SELECT seen FROM users WHERE seen")}
    assert seen.isdisjoint(row[3] for row in rows)
    assert {each % 86_400 for each in seen} == {row[3] % 86_400 for row in rows[:-1]}


def test_fakes_avoid_the_sources_numbers_and_each_other(sqlite):
    """The source has most of the numbers that are reserved for fakes, and few codes are left."""
    fakes = tirai.fake(pl.DataFrame({"n": range(9000)}), {"n": "phone"}, key=bytes(32), domain="x")
    phones = fakes["n"].unique().sort().to_list()
    rows = [
        (n, phones[n], f"{n:04}", f"Ring {phones[-1 - n]} at the door, please.")
        for n in range(3000)
    ]
    table = "CREATE TABLE users (id integer PRIMARY KEY, phone text, zip text UNIQUE, note text);"
    target = scan(sqlite, sqlite.create(table + inserts("users", rows)))
    edit("^zip .*", 'zip = { as = "fake", kind = "postcode", distinct = true }')
    command("release", POLICY)
    made = sqlite.run(target, "SELECT phone, zip FROM users")
    real = {re.sub(r"\D", "", each) for each in phones[:3000] + phones[-3000:]}
    assert real.isdisjoint(re.sub(r"\D", "", phone) for phone, _ in made)
    assert len({zip for _, zip in made}) == 3000


def test_the_clinic_is_copied_though_it_declares_no_key(engine, real):
    clinic, statements = {}, []
    types = {
        "date": "BIRTHDATE DEATHDATE",
        "numeric(12, 2)": "INCOME PAYER_COVERAGE TOTAL_CLAIM_COST",
    }
    types = {name: sql for sql, names in types.items() for name in names.split()}
    for name in ("patients", "encounters", "conditions"):
        with real(f"clinic/{name}.csv").open() as file:
            header, *rows = csv.reader(file)
        clinic[name] = [dict(zip(header, row, strict=True)) for row in rows]
        columns = ", ".join(f'"{column}" {types.get(column, "text")}' for column in header)
        cells = [[cell or None for cell in row] for row in rows]
        statements += [f"CREATE TABLE {name} ({columns})", inserts(name, cells)]
    source = engine.create(";".join(statements))
    target = stage(engine, source)
    query = """SELECT "GENDER", c."DESCRIPTION", count(*), max("TOTAL_CLAIM_COST") FROM conditions c
        JOIN encounters e ON "ENCOUNTER" = e."Id"
        JOIN patients p ON e."PATIENT" = p."Id" AND c."PATIENT" = p."Id"
        GROUP BY 1, 2 ORDER BY 1, 2"""
    assert engine.run(target, query) == engine.run(source, query)
    text = everything(engine, target, clinic)
    secret = (
        "Id",
        "SSN",
        "DRIVERS",
        "PASSPORT",
        "FIRST",
        "LAST",
        "MAIDEN",
        "ADDRESS",
        "LAT",
        "LON",
    )
    assert not [
        name for row in clinic["patients"] for name in secret if row[name] and row[name] in text
    ]


def test_an_ordinary_policy_reads_and_writes_databases(engine):
    source, target = shop(engine), engine.create()
    assert "orders: " in command("scan", source, "--to", target, "-o", POLICY)
    command("release", POLICY, "--pin")
    joined = "SELECT count(*) FROM orders JOIN users ON user_id = users.id"
    assert engine.run(target, joined) == engine.run(target, "SELECT count(*) FROM orders") != [(0,)]
    assert "@" not in everything(engine, target, ["users", "orders"])
    edit("^output = .*", f'output = "{source}"')
    command("release", POLICY, code=2)
