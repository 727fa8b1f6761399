"""Makes up a shop's database in SQLite: users, products, orders, items and notes."""

import argparse
import datetime as dt
import hashlib
import json
import random
import sqlite3
from contextlib import closing

from faker import Faker

SCHEMA = """
CREATE TABLE users (
    id {serial},
    email varchar(80) NOT NULL UNIQUE CHECK (email LIKE '%@%'),
    full_name text NOT NULL,
    phone text,
    password_hash text NOT NULL,
    birth_date date CHECK (birth_date > '1900-01-01'),
    country text NOT NULL,
    referred_by integer REFERENCES users (id),
    settings {json},
    xq7 text,
    created_at timestamp NOT NULL
);
CREATE TABLE products (
    id {serial},
    sku text NOT NULL UNIQUE,
    name text NOT NULL,
    price numeric(8, 2) NOT NULL CHECK (price > 0)
);
CREATE TABLE orders (
    id {serial},
    user_id integer NOT NULL REFERENCES users (id),
    status text NOT NULL CHECK (status IN ('new', 'paid', 'shipped')),
    shipping_address text NOT NULL,
    placed_at timestamp NOT NULL,
    shipped_at timestamp,
    CHECK (shipped_at > placed_at),
    CHECK ((status = 'shipped') = (shipped_at IS NOT NULL))
);
CREATE TABLE items (
    order_id integer NOT NULL REFERENCES orders (id),
    line_no integer NOT NULL,
    product_id integer NOT NULL REFERENCES products (id),
    quantity integer NOT NULL CHECK (quantity BETWEEN 1 AND 9),
    PRIMARY KEY (order_id, line_no)
);
CREATE TABLE notes (
    id {serial},
    order_id integer NOT NULL REFERENCES orders (id),
    body text NOT NULL,
    written_at timestamp NOT NULL
);
CREATE INDEX orders_by_user ON orders (user_id);
CREATE VIEW sales AS
    SELECT name, sum(quantity) AS sold FROM items JOIN products ON id = product_id GROUP BY name;
"""
GOODS = ["kettle", "lamp", "mug", "pillow", "rug", "stool", "teapot", "towel", "tray", "vase"]


def rows(count: int) -> dict[str, list[tuple[object, ...]]]:
    """The rows of each table, for that many users."""
    faker, chance = Faker(), random.Random(0)
    faker.seed_instance(0)
    names = ("users", "products", "orders", "items", "notes")
    tables: dict[str, list[tuple[object, ...]]] = {name: [] for name in names}
    for number, good in enumerate(GOODS, 1):
        tables["products"].append((number, f"SKU-{number:03}", f"Blue {good}", 4.25 * number))
    for user in range(1, count + 1):
        first, last, phone = faker.first_name(), faker.last_name(), faker.numerify("2%#-4##-####")
        email = f"{first}.{last}{user}@mail.example".lower()
        joined = dt.datetime(2024, 1, 1) + dt.timedelta(seconds=chance.randrange(50_000_000))
        born = dt.date(1950, 1, 1) + dt.timedelta(chance.randrange(20_000))
        settings = {"theme": chance.choice(["dark", "light"]), "backup_email": f"x{email}"}
        tables["users"].append(
            (
                *(
                    user,
                    email,
                    f"{first} {last}",
                    phone,
                    hashlib.sha256(email.encode()).hexdigest(),
                ),
                *(str(born), chance.choice(["US", "US", "CA", "GB"])),
                chance.randrange(1, user) if user % 4 == 0 else None,
                *(json.dumps(settings), faker.lexify("?????? ????"), str(joined)),
            )
        )
        for _ in range(chance.randrange(5)):
            order, status = len(tables["orders"]) + 1, chance.choice(["new", "paid", "shipped"])
            placed = joined + dt.timedelta(seconds=chance.randrange(9_000_000))
            shipped = str(placed + dt.timedelta(hours=30)) if status == "shipped" else None
            street = faker.street_address()
            tables["orders"].append((order, user, status, street, str(placed), shipped))
            for line in range(1, chance.randrange(2, 5)):
                tables["items"].append((order, line, chance.randint(1, 10), chance.randint(1, 9)))
            if order % 5 == 0:
                body = (
                    f"{first} {last} wants it left at the door. Call {phone} or write to {email}."
                )
                tables["notes"].append((order // 5, order, body, str(placed)))
    return tables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--users", type=int, default=1000)
    options = parser.parse_args()
    with closing(sqlite3.connect(options.file)) as shop, shop:
        shop.executescript(SCHEMA.format(serial="integer PRIMARY KEY", json="json"))
        for table, made in rows(options.users).items():
            shop.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(made[0]))})", made)
    print(f"Made up a shop with {options.users:,} users, in {options.file}")
