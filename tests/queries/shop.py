"""A small shop, with nulls in all but its keys."""

import datetime as dt

import numpy as np
import polars as pl
import tirai

REGIONS, STATUSES, CATEGORIES = ["east", "north", "west"], ["paid", "open", "void"], ["a", "b"]
FOREIGN_KEYS = {
    "orders.user_id": "users.id",
    "visits.user_id": "users.id",
    "items.order_id": "orders.id",
    "items.product": "products.id",
}


def frames(users=60, seed=0):
    random, orders, items = np.random.default_rng(seed), 5 * users, 10 * users

    def some_null(values):
        return pl.Series(values).set(pl.Series(random.random(len(values)) < 0.1), None)

    def times(count):
        minutes = pl.Series(random.integers(0, 400 * 24 * 60, count))
        return some_null(dt.datetime(2023, 12, 1) + minutes * dt.timedelta(minutes=1))

    tables = {
        "users": {
            "id": range(users),
            "region": some_null(random.choice(REGIONS, users)),
            "Age": some_null(random.integers(18, 90, users)).cast(pl.Int8),
            "vip": some_null(random.random(users) < 0.4),
            "joined": times(users).dt.date(),
        },
        "orders": {
            "id": range(orders),
            "user_id": random.integers(0, users * 9 // 10, orders),
            "status": some_null(random.choice(STATUSES, orders)),
            "amount": some_null(random.uniform(0, 100, orders).round(2)),
            "points": some_null(random.integers(-20, 21, orders)),
            "placed": times(orders),
        },
        "items": {
            "order_id": random.integers(0, orders, items),
            "product": random.integers(0, 9, items),
            "quantity": some_null(random.integers(1, 6, items)),
        },
        "visits": {
            "user_id": random.integers(0, users, orders),
            "page": random.choice(["home", "cart", "Help me"], orders),
            "seen": times(orders).dt.replace_time_zone("UTC"),
        },
        "products": {"id": range(8), "category": CATEGORIES * 4, "price": np.arange(8) + 0.5},
    }
    return {name: pl.DataFrame(columns) for name, columns in tables.items()}


def linked(tables):
    return tirai.Tables(tables, person="users.id", foreign_keys=FOREIGN_KEYS, public=["products"])
