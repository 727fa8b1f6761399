"""Queries across linked tables, in Polars' style: joins, each person's aggregates, and periods."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._dp.recording import recording
from tirai.queries._relations import _joins

from . import shop

TABLES, EXACT, COUNT = shop.frames(), {"epsilon": 1e12}, tirai.count()
amount = pl.col("amount")


def private(budget, tables=TABLES, **terms):
    limits = {"max_groups": 100, "max_rows": 2**20}
    return tirai.private(shop.linked(tables), budget, **limits | terms)


def count(table):
    return table.agg(COUNT, **EXACT)["count"].item()


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
@pytest.mark.parametrize(
    ("left", "right", "left_on", "right_on"),
    [
        ("users", "orders", "id", "user_id"),
        ("orders", "users", "user_id", "id"),
        ("orders", "visits", "user_id", "user_id"),
        ("orders", "items", "id", "order_id"),
        ("items", "products", "product", "id"),
    ],
)
def test_a_join_has_the_rows_and_columns_of_polars(rich, how, left, right, left_on, right_on):
    expected = TABLES[left].join(TABLES[right], left_on=left_on, right_on=right_on, how=how)
    table = private(rich)[left]
    for joined in (
        table.join(right, how=how),
        table.join(right, how=how, left_on=left_on, right_on=right_on),
    ):
        assert (joined.schema, count(joined)) == (expected.schema, expected.height)


@pytest.mark.slow
def test_tables_on_disk_give_the_same_answers(rich, little_memory):
    tables = shop.frames(200)

    def ask(frames):
        found = private(rich, frames)
        lines = found["items"].join(found["orders"]).join("products").join(found["users"])
        spend = lines.per_person(by="region", spend=(pl.col("price") * pl.col("quantity")).sum())
        asked = tirai.sum("spend", bounds=(0, 1e3)), tirai.count_distinct("spend")
        return spend.group_by("region", keys=shop.REGIONS).agg(asked, **EXACT)

    assert_frame_equal(ask({name: each.lazy() for name, each in tables.items()}), ask(tables))


def test_each_aggregate_of_a_person_is_that_of_polars(rich):
    points = pl.col("points")
    made = {
        "orders": pl.len(),
        "spend": amount.sum() / 2 + points.sum(),
        "paid": amount.filter(pl.col("status") == "paid").mean(),
        "range": points.max() - points.min(),
        "spread": amount.std() + amount.median() + points.var(),
        "kinds": pl.col("status").n_unique() + pl.col("status").count(),
        "loyal": (points > 0).any() & ~(points > 0).all(),
    }
    by = pl.col("placed").dt.year().alias("year")
    each = TABLES["orders"].group_by("user_id", by).agg(**made)
    table = private(rich, max_rows=9)["orders"].per_person(by=by, **made)
    assert table.schema.names() == each.columns
    found = table.agg([tirai.sum(name, bounds=(-999, 999)) for name in made], **EXACT)
    assert found.row(0)[:7] == pytest.approx(each.select(*made).sum().row(0), abs=0.01)


def test_one_row_for_each_person_needs_no_other_bound(rich):
    table = private(rich)["orders"].per_person(orders=pl.len())
    stated = table.group_by(pl.col("orders") > 3).agg(COUNT, epsilon=1).guarantee
    assert (stated.max_groups, stated.max_rows) == (1, 1)


def test_the_last_bit_of_a_sum_depends_on_nobody_else(rich):
    own = np.random.default_rng(0).random(3000) * 10.0 ** (np.arange(3000) % 9)
    sums = set()
    for others in (0, 1, 77, 5000):
        rows = pl.DataFrame({"who": [0] * 3000 + [1] * others, "x": [*own, *[0.1] * others]})
        table = tirai.private(
            rows.sort("who", descending=others == 77, maintain_order=True),
            rich,
            person="who",
            max_rows=1,
        )
        source = table.per_person(pl.col("x").sum())._source
        found = source.transform(source.read(["who", "x"], False), ["who", "x"]).collect()
        sums.add(found.filter(who=0)["x"].item())
    assert len(sums) == 1


def test_expressions_serve_as_keys_and_in_statistics_without_replacing_a_column(rich):
    orders, tens = private(rich)["orders"], (amount // 50).cast(pl.Int8, strict=False)
    asked = tirai.mean("amount", bounds=(0, 100)), tirai.sum(amount * 2, bounds=(0, 200))
    found = orders.group_by(tens, keys=[0, 1]).agg(
        asked, tirai.count_distinct(amount // 1), **EXACT
    )
    expected = (
        TABLES["orders"]
        .group_by(tens)
        .agg(
            amount_mean=amount.mean(),
            amount_sum=amount.sum() * 2,
            amount_distinct=(amount // 1).n_unique(),
        )
    )
    assert_frame_equal(found[:, :4], expected.drop_nulls().sort("amount"), check_dtypes=False)


def test_select_keeps_the_person_that_it_drops(rich):
    table = private(rich, max_rows=1)["orders"].select("status", twice=amount * 2)
    assert table.schema.names() == ["status", "twice"]
    assert count(table) == TABLES["orders"]["user_id"].n_unique()


def test_a_top_k_is_sorted_and_keeps_its_guarantee_when_it_is_cut():
    budget = tirai.Budget(1e12, 0.1)
    top = private(budget)["items"].group_by("product").top_k(3, COUNT, **EXACT)
    expected = TABLES["items"]["product"].value_counts(sort=True).head(3)
    assert (top["count"].to_list(), budget.spent) == (expected["count"].to_list(), 1e12)
    for cut in (top.sort("product").head(2), top[1:], top.filter(pl.col("count") > 0).reverse()):
        assert (cut.guarantee, str(cut).count("epsilon")) == (top.guarantee, 1)


def test_a_top_k_of_no_groups_is_empty(rich):
    groups = private(rich, max_groups="auto", max_rows="auto")["orders"].group_by("id")
    asked = COUNT, tirai.median("amount", bounds=(0, 100)), tirai.count_distinct("status")
    assert groups.top_k(3, asked, epsilon=1).is_empty()


def crowded(people, rows):
    """Each of some people has that many orders, and as many visits."""
    who = pl.Series("user_id", np.repeat(np.arange(people), rows))
    more = {
        name: TABLES[name].head(1).drop("user_id").join(who.to_frame(), how="cross")
        for name in ("orders", "visits")
    }
    return TABLES | more


def test_a_person_with_very_many_rows_on_both_sides_gets_a_bounded_join(rich):
    tables = private(rich, crowded(1, 100_000))
    assert 2**19 < count(tables["orders"].join(tables["visits"])) <= 2**20


def test_many_such_people_are_joined_some_at_a_time(rich, monkeypatch):
    monkeypatch.setattr(_joins, "MOST_PAIRS", 2500)
    monkeypatch.setattr(_joins, "_ROOM", 10_000)
    pairs, sizes = _joins._pairs, []

    def watched(*sides):
        sizes.append(len(found := pairs(*sides)))
        return found

    monkeypatch.setattr(_joins, "_pairs", watched)
    for rows, each in ((50, 2500), (60, 60 * 41)):
        tables = private(rich, crowded(20, rows))
        assert count(tables["orders"].join(tables["visits"])) == 20 * each
    assert max(sizes) < 13_000


def test_keys_that_repeat_dangle_or_are_null_raise_nothing(rich):
    tables = {
        "users": pl.DataFrame({"id": [1, 1, 2, None]}),
        "orders": pl.DataFrame({"id": [7, 8, 8, 9, None], "user_id": ["1", "2", "2", "3", None]}),
        "items": pl.DataFrame({"order_id": [7, 8, 9, 99, None], "product": 0}),
    }
    found = private(rich, TABLES | tables)
    assert count(found["orders"].join(found["users"])) == 4
    assert count(found["items"].join(found["orders"])) == 4
    empty = private(
        rich, {name: each.clear() for name, each in TABLES.items()} | {"users": TABLES["users"]}
    )
    assert count(empty["users"].join(empty["orders"], how="left").filter(amount.is_null())) == 60


REFUSED = {
    "rows of two people": lambda t: t["orders"].join(t["users"], left_on="points", right_on="id"),
    "same call": lambda t: t["orders"].join(private(tirai.Budget(1))["users"]),
    "No foreign key refers": lambda t: t["users"].join("products"),
    "No private table 'products'": lambda t: t["products"],
    "is not aggregated": lambda t: t["orders"].per_person(amount - amount.mean()),
    "`first` is not allowed": lambda t: t["orders"].per_person(amount.first()),
    "use per_person": lambda t: t["orders"].group_by("user_id").agg(amount.sum(), epsilon=1),
    "Call group_by first": lambda t: t["orders"].top_k(3, COUNT, epsilon=1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause(message):
    with pytest.raises(tirai.TiraiError, match=message):
        REFUSED[message](private(tirai.Budget(1)))


JANUARY, MARCH = dt.date(2024, 1, 1), dt.date(2024, 3, 31)


def test_a_query_over_several_periods_charges_each_or_none():
    budget = tirai.Budget(2e12, period="month")
    orders = private(budget.on(JANUARY, MARCH), time="orders.placed")["orders"]
    first, again = (orders.agg(COUNT, **EXACT, name="quarter") for _ in range(2))
    inside = TABLES["orders"]["placed"].dt.date().is_between(JANUARY, MARCH).sum()
    assert (first["count"].item(), again.repeated) == (inside, True)
    assert "in each of the 3 periods from 2024-01-01" in str(again)
    assert [budget.on(f"2024-0{month}-09").spent for month in (1, 2, 3, 4)] == [1e12] * 3 + [0]
    count(private(budget.on("2024-02-01"), time="orders.placed")["orders"])
    with pytest.raises(tirai.BudgetExceeded, match="month of 2024-02-01"):
        count(orders)
    assert budget.lifetime().epsilon == 4e12
    shorter = private(budget.on(MARCH), time="orders.placed")["orders"]
    with pytest.raises(tirai.InvalidValue, match="is taken"):
        shorter.agg(COUNT, **EXACT, name="quarter")


def test_an_undated_table_is_named_and_a_child_takes_its_parents_period():
    tables = private(tirai.Budget(9e12, period="month").on(JANUARY), time="orders.placed")
    january = TABLES["orders"].filter(pl.col("placed").dt.truncate("1mo") == JANUARY)
    items = tables["items"].agg(COUNT, **EXACT)
    assert items["count"].item() == TABLES["items"]["order_id"].is_in(january["id"].implode()).sum()
    joined = tables["orders"].join(tables["users"]).agg(COUNT, **EXACT)
    assert (items.guarantee.undated, joined.guarantee.undated) == ((), ("users",))
    assert "only the budget's lifetime epsilon protects them" in str(joined)


def test_noise_doubles_where_a_person_outlasts_their_rows_of_a_period():
    budget = tirai.Budget(9, period="month")

    def sensitivity(ask, *days):
        with recording() as draws:
            ask(private(budget.on(*days), max_rows=3, time="orders.placed")).agg(COUNT, epsilon=1)
        return draws[0].sensitivity

    assert sensitivity(lambda t: t["users"].join(t["orders"]), JANUARY) == 3
    assert sensitivity(lambda t: t["users"], JANUARY, MARCH) == 3
    assert sensitivity(lambda t: t["users"].join(t["orders"], how="anti"), JANUARY) == 6
    assert sensitivity(lambda t: t["orders"], JANUARY, MARCH) == 6


def test_no_column_can_take_the_place_of_the_person(rich):
    orders, name = private(rich)["orders"], _joins.PERSON
    with pytest.raises(tirai.InvalidValue, match="tirai's own"):
        orders.with_columns(pl.col("id").alias(name), twice=amount * 2)
    with pytest.raises(tirai.InvalidValue, match="tirai's own"):
        orders.join(pl.DataFrame({"id": [1], name: [1]}), on="id")


def test_a_stored_answer_is_not_repeated_where_the_rows_are_of_other_people(rich):
    def ask(column):
        frames = {name: TABLES[name] for name in ("users", "orders")}
        tables = tirai.Tables(frames, person="users.id", foreign_keys={column: "users.id"})
        return tirai.private(tables, rich)["orders"].agg(COUNT, epsilon=1, name="orders")

    assert [ask("orders.user_id").repeated for _ in range(2)] == [False, True]
    with pytest.raises(tirai.InvalidValue, match="another query"):
        ask("orders.points")


@pytest.mark.parametrize("in_sql", [False, True])
def test_a_stored_answer_is_repeated_only_for_the_public_cells_that_it_read(rich, in_sql):
    def ask(products):
        tables = private(rich, TABLES | {"products": products})
        if in_sql:
            pytest.importorskip("sqlglot")
            query = "SELECT SUM(price) FROM items JOIN products ON product = id"
            return tables.sql(query, bounds={"price": (0, 9)}, epsilon=1, name="sales")
        total = tirai.sum("price", bounds=(0, 9))
        return tables["items"].join("products").agg(total, epsilon=1, name="sales")

    products = TABLES["products"]
    assert not ask(products).repeated
    assert ask(products.reverse().with_columns(category=pl.lit("unread"))).repeated
    for changed in (products.with_columns(pl.col("price") / 2), products[1:], products[[0] * 8]):
        with pytest.raises(tirai.InvalidValue, match="other public tables"):
            ask(changed)
    assert rich.spent == 1
