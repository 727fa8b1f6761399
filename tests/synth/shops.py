"""A made-up shop with three levels, a composite key, null keys and a public look-up."""

import datetime as dt

import numpy as np
import polars as pl
import tirai

PRODUCTS = pl.DataFrame({"sku": [f"P{n}" for n in range(12)], "shelf": list("abc") * 4})
KEYS = {
    "orders.user": "users.id",
    ("items.user", "items.order"): ("orders.user", "orders.number"),
    "items.sku": "products.sku",
}
HOUR = 3_600_000_000


def make_frames(people, seed=0):
    """Members order more, often at one store, in the daytime, between joining and leaving."""
    rng = np.random.default_rng(seed)
    member, joined = rng.random(people) < 0.3, rng.integers(18_300, 19_300, people)
    left = np.where(rng.random(people) < 0.3, joined + rng.integers(30, 500, people), np.nan)
    users = pl.DataFrame(
        {
            "id": pl.Series(range(1000, 1000 + people), dtype=pl.Int32),
            "member": member,
            "joined": pl.Series(joined).cast(pl.Date),
            "left": pl.Series(left, nan_to_null=True).cast(pl.Int32).cast(pl.Date),
        }
    )
    user = np.arange(people).repeat(rng.poisson(np.where(member, 6, 1.5)))
    days = joined[user] + (np.fmin(left, 19_800) - joined)[user] * rng.random(len(user))
    hours = days.astype(int) * 24 + rng.integers(9, 18, len(user))
    home = rng.integers(0, 20, people)[user]
    store = np.where(rng.random(len(user)) < 0.9, home, rng.integers(0, 20, len(user)))
    placed = pl.Series(hours * HOUR + rng.integers(0, 60, len(user)) * 60_000_000).cast(pl.Datetime)
    orders = (
        pl.DataFrame({"user": user + 1000, "placed": placed, "store": store})
        .sort("user", "placed")
        .with_columns(
            pl.col("user").cast(pl.Int32),
            number=pl.int_range(1, pl.len() + 1).over("user"),
            store=pl.format("store {}", "store"),
            shipped=pl.col("placed")
            + dt.timedelta(hours=1) * pl.Series(rng.integers(2, 48, len(user))),
        )
    )
    order = np.arange(len(user)).repeat(1 + rng.poisson(np.where(member[user], 2, 0.5)))
    sku = np.minimum(rng.geometric(0.25, len(order)) - 1, 11)
    items = orders[order].select(
        "user",
        order="number",
        sku=PRODUCTS["sku"].gather(sku),
        price=pl.Series(2.5 * (sku + 1)),
    )
    guests = orders.head(len(user) // 10).with_columns(user=pl.lit(None, pl.Int32))
    orders = pl.concat([orders, guests])
    return {"users": users, "orders": orders, "items": items, "products": PRODUCTS}


def link(frames):
    keys = {"foreign_keys": KEYS, "order": {"orders": "placed"}, "public": ["products"]}
    return tirai.Tables(frames, person="users.id", **keys)
